//! Brings a namespace's index up to date with the store, at the cost of what has changed.

use std::sync::{Arc, Mutex};

use agent_core::Faults;
use tokio::sync::OwnedRwLockWriteGuard;

use super::Memories;
use super::cache::{Cache, Shared};
use super::search::MAX_RESTARTS;
use crate::index::{Document, Index, MAX_DOCUMENTS, Vector};
use crate::store::{EntryRef, Head, Namespace, PAGE};
use crate::text::{Tokenizer, digest};
use crate::{Error, blocking, lock, rank};

/// An index is rebuilt once it has this many more removed documents than live ones.
const MAX_EXCESS_REMOVED: u64 = 1_024;

/// An index, and how far it has read. Every step leaves the two in agreement, so a search can be
/// cancelled at any point and the next one carries on.
#[derive(Debug, Default)]
pub(super) struct Replica {
    pub(super) index: Index,
    latest: u64,
    latest_vector: u64,
}

impl Replica {
    pub(super) fn head(&self) -> Head {
        Head::new(self.index.document_totals.count, self.latest, self.latest_vector)
    }

    /// Where to read on from: the beginning, if the index is of no use or mostly holes.
    fn start_toward(&mut self, head: Head) -> Head {
        let removed = (self.index.slots() as u64).saturating_sub(head.count);
        if head.latest < self.latest || removed > head.count + MAX_EXCESS_REMOVED {
            *self = Self::default();
        }
        self.head()
    }

    fn add(&mut self, entry: EntryRef<'_>, tokenizer: &mut Tokenizer) {
        let document = Document {
            key: entry.version,
            id: Some(digest(entry.id)),
            text: entry.text,
            speaker: entry.speaker,
            // In tenant scope, two users' threads may have the same name.
            thread: entry.thread.map(|thread| digest((thread, entry.agent, entry.user))),
            at: entry.at.as_microsecond(),
            day: Some(rank::day(entry.at, entry.utc_offset)),
        };
        self.index.add(document, tokenizer);
        self.latest = entry.version;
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
        let name_bytes: usize = self.namespace.parts().iter().map(String::len).sum();
        let bytes = self.replica.index.bytes() + size_of::<Namespace>() + name_bytes;
        self.cache.resize(&self.namespace, shared, bytes);
    }
}

/// Runs a change off the async runtime.
async fn apply(
    update: &Arc<Mutex<Update>>,
    change: impl FnOnce(&mut Replica) + Send + 'static,
) -> Result<(), Error> {
    let update = Arc::clone(update);
    blocking(move || change(&mut lock(&update).replica)).await
}

impl Memories {
    /// An index that holds every write acknowledged so far, or `None` if there is nothing to index.
    pub(super) async fn replica(&self, namespace: &Namespace) -> Result<Option<Shared>, Error> {
        let head = self.store.head(namespace).await?;
        if head.count == 0 {
            self.cache.forget(namespace);
            return Ok(None);
        }
        let shared = self.cache.get(namespace);
        if shared.read().await.head() != head {
            let replica = Arc::clone(&shared).write_owned().await;
            let update =
                Update { replica, cache: Arc::clone(&self.cache), namespace: namespace.clone() };
            let update = Arc::new(Mutex::new(update));
            for _ in 0..=MAX_RESTARTS {
                if self.catch_up(namespace, &update).await? {
                    break;
                }
            }
        }
        Ok(Some(shared))
    }

    /// False if an entry went meanwhile, since the index may then lack what replaced it.
    async fn catch_up(
        &self,
        namespace: &Namespace,
        update: &Arc<Mutex<Update>>,
    ) -> Result<bool, Error> {
        // Read again: while this search waited its turn, another may have gone further.
        let head = self.store.head(namespace).await?;
        if head.count > MAX_DOCUMENTS as u64 / 4 {
            return Err(Faults::one(
                "scope",
                "holds more memories than can be searched; erase some",
            )
            .into());
        }
        let mut seen = lock(update).replica.start_toward(head);
        if seen.latest < head.latest {
            let (shared, mut tokenizer) = (Arc::clone(update), Tokenizer::default());
            let add = move |entry: EntryRef<'_>| {
                if entry.version <= head.latest {
                    lock(&shared).replica.add(entry, &mut tokenizer);
                }
            };
            self.store.feed(namespace, seen.latest, Box::new(add)).await?;
            lock(update).replica.latest = head.latest;
        }

        // The index now has every live entry, and has dropped those that they replaced. Any
        // surplus was removed from the store.
        if lock(update).replica.head().count != head.count {
            let versions = self.store.versions(namespace).await?;
            apply(update, move |replica| replica.index.retain(&versions)).await?;
        }

        while let Some(embedder) = &self.embedder
            && seen.latest_vector < head.latest_vector
        {
            let mut page =
                self.store.vectors(namespace, embedder.model(), seen.latest_vector, PAGE).await?;
            page.retain(|vector| vector.sequence <= head.latest_vector);
            seen.latest_vector =
                page.get(PAGE as usize - 1).map_or(head.latest_vector, |last| last.sequence);
            apply(update, move |replica| {
                page.iter().for_each(|vector| {
                    replica.index.set_vector(vector.version, Vector::new(&vector.values))
                });
                replica.latest_vector = seen.latest_vector;
            })
            .await?;
        }
        let replica = &mut lock(update).replica;
        replica.latest_vector = head.latest_vector;
        Ok(replica.head() == head)
    }
}
