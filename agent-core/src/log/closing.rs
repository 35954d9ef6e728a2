//! The messages that close an unanswered turn, so that the conversation is valid again.

use super::effects::report;
use super::frame::Phase;
use super::{Entry, State, Verdict};
use crate::Message;

const NOT_RUN: &str = "The call was not run.";
const UNSETTLED: &str = "The call was waiting for an approval or an answer, and got none.";

impl State {
    /// A result for each open call of the top-level turn, and a message that lists the turn's other
    /// effects.
    pub(crate) fn closing(&self) -> Vec<(usize, Message)> {
        let Some(turn) = self.open else { return Vec::new() };
        let mut messages = self.missing_results(turn);
        let mut effects = self.effects_below(turn);
        for (call, frame) in self.children(turn) {
            if frame.as_work().is_some_and(|work| work.position.is_some()) {
                let below = self.effects_below(call);
                effects.retain(|effect| effect.seq != call && !below.contains(effect));
            }
        }
        if !effects.is_empty() && self.turn(turn).is_some_and(|turn| turn.answer.is_none()) {
            let end = self.top.length + self.top.held.len() + messages.len();
            let text = format!("The task was not finished. {}", report(effects));
            messages.push((end, Message::assistant(text)));
        }
        messages
    }

    /// A result for each open call of this turn, with its position.
    pub(crate) fn missing_results(&self, turn: u64) -> Vec<(usize, Message)> {
        let calls = self.conversation(turn).open_calls();
        calls.map(|(position, id)| (position, self.unfinished(turn, position, id))).collect()
    }

    /// The result to record for a model's call that will never finish.
    pub(crate) fn unfinished(&self, turn: u64, position: usize, call_id: &str) -> Message {
        let sender = self.conversation(turn).round.as_ref().and_then(|round| round.sender.clone());
        let Some((call, frame)) = self.call_at(turn, position) else {
            return Message { sender, ..Message::tool_error(call_id, NOT_RUN) };
        };
        let is_waiting = self.waits(call).iter().any(|(_, wait)| wait.verdict.is_none());
        let mut result = match frame.phase {
            Phase::Paused if is_waiting => Message::tool_error(call_id, UNSETTLED),
            _ if self.is_unapproved(call) => Message::tool_error(call_id, NOT_RUN),
            Phase::Paused => {
                Message::tool_error(call_id, "The call was stopped before it went on.")
            }
            _ => Message::interrupted(call_id),
        };
        for (_, wait) in self.children(call) {
            if let Some(Verdict::Supplied(given) | Verdict::Answered(given)) =
                wait.as_wait().and_then(|it| it.verdict.as_ref())
            {
                result.content =
                    format!("{}\nIt had been given: {}", result.text(), given.text()).into();
            }
        }
        self.append_effects(call, &mut result);
        Message { sender, ..result }
    }

    /// The entries that abandon the top-level turn. Queued messages are added after its last
    /// result.
    pub(crate) fn abandonment(&self) -> Vec<Entry> {
        let closing = self.closing();
        let end = self.top.length + self.top.held.len() + closing.len();
        let closing = closing.into_iter().map(|(at, message)| Entry::message(at, message));
        closing.chain(self.deliveries(end)).chain(self.open.map(|_| Entry::Abandoned)).collect()
    }

    /// The entries that move the queued messages into the conversation, from this position on.
    pub(crate) fn deliveries(&self, first: usize) -> Vec<Entry> {
        let deliver = |(position, (_, message)): (usize, &(u64, Message))| Entry::Message {
            position,
            message: message.clone(),
            queued: true,
        };
        (first..).zip(&self.queue).map(deliver).collect()
    }
}
