//! Why a trim gives no window.

use agent_core::Faults;
use agent_core::window::TooLong;

use crate::Limit;

/// Why a [`Trimmer`](crate::Trimmer) gave no window.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TrimError {
    /// Even the smallest valid window is over the limit.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// The trimmer's settings are wrong.
    #[error(transparent)]
    Invalid(#[from] Faults),
}

/// Even the smallest valid window is over the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{source}: the smallest valid window needs {needed} {}, and the limit is {}: raise the limit, or shorten what must stay \
     (system messages, the latest user message, the newest round, and any tool definitions or reserve)",
    limit.unit(),
    limit.amount()
)]
#[non_exhaustive]
pub struct TooLarge {
    /// The lowest limit that the window would fit, in the unit of `limit`.
    pub needed: usize,
    /// The limit that was set.
    pub limit: Limit,
    source: TooLong,
}

impl TooLarge {
    pub(crate) fn new(needed: usize, limit: Limit) -> Self {
        Self { needed, limit, source: TooLong }
    }
}
