//! Keeps a model from repeating a message that may already have gone out.
//!
//! The Cloud API has no idempotency key, so the conversation's notes record each send from its
//! start until its outcome is known.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use agent_core::hash::stable_hash;
use agent_core::{Note, Notes};
use serde::{Deserialize, Serialize};

use crate::CallError;

const BLOCK_FOR: Duration = Duration::from_secs(600);
const KEY: &str = "whatsapp.v1.unsettled";
const ALL: &str = "all";

/// For each message's hash, the Unix time until which it may not be sent again. They share one note, so that
/// expired entries can be dropped.
#[derive(Default, Serialize, Deserialize)]
struct Blocked(BTreeMap<String, u64>);

impl Note for Blocked {
    const KEY: &'static str = KEY;
}

/// One such time as release 0.1 stored it, under the standard library's hash of the message.
#[derive(Serialize, Deserialize)]
struct EarlierBlock(u64);

impl Note for EarlierBlock {
    const KEY: &'static str = KEY;
}

pub(super) struct PendingSend<'a> {
    notes: &'a Notes,
    hash: String,
}

impl<'a> PendingSend<'a> {
    pub(super) fn begin(notes: &'a Notes, message: &str) -> Result<Self, CallError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut hasher = DefaultHasher::new();
        message.hash(&mut hasher);
        let earlier = notes.read(&format!("{:016x}", hasher.finish()));

        let hash = format!("{:016x}", stable_hash(message));
        let Blocked(mut blocked) = notes.read(ALL).unwrap_or_default();
        blocked.retain(|_, until| now.as_secs() < *until);
        if blocked.contains_key(&hash)
            || earlier.is_some_and(|EarlierBlock(until)| now.as_secs() < until)
        {
            let reason = "not sent again: the outcome of the same message, minutes ago, is unknown";
            return Err(CallError::UnknownOutcome(reason.into()));
        }
        blocked.insert(hash.clone(), (now + BLOCK_FOR).as_secs());
        notes.write(ALL, &Blocked(blocked));
        Ok(Self { notes, hash })
    }

    pub(super) fn finish(self) {
        let Blocked(mut blocked) = self.notes.read(ALL).unwrap_or_default();
        blocked.remove(&self.hash);
        if blocked.is_empty() {
            self.notes.clear::<Blocked>(ALL)
        } else {
            self.notes.write(ALL, &Blocked(blocked))
        }
    }
}
