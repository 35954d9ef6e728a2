//! The keys and bytes of pages. All numbers are little-endian.

use std::collections::BTreeMap;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Damaged, Manifest, SEGMENT_DOCUMENTS, Segment};
use crate::index::Details;
use crate::index::outline::{DocumentInfo, Shape};
use crate::index::postings::{Positions, Posting};
use crate::store::Page;
use crate::text::Term;

/// Rises when words are split, stemmed or laid out otherwise. It seeds the manifest's checksum.
const VERSION: u64 = 1;
/// The key of the [`Manifest`].
pub(crate) const MANIFEST: u64 = 0;
/// The keys up to this one are those of the [`Manifest`] and of every [`OutlinePage`].
pub(crate) const LAST_OUTLINE: u64 = Key::Days.of(0) - 1;
/// No page has a higher key.
pub(crate) const LAST_PAGE: u64 = i64::MAX.cast_unsigned();
/// How many documents share a page of details. A search needs those of a few, anywhere.
pub(super) const BLOCK: usize = 32;
/// A segment's terms are spread over this many pages, and so are the stems of the whole index.
const BUCKETS: u64 = 1_024;

/// What a page holds. With a segment it makes a key, so that a term's pages are one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// An [`OutlinePage`].
    Outline,
    /// Each document's day.
    Days,
    /// The first key of each block of details.
    Blocks,
    /// The [`Details`] of the block with this number in its segment.
    Details(usize),
    /// [`Records`] of the lists of this term and of others, each named by [`List::name`].
    Term(Term),
    /// [`Records`] of the stems with this edge and with others, each with a [`Stem`]. Its segment is 0.
    Stems(Edge),
}

/// A stem's start (0) or end (1), and the digest of those letters.
pub(super) type Edge = (u8, u16);

impl Key {
    pub(super) const fn of(self, segment: usize) -> u64 {
        let segment = segment as u64;
        let (kind, high, low) = match self {
            Self::Outline => (1, 0, segment),
            Self::Days => (2, 0, segment),
            Self::Blocks => (3, 0, segment),
            Self::Details(block) => {
                (4, 0, segment * (SEGMENT_DOCUMENTS / BLOCK as u64) + block as u64)
            }
            Self::Term(term) => (5, term % BUCKETS, segment),
            Self::Stems((_, digest)) => (6, digest as u64 % BUCKETS, segment),
        };
        kind << 56 | high << 40 | low
    }
}

/// The lists that a term has. They are the fields of [`TermLists`](crate::index::TermLists).
#[derive(Clone, Copy, Debug)]
pub(super) enum List {
    Postings,
    Positions,
    Spoken,
}

impl List {
    pub(super) fn name(self, term: Term) -> [u8; 9] {
        let mut name = [self as u8; 9];
        name[..8].copy_from_slice(&term.to_le_bytes());
        name
    }
}

/// A value that always takes the same number of bytes.
pub(super) trait Fixed: Sized {
    const BYTES: usize;

    fn write(&self, bytes: &mut Vec<u8>);

    /// There are as many bytes as it needs.
    fn read(bytes: &[u8]) -> Self;
}

/// Implements [`Fixed`] for a number, or for a struct by its fields in order.
macro_rules! fixed {
    ($($number:ty),*) => {$(
        impl Fixed for $number {
            const BYTES: usize = size_of::<Self>();

            fn write(&self, bytes: &mut Vec<u8>) {
                bytes.extend(self.to_le_bytes());
            }

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                bytes.first_chunk().copied().map_or(0, Self::from_le_bytes)
            }
        }
    )*};
    ($name:ident: $($field:tt $kind:ty),*) => {
        impl Fixed for $name {
            const BYTES: usize = 0 $(+ <$kind>::BYTES)*;

            fn write(&self, bytes: &mut Vec<u8>) {
                $(self.$field.write(bytes);)*
            }

            #[inline]
            fn read(mut bytes: &[u8]) -> Self {
                Self { $($field: take(&mut bytes).unwrap_or_default()),* }
            }
        }
    };
}

fixed!(u16, u32, i32, u64, i64);
fixed!(Shape: 0 u16);
fixed!(Run: thread u16, documents u16);
fixed!(Posting: 0 u32);
fixed!(Positions: slot u32, windows u32);
fixed!(Details: key u64, at i64, text u64, checksum u32);
fixed!(Segment: first_key u64, end u64, changed u64);
fixed!(Stem: start u16, end u16, segments u32);

/// A stem's edges, and how many segments have it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stem {
    pub(super) start: u16,
    pub(super) end: u16,
    pub(super) segments: u32,
}

pub(super) fn encode<T: Fixed>(items: &[T]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(items.len() * T::BYTES);
    items.iter().for_each(|item| item.write(&mut bytes));
    bytes
}

pub(super) fn decode<T: Fixed>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> {
    bytes.chunks_exact(T::BYTES).map(T::read)
}

#[inline]
fn take<T: Fixed>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..T::BYTES).map(T::read)
}

fn encode_counted<T: Fixed>(items: &[T]) -> Vec<u8> {
    [encode(&[items.len() as u32]), encode(items)].concat()
}

/// Takes as many items of this size as the number before them says.
fn take_counted<'a>(bytes: &mut &'a [u8], size: usize) -> Result<&'a [u8], Damaged> {
    let count: u32 = take(bytes).ok_or(Damaged)?;
    bytes.split_off(..size.saturating_mul(count as usize)).ok_or(Damaged)
}

impl Manifest {
    /// It begins with a checksum, since a wrong manifest would have removals pass the index by.
    pub(crate) fn decode(pages: &[Page]) -> Result<Self, Damaged> {
        let Some(page) = pages.first().filter(|page| page.key == MANIFEST) else {
            return Ok(Self::default());
        };
        let mut bytes = &page.data[..];
        let checksum: u64 = take(&mut bytes).ok_or(Damaged)?;
        let fits = |version| checksum == xxh3_64_with_seed(bytes, version);
        let version = (0..=VERSION).rfind(|version| fits(*version)).ok_or(Damaged)?;
        let mut number = || take::<u64>(&mut bytes).ok_or(Damaged);
        let revision = number()?;
        if version < VERSION {
            return Ok(Self { revision, is_outdated: true, ..Self::default() });
        }
        Ok(Self {
            revision,
            is_outdated: false,
            origin: number()?,
            last_key: number()?,
            count: number()?,
            last_at: number()?.cast_signed(),
            last_bytes: number()?,
            segments: decode(bytes).collect(),
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let Self { revision, origin, last_key, count, last_at, last_bytes, ref segments, .. } =
            *self;
        let numbers = [revision, origin, last_key, count, last_at.cast_unsigned(), last_bytes];
        let bytes = [encode(&numbers), encode(segments)].concat();
        [encode(&[xxh3_64_with_seed(&bytes, VERSION)]), bytes].concat()
    }
}

/// Documents in a row that are in one thread. A segment's threads count from 1, and 0 is none.
#[derive(Clone, Copy, Debug)]
struct Run {
    thread: u16,
    documents: u16,
}

/// The digests of a segment's threads, its [`Run`]s, and then each document's [`Shape`].
pub(in crate::index) struct OutlinePage<'a> {
    pub(in crate::index) threads: Vec<Term>,
    runs: &'a [u8],
    shapes: &'a [u8],
}

impl<'a> OutlinePage<'a> {
    pub(super) fn decode(mut bytes: &'a [u8]) -> Result<Self, Damaged> {
        let threads = Vec::from_iter(decode(take_counted(&mut bytes, Term::BYTES)?));
        let runs = take_counted(&mut bytes, Run::BYTES)?;
        let page = Self { threads, runs, shapes: bytes };
        let documents: usize = decode(runs).map(|run: Run| usize::from(run.documents)).sum();
        let has_threads =
            decode(runs).all(|run: Run| usize::from(run.thread) <= page.threads.len());
        if has_threads && documents == page.len() { Ok(page) } else { Err(Damaged) }
    }

    pub(super) fn len(&self) -> usize {
        self.shapes.len() / Shape::BYTES
    }

    pub(in crate::index) fn shapes(&self, places: Range<usize>) -> impl Iterator<Item = Shape> {
        decode(&self.shapes[places.start * Shape::BYTES..places.end * Shape::BYTES])
    }

    /// The thread of each run, and how many of these documents it has, if any.
    pub(in crate::index) fn runs(
        &self,
        places: Range<usize>,
    ) -> impl Iterator<Item = (usize, usize)> {
        let mut end = 0;
        decode(self.runs).filter_map(move |Run { thread, documents }| {
            let start = end;
            end += usize::from(documents);
            let count = (start.max(places.start)..end.min(places.end)).len();
            (count > 0).then_some((thread.into(), count))
        })
    }

    pub(super) fn infos(&self) -> Vec<DocumentInfo> {
        let thread = |number: usize| self.threads.get(number.checked_sub(1)?).copied();
        let (mut infos, mut shapes) = (Vec::with_capacity(self.len()), self.shapes(0..self.len()));
        for (number, count) in self.runs(0..self.len()) {
            let thread = thread(number);
            infos.extend(shapes.by_ref().take(count).map(|shape| DocumentInfo { shape, thread }));
        }
        infos
    }

    pub(super) fn encode(infos: &[DocumentInfo]) -> Vec<u8> {
        let runs = Vec::from_iter(infos.chunk_by(|left, right| left.thread == right.thread));
        let mut threads = Vec::from_iter(runs.iter().filter_map(|run| run[0].thread));
        threads.sort_unstable();
        threads.dedup();
        let number = |thread| threads.partition_point(|other| *other <= thread) as u16;
        let runs = Vec::from_iter(runs.into_iter().map(|run| Run {
            thread: run[0].thread.map_or(0, number),
            documents: run.len() as u16,
        }));
        let shapes = Vec::from_iter(infos.iter().map(|info| info.shape));
        [encode_counted(&threads), encode_counted(&runs), encode(&shapes)].concat()
    }
}

/// Values by name. In a page, a name follows its length in one byte, and a value its length in four.
#[derive(Debug, Default)]
pub(super) struct Records(pub(super) BTreeMap<Vec<u8>, Vec<u8>>);

impl Records {
    pub(super) fn each<'a>(
        mut bytes: &'a [u8],
        mut visit: impl FnMut(&'a [u8], &'a [u8]),
    ) -> Result<(), Damaged> {
        while let Some(length) = bytes.split_off_first() {
            let name = bytes.split_off(..usize::from(*length)).ok_or(Damaged)?;
            visit(name, take_counted(&mut bytes, 1)?);
        }
        Ok(())
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut records = BTreeMap::new();
        Self::each(bytes, |name, value| drop(records.insert(name.to_vec(), value.to_vec())))?;
        Ok(Self(records))
    }

    /// A record with an empty value leaves no trace.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (name, value) in self.0.iter().filter(|(_, value)| !value.is_empty()) {
            bytes.push(name.len() as u8);
            bytes.extend(name);
            (value.len() as u32).write(&mut bytes);
            bytes.extend(value);
        }
        bytes
    }
}
