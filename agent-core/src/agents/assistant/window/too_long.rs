//! Tracks the user's messages that were too long for any request. Later turns skip them, and so can
//! still show what came before.

use serde::{Deserialize, Serialize};

use crate::{History, Note, Role};

/// Every turn loads the note, so only this many of the newest are remembered.
const MAX_MESSAGES: usize = 100;

/// The positions of those messages, in order. Each agent has its own list, since another agent's
/// model may have room for them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct TooLongMessages(Vec<usize>);

impl Note for TooLongMessages {
    const KEY: &'static str = "window.v1.too_long";
}

impl TooLongMessages {
    pub(super) fn load(history: &History, agent: &str) -> Self {
        history.notes().read(agent).unwrap_or_default()
    }

    /// The indices of those that are loaded. The latest user message is always tried, as when its
    /// turn is continued.
    pub(super) fn indices(&self, history: &History) -> Vec<usize> {
        let is_user = |index: usize| history[index].role == Role::User;
        let loaded = self.0.iter().filter_map(|&position| history.index_of(position));
        loaded.filter(|&index| is_user(index) && (index + 1..history.len()).any(is_user)).collect()
    }

    /// Notes whether the history's last message was too long, if it is the user's.
    pub(super) fn record(mut self, history: &History, agent: &str, was_too_long: bool) {
        if history.last().is_none_or(|last| last.role != Role::User) {
            return;
        }
        let position = history.position(history.len() - 1);
        match (self.0.last() == Some(&position), was_too_long) {
            (false, true) => self.0.push(position),
            (true, false) => drop(self.0.pop()),
            _ => return,
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_MESSAGES));
        history.notes().write(agent, &self);
    }
}
