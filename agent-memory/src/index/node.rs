//! A document's place in its thread.

use super::{NOWHERE, Slot};

/// The documents before and after one in its thread.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Links {
    pub(crate) previous: Slot,
    pub(crate) next: Slot,
}

/// The two documents after this one in its thread, and the two before it, the nearer first.
pub(crate) fn neighbours(links: &[Links], slot: usize) -> [usize; 4] {
    let Links { previous, next } = links[slot];
    let (previous, next) = (previous as usize, next as usize);
    [next, links[next].next as usize, previous, links[previous].previous as usize]
}

/// What the ranking reads for every posting. Its time goes to cache misses, so this stays small.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Node {
    /// The thread, and in the lowest bit whether the text asks a question.
    packed: u32,
    /// How many slots away each of the [`neighbours`] is: 0 if there is none, and all [`FAR`] if one
    /// is too far to say.
    steps: [u8; 4],
}

const FAR: [u8; 4] = [u8::MAX; 4];

impl Node {
    pub(super) fn new(thread: Slot, asks: bool) -> Self {
        Self { packed: thread << 1 | u32::from(asks), steps: [0; 4] }
    }

    pub(crate) fn thread(self) -> Slot {
        self.packed >> 1
    }

    pub(crate) fn asks(self) -> bool {
        self.packed & 1 == 1
    }

    pub(super) fn measure(&mut self, links: &[Links], slot: usize) {
        let distance = |other: usize| {
            if other == NOWHERE as usize { 0 } else { other.abs_diff(slot) }
        };
        let distances = neighbours(links, slot).map(distance);
        let near = distances.iter().all(|distance| *distance <= u8::MAX.into());
        self.steps = if near { distances.map(|distance| distance as u8) } else { FAR };
    }

    /// [`neighbours`], usually without a look at the links. Where there is none it gives `slot`.
    #[inline]
    pub(crate) fn neighbours(self, links: &[Links], slot: usize) -> [usize; 4] {
        if self.steps == FAR {
            return neighbours(links, slot)
                .map(|other| if other == NOWHERE as usize { slot } else { other });
        }
        let [next, second_next, previous, second_previous] = self.steps.map(usize::from);
        [slot + next, slot + second_next, slot - previous, slot - second_previous]
    }
}
