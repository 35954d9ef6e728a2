//! The part of a cost index that windows share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use agent_core::Message;

use crate::Repair;
use crate::filter::Origin;

#[derive(Clone, Default)]
pub(crate) struct Entries {
    /// The positions of all system messages.
    pub(crate) systems: Vec<usize>,
    /// The other messages that are shown, oldest first.
    pub(crate) entries: VecDeque<Entry>,
    pub(crate) repairs: BTreeMap<usize, Repair>,
    /// The running cost after the last entry.
    end: i64,
}

/// One message that is shown.
#[derive(Clone)]
pub(crate) struct Entry {
    /// Its position in the history.
    pub(crate) index: usize,
    /// What is shown in place of the stored message.
    pub(crate) made: Option<Made>,
    pub(super) opens_round: bool,
    cost: u32,
    /// The running cost before this entry. Zero is where the index began, so entries that were prepended have
    /// negative offsets.
    offset: i64,
}

#[derive(Clone)]
pub(crate) struct Made {
    pub(crate) message: Arc<Message>,
    pub(crate) origin: Origin,
}

impl Entry {
    pub(super) fn new(index: usize, cost: usize, made: Option<Made>) -> Self {
        Self {
            index,
            made,
            opens_round: false,
            cost: u32::try_from(cost).unwrap_or(u32::MAX),
            offset: 0,
        }
    }

    pub(crate) fn cost(&self) -> usize {
        self.cost as usize
    }
}

impl Entries {
    /// The cost of the entries from this one on.
    pub(super) fn cost_from(&self, entry: usize) -> usize {
        self.entries.get(entry).map_or(0, |entry| self.tail(entry))
    }

    /// The cost of an entry and all after it.
    pub(super) fn tail(&self, entry: &Entry) -> usize {
        usize::try_from(self.end - entry.offset).unwrap_or(usize::MAX)
    }

    pub(super) fn append(&mut self, oldest_first: impl Iterator<Item = Entry>) {
        self.entries.extend(oldest_first.map(|entry| {
            let offset = self.end;
            self.end += i64::from(entry.cost);
            Entry { offset, ..entry }
        }));
    }

    pub(super) fn prepend(&mut self, newest_first: impl Iterator<Item = Entry>) {
        let mut offset = self.entries.front().map_or(self.end, |first| first.offset);
        for entry in newest_first {
            offset -= i64::from(entry.cost);
            self.entries.push_front(Entry { offset, ..entry });
        }
    }

    pub(super) fn note(&mut self, repair: Repair) {
        self.repairs.insert(repair.index(), repair);
    }

    /// Drops the entries and repairs for the messages from `index` on.
    pub(super) fn truncate(&mut self, index: usize) {
        while let Some(last) = self.entries.pop_back_if(|last| last.index >= index) {
            self.end = last.offset;
        }
        self.repairs.split_off(&index);
    }

    /// Drops the entries and repairs for the messages before `index`.
    pub(super) fn drop_before(&mut self, index: usize) {
        let older = self.entries.partition_point(|entry| entry.index < index);
        self.entries.drain(..older);
        self.repairs = self.repairs.split_off(&index);
    }
}
