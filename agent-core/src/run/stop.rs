//! Why a whole run stops.

use std::sync::OnceLock;

use tokio_util::sync::CancellationToken;

use crate::{BudgetLimit, Error, Refusal};

/// Stops every agent and tool of a run, so that none can swallow the error and carry on.
#[derive(Default)]
pub(crate) struct Stop {
    token: CancellationToken,
    reason: OnceLock<Reason>,
}

#[derive(Clone)]
pub(crate) enum Reason {
    Cancelled,
    Suspended,
    Budget(BudgetLimit),
    Blocked(Refusal),
    /// The store failed, or another run took the thread over. The turn is left for that run or a later one.
    StoreLost,
    Erased,
}

impl Stop {
    pub(super) fn new(token: CancellationToken) -> Self {
        Self { token, reason: OnceLock::new() }
    }

    pub(super) fn token(&self) -> &CancellationToken {
        &self.token
    }

    /// Stops the run. The first reason stands.
    pub(super) fn halt(&self, reason: Reason) -> Error {
        self.reason.get_or_init(|| reason);
        self.token.cancel();
        self.error()
    }

    pub(super) fn leaves_work_to_another(&self) -> bool {
        matches!(self.reason.get(), Some(Reason::Suspended | Reason::StoreLost))
    }

    pub(super) fn is_erased(&self) -> bool {
        matches!(self.reason.get(), Some(Reason::Erased))
    }

    pub(super) fn error(&self) -> Error {
        match self.reason.get() {
            None | Some(Reason::Cancelled) => Error::Cancelled,
            Some(Reason::Suspended) => Error::Suspended,
            Some(Reason::Budget(limit)) => Error::Budget(*limit),
            Some(Reason::Blocked(refusal)) => Error::Blocked(refusal.clone()),
            // The writer has the cause, and reports it when the run ends.
            Some(Reason::StoreLost | Reason::Erased) => {
                Error::Store("the run lost its thread".into())
            }
        }
    }
}
