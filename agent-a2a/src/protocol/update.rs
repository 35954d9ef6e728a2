use serde::{Deserialize, Serialize};

use super::{Artifact, Message, Part, Task, TaskState, TaskStatus, nullable};

/// One event of a stream.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Update {
    /// The whole task as it stands. It replaces everything received before.
    #[serde(rename = "task")]
    Task(Task),
    /// A direct answer.
    #[serde(rename = "message")]
    Message(Message),
    /// A change of status.
    #[serde(rename = "statusUpdate")]
    Status(StatusUpdate),
    /// An artifact, or a chunk of one.
    #[serde(rename = "artifactUpdate")]
    Artifact(ArtifactUpdate),
}

/// A task's new status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct StatusUpdate {
    /// The task.
    #[serde(deserialize_with = "nullable")]
    pub task_id: String,
    /// Its conversation.
    #[serde(deserialize_with = "nullable")]
    pub context_id: String,
    /// Its status from now on.
    pub status: TaskStatus,
}

/// A new artifact, or more of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ArtifactUpdate {
    /// The task.
    #[serde(deserialize_with = "nullable")]
    pub task_id: String,
    /// Its conversation.
    #[serde(deserialize_with = "nullable")]
    pub context_id: String,
    /// The artifact or chunk.
    pub artifact: Artifact,
    /// Whether the parts are added to the artifact with this id, rather than replacing it.
    #[serde(deserialize_with = "nullable")]
    pub append: bool,
    /// Whether the artifact is now whole.
    #[serde(deserialize_with = "nullable")]
    pub last_chunk: bool,
}

/// What an agent gives back for a message.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// A direct answer, with no task.
    Message(Message),
    /// A task. Its state says whether it succeeded.
    Task(Task),
}

impl Reply {
    /// The task's state. A direct answer is completed.
    pub fn state(&self) -> TaskState {
        self.task().map_or(TaskState::Completed, |task| task.status.state)
    }

    /// The task, unless the answer was direct.
    pub fn task(&self) -> Option<&Task> {
        match self {
            Self::Task(task) => Some(task),
            Self::Message(_) => None,
        }
    }

    /// The conversation to continue.
    pub fn context_id(&self) -> Option<&str> {
        match self {
            Self::Task(task) => Some(task.context_id.as_str()).filter(|id| !id.is_empty()),
            Self::Message(message) => message.context_id.as_deref(),
        }
    }

    /// The content, with one section for each artifact or message.
    ///
    /// A task that completed or asks a question gives its artifacts and its status message, unless that only
    /// repeats an artifact. Any other task gives its status message, such as its reason for failing.
    pub fn sections(&self) -> Vec<&[Part]> {
        let task = match self {
            Self::Message(message) => return vec![&message.parts],
            Self::Task(task) => task,
        };
        let artifacts = task.artifacts.iter().map(|artifact| artifact.parts.as_slice());
        let words = task.final_message().map(|message| message.parts.as_slice());
        match task.status.state {
            TaskState::Completed | TaskState::InputRequired if task.has_text_artifact() => {
                artifacts
                    .chain(task.message_beside_artifacts().map(|it| it.parts.as_slice()))
                    .collect()
            }
            TaskState::Completed => words.into_iter().chain(artifacts).collect(),
            TaskState::InputRequired => artifacts.chain(words).collect(),
            _ => words.into_iter().collect(),
        }
    }

    /// The text of [`sections`](Self::sections), with a blank line between them.
    pub fn text(&self) -> String {
        let texts = self.sections().into_iter().map(Part::joined_text);
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}
