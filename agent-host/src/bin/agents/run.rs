//! `agents run`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agent_core::terminal::OneLine;
use agent_core::threads::ThreadStatus;
use agent_core::{
    Content, Decision, Error, Message, ModelErrorKind, Outcome, Part, Pending, Run, RunError,
    Status, Subagent, ThreadKey, Usage, error_chain,
};
use agent_host::{Agent, Project};
use serde_json::{Value, json};

use crate::args::{RunArgs, Shared};
use crate::console::{self, BOLD, DIM, PLAIN};
use crate::interrupt::Interrupts;
use crate::{Exit, Result, project, render, wrong_usage};

const LEASE_POLL: Duration = Duration::from_millis(200);

pub(crate) async fn run(shared: &Shared, args: &RunArgs) -> Result {
    let streams = !shared.json && io::stdout().is_terminal();
    let (project, agent, run) = match prepare(shared, args).await {
        Ok(prepared) => prepared,
        Err(error) if shared.json => {
            console::json(&report(
                "failed",
                Value::Null,
                Usage::default(),
                json!({"error": error.to_string()}),
            ))?;
            return Err(error);
        }
        Err(error) => return Err(error),
    };
    let result = render::play(run, &project, streams, &Interrupts::listen()?).await;
    if shared.json {
        console::json(&as_json(&result))?;
    }
    match result {
        Ok(Outcome { status: Status::Completed(output), .. }) => {
            if !shared.json && !streams {
                console::result(PLAIN, output.text)?;
            }
            Ok(Exit::Done)
        }
        Ok(paused) => {
            let again = shared.again("run", &args.agent, &paused.thread);
            for pending in paused.pending() {
                if !shared.json {
                    show_pending(pending)?;
                }
                if pending.is_question() {
                    console::note(DIM, format_args!("Answer with: {again} \"YOUR ANSWER\""));
                } else if pending.is_approval() {
                    console::note(
                        DIM,
                        format_args!("Settle it with: {again} --allow={} (or --deny)", pending.id),
                    );
                }
            }
            Ok(Exit::Paused)
        }
        Err(failed) => {
            console::error(explain(&failed));
            if matches!(failed.error, Error::Cancelled | Error::Budget(_) | Error::CutShort) {
                console::note(
                    DIM,
                    format_args!(
                        "The conversation is kept: {} TEXT",
                        shared.again("run", &args.agent, &failed.thread)
                    ),
                );
            }
            let is_unfinished =
                agent.threads().info(&agent.thread_key(&shared.identity(), &failed.thread)).await;
            if is_unfinished
                .is_ok_and(|info| info.is_some_and(|it| it.status() == ThreadStatus::Interrupted))
            {
                let again = shared.again("run", &args.agent, &failed.thread);
                console::note(DIM, format_args!("Finish the turn with: {again} --continue"));
            }
            Ok(Exit::Failed)
        }
    }
}

async fn prepare(shared: &Shared, args: &RunArgs) -> Result<(Project, Agent, Run)> {
    let chosen = args.allow.as_ref().or(args.deny.as_ref());
    if chosen.is_some() && shared.thread.is_none() {
        wrong_usage("--allow and --deny need the --thread that is paused");
    }
    if args.continues {
        let thread = shared
            .thread
            .as_deref()
            .unwrap_or_else(|| wrong_usage("--continue needs the --thread to finish"));
        let (project, agent) = project::start(shared, &args.agent).await?;
        wait_until_free(&agent, &agent.thread_key(&shared.identity(), thread), project.lease())
            .await?;
        return Ok((project, agent.clone(), agent.retry(shared.caller())));
    }
    let text = match args.text.as_deref() {
        Some("-") => {
            String::from_utf8(console::read(Path::new("-"))?).map_err(|_| console::NOT_TEXT)?
        }
        text => text.unwrap_or_default().to_owned(),
    };
    if chosen.is_none() && text.trim().is_empty() && args.files.is_empty() {
        wrong_usage("the message is empty");
    }
    let message = message(&text, &args.files)?;
    let (project, agent) = project::start(shared, &args.agent).await?;
    let (Some(id), Some(thread)) = (chosen, &shared.thread) else {
        return Ok((project, agent.clone(), agent.run(shared.caller(), Message::user(message))));
    };
    let reason = text.trim();
    if args.allow.is_some() && !reason.is_empty() {
        console::warn("--allow takes no text, so that was not sent");
    }
    let decide = |pending: &Pending| {
        if args.allow.is_some() { pending.approve() } else { pending.deny(reason) }
    };
    let decisions: Vec<Decision> =
        pending_calls(&agent, shared, thread, id.as_deref(), args.deny.is_some())
            .await?
            .iter()
            .map(decide)
            .collect();
    Ok((project, agent.clone(), agent.resume(shared.caller(), decisions)))
}

/// A process that was killed holds its thread until its lease runs out. One that lives renews it, and the run then finds the thread busy.
async fn wait_until_free(agent: &Agent, key: &ThreadKey, lease: Duration) -> Result<()> {
    let (threads, start) = (agent.threads(), Instant::now());
    let is_held = async || -> Result<bool> {
        let missing = "there is no such thread: each agent, --tenant and --user has its own";
        Ok(threads.info(key).await?.ok_or(missing)?.is_held)
    };
    if is_held().await? {
        console::note(
            DIM,
            format_args!(
                "A run holds this thread. If it has died, the thread is free within {lease:?}."
            ),
        );
        while start.elapsed() < lease + LEASE_POLL && is_held().await? {
            tokio::time::sleep(LEASE_POLL).await;
        }
    }
    Ok(())
}

fn message(text: &str, files: &[PathBuf]) -> Result<Content> {
    if files.is_empty() {
        return Ok(text.into());
    }
    let mut parts = Vec::from_iter((!text.trim().is_empty()).then(|| Part::text(text)));
    for file in files {
        parts.push(agent_host::attachment(file)?.into());
    }
    Ok(Content::Parts(parts))
}

async fn pending_calls(
    agent: &Agent,
    shared: &Shared,
    thread: &str,
    id: Option<&str>,
    denies: bool,
) -> Result<Vec<Pending>> {
    let pending = agent.threads().pending(&agent.thread_key(&shared.identity(), thread)).await?;
    let (questions, mut calls): (Vec<_>, Vec<_>) =
        pending.into_iter().partition(Pending::is_question);
    // A wait for a result can be given up, but not allowed.
    calls.retain(|call| (denies || call.is_approval()) && id.is_none_or(|id| call.id == id));
    match (calls.is_empty(), questions.first()) {
        (false, _) => Ok(calls),
        (true, Some(question)) => Err(format!("this thread waits for an answer, so give that as the text: {question}").into()),
        (true, None) => Err("no such call is pending: it was settled already, or belongs to another --thread, --user or --tenant".into()),
    }
}

pub(crate) fn show_pending(pending: &Pending) -> io::Result<()> {
    if pending.is_question() {
        console::result(PLAIN, pending)
    } else {
        console::result(BOLD, OneLine(pending))?;
        details(pending).try_for_each(|line| console::result(PLAIN, line))
    }
}

/// Shows a call on standard error, to someone who is about to decide on it.
pub(crate) fn show_for_approval(call: &Pending) {
    console::note(BOLD, OneLine(call));
    for line in details(call) {
        console::note(PLAIN, line);
    }
}

/// The request that a call would send, and what the user has written while it waited.
fn details(call: &Pending) -> impl Iterator<Item = String> {
    let request =
        call.request.iter().flat_map(|request| request.lines()).filter(|line| !line.is_empty());
    let messages =
        call.messages.iter().map(|message| format!("  The user wrote: {}", OneLine(message)));
    request.map(|line| format!("  | {}", OneLine(line))).chain(messages)
}

/// The error, and what a user of the command can do about it.
pub(crate) fn explain(failed: &RunError) -> String {
    let remedy = match &failed.error {
        Error::Model(error) if error.kind() == ModelErrorKind::Unreachable => {
            "\nThe model is not reachable: start its server, or correct its profile in agents.toml."
        }
        Error::Variable(agent_core::VariableError::Missing(_)) => {
            "\nSet it with --var NAME=VALUE, or under [variables] in agents.toml."
        }
        Error::Budget(_) => "\nRaise it in the agent's file.",
        _ => "",
    };
    let reason = failed.explanation.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    format!("{}{reason}{remedy}", error_chain(&failed.error))
}

fn as_json(result: &std::result::Result<Outcome, RunError>) -> Value {
    match result {
        Ok(Outcome { status: Status::Completed(output), usage, thread, .. }) => report(
            "completed",
            output.data.clone().unwrap_or_else(|| output.text.as_str().into()),
            *usage,
            json!({"thread": thread}),
        ),
        Ok(paused) => report(
            "paused",
            paused.text().into(),
            paused.usage,
            json!({"thread": paused.thread, "pending": paused.pending()}),
        ),
        Err(failed) => report(
            "failed",
            Value::Null,
            failed.usage,
            json!({"thread": failed.thread, "error": error_chain(&failed.error)}),
        ),
    }
}

fn report(status: &str, output: Value, usage: Usage, mut more: Value) -> Value {
    more["status"] = status.into();
    more["output"] = output;
    more["usage"] =
        json!({"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens});
    if let Some(cost) = usage.cost {
        more["usage"]["cost"] = json!(cost);
    }
    more
}
