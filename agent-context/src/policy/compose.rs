//! Assembles a request from the prompt, the memories and the window, within the limit.

use std::ops::Range;

use agent_core::window::{LEFT_OUT, Rounds, shorten};
use agent_core::{History, Message, MessageRef, Recalled, Role, View, ViewRequest};

use crate::Trimmer;
use crate::cost::{Unit, total};
use crate::cut::{Choice, HeldCut, Room};
use crate::filter::Origin;
use crate::index::{Entry, Scan};

/// Ends a request whose last messages are hidden. Some providers refuse one that ends on an assistant's.
const GO_ON: &str = "[Go on with the user's latest request.]";

pub(super) struct Composer<'s, 'a> {
    trimmer: &'s Trimmer,
    request: ViewRequest<'a>,
    /// The cost of what every view holds.
    pub(super) fixed_cost: usize,
    /// The cost of the tools that are sent but not charged to the limit.
    pub(super) uncharged: usize,
}

/// An assembled view. Its cost is over the capacity if nothing fits.
pub(super) struct Composed<'a> {
    pub(super) view: View<'a>,
    pub(super) cost: usize,
    /// The room that was left for the conversation.
    pub(super) room: usize,
    /// The positions from the cut to the end.
    pub(super) span: Range<usize>,
    /// Where each of the view's messages comes from.
    sources: Vec<Source>,
}

#[derive(Clone, Copy)]
enum Source {
    Prompt,
    /// A message that stays although it may be before the cut: a system message, or the user's question.
    Pinned(usize),
    Round(usize),
    /// The note, which changes with the cut.
    Note,
    /// A message that is only in this request, such as the memories.
    Passing,
}

impl Composed<'_> {
    /// The messages that an earlier request, which covered `span`, did not have. With no span, that is all of
    /// them.
    pub(super) fn added_since(
        &self,
        history: &History,
        span: Option<Range<usize>>,
    ) -> impl Iterator<Item = &Message> {
        let is_new = move |source: Source| match (source, &span) {
            (Source::Prompt, Some(_)) => false,
            (Source::Pinned(index), Some(span)) => history.position(index) >= span.end,
            (Source::Round(index), Some(span)) => !span.contains(&history.position(index)),
            (Source::Note, Some(span)) => span.start != self.span.start,
            (Source::Passing, _) | (_, None) => true,
        };
        let sourced = self.view.messages.iter().zip(&self.sources);
        sourced.filter(move |(_, source)| is_new(**source)).map(|(message, _)| &**message)
    }
}

impl<'s, 'a> Composer<'s, 'a> {
    pub(super) fn new(
        trimmer: &'s Trimmer,
        request: ViewRequest<'a>,
        scan: &mut Scan<'_, 'a, Message>,
    ) -> Self {
        let sent = scan.counts.tools(request.tools);
        let charged = trimmer.tools.as_deref().map_or(sent, |tools| scan.counts.tools(tools));
        let trailing = total(request.trailing.iter().map(|message| scan.counts.made(message)));
        let fixed_cost =
            total([scan.base_cost(), scan.counts.extra(request.prompt), charged, trailing]);
        Self { trimmer, request, fixed_cost, uncharged: sent.saturating_sub(charged) }
    }

    /// The view within `capacity`. The scan must have been read that far.
    pub(super) fn compose(
        &self,
        scan: &mut Scan<'_, 'a, Message>,
        capacity: usize,
        hold: Option<&mut HeldCut>,
    ) -> Composed<'a> {
        self.around(scan, capacity, |scan, room| self.trimmer.choose(scan, room, hold, true))
    }

    /// The smallest view, shortened to `capacity` if need be.
    pub(super) fn narrowest(
        &self,
        scan: &mut Scan<'_, 'a, Message>,
        capacity: usize,
    ) -> Composed<'a> {
        self.around(scan, capacity, |scan, _| Choice::bare(scan.narrowest(self.trimmer.keep)))
    }

    fn around<'r>(
        &self,
        scan: &mut Scan<'r, 'a, Message>,
        capacity: usize,
        choose: impl FnOnce(&mut Scan<'r, 'a, Message>, Room) -> Choice,
    ) -> Composed<'a> {
        let (request, history) = (&self.request, self.request.history);
        let go_on = self.ends_on_a_reply(scan).then(|| Message::user(GO_ON));
        let fixed =
            total(go_on.iter().map(|message| scan.counts.extra(message)).chain([self.fixed_cost]));
        let spare = capacity.saturating_sub(total([fixed, scan.narrowest(self.trimmer.keep).cost]));
        let recalled = match self.trimmer.visibility.hide_tool_responses {
            true => request.recalled.without_tool_results(),
            false => request.recalled,
        };
        let memories = Memories::within(spare, recalled, scan);
        let room = Room { capacity, fixed: total([fixed, memories.cost]) };
        let mut choice = choose(scan, room);

        let mut composed = self.window(scan, room, &choice);
        if composed.cost > capacity && choice.note.is_some() {
            // Not even the shortest form of the round leaves room for the note.
            choice = Choice::bare(choice.cut);
            composed = self.window(scan, room, &choice);
        }
        if let Some(memories) = memories.message {
            let is_question = |source: &Source| match source {
                Source::Pinned(index) | Source::Round(index) => history[*index].role == Role::User,
                Source::Prompt | Source::Note | Source::Passing => false,
            };
            let at = 1 + composed.sources[1..].iter().rposition(is_question).unwrap_or(0);
            composed.view.messages.insert(at, memories.into());
            composed.sources.insert(at, Source::Passing);
        }
        let view = &mut composed.view;
        view.messages
            .extend(request.trailing.iter().map(MessageRef::from).chain(go_on.map(Into::into)));
        view.report.memories_dropped = recalled.items.len() - memories.count;
        composed.sources.resize(view.messages.len(), Source::Passing);
        composed
    }

    /// The prompt and the window, with its newest round shortened if it does not fit.
    fn window(&self, scan: &Scan<'_, 'a, Message>, room: Room, choice: &Choice) -> Composed<'a> {
        let history = self.request.history;
        let window = scan.window(choice, room.fixed);
        let (mut view, mut sources) =
            (View::new(Vec::with_capacity(window.len() + 4)), Vec::with_capacity(window.len() + 4));
        view.messages.push(self.request.prompt.into());
        sources.push(Source::Prompt);
        for (question, rounds, system) in window.runs() {
            let question_message =
                question.map(|index| match self.request.too_long.contains(&index) {
                    true => &*LEFT_OUT,
                    false => &history[index],
                });
            view.messages.extend(question_message.map(MessageRef::from));
            view.messages.extend(rounds.clone().map(|entry| {
                let origin = entry.made.as_ref().map(|made| made.origin);
                view.report.summarised += usize::from(origin == Some(Origin::Summary));
                shown(history, entry)
            }));
            view.messages.extend(system.map(|index| MessageRef::from(&history[index])));
            sources.extend(question.map(Source::Pinned));
            sources.extend(rounds.map(|entry| Source::Round(entry.index)));
            sources.extend(system.map(Source::Pinned));
        }
        if let Some(note) = &choice.note {
            view.messages.insert(1 + window.note_at(), MessageRef::Made(note.clone()));
            sources.insert(1 + window.note_at(), Source::Note);
        }
        view.report.compacted = choice.note.is_some();
        view.report.dropped = agent_core::window::positions(history, window.dropped());
        view.report.repaired = window.repairs().count();

        let mut cost = window.cost();
        if cost > room.capacity {
            let meter = &scan.counts.meter;
            let first = sources.iter().position(|source| matches!(source, Source::Round(_)));
            let round = &mut view.messages[first.unwrap_or(sources.len())..];
            let price = |round: &[MessageRef<'_>]| {
                total(round.iter().map(|message| meter.message(message)))
            };
            let rest = cost.saturating_sub(price(round));
            view.report.shortened = shorten(round, room.capacity.saturating_sub(rest), |message| {
                meter.message(message)
            });
            cost = total([rest, price(round)]);
        }
        let is_uncut = choice.cut.start == 0 && !history.has_earlier();
        let start = if is_uncut { 0 } else { history.position(choice.cut.start) };
        let span = start..history.position(history.len());
        Composed { view, cost, room: room.left(), span, sources }
    }

    /// Whether hiding has left an assistant's message at the end of the request.
    fn ends_on_a_reply(&self, scan: &Scan<'_, 'a, Message>) -> bool {
        let is_reply = |message: &Message| message.role == Role::Assistant;
        let shows_a_reply = |entry: &Entry| is_reply(&shown(self.request.history, entry));
        self.request.trailing.is_empty()
            && !self.request.history.last().is_some_and(is_reply)
            && scan.newest().is_some_and(shows_a_reply)
    }
}

#[inline]
fn shown<'a>(history: &'a [Message], entry: &Entry) -> MessageRef<'a> {
    match &entry.made {
        Some(made) => MessageRef::Made(made.message.clone()),
        None => MessageRef::Stored(&history[entry.index]),
    }
}

/// The memories that there is room for.
#[derive(Default)]
struct Memories {
    message: Option<Message>,
    count: usize,
    cost: usize,
}

impl Memories {
    fn within(room: usize, recalled: &Recalled, scan: &mut Scan<'_, '_, Message>) -> Self {
        // Memories are not part of the conversation, so a message limit does not count them.
        let is_charged = scan.counts.meter.unit != Unit::Messages;
        let mut most_first = (1..=recalled.items.len()).rev().map(|count| {
            let message = recalled.message(count);
            let cost = message
                .as_ref()
                .filter(|_| is_charged)
                .map_or(0, |message| scan.counts.extra(message));
            Self { message, count, cost }
        });
        most_first.find(|memories| memories.cost <= room).unwrap_or_default()
    }
}
