//! Decides how each round is shown: repaired, with hidden parts removed, and summarised.

mod visibility;

use agent_core::window::{LEFT_OUT, OpenCalls};
use agent_core::{Message, Role};

use crate::compression::{Summaries, Summary};
use crate::{Repair, Trimmable};
pub use visibility::Visibility;
pub(crate) use visibility::is_server_block;
use visibility::{
    as_plain_text, placeholder_for, says_anything, sender, uses_tools, without_calls,
};

/// The settings that decide how a history is shown to one agent.
#[derive(Clone, Copy)]
pub(crate) struct Filter<'a> {
    pub(crate) visibility: &'a Visibility,
    /// The running agent, when it matters whose messages are its own.
    pub(crate) agent: Option<&'a str>,
    pub(crate) summaries: Option<Summaries<'a>>,
    /// The user's messages that failed their turns by being too long.
    pub(crate) too_long: &'a [usize],
}

/// One output of filtering a round.
pub(crate) enum Shown<'a> {
    /// The message at this position is shown as it is.
    Stored(usize, &'a Message),
    /// This message is shown in place of the one at this position.
    Made(usize, Message, Origin),
    Repair(Repair),
    /// The message at this position needs a summary, and is shown in full until it has one.
    Unsummarised(usize),
}

/// Why a message differs from the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Visibility,
    Summary,
    /// It is the result of an unanswered call, and replaces no stored message. Its position is that of the
    /// call.
    Interruption,
}

/// Whether a round's calls and results are hidden.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hidden {
    pub(crate) calls: bool,
    pub(crate) responses: bool,
}

impl Filter<'_> {
    /// Whether a round may look different once its turn is over.
    pub(crate) fn favours_latest_turn(&self) -> bool {
        self.agent.is_some() && self.visibility.hides_anything()
    }

    /// Passes the message at `start`, and the tool results that follow it, to `emit`. System messages are
    /// skipped.
    pub(crate) fn show<M: Trimmable>(
        &self,
        start: usize,
        round: &[M],
        in_latest_turn: bool,
        emit: &mut impl FnMut(Shown<'_>),
    ) {
        let [head, results @ ..] = round else { return };
        let orphans = match head.role() {
            Role::Assistant => {
                return self.show_reply(start, &head.to_message(), results, in_latest_turn, emit);
            }
            Role::User if self.too_long.contains(&start) => {
                emit(Shown::Made(start, LEFT_OUT.clone(), Origin::Visibility));
                start + 1
            }
            Role::User => {
                emit(Shown::Stored(start, &head.to_message()));
                start + 1
            }
            Role::System | Role::Developer => start + 1,
            Role::Tool => start,
        };
        for index in orphans..start + round.len() {
            emit(Shown::Repair(Repair::OrphanResult { index }));
        }
    }

    /// Whether a reply's calls and results are hidden, or `None` if the whole round is.
    pub(crate) fn hidden(&self, reply: &Message, in_latest_turn: bool) -> Option<Hidden> {
        let is_own = self.is_own(reply);
        match sender(reply) {
            // An agent that could not see its own calls would make them again, for ever.
            _ if is_own && in_latest_turn && self.agent.is_some() => Some(Hidden::default()),
            Some(sender) if !self.visibility.shows_sender(sender, is_own) => None,
            _ => Some(Hidden {
                calls: self.visibility.hide_tool_calls,
                responses: self.visibility.hide_tool_responses,
            }),
        }
    }

    fn is_own(&self, reply: &Message) -> bool {
        sender(reply).is_none_or(|sender| Some(sender) == self.agent)
    }

    fn show_reply<M: Trimmable>(
        &self,
        start: usize,
        reply: &Message,
        results: &[M],
        in_latest_turn: bool,
        emit: &mut impl FnMut(Shown<'_>),
    ) {
        let Some(hidden) = self.hidden(reply, in_latest_turn) else { return };
        if !hidden.calls || says_anything(reply) {
            let summary = (!self.is_own(reply)).then(|| self.summary(start, reply, emit)).flatten();
            let strip = hidden.calls && uses_tools(reply);
            emit(shown(start, reply, summary, strip.then_some(without_calls)));
        }

        let mut open = OpenCalls::new(&reply.tool_calls);
        for (index, result) in (start + 1..).zip(results) {
            if !result.answers_a_call() {
                emit(Shown::Stored(index, &result.to_message()));
                continue;
            } else if hidden.calls && hidden.responses {
                continue;
            }
            let result = result.to_message();
            if open.answer(&result).is_none() {
                emit(Shown::Repair(Repair::OrphanResult { index }));
            } else if hidden.responses {
                emit(shown(index, &result, None, Some(placeholder_for)));
            } else {
                let summary = self.summary(index, &result, emit);
                emit(shown(index, &result, summary, hidden.calls.then_some(as_plain_text)));
            }
        }
        let unanswered = open.unanswered();
        if !unanswered.is_empty() && !hidden.calls {
            let ids: Vec<_> =
                unanswered.iter().map(|at| reply.tool_calls[*at].id.clone()).collect();
            for id in &ids {
                emit(Shown::Made(start, Message::interrupted(id), Origin::Interruption));
            }
            emit(Shown::Repair(Repair::UnansweredCalls { index: start, ids }));
        }
    }

    fn summary(
        &self,
        index: usize,
        message: &Message,
        emit: &mut impl FnMut(Shown<'_>),
    ) -> Option<Message> {
        match self.summaries?.of(index, message) {
            Summary::Ready(summary) => return Some(summary),
            Summary::Due => emit(Shown::Unsummarised(index)),
            Summary::None => {}
        }
        None
    }
}

/// A stored message or its summary, after any edit that visibility asks for.
fn shown(
    index: usize,
    stored: &Message,
    summary: Option<Message>,
    edit: Option<impl Fn(&Message) -> Message>,
) -> Shown<'_> {
    match (summary, edit) {
        (None, None) => Shown::Stored(index, stored),
        (None, Some(edit)) => Shown::Made(index, edit(stored), Origin::Visibility),
        (Some(summary), None) => Shown::Made(index, summary, Origin::Summary),
        (Some(summary), Some(edit)) => Shown::Made(index, edit(&summary), Origin::Summary),
    }
}
