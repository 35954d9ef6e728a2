//! Small values that are saved with a conversation.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::sync::lock;

/// The prefix of the application's untyped notes, which keeps them apart from typed ones.
pub(crate) const OWN_PREFIX: &str = "own.";

/// A type that can be kept in [`Notes`]. If you keep the type private, no other code can write it.
///
/// ```
/// use agent_core::{History, Note};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Warnings(u32);
///
/// impl Note for Warnings {
///     const KEY: &'static str = "moderation.warnings";
/// }
///
/// let history = History::default();
/// history.notes().write("spam", &Warnings(1));
/// assert!(matches!(history.notes().read("spam"), Some(Warnings(1))));
/// ```
pub trait Note: Serialize + DeserializeOwned {
    /// The key that its values are stored under. Start it with the name of your crate.
    const KEY: &'static str;
}

/// Small values that are saved with a conversation, such as a summary. They last across turns and
/// processes.
///
/// No model sees them. Every turn loads all the named notes, so keep those few. A note about one
/// message is loaded only with that message.
#[derive(Default)]
pub struct Notes(Arc<Mutex<Contents>>);

/// The position of the message that a note is about, if any, and its key.
type Slot = (Option<usize>, String);

#[derive(Default)]
struct Contents {
    /// JSON text.
    values: BTreeMap<Slot, String>,
    changed: BTreeSet<Slot>,
}

fn named<T: Note>(name: &str) -> Slot {
    (None, [T::KEY, ".", name].concat())
}

fn own(key: &str) -> Slot {
    (None, [OWN_PREFIX, key].concat())
}

impl Notes {
    /// Returns the note of this type and name. A note that no longer deserialises as `T` counts as
    /// absent.
    pub fn read<T: Note>(&self, name: &str) -> Option<T> {
        self.parse(&named::<T>(name))
    }

    /// Sets the note of this type and name.
    pub fn write<T: Note>(&self, name: &str, value: &T) {
        self.put(named::<T>(name), serde_json::to_string(value).ok());
    }

    /// Removes the note of this type and name.
    pub fn clear<T: Note>(&self, name: &str) {
        self.put(named::<T>(name), None);
    }

    /// The note of this type about the message at this [position](crate::History::position).
    pub fn read_at<T: Note>(&self, position: usize) -> Option<T> {
        self.parse(&(Some(position), T::KEY.to_owned()))
    }

    /// Sets the note of this type about the message at this [position](crate::History::position).
    pub fn write_at<T: Note>(&self, position: usize, value: &T) {
        self.put((Some(position), T::KEY.to_owned()), serde_json::to_string(value).ok());
    }

    /// Returns the application's own JSON under this key. These keys are separate from those of
    /// typed notes.
    pub fn get(&self, key: &str) -> Option<Value> {
        self.parse(&own(key))
    }

    /// Sets the application's own JSON under this key.
    pub fn set(&self, key: &str, value: impl Into<Value>) {
        self.put(own(key), Some(value.into().to_string()));
    }

    /// Removes the application's own JSON under this key, and returns it.
    pub fn remove(&self, key: &str) -> Option<Value> {
        let value = self.get(key)?;
        self.put(own(key), None);
        Some(value)
    }

    fn parse<T: DeserializeOwned>(&self, slot: &Slot) -> Option<T> {
        serde_json::from_str(lock(&self.0).values.get(slot)?).ok()
    }

    fn put(&self, slot: Slot, value: Option<String>) {
        let mut contents = lock(&self.0);
        if contents.values.get(&slot) != value.as_ref() {
            contents.changed.insert(slot.clone());
            contents.put(slot, value);
        }
    }

    /// Sets a note that came from the log, and so is not to be written to it again.
    pub(crate) fn load(&self, position: Option<usize>, key: String, value: Option<String>) {
        lock(&self.0).put((position, key), value);
    }

    pub(crate) fn keep_message_notes_of(&self, other: &Self) {
        let mut about_messages = lock(&other.0).values.split_off(&(Some(0), String::new()));
        lock(&self.0).values.append(&mut about_messages);
    }
}

#[cfg(feature = "runtime")]
impl Notes {
    pub(crate) fn forget_message_notes(&self) {
        lock(&self.0).values.retain(|(position, _), _| position.is_none());
    }

    /// Another handle on the same notes.
    pub(crate) fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// An entry for each note that was set or removed since the last call.
    pub(crate) fn take_changes(&self) -> Vec<crate::log::Entry> {
        let Contents { values, changed } = &mut *lock(&self.0);
        let entry = |slot: Slot| {
            let value = values.get(&slot).cloned();
            crate::log::Entry::Note { key: slot.1, value, position: slot.0 }
        };
        std::iter::from_fn(|| changed.pop_first()).map(entry).collect()
    }
}

impl Contents {
    fn put(&mut self, slot: Slot, value: Option<String>) {
        match value {
            Some(value) => self.values.insert(slot, value),
            None => self.values.remove(&slot),
        };
    }
}

impl Notes {
    fn values(&self) -> BTreeMap<Slot, String> {
        lock(&self.0).values.clone()
    }

    fn from_values(values: BTreeMap<Slot, String>) -> Self {
        Self(Arc::new(Mutex::new(Contents { values, changed: BTreeSet::new() })))
    }
}

/// A clone is a copy: changing it leaves the original as it is.
impl Clone for Notes {
    fn clone(&self) -> Self {
        Self::from_values(self.values())
    }
}

impl PartialEq for Notes {
    fn eq(&self, other: &Self) -> bool {
        self.values() == other.values()
    }
}

impl fmt::Debug for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values().fmt(f)
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
    value: String,
}

impl Serialize for Notes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let saved = |((position, key), value)| Saved { key, position, value };
        serializer.collect_seq(self.values().into_iter().map(saved))
    }
}

impl<'de> Deserialize<'de> for Notes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = Vec::<Saved>::deserialize(deserializer)?.into_iter();
        Ok(Self::from_values(saved.map(|note| ((note.position, note.key), note.value)).collect()))
    }
}
