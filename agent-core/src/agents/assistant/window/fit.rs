//! Cuts a view to the model's limit, where there is no policy or the policy has not.
//!
//! It needs no tokenizer: the provider refuses what is too long, so a rough count does.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::limit::Limit;
use crate::window::{CUT_TO, Cut, Keep, Rounds, Slot, positions, shorten};
use crate::{History, Message, MessageRef, Note, Part, Role, ToolDefinition, View, ViewRequest};

const PER_MESSAGE: usize = 5;
const PER_MEDIA: usize = 1_000;

/// The position of the first round that stays in one agent's requests, until they overflow again.
#[derive(Serialize, Deserialize)]
struct Start(usize);

impl Note for Start {
    const KEY: &'static str = "window.v1.cut";
}

/// How a view came out.
pub(super) struct Fitted {
    /// If not, the view is the smallest that there is.
    pub(super) fits: bool,
    start: Option<Start>,
}

impl Fitted {
    /// Keeps the cut for later requests. A request that was refused must not move it.
    pub(super) fn hold(self, request: ViewRequest<'_>) {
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

/// Whether a view with no policy could use messages from before those that are loaded.
pub(super) fn needs_earlier(request: ViewRequest<'_>, limit: &Limit) -> bool {
    let history = request.history;
    let is_loaded = |Start(start)| history.position(history.index_from(start)) == start;
    let shown = history.iter().enumerate().filter(|(index, _)| !request.too_long.contains(index));
    limit.rough().is_none_or(|most| {
        !history.notes().read(request.agent).is_some_and(is_loaded)
            && shown.map(|(_, message)| cost(message)).sum::<usize>() <= most
    })
}

/// The rough size of a request, in tokens.
pub(super) fn size(view: &View<'_>, tools: &[Arc<ToolDefinition>]) -> usize {
    (tools_cost(tools) + view.messages.iter().map(|message| cost(message)).sum::<usize>()).max(1)
}

/// `holds` cuts deeper and keeps the cut where it is, so that a prompt cache goes on hitting.
fn cut<'a>(view: &mut View<'a>, request: ViewRequest<'a>, most: usize, holds: bool) -> Fitted {
    let history = request.history;
    let is_fixed = |message: &Message| {
        message.role.is_system() || request.trailing.element_offset(message).is_some()
    };
    let fixed =
        view.messages.iter().filter(|message| is_fixed(message)).map(|message| cost(message));
    let fixed = tools_cost(request.tools) + fixed.sum::<usize>();
    let room = most.saturating_sub(fixed);

    let mut rounds = Priced::new(&view.messages, history, is_fixed, room);
    // A cut is held by the position of a stored message.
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
    // The slots reach back to the first message, so if nothing is cut, nothing is known of what is not loaded.
    let start =
        view.messages[cut.start..].iter().find_map(|message| history.element_offset(&**message));
    let start = start.filter(|_| cut.start > 0);
    let newest = apply(view, cut, is_fixed);
    view.report.dropped = dropped(view, history, start.unwrap_or(0));
    view.report.cost = None;
    if cut.cost > room {
        let round = &mut view.messages[newest..];
        let rest =
            (fixed + cut.cost).saturating_sub(round.iter().map(|message| cost(message)).sum());
        view.report.shortened =
            view.report.shortened.max(shorten(round, most.saturating_sub(rest), cost));
    }
    Fitted {
        fits: if cut.cost > room { size(view, request.tools) } else { fixed } <= most,
        start: start.filter(|_| holds).map(|start| Start(history.position(start))),
    }
}

/// Leaves out what is before the cut, and gives the new index of the message at it.
fn apply(view: &mut View<'_>, cut: Cut, is_fixed: impl Fn(&Message) -> bool) -> usize {
    let (after_cut, mut indices) = (view.messages.len() - cut.start, 0..);
    view.messages.retain(|message| {
        let index = indices.next();
        index >= Some(cut.start) || index == cut.question || is_fixed(message)
    });
    view.messages.len() - after_cut
}

/// The stretches before the history's message at `start` that the view lacks.
fn dropped(view: &View<'_>, history: &History, start: usize) -> Vec<std::ops::Range<usize>> {
    let kept = view.messages.iter().filter_map(|message| history.element_offset(&**message));
    let mut next = 0;
    let gaps = kept
        .take_while(|index| *index < start)
        .chain([start])
        .map(|kept| std::mem::replace(&mut next, kept + 1)..kept);
    positions(history, gaps.filter(|gap| !gap.is_empty()).collect())
}

/// A view's messages, priced from the end until they are more than the room.
struct Priced<'v, 'a> {
    messages: &'v [MessageRef<'a>],
    newest_first: Vec<Slot>,
    users: Vec<usize>,
    is_whole: bool,
}

impl<'v, 'a> Priced<'v, 'a> {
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
            let cost_to_end = cost(message) + last.map_or(0, |last| last.cost_to_end);
            newest_first.push(Slot { index, opens_round: message.role != Role::Tool, cost_to_end });
        }
        // Memories and notes have the user's role too. Only a policy that copies every message hides which is which.
        let by_user = || others().filter(|(_, message)| message.role == Role::User);
        let is_stored = |message: &Message| history.element_offset(message).is_some();
        let any_is_stored = by_user().any(|(_, message)| is_stored(message));
        let users = by_user().filter(|(_, message)| !any_is_stored || is_stored(message));
        Self { messages, newest_first, users: users.map(|(index, _)| index).collect(), is_whole }
    }

    /// The index in the view of the history's message at this position, if it has been priced.
    fn at(&self, history: &History, position: usize) -> Option<usize> {
        let is_it = |index: &usize| {
            history
                .element_offset(&*self.messages[*index])
                .is_some_and(|at| history.position(at) == position)
        };
        self.newest_first.iter().map(|slot| slot.index).find(is_it)
    }
}

impl Rounds for Priced<'_, '_> {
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
        cost(&self.messages[index])
    }
}

/// Whether a message weighs enough, by itself and beside the prompt and tools, to be why a request does not fit.
pub(super) fn is_large(message: &Message, prompt: &Message, tools: &[Arc<ToolDefinition>]) -> bool {
    const LEAST: usize = 200;
    cost(message) >= LEAST.max((cost(prompt) + tools_cost(tools)) / 4)
}

fn cost(message: &Message) -> usize {
    let calls = message
        .tool_calls
        .iter()
        .map(|call| PER_MESSAGE + text_cost(&call.name) + text_cost(&call.arguments));
    let media =
        message.content.parts().iter().filter(|part| !matches!(part, Part::Text { .. })).count();
    let reasoning = message.provider_data.iter().map(|(_, json)| json_bytes(json) / 4);
    PER_MESSAGE
        + PER_MEDIA * media
        + message.content.texts().map(text_cost).chain(calls).chain(reasoning).sum::<usize>()
}

fn tools_cost(tools: &[Arc<ToolDefinition>]) -> usize {
    let texts = |tool: &ToolDefinition| text_cost(&tool.name) + text_cost(&tool.description);
    tools.iter().map(|tool| PER_MESSAGE + texts(tool) + json_bytes(&tool.parameters) / 3).sum()
}

/// About what the usual tokenizers count: words are cheap, and numbers, codes and punctuation are not.
fn text_cost(text: &str) -> usize {
    let tenths = text.bytes().map(|byte| match byte {
        b' ' | b'a'..=b'z' => 2,
        0x80.. => 3,
        _ => 6,
    });
    tenths.sum::<usize>().div_ceil(10)
}

fn json_bytes(json: &Value) -> usize {
    match json {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(json_bytes).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| key.len() + 3 + json_bytes(value)).sum()
        }
        _ => 4,
    }
}
