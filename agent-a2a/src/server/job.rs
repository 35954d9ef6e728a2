//! A message on its way into a task, and how to tell whether the task has it.

use std::sync::Arc;

use agent_core::tasks::TaskOwner;
use agent_core::{Error, ThreadError, ThreadKey};

use super::Shared;
use super::methods::not_found;
use super::view::TaskView;
use super::watch::Backoff;
use crate::protocol::{ErrorCode, Message, RpcError, TaskState};

/// Who may have sent an earlier message with the same id. A repeat gets that message's task and
/// context, so taking one visitor's message for another's would join their conversations.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeats {
    /// Ids are not compared: two visitors may well both open with "Hi" as message `1`.
    Ignored,
    /// The message names its end user or its conversation.
    SameSpeaker,
    /// It may be any visitor of the caller, so a repeat must be shown to have the same parts.
    AnySpeaker,
}

impl Repeats {
    /// Whether a stored message is this one. If ids are compared, another with its id is an error.
    pub(super) fn is_same(
        self,
        view: &TaskView,
        stored: &Message,
        message: &Message,
    ) -> Result<bool, RpcError> {
        if stored.message_id != message.message_id {
            return Ok(false);
        }
        let is_same = if view.was_changed(stored) {
            self != Self::AnySpeaker
        } else {
            stored.parts == message.parts
        };
        if is_same || self == Self::Ignored {
            return Ok(is_same);
        }
        let fault = "An earlier message had this `messageId`. Give each message its own.";
        Err(RpcError::invalid_params(fault))
    }
}

/// The task as its run left it, or `None` if there is no such task.
pub(super) type Found = Result<Option<TaskView>, ThreadError>;

/// Why no run began, and how far the message had got towards the store.
pub(super) struct Failure {
    pub(super) error: Error,
    pub(super) was_written: bool,
    pub(super) was_enqueued: bool,
}

/// A message that has its task's and its context's ids.
pub(super) struct Job {
    pub(super) message: Arc<Message>,
    pub(super) owner: TaskOwner,
    /// For an answer, the number of the record that asked.
    pub(super) answers: Option<u64>,
    /// How many of the caller's messages come before it in the task.
    pub(super) index: usize,
    pub(super) repeats: Repeats,
}

impl Job {
    /// Whether the task has this message in its place. `is_own` means that this request wrote it.
    pub(super) fn is_in(&self, view: &TaskView, is_own: bool) -> Result<bool, RpcError> {
        let repeats = if is_own { Repeats::Ignored } else { self.repeats };
        let stored = view.requests().nth(self.index);
        stored.map_or(Ok(false), |stored| repeats.is_same(view, stored, &self.message))
    }

    /// Finds the task of a message for which no run began: it may be a repeat, have been refused by
    /// middleware, or have been stored just before the store failed.
    ///
    /// If a write's outcome is unknown, this waits for the store until the task has the message or never can.
    pub(super) async fn settle(
        &self,
        shared: &Shared,
        thread: Option<ThreadKey>,
        found: Found,
        failure: Failure,
    ) -> Result<TaskView, RpcError> {
        let Failure { error, was_written, was_enqueued } = failure;
        let not_stored = || RpcError::try_again("The message could not be stored.");
        match (found, error) {
            (Ok(Some(view)), _) if self.is_in(&view, was_written)? => return Ok(view),
            (Ok(Some(view)), Error::NotPending) => return Err(takes_no_message(view.state())),
            (Ok(None), Error::NotPending) => return Err(not_found()),
            (_, Error::Invalid(faults)) => {
                return Err(RpcError::invalid_params(faults.to_string()));
            }
            // Another message is stored, which this one may repeat.
            (Err(_), Error::NotPending) => {}
            _ if was_written || was_enqueued => {}
            _ => return Err(not_stored()),
        }
        let (thread, mut backoff) = (thread.ok_or_else(not_stored)?, Backoff::default());
        let id = self.message.task_id.as_deref().unwrap_or_default();
        loop {
            let error = match (shared.threads.fence(&thread).await, shared.read(id).await) {
                (_, Ok(Some((_, view)))) if self.is_in(&view, was_written)? => return Ok(view),
                (Ok(()), Ok(_)) => return Err(not_stored()),
                (_, Err(error)) | (Err(error), _) => error,
            };
            let is_transient = matches!(error, ThreadError::Conflict | ThreadError::Unavailable(_));
            if !is_transient || shared.stop.is_cancelled() {
                let fault = format!("The message may have been stored. If so, it is task {id}.");
                return Err(ErrorCode::INTERNAL_ERROR.with_message(fault));
            }
            backoff.pause(None).await;
        }
    }
}

pub(super) fn takes_no_message(state: TaskState) -> RpcError {
    ErrorCode::UNSUPPORTED_OPERATION.with_message(match state {
        TaskState::InputRequired => {
            "Another message answered that question first, and the task now asks another. Read the task, and answer that one.".to_owned()
        }
        _ if state.is_terminal() => format!(
            "The task is {state}, and does not take this message. Leave out `taskId` to start another."
        ),
        _ => format!(
            "The task is {state}, and has no question open. Follow it until it asks one or ends."
        ),
    })
}
