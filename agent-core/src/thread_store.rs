//! Where conversations are kept between turns.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BoxError, Faults, History, Message, ThreadKey};

/// Keeps each conversation as an append-only log, and lets one run at a time write to it.
#[async_trait]
pub trait ThreadStore: Send + Sync + 'static {
    /// Takes the thread for this lease and gives its whole log, which is empty for a new thread.
    ///
    /// It must be atomic, and fail with [`ThreadError::Conflict`] while another holder's lease runs.
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Record>, ThreadError>;

    /// Adds all of the records or none, durably, and renews the lease. There may be no records.
    ///
    /// It fails with [`ThreadError::Conflict`] once the thread was released, erased or claimed by another.
    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        records: &[Record],
    ) -> Result<(), ThreadError>;

    /// Frees the thread, if this lease still holds it.
    async fn release(&self, key: &ThreadKey, lease: &Lease) -> Result<(), ThreadError>;

    /// The whole log, whoever holds the thread.
    async fn read(&self, key: &ThreadKey) -> Result<Vec<Record>, ThreadError>;

    /// The conversation as it stands, to show it or to see what it waits for.
    async fn history(&self, key: &ThreadKey) -> Result<History, ThreadError> {
        Ok(self.read(key).await?.into_iter().collect())
    }
}

#[async_trait]
impl<S: ThreadStore + ?Sized> ThreadStore for Arc<S> {
    async fn claim(&self, key: &ThreadKey, lease: &Lease) -> Result<Vec<Record>, ThreadError> {
        (**self).claim(key, lease).await
    }

    async fn append(
        &self,
        key: &ThreadKey,
        lease: &Lease,
        records: &[Record],
    ) -> Result<(), ThreadError> {
        (**self).append(key, lease, records).await
    }

    async fn release(&self, key: &ThreadKey, lease: &Lease) -> Result<(), ThreadError> {
        (**self).release(key, lease).await
    }

    async fn read(&self, key: &ThreadKey) -> Result<Vec<Record>, ThreadError> {
        (**self).read(key).await
    }
}

impl fmt::Debug for dyn ThreadStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ThreadStore")
    }
}

/// One run's hold on a thread. It lapses unless renewed, so a crashed run blocks nobody for long.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// Unique to the run.
    pub holder: String,
    /// How long the hold lasts after each claim or append.
    pub duration: Duration,
}

impl Lease {
    /// A hold of this length.
    pub fn new(holder: impl Into<String>, duration: Duration) -> Self {
        Self { holder: holder.into(), duration }
    }
}

/// One entry in a conversation's log. A store keeps it as JSON and need not look inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Record {
    /// A message was added.
    Message(Message),
    /// A [note](History::notes) was set.
    Note {
        /// The note's key.
        key: String,
        /// Its new value.
        value: Value,
    },
    /// The note with this key was removed.
    NoteRemoved(String),
}

impl FromIterator<Record> for History {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut history = Self::default();
        for record in records {
            match record {
                Record::Message(message) => history.push(message),
                Record::Note { key, value } => history.notes().set(&key, value),
                Record::NoteRemoved(key) => drop(history.notes().remove(&key)),
            }
        }
        // These changes came from the log, so they are not to be written to it again.
        history.notes().take_changes();
        history
    }
}

/// Why a [`ThreadStore`] could not do as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ThreadError {
    /// Another run holds the thread.
    #[error("another run holds this thread")]
    Conflict,
    /// The key is one that the store cannot keep, such as a name that is too long.
    #[error(transparent)]
    Invalid(Faults),
    /// The store itself failed.
    #[error(transparent)]
    Backend(BoxError),
}
