//! Brings a namespace's index up to date with the store, at the cost of what has changed.

use std::sync::Arc;

use agent_core::Faults;
use tokio::sync::OwnedRwLockWriteGuard;

use super::cache::{Cache, Shared};
use super::{Memories, PAGE};
use crate::index::{Document, Index, MAX_DOCUMENTS, Vector};
use crate::store::{Head, Namespace};
use crate::text::{Tokenizer, digest};
use crate::{Entry, Error, blocking_unless, rank};

/// An index is rebuilt once it has this many more removed documents than live ones.
const MAX_EXCESS_REMOVED: u64 = 1_024;

/// So little text is indexed on the async runtime, in less time than a change of thread takes.
const QUICK_BYTES: usize = 4_096;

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
        Head::new(
            self.index.document_totals.count,
            self.latest,
            self.latest_vector,
        )
    }

    fn add(&mut self, entry: &Entry, tokenizer: &mut Tokenizer) {
        let document = Document {
            key: entry.version,
            text: &entry.text,
            speaker: entry.speaker.as_deref(),
            // In tenant scope, two users' threads may have the same name.
            thread: entry
                .thread
                .as_ref()
                .map(|thread| digest((thread, &entry.agent, &entry.user))),
            day: Some(rank::day(entry.at)),
        };
        self.index.add(document, tokenizer);
        self.latest = entry.version;
    }
}

/// Sole access to a replica, whose changes run off the async runtime and count toward the cap.
struct Update {
    replica: OwnedRwLockWriteGuard<Replica>,
    tokenizer: Tokenizer,
    cache: Arc<Cache>,
    namespace: Namespace,
}

impl Drop for Update {
    fn drop(&mut self) {
        let shared = OwnedRwLockWriteGuard::rwlock(&self.replica);
        self.cache
            .resize(&self.namespace, shared, self.replica.index.bytes());
    }
}

impl Update {
    async fn apply(
        mut self,
        quick: bool,
        change: impl FnOnce(&mut Replica, &mut Tokenizer) + Send + 'static,
    ) -> Result<Self, Error> {
        blocking_unless(quick, move || {
            change(&mut self.replica, &mut self.tokenizer);
            self
        })
        .await
    }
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
            let update = Update {
                replica,
                tokenizer: Tokenizer::default(),
                cache: Arc::clone(&self.cache),
                namespace: namespace.clone(),
            };
            self.catch_up(namespace, update).await?;
        }
        Ok(Some(shared))
    }

    async fn catch_up(&self, namespace: &Namespace, mut update: Update) -> Result<(), Error> {
        // Read again: while this search waited its turn, another may have gone further.
        let head = self.store.head(namespace).await?;
        if head.count > MAX_DOCUMENTS as u64 / 4 {
            return Err(Faults::one(
                "scope",
                "holds more memories than can be searched; erase some",
            )
            .into());
        }
        let removed = (update.replica.index.slots() as u64).saturating_sub(head.count);
        if head.latest < update.replica.latest || removed > head.count + MAX_EXCESS_REMOVED {
            *update.replica = Replica::default();
        }

        while update.replica.latest < head.latest {
            let mut page = self.page(namespace, update.replica.latest).await?;
            page.retain(|entry| entry.version <= head.latest);
            let quick = page.iter().map(|entry| entry.text.len()).sum::<usize>() <= QUICK_BYTES;
            let add = move |replica: &mut Replica, tokenizer: &mut Tokenizer| {
                page.iter().for_each(|entry| replica.add(entry, tokenizer));
                if page.len() < PAGE as usize {
                    replica.latest = head.latest;
                }
            };
            update = update.apply(quick, add).await?;
        }

        // The index now has every live entry, so any surplus was removed from the store.
        if update.replica.head().count != head.count {
            let versions = self.store.versions(namespace).await?;
            update = update
                .apply(false, move |replica, _| replica.index.retain(&versions))
                .await?;
        }

        while let Some(embedder) = &self.embedder
            && update.replica.latest_vector < head.latest_vector
        {
            let mut page = self
                .store
                .vectors(
                    namespace,
                    embedder.model(),
                    update.replica.latest_vector,
                    PAGE,
                )
                .await?;
            page.retain(|vector| vector.sequence <= head.latest_vector);
            let add = move |replica: &mut Replica, _: &mut Tokenizer| {
                page.iter().for_each(|vector| {
                    replica
                        .index
                        .set_vector(vector.version, Vector::new(&vector.values))
                });
                replica.latest_vector = page
                    .get(PAGE as usize - 1)
                    .map_or(head.latest_vector, |last| last.sequence);
            };
            update = update.apply(false, add).await?;
        }
        update.replica.latest_vector = head.latest_vector;
        Ok(())
    }
}
