//! What is known of a task, and what each update means for it. [`Updates`](super::Updates) does the I/O.

use std::mem;

use agent_core::secret::Redactor;

use super::accumulator::{Accumulator, within};
use super::dialects::{continue_message, is_interrupt};
use super::masking::Mask;
use crate::Error;
use crate::protocol::{Message, Reply, Sender, Task, TaskState, TaskStatus, Update};

#[derive(Debug, Default)]
pub(super) struct Tracker {
    accumulator: Accumulator,
    direct_answer: Option<Box<Message>>,
    /// A message that came before the task. It is the answer if the task completes without another.
    preface: Option<Box<Message>>,
    answered: Answered,
    /// Whether events may have been missed since the last snapshot, so that chunks cannot be added up.
    has_gap: bool,
    has_seen_update: bool,
    limit: usize,
}

/// The pause that the message answers. An agent may repeat it before going on, and that is no new question.
#[derive(Debug, Default, PartialEq)]
enum Answered {
    #[default]
    Nothing,
    /// It could not be read beforehand, so it is the first pause that a snapshot shows.
    Unseen,
    Pause(Box<TaskStatus>),
}

/// What to do with an update.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Skip,
    Show,
    /// Show it, and stop: the task has ended or paused, and nothing is missing.
    Last,
    /// The task has ended or paused, but events were missed, so read it.
    Fetch,
}

impl Tracker {
    pub(super) fn new(limit: usize) -> Self {
        Self { accumulator: Accumulator::new(limit), limit, ..Self::default() }
    }

    /// Starts from a task that is about to get its answer.
    pub(super) fn answering(&mut self, id: &str, task: Option<Task>) -> Result<(), Error> {
        self.answered = task
            .as_ref()
            .map_or(Answered::Unseen, |task| Answered::Pause(Box::new(task.status.clone())));
        let mut task = task.unwrap_or_else(|| Task { id: id.to_owned(), ..Task::default() });
        // A question that came as an artifact is no part of the result.
        task.artifacts.retain(|artifact| !is_interrupt(artifact));
        self.accumulator.replace(task)
    }

    /// Treats the next pause as a new question, even if it repeats the one that was answered.
    pub(super) fn accept_any_pause(&mut self) {
        self.answered = Answered::Nothing;
    }

    pub(super) fn mark_gap(&mut self) {
        self.has_gap = true;
    }

    pub(super) fn task(&self) -> Option<&Task> {
        Some(&self.accumulator.task)
            .filter(|task| !task.id.is_empty() && self.direct_answer.is_none())
    }

    pub(super) fn direct_answer(&self) -> Option<&Message> {
        self.direct_answer.as_deref()
    }

    pub(super) fn has_seen_update(&self) -> bool {
        self.has_seen_update
    }

    pub(super) fn is_paused(&self) -> bool {
        self.accumulator.task.status.state.is_paused()
    }

    pub(super) fn differs_from(&self, task: &Task) -> bool {
        let known = &self.accumulator.task;
        task.status != known.status || task.artifacts != known.artifacts
    }

    pub(super) fn apply(&mut self, update: &Update) -> Result<Action, Error> {
        let is_first = !mem::replace(&mut self.has_seen_update, true);
        match (update, &mut self.direct_answer) {
            (Update::Message(message), None) if is_first => {
                self.direct_answer = Some(message.clone().into())
            }
            (Update::Message(message), Some(answer)) => continue_message(answer, message.clone()),
            (_, answer @ Some(_)) => self.preface = answer.take(),
            (_, None) => {}
        }
        if let Some(answer) = &self.direct_answer {
            return within(answer.size(), self.limit).map(|()| Action::Show);
        }
        let status = match update {
            // An answer may start a task of its own, which then opens the stream.
            Update::Task(task) if is_first && self.is_of_another_task(update) => Some(&task.status),
            _ if self.is_of_another_task(update) => return Ok(Action::Skip),
            Update::Task(task) if self.repeats_question(&task.status) => return Ok(Action::Skip),
            Update::Task(task) => {
                if mem::take(&mut self.has_gap) {
                    self.accumulator.task.artifacts.clear();
                }
                Some(&task.status)
            }
            Update::Status(update) => Some(&update.status),
            Update::Message(_) | Update::Artifact(_) => None,
        };
        if status.is_some() {
            self.answered = Answered::Nothing;
        }
        if !self.has_gap {
            self.accumulator.apply(update)?;
        }
        if self.task().is_none() {
            return Err(Error::InvalidResponse("it names no task".into()));
        }
        Ok(match (status.map(|status| status.state.has_stopped()), self.has_gap) {
            (Some(true), false) => Action::Last,
            (Some(true), true) => Action::Fetch,
            (None, true) => Action::Skip,
            (Some(false), _) | (None, false) => Action::Show,
        })
    }

    pub(super) fn into_reply(self) -> Reply {
        let mut task = self.accumulator.task;
        if task.status.state == TaskState::Completed && task.final_message().is_none() {
            task.history.extend(self.preface.map(|it| Message { role: Sender::Agent, ..*it }));
        }
        self.direct_answer.map_or(Reply::Task(task), |answer| Reply::Message(*answer))
    }

    /// An agent may pass on the events of tasks that it delegated. Their end is not the end of ours.
    fn is_of_another_task(&self, update: &Update) -> bool {
        let named = match update {
            Update::Task(task) => &task.id,
            Update::Status(update) => &update.task_id,
            Update::Artifact(update) => &update.task_id,
            Update::Message(_) => return false,
        };
        !named.is_empty() && self.task().is_some_and(|task| task.id != *named)
    }

    fn repeats_question(&mut self, status: &TaskStatus) -> bool {
        if self.answered == Answered::Unseen && status.state.is_paused() {
            self.answered = Answered::Pause(Box::new(status.clone()));
            self.accumulator.task.status = status.clone();
        }
        status.state.is_paused()
            && matches!(&self.answered, Answered::Pause(answered) if **answered == *status)
    }
}

impl Mask for Tracker {
    fn mask(&mut self, redactor: &Redactor) {
        self.accumulator.task.mask(redactor);
    }
}
