//! A conversation: its messages, and what is kept beside them.

mod notes;

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use notes::Notes;
#[cfg(feature = "runtime")]
pub(crate) use notes::Values as NoteValues;

use crate::{Message, lock};

/// The version of a history's JSON, and so of a saved pause.
const FORMAT_VERSION: u32 = 1;

/// The messages of a conversation, in order. It dereferences to a slice.
///
/// A history only grows, so what was worked out about a message, such as its token count, stays true.
/// Its JSON is versioned and holds all that is needed to go on, a pause included.
///
/// ```
/// use agent_core::{History, Message};
///
/// let mut history = History::default();
/// history.extend([Message::user("Hello"), Message::assistant("Hello!")]);
///
/// let saved = serde_json::to_string(&history)?;
/// assert_eq!(serde_json::from_str::<History>(&saved)?, history);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Default)]
pub struct History {
    messages: Vec<Message>,
    notes: Notes,
    caches: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl History {
    /// Adds a message at the end.
    pub fn push(&mut self, message: impl Into<Message>) {
        self.messages.push(message.into());
    }

    /// The messages, without the notes.
    pub fn into_messages(self) -> Vec<Message> {
        self.messages
    }

    /// Values that are saved with the conversation and never shown to a model.
    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    /// This history's one value of type `T`, made on first use. It is neither saved nor cloned.
    pub fn cache<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut caches = lock(&self.caches);
        let found = caches.iter().find(|cache| (***cache).is::<T>());
        found.and_then(|cache| Arc::clone(cache).downcast().ok()).unwrap_or_else(|| {
            let cache = Arc::new(T::default());
            caches.push(cache.clone());
            cache
        })
    }
}

impl Deref for History {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.messages
    }
}

impl<'a> IntoIterator for &'a History {
    type Item = &'a Message;
    type IntoIter = std::slice::Iter<'a, Message>;

    fn into_iter(self) -> Self::IntoIter {
        self.messages.iter()
    }
}

impl Extend<Message> for History {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        if self.messages.is_empty() {
            // Collecting a `Vec` takes over its buffer, where extending would copy it.
            self.messages = messages.into_iter().collect();
        } else {
            self.messages.extend(messages);
        }
    }
}

impl From<Vec<Message>> for History {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

impl FromIterator<Message> for History {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        Vec::from_iter(messages).into()
    }
}

impl Clone for History {
    fn clone(&self) -> Self {
        Self { notes: self.notes.snapshot().into(), ..self.messages.clone().into() }
    }
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        self.messages == other.messages && self.notes.snapshot() == other.notes.snapshot()
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("History")
            .field("messages", &self.messages)
            .field("notes", &self.notes)
            .finish()
    }
}

#[derive(Serialize, Deserialize)]
struct Saved<M> {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    messages: M,
    #[serde(default)]
    notes: notes::Values,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        FORMAT_VERSION => Ok(FORMAT_VERSION),
        other => Err(de::Error::custom(format_args!(
            "this history has format version {other}, and this release reads version {FORMAT_VERSION}: upgrade to open it"
        ))),
    }
}

impl Serialize for History {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Saved { version: FORMAT_VERSION, messages: &self.messages, notes: self.notes.snapshot() }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for History {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = Saved::<Vec<Message>>::deserialize(deserializer)?;
        Ok(Self { notes: saved.notes.into(), ..saved.messages.into() })
    }
}
