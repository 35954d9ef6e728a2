//! Where a window may begin.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Scan;
use crate::Trimmable;

/// What a window keeps when not everything fits. The latest user message and the newest round always stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Keep {
    /// The newest turns that fit whole, then the user message and newest rounds of one more.
    /// The window opens on a user's message, as every provider accepts.
    #[default]
    Turns,
    /// Plainly the last rounds that fit, whoever speaks first.
    Rounds,
}

/// The start of a window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    /// The first entry that stays.
    pub(crate) entry: usize,
    /// Its position in the history, or 0 when nothing is cut.
    pub(crate) start: usize,
    /// The position of an earlier user message that stays too.
    pub(crate) question: Option<usize>,
    /// The cost of all that stays, system messages aside.
    pub(crate) cost: usize,
}

/// These hold once [`Scan::read`] has been given at least as much room.
impl<M: Trimmable> Scan<'_, '_, M> {
    /// The latest user message and the newest round.
    pub(crate) fn narrowest(&mut self, keep: Keep) -> Cut {
        self.cut_at(self.ledger.pages.newest_round().unwrap_or(0), keep)
    }

    /// The most that fits in `room`, if anything does.
    pub(crate) fn widest(&mut self, room: usize, keep: Keep) -> Option<Cut> {
        let oldest = self.cut_at(self.ledger.pages.oldest_within(room)?, keep);
        if oldest.cost <= room && self.opens_well(oldest, keep) {
            return Some(oldest);
        }
        // Its question does not fit beside it. Rounds give way until it does, or until it is not needed.
        let (pages, users) = (&self.ledger.pages, &self.ledger.users);
        let beside_question = oldest.question.and_then(|_| {
            let question_cost = oldest.cost - pages.cost_from(oldest.entry);
            pages.oldest_within(room.checked_sub(question_cost)?)
        });
        let next_user = match keep {
            Keep::Turns => users.get(users.partition_point(|user| *user <= oldest.start)),
            Keep::Rounds => None,
        };
        let next_turn = next_user.and_then(|user| pages.round_from(*user));
        let entry = beside_question.into_iter().chain(next_turn).min()?;
        Some(self.cut_at(entry, keep))
    }

    /// The cut at a position in the history, if a window can still begin there and fit in `room`.
    pub(crate) fn held(&mut self, start: usize, room: usize, keep: Keep) -> Option<Cut> {
        let cut = self.cut_at(self.ledger.pages.round_from(start)?, keep);
        (cut.cost <= room && self.opens_well(cut, keep)).then_some(cut)
    }

    fn cut_at(&mut self, entry: usize, keep: Keep) -> Cut {
        let (pages, users) = (&self.ledger.pages, &self.ledger.users);
        let is_whole = entry == 0 && self.ledger.read.start == 0;
        let first = pages.entries.get(entry).filter(|_| !is_whole);
        let start = first.map_or(0, |first| first.index);
        let candidates = match keep {
            Keep::Turns => &users[..users.partition_point(|user| *user <= start)],
            Keep::Rounds => users,
        };
        let question = candidates.last().copied().filter(|user| *user < start);
        let fetch = |user: usize| self.counts.stored(user, || self.messages[user].to_message());
        let question_cost = question.map_or(0, fetch);
        Cut { entry, start, question, cost: pages.cost_from(entry).saturating_add(question_cost) }
    }

    /// What comes before the first user message belongs to no turn, and stays only if everything does.
    fn opens_well(&self, cut: Cut, keep: Keep) -> bool {
        let first_user = self.ledger.users.first();
        keep == Keep::Rounds || cut.start == 0 || first_user.is_none_or(|user| *user <= cut.start)
    }
}
