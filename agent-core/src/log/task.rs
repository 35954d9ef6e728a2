//! The tasks of a conversation that have not ended, and setting a turn aside while it waits.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[cfg(feature = "runtime")]
use super::Entry;
use super::State;
use super::effects::quote;
use super::frame::Kind;
use crate::Message;
use crate::store::{TaskOwner, TaskState};

/// A message for a [task](crate::tasks): its request, or the answer to its question.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Submission {
    /// The task's id, which is unique in the store.
    pub task: String,
    /// The task's owner.
    pub owner: TaskOwner,
    /// The sender's own id for the message.
    pub id: String,
    /// For an answer, the sequence number of the task's last record. The answer is accepted only
    /// while that is still the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<u64>,
    /// What the agent gets.
    pub message: Message,
    /// Anything else that came with it, as JSON text. It is masked as the message is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<String>,
    /// The message in the sender's own form, as JSON text. It is not kept if middleware changes the
    /// message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
    /// Whether middleware or masking changed the message. The run sets it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_changed: bool,
    /// The application's variables, as JSON text, for whichever run takes the task up.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) variables: BTreeMap<String, String>,
}

impl Submission {
    /// Creates the request that begins a task.
    pub fn new(task: String, owner: TaskOwner, id: String, message: Message) -> Self {
        let (answers, details, original, was_changed, variables) = Default::default();
        Self { task, owner, id, answers, message, details, original, was_changed, variables }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OpenTask {
    pub(crate) owner: TaskOwner,
    pub(crate) state: TaskState,
    /// The sequence numbers of its records. While it is submitted, the last of them holds its
    /// message.
    pub(crate) records: Vec<u64>,
    /// How many times it has been continued after a crash.
    pub(crate) takeovers: u32,
    pub(crate) is_suspended: bool,
    pub(crate) aside: Option<Aside>,
}

/// A paused turn whose conversation has gone on without it. Its frames stay in the state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Aside {
    pub(crate) turn: u64,
    given: BTreeMap<String, String>,
    /// The position of the message with its open calls.
    pub(crate) calls: Option<usize>,
}

impl State {
    /// The id of the task that this entry belongs to, and the task's state after it.
    #[cfg(feature = "runtime")]
    pub(crate) fn task_of<'a>(
        &'a self,
        depth: u32,
        entry: &'a Entry,
    ) -> Option<(&'a str, TaskState)> {
        match entry {
            Entry::Submitted(submission) => Some((&submission.task, TaskState::Submitted)),
            Entry::Task { id, state, .. } => Some((id, *state)),
            Entry::TaskOutput { .. } | Entry::Answer { .. } if depth == 0 => {
                Some((self.task.as_ref()?, TaskState::Working))
            }
            _ => None,
        }
    }

    pub(super) fn submit(&mut self, Submission { task, owner, .. }: Submission) {
        let state = TaskState::Submitted;
        let (records, takeovers, is_suspended, aside) = Default::default();
        let new = OpenTask { owner, state, records, takeovers, is_suspended, aside };
        let task = self.tasks.entry(task).or_insert(new);
        task.state = state;
        task.records.push(self.seq);
    }

    pub(super) fn change_task(&mut self, id: String, state: TaskState) {
        if state.has_ended() {
            self.task.take_if(|open| *open == id);
            if let Some(aside) = self.tasks.remove(&id).and_then(|task| task.aside) {
                let question = self.pending_below(aside.turn).first().map(ToString::to_string);
                self.dropped_questions.extend(question.as_deref().map(quote));
                self.remove(aside.turn);
            }
        } else if let Some(task) = self.tasks.get_mut(&id) {
            task.takeovers += u32::from(state == TaskState::Working && task.has_crashed());
            (task.state, task.is_suspended) = (state, false);
            task.records.push(self.seq);
            self.task = Some(id);
        }
    }

    /// The task of the open turn.
    #[cfg(feature = "runtime")]
    pub(crate) fn open_task(&self) -> Option<&OpenTask> {
        self.tasks.get(self.task.as_ref()?)
    }

    pub(super) fn open_task_mut(&mut self) -> Option<&mut OpenTask> {
        self.tasks.get_mut(self.task.as_ref()?)
    }

    pub(super) fn add_task_record(&mut self) {
        let seq = self.seq;
        if let Some(task) = self.open_task_mut() {
            task.records.push(seq);
        }
    }

    pub(super) fn set_aside(&mut self) {
        let Some(turn) = self.open.take() else { return };
        let given = std::mem::take(&mut self.given);
        let calls = self.top.round.as_ref().map(|round| round.first - 1);
        if let Some(task) = self.open_task_mut() {
            task.aside = Some(Aside { turn, given, calls });
        }
        self.task = None;
    }

    pub(super) fn take_up(&mut self, id: String, request: usize, calls: &[u64]) {
        let aside = self.tasks.get_mut(&id).and_then(|task| task.aside.take());
        let Some(Aside { turn, given, .. }) = aside else { return };
        (self.open, self.task, self.given) = (Some(turn), Some(id), given);
        if let Some(turn) = self.turn_mut(turn) {
            (turn.request, turn.since) = (request, request + 1);
            self.agent = turn.path.first().map(Arc::clone);
        }
        // The results follow the request and the message with the calls.
        for (position, call) in (request + 2..).zip(calls) {
            if let Some(Kind::Work(work)) = self.frames.get_mut(call).map(|frame| &mut frame.kind) {
                work.position = Some(position);
            }
        }
    }

    /// Cancels every open task, since none may continue from an edited log.
    pub(super) fn forget_tasks(&mut self) {
        for id in self.tasks.keys().cloned().collect::<Vec<_>>() {
            self.change_task(id, TaskState::Cancelled);
        }
    }

    /// The task to run next: one that was interrupted, or else the one that has waited longest.
    #[cfg(feature = "runtime")]
    pub(crate) fn next_task(&self) -> Option<&String> {
        let active = self.tasks.iter().filter(|(_, task)| task.state.is_active());
        active
            .min_by_key(|(_, it)| crate::store::place_in_line(it.state, &it.records))
            .map(|(id, _)| id)
    }

    /// Placeholder messages for the open turn's question, so that other turns can run while it
    /// waits.
    #[cfg(feature = "runtime")]
    pub(crate) fn placeholders(&self) -> Vec<(usize, Message)> {
        const WAITING: &str = "The call waits for an answer from the user, and goes on by itself if one \
            comes. Do not make it again unless the user asks anew.";
        let Some(turn) = self.open else { return Vec::new() };
        let Some(round) = &self.top.round else {
            let question = self.pending().first().map(ToString::to_string).unwrap_or_default();
            let sender = self.turn(turn).and_then(|turn| turn.path.last().cloned());
            return vec![(self.top.length, Message { sender, ..Message::assistant(question) })];
        };
        let placeholder = |(position, id): (usize, &String)| {
            let mut result = Message::tool_result(id, WAITING);
            if let Some((call, _)) = self.call_at(turn, position) {
                self.append_effects(call, &mut result);
            }
            (position, Message { sender: round.sender.clone(), ..result })
        };
        self.top.open_calls().map(placeholder).collect()
    }

    /// The message that corrects the placeholders of tasks that have ended since, if any have.
    #[cfg(feature = "runtime")]
    pub(crate) fn dropped_questions_notice(&self) -> Option<Message> {
        if self.dropped_questions.is_empty() {
            return None;
        }
        let list: String = self.dropped_questions.iter().map(|it| format!("\n- {it:?}")).collect();
        let notice = format!(
            "[These earlier questions no longer wait for an answer. Their requests were cancelled, and will not go on:{list}]"
        );
        Some(Message::user(notice).with_sender(super::NOTICE_SENDER))
    }
}

impl OpenTask {
    /// Whether the task's last run died. This is meaningful only while nothing is running the task.
    pub(crate) fn has_crashed(&self) -> bool {
        self.state == TaskState::Working && !self.is_suspended
    }
}
