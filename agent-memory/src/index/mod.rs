//! The inverted index of one namespace. Its older documents are [`stored`] in pages, which are
//! fetched as queries need them. The newest form a tail, which each process indexes for itself.
//! Results do not depend on where the stored part ends and the tail begins.

mod lookup;
mod outline;
mod postings;
pub(crate) mod stored;
mod tail;
mod vectors;
mod vocabulary;

use std::sync::Mutex;

use agent_core::sync::lock;
use foldhash::HashMap;

pub(crate) use self::lookup::{Days, Lookup, Missing};
pub(crate) use self::outline::{Flags, Node, Outline, Totals};
pub(crate) use self::postings::{
    MAX_DOCUMENTS, Occurrences, Posting, TermLists, WINDOW_WORDS, holds,
};
use self::stored::{Damaged, Fetched, Manifest};
use self::tail::Tail;
pub(crate) use self::vectors::Vector;
use crate::store::Page;
use crate::text::{Term, Tokenizer};

/// A document's or thread's place in the index's arrays.
pub(crate) type Slot = u32;

/// Stands for "no neighbour" and "no thread". It is a real place that is never reported, so that
/// the ranking's inner loops need no branch.
pub(crate) const NO_SLOT: Slot = 0;

/// The day of a document that has no date, or was removed.
const NO_DAY: i32 = i32::MIN;

/// What the index is told about a text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Document<'a> {
    /// Positive, and higher than every key added before.
    pub(crate) key: u64,
    /// A document takes the place of one in the tail that has the same id.
    pub(crate) id: Option<Term>,
    pub(crate) text: &'a str,
    pub(crate) speaker: Option<&'a str>,
    pub(crate) thread: Option<Term>,
    /// Microseconds since 1970.
    pub(crate) at: i64,
    /// Days since 1970, on the speaker's calendar.
    pub(crate) day: Option<i32>,
}

/// What is read only for the best candidates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Details {
    pub(crate) key: u64,
    pub(crate) at: i64,
    /// The digest of the whole text.
    pub(crate) text: Term,
    /// The sum of its terms. It tells whether another build has split the text into the same words.
    checksum: u32,
}

#[derive(Debug)]
pub(crate) struct Index {
    pub(crate) outline: Outline,
    /// Empty, or as long as the last slot that has a vector requires.
    pub(crate) vectors: Vec<Vector>,
    /// By key, the vectors whose slot is not known yet.
    unplaced: HashMap<u64, Vector>,
    vector_bytes: usize,
    manifest: Manifest,
    /// Searches share the index, and each adds what it has fetched.
    fetched: Mutex<Fetched>,
    tail: Tail,
    /// The slots of the tail, by id.
    ids: HashMap<Term, usize>,
    /// How many of the tail's documents were replaced. Its lists still have them.
    replaced: usize,
}

impl Default for Index {
    fn default() -> Self {
        let manifest = Manifest::default();
        Self {
            outline: Outline::default(),
            vectors: Vec::new(),
            unplaced: HashMap::default(),
            vector_bytes: 0,
            tail: Tail::new(manifest.slots(), manifest.last_at),
            manifest,
            fetched: Mutex::default(),
            ids: HashMap::default(),
            replaced: 0,
        }
    }
}

impl Index {
    /// Adds a document to the tail. The caller keeps their number under [`MAX_DOCUMENTS`].
    pub(crate) fn add(&mut self, document: Document<'_>, tokenizer: &mut Tokenizer) {
        if let Some(old) = document.id.and_then(|id| self.ids.insert(id, self.outline.slots())) {
            self.remove(old);
            self.tail.days[old - self.tail.first] = NO_DAY;
            self.replaced += 1;
        }
        let info = self.tail.add(document, tokenizer);
        let thread = info.thread.map_or(NO_SLOT, |thread| self.outline.thread_slot(thread));
        self.outline.extend(&[info.shape], [(thread, 1)]);
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The highest key that the index has been given.
    pub(crate) fn last_key(&self) -> u64 {
        self.tail.details.last().map_or(self.manifest.last_key, |details| details.key)
    }

    /// Whether the tail is mostly documents that were replaced, and there are many.
    pub(crate) fn is_wasteful(&self) -> bool {
        2 * self.replaced > self.tail.details.len() + 1_024
    }

    /// Keeps only the stored part. The tail's vectors are kept until their documents are added again.
    pub(crate) fn drop_tail(&mut self) {
        let first = self.tail.first;
        let vectors = self.vectors.drain(first.min(self.vectors.len())..);
        let vectors = self.tail.details.iter().map(|details| details.key).zip(vectors);
        self.unplaced.extend(vectors.filter(|(_, vector)| vector.dimensions() > 0));
        self.outline.truncate(first);
        self.tail = Tail::new(first, self.manifest.last_at);
        (self.ids, self.replaced) = Default::default();
    }

    /// Moves on to a manifest that [follows](Manifest::follows) this index's, given the outlines of the
    /// segments that have changed. After an error the index is of no use.
    pub(crate) fn advance(&mut self, manifest: Manifest, outlines: &[Page]) -> Result<(), Damaged> {
        let changed = manifest.changed_outlines(self.manifest.revision, outlines)?;
        if manifest.slots() != self.manifest.slots() {
            self.drop_tail();
            self.tail = Tail::new(manifest.slots(), manifest.last_at);
            let new = changed.iter().filter(|(slots, _)| slots.start >= self.outline.slots());
            let threads = new.map(|(_, page)| page.threads.len()).sum();
            self.outline.reserve(manifest.slots() + manifest.slots() / 8, threads);
        }
        for (slots, page) in changed {
            let known =
                self.outline.slots().checked_sub(slots.start).ok_or(Damaged)?.min(slots.len());
            for (slot, shape) in slots.clone().zip(page.shapes(0..known)) {
                if shape.length() == 0 {
                    self.remove(slot);
                }
            }
            let threads = page.threads.iter().map(|thread| self.outline.thread_slot(*thread));
            let threads = Vec::from_iter([NO_SLOT].into_iter().chain(threads));
            let runs =
                page.runs(known..slots.len()).map(|(number, count)| (threads[number], count));
            self.outline.extend(&Vec::from_iter(page.shapes(known..slots.len())), runs);
        }
        lock(&self.fetched).forget_stems();
        self.manifest = manifest;
        Ok(())
    }

    /// Searches use the vector once [`Self::place_vectors`] has run.
    pub(crate) fn add_vector(&mut self, key: u64, vector: Vector) {
        self.vector_bytes += vector.dimensions();
        self.vector_bytes -= self.unplaced.insert(key, vector).map_or(0, |old| old.dimensions());
    }

    pub(crate) fn has_unplaced_vectors(&self) -> bool {
        !self.unplaced.is_empty()
    }

    /// Gives each new vector to its document, and drops those that have none.
    pub(crate) fn place_vectors(&mut self) -> Result<(), Missing> {
        for (slot, key) in self.keys()? {
            if let Some(vector) = self.unplaced.remove(&key) {
                self.vectors.resize_with(self.vectors.len().max(slot + 1), Vector::default);
                self.vector_bytes -=
                    std::mem::replace(&mut self.vectors[slot], vector).dimensions();
            }
        }
        let orphans = std::mem::take(&mut self.unplaced);
        self.vector_bytes -= orphans.values().map(Vector::dimensions).sum::<usize>();
        Ok(())
    }

    /// The slot and key of every document.
    pub(crate) fn keys(&self) -> Result<Vec<(usize, u64)>, Missing> {
        let indexes = [self];
        let mut lookup = Lookup::new(&indexes);
        let live = (1..self.outline.slots()).filter(|slot| self.outline.is_live(*slot));
        let details = lookup.details(0, live.clone());
        lookup.finish(live.zip(details).map(|(slot, details)| (slot, details.key)).collect())
    }

    /// The memory held, apart from the allocator's own.
    pub(crate) fn bytes(&self) -> usize {
        let words = self.tail.bytes() + table_bytes(&self.ids) + lock(&self.fetched).bytes();
        let vectors = vec_bytes(&self.vectors) + self.vector_bytes;
        size_of::<Self>() + self.outline.bytes() + words + vectors
    }

    fn remove(&mut self, slot: usize) {
        self.outline.remove(slot);
        if let Some(vector) = self.vectors.get_mut(slot) {
            self.vector_bytes -= std::mem::take(vector).dimensions();
        }
    }
}

fn vec_bytes<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}

/// A hash table keeps one control byte a bucket, and an eighth of its buckets empty.
fn table_bytes<K, V>(table: &HashMap<K, V>) -> usize {
    table.capacity() * (size_of::<(K, V)>() + 1) * 8 / 7
}
