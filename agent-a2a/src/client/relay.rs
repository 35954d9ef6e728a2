//! A remote task's updates, as the events of a run.

use agent_core::AgentContext;
use agent_core::secret::Redactor;

use super::Updates;
use crate::protocol::{TaskState, TaskStatus, Update};

/// Streams the first artifact's text as it comes. The rest follows at the end, since chunks of several may interleave.
pub(super) struct Relay<'a> {
    context: &'a AgentContext,
    state: TaskState,
    /// The text that has been passed on since the agent last started over.
    shown: String,
    /// What follows that text, while it may be the start of a credential.
    held: String,
}

impl<'a> Relay<'a> {
    pub(super) fn new(context: &'a AgentContext) -> Self {
        Self { context, state: TaskState::Unknown, shown: String::new(), held: String::new() }
    }

    pub(super) fn forward(&mut self, update: &Update, updates: &Updates) {
        let Some(task) = updates.task().filter(|_| self.context.is_streaming()) else {
            return;
        };
        match (update, task.artifacts.iter().find(|artifact| !artifact.parts.is_empty())) {
            (Update::Artifact(chunk), Some(first))
                if chunk.artifact.artifact_id == first.artifact_id =>
            {
                if chunk.append && !self.shown.is_empty() {
                    self.show(&chunk.artifact.text(), updates.redactor());
                } else {
                    self.catch_up(&first.text(), updates.redactor());
                }
            }
            (Update::Task(task), first) => {
                self.report(&task.status);
                if let Some(first) = first {
                    self.catch_up(&first.text(), updates.redactor());
                }
            }
            (Update::Status(update), _) => self.report(&update.status),
            _ => {}
        }
    }

    /// Shows what is left of the result. If nothing was streamed, the run shows all of it.
    pub(super) fn finish(mut self, result: &str) {
        if !self.shown.is_empty() {
            self.catch_up(result, &Redactor::default());
        }
    }

    fn report(&mut self, status: &TaskStatus) {
        let is_new = std::mem::replace(&mut self.state, status.state) != status.state;
        match status.text() {
            _ if status.state.is_terminal() => {}
            note if !note.is_empty() && !self.context.withholds_text() => {
                self.context.emit_progress(&format!("{}: {note}", status.state))
            }
            _ if is_new => self.context.emit_progress(&status.state.to_string()),
            _ => {}
        }
    }

    fn catch_up(&mut self, whole: &str, redactor: &Redactor) {
        let whole = redactor.redact(whole);
        if !whole.starts_with(&self.shown) {
            self.context.emit_text("\n\n");
            self.shown.clear();
        }
        self.held.clear();
        self.show(&whole[self.shown.len()..], redactor);
    }

    fn show(&mut self, text: &str, redactor: &Redactor) {
        self.held.push_str(text);
        let safe = redactor.redact_prefix(&mut self.held);
        self.context.emit_text(&safe);
        self.shown.push_str(&safe);
    }
}
