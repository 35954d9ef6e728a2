//! Replay, which lets ordinary async code pause and then continue in another process.
//!
//! A turn or a tool call records its effects: questions, approvals, delegates, calls and `once`
//! work. To continue, its code is called again from the top. Each such call is an *attempt*. An
//! attempt finds the effects of earlier ones by key and does not repeat them. Concurrent code may
//! ask for its effects in any order.

use std::sync::Mutex;

use serde_json::Value;

use super::journal::Journal;
use crate::BoxError;
use crate::log::{Origin, State};
use crate::sync::lock;

/// One attempt at a turn or a tool call.
#[derive(Default)]
pub(super) struct Scope {
    /// The turn's or the call's frame. It is 0 where nothing is recorded: outside a run, and before
    /// its turn begins.
    pub(super) frame: u64,
    pub(super) origin: Origin,
    replay: Mutex<Replay>,
}

#[derive(Default)]
struct Replay {
    /// The effects of earlier attempts that this one has not asked for yet, each with its key.
    unclaimed: Vec<(u64, String)>,
    /// Whether the code has paused. The error cannot decide this, since it can be wrapped or
    /// ignored.
    is_pausing: bool,
    /// The edit that this attempt found when it asked for an approval.
    edit: Option<Edit>,
    /// The edit that this attempt was restarted for, and whether it approves only those exact
    /// arguments.
    granted: Option<(Edit, bool)>,
    /// The waits whose edits have been applied.
    edited: Vec<u64>,
}

/// An approval that came with other arguments.
#[derive(Clone)]
pub(super) struct Edit {
    pub(super) wait: u64,
    pub(super) tool: String,
    pub(super) arguments: String,
    pub(super) by: Option<String>,
}

impl Edit {
    pub(super) fn parsed_arguments(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }
}

/// The error that unwinds a tool or an agent to where its pause is recorded.
#[derive(Debug, thiserror::Error)]
#[error("the run pauses here for an approval, an answer or a result")]
pub(super) struct Paused;

impl Scope {
    /// The first attempt at a frame.
    pub(super) fn new(frame: u64, origin: Origin) -> Self {
        Self { frame, origin, replay: Mutex::default() }
    }

    /// An attempt at a frame that may have had earlier ones.
    pub(super) fn replaying(state: &State, frame: u64, origin: Origin) -> Self {
        let effects = state.children(frame).filter(|(_, effect)| !effect.key.is_empty());
        let unclaimed = effects.map(|(id, effect)| (id, effect.key.clone())).collect();
        Self { frame, origin, replay: Mutex::new(Replay { unclaimed, ..Replay::default() }) }
    }

    /// Claims the first unclaimed effect that has this key, and returns its frame.
    pub(super) fn claim(&self, key: &str) -> Option<u64> {
        self.claim_if(|_, known| is_same_key(known, key))
    }

    pub(super) fn claim_if(&self, is_it: impl Fn(u64, &str) -> bool) -> Option<u64> {
        let unclaimed = &mut lock(&self.replay).unclaimed;
        let place = unclaimed.iter().position(|(id, key)| is_it(*id, key))?;
        Some(unclaimed.remove(place).0)
    }

    pub(super) fn unclaimed(&self, key_prefix: &str) -> Vec<u64> {
        let replay = lock(&self.replay);
        let matching = replay.unclaimed.iter().filter(|(_, key)| key.starts_with(key_prefix));
        matching.map(|(id, _)| *id).collect()
    }

    pub(super) fn pause(&self) -> BoxError {
        lock(&self.replay).is_pausing = true;
        Paused.into()
    }

    pub(super) fn is_pausing(&self) -> bool {
        lock(&self.replay).is_pausing
    }

    pub(super) fn set_edit(&self, edit: Edit) {
        lock(&self.replay).edit = Some(edit);
    }

    /// If this attempt found an edit, starts a new attempt in which the edit counts as the next
    /// approval.
    pub(super) fn restart_for_edit(&self, journal: &Journal, is_exact: bool) -> Option<Edit> {
        let edit = lock(&self.replay).edit.take()?;
        let fresh = Self::replaying(&journal.lock().state, self.frame, self.origin);
        let mut replay = lock(&self.replay);
        replay.edited.push(edit.wait);
        let mut unclaimed = std::mem::take(&mut lock(&fresh.replay).unclaimed);
        unclaimed.retain(|(id, _)| !replay.edited.contains(id));
        (replay.unclaimed, replay.is_pausing) = (unclaimed, false);
        replay.granted = Some((edit.clone(), is_exact));
        Some(edit)
    }

    pub(super) fn take_granted_edit_if(
        &self,
        fits: impl FnOnce(&Edit, bool) -> bool,
    ) -> Option<Edit> {
        let granted = lock(&self.replay).granted.take_if(|(edit, is_exact)| fits(edit, *is_exact));
        granted.map(|(edit, _)| edit)
    }
}

/// Whether two keys name the same effect. The order of JSON fields is ignored, because it depends
/// on the serde_json features of the program that wrote the key.
pub(super) fn is_same_key(known: &str, key: &str) -> bool {
    fn parts(key: &str) -> Option<(&str, serde_json::Value)> {
        let (name, json) = key.split_at(key.find(['{', '['])?);
        Some((name, serde_json::from_str(json).ok()?))
    }
    known == key
        || (known.len() == key.len() && parts(key).is_some_and(|key| parts(known) == Some(key)))
}
