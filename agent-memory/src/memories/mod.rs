//! Everything that can be done with a store.

mod cache;
mod embed;
mod import;
mod indexing;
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
pub use self::privacy::{Conversation, Erased, Export, ExportedMemory};
pub use self::write::Added;
pub(crate) use self::write::content_id;
use crate::store::{Filter, InMemoryStore, Namespace, Store};
use crate::{Entry, Error, Rules, Scope};

const DEFAULT_INDEX_BYTES: usize = 512 << 20;
/// How often a write that lost to another writer is tried again.
const MAX_ATTEMPTS: usize = 100;

/// Where writers take turns. There are enough that two busy namespaces seldom share one.
#[derive(Default)]
struct Queues([Mutex<()>; 32]);

impl Queues {
    async fn wait(&self, namespace: &Namespace) -> MutexGuard<'_, ()> {
        self.0[indexing::hash(namespace) as usize % self.0.len()].lock().await
    }
}

/// The memories and conversations of one store, with the indexes that search them.
///
/// Make one for each database and clone it: clones share connections and indexes. It is also a
/// [`ThreadStore`](agent_core::store::ThreadStore). No constructor touches the database.
#[derive(Clone)]
pub struct Memories {
    store: Arc<dyn Store>,
    embedder: Option<Arc<dyn Embedder>>,
    cache: Arc<Cache>,
    rules: Rules,
    /// For writers of entries that have met a conflict.
    writing: Arc<Queues>,
    /// For writers of stored indexes.
    indexing: Arc<Queues>,
}

impl Memories {
    /// On any store.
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
        }
    }

    /// In this process alone, until it ends.
    pub fn in_memory() -> Self {
        Self::new(InMemoryStore::default())
    }

    /// In a SQLite file, which is made on first use.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl Into<std::path::PathBuf>) -> Self {
        Self::new(crate::store::SqliteStore::new(path))
    }

    /// In the PostgreSQL database at this URL.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Self, agent_core::Faults> {
        crate::store::PostgresStore::builder(url).build().map(Self::new)
    }

    /// Searches by meaning as well. Memories stored before need [`Memories::embed_missing`].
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

    /// Ranks by these rules.
    #[must_use]
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// The memory that indexes hold now.
    pub fn index_bytes(&self) -> usize {
        self.cache.bytes()
    }

    /// The memory with this id, or the fact with this key.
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
        let mut filter = Some(Filter::page_after(0));
        while let Some(next) = filter {
            let page = self.store.read(namespace, next).await?;
            filter = Filter::following(&page);
            page.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// Repeats a read followed by a write, for as long as other writers come between them. Those
    /// who have lost once take turns, or all but one of a crowd would lose every round.
    async fn until_unopposed<T, F: Future<Output = Result<T, Error>>>(
        &self,
        namespace: &Namespace,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut turn = None;
        for _ in 1..MAX_ATTEMPTS {
            match attempt().await {
                Err(Error::Conflict) if turn.is_none() => {
                    turn = Some(self.writing.wait(namespace).await);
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
