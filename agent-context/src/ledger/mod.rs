//! The newest part of a history as one lens shows it, with running costs.
//!
//! A ledger is filled newest first, and only as far back as a limit reaches. It stays with its
//! history, so the next trim reads what was added and finds the cut by binary search.

mod cache;
mod pages;

use std::ops::Range;
use std::sync::Arc;

use agent_core::Role;
use agent_core::window::{LEFT_OUT, Rounds, Slot};

use crate::compression::Due;
use crate::cost::Counts;
use crate::hold::Choice;
use crate::lens::{Lens, Shown};
use crate::{Trimmable, Window};
pub(crate) use pages::{Entry, Made, Pages};

#[derive(Default)]
pub(crate) struct Ledger {
    /// Shared with windows. Writing copies it only while one of them has not been dropped.
    pages: Arc<Pages>,
    /// The positions of all user messages.
    users: Vec<usize>,
    system_cost: usize,
    /// How many messages have had their role noted.
    outlined: usize,
    /// The messages that the entries stand for. It starts and ends between rounds.
    read: Range<usize>,
    unsummarised: Vec<usize>,
    /// Entries on their way into the pages, newest first. Kept for its allocation.
    incoming: Vec<Entry>,
}

impl Ledger {
    /// Forgets the entries from the round at `start` on.
    fn forget_from(&mut self, start: usize) {
        if start < self.read.end {
            Arc::make_mut(&mut self.pages).truncate(start);
            self.read = self.read.start.min(start)..start;
        }
    }

    /// Forgets the entries before the round at `start`.
    fn forget_before(&mut self, start: usize) {
        Arc::make_mut(&mut self.pages).drop_before(start);
        self.read.start = start;
    }
}

/// A ledger, open beside its messages for one trim.
pub(crate) struct Scan<'a, 'm, M> {
    pub(crate) messages: &'m [M],
    /// Whether they are all of the conversation's, and not only its end.
    pub(crate) is_complete: bool,
    pub(crate) lens: Lens<'a>,
    pub(crate) counts: &'a mut Counts,
    ledger: &'a mut Ledger,
}

impl<'a, 'm, M: Trimmable> Scan<'a, 'm, M> {
    pub(crate) fn new(
        messages: &'m [M],
        lens: Lens<'a>,
        counts: &'a mut Counts,
        ledger: &'a mut Ledger,
    ) -> Self {
        let mut scan = Self { messages, is_complete: true, lens, counts, ledger };
        scan.outline();
        scan
    }

    /// Notes where the new system and user messages are, and forgets what the new messages make stale.
    fn outline(&mut self) {
        let (messages, ledger) = (self.messages, &mut *self.ledger);
        let first_new = std::mem::replace(&mut ledger.outlined, messages.len());
        let latest_user = ledger.users.last().copied();
        for (index, message) in messages.iter().enumerate().skip(first_new) {
            let role = message.role();
            if role == Role::User {
                ledger.users.push(index);
            } else if role.is_system() {
                Arc::make_mut(&mut ledger.pages).systems.push(index);
                let cost = self.counts.stored(index, || message.to_message());
                ledger.system_cost = ledger.system_cost.saturating_add(cost);
            }
        }
        if self.lens.favours_latest_turn() && latest_user != ledger.users.last().copied() {
            ledger.forget_from(latest_user.unwrap_or(0));
        } else if first_new < messages.len() {
            ledger.forget_from(round_start(messages, first_new));
        }
    }

    /// What every window holds before any round: the request itself and the system messages.
    pub(crate) fn base_cost(&self) -> usize {
        let request = self.counts.meter.request();
        request.saturating_add(self.ledger.system_cost)
    }

    /// Reads until the entries reach the newest message, and either the oldest or a cost above `room`.
    pub(crate) fn read(&mut self, room: usize) {
        let (old, end) = (self.ledger.read.clone(), self.messages.len());
        if old.end < end {
            let reached = self.read_back(old.end..end, room);
            let ledger = &mut *self.ledger;
            if reached > old.end {
                ledger.forget_before(reached);
            }
            Arc::make_mut(&mut ledger.pages).append(ledger.incoming.drain(..).rev());
            ledger.read.end = end;
        }
        let room_left = room.checked_sub(self.ledger.pages.cost_from(0));
        if let Some(room_left) = room_left.filter(|_| self.ledger.read.start > 0) {
            self.ledger.read.start = self.read_back(0..self.ledger.read.start, room_left);
            Arc::make_mut(&mut self.ledger.pages).prepend(self.ledger.incoming.drain(..));
        }
    }

    /// Reads whole rounds, newest first, until they cost more than `room`, and says where it stopped.
    fn read_back(&mut self, unread: Range<usize>, room: usize) -> usize {
        let (ledger, counts) = (&mut *self.ledger, &mut *self.counts);
        let latest_user = ledger.users.last().copied();
        let (mut end, mut spent) = (unread.end, 0_usize);
        while end > unread.start && spent <= room {
            let (start, opening) = (round_start(self.messages, end - 1), ledger.incoming.len());
            let mut see = |shown: Shown<'_>| match shown {
                Shown::Stored(index, message) => {
                    let cost = counts.stored(index, || message);
                    ledger.incoming.push(Entry::new(index, cost, None));
                }
                Shown::Made(index, message, origin) => {
                    let cost = counts.made(&message);
                    let message = Arc::new(message);
                    let made = Some(Made { message, origin });
                    ledger.incoming.push(Entry::new(index, cost, made));
                }
                Shown::Repair(repair) => Arc::make_mut(&mut ledger.pages).note(repair),
                Shown::Unsummarised(index) => ledger.unsummarised.push(index),
            };
            let (round, is_latest) = (&self.messages[start..end], latest_user <= Some(start));
            self.lens.show(start, round, is_latest, &mut see);

            let round = &mut ledger.incoming[opening..];
            if let Some(first) = round.first_mut() {
                first.opens_round = true;
            }
            round.reverse();
            spent = (round.iter()).fold(spent, |spent, entry| spent.saturating_add(entry.cost()));
            end = start;
        }
        end
    }

    /// The messages that were read and are due a summary. They are read again next time.
    pub(crate) fn take_unsummarised(&mut self) -> Vec<Due> {
        let ledger = &mut *self.ledger;
        let mut due = std::mem::take(&mut ledger.unsummarised);
        due.sort_unstable();
        if let (Some(&oldest), Some(&newest)) = (due.first(), due.last()) {
            // The shorter side goes, or a window that widens summary by summary would be read anew for each.
            if newest - ledger.read.start < ledger.read.end - oldest {
                ledger.forget_before(round_end(self.messages, newest));
            } else {
                ledger.forget_from(round_start(self.messages, oldest));
            }
        }
        let with_question = |index| {
            let earlier = ledger.users.partition_point(|user| *user < index);
            let question = ledger.users[..earlier].last().copied();
            Due { index, question }
        };
        due.into_iter().map(with_question).collect()
    }

    /// The last message that is shown, system messages aside.
    pub(crate) fn newest(&self) -> Option<&Entry> {
        self.ledger.pages.entries.back()
    }

    /// The window that was chosen. `fixed_cost` is that of all else in the request.
    pub(crate) fn window(&self, choice: &Choice, fixed_cost: usize) -> Window<'m, M> {
        let pages = Arc::clone(&self.ledger.pages);
        Window::new(self.messages, pages, choice, fixed_cost)
    }
}

/// It holds once [`Scan::read`] has been given at least as much room.
impl<M: Trimmable> Rounds for Scan<'_, '_, M> {
    fn slots(&self) -> usize {
        self.ledger.pages.entries.len()
    }

    fn slot(&self, slot: usize) -> Slot {
        let pages = &self.ledger.pages;
        let entry = &pages.entries[slot];
        Slot { index: entry.index, opens_round: entry.opens_round, cost_to_end: pages.tail(entry) }
    }

    fn is_whole(&self) -> bool {
        self.is_complete && self.ledger.read.start == 0
    }

    fn users(&self) -> &[usize] {
        &self.ledger.users
    }

    fn user_cost(&mut self, index: usize) -> usize {
        if self.lens.too_long.contains(&index) {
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
