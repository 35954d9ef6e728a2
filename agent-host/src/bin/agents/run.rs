//! `agents run`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use agent_core::terminal::OneLine;
use agent_core::{
    Content, Decision, Error, Message, ModelErrorKind, Outcome, Part, Pending, Run, RunError,
    Status, Subagent, Usage, error_chain,
};
use agent_host::{Agent, Project};
use serde_json::{Value, json};

use crate::args::{RunArgs, Shared};
use crate::console::{self, BOLD, DIM, PLAIN};
use crate::interrupt::Interrupts;
use crate::{Exit, Result, project, render, wrong_usage};

pub(crate) async fn run(shared: &Shared, args: &RunArgs) -> Result {
    let streams = !shared.json && io::stdout().is_terminal();
    let (project, run) = match prepare(shared, args).await {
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
                } else {
                    console::note(
                        DIM,
                        format_args!("Settle it with: {again} --allow={} (or --deny)", pending.id),
                    );
                }
            }
            Ok(Exit::Paused)
        }
        Err(failed) => {
            console::error(explain(&failed.error));
            if matches!(failed.error, Error::Cancelled | Error::Budget(_) | Error::CutShort) {
                console::note(
                    DIM,
                    format_args!(
                        "The conversation is kept: {} TEXT",
                        shared.again("run", &args.agent, &failed.thread)
                    ),
                );
            }
            Ok(Exit::Failed)
        }
    }
}

async fn prepare(shared: &Shared, args: &RunArgs) -> Result<(Project, Run)> {
    let chosen = args.allow.as_ref().or(args.deny.as_ref());
    if chosen.is_some() && shared.thread.is_none() {
        wrong_usage("--allow and --deny need the --thread that is paused");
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
        return Ok((project, agent.run(shared.caller(), Message::user(message))));
    };
    let reason = text.trim();
    if args.allow.is_some() && !reason.is_empty() {
        console::warn("--allow takes no text, so that was not sent");
    }
    let decide = |pending: &Pending| {
        if args.allow.is_some() { pending.approve() } else { pending.deny(reason) }
    };
    let decisions: Vec<Decision> =
        pending_calls(&agent, shared, thread, id.as_deref()).await?.iter().map(decide).collect();
    Ok((project, agent.resume(shared.caller(), decisions)))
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
) -> Result<Vec<Pending>> {
    let (questions, mut calls): (Vec<_>, Vec<_>) = agent
        .history(&shared.identity(), thread)
        .await?
        .pending()
        .into_iter()
        .partition(Pending::is_question);
    calls.retain(|call| id.is_none_or(|id| call.id == id));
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
        console::result(BOLD, OneLine(pending))
    }
}

/// The error, and what a user of the command can do about it.
pub(crate) fn explain(error: &Error) -> String {
    let remedy = match error {
        Error::Model(error) if error.kind() == ModelErrorKind::Unreachable => {
            "\nThe model is not reachable: start its server, or correct its profile in agents.toml."
        }
        Error::Variable(agent_core::VariableError::Missing(_)) => {
            "\nSet it with --var NAME=VALUE, or under [variables] in agents.toml."
        }
        Error::Budget(_) => "\nRaise it in the agent's file.",
        _ => "",
    };
    format!("{}{remedy}", error_chain(error))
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
    more
}
