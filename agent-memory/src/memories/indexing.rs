//! Keeps stored indexes in step with their entries.
//!
//! New entries join the index in batches, since until then every process can index them for itself.
//! A removed entry leaves the index in the commit that removes it, so that no word outlives its text.

use std::hash::{BuildHasher, Hash};

use agent_core::error_chain;
use foldhash::quality::FixedState;

use super::sync::is_damage;
use super::{MAX_ATTEMPTS, Memories};
use crate::index::Document;
use crate::index::stored::{Damaged, Edit, ROOT, Root};
use crate::store::{EntryRef, Filter, IndexChange, Namespace, Pages};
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

pub(super) async fn root(pages: &dyn Pages, namespace: &Namespace) -> Result<Root, Error> {
    match pages.read_pages(namespace, vec![ROOT..=ROOT]).await?.first() {
        Some(page) => Ok(Root::decode(&page.data)?),
        None => Ok(Root::default()),
    }
}

/// Makes an edit of these entries, and takes it through its rounds.
async fn edit(
    pages: &dyn Pages,
    namespace: &Namespace,
    (root, entries): (Root, Vec<Entry>),
    begin: fn(Root, &[Document<'_>]) -> Edit,
) -> Result<Result<IndexChange, Damaged>, Error> {
    let begin =
        move || begin(root, &Vec::from_iter(entries.iter().map(|entry| document(entry.into()))));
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
    /// is about to remove `later` more entries.
    pub(super) async fn commit(
        &self,
        namespace: &Namespace,
        (remove, later): (&[u64], usize),
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error> {
        let pages = self.store.pages().filter(|_| !remove.is_empty());
        let edited = match pages {
            Some(pages) => self.commit_removal(pages, namespace, (remove, later), insert).await?,
            None => None,
        };
        let dropped = pages.is_some() && edited.is_none();
        let versions = match edited {
            Some(versions) => versions,
            None => self.store.commit(namespace, remove, insert).await?,
        };
        // By lot, so that no write has to ask how long the tail is, in whatever process it is made.
        let is_drawn = |(version, entry)| hash(version) % LOOK_EVERY < weight(entry) as u64;
        if (dropped && later == 0) || versions.iter().zip(insert).any(is_drawn) {
            self.store_index(namespace).await;
        }
        Ok(versions)
    }

    /// `None` leaves it to a plain commit, which drops the index. That is for one that is not worth
    /// editing, or is damaged, or never holds still: nothing may stand in the way of an erasure.
    async fn commit_removal(
        &self,
        pages: &dyn Pages,
        namespace: &Namespace,
        (remove, later): (&[u64], usize),
        insert: &[Entry],
    ) -> Result<Option<Vec<u64>>, Error> {
        let (mut turn, mut failed_at) = (None, None);
        for _ in 0..MAX_ATTEMPTS {
            let root = match root(pages, namespace).await {
                Err(error) if is_damage(&error) => break,
                root => root?,
            };
            let base = root.revision;
            // No other writer of the index was the cause. If an entry was, a plain commit fails too.
            if failed_at.replace(base) == Some(base) {
                break;
            }
            let indexed =
                Vec::from_iter(remove.iter().copied().filter(|version| *version <= root.last_key));
            let change = if indexed.is_empty() {
                Ok(IndexChange { base, revision: base, ..IndexChange::default() })
            } else if root.is_hollow_without(indexed.len() + later) {
                break;
            } else {
                let entries = self.store.read(namespace, Filter::Versions(indexed)).await?;
                edit(pages, namespace, (root, entries), Edit::removing).await?
            };
            // Pages that another writer has changed meanwhile look damaged too.
            if let Ok(change) = change {
                match pages.commit_indexed(namespace, remove, insert, change).await {
                    Err(Error::Conflict) => {}
                    committed => return committed.map(Some),
                }
            }
            if turn.is_none() {
                turn = Some(self.indexing.wait(namespace).await);
            }
        }
        Ok(None)
    }

    /// Moves a long tail into the stored index. A failure only leaves first searches slower.
    pub(super) async fn store_index(&self, namespace: &Namespace) {
        let Some(pages) = self.store.pages() else { return };
        let mut at_most = usize::MAX;
        loop {
            let _turn = self.indexing.wait(namespace).await;
            match self.store_batch(pages, namespace, &mut at_most).await {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    return tracing::warn!(error = error_chain(&error), "an index was not stored");
                }
            }
        }
    }

    /// Stores up to one span's worth, and tells whether to go on. Each conflict halves `at_most`,
    /// since the entries that others keep replacing are among the newest.
    async fn store_batch(
        &self,
        pages: &dyn Pages,
        namespace: &Namespace,
        at_most: &mut usize,
    ) -> Result<bool, Error> {
        let root = root(pages, namespace).await?;
        let (room, base) = (root.room(), root.revision);
        let (mut entries, mut bytes, mut tail) = (Vec::new(), 0, 0);
        let mut filter = Some(Filter::page_after(root.last_key));
        while let Some(next) = filter {
            let page = self.store.read(namespace, next).await?;
            filter = Filter::following(&page);
            for entry in page {
                tail += weight(&entry);
                if entries.len() == room.documents.min(*at_most) || bytes >= room.bytes {
                    filter = None;
                } else {
                    bytes += entry.text.len();
                    entries.push(entry);
                }
            }
        }
        let count = entries.len();
        if tail < MAX_TAIL || count == 0 {
            return Ok(false);
        }
        let committed = match edit(pages, namespace, (root, entries), Edit::adding).await? {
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
