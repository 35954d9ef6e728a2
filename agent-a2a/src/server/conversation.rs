//! The history that the tasks of one context share.

use agent_core::History;

use super::weight::weigh;

/// What the finished tasks of one context have said.
#[derive(Default)]
pub(super) struct Conversation {
    history: History,
    pub(super) bytes: usize,
}

/// A task's own copy of its conversation, so that tasks can run or wait side by side.
pub(super) struct Branch {
    pub(super) history: History,
    /// How many messages the conversation had.
    pub(super) base: usize,
}

impl Conversation {
    pub(super) fn branch(&self) -> Branch {
        Branch { history: self.history.clone(), base: self.history.len() }
    }

    pub(super) fn merge(&mut self, Branch { history, base }: Branch) {
        let added = history.get(base..).unwrap_or_default();
        self.bytes += weigh(added);
        if self.history.len() == base {
            self.history = history;
        } else {
            self.history.extend(added.iter().cloned());
        }
    }
}
