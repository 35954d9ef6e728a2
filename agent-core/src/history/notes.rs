//! Small values that are saved with a conversation.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::lock;

pub(crate) type Values = BTreeMap<String, Value>;

/// Named JSON values beside a history: a held cut, summaries, saved variables, a pause.
///
/// They last across turns and processes. Keys that start with `run.` belong to the run loop; start
/// yours with a name of your own. A store writes each changed note whole, so keep them small and many.
#[derive(Default)]
pub struct Notes(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    values: Values,
    changed: BTreeSet<String>,
}

impl Notes {
    /// The value under this key.
    pub fn get(&self, key: &str) -> Option<Value> {
        lock(&self.0).values.get(key).cloned()
    }

    /// Sets the value under this key.
    pub fn set(&self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        let mut state = lock(&self.0);
        if state.values.get(key) != Some(&value) {
            state.changed.insert(key.to_owned());
            state.values.insert(key.to_owned(), value);
        }
    }

    /// Removes the value under this key, and gives it.
    pub fn remove(&self, key: &str) -> Option<Value> {
        let mut state = lock(&self.0);
        let (key, value) = state.values.remove_entry(key)?;
        state.changed.insert(key);
        Some(value)
    }

    pub(crate) fn snapshot(&self) -> Values {
        lock(&self.0).values.clone()
    }

    /// Makes the notes what they were in a snapshot.
    #[cfg(feature = "runtime")]
    pub(crate) fn restore(&self, snapshot: Values) {
        for added in self.snapshot().into_keys().filter(|key| !snapshot.contains_key(key)) {
            self.remove(&added);
        }
        snapshot.into_iter().for_each(|(key, value)| self.set(&key, value));
    }

    /// Removes every note whose key starts with `prefix`.
    #[cfg(feature = "runtime")]
    pub(crate) fn remove_all(&self, prefix: &str) {
        let State { values, changed } = &mut *lock(&self.0);
        let keys = prefix.to_owned()..format!("{prefix}{}", char::MAX);
        changed.extend(values.extract_if(keys, |_, _| true).map(|(key, _)| key));
    }

    /// Another handle on the same notes.
    #[cfg(feature = "runtime")]
    pub(crate) fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Each note that was set or removed since the last call, with its present value.
    pub(crate) fn take_changes(&self) -> Vec<(String, Option<Value>)> {
        let mut state = lock(&self.0);
        let changed = std::mem::take(&mut state.changed);
        changed
            .into_iter()
            .map(|key| (state.values.get(&key).cloned(), key))
            .map(|(value, key)| (key, value))
            .collect()
    }
}

impl From<Values> for Notes {
    fn from(values: Values) -> Self {
        Self(Arc::new(Mutex::new(State { values, changed: BTreeSet::new() })))
    }
}

impl fmt::Debug for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.snapshot().fmt(f)
    }
}
