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

/// Loads every agent.
pub(crate) fn load(shared: &Shared) -> Result<Project> {
    let project = loader(shared).load()?;
    mention(project.errors(), "error");
    mention(project.warnings(), "warning");
    Ok(project)
}

/// Loads one agent and those that it can reach. Its errors are reported when it is used.
pub(crate) fn load_for(shared: &Shared, agent: &str) -> Result<Project> {
    let project = loader(shared).only(agent).load()?;
    mention(project.warnings(), "warning");
    Ok(project)
}

fn mention(found: &[Diagnostic], noun: &str) {
    if let Some(first) = found.first() {
        let style = if first.is_error() { RED } else { DIM };
        console::note(style, format_args!("{}: see `agents check`", count(found.len(), noun)));
    }
}

pub(crate) async fn start(shared: &Shared, key: &str) -> Result<(Project, Agent)> {
    let project = load_for(shared, key)?;
    let agent = asking_for_trust(&project, || project.start(key)).await?;
    Ok((project, agent))
}

/// Does something that may need trust, and asks for it if a person is there.
pub(crate) async fn asking_for_trust<T, F: Future<Output = std::result::Result<T, Error>>>(
    project: &Project,
    attempt: impl Fn() -> F,
) -> Result<T> {
    match attempt().await {
        Err(Error::Untrusted(_)) if console::is_interactive() => {
            let access = project.untrusted_access()?;
            console::note(PLAIN, format_args!("This project's files ask to:\n{access}"));
            if !console::confirm("Allow this from now on?") {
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

pub(crate) async fn list(shared: &Shared, words: &str) -> Result {
    let project = load(shared)?;
    let agents = asking_for_trust(&project, || project.list_async(words)).await?;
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
    let access = loader(shared).trust(trusted)?;
    let verdict = match (trusted, access.is_empty()) {
        (false, _) => "This project is not trusted.".to_owned(),
        (true, true) => {
            "This project needs no trust. If that changes, you will be asked.".to_owned()
        }
        (true, false) => {
            format!("This project is trusted to:\n{access}\nFor anything more, you will be asked.")
        }
    };
    console::note(PLAIN, verdict);
    Ok(Exit::Done)
}
