//! Brings a namespace's index up to date with the store, at the cost of what has changed.

use std::sync::{Arc, Mutex};

use agent_core::Faults;
use tokio::sync::OwnedRwLockWriteGuard;

use super::Memories;
use super::cache::{Cache, Shared};
use super::indexing::{document, root};
use super::search::MAX_RESTARTS;
use crate::index::stored::{Damaged, Part};
use crate::index::{Index, MAX_DOCUMENTS, Missing, Vector};
use crate::store::{EntryRef, Head, Namespace, PAGE};
use crate::text::Tokenizer;
use crate::{Error, blocking, lock};

/// Writers keep the tail far shorter. One of this many entries was written by version 1, or by a
/// process that was stopped, and a search stores its index.
const NEGLECTED_TAIL: u64 = 1_024;

/// An index, and how far it has read. Every step leaves the two in agreement, so a search can be
/// cancelled at any point and the next one carries on.
#[derive(Debug, Default)]
pub(super) struct Replica {
    pub(super) index: Index,
    /// What the index was last brought up to, if that was finished.
    pub(super) head: Head,
    latest_vector: u64,
}

impl Replica {
    fn count(&self) -> u64 {
        self.index.outline.document_totals.count
    }

    pub(super) fn bytes(&self, namespace: &Namespace) -> usize {
        let name_bytes: usize = namespace.parts().iter().map(String::len).sum();
        self.index.bytes() + size_of::<Namespace>() + name_bytes
    }
}

/// Sole access to a replica, whose new size counts toward the cap however the update ends.
struct Update {
    replica: OwnedRwLockWriteGuard<Replica>,
    cache: Arc<Cache>,
    namespace: Namespace,
}

impl Drop for Update {
    fn drop(&mut self) {
        let shared = OwnedRwLockWriteGuard::rwlock(&self.replica);
        self.cache.resize(&self.namespace, shared, self.replica.bytes(&self.namespace));
    }
}

type SharedUpdate = Arc<Mutex<Update>>;

/// Runs a change off the async runtime.
async fn apply<T: Send + 'static>(
    update: &SharedUpdate,
    change: impl FnOnce(&mut Replica) -> T + Send + 'static,
) -> Result<T, Error> {
    let update = Arc::clone(update);
    blocking(move || change(&mut lock(&update).replica)).await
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
    pub(super) async fn replica(&self, namespace: &Namespace) -> Result<Option<Shared>, Error> {
        let head = self.head(namespace).await?;
        if head.count == 0 {
            self.cache.forget(namespace);
            return Ok(None);
        }
        let shared = self.cache.get(namespace);
        if shared.read().await.head != head {
            let replica = Arc::clone(&shared).write_owned().await;
            let update =
                Update { replica, cache: Arc::clone(&self.cache), namespace: namespace.clone() };
            let update = Arc::new(Mutex::new(update));
            for restarts_left in (0..=MAX_RESTARTS).rev() {
                match self.catch_up(namespace, &update).await {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(error) if is_damage(&error) && restarts_left > 0 => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Some(shared))
    }

    /// False if an entry went meanwhile, since the index may then lack what replaced it.
    async fn catch_up(&self, namespace: &Namespace, update: &SharedUpdate) -> Result<bool, Error> {
        // Read again: while this search waited its turn, another may have gone further.
        let mut head = self.head(namespace).await?;
        if head.count > MAX_DOCUMENTS as u64 / 4 {
            let problem = "holds more memories than can be searched; erase some";
            return Err(Faults::one("scope", problem).into());
        }
        {
            let replica = &mut *lock(update).replica;
            // The database was restored from a backup.
            if head.latest < replica.index.last_key() {
                *replica = Replica::default();
            }
            replica.head = Head::default();
        }
        self.follow_stored(namespace, update, head).await?;
        if self.store.pages().is_some()
            && head.count > lock(update).replica.count() + NEGLECTED_TAIL
        {
            self.store_index(namespace).await;
            head = self.head(namespace).await?;
            self.follow_stored(namespace, update, head).await?;
        }
        self.follow_tail(namespace, update, head).await?;
        // The tail has dropped what was replaced. Any surplus was removed, and its words must go.
        let is_stale =
            |replica: &Replica| replica.count() > head.count || replica.index.is_wasteful();
        if is_stale(&lock(update).replica) {
            apply(update, |replica| replica.index.drop_tail()).await?;
            self.follow_tail(namespace, update, head).await?;
        }
        self.follow_vectors(namespace, update, head).await?;

        let replica = &mut lock(update).replica;
        let revision = replica.index.root().revision;
        let latest = head.latest.max(replica.index.last_key());
        replica.head = Head { count: replica.count(), latest, revision, ..head };
        Ok(replica.head == head)
    }

    async fn follow_stored(
        &self,
        namespace: &Namespace,
        update: &SharedUpdate,
        head: Head,
    ) -> Result<(), Error> {
        let is_behind = head.revision != lock(update).replica.index.root().revision;
        let Some(pages) = self.store.pages().filter(|_| is_behind) else { return Ok(()) };
        let root = root(pages, namespace).await?;
        let wanted = {
            let replica = &mut *lock(update).replica;
            if !root.follows(replica.index.root()) {
                *replica = Replica::default();
            }
            root.outlines_since(replica.index.root().revision)
        };
        let outlines = pages.read_pages(namespace, wanted).await?;
        let advance = move |replica: &mut Replica| {
            replica.index.advance(root, &outlines).inspect_err(|_| *replica = Replica::default())
        };
        Ok(apply(update, advance).await??)
    }

    async fn follow_tail(
        &self,
        namespace: &Namespace,
        update: &SharedUpdate,
        head: Head,
    ) -> Result<(), Error> {
        let after = lock(update).replica.index.last_key();
        if after >= head.latest {
            return Ok(());
        }
        let (update, mut tokenizer) = (Arc::clone(update), Tokenizer::default());
        let add = move |entry: EntryRef<'_>| {
            if entry.version <= head.latest {
                lock(&update).replica.index.add(document(entry), &mut tokenizer);
            }
        };
        self.store.feed(namespace, after, Box::new(add)).await
    }

    async fn follow_vectors(
        &self,
        namespace: &Namespace,
        update: &SharedUpdate,
        head: Head,
    ) -> Result<(), Error> {
        let mut seen = lock(update).replica.latest_vector;
        while let Some(embedder) = &self.embedder
            && seen < head.latest_vector
        {
            let mut page = self.store.vectors(namespace, embedder.model(), seen, PAGE).await?;
            page.retain(|vector| vector.sequence <= head.latest_vector);
            seen = page.get(PAGE as usize - 1).map_or(head.latest_vector, |last| last.sequence);
            apply(update, move |replica| {
                for vector in page {
                    replica.index.add_vector(vector.version, Vector::new(&vector.values));
                }
                replica.latest_vector = seen;
            })
            .await?;
        }
        while lock(update).replica.index.has_unplaced_vectors()
            && let Err(Missing(parts)) =
                apply(update, |replica| replica.index.place_vectors()).await?
        {
            let parts = parts.concat();
            let wanted = lock(update).replica.index.pages_of(&parts);
            let Some(pages) = self.store.pages() else { break };
            let read = pages.read_pages(namespace, wanted).await?;
            apply(update, move |replica| replica.index.keep(&parts, &read)).await??;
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
