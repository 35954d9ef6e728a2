//! Shows a run as it happens.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use agent_core::terminal::{OneLine, Plain};
use agent_core::{CancellationToken, Event, EventKind, Outcome, Run, RunError};
use agent_host::Project;

use crate::console::{self, DIM, YELLOW};
use crate::interrupt::Interrupts;

const MAX_SHOWN_CHARS: usize = 200;

/// Plays one turn. With `streams`, the agent's words go to standard output as they come.
pub(crate) async fn play(
    run: Run,
    project: &Project,
    streams: bool,
    interrupts: &Interrupts,
) -> Result<Outcome, RunError> {
    interrupts
        .during(|stop: CancellationToken| async move {
            let mut renderer = Renderer {
                project,
                mocks: BTreeSet::new(),
                streams,
                is_watched: io::stderr().is_terminal(),
                is_mid_line: false,
            };
            let mut events = run.cancel_on(&stop).stream();
            while let Some(event) = events.next().await {
                // Whoever was reading has gone, as `head` does.
                if renderer.show(&event).is_err() {
                    stop.cancel();
                }
            }
            let _ = renderer.end_line();
            events.finish().await
        })
        .await
}

struct Renderer<'a> {
    project: &'a Project,
    /// The mocks that have answered in this turn.
    mocks: BTreeSet<String>,
    streams: bool,
    /// A log gets only what went wrong.
    is_watched: bool,
    is_mid_line: bool,
}

impl Renderer<'_> {
    fn show(&mut self, event: &Event) -> io::Result<()> {
        let indent = "  ".repeat(event.depth as usize);
        match &event.kind {
            EventKind::Text { text } if self.streams && event.depth == 0 => {
                self.is_mid_line = !text.ends_with('\n');
                write!(io::stdout(), "{}", Plain(text))?;
                io::stdout().flush()
            }
            EventKind::Started if event.depth > 0 => {
                self.aside(format_args!("{indent}{} is working", event.agent))
            }
            EventKind::ToolCall { name, arguments, .. } => {
                self.end_line()?;
                self.aside(format_args!("{indent}→ {name} {}", shortened(arguments)))
            }
            EventKind::ToolResult { name, text, cause, is_error: true, .. } => {
                self.end_line()?;
                console::warn(format_args!("{name}: {}", cause.as_ref().unwrap_or(text)));
                Ok(())
            }
            EventKind::ToolResult { name, .. } if self.project.is_mock(&event.agent, name) => {
                if self.mocks.insert(name.clone()) {
                    self.end_line()?;
                    mark_mock(name);
                }
                Ok(())
            }
            EventKind::Retry { faults } => {
                self.end_line()?;
                self.aside(format_args!(
                    "{indent}{} tries again: {}",
                    event.agent,
                    shortened(faults)
                ))
            }
            EventKind::Progress { text } => {
                self.aside(format_args!("{indent}{}: {}", event.agent, shortened(text)))
            }
            EventKind::Handoff { to } => self.aside(format_args!("{indent}{to} takes over")),
            _ => Ok(()),
        }
    }

    fn aside(&mut self, text: impl Display) -> io::Result<()> {
        if self.is_watched {
            self.end_line()?;
            console::note(DIM, OneLine(text));
        }
        Ok(())
    }

    fn end_line(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_mid_line) { writeln!(io::stdout()) } else { Ok(()) }
    }
}

/// The model takes a mock's answer for real, so the person must be told.
pub(crate) fn mark_mock(tool: &str) {
    console::note(
        YELLOW,
        format_args!("(mock) {} answered from its file, and nothing was sent.", OneLine(tool)),
    );
}

pub(crate) fn shortened(text: &str) -> String {
    text.char_indices()
        .nth(MAX_SHOWN_CHARS)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
