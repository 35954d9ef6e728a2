//! The tasks that turns give to other systems.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::{Frame, Kind};
use super::{EffectOutcome, State};

/// How far the task has got that an agent passes on to another system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RemoteTask {
    /// The other system surely does not have it.
    NotSent,
    /// It was sent, or is about to be, and nothing more is known.
    Sent,
    /// The other system has it under this id, and it has not ended.
    Open(String),
    /// It ended with a result.
    Succeeded,
    /// It ended without a result.
    Failed,
}

impl RemoteTask {
    /// Its outcome as a side effect. A task that was not sent has had none.
    pub(crate) fn outcome(&self) -> Option<EffectOutcome> {
        match self {
            Self::NotSent => None,
            Self::Sent | Self::Open(_) => Some(EffectOutcome::Unknown),
            Self::Succeeded => Some(EffectOutcome::Succeeded(String::new())),
            Self::Failed => Some(EffectOutcome::Failed(String::new())),
        }
    }
}

/// A remote task that has not been seen to end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemoteTaskId {
    /// The key of the agent that began it.
    pub agent: Arc<str>,
    /// The other system's id for it.
    pub id: String,
}

impl Frame {
    /// The remote task that this turn still waits for. One that a guard has cancelled does not count.
    pub(super) fn open_remote_task(&self) -> Option<RemoteTaskId> {
        let turn = self.as_turn().filter(|_| !self.has_ended() && !self.is_undone)?;
        let Some(RemoteTask::Open(id)) = &turn.remote else { return None };
        Some(RemoteTaskId { agent: Arc::clone(turn.path.last()?), id: id.clone() })
    }
}

impl State {
    #[cfg(feature = "runtime")]
    pub(crate) fn awaited_remote_tasks(&self) -> Vec<RemoteTaskId> {
        self.frames.values().filter_map(Frame::open_remote_task).collect()
    }

    /// Every remote task that a turn waits for, or that has yet to be cancelled.
    #[cfg(feature = "runtime")]
    pub(crate) fn all_remote_tasks(&self) -> Vec<RemoteTaskId> {
        [self.awaited_remote_tasks(), self.to_cancel.clone()].concat()
    }

    /// The remote tasks that the turn of this [task](crate::tasks) waits for, at any depth.
    #[cfg(feature = "runtime")]
    pub(crate) fn remote_tasks_of(&self, task: &str) -> Vec<RemoteTaskId> {
        let aside = || Some(self.tasks.get(task)?.aside.as_ref()?.turn);
        let turn = self.open.filter(|_| self.task.as_deref() == Some(task)).or_else(aside);
        let is_below = |id: u64| self.lineage(id).any(|(above, _)| Some(above) == turn);
        let below = self.frames.iter().filter(|(id, _)| is_below(**id));
        below.filter_map(|(_, frame)| frame.open_remote_task()).collect()
    }

    /// A fork's remote tasks are its source's, so it must cancel none of them.
    pub(super) fn disown_remote_tasks(&mut self) {
        self.to_cancel.clear();
        for frame in self.frames.values_mut() {
            if let Kind::Turn(turn) = &mut frame.kind
                && matches!(turn.remote, Some(RemoteTask::Open(_)))
            {
                turn.remote = Some(RemoteTask::Sent);
            }
        }
    }

    pub(crate) fn remote_task(&self, turn: u64) -> Option<&RemoteTask> {
        self.turn(turn)?.remote.as_ref()
    }

    pub(super) fn set_remote_task(&mut self, turn: u64, task: Option<RemoteTask>) {
        if let Some(turn) = self.turn_mut(turn) {
            turn.remote = task;
        }
    }
}
