//! Keeps stored indexes in step with their entries.
//!
//! New entries join the index in batches, since until then every process can index them for itself.
//! A removed entry leaves the index in the commit that removes it, so that no word outlives its text.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use agent_core::error_chain;
use foldhash::quality::FixedState;

use super::sync::is_damage;
use super::{MAX_ATTEMPTS, Memories};
use crate::index::Document;
use crate::index::stored::{Damaged, Edit, LAST_PAGE, MANIFEST, Manifest};
use crate::store::{Cursor, EntryRef, Filter, Held, IndexChange, Namespace, Page, Pages};
use crate::text::digest;
use crate::{Entry, Error, blocking, rank};

/// The [weight] that is left out of the stored index. A process indexes it in under a millisecond.
const MAX_TAIL: usize = 64 << 10;
/// About how much weight is written between two looks at the tail.
const LOOK_EVERY: u64 = MAX_TAIL as u64 / 4;

/// What an entry costs to index, in bytes of text.
fn weight(entry: &Entry) -> usize {
    entry.text.len() + 128
}

/// Writes are sampled by weight, so that most need not ask how long the tail is.
fn is_sampled(versions: &[u64], entries: &[Entry]) -> bool {
    versions.iter().zip(entries).any(|(version, it)| hash(version) % LOOK_EVERY < weight(it) as u64)
}

pub(super) fn document(entry: EntryRef<'_>) -> Document<'_> {
    // In tenant scope, two users' threads may have the same name.
    let writer = [entry.agent, entry.user].map(|name| name.map_or(0, digest));
    let thread = |thread| digest(thread) ^ writer[0].rotate_left(21) ^ writer[1].rotate_left(42);
    Document {
        key: entry.version,
        id: Some(digest(entry.id)),
        text: entry.text,
        speaker: entry.speaker,
        thread: entry.thread.map(thread),
        at: entry.at.as_microsecond(),
        day: Some(rank::day(entry.at, entry.utc_offset)),
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

async fn manifest(pages: &dyn Pages, namespace: &Namespace) -> Result<Manifest, Error> {
    Ok(Manifest::decode(&pages.read_pages(namespace, vec![MANIFEST..=MANIFEST]).await?)?)
}

/// Deletes the index, unless another writer has changed it since revision `base`.
async fn delete(pages: &dyn Pages, namespace: &Namespace, base: u64) -> Result<(), Error> {
    let all = pages.read_pages(namespace, vec![MANIFEST..=LAST_PAGE]).await?;
    let emptied = all.into_iter().map(|page| Page::new(page.key, Vec::new())).collect();
    let change = IndexChange { base, pages: emptied, ..IndexChange::default() };
    pages.commit_indexed(namespace, &[], &[], change).await.map(drop)
}

/// Makes an edit of these entries, and takes it through its rounds.
async fn edit(
    pages: &dyn Pages,
    namespace: &Namespace,
    (manifest, entries): (Manifest, Vec<Entry>),
    begin: fn(Manifest, &[Document<'_>]) -> Edit,
) -> Result<Result<IndexChange, Damaged>, Error> {
    let begin = move || {
        begin(manifest, &Vec::from_iter(entries.iter().map(|entry| document(entry.into()))))
    };
    let mut edit = blocking(begin).await?;
    loop {
        let wanted = edit.wanted();
        if wanted.is_empty() {
            return Ok(Ok(edit.finish()));
        }
        let read = pages.read_pages(namespace, wanted).await?;
        match blocking(move || edit.apply(&read).map(|()| edit)).await? {
            Ok(advanced) => edit = advanced,
            Err(damaged) => return Ok(Err(damaged)),
        }
    }
}

impl Memories {
    /// [`Store::commit`](crate::store::Store::commit), with the stored index kept in step. The caller
    /// is about to remove `later` more entries. `insert` is shared, since the write may outlive the call.
    pub(super) async fn commit(
        &self,
        namespace: &Namespace,
        (remove, later): (&[u64], usize),
        insert: &Arc<[Entry]>,
    ) -> Result<Vec<u64>, Error> {
        let pages = self.store.pages().filter(|_| !remove.is_empty());
        let edited = match pages {
            Some(pages) => self.commit_removal(pages, namespace, (remove, later), insert).await?,
            None => None,
        };
        let dropped = pages.is_some() && edited.is_none();
        let versions = match edited {
            Some(versions) => versions,
            None => self.commit_to_store(namespace, remove, insert, None).await?,
        };
        if (dropped && later == 0) || is_sampled(&versions, insert) {
            self.store_index(namespace).await;
        }
        Ok(versions)
    }

    /// [`Store::insert_if_held`](crate::store::Store::insert_if_held), with the stored index kept in
    /// step.
    pub(super) async fn insert_if_held(
        &self,
        namespace: &Namespace,
        insert: &Arc<[Entry]>,
        held: &Held,
    ) -> Result<Vec<u64>, Error> {
        let write = {
            let (store, namespace) = (self.store(), namespace.clone());
            let (insert, held) = (Arc::clone(insert), held.clone());
            async move { store.insert_if_held(&namespace, &insert, &held).await }
        };
        let versions = self.in_flight.run(namespace.tenant(), write).await?;
        let versions =
            versions.ok_or_else(|| Error::store("the run's thread was erased or taken over"))?;
        if is_sampled(&versions, insert) {
            self.store_index(namespace).await;
        }
        Ok(versions)
    }

    async fn commit_to_store(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &Arc<[Entry]>,
        change: Option<IndexChange>,
    ) -> Result<Vec<u64>, Error> {
        let (store, tenant, namespace) = (self.store(), namespace.tenant(), namespace.clone());
        let (remove, insert) = (remove.to_vec(), Arc::clone(insert));
        let commit = async move {
            match store.pages().zip(change) {
                Some((pages, change)) => {
                    pages.commit_indexed(&namespace, &remove, &insert, change).await
                }
                None => store.commit(&namespace, &remove, &insert).await,
            }
        };
        self.in_flight.run(tenant, commit).await
    }

    /// Commits with an edit of the index. Returns `None` if the index is damaged or outdated, keeps
    /// changing or is not worth editing. The caller then drops it, since nothing may block an erasure.
    async fn commit_removal(
        &self,
        pages: &dyn Pages,
        namespace: &Namespace,
        (remove, later): (&[u64], usize),
        insert: &Arc<[Entry]>,
    ) -> Result<Option<Vec<u64>>, Error> {
        let (mut guard, mut failed_at) = (None, None);
        for _ in 0..MAX_ATTEMPTS {
            let manifest = match manifest(pages, namespace).await {
                Err(error) if is_damage(&error) => break,
                Ok(manifest) if manifest.is_outdated => break,
                manifest => manifest?,
            };
            let base = manifest.revision;
            // No other writer of the index was the cause. If an entry was, a plain commit fails too.
            if failed_at.replace(base) == Some(base) {
                break;
            }
            let indexed = Vec::from_iter(
                remove.iter().copied().filter(|version| *version <= manifest.last_key),
            );
            let change = if indexed.is_empty() {
                Ok(IndexChange { base, revision: base, ..IndexChange::default() })
            } else if manifest.is_sparse_without(indexed.len() + later) {
                break;
            } else {
                let entries = self.store.read(namespace, Filter::Versions(indexed)).await?;
                edit(pages, namespace, (manifest, entries), Edit::removing).await?
            };
            // Pages that another writer has changed meanwhile look damaged too.
            if let Ok(change) = change {
                match self.commit_to_store(namespace, remove, insert, Some(change)).await {
                    Err(Error::Conflict) => {}
                    committed => return committed.map(Some),
                }
            }
            if guard.is_none() {
                guard = Some(self.indexing.wait(namespace).await);
            }
        }
        Ok(None)
    }

    /// Moves a long tail into the stored index. A failure only leaves first searches slower.
    pub(super) async fn store_index(&self, namespace: &Namespace) {
        let Some(pages) = self.store.pages() else { return };
        let mut at_most = usize::MAX;
        loop {
            let _guard = self.indexing.wait(namespace).await;
            match self.store_batch(pages, namespace, &mut at_most).await {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    return tracing::warn!(error = error_chain(&error), "an index was not stored");
                }
            }
        }
    }

    /// Stores up to one segment's worth, and tells whether to go on. Each conflict halves `at_most`,
    /// since the entries that others keep replacing are among the newest.
    async fn store_batch(
        &self,
        pages: &dyn Pages,
        namespace: &Namespace,
        at_most: &mut usize,
    ) -> Result<bool, Error> {
        let manifest = manifest(pages, namespace).await?;
        let (room, base) = (manifest.capacity(), manifest.revision);
        if manifest.is_outdated {
            return match delete(pages, namespace, base).await {
                // Another process is at the same work.
                Err(Error::Conflict) => Ok(false),
                deleted => deleted.map(|()| true),
            };
        }
        let (mut entries, mut bytes, mut tail) = (Vec::new(), 0, 0);
        let (mut cursor, mut is_full) = (Cursor::after(manifest.last_key), false);
        while !is_full && let Some(page) = cursor.next(&*self.store, namespace).await? {
            for entry in page {
                tail += weight(&entry);
                is_full = entries.len() == room.documents.min(*at_most) || bytes >= room.bytes;
                if !is_full {
                    bytes += entry.text.len();
                    entries.push(entry);
                }
            }
        }
        let count = entries.len();
        if tail < MAX_TAIL || count == 0 {
            return Ok(false);
        }
        let committed = match edit(pages, namespace, (manifest, entries), Edit::adding).await? {
            Ok(change) => pages.commit_indexed(namespace, &[], &[], change).await,
            Err(damaged) => Err(damaged.into()),
        };
        match committed {
            Ok(_) => *at_most = at_most.saturating_mul(2),
            // Another process is at the same work.
            Err(Error::Conflict) if self.store.head(namespace).await?.revision != base => {
                return Ok(false);
            }
            Err(Error::Conflict) => *at_most = count / 2,
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}
