//! What a process has read of a stored index.
//!
//! A page may be newer than the root that it is read under. It then lacks documents that were
//! removed since, which the search notices at its end, and has later ones, which are left out here.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::format::{BLOCK, Edge, Fixed, Key, List, Records, Stem, decode};
use super::{Damaged, Root, page, ranges};
use crate::index::{Details, Found, NO_DAY, Occurrences, table_bytes, vec_bytes};
use crate::store::Page;
use crate::text::Term;

/// What is fetched as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Term(Term),
    Stems(Edge),
    Days,
    Details { span: usize, block: usize },
}

/// A value that was whole at a revision.
#[derive(Debug, Default)]
struct Dated<T> {
    value: T,
    revision: u64,
}

#[derive(Debug, Default)]
pub(in crate::index) struct Fetched {
    terms: HashMap<Term, Dated<Found>>,
    /// Each stem is followed by a space.
    stems: HashMap<Edge, String>,
    /// From slot 1 on.
    days: Dated<Vec<i32>>,
    /// By span and block. Those of a removed document are never asked for.
    details: HashMap<(usize, usize), Vec<Details>>,
    heap_bytes: usize,
}

impl Fetched {
    pub(in crate::index) fn term(&self, root: &Root, term: Term) -> Option<Found> {
        match self.terms.get(&term) {
            Some(found) => (found.revision == root.revision).then(|| found.value.clone()),
            None => root.spans.is_empty().then(Found::default),
        }
    }

    pub(in crate::index) fn stems(&self, root: &Root, edge: Edge) -> Option<&str> {
        self.stems.get(&edge).map(String::as_str).or(root.spans.is_empty().then_some(""))
    }

    pub(in crate::index) fn days(&self, root: &Root) -> Option<&[i32]> {
        (self.days.revision == root.revision).then_some(&self.days.value)
    }

    pub(in crate::index) fn details(&self, root: &Root, slot: usize) -> Result<Details, Part> {
        let span = root.spans.partition_point(|span| span.end <= slot as u64);
        let offset = slot - root.slots_of(span).start;
        let (block, offset) = (offset / BLOCK, offset % BLOCK);
        let details = self.details.get(&(span, block)).and_then(|block| block.get(offset));
        details.copied().ok_or(Part::Details { span, block })
    }

    /// They belong to no span, and are the only words that are kept here.
    pub(in crate::index) fn forget_stems(&mut self) {
        let stems = std::mem::take(&mut self.stems);
        self.heap_bytes -= stems.values().map(String::capacity).sum::<usize>();
    }

    pub(in crate::index) fn pages_of(
        &self,
        root: &Root,
        parts: &[Part],
    ) -> Vec<RangeInclusive<u64>> {
        let mut keys = Vec::new();
        for part in parts {
            let changed = |key: Key, since| root.changed_since(since).map(move |span| key.of(span));
            match *part {
                Part::Term(term) => {
                    let since = self.terms.get(&term).map_or(0, |found| found.revision);
                    keys.extend(changed(Key::Term(term), since));
                }
                Part::Days => keys.extend(changed(Key::Days, self.days.revision)),
                Part::Stems(edge) => keys.push(Key::Stems(edge).of(0)),
                Part::Details { span, block } => keys.push(Key::Details(block).of(span)),
            }
        }
        ranges(keys.into_iter())
    }

    pub(in crate::index) fn keep(
        &mut self,
        root: &Root,
        part: Part,
        pages: &[Page],
    ) -> Result<(), Damaged> {
        match part {
            Part::Term(term) => self.keep_term(root, term, pages)?,
            Part::Stems(edge) if !self.stems.contains_key(&edge) => {
                let stems = stems(edge, page(pages, Key::Stems(edge).of(0)))?;
                self.heap_bytes += stems.capacity();
                self.stems.insert(edge, stems);
            }
            Part::Stems(_) => {}
            Part::Days => {
                self.days.value.resize(root.slots() - 1, NO_DAY);
                for span in root.changed_since(self.days.revision) {
                    let Range { start, end } = root.slots_of(span);
                    let stored = decode(page(pages, Key::Days.of(span)));
                    let days = self.days.value[start - 1..end - 1].iter_mut();
                    days.zip(stored).for_each(|(day, stored)| *day = stored);
                }
                self.days.revision = root.revision;
            }
            Part::Details { span, block } => {
                let details = Vec::from_iter(decode(page(pages, Key::Details(block).of(span))));
                if details.len() < BLOCK.min(root.slots_of(span).len() - block * BLOCK) {
                    return Err(Damaged);
                }
                self.heap_bytes += vec_bytes(&details);
                let old = self.details.insert((span, block), details);
                self.heap_bytes -= old.as_ref().map_or(0, vec_bytes);
            }
        }
        Ok(())
    }

    fn keep_term(&mut self, root: &Root, term: Term, pages: &[Page]) -> Result<(), Damaged> {
        let Dated { value: old, revision } = self.terms.remove(&term).unwrap_or_default();
        let heap_bytes = |Found { postings, places, spoken }: &Found| {
            size_of_val(&**postings) + size_of_val(&**places) + size_of_val(&**spoken)
        };
        self.heap_bytes -= heap_bytes(&old);
        let names = [List::Postings, List::Places, List::Spoken].map(|list| list.name(term));
        let mut changes = Vec::new();
        for span in root.changed_since(revision) {
            let mut lists = [&[][..]; 3];
            Records::each(page(pages, Key::Term(term).of(span)), |name, value| {
                if let Some(list) = names.iter().position(|wanted| wanted == name) {
                    lists[list] = value;
                }
            })?;
            changes.push((root.slots_of(span), lists));
        }
        let found = Found {
            postings: merge(&old.postings, &changes, List::Postings),
            places: merge(&old.places, &changes, List::Places),
            spoken: merge(&old.spoken, &changes, List::Spoken),
        };
        self.heap_bytes += heap_bytes(&found);
        self.terms.insert(term, Dated { value: found, revision: root.revision });
        Ok(())
    }

    pub(in crate::index) fn bytes(&self) -> usize {
        let tables =
            table_bytes(&self.terms) + table_bytes(&self.stems) + table_bytes(&self.details);
        tables + vec_bytes(&self.days.value) + self.heap_bytes
    }
}

/// The old list, with what is now stored for the slots of each span that has changed.
fn merge<T: Occurrences + Fixed>(
    mut old: &[T],
    changes: &[(Range<usize>, [&[u8]; 3])],
    list: List,
) -> Arc<[T]> {
    let stored: usize = changes.iter().map(|(_, lists)| lists[list as usize].len()).sum();
    let mut new = Vec::with_capacity(old.len() + stored / T::BYTES);
    for (slots, lists) in changes {
        new.extend_from_slice(&old[..old.partition_point(|item| item.slot() < slots.start)]);
        old = &old[old.partition_point(|item| item.slot() < slots.end)..];
        new.extend(decode::<T>(lists[list as usize]).filter(|item| slots.contains(&item.slot())));
    }
    new.extend_from_slice(old);
    if new.is_empty() { Arc::default() } else { new.into() }
}

fn stems((side, digest): Edge, page: &[u8]) -> Result<String, Damaged> {
    let mut stems = Vec::new();
    Records::each(page, |stem, value| {
        let Stem { start, end, .. } = Stem::read(value);
        if digest == if side == 0 { start } else { end } {
            stems.extend(stem.iter().chain(b" "));
        }
    })?;
    String::from_utf8(stems).map_err(|_| Damaged)
}
