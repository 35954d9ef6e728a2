//! Which tools a child had called, so that its failure does not hide what took effect.

use serde_json::{Map, Value};

use super::round::NOTE_PREFIX;
use crate::Notes;

/// Counts the calls that succeeded below one tool call or one turn, in a note of that conversation.
pub(super) struct Trail {
    notes: Notes,
    key: String,
}

impl Trail {
    /// The trail of the call with this id, or of the turn itself.
    pub(super) fn of(notes: &Notes, call_id: Option<&str>) -> Self {
        Self {
            notes: notes.share(),
            key: format!("{NOTE_PREFIX}trail.{}", call_id.unwrap_or_default()),
        }
    }

    pub(super) fn add(&self, agent: &str, tool: &str) {
        let mut counts = self.take_counts();
        let count = counts.entry(format!("{agent} called {tool}")).or_insert(Value::Null);
        *count = (count.as_u64().unwrap_or(0) + 1).into();
        self.notes.set(&self.key, counts);
    }

    /// Ends the trail, and gives a sentence on it for a model, unless it is empty.
    pub(super) fn take(&self) -> Option<String> {
        let calls: Vec<String> =
            self.take_counts().iter().map(|(call, count)| format!("{call} ({count}x)")).collect();
        (!calls.is_empty())
            .then(|| format!("These calls had succeeded before it stopped: {}.", calls.join(", ")))
    }

    fn take_counts(&self) -> Map<String, Value> {
        match self.notes.remove(&self.key) {
            Some(Value::Object(counts)) => counts,
            _ => Map::new(),
        }
    }
}
