//! Lends a counter's working memory to threads.
//!
//! A counter for each thread would keep a memo for every idle worker, and start every new thread
//! with an empty one. A pool holds only as many as have been busy at once.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use agent_core::sync::lock;

use super::Scratch;
use super::tables::{self, Vocabulary};
use crate::simd::level;

/// The most threads that count at once in one encoding. Any more wait their turn.
const SLOTS: usize = 64;

#[cfg(feature = "o200k_base")]
pub(crate) static O200K_BASE: Pool = Pool::new(&tables::O200K_BASE);
#[cfg(feature = "cl100k_base")]
pub(crate) static CL100K_BASE: Pool = Pool::new(&tables::CL100K_BASE);

thread_local! {
    /// Going back to the same slot keeps busy threads out of each other's way.
    static LAST_SLOT: Cell<usize> = const { Cell::new(0) };
}

/// Aligned so that no two locks share a cache line.
#[repr(align(128))]
struct Slot(Mutex<Option<Box<Scratch>>>);

pub(crate) struct Pool {
    vocabulary: &'static Vocabulary,
    slots: [Slot; SLOTS],
}

impl Pool {
    const fn new(vocabulary: &'static Vocabulary) -> Self {
        Self { vocabulary, slots: [const { Slot(Mutex::new(None)) }; SLOTS] }
    }

    pub(crate) fn count(&self, text: &str) -> usize {
        let mut slot = self.free_slot();
        // Taken out, so that a panic cannot leave a half-used counter behind.
        let mut counter = slot.take().unwrap_or_else(|| Box::new(Scratch::new(self.vocabulary)));
        let tokens = counter.count(level(), text);
        *slot = Some(counter);
        tokens
    }

    fn free_slot(&self) -> MutexGuard<'_, Option<Box<Scratch>>> {
        let last = LAST_SLOT.get();
        for index in std::iter::once(last).chain(0..SLOTS) {
            if let Ok(slot) = self.slots[index].0.try_lock() {
                LAST_SLOT.set(index);
                return slot;
            }
        }
        lock(&self.slots[last].0)
    }
}
