//! For each term, the documents that hold it.

use foldhash::HashMap;
use smallvec::SmallVec;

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

/// Most terms are rare, and a list of up to four needs no allocation.
type List = SmallVec<[Posting; 4]>;

#[derive(Debug, Default)]
pub(super) struct Postings {
    lists: HashMap<Term, List>,
    list_bytes: usize,
}

impl Postings {
    /// Counts one occurrence in the newest document.
    pub(super) fn add(&mut self, term: Term, slot: Slot) {
        let list = self.lists.entry(term).or_default();
        match list.last_mut() {
            Some(last) if last.slot() == slot as usize => {
                last.0 += u32::from(last.count() < MAX_COUNT)
            }
            _ => {
                self.list_bytes -= heap_bytes(list);
                list.push(Posting(slot << COUNT_BITS | 1));
                self.list_bytes += heap_bytes(list);
            }
        }
    }

    pub(super) fn get(&self, term: Term) -> &[Posting] {
        self.lists.get(&term).map_or(&[], |list| list)
    }

    /// Drops the documents that `keep` refuses, none of which comes before `first`.
    pub(super) fn retain_from(&mut self, first: usize, keep: impl Fn(usize) -> bool) {
        self.lists.retain(|_, list| {
            if list.last().is_some_and(|last| last.slot() >= first) {
                list.retain(|posting| posting.slot() < first || keep(posting.slot()));
            }
            if list.is_empty() {
                self.list_bytes -= heap_bytes(list);
            }
            !list.is_empty()
        });
    }

    pub(super) fn bytes(&self) -> usize {
        table_bytes(&self.lists) + self.list_bytes
    }
}

fn heap_bytes(list: &List) -> usize {
    usize::from(list.spilled()) * list.capacity() * size_of::<Posting>()
}
