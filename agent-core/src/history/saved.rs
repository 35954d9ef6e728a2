//! A history as JSON.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{History, Tail};
use crate::Message;
use crate::log::v1::{self, Upgrade};
use crate::log::{FORMAT, State, wrong_format};

#[derive(Serialize, Deserialize)]
struct Saved<M, S, T> {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    messages: M,
    #[serde(default)]
    state: S,
    #[serde(default, skip_serializing_if = "is_zero")]
    provisional: usize,
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    stored: Option<T>,
    /// Only version 1 has these.
    #[serde(default, skip_serializing)]
    notes: v1::Notes,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        version @ 1..=FORMAT => Ok(version),
        other => Err(de::Error::custom(wrong_format(other))),
    }
}

impl Serialize for History {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { messages, state, provisional, stored, .. } = self;
        let (provisional, stored, notes) = (*provisional, stored.as_ref(), v1::Notes::new());
        Saved { version: FORMAT, messages, state, provisional, stored, notes }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for History {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Saved { version, messages, state, provisional, stored, notes } =
            Saved::<Vec<Message>, Box<State>, Tail>::deserialize(deserializer)?;
        if version == 1 {
            return upgrade(v1::History { messages, notes }).map_err(de::Error::custom);
        }
        let history = Self { messages, state, provisional, stored, ..Self::default() };
        if history.is_sound() {
            Ok(history)
        } else {
            Err(de::Error::custom("this history was edited while a turn of it was unfinished"))
        }
    }
}

fn upgrade(old: v1::History) -> Result<History, String> {
    let stored = old.notes.contains_key("run.log_version").then(Tail::default);
    let records =
        Upgrade::of_history(old).map_err(|error| format!("its pause is damaged: {error}"));
    let mut history = History { stored, ..History::default() };
    for record in records? {
        history.state.apply(record);
    }
    history.settle();
    Ok(history)
}

impl History {
    /// Whether the positions in an unfinished turn still refer to the right messages.
    fn is_sound(&self) -> bool {
        let pinned = self.stored.as_ref().map_or(0, |tail| tail.pinned.len());
        let Some(real) = self.len().checked_sub(self.provisional).filter(|real| *real >= pinned)
        else {
            return false;
        };
        let state = &self.state;
        state.is_sound()
            && state.open.is_none_or(|turn| {
                self.position(real) == state.top.length
                    && state.turn(turn).is_some_and(|turn| turn.request < state.top.length)
            })
    }
}
