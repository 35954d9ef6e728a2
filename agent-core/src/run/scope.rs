//! What lets ordinary async code pause, and go on in another process.
//!
//! A turn or a tool call records its effects: questions, approvals, child agents, calls and `once`
//! work. To go on, the code is called again from the top, and each effect that it had is found by its
//! key instead of happening again. Code that runs several at once may ask for them in any order.

use std::sync::Mutex;

use serde_json::Value;

use super::journal::Journal;
use crate::log::{Origin, State};
use crate::{BoxError, lock};

/// One pass through the code of a turn or a tool call.
#[derive(Default)]
pub(super) struct Scope {
    /// The turn's or the call's frame. It is 0 where nothing is recorded: outside a run, and before its turn begins.
    pub(super) frame: u64,
    pub(super) origin: Origin,
    replay: Mutex<Replay>,
}

#[derive(Default)]
struct Replay {
    /// The effects of earlier passes that this one has not asked for yet, each with its key.
    unclaimed: Vec<(u64, String)>,
    /// This, and not the error, decides that the code has paused: an error can be wrapped or ignored.
    is_pausing: bool,
    /// The edit that this pass came upon.
    edit: Option<Edit>,
    /// The edit that it was started for, and whether that approves only its very arguments.
    pass: Option<(Edit, bool)>,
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
    /// The first pass through a frame.
    pub(super) fn new(frame: u64, origin: Origin) -> Self {
        Self { frame, origin, replay: Mutex::default() }
    }

    /// Any pass through a frame.
    pub(super) fn replaying(state: &State, frame: u64, origin: Origin) -> Self {
        let effects = state.children(frame).filter(|(_, effect)| !effect.key.is_empty());
        let unclaimed = effects.map(|(id, effect)| (id, effect.key.clone())).collect();
        Self { frame, origin, replay: Mutex::new(Replay { unclaimed, ..Replay::default() }) }
    }

    /// The first unclaimed effect that has this key.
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

    /// If this pass came upon an edit, begins another in which that stands for the next approval.
    pub(super) fn restart_for_edit(&self, journal: &Journal, is_exact: bool) -> Option<Edit> {
        let edit = lock(&self.replay).edit.take()?;
        let fresh = Self::replaying(&journal.lock().state, self.frame, self.origin);
        let mut replay = lock(&self.replay);
        replay.edited.push(edit.wait);
        let mut unclaimed = std::mem::take(&mut lock(&fresh.replay).unclaimed);
        unclaimed.retain(|(id, _)| !replay.edited.contains(id));
        (replay.unclaimed, replay.is_pausing) = (unclaimed, false);
        replay.pass = Some((edit.clone(), is_exact));
        Some(edit)
    }

    pub(super) fn take_pass_if(&self, fits: impl FnOnce(&Edit, bool) -> bool) -> Option<Edit> {
        let pass = lock(&self.replay).pass.take_if(|(edit, is_exact)| fits(edit, *is_exact));
        pass.map(|(edit, _)| edit)
    }
}

/// Whether two keys name one effect. The order of the fields of its JSON depends on how the program
/// that wrote it had built serde_json, so that order does not count.
pub(super) fn is_same_key(known: &str, key: &str) -> bool {
    fn parts(key: &str) -> Option<(&str, serde_json::Value)> {
        let (name, json) = key.split_at(key.find(['{', '['])?);
        Some((name, serde_json::from_str(json).ok()?))
    }
    known == key
        || (known.len() == key.len() && parts(key).is_some_and(|key| parts(known) == Some(key)))
}
