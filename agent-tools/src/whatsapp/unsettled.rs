//! Keeps a model from repeating a message that may already have gone out.
//!
//! The Cloud API has no idempotency key, so the conversation's notes record each send from its
//! start until its outcome is known.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use agent_core::Notes;

use crate::CallError;

const HOLD: Duration = Duration::from_secs(600);

pub(super) struct Unsettled<'a> {
    notes: &'a Notes,
    key: String,
}

impl<'a> Unsettled<'a> {
    pub(super) fn begin(notes: &'a Notes, message: &str) -> Result<Self, CallError> {
        let mut hasher = DefaultHasher::new();
        message.hash(&mut hasher);
        let key = format!("whatsapp.v1.unsettled.{:016x}", hasher.finish());

        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let held_until = notes.get(&key).and_then(|secs| secs.as_u64());
        if held_until.is_some_and(|secs| now.as_secs() < secs) {
            let reason = "not sent again: the outcome of the same message, minutes ago, is unknown";
            return Err(CallError::UnknownOutcome(reason.into()));
        }
        notes.set(&key, (now + HOLD).as_secs());
        Ok(Self { notes, key })
    }

    pub(super) fn settle(self) {
        self.notes.remove(&self.key);
    }
}
