//! Chooses where to cut, and saves the cut so that it stays there from one trim to the next.
//!
//! A cut is saved when it is chosen, before the request is sent, because a policy is not told whether the
//! provider accepted its view. If the newest message then proves too long, the previous cut is restored.

use std::sync::Arc;

use agent_core::window::{Cut, Rounds};
use agent_core::{History, Message, Note, Role, ViewRequest};
use serde::{Deserialize, Serialize};

use crate::compaction::{self, Compacted};
use crate::cost::{Meter, total};
use crate::index::Scan;
use crate::{Limit, Trimmable, Trimmer};

/// A saved cut: the position of the first round that stays, and that of the newest message when the cut was
/// made.
#[derive(Serialize, Deserialize)]
struct SavedCut(usize, usize);

impl Note for SavedCut {
    const KEY: &'static str = "context.v1.cut";
}

/// A cut that stays in place between trims, with the compaction note for the messages before it. It uses
/// indices into the loaded messages, which are saved as positions in the whole conversation.
pub(crate) struct HeldCut {
    /// The share of the limit that a new cut goes to.
    cut_to: f64,
    pub(crate) start: Option<usize>,
    /// Whether the message at the cut is among those that are loaded, if there is a cut.
    pub(crate) is_loaded: Option<bool>,
    /// Set when compaction is on.
    pub(crate) compacted: Option<Compacted>,
    /// Its name in the history's notes. Each agent and setting has a cut of its own.
    name: String,
    /// Whether the cut under that name was undone, so that the one before it holds.
    is_undone: bool,
    is_changed: bool,
}

/// Where a window begins.
pub(crate) struct Choice {
    pub(crate) cut: Cut,
    pub(crate) note: Option<Arc<Message>>,
    pub(crate) note_cost: usize,
}

/// The room for a window.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// The limit, less the reserve.
    pub(crate) capacity: usize,
    /// The cost of all that is in the request wherever it is cut.
    pub(crate) fixed: usize,
}

impl Room {
    pub(crate) fn left(self) -> usize {
        self.capacity.saturating_sub(self.fixed)
    }
}

impl Choice {
    pub(crate) fn bare(cut: Cut) -> Self {
        Self { cut, note: None, note_cost: 0 }
    }

    pub(crate) fn cost(&self) -> usize {
        total([self.cut.cost, self.note_cost])
    }
}

impl HeldCut {
    /// Starts with no cut. Returns `None` if the trimmer neither cuts deeper than it must nor compacts.
    pub(crate) fn new(trimmer: &Trimmer, cut_to: f64) -> Option<Self> {
        let compacted = trimmer.compaction.as_ref().map(|_| Compacted::default());
        let is_needed = cut_to < 1.0 || compacted.is_some();
        is_needed.then(|| Self {
            cut_to,
            start: None,
            is_loaded: None,
            compacted,
            name: String::new(),
            is_undone: false,
            is_changed: false,
        })
    }

    /// Loads the cut that this trimmer and agent saved in the history.
    pub(crate) fn load(
        mut self,
        history: &History,
        trimmer: &Trimmer,
        meter: &Meter,
        request: Option<ViewRequest<'_>>,
    ) -> Self {
        let (agent, too_long) = request.map(|request| (request.agent, request.too_long)).unzip();
        let Trimmer { limit, reserve, keep, visibility, compaction, .. } = trimmer;
        let limit = limit.map(Limit::amount);
        let by_model = compaction.as_ref().map(|compaction| compaction.uses_a_model());
        self.name =
            meter.note_name((agent, limit, reserve, keep, visibility, self.cut_to, by_model));

        let notes = history.notes();
        // A cut that made room for a message which then proved too long is undone.
        let is_undone =
            |last| too_long.into_iter().flatten().any(|at| history.position(*at) == last);
        let mut held = notes.read(&self.name);
        self.is_undone = held.as_ref().is_some_and(|SavedCut(_, last)| is_undone(*last));
        let previous = self.is_undone.then(|| self.previous_name());
        let name = previous.as_ref().unwrap_or(&self.name);
        if self.is_undone {
            held = notes.read(name);
        }
        let position = held.map(|SavedCut(position, _)| position);
        // A saved history may have been cut short by hand.
        let position = position.filter(|position| history.index_from(*position) < history.len());
        self.start = position.map(|position| history.index_from(position));
        self.is_loaded = position.map(|position| history.index_of(position).is_some());
        if let (Some(compacted), Some(_)) = (&mut self.compacted, self.start) {
            *compacted = notes.read(name).unwrap_or_default();
            compacted.unsummarised =
                compacted.unsummarised.map(|position| history.index_from(position));
        }
        self
    }

    pub(crate) fn save(&mut self, history: &History) {
        let Some(start) = self.start.filter(|_| std::mem::take(&mut self.is_changed)) else {
            return;
        };
        let last = history.position(history.len().saturating_sub(1));
        if !self.is_undone && history.last().is_some_and(|last| last.role == Role::User) {
            self.keep_previous(history, last);
        }
        history.notes().write(&self.name, &SavedCut(history.position(start), last));
        if let Some(compacted) = &self.compacted {
            let mut saved = compacted.clone();
            saved.unsummarised = saved.unsummarised.map(|index| history.position(index));
            history.notes().write(&self.name, &saved);
        }
    }

    /// Copies the saved cut and its note, so that they can be restored if the message at `last` proves too
    /// long.
    fn keep_previous(&self, history: &History, last: usize) {
        let (notes, previous) = (history.notes(), self.previous_name());
        let Some(start) = notes.read::<SavedCut>(&self.name).filter(|start| start.1 != last) else {
            return;
        };
        notes.write(&previous, &start);
        if let Some(compacted) = notes.read::<Compacted>(&self.name) {
            notes.write(&previous, &compacted);
        }
    }

    fn previous_name(&self) -> String {
        format!("{}.previous", self.name)
    }

    /// The compaction state, marked as changed so that it will be saved.
    pub(crate) fn compacted_mut(&mut self) -> Option<&mut Compacted> {
        self.is_changed = true;
        self.compacted.as_mut()
    }

    fn choice<M: Trimmable>(&self, scan: &mut Scan<'_, '_, M>, cut: Cut) -> Choice {
        let note = self.compacted.as_ref().and_then(Compacted::message);
        let note_cost = note.as_ref().map_or(0, |note| scan.counts.extra(note));
        Choice { cut, note: note.map(Arc::new), note_cost }
    }
}

impl Trimmer {
    /// Chooses the cut. If nothing fits it is the narrowest, which is then over the limit.
    /// `may_shorten` says that the caller will shorten such a window, which makes room for a note.
    pub(crate) fn choose<M: Trimmable>(
        &self,
        scan: &mut Scan<'_, '_, M>,
        room: Room,
        hold: Option<&mut HeldCut>,
        may_shorten: bool,
    ) -> Choice {
        let (left, keep) = (room.left(), self.keep);
        let widest = scan.widest(left, keep).unwrap_or_else(|| scan.narrowest(keep));
        let is_cut = widest.start > 0 || !scan.is_complete;
        // A user's message is never shortened.
        let ends_in_round = scan.messages.last().is_some_and(|last| last.role() != Role::User);
        let wants_note = may_shorten && ends_in_round && self.compaction.is_some();
        let fits = total([room.fixed, widest.cost]) <= room.capacity;
        let Some(hold) = hold.filter(|_| is_cut && (fits || wants_note)) else {
            return Choice::bare(widest);
        };
        let start = hold.start.filter(|_| hold.is_loaded != Some(false));
        if let Some(held) = start.and_then(|start| scan.starting_at(start, left, keep)) {
            let choice = hold.choice(scan, held);
            if choice.cost() <= left {
                return choice;
            }
        }

        let mut budget =
            self.compaction.as_ref().map_or(0, |_| compaction::budget(&scan.counts.meter, left));
        let lower = Room { capacity: (room.capacity as f64 * hold.cut_to) as usize, ..room };
        let cut = scan.widest(lower.left().min(left).saturating_sub(budget), keep);
        let mut cut = cut.unwrap_or_else(|| scan.narrowest(keep));
        if let Some(compacted) = &mut hold.compacted {
            // What is in the note does not come back.
            let from = hold.start.unwrap_or(0);
            if cut.start < from {
                cut = scan.starting_at(from, usize::MAX, keep).unwrap_or(cut);
            }
            if cut.cost <= left {
                budget = budget.min(left - cut.cost);
            }
            compacted.advance(scan, from, cut, budget, left);
        }
        (hold.start, hold.is_loaded, hold.is_changed) = (Some(cut.start), Some(true), true);
        hold.choice(scan, cut)
    }
}
