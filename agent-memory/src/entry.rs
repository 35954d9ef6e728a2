//! A memory on its way in, at rest, and on its way out.

use std::mem::take;

use jiff::Timestamp;
use serde::Serialize;

use crate::Scope;

/// Something to remember. Plain text converts into it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewMemory {
    /// What is searched.
    pub text: String,
    /// Replaces the memory that has this id. Without one, the content gives the id, so that
    /// repeating a write adds nothing.
    pub id: Option<String>,
    /// The conversation that it is a turn of. Turns of one thread help to find each other.
    pub thread: Option<String>,
    /// Who said it.
    pub speaker: Option<String>,
    /// When it was said; by default, when it is stored.
    pub at: Option<Timestamp>,
}

impl NewMemory {
    /// A text that stands alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sets the id.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets the thread.
    #[must_use]
    pub fn thread(mut self, thread: impl Into<String>) -> Self {
        self.thread = Some(thread.into());
        self
    }

    /// Sets the speaker.
    #[must_use]
    pub fn speaker(mut self, speaker: impl Into<String>) -> Self {
        self.speaker = Some(speaker.into());
        self
    }

    /// Sets the time.
    #[must_use]
    pub fn at(mut self, at: Timestamp) -> Self {
        self.at = Some(at);
        self
    }
}

impl From<&str> for NewMemory {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for NewMemory {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// A stored memory or fact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Unique in its scope. A fact's id is its key.
    pub id: String,
    /// Rises with every write, by any amount, and is never used twice.
    pub version: u64,
    /// The memory itself.
    pub text: String,
    /// When it was said, to the microsecond.
    pub at: Timestamp,
    /// Who said it.
    pub speaker: Option<String>,
    /// The conversation that it is a turn of.
    pub thread: Option<String>,
    /// The root agent that wrote it. Set in tenant scope and in exports.
    pub agent: Option<String>,
    /// The user that it was written for. Set in tenant scope and in exports.
    pub user: Option<String>,
}

impl Entry {
    /// An entry with no version yet. A store of your own sets the other fields as it reads them.
    pub fn new(id: impl Into<String>, text: impl Into<String>, at: Timestamp) -> Self {
        // The last second of all has no microseconds, and a store could not read one back.
        let at = Timestamp::from_microsecond(at.as_microsecond())
            .or_else(|_| Timestamp::from_second(at.as_second()))
            .unwrap_or(at);
        Self { id: id.into(), text: text.into(), at, ..Self::default() }
    }
}

/// A memory that a search found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The memory's id.
    pub id: String,
    /// Its whole text.
    pub text: String,
    /// Higher is better. Scores compare only within one search.
    pub score: f32,
    /// Where it was found.
    pub scope: Scope,
    /// Who said it.
    pub speaker: Option<String>,
    /// When it was said.
    pub at: Timestamp,
}

impl Hit {
    /// Moves an entry's strings into a hit.
    pub(crate) fn take(entry: &mut Entry, scope: Scope, score: f32) -> Self {
        Self {
            id: take(&mut entry.id),
            text: take(&mut entry.text),
            score,
            scope,
            speaker: entry.speaker.take(),
            at: entry.at,
        }
    }
}
