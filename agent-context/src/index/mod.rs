//! An index of running costs (prefix sums) over the newest part of a history, as one filter shows it.
//!
//! The index is filled newest first, and only as far back as a limit reaches. It is cached with its history,
//! so the next trim reads only the new messages and finds the cut by binary search.

mod cache;
mod entries;

use std::ops::Range;
use std::sync::Arc;

use agent_core::Role;
use agent_core::window::{LEFT_OUT, Rounds, Slot};

use crate::compression::PendingSummary;
use crate::cost::Counts;
use crate::cut::Choice;
use crate::filter::{Filter, Shown};
use crate::{Trimmable, Window};
pub(crate) use entries::{Entries, Entry, Made};

#[derive(Default)]
pub(crate) struct CostIndex {
    /// Windows share this. It is copied on write, and only while one of them is still alive.
    shared: Arc<Entries>,
    /// The positions of all user messages.
    users: Vec<usize>,
    system_cost: usize,
    /// How many messages have had their role noted.
    roles_indexed: usize,
    /// The range of messages that the entries cover. It starts and ends between rounds.
    read: Range<usize>,
    unsummarised: Vec<usize>,
    /// A buffer for new entries, newest first. It is kept to reuse its allocation.
    incoming: Vec<Entry>,
}

impl CostIndex {
    /// Forgets the entries from the round at `start` on.
    fn forget_from(&mut self, start: usize) {
        if start < self.read.end {
            Arc::make_mut(&mut self.shared).truncate(start);
            self.read = self.read.start.min(start)..start;
        }
    }

    /// Forgets the entries before the round at `start`.
    fn forget_before(&mut self, start: usize) {
        Arc::make_mut(&mut self.shared).drop_before(start);
        self.read.start = start;
    }
}

/// A [`CostIndex`] borrowed together with its messages, for the length of one trim.
pub(crate) struct Scan<'a, 'm, M> {
    pub(crate) messages: &'m [M],
    /// Whether `messages` is the whole conversation, and not only its end.
    pub(crate) is_complete: bool,
    pub(crate) filter: Filter<'a>,
    pub(crate) counts: &'a mut Counts,
    cost_index: &'a mut CostIndex,
}

impl<'a, 'm, M: Trimmable> Scan<'a, 'm, M> {
    pub(crate) fn new(
        messages: &'m [M],
        filter: Filter<'a>,
        counts: &'a mut Counts,
        cost_index: &'a mut CostIndex,
    ) -> Self {
        let mut scan = Self { messages, is_complete: true, filter, counts, cost_index };
        scan.index_roles();
        scan
    }

    /// Records where the new system and user messages are, and drops the entries that the new messages make
    /// stale.
    fn index_roles(&mut self) {
        let (messages, cost_index) = (self.messages, &mut *self.cost_index);
        let first_new = std::mem::replace(&mut cost_index.roles_indexed, messages.len());
        let latest_user = cost_index.users.last().copied();
        for (index, message) in messages.iter().enumerate().skip(first_new) {
            let role = message.role();
            if role == Role::User {
                cost_index.users.push(index);
            } else if role.is_system() {
                Arc::make_mut(&mut cost_index.shared).systems.push(index);
                let cost = self.counts.stored(index, || message.to_message());
                cost_index.system_cost = cost_index.system_cost.saturating_add(cost);
            }
        }
        if self.filter.favours_latest_turn() && latest_user != cost_index.users.last().copied() {
            cost_index.forget_from(latest_user.unwrap_or(0));
        } else if first_new < messages.len() {
            cost_index.forget_from(round_start(messages, first_new));
        }
    }

    /// The cost that every window has: that of the request itself and of the system messages.
    pub(crate) fn base_cost(&self) -> usize {
        let request = self.counts.meter.request();
        request.saturating_add(self.cost_index.system_cost)
    }

    /// Extends the index to the newest message, and backwards until it reaches the oldest or costs more than
    /// `room`.
    pub(crate) fn read(&mut self, room: usize) {
        let (old, end) = (self.cost_index.read.clone(), self.messages.len());
        if old.end < end {
            let reached = self.read_back(old.end..end, room);
            let cost_index = &mut *self.cost_index;
            if reached > old.end {
                cost_index.forget_before(reached);
            }
            Arc::make_mut(&mut cost_index.shared).append(cost_index.incoming.drain(..).rev());
            cost_index.read.end = end;
        }
        let room_left = room.checked_sub(self.cost_index.shared.cost_from(0));
        if let Some(room_left) = room_left.filter(|_| self.cost_index.read.start > 0) {
            self.cost_index.read.start = self.read_back(0..self.cost_index.read.start, room_left);
            Arc::make_mut(&mut self.cost_index.shared).prepend(self.cost_index.incoming.drain(..));
        }
    }

    /// Reads whole rounds, newest first, until they cost more than `room`, and says where it stopped.
    fn read_back(&mut self, unread: Range<usize>, room: usize) -> usize {
        let (cost_index, counts) = (&mut *self.cost_index, &mut *self.counts);
        let latest_user = cost_index.users.last().copied();
        let (mut end, mut spent) = (unread.end, 0_usize);
        let mut is_tied = false;
        while end > unread.start && (spent <= room || is_tied) {
            let (start, opening) = (round_start(self.messages, end - 1), cost_index.incoming.len());
            let mut emit = |shown: Shown<'_>| match shown {
                Shown::Stored(index, message) => {
                    let cost = counts.stored(index, || message);
                    cost_index.incoming.push(Entry::new(index, cost, None));
                }
                Shown::Made(index, message, origin) => {
                    let cost = counts.made(&message);
                    let message = Arc::new(message);
                    let made = Some(Made { message, origin });
                    cost_index.incoming.push(Entry::new(index, cost, made));
                }
                Shown::Repair(repair) => Arc::make_mut(&mut cost_index.shared).note(repair),
                Shown::Unsummarised(index) => cost_index.unsummarised.push(index),
            };
            let (round, is_latest) = (&self.messages[start..end], latest_user <= Some(start));
            self.filter.show(start, round, is_latest, &mut emit);

            let round = &mut cost_index.incoming[opening..];
            is_tied = self.messages[start].continues_a_round();
            if let Some(first) = round.first_mut() {
                first.opens_round = !is_tied;
            }
            round.reverse();
            spent = (round.iter()).fold(spent, |spent, entry| spent.saturating_add(entry.cost()));
            end = start;
        }
        end
    }

    /// Takes the indexed messages that need a summary. Their entries are dropped, so that they are read again
    /// once they have one.
    pub(crate) fn take_unsummarised(&mut self) -> Vec<PendingSummary> {
        let cost_index = &mut *self.cost_index;
        let mut due = std::mem::take(&mut cost_index.unsummarised);
        due.sort_unstable();
        if let (Some(&oldest), Some(&newest)) = (due.first(), due.last()) {
            // Drop the shorter side. Otherwise a window that widens with each summary would be read again in
            // full each time.
            if newest - cost_index.read.start < cost_index.read.end - oldest {
                cost_index.forget_before(round_end(self.messages, newest));
            } else {
                cost_index.forget_from(round_start(self.messages, oldest));
            }
        }
        let with_question = |index| {
            let earlier = cost_index.users.partition_point(|user| *user < index);
            let question = cost_index.users[..earlier].last().copied();
            PendingSummary { index, question }
        };
        due.into_iter().map(with_question).collect()
    }

    /// The newest message that is shown, other than a system message.
    pub(crate) fn newest(&self) -> Option<&Entry> {
        self.cost_index.shared.entries.back()
    }

    /// The window that was chosen. `fixed_cost` is that of all else in the request.
    pub(crate) fn window(&self, choice: &Choice, fixed_cost: usize) -> Window<'m, M> {
        let shared = Arc::clone(&self.cost_index.shared);
        Window::new(self.messages, shared, choice, fixed_cost)
    }
}

/// Valid for any room up to the largest that [`Scan::read`] has been given.
impl<M: Trimmable> Rounds for Scan<'_, '_, M> {
    fn slots(&self) -> usize {
        self.cost_index.shared.entries.len()
    }

    fn slot(&self, slot: usize) -> Slot {
        let shared = &self.cost_index.shared;
        let entry = &shared.entries[slot];
        Slot { index: entry.index, opens_round: entry.opens_round, cost_to_end: shared.tail(entry) }
    }

    fn is_whole(&self) -> bool {
        self.is_complete && self.cost_index.read.start == 0
    }

    fn users(&self) -> &[usize] {
        &self.cost_index.users
    }

    fn user_cost(&mut self, index: usize) -> usize {
        if self.filter.too_long.contains(&index) {
            return self.counts.made(&LEFT_OUT);
        }
        self.counts.stored(index, || self.messages[index].to_message())
    }
}

/// The position of the message that opens the round at `index`.
pub(crate) fn round_start<M: Trimmable>(messages: &[M], index: usize) -> usize {
    let opens = |message: &M| message.role() != Role::Tool;
    messages[..=index].iter().rposition(opens).unwrap_or(0)
}

/// The position after the round at `index`.
fn round_end<M: Trimmable>(messages: &[M], index: usize) -> usize {
    let later = messages[index + 1..].iter();
    index + 1 + later.take_while(|message| message.role() == Role::Tool).count()
}
