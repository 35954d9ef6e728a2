//! The result of a trim.

use std::collections::vec_deque::Iter;
use std::convert::identity;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use agent_core::Message;
use agent_core::window::Cut;
use serde_json::Value;

use crate::Trimmable;
use crate::cut::Choice;
use crate::filter::Origin;
use crate::index::{Entries, Entry};

/// The part of a history that a model is sent. It borrows the messages, so making it copies nothing.
pub struct Window<'a, M = Message> {
    history: &'a [M],
    shared: Arc<Entries>,
    cut: Cut,
    note: Option<Arc<Message>>,
    cost: usize,
}

/// One message of a [`Window`].
#[derive(Debug, PartialEq)]
pub enum Item<'a, M = Message> {
    /// The history's message at this position, unchanged.
    Kept(usize, &'a M),
    /// The history's message at this position, without what [`Visibility`](crate::Visibility) hides.
    Edited(usize, &'a Message),
    /// The "interrupted" result of a call that had none, or the note of [`Compaction`](crate::Compaction).
    Added(&'a Message),
}

/// A fault of the history that is repaired in the window.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Repair {
    /// A tool result has no call with its id before it. It is left out.
    OrphanResult {
        /// The result's position in the history.
        index: usize,
    },
    /// Some calls have no result. Each gets one that says that it was interrupted.
    UnansweredCalls {
        /// The position of the message with the calls.
        index: usize,
        /// The calls' ids.
        ids: Vec<String>,
    },
    /// In a request to Anthropic, results are not at the start of the message after their calls. They are
    /// moved there.
    MisplacedResults {
        /// The position of the message with the results.
        index: usize,
    },
}

impl Repair {
    /// The position in the history of the message at fault.
    pub fn index(&self) -> usize {
        match self {
            Self::OrphanResult { index }
            | Self::UnansweredCalls { index, .. }
            | Self::MisplacedResults { index } => *index,
        }
    }

    /// This repair with another position.
    pub(crate) fn at(mut self, position: usize) -> Self {
        let (Self::OrphanResult { index }
        | Self::UnansweredCalls { index, .. }
        | Self::MisplacedResults { index }) = &mut self;
        *index = position;
        self
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OrphanResult { index } => {
                write!(f, "messages[{index}] is a result without a call, and is left out")
            }
            Self::MisplacedResults { index } => {
                write!(
                    f,
                    "messages[{index}] has results that are moved to directly after their calls"
                )
            }
            Self::UnansweredCalls { index, ids } => {
                write!(
                    f,
                    "messages[{index}] has calls without a result, which get an \"interrupted\" one: {ids:?}"
                )
            }
        }
    }
}

impl<'a, M: Trimmable> Window<'a, M> {
    pub(crate) fn new(
        history: &'a [M],
        shared: Arc<Entries>,
        choice: &Choice,
        fixed_cost: usize,
    ) -> Self {
        let cost = fixed_cost.saturating_add(choice.cost());
        Self { history, shared, cut: choice.cut, note: choice.note.clone(), cost }
    }

    /// The number of messages, system messages included.
    pub fn len(&self) -> usize {
        let rounds = self.shared.entries.len() - self.cut.slot;
        let before_cut =
            usize::from(self.note.is_some()) + usize::from(self.cut.question.is_some());
        self.shared.systems.len() + before_cut + rounds
    }

    /// Whether there is no message, as for an empty history.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The request's size in the unit of the limit, with any tool definitions and any margin for a provider's
    /// own prompt, and without the reserve.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Each message in order, with where it comes from.
    pub fn items(&self) -> impl Iterator<Item = Item<'_, M>> {
        let mut others =
            self.slots().map(|(index, entry)| match entry.and_then(|entry| entry.made.as_ref()) {
                None => Item::Kept(index, &self.history[index]),
                Some(made) if made.origin == Origin::Interruption => Item::Added(&made.message),
                Some(made) => Item::Edited(index, &made.message),
            });
        let (mut note, mut before_note) = (self.note.as_deref(), self.note_at());
        std::iter::from_fn(move || {
            let note = note.take_if(|_| before_note == 0);
            before_note = before_note.saturating_sub(1);
            note.map(Item::Added).or_else(|| others.next())
        })
    }

    /// How many system messages come before the note, which opens the conversation.
    pub(crate) fn note_at(&self) -> usize {
        let first = self.cut.question.unwrap_or(self.cut.start);
        let leading = self.shared.systems.iter().take_while(|system| **system < first);
        leading.count()
    }

    /// Converts the messages to send to any type, in order. `kept` converts each unchanged message, and
    /// `made` each that was edited or added. See [`Trimmable`] for an example.
    pub fn map<'w, T>(
        &'w self,
        mut kept: impl FnMut(&'w M) -> T,
        mut made: impl FnMut(&'w Message) -> T,
    ) -> impl Iterator<Item = T> {
        self.items().map(move |item| match item {
            Item::Kept(_, message) => kept(message),
            Item::Edited(_, message) | Item::Added(message) => made(message),
        })
    }

    /// The positions in the history of the messages that stay, in order.
    ///
    /// Build a request with [`map`](Self::map), not from these: the messages at these positions lack the
    /// results that were added for unanswered calls, and still hold what visibility hides.
    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.items().filter_map(|item| match item {
            Item::Kept(index, _) | Item::Edited(index, _) => Some(index),
            Item::Added(_) => None,
        })
    }

    /// The ranges of the history that were cut to fit the limit, in order.
    pub fn dropped(&self) -> Vec<Range<usize>> {
        let kept = self.slots().map(|(index, _)| index);
        let kept = kept.take_while(|index| *index < self.cut.start);
        let mut next = 0;
        let gaps = kept.chain([self.cut.start]).map(|kept| {
            let start = std::mem::replace(&mut next, kept + 1);
            start..kept
        });
        gaps.filter(|gap| !gap.is_empty()).collect()
    }

    /// The repairs, in the history's order. Messages that were dropped are not checked.
    pub fn repairs(&self) -> impl Iterator<Item = &Repair> {
        let repairs = self.shared.repairs.range(self.cut.start..);
        repairs.map(|(_, repair)| repair)
    }

    /// The messages in OpenAI's chat format. Those that were read from that format come back unchanged.
    pub fn to_openai(&self) -> Vec<Value> {
        let kept = |message: &M| message.to_message().to_openai();
        self.map(kept, Message::to_openai).collect()
    }

    /// Each message's position, with its entry unless it is a system message or the question before the cut.
    pub(crate) fn slots(&self) -> impl Iterator<Item = (usize, Option<&Entry>)> {
        self.runs().flat_map(|(question, rounds, system)| {
            let pinned = |index: Option<usize>| index.map(|index| (index, None)).into_iter();
            let rounds = rounds.map(|entry| (entry.index, Some(entry)));
            pinned(question).chain(rounds).chain(pinned(system))
        })
    }

    /// The window split at its system messages. Each part is the question before the cut if it falls there,
    /// the rounds, and the system message that ends the part, if there is one.
    pub(crate) fn runs(
        &self,
    ) -> impl Iterator<Item = (Option<usize>, Iter<'_, Entry>, Option<usize>)> {
        let (entries, mut question, mut slot) =
            (&self.shared.entries, self.cut.question, self.cut.slot);
        self.shared.systems.iter().copied().map(Some).chain([None]).map(move |system| {
            let is_before = |index: usize| system.is_none_or(|system| index < system);
            let end = entries.partition_point(|entry| is_before(entry.index)).max(slot);
            let rounds = entries.range(std::mem::replace(&mut slot, end)..end);
            (question.take_if(|index| is_before(*index)), rounds, system)
        })
    }
}

impl Window<'_> {
    /// The messages to send, in order.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.map(identity, identity)
    }
}

impl<M> Clone for Window<'_, M> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), note: self.note.clone(), ..*self }
    }
}

impl<M: Trimmable> fmt::Debug for Window<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("len", &self.len())
            .field("cost", &self.cost())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}
