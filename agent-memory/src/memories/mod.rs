//! [`Memories`], the handle through which a store is written, searched and erased.

mod cache;
mod embed;
mod import;
mod in_flight;
mod indexing;
mod leases;
mod privacy;
mod search;
mod sync;
mod threads;
mod upgrade;
mod write;

use std::fmt;
use std::sync::Arc;

use agent_core::{Embedder, ThreadKey};
use tokio::sync::{Mutex, MutexGuard};

use self::cache::Cache;
pub use self::embed::Embedded;
use self::in_flight::InFlight;
use self::leases::Leases;
pub use self::privacy::{Conversation, Erased, Export, ExportedMemory};
pub use self::write::Added;
pub(crate) use self::write::content_id;
use crate::store::{Cursor, Filter, InMemoryStore, Namespace, Store};
use crate::{Entry, Error, Rules, Scope};

const DEFAULT_INDEX_BYTES: usize = 512 << 20;
/// How often a write that lost to another writer is tried again.
const MAX_ATTEMPTS: usize = 100;

/// A lock for each namespace, by its hash. There are enough that two busy ones seldom collide.
#[derive(Default)]
struct StripedLock([Mutex<()>; 32]);

impl StripedLock {
    async fn wait(&self, namespace: &Namespace) -> MutexGuard<'_, ()> {
        self.0[indexing::hash(namespace) as usize % self.0.len()].lock().await
    }
}

/// The memories and conversations of one store, with the indexes that search them.
///
/// Make one for each database and clone it: clones share connections and indexes. It is also a
/// [`ThreadStore`](agent_core::store::ThreadStore). No constructor touches the database.
///
/// # Errors
///
/// Every async method fails if the database does, and with [`Error::Invalid`] if a tenant, user,
/// agent or thread has a name of more than 512 bytes.
#[derive(Clone)]
pub struct Memories {
    store: Arc<dyn Store>,
    embedder: Option<Arc<dyn Embedder>>,
    cache: Arc<Cache>,
    rules: Rules,
    /// For writers of entries that have met a conflict.
    writing: Arc<StripedLock>,
    /// For writers of stored indexes.
    indexing: Arc<StripedLock>,
    in_flight: Arc<InFlight>,
    leases: Arc<Leases>,
}

impl Memories {
    /// Keeps memories in this store, which may be one of your own.
    pub fn new(store: impl Store) -> Self {
        Self::on_shared(Arc::new(store))
    }

    pub(crate) fn on_shared(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            embedder: None,
            cache: Arc::new(Cache::new(DEFAULT_INDEX_BYTES)),
            rules: Rules::default(),
            writing: Arc::default(),
            indexing: Arc::default(),
            in_flight: Arc::default(),
            leases: Arc::default(),
        }
    }

    /// Keeps memories in this process, until it ends.
    pub fn in_memory() -> Self {
        Self::new(InMemoryStore::default())
    }

    /// Keeps memories in a SQLite file, which is created on first use.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl Into<std::path::PathBuf>) -> Self {
        Self::new(crate::store::SqliteStore::new(path))
    }

    /// Keeps memories in the PostgreSQL database at this URL. Fails if the URL is malformed, or names
    /// certificate files that cannot be read.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Self, agent_core::Faults> {
        crate::store::PostgresStore::builder(url).build().map(Self::new)
    }

    /// Adds semantic search. Memories that were stored before need [`Memories::embed_missing`].
    #[must_use]
    pub fn with_embedder(self, embedder: impl Embedder) -> Self {
        let cap = self.cache.cap();
        Self { embedder: Some(Arc::new(embedder)), ..self.with_index_cap(cap) }
    }

    /// Caps the memory that indexes keep between searches: 512 MiB by default.
    #[must_use]
    pub fn with_index_cap(self, bytes: usize) -> Self {
        Self { cache: Arc::new(Cache::new(bytes)), ..self }
    }

    /// Sets which ranking rules apply.
    #[must_use]
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Returns the store, for keeping entries of your own in the same database.
    ///
    /// Give their namespaces a first [part](Namespace::parts) that is not empty and does not begin
    /// with `=`. They then belong to no tenant, and are never searched, exported or erased here.
    pub fn store(&self) -> Arc<dyn Store> {
        Arc::clone(&self.store)
    }

    /// Returns the bytes that cached indexes take now.
    pub fn index_bytes(&self) -> usize {
        self.cache.bytes()
    }

    /// Reads the memory with this id, or the fact with this key.
    pub async fn get(
        &self,
        key: &ThreadKey,
        scope: Scope,
        id: &str,
    ) -> Result<Option<Entry>, Error> {
        self.entry(&Namespace::new(key, scope)?, id).await
    }

    pub(crate) async fn entry(
        &self,
        namespace: &Namespace,
        id: &str,
    ) -> Result<Option<Entry>, Error> {
        Ok(self.store.read(namespace, Filter::Ids(vec![id.to_owned()])).await?.pop())
    }

    /// How many entries there are, and the last `limit` of them.
    pub(crate) async fn latest(
        &self,
        namespace: &Namespace,
        limit: usize,
    ) -> Result<(usize, Vec<Entry>), Error> {
        let mut versions = self.store.versions(namespace).await?;
        let count = versions.len();
        let last = versions.split_off(count.saturating_sub(limit));
        Ok((count, self.store.read(namespace, Filter::Versions(last)).await?))
    }

    /// Visits every entry in order, with one page in memory at a time.
    async fn scan(&self, namespace: &Namespace, mut visit: impl FnMut(Entry)) -> Result<(), Error> {
        let mut cursor = Cursor::after(0);
        while let Some(page) = cursor.next(&*self.store, namespace).await? {
            page.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// Retries a read followed by a write while other writers come between them. After its first
    /// conflict a writer takes a lock, or all but one of many would fail in every round.
    async fn retry_on_conflict<T, F: Future<Output = Result<T, Error>>>(
        &self,
        namespace: &Namespace,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut guard = None;
        for _ in 1..MAX_ATTEMPTS {
            match attempt().await {
                Err(Error::Conflict) if guard.is_none() => {
                    guard = Some(self.writing.wait(namespace).await);
                }
                Err(Error::Conflict) => {}
                result => return result,
            }
        }
        attempt().await
    }
}

impl fmt::Debug for Memories {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memories")
            .field("embedder", &self.embedder)
            .field("cache", &self.cache)
            .field("rules", &self.rules)
            .finish_non_exhaustive()
    }
}
