//! Cuts a view to the model's limit, if there is no context policy or the policy did not do so.
//!
//! A rough count is enough here, with no tokenizer, because the provider refuses a request that is
//! still too long.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::limit::Limit;
use crate::window::{CUT_TO, Cut, Keep, Rounds, Slot, positions, shorten};
use crate::{History, Message, MessageRef, Note, Role, ToolDefinition, View, ViewRequest};

/// The position of the first round that stays in one agent's requests, until they overflow again.
#[derive(Serialize, Deserialize)]
struct Start(usize);

impl Note for Start {
    const KEY: &'static str = "window.v1.cut";
}

/// The result of fitting a view.
pub(super) struct Fitted {
    /// Whether the view is within the limit. If it is not, it has been made as small as possible.
    pub(super) fits: bool,
    start: Option<Start>,
}

impl Fitted {
    /// Saves the cut for later requests. Do not call this for a request that overflowed.
    pub(super) fn save_cut(self, request: ViewRequest<'_>) {
        if let Some(start) = self.start {
            request.history.notes().write(request.agent, &start);
        }
    }
}

/// Brings the view within the limit, if it can.
pub(super) fn fit<'a>(view: &mut View<'a>, request: ViewRequest<'a>, limit: &Limit) -> Fitted {
    let mut fitted = match (view.tokens, limit.of_model().zip(limit.rough())) {
        (_, None) => Fitted { fits: true, start: None },
        (Some(tokens), Some((most, _))) => Fitted { fits: tokens <= most, start: None },
        (None, Some((_, most))) => cut(view, request, most, true),
    };
    if let Some(most) = limit.per_minute() {
        fitted.fits = cut(view, request, most, false).fits;
        view.tokens = None;
    }
    fitted
}

/// Whether a view without a policy has room for messages that are not loaded yet.
pub(super) fn needs_earlier(request: ViewRequest<'_>, limit: &Limit) -> bool {
    let history = request.history;
    let is_loaded = |Start(start)| history.index_of(start).is_some();
    let shown = history.iter().enumerate().filter(|(index, _)| !request.too_long.contains(index));
    limit.rough().is_none_or(|most| {
        !history.notes().read(request.agent).is_some_and(is_loaded)
            && shown.map(|(_, message)| message.rough_tokens()).sum::<usize>() <= most
    })
}

/// The rough size of a request, in tokens.
pub(super) fn size(view: &View<'_>, tools: &[Arc<ToolDefinition>]) -> usize {
    (tools_cost(tools) + view.messages.iter().map(|message| message.rough_tokens()).sum::<usize>())
        .max(1)
}

/// Cuts the view to `most` tokens. With `holds`, it cuts deeper than it must and then reuses that
/// cut, so that the provider's prompt cache keeps hitting.
fn cut<'a>(view: &mut View<'a>, request: ViewRequest<'a>, most: usize, holds: bool) -> Fitted {
    let history = request.history;
    let is_fixed = |message: &Message| {
        message.role.is_system() || request.trailing.element_offset(message).is_some()
    };
    let fixed = view
        .messages
        .iter()
        .filter(|message| is_fixed(message))
        .map(|message| message.rough_tokens());
    let fixed = tools_cost(request.tools) + fixed.sum::<usize>();
    let room = most.saturating_sub(fixed);

    let mut rounds = CostedRounds::new(&view.messages, history, is_fixed, room);
    // A cut is saved as the position of a stored message, so the view needs to have one.
    let holds =
        holds && view.messages.iter().any(|message| history.element_offset(&**message).is_some());
    let widest = rounds.widest(room, Keep::Turns);
    let held = history.notes().read(request.agent).filter(|_| holds);
    let held = held
        .and_then(|Start(start)| rounds.starting_at(rounds.at(history, start)?, room, Keep::Turns));
    let cut = match (widest, held) {
        (Some(whole), _) if whole.start == 0 && !history.has_earlier() => {
            return Fitted { fits: fixed <= most, start: None };
        }
        (_, Some(held)) => held,
        (Some(cut), None) if cut.start == 0 || !holds => cut,
        (Some(_), None) => {
            let lower = ((most as f64 * CUT_TO) as usize).saturating_sub(fixed);
            rounds.widest(lower, Keep::Turns).unwrap_or_else(|| rounds.narrowest(Keep::Turns))
        }
        (None, None) => rounds.narrowest(Keep::Turns),
    };
    // If nothing that is loaded was cut, there is no cut to save: earlier messages might fit too.
    let start =
        view.messages[cut.start..].iter().find_map(|message| history.element_offset(&**message));
    let start = start.filter(|_| cut.start > 0);
    let newest = apply(view, cut, is_fixed);
    view.report.dropped = dropped(view, history, start.unwrap_or(0));
    view.report.cost = None;
    if cut.cost > room {
        let round = &mut view.messages[newest..];
        let rest = (fixed + cut.cost)
            .saturating_sub(round.iter().map(|message| message.rough_tokens()).sum());
        view.report.shortened = view.report.shortened.max(shorten(
            round,
            most.saturating_sub(rest),
            Message::rough_tokens,
        ));
    }
    Fitted {
        fits: if cut.cost > room { size(view, request.tools) } else { fixed } <= most,
        start: start.filter(|_| holds).map(|start| Start(history.position(start))),
    }
}

/// Removes the messages before the cut, and returns the new index of the first one after it.
fn apply(view: &mut View<'_>, cut: Cut, is_fixed: impl Fn(&Message) -> bool) -> usize {
    let (after_cut, mut indices) = (view.messages.len() - cut.start, 0..);
    view.messages.retain(|message| {
        let index = indices.next();
        index >= Some(cut.start) || index == cut.question || is_fixed(message)
    });
    view.messages.len() - after_cut
}

/// The ranges of the history before `start` that the view leaves out.
fn dropped(view: &View<'_>, history: &History, start: usize) -> Vec<std::ops::Range<usize>> {
    let kept = view.messages.iter().filter_map(|message| history.element_offset(&**message));
    let mut next = 0;
    let gaps = kept
        .take_while(|index| *index < start)
        .chain([start])
        .map(|kept| std::mem::replace(&mut next, kept + 1)..kept);
    positions(history, gaps.filter(|gap| !gap.is_empty()).collect())
}

/// The costs of a view's messages, counted from the end until they exceed the room.
struct CostedRounds<'v, 'a> {
    messages: &'v [MessageRef<'a>],
    newest_first: Vec<Slot>,
    users: Vec<usize>,
    is_whole: bool,
}

impl<'v, 'a> CostedRounds<'v, 'a> {
    fn new(
        messages: &'v [MessageRef<'a>],
        history: &History,
        is_fixed: impl Fn(&Message) -> bool,
        room: usize,
    ) -> Self {
        let others = || messages.iter().enumerate().filter(|(_, message)| !is_fixed(message));
        let (mut newest_first, mut is_whole) = (Vec::<Slot>::new(), true);
        for (index, message) in others().rev() {
            let last = newest_first.last();
            if last.is_some_and(|last| last.opens_round && last.cost_to_end > room) {
                is_whole = false;
                break;
            }
            let cost_to_end = message.rough_tokens() + last.map_or(0, |last| last.cost_to_end);
            newest_first.push(Slot { index, opens_round: message.role != Role::Tool, cost_to_end });
        }
        // Memories and notes also have the user's role, so only stored messages count as the
        // user's. If a policy has copied every message, they cannot be told apart, and all count.
        let by_user = || others().filter(|(_, message)| message.role == Role::User);
        let is_stored = |message: &Message| history.element_offset(message).is_some();
        let any_is_stored = by_user().any(|(_, message)| is_stored(message));
        let users = by_user().filter(|(_, message)| !any_is_stored || is_stored(message));
        Self { messages, newest_first, users: users.map(|(index, _)| index).collect(), is_whole }
    }

    /// The index in the view of the message at this position, if its cost has been counted.
    fn at(&self, history: &History, position: usize) -> Option<usize> {
        let is_it = |index: &usize| {
            history
                .element_offset(&*self.messages[*index])
                .is_some_and(|at| history.position(at) == position)
        };
        self.newest_first.iter().map(|slot| slot.index).find(is_it)
    }
}

impl Rounds for CostedRounds<'_, '_> {
    fn slots(&self) -> usize {
        self.newest_first.len()
    }

    fn slot(&self, slot: usize) -> Slot {
        self.newest_first[self.slots() - 1 - slot]
    }

    fn is_whole(&self) -> bool {
        self.is_whole
    }

    fn users(&self) -> &[usize] {
        &self.users
    }

    fn user_cost(&mut self, index: usize) -> usize {
        self.messages[index].rough_tokens()
    }
}

/// Whether a message is large enough to be the reason that a request does not fit, both in itself
/// and compared with the prompt and tools.
pub(super) fn is_large(message: &Message, prompt: &Message, tools: &[Arc<ToolDefinition>]) -> bool {
    const LEAST: usize = 200;
    message.rough_tokens() >= LEAST.max((prompt.rough_tokens() + tools_cost(tools)) / 4)
}

fn tools_cost(tools: &[Arc<ToolDefinition>]) -> usize {
    tools.iter().map(|tool| tool.rough_tokens()).sum()
}
