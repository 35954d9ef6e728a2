//! Reads indexes without I/O. Where a stored part has not been fetched, it notes that and goes on,
//! so that one trip to the store can bring all that a step of a search lacks.

use std::ops::RangeInclusive;
use std::sync::Arc;

use agent_core::sync::lock;

use super::stored::{Damaged, Part};
use super::{Details, Index, Occurrences, TermLists};
use crate::store::Page;
use crate::text::Term;
use crate::text::forms::Affixes;

/// For each index, the parts to fetch before the step is tried again.
#[derive(Debug)]
pub(crate) struct Missing(pub(crate) Vec<Vec<Part>>);

/// The day of each document of an index from slot 1 on, or [`i32::MIN`] if it has none.
#[derive(Debug)]
pub(crate) struct Days {
    pub(crate) stored: Arc<Vec<i32>>,
    pub(crate) tail: Vec<i32>,
}

impl Days {
    pub(crate) fn of(&self, slot: usize) -> i32 {
        *self.stored.get(slot - 1).unwrap_or_else(|| &self.tail[slot - 1 - self.stored.len()])
    }

    pub(crate) fn latest(&self) -> Option<i32> {
        self.stored.iter().chain(&self.tail).max().copied()
    }
}

pub(crate) struct Lookup<'a> {
    pub(crate) indexes: &'a [&'a Index],
    missing: Vec<Vec<Part>>,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(indexes: &'a [&'a Index]) -> Self {
        Self { indexes, missing: vec![Vec::new(); indexes.len()] }
    }

    /// The result, unless it was made without something.
    pub(crate) fn finish<T>(self, result: T) -> Result<T, Missing> {
        if self.missing.iter().all(Vec::is_empty) { Ok(result) } else { Err(Missing(self.missing)) }
    }

    /// Where a term occurs in each index, or `None` if that is not known yet.
    pub(crate) fn term(&mut self, term: Term) -> Option<Vec<TermLists>> {
        let in_index = |(index, missing): (&&Index, &mut Vec<Part>)| {
            let Some(mut found) = lock(&index.fetched).term(&index.manifest, term) else {
                missing.push(Part::Term(term));
                return None;
            };
            index.extend_live(&mut found.postings, index.tail.postings.get(term));
            index.extend_live(&mut found.places, index.tail.places.get(term));
            index.extend_live(&mut found.spoken, index.tail.spoken.get(term));
            Some(found)
        };
        let found = Vec::from_iter(self.indexes.iter().zip(&mut self.missing).map(in_index));
        found.into_iter().collect()
    }

    /// Visits each stem that shares an edge with one of `wanted`, with the place of that one. A
    /// stem may come more than once.
    pub(crate) fn stems(&mut self, wanted: &[Option<Affixes>], mut visit: impl FnMut(usize, &str)) {
        for (index, missing) in self.indexes.iter().zip(&mut self.missing) {
            index.tail.vocabulary.find(wanted, &mut visit);
            let fetched = lock(&index.fetched);
            for (place, edges) in wanted.iter().enumerate() {
                for edge in edges.iter().flat_map(|edges| [0, 1].into_iter().zip(*edges)) {
                    match fetched.stems(&index.manifest, edge) {
                        Some(stems) => {
                            stems.split_terminator(' ').for_each(|stem| visit(place, stem))
                        }
                        None => missing.push(Part::Stems(edge)),
                    }
                }
            }
        }
    }

    pub(crate) fn days(&mut self) -> Vec<Days> {
        let in_index = |(index, missing): (&&Index, &mut Vec<Part>)| {
            let stored = lock(&index.fetched).days(&index.manifest);
            missing.extend(stored.is_none().then_some(Part::Days));
            Days { stored: stored.unwrap_or_default(), tail: index.tail.days.clone() }
        };
        self.indexes.iter().zip(&mut self.missing).map(in_index).collect()
    }

    /// The details of these slots of one index.
    pub(crate) fn details(
        &mut self,
        index: usize,
        slots: impl Iterator<Item = usize>,
    ) -> Vec<Details> {
        let (Index { tail, manifest, fetched, .. }, missing) =
            (self.indexes[index], &mut self.missing[index]);
        let fetched = lock(fetched);
        let details = |slot: usize| match slot.checked_sub(tail.first) {
            Some(in_tail) => tail.details[in_tail],
            None => fetched.details(manifest, slot).unwrap_or_else(|part| {
                missing.extend(Some(part).filter(|part| missing.last() != Some(part)));
                Details::default()
            }),
        };
        slots.map(details).collect()
    }
}

impl Index {
    /// The keys of the pages that hold these parts, in order.
    pub(crate) fn pages_of(&self, parts: &[Part]) -> Vec<RangeInclusive<u64>> {
        lock(&self.fetched).pages_of(&self.manifest, parts)
    }

    /// Keeps these parts of the pages that [`Self::pages_of`] named.
    pub(crate) fn keep(&self, parts: &[Part], pages: &[Page]) -> Result<(), Damaged> {
        parts.iter().try_for_each(|part| lock(&self.fetched).keep(&self.manifest, *part, pages))
    }

    fn extend_live<T: Occurrences>(&self, list: &mut Arc<Vec<T>>, of_tail: &[T]) {
        if !of_tail.is_empty() {
            let mut all = Vec::with_capacity(list.len() + of_tail.len());
            all.extend_from_slice(list);
            all.extend(of_tail.iter().filter(|item| self.outline.is_live(item.slot())));
            *list = Arc::new(all);
        }
    }
}
