//! `agents chat`.

mod commands;

use std::io::{self, BufRead, BufReader, Read};

use agent_core::{Caller, Error, Pending, Run, Subagent};
use agent_host::Agent;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use crate::args::Shared;
use crate::console::{self, DIM};
use crate::interrupt::Interrupts;
use crate::run::{explain, show_for_approval, show_pending};
use crate::{Exit, Result, project, render};

pub(crate) async fn chat(shared: &Shared, key: &str) -> Result {
    let (project, agent) = project::start(shared, key).await?;
    let thread = shared.thread.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    let mut pending =
        agent.threads().pending(&agent.thread_key(&shared.identity(), &thread)).await?;
    let interrupts = Interrupts::listen()?;
    let mut chat =
        Chat { shared, caller: shared.caller().thread(&thread), agent, input: LineReader::new()? };
    if console::is_interactive() {
        console::note(
            DIM,
            format_args!(
                "Talking to {key}. Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands."
            ),
        );
    }

    let mut exit = Exit::Done;
    while let Some(run) = chat.next_run(&pending).await? {
        pending = match render::play(run, &project, true, &interrupts).await {
            Ok(outcome) => outcome.pending().to_vec(),
            Err(failed) => {
                if matches!(failed.error, Error::Cancelled) {
                    console::note(DIM, "Stopped. The conversation is kept.");
                } else {
                    console::error(explain(&failed));
                }
                // A script's next line was written for the reply that did not come.
                if !console::is_interactive() {
                    exit = Exit::Failed;
                    break;
                }
                failed.history.pending()
            }
        };
    }
    console::note(DIM, format_args!("Go on with: {}", shared.again("chat", key, &thread)));
    Ok(if exit == Exit::Done && !pending.is_empty() { Exit::Paused } else { exit })
}

struct Chat<'a> {
    shared: &'a Shared,
    agent: Agent,
    caller: Caller,
    input: LineReader,
}

impl Chat<'_> {
    /// Asks for what the conversation waits for, or else for the next message. `None` when the user leaves.
    async fn next_run(&mut self, pending: &[Pending]) -> Result<Option<Run>> {
        let mut decisions = Vec::new();
        for call in pending.iter().filter(|pending| pending.is_approval()) {
            show_for_approval(call);
            decisions.push(match self.input.read("Allow? [y/N, or a reason] ")? {
                Input::End => return Ok(None),
                Input::Line(answer) if console::is_yes(&answer) => call.approve(),
                Input::Line(reason) if !["", "n", "no"].contains(&&*reason.to_lowercase()) => {
                    call.deny(reason)
                }
                _ => call.deny(""),
            });
        }
        if !decisions.is_empty() {
            return Ok(Some(self.agent.resume(self.caller.clone(), decisions)));
        }
        pending.first().map(show_pending).transpose()?;
        let mut was_interrupted = false;
        loop {
            match self.input.read("> ")? {
                Input::Line(line) if line.is_empty() => {}
                Input::Line(line) if !["/exit", "/quit"].contains(&&*line) => {
                    match commands::perform(self.shared, &line).await {
                        None => return Ok(Some(self.agent.run(self.caller.clone(), line))),
                        Some(Ok(_)) => {}
                        Some(Err(error)) => _ = crate::report(&error),
                    }
                }
                Input::Interrupted if !std::mem::replace(&mut was_interrupted, true) => {
                    console::note(DIM, "Ctrl-C again, or Ctrl-D, leaves.")
                }
                _ => return Ok(None),
            }
        }
    }
}

/// Line editing on a terminal, and plain lines from a pipe.
enum LineReader {
    Terminal(Box<DefaultEditor>),
    Pipe(io::Lines<BufReader<Box<dyn Read>>>),
}

enum Input {
    Line(String),
    Interrupted,
    End,
}

impl LineReader {
    fn new() -> Result<Self> {
        if !console::is_interactive() {
            let text: Box<dyn Read> = Box::new(console::decoded(io::stdin()));
            return Ok(Self::Pipe(BufReader::new(text).lines()));
        }
        // The prompt goes to the terminal even when the replies go to a file.
        let config =
            Config::builder().behavior(Behavior::PreferTerm).auto_add_history(true).build();
        Ok(Self::Terminal(DefaultEditor::with_config(config)?.into()))
    }

    fn read(&mut self, prompt: &str) -> Result<Input> {
        let line = match self {
            Self::Terminal(editor) => editor.readline(prompt),
            Self::Pipe(lines) => lines.next().map_or(Err(ReadlineError::Eof), |line| Ok(line?)),
        };
        match line {
            Ok(line) => Ok(Input::Line(line.trim().to_owned())),
            Err(ReadlineError::Interrupted) => Ok(Input::Interrupted),
            Err(ReadlineError::Eof) => Ok(Input::End),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(console::NOT_TEXT.into())
            }
            Err(error) => Err(error.into()),
        }
    }
}
