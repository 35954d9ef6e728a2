use std::{fmt, io};

use agent_core::terminal::OneLine;
use agent_core::{AgentContext, Context, ThreadKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::format;
use crate::protocol::{Message, Task, TaskState};

const KEPT_TEXT_BYTES: usize = 4096;

/// One message that a run sent to a remote agent, and what came of it. Printing it is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchange {
    /// When the message was sent.
    pub at: Timestamp,
    /// The remote agent's key.
    pub agent: String,
    /// The conversation that it was sent for. Release 0.1 stored the remote agent's root in place of the conversation's.
    pub conversation: ThreadKey,
    /// The id of the message.
    pub message_id: String,
    /// The remote task, if there was one. A question and its answer share it.
    pub task_id: Option<String>,
    /// The remote conversation.
    pub context_id: Option<String>,
    /// The last state that the task was known to have.
    pub state: TaskState,
    /// The first 4 KiB of the message's text.
    pub sent: String,
    /// The first 4 KiB of the result, question or reason.
    pub received: String,
    /// What went wrong on the way.
    pub error: Option<String>,
}

impl Exchange {
    /// The exchange as JSON with the version of its format, for a [`Database`](crate::Database) to store.
    pub fn to_json(&self) -> io::Result<String> {
        format::write(self)
    }

    /// Reads what [`to_json`](Self::to_json) gave. Fails if it is damaged, or if a newer version wrote it.
    pub fn from_json(json: &str) -> io::Result<Self> {
        format::read(json.as_bytes())
    }

    pub(crate) fn begin(context: &AgentContext, message: &Message) -> Self {
        Self {
            at: Timestamp::now(),
            agent: context.agent().to_owned(),
            conversation: context.conversation_key(),
            message_id: message.message_id.clone(),
            task_id: message.task_id.clone(),
            context_id: message.context_id.clone(),
            state: TaskState::Submitted,
            sent: Self::excerpt(context, &message.text()),
            received: String::new(),
            error: None,
        }
    }

    pub(crate) fn observe(&mut self, task: &Task) {
        self.task_id = Some(task.id.clone());
        self.context_id = Some(task.context_id.clone()).filter(|id| !id.is_empty());
        self.state = task.status.state;
    }

    pub(crate) fn excerpt(context: &Context, text: &str) -> String {
        let text = context.redactor().redact(text);
        match text.floor_char_boundary(KEPT_TEXT_BYTES) {
            end if end < text.len() => format!("{}…", &text[..end]),
            _ => text.into_owned(),
        }
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (agent, thread) = (OneLine(&self.agent), OneLine(&self.conversation.thread));
        write!(f, "{:.0}  {agent}  {}  thread {thread}", self.at, self.state)?;
        if let Some(id) = &self.task_id {
            write!(f, "  task {}", OneLine(id))?;
        }
        let lines = [
            ('>', &*self.sent),
            ('<', &*self.received),
            ('!', self.error.as_deref().unwrap_or_default()),
        ];
        let mut said = lines.into_iter().filter(|(_, text)| !text.is_empty());
        said.try_for_each(|(mark, text)| write!(f, "\n  {mark} {}", OneLine(text)))
    }
}
