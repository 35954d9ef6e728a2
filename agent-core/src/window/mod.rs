//! The rules for fitting a conversation to a limit: where it may be cut, and how a message is
//! shortened.
//!
//! An assistant applies them when its model's context overflows, and `agent-context` applies them
//! to limits that you set. You need them only to write a [`ContextPolicy`](crate::ContextPolicy) of
//! your own.

mod calls;
mod cut;
mod shorten;

use std::ops::Range;
use std::sync::LazyLock;

use crate::{History, Message};
pub use calls::OpenCalls;
pub use cut::{Cut, Keep, Rounds, Slot};
pub use shorten::shorten;

/// The share of a limit that a running agent cuts down to. The cut then stays in place while the
/// rest fills up, so the prompt cache keeps hitting.
pub const CUT_TO: f64 = 0.8;

/// What a model is shown in place of a message that was [too long](crate::ViewRequest::too_long)
/// for it.
pub static LEFT_OUT: LazyLock<Message> =
    LazyLock::new(|| Message::user("[A message that was too long to read is left out here.]"));

/// Make this the source of a policy's error when nothing fits. End users are then told that the
/// request is too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the request is too long for the model's context window")]
pub struct TooLong;

/// Converts the indices that a view dropped to [positions](History::position), and adds those of
/// any earlier messages that are not loaded.
pub fn positions(history: &History, dropped: Vec<Range<usize>>) -> Vec<Range<usize>> {
    if !history.has_earlier() {
        return dropped;
    }
    // The loaded tail follows the earlier system messages, and each gap before one of those is left
    // out.
    let pinned = history.iter().take_while(|message| message.role.is_system()).count();
    let after =
        |index: usize| index.checked_sub(1).map_or(0, |before| history.position(before) + 1);
    let unloaded = (0..=pinned).map(|index| after(index)..history.position(index));
    let loaded = dropped.iter().map(|range| history.position(range.start)..after(range.end));
    let mut all: Vec<_> = unloaded.chain(loaded).filter(|range| !range.is_empty()).collect();
    all.dedup_by(|next, last| {
        let touches = last.end == next.start;
        if touches {
            last.end = next.end;
        }
        touches
    });
    all
}
