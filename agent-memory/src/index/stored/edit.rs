//! Changes a stored index, without I/O. What is found in one page may lead to changes in others, so
//! an edit goes in rounds: it names the pages that it needs, and is given them.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::format::{
    BLOCK, Fixed, Key, List, MANIFEST, OutlinePage, Records, Stem, decode, encode,
};
use super::{Damaged, Manifest, Segment, page, ranges};
use crate::index::outline::DocumentInfo;
use crate::index::postings::{Lists, Positions, Posting};
use crate::index::tail::Tail;
use crate::index::{Details, Document, NO_DAY, Occurrences};
use crate::store::{IndexChange, Page};
use crate::text::{Term, Tokenizer, digest, forms};

pub(crate) struct Edit {
    manifest: Manifest,
    /// The revision that it began at.
    base: u64,
    /// The keys of the documents that it adds.
    added: Vec<u64>,
    /// What the next round does, by the key of the page.
    steps: BTreeMap<u64, Vec<Step>>,
    changed: BTreeMap<u64, Vec<u8>>,
}

enum Step {
    Append(Vec<u8>),
    AppendInfos(Vec<DocumentInfo>),
    /// Finds the block that has a document's details.
    FindBlock(Box<Removal>),
    /// Finds its slot there, and blanks them.
    FindSlot(Box<Removal>, usize),
    RemoveInfo(usize),
    RemoveDay(usize),
    Record(RecordStep),
}

/// `stem` is that of a list of postings, if its term has one.
enum RecordStep {
    Extend {
        name: [u8; 9],
        stem: Option<Box<str>>,
        items: Vec<u8>,
    },
    Remove {
        name: [u8; 9],
        stem: Option<Box<str>>,
        remove: fn(&mut Vec<u8>, usize),
        slot: usize,
    },
    /// One more segment, or one fewer, has this stem.
    Count {
        stem: Box<str>,
        edges: forms::Affixes,
        change: i32,
    },
}

/// A document to remove, with its words in an index of their own.
struct Removal {
    segment: usize,
    words: Tail,
}

impl Edit {
    fn new(mut manifest: Manifest) -> Self {
        let base = manifest.revision;
        if manifest.segments.is_empty() {
            // With room to count on, in a column that is signed.
            manifest.origin = uuid::Uuid::new_v4().as_u64_pair().1 % (1 << 62);
            (manifest.revision, manifest.last_at) = (manifest.origin, i64::MIN);
        }
        manifest.revision += 1;
        Self { manifest, base, added: Vec::new(), steps: BTreeMap::new(), changed: BTreeMap::new() }
    }

    /// Adds the documents that follow the index's last. They fit its [capacity](Manifest::capacity).
    pub(crate) fn adding(manifest: Manifest, documents: &[Document<'_>]) -> Self {
        let mut edit = Self::new(manifest);
        let Self { manifest, added, .. } = &mut edit;
        let (mut tail, mut tokenizer) =
            (Tail::new(manifest.slots(), manifest.last_at), Tokenizer::default());
        let infos = documents.iter().map(|document| tail.add(*document, &mut tokenizer)).collect();
        added.extend(documents.iter().map(|document| document.key));
        let (Some(&first_key), Some(&last_key)) = (added.first(), added.last()) else {
            return edit;
        };

        let segment = manifest.open_segment().unwrap_or_else(|| {
            manifest.segments.push(Segment { first_key, end: tail.first as u64, changed: 0 });
            manifest.last_bytes = 0;
            manifest.segments.len() - 1
        });
        let offset = manifest.slots_of(segment).len();
        manifest.segments[segment].end += documents.len() as u64;
        manifest.segments[segment].changed = manifest.revision;
        manifest.last_bytes +=
            documents.iter().map(|document| document.text.len() as u64).sum::<u64>();
        manifest.count += documents.len() as u64;
        (manifest.last_key, manifest.last_at) = (last_key, tail.last_at);

        edit.plan(Key::Outline.of(segment), Step::AppendInfos(infos));
        edit.plan(Key::Days.of(segment), Step::Append(encode(&tail.days)));
        for (offset, details) in (offset..).zip(&tail.details) {
            if offset % BLOCK == 0 {
                edit.plan(Key::Blocks.of(segment), Step::Append(encode(&[details.key])));
            }
            edit.plan(Key::Details(offset / BLOCK).of(segment), Step::Append(encode(&[*details])));
        }
        let stems = stems(&tail);
        edit.extend(segment, List::Postings, &tail.postings, &stems);
        edit.extend(segment, List::Positions, &tail.places, &HashMap::default());
        edit.extend(segment, List::Spoken, &tail.spoken, &HashMap::default());
        edit
    }

    /// Removes documents that the index has, and every word that only they have.
    pub(crate) fn removing(manifest: Manifest, documents: &[Document<'_>]) -> Self {
        let (mut edit, mut tokenizer) = (Self::new(manifest), Tokenizer::default());
        for document in documents {
            let Manifest { segments, revision, count, .. } = &mut edit.manifest;
            let segment = segments
                .partition_point(|segment| segment.first_key <= document.key)
                .saturating_sub(1);
            (segments[segment].changed, *count) = (*revision, count.saturating_sub(1));
            let mut words = Tail::new(0, 0);
            words.add(*document, &mut tokenizer);
            edit.plan(
                Key::Blocks.of(segment),
                Step::FindBlock(Box::new(Removal { segment, words })),
            );
        }
        edit
    }

    /// The pages that the next round needs, or none when the edit is done.
    pub(crate) fn wanted(&self) -> Vec<RangeInclusive<u64>> {
        ranges(self.steps.keys().copied())
    }

    /// Takes one round. It also fails if a text now splits into other words than when it was added,
    /// as after an update of Unicode, since some of those would stay behind.
    pub(crate) fn apply(&mut self, pages: &[Page]) -> Result<(), Damaged> {
        for (key, steps) in take(&mut self.steps) {
            let old = page(pages, key);
            // No page is met in two rounds.
            let new = match steps.first() {
                Some(Step::Record(_)) => self.change_records(old, steps)?,
                Some(Step::AppendInfos(_) | Step::RemoveInfo(_)) => change_outline(old, steps)?,
                _ => self.change_array(old.to_vec(), steps)?,
            };
            if new != old {
                self.changed.insert(key, new);
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> IndexChange {
        self.changed.insert(MANIFEST, self.manifest.encode());
        let pages = self.changed.into_iter().map(|(key, data)| Page { key, data }).collect();
        IndexChange { base: self.base, revision: self.manifest.revision, added: self.added, pages }
    }

    fn plan(&mut self, key: u64, step: Step) {
        self.steps.entry(key).or_default().push(step);
    }

    fn extend<T: Occurrences + Fixed>(
        &mut self,
        segment: usize,
        list: List,
        lists: &Lists<T>,
        stems: &HashMap<Term, &str>,
    ) {
        for (term, items) in lists.iter() {
            let stem = stems.get(&term).copied().map(Box::from);
            let step = RecordStep::Extend { name: list.name(term), stem, items: encode(items) };
            self.plan(Key::Term(term).of(segment), Step::Record(step));
        }
    }

    fn change_array(&mut self, mut bytes: Vec<u8>, steps: Vec<Step>) -> Result<Vec<u8>, Damaged> {
        for step in steps {
            match step {
                Step::Append(more) => bytes.extend(more),
                Step::RemoveDay(offset) => overwrite(&mut bytes, offset, NO_DAY)?,
                Step::FindBlock(removal) => {
                    let key = removal.words.details[0].key;
                    let before = decode::<u64>(&bytes).take_while(|first| *first <= key).count();
                    let block = before.checked_sub(1).ok_or(Damaged)?;
                    self.plan(
                        Key::Details(block).of(removal.segment),
                        Step::FindSlot(removal, block),
                    );
                }
                Step::FindSlot(removal, block) => {
                    let Details { key, checksum, .. } = removal.words.details[0];
                    let is_it = |found: Details| (found.key, found.checksum) == (key, checksum);
                    let place = decode(&bytes).position(is_it).ok_or(Damaged)?;
                    overwrite(&mut bytes, place, Details::default())?;
                    self.remove(&removal, block * BLOCK + place);
                }
                _ => return Err(Damaged),
            }
        }
        Ok(bytes)
    }

    /// `offset` is the document's place in its segment.
    fn remove(&mut self, &Removal { segment, ref words }: &Removal, offset: usize) {
        self.plan(Key::Outline.of(segment), Step::RemoveInfo(offset));
        self.plan(Key::Days.of(segment), Step::RemoveDay(offset));
        let (slot, stems) = (self.manifest.slots_of(segment).start + offset, stems(words));
        let mut plan = |list: List, term, stem: Option<&&str>, remove| {
            let stem = stem.copied().map(Box::from);
            let step = RecordStep::Remove { name: list.name(term), stem, remove, slot };
            self.plan(Key::Term(term).of(segment), Step::Record(step));
        };
        for (term, _) in words.postings.iter() {
            plan(List::Postings, term, stems.get(&term), remove_item::<Posting> as fn(&mut _, _));
        }
        for (term, _) in words.places.iter() {
            plan(List::Positions, term, None, remove_item::<Positions>);
        }
        for (term, _) in words.spoken.iter() {
            plan(List::Spoken, term, None, remove_item::<Posting>);
        }
    }

    fn change_records(&mut self, bytes: &[u8], steps: Vec<Step>) -> Result<Vec<u8>, Damaged> {
        let mut records = Records::decode(bytes)?;
        for step in steps {
            let Step::Record(step) = step else { return Err(Damaged) };
            match step {
                RecordStep::Extend { name, stem, items } => {
                    let list = records.0.entry(name.into()).or_default();
                    self.count(stem.filter(|_| list.is_empty()), 1);
                    list.extend(items);
                }
                RecordStep::Remove { name, stem, remove, slot } => {
                    let list = records.0.get_mut(&name[..]).ok_or(Damaged)?;
                    remove(list, slot);
                    self.count(stem.filter(|_| list.is_empty()), -1);
                }
                RecordStep::Count { stem, edges: [start, end], change } => {
                    let value = records.0.entry(stem.into_boxed_bytes().into()).or_default();
                    *value = match Stem::read(value).segments.saturating_add_signed(change) {
                        0 => Vec::new(),
                        segments => encode(&[Stem { start, end, segments }]),
                    };
                }
            }
        }
        Ok(records.encode())
    }

    fn count(&mut self, stem: Option<Box<str>>, change: i32) {
        let Some((edges, stem)) = stem.and_then(|stem| Some((forms::edges(&stem)?, stem))) else {
            return;
        };
        let [start, end] = [(0, edges[0]), (1, edges[1])].map(|edge| Key::Stems(edge).of(0));
        for key in [start].into_iter().chain((end != start).then_some(end)) {
            self.plan(key, Step::Record(RecordStep::Count { stem: stem.clone(), edges, change }));
        }
    }
}

fn stems(tail: &Tail) -> HashMap<Term, &str> {
    tail.vocabulary.stems().map(|stem| (digest(stem), stem)).collect()
}

fn change_outline(bytes: &[u8], steps: Vec<Step>) -> Result<Vec<u8>, Damaged> {
    let mut infos = if bytes.is_empty() { Vec::new() } else { OutlinePage::decode(bytes)?.infos() };
    for step in steps {
        match step {
            Step::AppendInfos(more) => infos.extend(more),
            Step::RemoveInfo(offset) => {
                let info = infos.get_mut(offset).ok_or(Damaged)?;
                *info = info.removed();
            }
            _ => return Err(Damaged),
        }
    }
    Ok(OutlinePage::encode(&infos))
}

fn overwrite<T: Fixed>(bytes: &mut [u8], place: usize, item: T) -> Result<(), Damaged> {
    bytes.chunks_exact_mut(T::BYTES).nth(place).ok_or(Damaged)?.copy_from_slice(&encode(&[item]));
    Ok(())
}

fn remove_item<T: Occurrences + Fixed>(list: &mut Vec<u8>, slot: usize) {
    let place = decode::<T>(list).position(|item| item.slot() == slot);
    if let Some(place) = place {
        list.drain(place * T::BYTES..(place + 1) * T::BYTES);
    }
}
