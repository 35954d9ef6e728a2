//! The tasks that turns give to other systems.

use serde::{Deserialize, Serialize};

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

impl State {
    pub(crate) fn remote_task(&self, turn: u64) -> Option<&RemoteTask> {
        self.turn(turn)?.remote.as_ref()
    }

    pub(super) fn set_remote_task(&mut self, turn: u64, task: Option<RemoteTask>) {
        if let Some(turn) = self.turn_mut(turn) {
            turn.remote = task;
        }
    }
}
