//! For each term, the documents that hold it.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{Slot, table_bytes};
use crate::text::Term;

/// BM25 can hardly tell 31 occurrences from more.
const COUNT_BITS: u32 = 5;
const MAX_COUNT: u32 = (1 << COUNT_BITS) - 1;

pub(crate) const MAX_DOCUMENTS: usize = (1 << (u32::BITS - COUNT_BITS)) - 1;

/// A document, and how often it holds a term.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Posting(u32);

impl Posting {
    pub(crate) fn slot(self) -> usize {
        (self.0 >> COUNT_BITS) as usize
    }

    pub(crate) fn count(self) -> u32 {
        self.0 & MAX_COUNT
    }
}

#[derive(Debug, Default)]
struct List {
    /// Most terms are rare, and a list of up to four needs no allocation.
    postings: SmallVec<[Posting; 4]>,
    /// The last slot added, kept here because reading it from the list would miss the cache.
    newest: Slot,
}

impl List {
    fn heap_bytes(&self) -> usize {
        usize::from(self.postings.spilled()) * self.postings.capacity() * size_of::<Posting>()
    }
}

#[derive(Debug, Default)]
pub(super) struct Postings {
    lists: HashMap<Term, List>,
    list_bytes: usize,
}

impl Postings {
    /// Counts one occurrence in the newest document.
    #[inline]
    pub(super) fn add(&mut self, term: Term, slot: Slot) {
        let first = Posting(slot << COUNT_BITS | 1);
        let Some(list) = self.lists.get_mut(&term) else {
            self.lists.insert(term, List { postings: smallvec![first], newest: slot });
            return;
        };
        if std::mem::replace(&mut list.newest, slot) == slot
            && let Some(last) = list.postings.last_mut()
        {
            last.0 += u32::from(last.count() < MAX_COUNT);
            return;
        }
        if list.postings.len() == list.postings.capacity() {
            self.list_bytes -= list.heap_bytes();
            list.postings.reserve(1);
            self.list_bytes += list.heap_bytes();
        }
        list.postings.push(first);
    }

    pub(super) fn get(&self, term: Term) -> &[Posting] {
        self.lists.get(&term).map_or(&[], |list| &list.postings)
    }

    /// Drops the documents that `keep` refuses, all of which lie in `slots`.
    pub(super) fn retain(&mut self, slots: RangeInclusive<usize>, keep: impl Fn(usize) -> bool) {
        self.lists.retain(|_, list| {
            let start = list.postings.partition_point(|posting| posting.slot() < *slots.start());
            if list.postings.get(start).is_some_and(|posting| slots.contains(&posting.slot())) {
                list.postings
                    .retain(|posting| !slots.contains(&posting.slot()) || keep(posting.slot()));
            }
            if list.postings.is_empty() {
                self.list_bytes -= list.heap_bytes();
            }
            !list.postings.is_empty()
        });
    }

    pub(super) fn bytes(&self) -> usize {
        table_bytes(&self.lists) + self.list_bytes
    }
}
