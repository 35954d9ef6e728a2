//! The keys and bytes of pages. All numbers are little-endian.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::{Damaged, Root, SPAN_DOCUMENTS, Span};
use crate::index::outline::{Shape, Traits};
use crate::index::postings::{Places, Posting};
use crate::index::{Details, MAX_LENGTH};
use crate::text::Term;

/// The key of the [`Root`].
pub(crate) const ROOT: u64 = 0;
/// How many documents share a page of details. A search needs those of a few, anywhere.
pub(super) const BLOCK: usize = 32;
/// A span's terms are spread over this many pages, and so are the stems of the whole index.
const BUCKETS: u64 = 1_024;

/// What a page holds. With a span it makes a key, so that a term's pages are one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// An [`OutlinePage`].
    Outline,
    /// Each document's day.
    Days,
    /// The first key of each block of details.
    Blocks,
    /// The [`Details`] of the block with this number in its span.
    Details(usize),
    /// [`Records`] of the lists of this term and of others, each named by [`List::name`].
    Term(Term),
    /// [`Records`] of the stems with this edge and with others, each with a [`Stem`]. Its span is 0.
    Stems(Edge),
}

/// A stem's start (0) or end (1), and the digest of those letters.
pub(super) type Edge = (u8, u16);

impl Key {
    pub(super) fn of(self, span: usize) -> u64 {
        let span = span as u64;
        let (kind, high, low) = match self {
            Self::Outline => (1, 0, span),
            Self::Days => (2, 0, span),
            Self::Blocks => (3, 0, span),
            Self::Details(block) => (4, 0, span * (SPAN_DOCUMENTS / BLOCK as u64) + block as u64),
            Self::Term(term) => (5, term % BUCKETS, span),
            Self::Stems((_, digest)) => (6, u64::from(digest) % BUCKETS, span),
        };
        kind << 56 | high << 40 | low
    }
}

/// The lists that a term has. They are the fields of [`Found`](crate::index::Found).
#[derive(Clone, Copy, Debug)]
pub(super) enum List {
    Postings,
    Places,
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
fixed!(Posting: 0 u32);
fixed!(Places: slot u32, windows u32);
fixed!(Details: key u64, at i64, text u64, checksum u32);
fixed!(Span: first_key u64, end u64, changed u64);
fixed!(Stem: start u16, end u16, spans u32);

/// A stem's edges, and how many spans have it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stem {
    pub(super) start: u16,
    pub(super) end: u16,
    pub(super) spans: u32,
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

/// Takes as many items of this size as the number before them says.
fn take_counted<'a>(bytes: &mut &'a [u8], size: usize) -> Result<&'a [u8], Damaged> {
    let count: u32 = take(bytes).ok_or(Damaged)?;
    bytes.split_off(..size.saturating_mul(count as usize)).ok_or(Damaged)
}

impl Root {
    /// It begins with a checksum, since a wrong root would have removals pass the index by.
    pub(crate) fn decode(mut bytes: &[u8]) -> Result<Self, Damaged> {
        if take(&mut bytes) != Some(xxh3_64(bytes)) {
            return Err(Damaged);
        }
        let mut number = || take::<u64>(&mut bytes).ok_or(Damaged);
        Ok(Self {
            revision: number()?,
            origin: number()?,
            last_key: number()?,
            count: number()?,
            last_at: number()?.cast_signed(),
            last_bytes: number()?,
            spans: decode(bytes).collect(),
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let Self { revision, origin, last_key, count, last_at, last_bytes, ref spans } = *self;
        let numbers = [revision, origin, last_key, count, last_at.cast_unsigned(), last_bytes];
        let bytes = [encode(&numbers), encode(spans)].concat();
        [encode(&[xxh3_64(&bytes)]), bytes].concat()
    }
}

/// The digests of a span's threads, and then four bytes for each of its documents.
pub(in crate::index) struct OutlinePage<'a> {
    pub(in crate::index) threads: Vec<Term>,
    documents: &'a [u8],
}

const THREAD_SHIFT: u32 = Traits::BITS + MAX_LENGTH.count_ones();

impl<'a> OutlinePage<'a> {
    pub(super) fn decode(mut bytes: &'a [u8]) -> Result<Self, Damaged> {
        let threads = decode(take_counted(&mut bytes, Term::BYTES)?).collect();
        Ok(Self { threads, documents: bytes })
    }

    /// The length, traits and thread of each. Threads count from 1, and 0 is none.
    pub(in crate::index) fn documents(
        &self,
    ) -> impl ExactSizeIterator<Item = (u16, Traits, usize)> {
        decode(self.documents).map(|packed: u32| {
            let length = (packed >> Traits::BITS) as u16 & MAX_LENGTH;
            (length, Traits::unpack(packed), (packed >> THREAD_SHIFT) as usize)
        })
    }

    pub(super) fn shapes(&self) -> Vec<Shape> {
        let thread = |number: usize| self.threads.get(number.checked_sub(1)?).copied();
        let shape = |(length, traits, number)| Shape { length, traits, thread: thread(number) };
        self.documents().map(shape).collect()
    }

    pub(super) fn encode(shapes: &[Shape]) -> Vec<u8> {
        let mut threads = Vec::from_iter(shapes.iter().filter_map(|shape| shape.thread));
        threads.dedup();
        threads.sort_unstable();
        threads.dedup();
        let pack = |&Shape { length, traits, thread }: &Shape| {
            let number =
                thread.map_or(0, |thread| threads.partition_point(|other| *other <= thread));
            (number as u32) << THREAD_SHIFT
                | u32::from(length) << Traits::BITS
                | u32::from(traits.0)
        };
        let documents = Vec::from_iter(shapes.iter().map(pack));
        [encode(&[threads.len() as u32]), encode(&threads), encode(&documents)].concat()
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
