//! A memory as it is added, stored and found.

use std::mem::take;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::ser::{Serialize, SerializeStruct, Serializer};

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
    /// How many seconds the speaker's clock was ahead of UTC. It decides on which day `at` falls.
    pub utc_offset: i32,
}

impl NewMemory {
    /// Makes a memory with no id, thread, speaker or time.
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

    /// Sets the offset from UTC in seconds, such as `-8 * 3600` for California in winter.
    #[must_use]
    pub fn utc_offset(mut self, seconds: i32) -> Self {
        self.utc_offset = seconds;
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// How many seconds the speaker's clock was ahead of UTC. It is serialised as part of `at`.
    pub utc_offset: i32,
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

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { id, version, text, at, utc_offset, speaker, thread, agent, user } = self;
        let mut fields = serializer.serialize_struct("Entry", 8)?;
        fields.serialize_field("id", id)?;
        fields.serialize_field("version", version)?;
        fields.serialize_field("text", text)?;
        fields.serialize_field("at", &rfc_3339(*at, *utc_offset))?;
        fields.serialize_field("speaker", speaker)?;
        fields.serialize_field("thread", thread)?;
        fields.serialize_field("agent", agent)?;
        fields.serialize_field("user", user)?;
        fields.end()
    }
}

/// A memory that a search found.
#[derive(Clone, Debug, PartialEq)]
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
    /// How many seconds the speaker's clock was ahead of UTC. It is serialised as part of `at`.
    pub utc_offset: i32,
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
            utc_offset: entry.utc_offset,
        }
    }
}

impl Serialize for Hit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { id, text, score, scope, speaker, at, utc_offset } = self;
        let mut fields = serializer.serialize_struct("Hit", 6)?;
        fields.serialize_field("id", id)?;
        fields.serialize_field("text", text)?;
        fields.serialize_field("score", score)?;
        fields.serialize_field("scope", scope)?;
        fields.serialize_field("speaker", speaker)?;
        fields.serialize_field("at", &rfc_3339(*at, *utc_offset))?;
        fields.end()
    }
}

/// `None` for UTC.
pub(crate) fn offset(seconds: i32) -> Option<Offset> {
    Offset::from_seconds(seconds).ok().filter(|offset| *offset != Offset::UTC)
}

fn rfc_3339(at: Timestamp, utc_offset: i32) -> String {
    match offset(utc_offset) {
        Some(offset) => at.display_with_offset(offset).to_string(),
        None => at.to_string(),
    }
}
