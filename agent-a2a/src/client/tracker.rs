//! What is known of a task, and what each update means for it. [`Updates`](super::Updates) does the I/O.

use std::mem;

use super::assembly::{Assembly, within};
use super::dialects::{continue_message, is_interrupt};
use crate::Error;
use crate::protocol::{Message, Reply, Sender, Task, TaskState, TaskStatus, Update};

#[derive(Debug)]
pub(super) struct Tracker {
    assembly: Assembly,
    direct_answer: Option<Message>,
    /// A message that came before the task. It is the answer if the task completes without another.
    preface: Option<Message>,
    answered: Answered,
    /// Whether events may have been missed since the last snapshot, so that chunks cannot be added up.
    has_gap: bool,
    heard_anything: bool,
    limit: usize,
}

/// The pause that the message answers. An agent may repeat it before going on, and that is no new question.
#[derive(Debug, PartialEq)]
enum Answered {
    Nothing,
    /// It could not be read beforehand, so it is the first pause that a snapshot shows.
    Unseen,
    Pause(Box<TaskStatus>),
}

/// What an update calls for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Skip,
    Show,
    /// Show it, and stop: the task is at rest and whole.
    Last,
    /// The task is at rest, but must be read to be whole.
    Fetch,
}

impl Tracker {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            assembly: Assembly::new(limit),
            direct_answer: None,
            preface: None,
            answered: Answered::Nothing,
            has_gap: false,
            heard_anything: false,
            limit,
        }
    }

    /// Starts from a task that is about to get its answer.
    pub(super) fn answering(&mut self, id: &str, task: Option<Task>) -> Result<(), Error> {
        self.answered = task
            .as_ref()
            .map_or(Answered::Unseen, |task| Answered::Pause(Box::new(task.status.clone())));
        let mut task = task.unwrap_or_else(|| Task { id: id.to_owned(), ..Task::default() });
        // A question that came as an artifact is no part of the result.
        task.artifacts.retain(|artifact| !is_interrupt(artifact));
        self.assembly.replace(task)
    }

    /// Takes the pause that was answered to be a new one after all.
    pub(super) fn accept_any_pause(&mut self) {
        self.answered = Answered::Nothing;
    }

    pub(super) fn mark_gap(&mut self) {
        self.has_gap = true;
    }

    pub(super) fn task(&self) -> Option<&Task> {
        Some(&self.assembly.task).filter(|task| !task.id.is_empty() && self.direct_answer.is_none())
    }

    pub(super) fn direct_answer(&self) -> Option<&Message> {
        self.direct_answer.as_ref()
    }

    pub(super) fn has_heard_anything(&self) -> bool {
        self.heard_anything
    }

    pub(super) fn is_paused(&self) -> bool {
        self.assembly.task.status.state.is_paused()
    }

    pub(super) fn differs_from(&self, task: &Task) -> bool {
        let known = &self.assembly.task;
        task.status != known.status || task.artifacts != known.artifacts
    }

    pub(super) fn take_in(&mut self, update: &Update) -> Result<Verdict, Error> {
        let is_first = !mem::replace(&mut self.heard_anything, true);
        match (update, &mut self.direct_answer) {
            (Update::Message(message), None) if is_first => {
                self.direct_answer = Some(message.clone())
            }
            (Update::Message(message), Some(answer)) => continue_message(answer, message.clone()),
            (_, answer @ Some(_)) => self.preface = answer.take(),
            (_, None) => {}
        }
        if let Some(answer) = &self.direct_answer {
            return within(answer.size(), self.limit).map(|()| Verdict::Show);
        }
        let status = match update {
            // An answer may start a task of its own, which then opens the stream.
            Update::Task(task) if is_first && self.is_of_another_task(update) => Some(&task.status),
            _ if self.is_of_another_task(update) => return Ok(Verdict::Skip),
            Update::Task(task) if self.repeats_question(&task.status) => return Ok(Verdict::Skip),
            Update::Task(task) => {
                if mem::take(&mut self.has_gap) {
                    self.assembly.task.artifacts.clear();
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
            self.assembly.apply(update)?;
        }
        if self.task().is_none() {
            return Err(Error::InvalidResponse("it names no task".into()));
        }
        Ok(match (status.map(|status| status.state.is_at_rest()), self.has_gap) {
            (Some(true), false) => Verdict::Last,
            (Some(true), true) => Verdict::Fetch,
            (None, true) => Verdict::Skip,
            (Some(false), _) | (None, false) => Verdict::Show,
        })
    }

    /// Takes in a task that has ended, without copying it.
    pub(super) fn take_in_last(&mut self, task: Task) -> Result<(), Error> {
        self.assembly.replace(task)
    }

    pub(super) fn into_reply(self) -> Reply {
        let mut task = self.assembly.task;
        if task.status.state == TaskState::Completed && task.last_words().is_none() {
            task.history.extend(self.preface.map(|it| Message { role: Sender::Agent, ..it }));
        }
        self.direct_answer.map_or(Reply::Task(task), Reply::Message)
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
            self.assembly.task.status = status.clone();
        }
        status.state.is_paused()
            && matches!(&self.answered, Answered::Pause(answered) if **answered == *status)
    }
}
