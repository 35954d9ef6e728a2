//! For each term, the documents that hold it.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{Slot, table_bytes};
use crate::text::Term;

/// BM25 can hardly tell 31 occurrences from more.
const COUNT_BITS: u32 = 5;
const MAX_COUNT: u32 = (1 << COUNT_BITS) - 1;

pub(crate) const MAX_DOCUMENTS: usize = (1 << (u32::BITS - COUNT_BITS)) - 1;

/// Where a term occurs, each list in order of slot. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct TermLists {
    pub(crate) postings: Arc<Vec<Posting>>,
    /// Only of documents that are longer than a window.
    pub(crate) places: Arc<Vec<Positions>>,
    /// The documents that have it as the first or last word of their speaker's name.
    pub(crate) spoken: Arc<Vec<Posting>>,
}

/// What a list records of a term's occurrences in one document.
pub(crate) trait Occurrences: Copy {
    fn slot(self) -> usize;

    /// Takes in a further occurrence in the same document.
    fn merge(&mut self, other: Self);
}

/// A document, and how often it holds a term.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Posting(pub(super) u32);

impl Posting {
    pub(super) fn new(slot: Slot) -> Self {
        Self(slot << COUNT_BITS | 1)
    }

    pub(crate) fn count(self) -> u32 {
        self.0 & MAX_COUNT
    }
}

/// Whether a list has this document.
pub(crate) fn holds(postings: &[Posting], slot: usize) -> bool {
    postings.binary_search_by_key(&slot, |posting| posting.slot()).is_ok()
}

impl Occurrences for Posting {
    fn slot(self) -> usize {
        (self.0 >> COUNT_BITS) as usize
    }

    fn merge(&mut self, _: Self) {
        self.0 += u32::from(self.count() < MAX_COUNT);
    }
}

/// How many words are close together. Each window begins halfway through the one before.
pub(crate) const WINDOW_WORDS: usize = 32;

/// A long document, and where in it a term is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Positions {
    pub(super) slot: Slot,
    /// A bit for each window that holds the term. After the last, they begin again.
    pub(crate) windows: u32,
}

impl Positions {
    pub(super) fn new(slot: Slot, position: usize) -> Self {
        Self { slot, windows: 0b11_u32.rotate_left((position / (WINDOW_WORDS / 2)) as u32) }
    }
}

impl Occurrences for Positions {
    fn slot(self) -> usize {
        self.slot as usize
    }

    fn merge(&mut self, other: Self) {
        self.windows |= other.windows;
    }
}

#[derive(Debug)]
struct List<T> {
    /// Most terms are rare, and a short list needs no allocation.
    items: SmallVec<[T; 4]>,
    /// The last slot added, kept here because reading it from the list would miss the cache.
    newest: usize,
}

impl<T> List<T> {
    fn heap_bytes(&self) -> usize {
        usize::from(self.items.spilled()) * self.items.capacity() * size_of::<T>()
    }
}

/// A list for each term, in order of slot.
#[derive(Debug)]
pub(super) struct Lists<T> {
    lists: HashMap<Term, List<T>>,
    list_bytes: usize,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { lists: HashMap::default(), list_bytes: 0 }
    }
}

impl<T: Occurrences> Lists<T> {
    /// Records one occurrence in the newest document, and tells whether the term is new.
    #[inline]
    pub(super) fn add(&mut self, term: Term, occurrence: T) -> bool {
        let newest = occurrence.slot();
        let Some(list) = self.lists.get_mut(&term) else {
            self.lists.insert(term, List { items: smallvec![occurrence], newest });
            return true;
        };
        if std::mem::replace(&mut list.newest, newest) == newest
            && let Some(last) = list.items.last_mut()
        {
            last.merge(occurrence);
            return false;
        }
        if list.items.len() == list.items.capacity() {
            self.list_bytes -= list.heap_bytes();
            list.items.reserve(1);
            self.list_bytes += list.heap_bytes();
        }
        list.items.push(occurrence);
        false
    }

    pub(super) fn get(&self, term: Term) -> &[T] {
        self.lists.get(&term).map_or(&[], |list| &list.items)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Term, &[T])> {
        self.lists.iter().map(|(term, list)| (*term, &list.items[..]))
    }

    pub(super) fn bytes(&self) -> usize {
        table_bytes(&self.lists) + self.list_bytes
    }
}
