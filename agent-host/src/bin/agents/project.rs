//! Opening the project, and the commands that only look at it.

use std::path::Path;

use agent_core::terminal::OneLine;
use agent_host::{Agent, Diagnostic, Error, Loader, Project};
use anstyle::Style;
use serde_json::json;

use crate::args::{Shared, quote};
use crate::console::{self, BOLD, DIM, PLAIN, RED, YELLOW, count};
use crate::{Exit, Result, render};

fn loader(shared: &Shared) -> Loader {
    Project::loader(&shared.project)
        .require_trust(std::env::var_os("AGENTS_TRUST").is_none_or(|trust| trust != "1"))
}

pub(crate) fn load(shared: &Shared) -> Result<Project> {
    let project = loader(shared).load()?;
    if !project.warnings().is_empty() {
        console::note(
            DIM,
            format_args!("{}: see `agents check`", count(project.warnings().len(), "warning")),
        );
    }
    Ok(project)
}

pub(crate) async fn start(shared: &Shared, key: &str) -> Result<Agent> {
    let project = load(shared)?;
    asking_for_trust(&project, || project.start(key)).await
}

/// Does something that may need trust, and asks for it if a person is there.
pub(crate) async fn asking_for_trust<T, F: Future<Output = std::result::Result<T, Error>>>(
    project: &Project,
    attempt: impl Fn() -> F,
) -> Result<T> {
    match attempt().await {
        Err(Error::Untrusted(_)) if console::is_attended() => {
            let access = project.access();
            console::note(PLAIN, format_args!("This project's files can:\n{access}"));
            if !console::confirm("Trust this folder, now and after its files change?") {
                return Err("the project is not trusted, so nothing was started".into());
            }
            project.trust(true)?;
            Ok(attempt().await?)
        }
        result => Ok(result?),
    }
}

pub(crate) fn init(folder: &Path) -> Result {
    for file in agent_host::init(folder)? {
        console::result(PLAIN, file.strip_prefix(".").unwrap_or(&file).display())?;
    }
    let enter = if folder == Path::new(".") {
        String::new()
    } else {
        format!("  cd {}\n", quote(&folder.to_string_lossy()))
    };
    console::note(
        PLAIN,
        format_args!(
            "\nIts model is a mock that follows fixed rules, so it runs with no key and no server. Try:\n{enter}  \
         agents run support \"Where is my order?\"\n  agents chat support\nThen name a real model in agents.toml."
        ),
    );
    Ok(Exit::Done)
}

pub(crate) fn check(shared: &Shared) -> Result {
    let found = loader(shared).check()?;
    if shared.json {
        console::json(&found)?;
    } else {
        found.iter().try_for_each(|fault| console::result(style_of(fault), fault))?;
    }
    let errors = found.iter().filter(|fault| fault.is_error()).count();
    match found.len() {
        0 => console::note(PLAIN, "No faults."),
        all => console::note(
            BOLD,
            format_args!("{}, {}", count(errors, "error"), count(all - errors, "warning")),
        ),
    }
    Ok(if errors == 0 { Exit::Done } else { Exit::Failed })
}

pub(crate) fn style_of(fault: &Diagnostic) -> Style {
    if fault.is_error() { RED } else { YELLOW }
}

pub(crate) fn list(shared: &Shared, words: &str) -> Result {
    let project = load(shared)?;
    let agents = project.list(words)?;
    if shared.json {
        let rows = agents.iter().map(|agent| {
            let mut row = json!({"name": agent.profile.key, "state": agent.state(), "description": agent.profile.description});
            if let Some(remote) = &agent.remote {
                row["card"] = json!(remote.card());
                row["reason"] = json!(remote.pending().map(ToString::to_string));
            }
            row
        });
        console::json(&rows.collect::<Vec<_>>())?;
    } else {
        let width = agents.iter().map(|agent| agent.profile.key.len()).max().unwrap_or_default();
        for agent in &agents {
            let row = format!(
                "{:width$}  {:8}  {}",
                agent.profile.key,
                agent.state(),
                OneLine(render::shortened(&agent.profile.description))
            );
            console::result(PLAIN, row.trim_end())?;
            if let Some(remote) = &agent.remote {
                console::result(
                    DIM,
                    format_args!("  {}", remote.to_string().replace('\n', "\n  ")),
                )?;
            }
        }
    }
    if agents.is_empty() {
        console::note(
            DIM,
            if words.is_empty() {
                "There are no agents: add a Markdown file to .agents/agents/."
            } else {
                "No agent fits."
            },
        );
    } else if agents.iter().any(|agent| agent.remote.is_some()) && !project.role().consumes() {
        console::warn(agent_a2a::Error::NotEnabled);
    } else if agents.iter().any(|agent| agent.state() == "pending") {
        console::note(
            DIM,
            "Download cards with `agents refresh`, and review one with `agents approve AGENT`.",
        );
    }
    Ok(Exit::Done)
}

pub(crate) fn trust(shared: &Shared, trusted: bool) -> Result {
    let loader = loader(shared);
    loader.trust(trusted)?;
    console::note(
        PLAIN,
        if trusted {
            "This folder is trusted, now and after its files change."
        } else {
            "This folder is not trusted."
        },
    );
    if let Some(access) = loader
        .load()
        .ok()
        .map(|project| project.access())
        .filter(|access| trusted && !access.is_empty())
    {
        console::note(PLAIN, format_args!("Today they can:\n{access}"));
    }
    Ok(Exit::Done)
}
