//! An A2A task, built from its records in the run log.

use agent_core::log::{Entry, Record};
use agent_core::tasks::{self, TaskInfo};
use agent_core::{Output, ThreadError, Threads};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stored;
use crate::parts;
use crate::protocol::{
    Artifact, ArtifactUpdate, Message, Part, Sender, StatusUpdate, Task, TaskState, TaskStatus,
    Update,
};

/// The id of the artifact that holds the run's own answer.
pub(super) const ANSWER: &str = "answer";
const FAILURE: &str =
    "The agent failed. Its operator can find the cause in the log, under this task's id.";

const STATES: [(tasks::TaskState, TaskState); 7] = [
    (tasks::TaskState::Submitted, TaskState::Submitted),
    (tasks::TaskState::Working, TaskState::Working),
    (tasks::TaskState::Waiting, TaskState::InputRequired),
    (tasks::TaskState::Completed, TaskState::Completed),
    (tasks::TaskState::Failed, TaskState::Failed),
    (tasks::TaskState::Rejected, TaskState::Rejected),
    (tasks::TaskState::Cancelled, TaskState::Canceled),
];

/// The state that the log has for one of A2A's, if any task can be in it.
pub(super) fn stored_state(state: TaskState) -> Option<tasks::TaskState> {
    STATES.into_iter().find(|(_, shown)| *shown == state).map(|(stored, _)| stored)
}

fn shown_state(state: tasks::TaskState) -> TaskState {
    STATES.into_iter().find(|(stored, _)| *stored == state).unwrap_or(STATES[0]).1
}

/// An artifact or a piece of one, as a task's output.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub(super) artifact: Artifact,
    pub(super) append: bool,
    pub(super) last: bool,
}

impl Chunk {
    pub(super) fn whole(artifact: Artifact) -> Self {
        Self { artifact, append: false, last: true }
    }

    /// Adds it to its artifact, after showing it to `inspect`. If there is no such artifact yet, it creates one.
    pub(super) fn add_to(mut self, artifacts: &mut Vec<Artifact>, inspect: impl FnOnce(&Self)) {
        let held = artifacts.iter_mut().rfind(|held| held.artifact_id == self.artifact.artifact_id);
        self.append &= held.is_some();
        inspect(&self);
        match held {
            Some(held) if self.append => Part::append(&mut held.parts, &self.artifact.parts),
            Some(held) => *held = self.artifact,
            None => artifacts.push(self.artifact),
        }
    }

    pub(super) fn into_update(self, task_id: &str, context_id: &str) -> Update {
        let (task_id, context_id) = (task_id.to_owned(), context_id.to_owned());
        let Self { artifact, append, last: last_chunk } = self;
        Update::Artifact(ArtifactUpdate { task_id, context_id, artifact, append, last_chunk })
    }
}

#[derive(Clone, Default)]
pub(super) struct TaskView {
    pub(super) task: Task,
    /// The sequence number of the last record that it shows.
    pub(super) seq: u64,
    /// The times of its first and its last record.
    pub(super) began: Timestamp,
    pub(super) updated: Timestamp,
    /// Whether it was working before its present state.
    pub(super) was_working: bool,
    /// An answer counts only once its turn has completed.
    answer: Option<Output>,
    /// The first chunk of each artifact that came in several.
    pub(super) first_chunks: Vec<Artifact>,
    /// The ids of the messages that middleware changed.
    changed: Vec<String>,
}

impl TaskView {
    /// A task of which no record has been read.
    pub(super) fn empty(id: String, context_id: String) -> Self {
        let task = Task { id, context_id, ..Task::default() };
        Self { task, began: Timestamp::now(), ..Self::default() }
    }

    /// The task, from its records above this sequence number. It is `None` if they have just been erased.
    pub(super) async fn read(
        threads: &Threads,
        info: &TaskInfo,
        after: u64,
    ) -> Result<Option<Self>, ThreadError> {
        let mut view = Self::empty(info.task.id.clone(), info.key.thread.clone());
        view.extend(threads.task_records(info, after).await?);
        Ok((view.seq > 0).then_some(view))
    }

    /// Applies the next records.
    pub(super) fn extend(&mut self, records: Vec<Record>) {
        let seen = self.seq;
        for record in records.into_iter().filter(|record| record.seq > seen) {
            self.apply(record, |_| {});
        }
        self.stamp();
    }

    /// Shows the time of the last record in the status. Formatting it for every record would be slow.
    pub(super) fn stamp(&mut self) {
        self.task.status.timestamp = Some(timestamp(self.updated));
    }

    /// Whether middleware changed this message of the task, so that only its id can be compared.
    pub(super) fn was_changed(&self, message: &Message) -> bool {
        self.changed.contains(&message.message_id)
    }

    pub(super) fn state(&self) -> TaskState {
        self.task.status.state
    }

    /// The messages that its caller has sent, oldest first.
    pub(super) fn requests(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.task.history.iter().filter(|message| message.role == Sender::User)
    }

    /// Applies the next record, and passes its artifact chunks to `on_chunk`. Returns whether the status changed.
    pub(super) fn apply(&mut self, record: Record, mut on_chunk: impl FnMut(&Chunk)) -> bool {
        let Record { seq, at, entry, .. } = record;
        if self.seq == 0 {
            self.began = at;
        }
        (self.seq, self.updated) = (seq, at);
        let task = &mut self.task;
        let (state, text) = match entry {
            Entry::Submitted(submission) => {
                self.changed.extend(submission.was_changed.then(|| submission.id.clone()));
                task.history.push(stored::unpack(*submission, &task.context_id));
                (TaskState::Submitted, None)
            }
            Entry::Task { state, text, .. } => (shown_state(state), text),
            Entry::TaskOutput { values } => {
                for chunk in values.iter().filter_map(|it| serde_json::from_str::<Chunk>(it).ok()) {
                    chunk.add_to(&mut task.artifacts, |chunk| {
                        if !chunk.append && !chunk.last {
                            self.first_chunks.push(chunk.artifact.clone());
                        }
                        on_chunk(chunk);
                    });
                }
                return false;
            }
            Entry::Answer { output } => {
                self.answer = Some(output);
                return false;
            }
            _ => return false,
        };
        if let Some(output) = self.answer.take_if(|_| state == TaskState::Completed)
            && (output != Output::default() || task.artifacts.is_empty())
        {
            Chunk::whole(answer(output)).add_to(&mut task.artifacts, on_chunk);
        }
        let text = text.or_else(|| (state == TaskState::Failed).then(|| FAILURE.into()));
        self.was_working = std::mem::replace(&mut task.status.state, state) == TaskState::Working;
        task.status.message = text.map(|text| Message {
            message_id: format!("{}-{seq}", task.id),
            role: Sender::Agent,
            task_id: Some(task.id.clone()),
            context_id: Some(task.context_id.clone()),
            ..Message::new([Part::text(text)])
        });
        task.history.extend(task.status.message.clone());
        true
    }

    pub(super) fn status_update(&self) -> Update {
        let Task { id, context_id, status, .. } = &self.task;
        let (task_id, context_id, status) = (id.clone(), context_id.clone(), status.clone());
        Update::Status(StatusUpdate { task_id, context_id, status })
    }
}

/// The task with its last `history` messages, or all of them.
pub(super) fn truncate_history(mut task: Task, history: Option<usize>) -> Task {
    task.history.drain(..history.map_or(0, |most| task.history.len().saturating_sub(most)));
    task
}

/// A status that was reached just now.
pub(super) fn status_now(state: TaskState) -> TaskStatus {
    TaskStatus { state, message: None, timestamp: Some(timestamp(Timestamp::now())) }
}

fn timestamp(at: Timestamp) -> String {
    format!("{at:.6}")
}

fn answer(Output { text, data, media, .. }: Output) -> Artifact {
    let is_plain = data.is_none() && media.is_empty();
    let is_only_data = data.as_ref().is_some_and(|data| {
        serde_json::from_str::<serde_json::Value>(&text).is_ok_and(|text| text == *data)
    });
    let text = (is_plain || !(text.is_empty() || is_only_data)).then(|| Part::text(text));
    let parts = text.into_iter().chain(data.map(Part::data));
    Artifact::new(ANSWER, parts.chain(media.iter().map(parts::from_media)))
}
