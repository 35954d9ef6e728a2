//! What the ranking reads for every posting: a document's length, and its place in its thread.

use std::ops::Range;

use foldhash::HashMap;

use super::{NO_SLOT, Slot, table_bytes, vec_bytes};
use crate::text::Term;

/// What kind of text a document is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags(pub(super) u8);

impl Flags {
    const BITS: u32 = 4;
    pub(crate) const ASKS: Self = Self(1);
    pub(crate) const ENDS_IN_QUESTION: Self = Self(2);
    pub(crate) const BY_ASSISTANT: Self = Self(4);
    /// Its time is earlier than that of the slot before. A removed document keeps this flag.
    pub(super) const GOES_BACK: Self = Self(8);

    pub(super) fn with(self, other: Self, applies: bool) -> Self {
        Self(self.0 | (other.0 * u8::from(applies)))
    }
}

/// A document's length above its flags.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape(pub(super) u16);

impl Shape {
    /// In words. BM25 treats all very long texts alike.
    const MAX_LENGTH: usize = (u16::MAX >> Flags::BITS) as usize;

    pub(super) fn new(words: usize, flags: Flags) -> Self {
        Self((words.clamp(1, Self::MAX_LENGTH) as u16) << Flags::BITS | u16::from(flags.0))
    }

    /// In words, and 0 for a document that was removed.
    pub(super) fn length(self) -> u16 {
        self.0 >> Flags::BITS
    }

    fn flags(self) -> u8 {
        (self.0 % (1 << Flags::BITS)) as u8
    }

    fn goes_back(self) -> bool {
        self.flags() & Flags::GOES_BACK.0 != 0
    }
}

/// What an [`Outline`] is told about a document.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DocumentInfo {
    pub(super) shape: Shape,
    pub(super) thread: Option<Term>,
}

impl DocumentInfo {
    pub(super) fn removed(self) -> Self {
        Self { shape: Shape(self.shape.0 & u16::from(Flags::GOES_BACK.0)), thread: None }
    }
}

/// The ranking's time goes to cache misses, so this stays small.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Node {
    /// The thread, above the flags.
    packed: u32,
    /// How many slots away each of the [`Outline::neighbours`] is: 0 if there is none, or [`FAR`].
    steps: [u8; 4],
}

const FAR: u8 = u8::MAX;
/// The steps of a turn in the middle of a run of its thread's turns.
const ADJACENT: [u8; 4] = [1, 2, 1, 2];

impl Node {
    pub(crate) fn thread(self) -> Slot {
        self.packed >> Flags::BITS
    }

    pub(crate) fn is(self, flags: Flags) -> bool {
        self.packed & u32::from(flags.0) != 0
    }

    /// Which of the [`Outline::neighbours`] it has.
    pub(crate) fn has_neighbours(self) -> [bool; 4] {
        self.steps.map(|step| step != 0)
    }

    /// Whether those that it has are in the slots right around it.
    pub(crate) fn has_adjacent_neighbours(self) -> bool {
        u32::from_ne_bytes(self.steps) & !u32::from_ne_bytes(ADJACENT) == 0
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
    /// A bit for each slot that [goes back](Flags::GOES_BACK) in time.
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
    /// The length of the arrays, which counts removed documents and [`NO_SLOT`].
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

    pub(super) fn reserve(&mut self, slots: usize, more_threads: usize) {
        let more = slots.saturating_sub(self.slots());
        self.nodes.reserve(more);
        self.lengths.reserve(more);
        self.threads.reserve(more_threads);
        self.thread_slots.reserve(more_threads);
    }

    /// Fills the next slots. Each of `runs` says how many documents in a row are in one
    /// [`Self::thread_slot`], or in [`NO_SLOT`].
    pub(super) fn extend(
        &mut self,
        shapes: &[Shape],
        runs: impl IntoIterator<Item = (Slot, usize)>,
    ) {
        let first = self.slots();
        self.lengths.extend(shapes.iter().map(|shape| shape.length()));
        self.mark_going_back(first, shapes);
        let mut start = 0;
        for (thread, count) in runs {
            self.add_run(thread, &shapes[start..start + count]);
            start += count;
        }
    }

    /// Sets the bits of the slots from `first` on, a word at a time.
    fn mark_going_back(&mut self, first: usize, shapes: &[Shape]) {
        self.going_back.resize(self.slots().div_ceil(64), 0);
        let (head, rest) = shapes.split_at(shapes.len().min(64 - first % 64));
        let words = [(head, first % 64)].into_iter().chain(rest.chunks(64).map(|word| (word, 0)));
        for (bits, (shapes, shift)) in self.going_back[first / 64..].iter_mut().zip(words) {
            let push = |bits: u64, shape: &Shape| bits << 1 | u64::from(shape.goes_back());
            *bits |= shapes.iter().rfold(0, push) << shift;
        }
    }

    /// Adds the nodes of one run. Only its ends need linking.
    fn add_run(&mut self, thread: Slot, shapes: &[Shape]) {
        let lengths = shapes.iter().map(|shape| u32::from(shape.length()));
        let (live, length) =
            lengths.fold((0, 0), |(live, sum), length| (live + length.min(1), sum + length));
        self.document_totals.count += u64::from(live);
        self.document_totals.length += u64::from(length);
        // Only a damaged page has a removed document in a thread.
        let thread = if live as usize == shapes.len() { thread } else { NO_SLOT };
        let steps = if thread == NO_SLOT { [0; 4] } else { ADJACENT };
        let start = self.nodes.len() as Slot;
        self.nodes.extend(
            shapes.iter().map(|shape| Node {
                packed: thread << Flags::BITS | u32::from(shape.flags()),
                steps,
            }),
        );
        if thread != NO_SLOT {
            self.add_turns(thread, start..self.nodes.len() as Slot, length.into());
        }
    }

    fn add_turns(&mut self, thread: Slot, Range { start, end }: Range<Slot>, length: u64) {
        let thread = &mut self.threads[thread as usize];
        let [previous, second_previous] = thread.end;
        let has_two = end - start > 1;
        let [last, second_last] = [end - 1, if has_two { end - 2 } else { previous }];
        thread.end = [last, second_last];
        thread.length += length;
        self.thread_totals.count += u64::from(previous == NO_SLOT);
        self.thread_totals.length += length;
        self.turns += u64::from(end - start);
        self.link(previous, start, 0);
        self.link(second_previous, start, 1);
        if has_two {
            self.link(previous, start + 1, 1);
        }
        self.link(last, NO_SLOT, 0);
        self.link(last, NO_SLOT, 1);
        self.link(second_last, NO_SLOT, 1);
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
        if node.thread() == NO_SLOT {
            return;
        }
        let or_nowhere = |other: usize| if other == slot { NO_SLOT } else { other as Slot };
        let [next, second_next, previous, second_previous] =
            self.neighbours(node, slot).map(or_nowhere);
        self.link(previous, next, 0);
        self.link(second_previous, next, 1);
        self.link(previous, second_next, 1);
        let thread = &mut self.threads[node.thread() as usize];
        match (next, second_next) {
            (NO_SLOT, _) => thread.end = [previous, second_previous],
            (_, NO_SLOT) => thread.end = [next, previous],
            _ => {}
        }
        thread.length -= length;
        self.thread_totals.count -= u64::from(thread.end[0] == NO_SLOT);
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

    /// Makes neighbours of two turns that have this many between them. Either may be [`NO_SLOT`].
    #[inline]
    fn link(&mut self, earlier: Slot, later: Slot, between: u8) {
        let distance = if earlier == NO_SLOT || later == NO_SLOT { 0 } else { later - earlier };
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
