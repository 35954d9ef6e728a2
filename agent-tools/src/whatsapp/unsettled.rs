//! Keeps a model from repeating a message that may already have gone out.
//!
//! The Cloud API has no idempotency key, so the conversation's notes record each send from its
//! start until its outcome is known.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use agent_core::{Note, Notes, stable_hash};
use serde::{Deserialize, Serialize};

use crate::CallError;

const HOLD: Duration = Duration::from_secs(600);
const KEY: &str = "whatsapp.v1.unsettled";
const ALL: &str = "all";

/// For the hash of each message, the Unix time at which its hold ends. As one note, it can drop those that have ended.
#[derive(Default, Serialize, Deserialize)]
struct Holds(BTreeMap<String, u64>);

impl Note for Holds {
    const KEY: &'static str = KEY;
}

/// One hold as release 0.1 stored it, under the standard library's hash of the message.
#[derive(Serialize, Deserialize)]
struct EarlierHold(u64);

impl Note for EarlierHold {
    const KEY: &'static str = KEY;
}

pub(super) struct Unsettled<'a> {
    notes: &'a Notes,
    hash: String,
}

impl<'a> Unsettled<'a> {
    pub(super) fn begin(notes: &'a Notes, message: &str) -> Result<Self, CallError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut hasher = DefaultHasher::new();
        message.hash(&mut hasher);
        let earlier = notes.read(&format!("{:016x}", hasher.finish()));

        let hash = format!("{:016x}", stable_hash(message));
        let Holds(mut holds) = notes.read(ALL).unwrap_or_default();
        holds.retain(|_, until| now.as_secs() < *until);
        if holds.contains_key(&hash)
            || earlier.is_some_and(|EarlierHold(until)| now.as_secs() < until)
        {
            let reason = "not sent again: the outcome of the same message, minutes ago, is unknown";
            return Err(CallError::UnknownOutcome(reason.into()));
        }
        holds.insert(hash.clone(), (now + HOLD).as_secs());
        notes.write(ALL, &Holds(holds));
        Ok(Self { notes, hash })
    }

    pub(super) fn settle(self) {
        let Holds(mut holds) = self.notes.read(ALL).unwrap_or_default();
        holds.remove(&self.hash);
        if holds.is_empty() {
            self.notes.clear::<Holds>(ALL)
        } else {
            self.notes.write(ALL, &Holds(holds))
        }
    }
}
