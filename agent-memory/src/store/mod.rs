//! Where memories are kept.
//!
//! A [`Store`] holds entries in namespaces, with [`Conversations`] beside them. Scopes, ranking,
//! facts and erasure are built on it once, so they behave alike on every store.

mod conversations;
mod in_memory;
mod namespace;
mod pages;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod v1;

use std::fmt;

use async_trait::async_trait;
use jiff::Timestamp;

pub use self::conversations::{Conversations, Held, Owner};
pub use self::in_memory::InMemoryStore;
pub use self::namespace::Namespace;
pub(crate) use self::namespace::{Kind, check_name, part};
pub use self::pages::{IndexChange, Page, Pages};
#[cfg(feature = "postgres")]
pub use self::postgres::{PostgresBuilder, PostgresStore};
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
use crate::{Entry, Error, blocking};

/// How many entries or vectors are read at a time.
pub(crate) const READ_BATCH: u32 = 1_024;

/// A database of entries. Check your own with [`conformance::check`](crate::conformance::check).
///
/// Within a namespace, versions and vector sequence numbers are positive, rise in the order that
/// their writes commit, and are never used again, even after the namespace has been emptied.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The conversations that are kept with these memories, and exported and erased with them.
    /// If this returns `None`, a run cannot use this store for its conversation, and fails.
    ///
    /// If release 0.1 kept conversations in this store, bring them over with
    /// [`Memories::upgrade_conversations`](crate::Memories::upgrade_conversations).
    fn conversations(&self) -> Option<&dyn Conversations>;

    /// Where search indexes are kept. With `None`, each process indexes a whole scope at its first
    /// search, and again after a memory is removed from it.
    fn pages(&self) -> Option<&dyn Pages> {
        None
    }

    /// The state of a namespace, or the default if it has no entries.
    async fn head(&self, namespace: &Namespace) -> Result<Head, Error>;

    /// The entries that match, in order of version.
    async fn read(&self, namespace: &Namespace, filter: Filter) -> Result<Vec<Entry>, Error>;

    /// Does [`read`](Self::read) and [`head`](Self::head) together. A warm search makes no other
    /// call. Override it if the store can answer both in one trip.
    async fn read_with_head(
        &self,
        namespace: &Namespace,
        filter: Filter,
    ) -> Result<(Vec<Entry>, Head), Error> {
        futures_util::future::try_join(self.read(namespace, filter), self.head(namespace)).await
    }

    /// Visits every entry above a version, in order. The visitor is CPU-bound, so it must run
    /// on a blocking thread. Override it if the store can lend its rows without copying them.
    async fn feed(
        &self,
        namespace: &Namespace,
        after: u64,
        mut visitor: Visitor,
    ) -> Result<(), Error> {
        let mut cursor = Cursor::after(after);
        while let Some(page) = cursor.next(self, namespace).await? {
            visitor = blocking(move || {
                page.iter().for_each(|entry| visitor(entry.into()));
                visitor
            })
            .await?;
        }
        Ok(())
    }

    /// The version of every entry, in order.
    async fn versions(&self, namespace: &Namespace) -> Result<Vec<u64>, Error>;

    /// The versions of the entries that match `origin`, in order. Override it if the store has an
    /// index for that, so that erasing one user does not read all that a tenant shares.
    async fn versions_from(
        &self,
        namespace: &Namespace,
        origin: &Origin,
    ) -> Result<Vec<u64>, Error> {
        let (mut cursor, mut versions) = (Cursor::after(0), Vec::new());
        while let Some(page) = cursor.next(self, namespace).await? {
            let matching = page.iter().filter(|entry| origin.matches(entry));
            versions.extend(matching.map(|entry| entry.version));
        }
        Ok(versions)
    }

    /// Removes entries with their vectors, then inserts others, durably and as one step. Returns the
    /// new entries' versions, in order. A namespace that is left empty leaves no trace.
    ///
    /// It changes nothing and fails with [`Error::Conflict`] if a version to remove is not there,
    /// or an id to insert still is.
    async fn commit(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error>;

    /// Inserts what a run remembers, as [`commit`](Self::commit) does. It inserts nothing and gives
    /// `None` if the run's thread has been erased, or claimed by another.
    ///
    /// Override it to check and insert in one transaction if processes share the store. Otherwise
    /// an erasure can come between the two, and a run that is then killed leaves its memory behind.
    async fn insert_if_held(
        &self,
        namespace: &Namespace,
        insert: &[Entry],
        held: &Held,
    ) -> Result<Option<Vec<u64>>, Error> {
        let Some(conversations) = self.conversations() else { return Ok(None) };
        match conversations.signals(&held.key, &held.lease).await {
            Ok(_) => self.commit(namespace, &[], insert).await.map(Some),
            Err(error) if error.is_lease_lost() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Sets or replaces each entry's vector, by version. Entries that were removed are skipped.
    async fn set_vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        vectors: Vec<(u64, Vec<f32>)>,
    ) -> Result<(), Error>;

    /// The first `limit` vectors of this model whose sequence number is above `after`, in order.
    async fn vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        after: u64,
        limit: u32,
    ) -> Result<Vec<StoredVector>, Error>;

    /// Every namespace whose first [part](Namespace::parts) is `tenant` and, if given, whose
    /// second is `user`.
    async fn namespaces(&self, tenant: &str, user: Option<&str>) -> Result<Vec<Namespace>, Error>;

    /// Destroys any copy of removed entries that the store still holds, as in a journal.
    async fn scrub(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl fmt::Debug for dyn Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Store")
    }
}

/// The state of a namespace. A process compares it to see whether its cached index is out of date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Head {
    /// The number of entries.
    pub count: u64,
    /// The highest version given out. Removing that entry does not lower it.
    pub latest: u64,
    /// The highest vector sequence number given out.
    pub latest_vector: u64,
    /// The revision of its index in the store's [`Pages`], or 0 if it has none.
    pub revision: u64,
}

impl Head {
    /// A namespace's state, with no index.
    pub const fn new(count: u64, latest: u64, latest_vector: u64) -> Self {
        Self { count, latest, latest_vector, revision: 0 }
    }
}

/// Which entries to read. It is exhaustive, since a store must serve every case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The first entries above a version.
    After {
        /// The last version already seen, or 0.
        version: u64,
        /// How many to give, unless there are fewer.
        limit: u32,
    },
    /// Those with these versions.
    Versions(Vec<u64>),
    /// Those with these ids.
    Ids(Vec<String>),
}

/// Reads a namespace's entries in order, a batch at a time. It holds the last version that it read.
pub(crate) struct Cursor(Option<u64>);

impl Cursor {
    pub(crate) fn after(version: u64) -> Self {
        Self(Some(version))
    }

    pub(crate) async fn next(
        &mut self,
        store: &(impl Store + ?Sized),
        namespace: &Namespace,
    ) -> Result<Option<Vec<Entry>>, Error> {
        let Some(version) = self.0 else { return Ok(None) };
        let entries = store.read(namespace, Filter::After { version, limit: READ_BATCH }).await?;
        self.0 = entries.get(READ_BATCH as usize - 1).map(|last| last.version);
        Ok(Some(entries))
    }
}

/// A filter on where entries came from, and when. A field that is `None` matches every entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// Their [`Entry::user`], which may itself be `None`.
    pub user: Option<Option<String>>,
    /// Their [`Entry::agent`].
    pub agent: Option<String>,
    /// Their [`Entry::thread`].
    pub thread: Option<String>,
    /// The earliest that their [`Entry::at`] may be. Compare it in microseconds.
    pub since: Timestamp,
}

impl Origin {
    pub(crate) const ANY: Self =
        Self { user: None, agent: None, thread: None, since: Timestamp::MIN };

    /// Whether the entry passes this filter.
    pub fn matches(&self, entry: &Entry) -> bool {
        self.user.as_ref().is_none_or(|user| *user == entry.user)
            && (self.agent.is_none() || self.agent == entry.agent)
            && (self.thread.is_none() || self.thread == entry.thread)
            && entry.at.as_microsecond() >= self.since.as_microsecond()
    }
}

/// The callback of [`Store::feed`].
pub type Visitor = Box<dyn FnMut(EntryRef<'_>) + Send>;

/// What an index reads of an [`Entry`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are those of `Entry`")]
pub struct EntryRef<'a> {
    pub id: &'a str,
    pub version: u64,
    pub text: &'a str,
    pub at: Timestamp,
    pub utc_offset: i32,
    pub speaker: Option<&'a str>,
    pub thread: Option<&'a str>,
    pub agent: Option<&'a str>,
    pub user: Option<&'a str>,
}

impl<'a> From<&'a Entry> for EntryRef<'a> {
    fn from(entry: &'a Entry) -> Self {
        let [speaker, thread, agent, user] =
            [&entry.speaker, &entry.thread, &entry.agent, &entry.user].map(Option::as_deref);
        Self {
            id: &entry.id,
            version: entry.version,
            text: &entry.text,
            at: entry.at,
            utc_offset: entry.utc_offset,
            speaker,
            thread,
            agent,
            user,
        }
    }
}

/// An entry's embedding.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredVector {
    /// Its place in the order in which vectors were set.
    pub sequence: u64,
    /// The entry's version.
    pub version: u64,
    /// The vector.
    pub values: Vec<f32>,
}

impl StoredVector {
    /// A vector as it was read.
    pub const fn new(sequence: u64, version: u64, values: Vec<f32>) -> Self {
        Self { sequence, version, values }
    }
}
