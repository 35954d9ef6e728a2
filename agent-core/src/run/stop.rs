//! Why a whole run stops.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

use crate::{BudgetLimit, Error, Refusal};

/// The signal that stops every agent and tool of a run. Unlike an error, it cannot be swallowed.
#[derive(Default)]
pub(crate) struct Stop {
    token: CancellationToken,
    reason: OnceLock<Reason>,
    /// A run that stopped for another reason may still learn this from its last write.
    is_erased: AtomicBool,
}

#[derive(Clone)]
pub(crate) enum Reason {
    Cancelled,
    Suspended,
    Budget(BudgetLimit),
    Blocked(Refusal),
    /// The store failed, or another run took the thread over. The turn is left for that run or a
    /// later one.
    StoreLost,
    Erased,
}

impl Stop {
    pub(super) fn new(token: CancellationToken) -> Self {
        Self { token, reason: OnceLock::new(), is_erased: AtomicBool::new(false) }
    }

    pub(super) fn token(&self) -> &CancellationToken {
        &self.token
    }

    /// Stops the run, and returns its error. Only the first reason is kept.
    pub(super) fn halt(&self, reason: Reason) -> Error {
        self.is_erased.fetch_or(matches!(reason, Reason::Erased), Ordering::Relaxed);
        self.reason.get_or_init(|| reason);
        self.token.cancel();
        self.error()
    }

    pub(super) fn leaves_work_to_another(&self) -> bool {
        matches!(self.reason.get(), Some(Reason::Suspended | Reason::StoreLost))
    }

    pub(super) fn is_erased(&self) -> bool {
        self.is_erased.load(Ordering::Relaxed)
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
