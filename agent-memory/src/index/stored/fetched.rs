//! What a process has read of a stored index.
//!
//! A page may be newer than the manifest that it is read under. It then lacks documents that were
//! removed since, which the search notices at its end, and has later ones, which are left out here.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::format::{BLOCK, Edge, Fixed, Key, List, Records, Stem, decode};
use super::{Damaged, Manifest, page, ranges};
use crate::index::{Details, NO_DAY, Occurrences, TermLists, table_bytes, vec_bytes};
use crate::store::Page;
use crate::text::Term;

/// A unit of the index that is fetched and cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Term(Term),
    Stems(Edge),
    Days,
    Details { segment: usize, block: usize },
}

/// A value that was whole at a revision.
#[derive(Debug, Default)]
struct Versioned<T> {
    value: T,
    revision: u64,
}

#[derive(Debug, Default)]
pub(in crate::index) struct Fetched {
    terms: HashMap<Term, Versioned<TermLists>>,
    /// Each stem is followed by a space.
    stems: HashMap<Edge, String>,
    /// From slot 1 on.
    days: Versioned<Arc<Vec<i32>>>,
    /// By segment and block. Those of a removed document are never asked for.
    details: HashMap<(usize, usize), Vec<Details>>,
    heap_bytes: usize,
}

impl Fetched {
    pub(in crate::index) fn term(&self, manifest: &Manifest, term: Term) -> Option<TermLists> {
        match self.terms.get(&term) {
            Some(found) => (found.revision == manifest.revision).then(|| found.value.clone()),
            None => manifest.segments.is_empty().then(TermLists::default),
        }
    }

    pub(in crate::index) fn stems(&self, manifest: &Manifest, edge: Edge) -> Option<&str> {
        self.stems.get(&edge).map(String::as_str).or(manifest.segments.is_empty().then_some(""))
    }

    pub(in crate::index) fn days(&self, manifest: &Manifest) -> Option<Arc<Vec<i32>>> {
        (self.days.revision == manifest.revision).then(|| Arc::clone(&self.days.value))
    }

    pub(in crate::index) fn details(
        &self,
        manifest: &Manifest,
        slot: usize,
    ) -> Result<Details, Part> {
        let segment = manifest.segments.partition_point(|segment| segment.end <= slot as u64);
        let offset = slot - manifest.slots_of(segment).start;
        let (block, offset) = (offset / BLOCK, offset % BLOCK);
        let details = self.details.get(&(segment, block)).and_then(|block| block.get(offset));
        details.copied().ok_or(Part::Details { segment, block })
    }

    /// Stems belong to no segment, so any change may outdate them, and they may spell erased words.
    pub(in crate::index) fn forget_stems(&mut self) {
        let stems = std::mem::take(&mut self.stems);
        self.heap_bytes -= stems.values().map(String::capacity).sum::<usize>();
    }

    pub(in crate::index) fn pages_of(
        &self,
        manifest: &Manifest,
        parts: &[Part],
    ) -> Vec<RangeInclusive<u64>> {
        let mut keys = Vec::new();
        for part in parts {
            let changed =
                |key: Key, since| manifest.changed_since(since).map(move |segment| key.of(segment));
            match *part {
                Part::Term(term) => {
                    let since = self.terms.get(&term).map_or(0, |found| found.revision);
                    keys.extend(changed(Key::Term(term), since));
                }
                Part::Days => keys.extend(changed(Key::Days, self.days.revision)),
                Part::Stems(edge) => keys.push(Key::Stems(edge).of(0)),
                Part::Details { segment, block } => keys.push(Key::Details(block).of(segment)),
            }
        }
        ranges(keys.into_iter())
    }

    pub(in crate::index) fn keep(
        &mut self,
        manifest: &Manifest,
        part: Part,
        pages: &[Page],
    ) -> Result<(), Damaged> {
        match part {
            Part::Term(term) => self.keep_term(manifest, term, pages)?,
            Part::Stems(edge) if !self.stems.contains_key(&edge) => {
                let stems = stems(edge, page(pages, Key::Stems(edge).of(0)))?;
                self.heap_bytes += stems.capacity();
                self.stems.insert(edge, stems);
            }
            Part::Stems(_) => {}
            Part::Days => {
                let all = Arc::make_mut(&mut self.days.value);
                all.resize(manifest.slots() - 1, NO_DAY);
                for segment in manifest.changed_since(self.days.revision) {
                    let Range { start, end } = manifest.slots_of(segment);
                    let stored = decode(page(pages, Key::Days.of(segment)));
                    let days = all[start - 1..end - 1].iter_mut();
                    days.zip(stored).for_each(|(day, stored)| *day = stored);
                }
                self.days.revision = manifest.revision;
            }
            Part::Details { segment, block } => {
                let details = Vec::from_iter(decode(page(pages, Key::Details(block).of(segment))));
                if details.len() < BLOCK.min(manifest.slots_of(segment).len() - block * BLOCK) {
                    return Err(Damaged);
                }
                self.heap_bytes += vec_bytes(&details);
                let old = self.details.insert((segment, block), details);
                self.heap_bytes -= old.as_ref().map_or(0, vec_bytes);
            }
        }
        Ok(())
    }

    fn keep_term(
        &mut self,
        manifest: &Manifest,
        term: Term,
        pages: &[Page],
    ) -> Result<(), Damaged> {
        let Versioned { value: old, revision } = self.terms.remove(&term).unwrap_or_default();
        let heap_bytes = |TermLists { postings, places, spoken }: &TermLists| {
            vec_bytes(postings) + vec_bytes(places) + vec_bytes(spoken)
        };
        self.heap_bytes -= heap_bytes(&old);
        let names = [List::Postings, List::Positions, List::Spoken].map(|list| list.name(term));
        let mut changes = Vec::new();
        for segment in manifest.changed_since(revision) {
            let mut lists = [&[][..]; 3];
            Records::each(page(pages, Key::Term(term).of(segment)), |name, value| {
                if let Some(list) = names.iter().position(|wanted| wanted == name) {
                    lists[list] = value;
                }
            })?;
            changes.push((manifest.slots_of(segment), lists));
        }
        let found = TermLists {
            postings: merge(&old.postings, &changes, List::Postings),
            places: merge(&old.places, &changes, List::Positions),
            spoken: merge(&old.spoken, &changes, List::Spoken),
        };
        self.heap_bytes += heap_bytes(&found);
        self.terms.insert(term, Versioned { value: found, revision: manifest.revision });
        Ok(())
    }

    pub(in crate::index) fn bytes(&self) -> usize {
        let tables =
            table_bytes(&self.terms) + table_bytes(&self.stems) + table_bytes(&self.details);
        // Even an empty list is a `Vec` behind two reference counts.
        let lists = self.terms.len() * 3 * size_of::<(Vec<u8>, [usize; 2])>();
        tables + lists + vec_bytes(&self.days.value) + self.heap_bytes
    }
}

/// The old list, with what is now stored for the slots of each segment that has changed.
fn merge<T: Occurrences + Fixed>(
    mut old: &[T],
    changes: &[(Range<usize>, [&[u8]; 3])],
    list: List,
) -> Arc<Vec<T>> {
    let stored: usize = changes.iter().map(|(_, lists)| lists[list as usize].len()).sum();
    let mut new = Vec::with_capacity(old.len() + stored / T::BYTES);
    for (slots, lists) in changes {
        new.extend_from_slice(&old[..old.partition_point(|item| item.slot() < slots.start)]);
        old = &old[old.partition_point(|item| item.slot() < slots.end)..];
        new.extend(decode::<T>(lists[list as usize]).filter(|item| slots.contains(&item.slot())));
    }
    new.extend_from_slice(old);
    new.shrink_to_fit();
    Arc::new(new)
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
