//! The rules for fitting a conversation to a limit: where it may be cut, and how a message is shortened.
//!
//! An assistant applies them when its model's context overflows, and `agent-context` applies them to
//! limits that you set. You need them only to write a [`ContextPolicy`](crate::ContextPolicy) of your own.

mod cut;
mod shorten;

pub use cut::{Cut, Keep, Rounds, Slot};
pub use shorten::shorten;

/// The share of a limit that a running agent cuts to. The rest fills up while a prompt cache keeps hitting.
pub const CUT_TO: f64 = 0.8;
