//! Brings a namespace's index up to date with the store, at the cost of what has changed.

use std::sync::{Arc, Mutex};

use agent_core::Faults;
use agent_core::sync::lock;
use tokio::sync::OwnedRwLockWriteGuard;

use super::Memories;
use super::cache::{Cache, SharedIndex};
use super::indexing::document;
use super::search::MAX_RESTARTS;
use crate::index::stored::{Damaged, LAST_OUTLINE, MANIFEST, Manifest, Part};
use crate::index::{Index, MAX_DOCUMENTS, Missing, Vector};
use crate::store::{EntryRef, Head, Namespace, READ_BATCH};
use crate::text::Tokenizer;
use crate::{Error, QUICK_BYTES, blocking, blocking_unless};

/// Writers keep the tail far shorter than this. A longer one comes from version 1 or from a process
/// that was stopped, so the search that finds it adds it to the stored index.
const NEGLECTED_TAIL: u64 = 1_024;

/// An index, and how far it has read. Every step leaves the two in agreement, so a search can be
/// cancelled at any point and the next one carries on.
#[derive(Debug, Default)]
pub(super) struct CachedIndex {
    pub(super) index: Index,
    /// The state that the index matches. It is the default while an update is unfinished.
    pub(super) head: Head,
    latest_vector: u64,
}

impl CachedIndex {
    fn count(&self) -> u64 {
        self.index.outline.document_totals.count
    }

    fn needs_storing(&self, head: Head) -> bool {
        self.index.manifest().is_outdated || head.count > self.count() + NEGLECTED_TAIL
    }

    pub(super) fn bytes(&self, namespace: &Namespace) -> usize {
        let name_bytes: usize = namespace.parts().iter().map(String::len).sum();
        self.index.bytes() + size_of::<Namespace>() + name_bytes
    }
}

/// Exclusive access to an index. Dropping it reports the new size to the cache.
struct IndexGuard {
    cached: OwnedRwLockWriteGuard<CachedIndex>,
    cache: Arc<Cache>,
    namespace: Namespace,
}

impl Drop for IndexGuard {
    fn drop(&mut self) {
        let shared = OwnedRwLockWriteGuard::rwlock(&self.cached);
        self.cache.resize(&self.namespace, shared, self.cached.bytes(&self.namespace));
    }
}

type SharedGuard = Arc<Mutex<IndexGuard>>;

/// Runs a change off the async runtime.
async fn apply<T: Send + 'static>(
    update: &SharedGuard,
    change: impl FnOnce(&mut CachedIndex) -> T + Send + 'static,
) -> Result<T, Error> {
    let update = Arc::clone(update);
    blocking(move || change(&mut lock(&update).cached)).await
}

/// Whether an error may come from an index that was dropped while it was being read.
pub(super) fn is_damage(error: &Error) -> bool {
    matches!(error, Error::Store(source) if source.is::<Damaged>())
}

impl Memories {
    pub(super) async fn head(&self, namespace: &Namespace) -> Result<Head, Error> {
        self.store.head(namespace).await.map(|head| self.as_seen(head))
    }

    /// A store that wraps another may pass on the revision of pages that it does not offer.
    pub(super) fn as_seen(&self, head: Head) -> Head {
        Head { revision: self.store.pages().map_or(0, |_| head.revision), ..head }
    }

    /// An index that holds every write acknowledged so far, or `None` if there is nothing to index.
    pub(super) async fn current_index(
        &self,
        namespace: &Namespace,
    ) -> Result<Option<SharedIndex>, Error> {
        let head = self.head(namespace).await?;
        if head.count == 0 {
            self.cache.forget(namespace);
            return Ok(None);
        }
        let shared = self.cache.get(namespace);
        if shared.read().await.head != head {
            let cached = Arc::clone(&shared).write_owned().await;
            // While this search waited for the lock, another may have gone beyond `head`.
            let mut known = Some(head).filter(|_| cached.index.last_key() == 0);
            let update =
                IndexGuard { cached, cache: Arc::clone(&self.cache), namespace: namespace.clone() };
            let update = Arc::new(Mutex::new(update));
            for restarts_left in (0..=MAX_RESTARTS).rev() {
                match self.catch_up(namespace, &update, known.take()).await {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(error) if is_damage(&error) && restarts_left > 0 => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Some(shared))
    }

    /// Returns false if an entry was removed meanwhile, since the index may then lack what replaced it.
    async fn catch_up(
        &self,
        namespace: &Namespace,
        update: &SharedGuard,
        known: Option<Head>,
    ) -> Result<bool, Error> {
        let mut head = match known {
            Some(head) => head,
            None => self.head(namespace).await?,
        };
        if head.count > MAX_DOCUMENTS as u64 / 4 {
            let problem = "holds more memories than can be searched; erase some";
            return Err(Faults::one("scope", problem).into());
        }
        {
            let cached = &mut *lock(update).cached;
            // The database was restored from a backup.
            if head.latest < cached.index.last_key() {
                *cached = CachedIndex::default();
            }
            cached.head = Head::default();
        }
        self.follow_stored(namespace, update, head).await?;
        if self.store.pages().is_some() && lock(update).cached.needs_storing(head) {
            self.store_index(namespace).await;
            head = self.head(namespace).await?;
            self.follow_stored(namespace, update, head).await?;
        }
        self.follow_tail(namespace, update, head).await?;
        // The tail has dropped what was replaced. Any surplus was removed, and its words must go.
        let is_stale =
            |cached: &CachedIndex| cached.count() > head.count || cached.index.is_wasteful();
        if is_stale(&lock(update).cached) {
            apply(update, |cached| cached.index.drop_tail()).await?;
            self.follow_tail(namespace, update, head).await?;
        }
        self.follow_vectors(namespace, update, head).await?;

        let cached = &mut lock(update).cached;
        let revision = cached.index.manifest().revision;
        let latest = head.latest.max(cached.index.last_key());
        cached.head = Head { count: cached.count(), latest, revision, ..head };
        Ok(cached.head == head)
    }

    async fn follow_stored(
        &self,
        namespace: &Namespace,
        update: &SharedGuard,
        head: Head,
    ) -> Result<(), Error> {
        let revision = lock(update).cached.index.manifest().revision;
        let Some(pages) = self.store.pages().filter(|_| revision != head.revision) else {
            return Ok(());
        };
        // A new index needs every outline, so one trip can bring them with the manifest.
        let last = if revision == 0 { LAST_OUTLINE } else { MANIFEST };
        let mut read = pages.read_pages(namespace, vec![MANIFEST..=last]).await?;
        let manifest = Manifest::decode(&read)?;
        if revision != 0 {
            let wanted = {
                let cached = &mut *lock(update).cached;
                if !manifest.follows(cached.index.manifest()) {
                    *cached = CachedIndex::default();
                }
                manifest.outlines_since(cached.index.manifest().revision)
            };
            read = pages.read_pages(namespace, wanted).await?;
        }
        let quick = read.iter().map(|page| page.data.len()).sum::<usize>() <= QUICK_BYTES;
        let update = Arc::clone(update);
        let advance = move || {
            let cached = &mut *lock(&update).cached;
            cached.index.advance(manifest, &read).inspect_err(|_| *cached = CachedIndex::default())
        };
        Ok(blocking_unless(quick, advance).await??)
    }

    async fn follow_tail(
        &self,
        namespace: &Namespace,
        update: &SharedGuard,
        head: Head,
    ) -> Result<(), Error> {
        let after = lock(update).cached.index.last_key();
        if after >= head.latest {
            return Ok(());
        }
        let (update, mut tokenizer) = (Arc::clone(update), Tokenizer::default());
        let add = move |entry: EntryRef<'_>| {
            if entry.version <= head.latest {
                lock(&update).cached.index.add(document(entry), &mut tokenizer);
            }
        };
        self.store.feed(namespace, after, Box::new(add)).await
    }

    async fn follow_vectors(
        &self,
        namespace: &Namespace,
        update: &SharedGuard,
        head: Head,
    ) -> Result<(), Error> {
        let mut seen = lock(update).cached.latest_vector;
        while let Some(embedder) = &self.embedder
            && seen < head.latest_vector
        {
            let mut page =
                self.store.vectors(namespace, embedder.model(), seen, READ_BATCH).await?;
            page.retain(|vector| vector.sequence <= head.latest_vector);
            seen =
                page.get(READ_BATCH as usize - 1).map_or(head.latest_vector, |last| last.sequence);
            apply(update, move |cached| {
                for vector in page {
                    cached.index.add_vector(vector.version, Vector::new(&vector.values));
                }
                cached.latest_vector = seen;
            })
            .await?;
        }
        while lock(update).cached.index.has_unplaced_vectors()
            && let Err(Missing(parts)) =
                apply(update, |cached| cached.index.place_vectors()).await?
        {
            let parts = parts.concat();
            let wanted = lock(update).cached.index.pages_of(&parts);
            let Some(pages) = self.store.pages() else { break };
            let read = pages.read_pages(namespace, wanted).await?;
            apply(update, move |cached| cached.index.keep(&parts, &read)).await??;
        }
        Ok(())
    }

    /// Reads the parts of an index that a step of a search lacks.
    pub(super) async fn fetch(
        &self,
        namespace: &Namespace,
        index: &Index,
        parts: &[Part],
    ) -> Result<(), Error> {
        let Some(pages) = self.store.pages().filter(|_| !parts.is_empty()) else { return Ok(()) };
        Ok(index.keep(parts, &pages.read_pages(namespace, index.pages_of(parts)).await?)?)
    }
}
