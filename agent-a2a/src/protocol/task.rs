use std::fmt;

use serde::{Deserialize, Serialize};

use super::message::labels_size;
use super::{
    Message, Metadata, Names, Part, Sender, Version, name_of, non_empty, nullable, serde_by_name,
};

/// A piece of work that an agent took on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// The task's id, which the agent chooses.
    pub id: String,
    /// The conversation that the task belongs to.
    #[serde(default, deserialize_with = "nullable")]
    pub context_id: String,
    /// Where the task stands.
    #[serde(default, deserialize_with = "nullable")]
    pub status: TaskStatus,
    /// What it has produced.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    /// Its latest messages, oldest first.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    /// Free-form values.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

impl Task {
    pub(crate) fn has_text_artifact(&self) -> bool {
        let mut parts = self.artifacts.iter().flat_map(|artifact| &artifact.parts);
        parts.any(|part| part.as_text().is_some_and(|text| !text.is_empty()))
    }

    /// What the agent said last: agents without artifacts put their answer in the status, or only in the history.
    pub(crate) fn final_message(&self) -> Option<&Message> {
        let in_history = self.history.last().filter(|message| message.role == Sender::Agent);
        self.status.message.as_ref().or(in_history)
    }

    /// The status message, unless an artifact says the same.
    pub(crate) fn message_beside_artifacts(&self) -> Option<&Message> {
        let is_repeat = |part: &Part| {
            self.artifacts.iter().any(|artifact| match part.as_text() {
                Some(text) => artifact.text().contains(text.trim()),
                None => artifact.parts.iter().any(|held| held.content == part.content),
            })
        };
        self.status.message.as_ref().filter(|message| !message.parts.iter().all(is_repeat))
    }
}

/// A task's state, with the agent's question or reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The state.
    pub state: TaskState,
    /// A question, a reason or a progress note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    /// When the state was reached, as the agent wrote it.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<String>,
}

impl TaskStatus {
    /// The text of the status message. It is empty if there is no message.
    pub fn text(&self) -> String {
        self.message.as_ref().map(Message::text).unwrap_or_default()
    }
}

/// The phase of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// Accepted and not yet begun.
    Submitted,
    /// Under way.
    Working,
    /// Waiting for the answer to a question. Shown as "awaiting parent input".
    InputRequired,
    /// Waiting for an authorisation that is given outside A2A.
    AuthRequired,
    /// Done.
    Completed,
    /// Ended in an error.
    Failed,
    /// Stopped on request.
    Canceled,
    /// Declined by the agent.
    Rejected,
    /// Not stated, or newer than this crate. Such a task is still followed.
    #[default]
    Unknown,
}

const STATES: Names<TaskState> = &[
    (TaskState::Unknown, &["TASK_STATE_UNSPECIFIED", "unknown"]),
    (TaskState::Submitted, &["TASK_STATE_SUBMITTED", "submitted"]),
    (TaskState::Working, &["TASK_STATE_WORKING", "working"]),
    (TaskState::Completed, &["TASK_STATE_COMPLETED", "completed"]),
    (TaskState::Failed, &["TASK_STATE_FAILED", "failed"]),
    (TaskState::Canceled, &["TASK_STATE_CANCELED", "canceled", "TASK_STATE_CANCELLED"]),
    (TaskState::InputRequired, &["TASK_STATE_INPUT_REQUIRED", "input-required"]),
    (TaskState::Rejected, &["TASK_STATE_REJECTED", "rejected"]),
    (TaskState::AuthRequired, &["TASK_STATE_AUTH_REQUIRED", "auth-required"]),
];
serde_by_name!(TaskState, STATES);

impl TaskState {
    /// Whether the task has ended for good.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }

    /// Whether the task waits for its caller.
    pub fn is_paused(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    pub(crate) fn has_stopped(self) -> bool {
        self.is_terminal() || self.is_paused()
    }

    /// The name in A2A 0.3.
    pub(crate) fn legacy_name(self) -> &'static str {
        name_of(self, STATES, Version::V03)
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InputRequired => "awaiting parent input",
            Self::AuthRequired => "awaiting authorisation",
            other => other.legacy_name(),
        })
    }
}

/// An output of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    /// The artifact's id, which is unique within its task.
    #[serde(deserialize_with = "nullable")]
    pub artifact_id: String,
    /// A name for people.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A description for people.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The content.
    #[serde(deserialize_with = "nullable")]
    pub parts: Vec<Part>,
    /// Free-form values.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

impl Artifact {
    /// An artifact with this id and content.
    pub fn new(id: impl Into<String>, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { artifact_id: id.into(), parts: parts.into_iter().collect(), ..Self::default() }
    }

    /// The text parts, joined.
    pub fn text(&self) -> String {
        Part::joined_text(&self.parts)
    }

    pub(crate) fn size(&self) -> usize {
        self.artifact_id.len().max(Part::MIN_SIZE)
            + labels_size([&self.name, &self.description], &self.metadata)
            + self.parts.iter().map(Part::size).sum::<usize>()
    }
}
