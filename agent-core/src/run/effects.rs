//! The log that lets ordinary async code pause, and resume in another process.
//!
//! A tool call or an agent's turn has a log of its effects: questions, approvals, child agents and
//! work done once. To pause, it returns early and the log is saved. To resume, it is called again
//! from the top, and each effect that had finished gives its saved result instead of happening again.
//! Effects are found by key, so code that runs several at once may ask for them in any order.

use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::pause::{SavedPending, Verdict};
use crate::{BoxError, History, Pending, lock};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Effect {
    key: String,
    state: State,
    /// Whether the code has asked for it since the log was loaded.
    #[serde(skip)]
    claimed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// It began, and was dropped before it ended.
    Started,
    /// The result as JSON text, which unlike a tree adds no depth to the saved pause.
    Finished(String),
    Failed(String),
    Waiting(SavedPending),
    Settled(Verdict),
    ChildPaused(History),
    /// The log of a tool that another tool called.
    ToolPaused(Vec<Effect>),
}

impl State {
    /// The result that the effect had the first time.
    pub(super) fn replay<T: DeserializeOwned>(self) -> Result<T, BoxError> {
        match self {
            Self::Finished(json) => Ok(serde_json::from_str(&json)?),
            Self::Failed(error) => Err(error.into()),
            _ => {
                Err("this was interrupted by a pause, and may or may not have taken effect".into())
            }
        }
    }
}

/// What these effects wait for.
pub(super) fn pending(effects: &[Effect]) -> Vec<Pending> {
    let of_one = |effect: &Effect| match &effect.state {
        State::Waiting(pending) => vec![pending.clone().into()],
        State::ChildPaused(history) => history.pending(),
        State::ToolPaused(effects) => pending(effects),
        _ => Vec::new(),
    };
    effects.iter().flat_map(of_one).collect()
}

/// The error that unwinds a tool or an agent to where its log is saved.
#[derive(Debug, thiserror::Error)]
#[error("the run pauses here for an approval or an answer")]
pub(super) struct Paused;

/// The effects of one tool call or one agent's turn.
#[derive(Debug, Default)]
pub(super) struct EffectLog(Mutex<Log>);

#[derive(Debug, Default)]
struct Log {
    effects: Vec<Effect>,
    /// This, and not the error, decides that the code has paused: an error can be wrapped or ignored.
    pausing: bool,
}

impl EffectLog {
    pub(super) fn new(effects: Vec<Effect>) -> Self {
        Self(Mutex::new(Log { effects, pausing: false }))
    }

    /// The place and state of the first effect from before the pause that has this key and is still unclaimed.
    pub(super) fn claim(&self, key: &str) -> Option<(usize, State)> {
        let mut log = lock(&self.0);
        let (place, effect) = log
            .effects
            .iter_mut()
            .enumerate()
            .find(|(_, effect)| !effect.claimed && effect.key == key)?;
        effect.claimed = true;
        Some((place, effect.state.clone()))
    }

    pub(super) fn has_unclaimed(&self, key_prefix: &str) -> bool {
        lock(&self.0)
            .effects
            .iter()
            .any(|effect| !effect.claimed && effect.key.starts_with(key_prefix))
    }

    /// Adds an effect, and gives its place.
    pub(super) fn start(&self, key: String) -> usize {
        let mut log = lock(&self.0);
        log.effects.push(Effect { key, state: State::Started, claimed: true });
        log.effects.len() - 1
    }

    pub(super) fn set(&self, place: usize, state: State) {
        if let Some(effect) = lock(&self.0).effects.get_mut(place) {
            effect.state = state;
        }
    }

    /// Makes it as if the effect had never started.
    pub(super) fn forget(&self, place: usize) {
        if let Some(effect) = lock(&self.0).effects.get_mut(place) {
            effect.key.clear();
        }
    }

    pub(super) fn pause(&self) -> BoxError {
        lock(&self.0).pausing = true;
        Paused.into()
    }

    pub(super) fn is_pausing(&self) -> bool {
        lock(&self.0).pausing
    }

    /// The log to save, if the code has paused.
    pub(super) fn take_if_pausing(&self) -> Option<Vec<Effect>> {
        let mut log = lock(&self.0);
        // A question that was not asked again has been overtaken by another.
        let is_current =
            |effect: &Effect| effect.claimed || !matches!(effect.state, State::Waiting(_));
        log.pausing.then(|| log.effects.drain(..).filter(is_current).collect())
    }
}
