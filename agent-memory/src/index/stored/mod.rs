//! The part of an index that a store keeps.
//!
//! Documents keep their slot for good, and consecutive slots form a segment. Every page but the
//! stems' belongs to one segment, so adding or removing a document rewrites a bounded number of bytes,
//! and a process that has read the index before reads again only the segments that changed.

mod edit;
mod fetched;
mod format;

use std::ops::{Range, RangeInclusive};

pub(crate) use self::edit::Edit;
pub(super) use self::fetched::Fetched;
pub(crate) use self::fetched::Part;
use self::format::{Key, OutlinePage};
pub(crate) use self::format::{LAST_OUTLINE, LAST_PAGE, MANIFEST};
use crate::Error;
use crate::store::Page;

/// A segment is closed at this many documents, or at this many bytes of text.
const SEGMENT_DOCUMENTS: u64 = 8_192;
const SEGMENT_BYTES: u64 = 2 << 20;

/// A page is not what the manifest says that it is.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "a stored search index is damaged; delete it as docs/stores.md shows, and it is made again"
)]
pub(crate) struct Damaged;

impl From<Damaged> for Error {
    fn from(damaged: Damaged) -> Self {
        Self::store(damaged)
    }
}

/// The first page, which says what the others hold. The default stands for no stored index.
#[derive(Clone, Debug, Default)]
pub(crate) struct Manifest {
    /// Rises by one with each change.
    pub(crate) revision: u64,
    /// Whether an earlier version made the index. It then counts as empty, until it is deleted.
    pub(crate) is_outdated: bool,
    /// The revision that the index began at. It is random, so that no other index has the same.
    origin: u64,
    /// The index has every document up to this key.
    pub(crate) last_key: u64,
    /// How many documents it has.
    pub(crate) count: u64,
    /// The time of the document that it was given last.
    pub(super) last_at: i64,
    /// How much text the last segment has taken.
    last_bytes: u64,
    segments: Vec<Segment>,
}

#[derive(Clone, Copy, Debug)]
struct Segment {
    first_key: u64,
    /// The slot after its last.
    end: u64,
    /// The revision at which it last changed.
    changed: u64,
}

/// How much more a segment takes. The document that exceeds `bytes` is its last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub(crate) documents: usize,
    pub(crate) bytes: usize,
}

impl Manifest {
    /// Whether this is `earlier`, or a later revision of the same index.
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        self.origin == earlier.origin && self.revision >= earlier.revision
    }

    /// Whether it would be mostly empty slots once this many more documents are removed.
    pub(crate) fn is_sparse_without(&self, documents: usize) -> bool {
        2 * self.count.saturating_sub(documents as u64) < self.slots() as u64
    }

    /// What is left of the segment that the next document goes to.
    pub(crate) fn capacity(&self) -> Capacity {
        let (documents, bytes) = self
            .open_segment()
            .map_or((0, 0), |segment| (self.slots_of(segment).len() as u64, self.last_bytes));
        Capacity {
            documents: (SEGMENT_DOCUMENTS - documents) as usize,
            bytes: (SEGMENT_BYTES - bytes) as usize,
        }
    }

    /// The keys of the pages that [`Index::advance`](super::Index::advance) needs.
    pub(crate) fn outlines_since(&self, revision: u64) -> Vec<RangeInclusive<u64>> {
        ranges(self.changed_since(revision).map(|segment| Key::Outline.of(segment)))
    }

    /// The slots and the outline of each segment that has changed.
    pub(super) fn changed_outlines<'a>(
        &self,
        revision: u64,
        pages: &'a [Page],
    ) -> Result<Vec<(Range<usize>, OutlinePage<'a>)>, Damaged> {
        let outline = |segment| {
            let slots = self.slots_of(segment);
            let page = OutlinePage::decode(page(pages, Key::Outline.of(segment)))?;
            if page.len() < slots.len() { Err(Damaged) } else { Ok((slots, page)) }
        };
        self.changed_since(revision).map(outline).collect()
    }

    /// The slot after the last.
    pub(super) fn slots(&self) -> usize {
        self.segments.last().map_or(1, |segment| segment.end as usize)
    }

    fn slots_of(&self, segment: usize) -> Range<usize> {
        let start = segment.checked_sub(1).map_or(1, |before| self.segments[before].end);
        start as usize..self.segments[segment].end as usize
    }

    fn changed_since(&self, revision: u64) -> impl Iterator<Item = usize> {
        (0..self.segments.len()).filter(move |segment| self.segments[*segment].changed > revision)
    }

    fn open_segment(&self) -> Option<usize> {
        let last = self.segments.len().checked_sub(1)?;
        let documents = self.slots_of(last).len() as u64;
        (documents < SEGMENT_DOCUMENTS && self.last_bytes < SEGMENT_BYTES).then_some(last)
    }
}

/// The data of one of these pages, which are in order. A page that is not there is empty.
fn page(pages: &[Page], key: u64) -> &[u8] {
    pages.binary_search_by_key(&key, |page| page.key).map_or(&[], |found| &pages[found].data)
}

/// These keys in order, each once, and in as few ranges as they allow.
fn ranges(keys: impl Iterator<Item = u64>) -> Vec<RangeInclusive<u64>> {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys.chunk_by(|left, right| right - left <= 1).map(|run| run[0]..=run[run.len() - 1]).collect()
}
