//! A task put together from its updates, within a size limit.

use std::collections::BTreeMap;
use std::mem;

use super::dialects::{continue_message, join_pieces};
use crate::Error;
use crate::protocol::{
    Artifact, ArtifactUpdate, Message, Part, Sender, Task, TaskState, TaskStatus, Update,
};

#[derive(Debug, Default)]
pub(super) struct Accumulator {
    pub(super) task: Task,
    /// Each artifact's position and size, by id.
    artifacts: BTreeMap<String, (usize, usize)>,
    artifact_bytes: usize,
    /// Whether the last update was a message, which the next one may continue.
    was_message: bool,
    limit: usize,
}

impl Accumulator {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn apply(&mut self, update: &Update) -> Result<(), Error> {
        let continues = mem::replace(&mut self.was_message, matches!(update, Update::Message(_)));
        match update {
            Update::Task(task) => return self.replace(task.clone()),
            Update::Message(message) => match self.task.history.last_mut() {
                Some(last) if continues => continue_message(last, message.clone()),
                _ => {
                    // It is newer than any progress note.
                    self.task.status.message.take_if(|_| !self.task.status.state.is_paused());
                    self.task.history = vec![Message { role: Sender::Agent, ..message.clone() }];
                }
            },
            Update::Status(update) => {
                self.identify(&update.task_id, &update.context_id);
                self.set_status(update.status.clone());
            }
            Update::Artifact(update) => {
                self.identify(&update.task_id, &update.context_id);
                self.add(update);
            }
        }
        self.check_size()
    }

    /// Some agents close a stream with a task that leaves out the artifacts which they have just streamed.
    pub(super) fn replace(&mut self, mut task: Task) -> Result<(), Error> {
        if task.artifacts.is_empty() && task.id == self.task.id {
            task.artifacts = mem::take(&mut self.task.artifacts);
        }
        if task.status.state == TaskState::Completed {
            join_pieces(&mut task);
        }
        self.task = task;
        self.artifacts.clear();
        self.artifact_bytes = self.task.artifacts.iter().map(Artifact::size).sum();
        self.check_size()
    }

    fn identify(&mut self, task_id: &str, context_id: &str) {
        for (known, told) in [(&mut self.task.id, task_id), (&mut self.task.context_id, context_id)]
        {
            if known.is_empty() {
                told.clone_into(known);
            }
        }
    }

    /// Some agents give their answer while still working, and then complete in silence. A question is no answer.
    fn set_status(&mut self, status: TaskStatus) {
        join_pieces(&mut self.task);
        let earlier = mem::replace(&mut self.task.status, status);
        if earlier.state.is_paused() {
            self.task.history.clear();
        } else if let Some(message) = earlier.message {
            self.task.history = vec![Message { role: Sender::Agent, ..message }];
        }
        // A reason for failing is no piece of the answer, whatever its id.
        let state = self.task.status.state;
        if state == TaskState::Completed || !state.is_terminal() {
            join_pieces(&mut self.task);
        }
    }

    fn add(&mut self, ArtifactUpdate { artifact, append, .. }: &ArtifactUpdate) {
        let held = &mut self.task.artifacts;
        if self.artifacts.is_empty() {
            for (index, artifact) in held.iter().enumerate() {
                self.artifacts.insert(artifact.artifact_id.clone(), (index, artifact.size()));
            }
        }
        match self.artifacts.get_mut(&artifact.artifact_id) {
            Some((index, size)) if *append => {
                let added: usize = artifact.parts.iter().map(Part::size).sum();
                Part::append(&mut held[*index].parts, &artifact.parts);
                *size += added;
                self.artifact_bytes += added;
            }
            Some((index, size)) => {
                self.artifact_bytes -= mem::replace(size, artifact.size());
                self.artifact_bytes += *size;
                held[*index] = artifact.clone();
            }
            None => {
                let size = artifact.size();
                self.artifacts.insert(artifact.artifact_id.clone(), (held.len(), size));
                self.artifact_bytes += size;
                held.push(artifact.clone());
            }
        }
    }

    fn check_size(&self) -> Result<(), Error> {
        within(result_size(&self.task, self.artifact_bytes, self.limit), self.limit)
    }
}

pub(super) fn check_size(task: &Task, limit: usize) -> Result<(), Error> {
    within(result_size(task, task.artifacts.iter().map(Artifact::size).sum(), limit), limit)
}

/// Agents often repeat an artifact's text in their last message, which is then no part of the result.
fn result_size(task: &Task, artifact_bytes: usize, limit: usize) -> usize {
    let words = task.final_message().map_or(0, Message::size);
    let together = artifact_bytes + words;
    let is_repeat = || {
        task.has_text_artifact()
            && (!task.status.state.has_stopped() || task.message_beside_artifacts().is_none())
    };
    if together > limit && is_repeat() { artifact_bytes.max(words) } else { together }
}

pub(super) fn within(size: usize, limit: usize) -> Result<(), Error> {
    if size > limit { Err(Error::TooLarge { limit, setting: "max_result_bytes" }) } else { Ok(()) }
}
