//! Where a window may begin.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a window keeps when not everything fits. The latest user message and the newest round
/// always stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Keep {
    /// The newest turns that fit whole, then the user message and newest rounds of one more.
    /// The window opens on a user's message, as every provider accepts.
    #[default]
    Turns,
    /// The last rounds that fit, whoever speaks first.
    Rounds,
}

/// The start of a window.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cut {
    /// The first slot that stays.
    pub slot: usize,
    /// The index of its message, or 0 when nothing is cut.
    pub start: usize,
    /// The index of an earlier user message that stays too.
    pub question: Option<usize>,
    /// The cost of all that stays, system messages aside.
    pub cost: usize,
}

/// One message of [`Rounds`].
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// Its index in the conversation.
    pub index: usize,
    /// Whether it is the first of a round. A tool result is not.
    pub opens_round: bool,
    /// Its cost, together with that of all later slots.
    pub cost_to_end: usize,
}

/// The end of a conversation with the cost of each message, not counting system messages. A round
/// is one message, or an assistant's calls together with their results.
///
/// The slots must either reach back to the first message, or together cost more than any `room`
/// that you pass.
pub trait Rounds {
    /// The number of slots.
    fn slots(&self) -> usize;

    /// One of the slots, which are numbered from the oldest.
    fn slot(&self, slot: usize) -> Slot;

    /// Whether the slots reach back to the start of the conversation.
    fn is_whole(&self) -> bool;

    /// The indices of the user's messages in order, those before the first slot included.
    fn users(&self) -> &[usize];

    /// The cost of the user message at this index.
    fn user_cost(&mut self, index: usize) -> usize;

    /// The smallest window: the latest user message and the newest round.
    fn narrowest(&mut self, keep: Keep) -> Cut {
        let newest = (0..self.slots()).rfind(|slot| self.slot(*slot).opens_round);
        cut_at(self, newest.unwrap_or(0), keep)
    }

    /// The largest window that fits in `room`, if any does.
    fn widest(&mut self, room: usize, keep: Keep) -> Option<Cut> {
        let first = first_round(self, |slot| slot.cost_to_end <= room)?;
        let oldest = cut_at(self, first, keep);
        if oldest.cost <= room && opens_well(self, oldest, keep) {
            return Some(oldest);
        }
        // The first round's user message does not fit as well. Drop rounds until it does, or until
        // the next turn begins.
        let beside_question = oldest.question.and_then(|_| {
            let rest = room.checked_sub(oldest.cost - self.slot(first).cost_to_end)?;
            first_round(self, |slot| slot.cost_to_end <= rest)
        });
        let users = self.users();
        let next_user = match keep {
            Keep::Turns => users.get(users.partition_point(|user| *user <= oldest.start)),
            Keep::Rounds => None,
        };
        let next_turn = next_user.and_then(|user| first_round(self, |slot| slot.index >= *user));
        let slot = beside_question.into_iter().chain(next_turn).min()?;
        Some(cut_at(self, slot, keep))
    }

    /// The window from the message at `start`, if one can still begin there and fit in `room`.
    fn starting_at(&mut self, start: usize, room: usize, keep: Keep) -> Option<Cut> {
        let first = first_round(self, |slot| slot.index >= start)?;
        let cut = cut_at(self, first, keep);
        (cut.cost <= room && opens_well(self, cut, keep)).then_some(cut)
    }
}

/// Finds the first round that is `late_enough`, by binary search. Once the predicate is true, it
/// must be true for all later slots.
fn first_round<R: Rounds + ?Sized>(
    rounds: &R,
    late_enough: impl Fn(Slot) -> bool,
) -> Option<usize> {
    let (mut low, mut high) = (0, rounds.slots());
    while low < high {
        let middle = low.midpoint(high);
        (low, high) =
            if late_enough(rounds.slot(middle)) { (low, middle) } else { (middle + 1, high) };
    }
    (low..rounds.slots()).find(|slot| rounds.slot(*slot).opens_round)
}

fn cut_at<R: Rounds + ?Sized>(rounds: &mut R, slot: usize, keep: Keep) -> Cut {
    let first = (slot < rounds.slots()).then(|| rounds.slot(slot));
    let is_whole = slot == 0 && rounds.is_whole();
    let start = first.filter(|_| !is_whole).map_or(0, |first| first.index);
    let users = rounds.users();
    let candidates = match keep {
        Keep::Turns => &users[..users.partition_point(|user| *user <= start)],
        Keep::Rounds => users,
    };
    let question = candidates.last().copied().filter(|user| *user < start);
    let question_cost = question.map_or(0, |user| rounds.user_cost(user));
    let cost = first.map_or(0, |first| first.cost_to_end).saturating_add(question_cost);
    Cut { slot, start, question, cost }
}

/// Whether a window may begin at this cut. Messages before the first user message belong to no
/// turn, so they stay only if everything does.
fn opens_well<R: Rounds + ?Sized>(rounds: &R, cut: Cut, keep: Keep) -> bool {
    let first_user = rounds.users().first();
    keep == Keep::Rounds || cut.start == 0 || first_user.is_none_or(|user| *user <= cut.start)
}
