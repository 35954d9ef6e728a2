//! What the tests share.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::store::{Batch, Lease, Row};
use agent_core::{Identity, ThreadKey, async_trait};
use agent_memory::store::{
    Conversations, Filter, Head, InMemoryStore, IndexChange, Namespace, Page, Pages, Store,
    StoredVector,
};
use agent_memory::{Entry, Error, Memories, NewMemory, Scope};
use futures_util::future::BoxFuture;

pub(crate) fn key(user: &str, thread: &str) -> ThreadKey {
    ThreadKey::new(Identity::new("acme", user), "shop", thread)
}

pub(crate) fn ana() -> ThreadKey {
    key("ana", "one")
}

pub(crate) fn lease() -> Lease {
    Lease::new("run", Duration::from_secs(600))
}

/// A batch of one row, which holds this text and has its own number for a position.
pub(crate) fn saying(seq: u64, text: &str) -> Batch {
    let (mut batch, body) = (Batch::default(), serde_json::Value::from(text).to_string());
    batch.rows.push(Row { seq, position: Some(seq), body, ..Row::default() });
    batch
}

pub(crate) fn releasing(mut batch: Batch) -> Batch {
    batch.release = true;
    batch
}

/// Stores these in Ana's agent scope.
pub(crate) async fn add(
    memories: &Memories,
    new: impl IntoIterator<Item = impl Into<NewMemory>>,
) -> agent_memory::Added {
    memories.add(&ana(), Scope::Agent, new).await.unwrap()
}

pub(crate) async fn holding(new: impl IntoIterator<Item = impl Into<NewMemory>>) -> Memories {
    let memories = Memories::in_memory();
    add(&memories, new).await;
    memories
}

/// The texts that Ana finds, the best first.
pub(crate) async fn found(memories: &Memories, query: &str) -> Vec<String> {
    let hits = memories.search(&ana(), &Scope::ALL, query, 20).await.unwrap();
    hits.into_iter().map(|hit| hit.text).collect()
}

/// A store of a user's own, which counts the entries that indexes read, and can be given a fault.
#[derive(Clone, Default)]
pub(crate) struct Watched {
    pub(crate) inner: InMemoryStore,
    pub(crate) scanned: Arc<AtomicUsize>,
    pub(crate) listed: Arc<AtomicUsize>,
    /// Whether it keeps indexes, and the bytes of them that were read and written.
    pub(crate) has_pages: bool,
    pub(crate) paged: Arc<AtomicUsize>,
    pub(crate) ignores_case: bool,
    pub(crate) has_no_conversations: bool,
    pub(crate) intruder: Arc<Mutex<Option<Intruder>>>,
}

/// Work that comes between two steps: after this many calls that read or commit.
pub(crate) type Intruder = (usize, BoxFuture<'static, ()>);

impl Watched {
    pub(crate) fn with_pages() -> Self {
        Self { has_pages: true, ..Self::default() }
    }

    pub(crate) fn intrude(&self, after: usize, work: impl Future<Output = ()> + Send + 'static) {
        *self.intruder.lock().unwrap() = Some((after, Box::pin(work)));
    }

    pub(crate) fn has_intruded(&self) -> bool {
        self.intruder.lock().unwrap().is_none()
    }

    async fn step(&self) {
        let due = self.intruder.lock().unwrap().take_if(|(left, _)| {
            let due = *left == 0;
            *left = left.saturating_sub(1);
            due
        });
        if let Some((_, work)) = due {
            work.await;
        }
    }

    fn place(&self, namespace: &Namespace) -> Namespace {
        let fold = |part: String| {
            if self.ignores_case { part.to_lowercase() } else { part }
        };
        Namespace::from_parts(namespace.parts().clone().map(fold))
    }
}

#[async_trait]
impl Pages for Watched {
    async fn read_pages(
        &self,
        namespace: &Namespace,
        keys: Vec<RangeInclusive<u64>>,
    ) -> Result<Vec<Page>, Error> {
        self.step().await;
        let pages = self.inner.read_pages(namespace, keys).await?;
        self.paged.fetch_add(pages.iter().map(|page| page.data.len()).sum(), Relaxed);
        Ok(pages)
    }

    async fn commit_indexed(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: IndexChange,
    ) -> Result<Vec<u64>, Error> {
        self.step().await;
        self.paged.fetch_add(change.pages.iter().map(|page| page.data.len()).sum(), Relaxed);
        self.inner.commit_indexed(namespace, remove, insert, change).await
    }
}

#[async_trait]
impl Store for Watched {
    fn conversations(&self) -> Option<&dyn Conversations> {
        self.inner.conversations().filter(|_| !self.has_no_conversations)
    }

    fn pages(&self) -> Option<&dyn Pages> {
        self.has_pages.then_some(self)
    }

    async fn head(&self, namespace: &Namespace) -> Result<Head, Error> {
        self.inner.head(&self.place(namespace)).await
    }

    async fn read(&self, namespace: &Namespace, filter: Filter) -> Result<Vec<Entry>, Error> {
        self.step().await;
        let scans = matches!(filter, Filter::After { .. });
        let entries = self.inner.read(&self.place(namespace), filter).await?;
        self.scanned.fetch_add(usize::from(scans) * entries.len(), Relaxed);
        Ok(entries)
    }

    async fn versions(&self, namespace: &Namespace) -> Result<Vec<u64>, Error> {
        self.listed.fetch_add(1, Relaxed);
        self.inner.versions(&self.place(namespace)).await
    }

    async fn commit(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error> {
        self.step().await;
        self.inner.commit(&self.place(namespace), remove, insert).await
    }

    async fn set_vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        vectors: Vec<(u64, Vec<f32>)>,
    ) -> Result<(), Error> {
        self.inner.set_vectors(&self.place(namespace), model, vectors).await
    }

    async fn vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        after: u64,
        limit: u32,
    ) -> Result<Vec<StoredVector>, Error> {
        self.inner.vectors(&self.place(namespace), model, after, limit).await
    }

    async fn namespaces(&self, tenant: &str, user: Option<&str>) -> Result<Vec<Namespace>, Error> {
        self.inner.namespaces(tenant, user).await
    }
}
