//! What the ranking reads for every posting: a document's length, and its place in its thread.

use foldhash::HashMap;

use super::{NOWHERE, Slot, table_bytes, vec_bytes};
use crate::text::Term;

/// What kind of text a document is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits(pub(super) u8);

impl Traits {
    pub(super) const BITS: u32 = 4;
    pub(crate) const ASKS: Self = Self(1);
    pub(crate) const ENDS_IN_QUESTION: Self = Self(2);
    pub(crate) const BY_ASSISTANT: Self = Self(4);
    /// Its time is earlier than that of the slot before. A removed document keeps this trait.
    pub(super) const GOES_BACK: Self = Self(8);

    pub(super) fn with(self, other: Self, applies: bool) -> Self {
        Self(self.0 | (other.0 * u8::from(applies)))
    }

    /// Those that a removed document keeps.
    pub(super) fn lasting(self) -> Self {
        Self(self.0 & Self::GOES_BACK.0)
    }

    /// Those in the lowest bits of a number.
    pub(super) fn unpack(packed: u32) -> Self {
        Self((packed % (1 << Self::BITS)) as u8)
    }
}

/// What an [`Outline`] is told about a document.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape {
    /// In words, and 0 for a document that was removed.
    pub(super) length: u16,
    pub(super) traits: Traits,
    pub(super) thread: Option<Term>,
}

/// The ranking's time goes to cache misses, so this stays small.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Node {
    /// The thread, above the traits.
    packed: u32,
    /// How many slots away each of the [`Outline::neighbours`] is: 0 if there is none, or [`FAR`].
    steps: [u8; 4],
}

const FAR: u8 = u8::MAX;

impl Node {
    pub(crate) fn thread(self) -> Slot {
        self.packed >> Traits::BITS
    }

    pub(crate) fn is(self, traits: Traits) -> bool {
        self.packed & u32::from(traits.0) != 0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Thread {
    pub(crate) length: u64,
    /// Its last two turns, the last first.
    end: [Slot; 2],
}

/// The numbers that BM25 needs, of documents or of threads.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) count: u64,
    pub(crate) length: u64,
}

#[derive(Debug)]
pub(crate) struct Outline {
    pub(crate) nodes: Vec<Node>,
    /// In words, and 0 only once a document is removed.
    pub(crate) lengths: Vec<u16>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) document_totals: Totals,
    pub(crate) thread_totals: Totals,
    /// How many documents are in a thread.
    pub(crate) turns: u64,
    thread_slots: HashMap<Term, Slot>,
    /// The neighbours that are [`FAR`], by slot and place.
    far: HashMap<(Slot, u8), Slot>,
    /// A bit for each slot that [goes back](Traits::GOES_BACK) in time.
    going_back: Vec<u64>,
}

impl Default for Outline {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            lengths: vec![0],
            threads: vec![Thread::default()],
            document_totals: Totals::default(),
            thread_totals: Totals::default(),
            turns: 0,
            thread_slots: HashMap::default(),
            far: HashMap::default(),
            going_back: vec![0],
        }
    }
}

impl Outline {
    /// The length of the arrays, which counts removed documents and [`NOWHERE`].
    pub(crate) fn slots(&self) -> usize {
        self.lengths.len()
    }

    pub(super) fn is_live(&self, slot: usize) -> bool {
        self.lengths[slot] > 0
    }

    /// The two documents after this one in its thread, and the two before it, the nearer first.
    /// Where there is none it gives `slot`.
    #[inline]
    pub(crate) fn neighbours(&self, node: Node, slot: usize) -> [usize; 4] {
        let [next, second_next, previous, second_previous] = node.steps.map(usize::from);
        if next.max(second_next).max(previous).max(second_previous) == usize::from(FAR) {
            return self.far_neighbours(node, slot);
        }
        [slot + next, slot + second_next, slot - previous, slot - second_previous]
    }

    #[cold]
    fn far_neighbours(&self, node: Node, slot: usize) -> [usize; 4] {
        [0, 1, 2, 3].map(|place| match (place, node.steps[usize::from(place)]) {
            (_, FAR) => self.far[&(slot as Slot, place)] as usize,
            (..2, step) => slot + usize::from(step),
            (2.., step) => slot - usize::from(step),
        })
    }

    /// The first of the slots that lead up to this one in order of time.
    pub(crate) fn in_order_since(&self, slot: usize) -> usize {
        let mut word = slot / 64;
        let mut bits = self.going_back[word] & up_to(slot);
        while bits == 0 && word > 0 {
            word -= 1;
            bits = self.going_back[word];
        }
        word * 64 + bits.checked_ilog2().unwrap_or(0) as usize
    }

    pub(super) fn thread_slot(&mut self, thread: Term) -> Slot {
        *self.thread_slots.entry(thread).or_insert_with(|| {
            self.threads.push(Thread::default());
            self.threads.len() as Slot - 1
        })
    }

    pub(super) fn reserve(&mut self, slots: usize) {
        let more = slots.saturating_sub(self.slots());
        self.nodes.reserve(more);
        self.lengths.reserve(more);
    }

    /// Fills the next slot. `thread` is a [`Self::thread_slot`], or [`NOWHERE`].
    #[inline]
    pub(super) fn push(&mut self, length: u16, traits: Traits, thread: Slot) {
        let slot = self.slots() as Slot;
        if slot.is_multiple_of(64) {
            self.going_back.push(0);
        }
        let goes_back = u64::from(traits.0 & Traits::GOES_BACK.0 != 0);
        self.going_back[slot as usize / 64] |= goes_back << (slot % 64);
        self.lengths.push(length);
        self.nodes
            .push(Node { packed: thread << Traits::BITS | u32::from(traits.0), steps: [0; 4] });
        self.document_totals.count += u64::from(length > 0);
        self.document_totals.length += u64::from(length);
        if thread == NOWHERE || length == 0 {
            return;
        }
        let thread = &mut self.threads[thread as usize];
        let [previous, second_previous] = thread.end;
        thread.end = [slot, previous];
        thread.length += u64::from(length);
        self.thread_totals.count += u64::from(previous == NOWHERE);
        self.thread_totals.length += u64::from(length);
        self.turns += 1;
        self.link(previous, slot, 0);
        self.link(second_previous, slot, 1);
    }

    /// Leaves the slot empty, if it is not yet.
    pub(super) fn remove(&mut self, slot: usize) {
        if !self.is_live(slot) {
            return;
        }
        let node = std::mem::take(&mut self.nodes[slot]);
        let length = u64::from(std::mem::take(&mut self.lengths[slot]));
        self.document_totals.count -= 1;
        self.document_totals.length -= length;
        if node.thread() == NOWHERE {
            return;
        }
        let or_nowhere = |other: usize| if other == slot { NOWHERE } else { other as Slot };
        let [next, second_next, previous, second_previous] =
            self.neighbours(node, slot).map(or_nowhere);
        self.link(previous, next, 0);
        self.link(second_previous, next, 1);
        self.link(previous, second_next, 1);
        let thread = &mut self.threads[node.thread() as usize];
        match (next, second_next) {
            (NOWHERE, _) => thread.end = [previous, second_previous],
            (_, NOWHERE) => thread.end = [next, previous],
            _ => {}
        }
        thread.length -= length;
        self.thread_totals.count -= u64::from(thread.end[0] == NOWHERE);
        self.thread_totals.length -= length;
        self.turns -= 1;
    }

    pub(super) fn truncate(&mut self, slots: usize) {
        (slots..self.slots()).for_each(|slot| self.remove(slot));
        self.nodes.truncate(slots);
        self.lengths.truncate(slots);
        self.going_back.truncate(slots.div_ceil(64));
        self.going_back[(slots - 1) / 64] &= up_to(slots - 1);
    }

    pub(super) fn bytes(&self) -> usize {
        let documents = vec_bytes(&self.nodes) + vec_bytes(&self.lengths) + table_bytes(&self.far);
        documents
            + vec_bytes(&self.going_back)
            + vec_bytes(&self.threads)
            + table_bytes(&self.thread_slots)
    }

    /// Makes neighbours of two turns that have this many between them. Either may be [`NOWHERE`].
    #[inline]
    fn link(&mut self, earlier: Slot, later: Slot, between: u8) {
        let distance = if earlier == NOWHERE || later == NOWHERE { 0 } else { later - earlier };
        let step = u8::try_from(distance).unwrap_or(FAR);
        self.nodes[earlier as usize].steps[usize::from(between)] = step;
        self.nodes[later as usize].steps[usize::from(2 + between)] = step;
        if step == FAR {
            self.far.extend([((earlier, between), later), ((later, 2 + between), earlier)]);
        }
    }
}

/// The bits of a slot and of those before it in its word.
fn up_to(slot: usize) -> u64 {
    u64::MAX >> (63 - slot % 64)
}
