//! The trimmer in a running agent: visibility, compression, memories and the limit, before every model call.

mod shorten;

use std::ops::ControlFlow::{Break, Continue};

use agent_core::{
    BoxError, ContextPolicy, Faults, Message, MessageRef, Recalled, Role, View, ViewRequest,
    async_trait,
};

use crate::compression::Summaries;
use crate::cost::{Meter, total};
use crate::ledger::{Entry, Scan};
use crate::lens::{Lens, Origin};
use crate::{Compression, TooLarge, Trimmer, Window};
use shorten::shorten_all;

/// Ends a request whose last messages are hidden. Some providers refuse one that ends on an assistant's.
const GO_ON: &str = "[Go on with the user's latest request.]";

/// A [`Trimmer`] that may also compress. [`ContextSettings`](crate::ContextSettings) builds one from a file.
///
/// ```
/// use agent_context::{Compression, Limit, Policy, Trimmer};
///
/// let policy = Policy::new(Trimmer::new(Limit::Tokens(8_000))).compression(Compression::default());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Policy {
    trimmer: Trimmer,
    compression: Option<Compression>,
}

impl Policy {
    /// A policy that only trims.
    pub fn new(trimmer: Trimmer) -> Self {
        Self { trimmer, compression: None }
    }

    /// Summarises long tool responses and other agents' messages before trimming.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = Some(compression);
        self
    }

    /// Says all that is wrong with the settings. Every view checks this first.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        self.trimmer.find_faults(&mut faults);
        if let Some(compression) = &self.compression {
            compression.find_faults(&mut faults);
        }
        faults.finish()
    }
}

#[async_trait]
impl ContextPolicy for Trimmer {
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
        self.validate()?;
        let step = Step::new(self, request, None);
        Ok(step.scan(|scan| {
            let fixed_cost = step.read(scan);
            step.compose(scan, fixed_cost)
        })?)
    }
}

#[async_trait]
impl ContextPolicy for Policy {
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
        let Some(compression) = &self.compression else {
            return self.trimmer.view(request).await;
        };
        self.validate()?;
        let step = Step::new(&self.trimmer, request, Some(compression.summaries(request)));
        let mut warnings = Vec::new();
        // Summaries make room for older messages, which may be due their own. Each is tried once, so this ends.
        loop {
            let composed = step.scan(|scan| {
                let fixed_cost = step.read(scan);
                match scan.take_unsummarised() {
                    due if due.is_empty() => Break(step.compose(scan, fixed_cost)),
                    due => Continue(due),
                }
            });
            match composed {
                Continue(due) => warnings.extend(compression.summarise(request, &due).await),
                Break(view) => {
                    let mut view = view?;
                    view.report.warnings = warnings;
                    return Ok(view);
                }
            }
        }
    }
}

/// The making of one request.
struct Step<'s, 'a> {
    trimmer: &'s Trimmer,
    request: ViewRequest<'a>,
    meter: Meter,
    lens: Lens<'s>,
}

impl<'s, 'a: 's> Step<'s, 'a> {
    fn new(
        trimmer: &'s Trimmer,
        request: ViewRequest<'a>,
        summaries: Option<Summaries<'s>>,
    ) -> Self {
        // Agents that see everything share one ledger.
        let is_personal = summaries.is_some() || trimmer.visibility.hides_anything();
        Self {
            trimmer,
            request,
            meter: trimmer.meter(Some(request.model)),
            lens: Lens { agent: is_personal.then_some(request.agent), summaries, ..trimmer.lens() },
        }
    }

    fn scan<T>(&self, work: impl FnOnce(&mut Scan<'_, 'a, Message>) -> T) -> T {
        Scan::of_history(self.request.history, &self.meter, self.lens, work)
    }

    /// Reads as far back as there is room, and gives the cost of what every view holds.
    fn read(&self, scan: &mut Scan<'_, 'a, Message>) -> usize {
        let request = &self.request;
        let tools = self.trimmer.tools.as_deref().unwrap_or(request.tools);
        let trailing = request.trailing.iter();
        let fixed_cost = total([
            scan.base_cost(),
            scan.counts.extra(request.prompt),
            scan.counts.tools(tools),
            total(trailing.map(|message| self.meter.message(message))),
        ]);
        scan.read(self.trimmer.room(fixed_cost));
        fixed_cost
    }

    fn compose(
        &self,
        scan: &mut Scan<'_, 'a, Message>,
        fixed_cost: usize,
    ) -> Result<View<'a>, TooLarge> {
        let (trimmer, request) = (self.trimmer, &self.request);
        let go_on = self.ends_on_a_reply(scan).then(|| Message::user(GO_ON));
        let go_on_cost = go_on.iter().map(|message| scan.counts.extra(message));
        let fixed_cost = total(go_on_cost.chain([fixed_cost]));

        let narrowest = scan.narrowest(trimmer.keep);
        let spare = trimmer.room(total([fixed_cost, narrowest.cost]));
        let memories = Memories::within(spare, request.recalled, scan);
        let fixed_cost = total([fixed_cost, memories.cost]);
        let hold = trimmer.hold(request.history, &self.meter, Some(request.agent));
        let cut = trimmer.cut(scan, fixed_cost, hold);
        let window = scan.window(cut.unwrap_or(narrowest), fixed_cost);

        let mut view = View::new(vec![request.prompt.into()]);
        self.show(&window, &mut view);
        let mut cost = window.cost();
        if cut.is_err() {
            cost = self.shorten_results(&window, &mut view);
            trimmer.check(cost)?;
        }
        if let Some(memories) = memories.message {
            let question = window
                .slots()
                .enumerate()
                .filter(|(_, (index, _))| request.history[*index].role == Role::User)
                .last();
            view.messages.insert(1 + question.map_or(0, |(at, _)| at), memories.into());
        }
        let trailing = request.trailing.iter().map(MessageRef::from);
        view.messages.extend(trailing.chain(go_on.map(Into::into)));
        view.report.memories_dropped = request.recalled.items.len() - memories.count;
        view.report.cost = trimmer.limit.map(|_| cost);
        Ok(view)
    }

    /// Whether hiding has left an assistant's message at the end of the request.
    fn ends_on_a_reply(&self, scan: &Scan<'_, 'a, Message>) -> bool {
        let history = self.request.history;
        let is_reply = |message: &Message| message.role == Role::Assistant;
        let shows_a_reply = |entry: &Entry| is_reply(&self.message(entry.index, Some(entry)));
        self.request.trailing.is_empty()
            && !history.last().is_some_and(is_reply)
            && scan.newest().is_some_and(shows_a_reply)
    }

    fn show(&self, window: &Window<'a>, view: &mut View<'a>) {
        view.messages.reserve(window.len());
        for (index, entry) in window.slots() {
            let made = entry.and_then(|entry| entry.made.as_ref());
            view.report.summarised +=
                usize::from(made.is_some_and(|made| made.origin == Origin::Summary));
            view.messages.push(self.message(index, entry));
        }
        view.report.dropped = window.dropped();
        view.report.repaired = window.repairs().count();
    }

    fn message(&self, index: usize, entry: Option<&Entry>) -> MessageRef<'a> {
        match entry.and_then(|entry| entry.made.as_ref()) {
            Some(made) => MessageRef::Made(made.message.clone()),
            None => MessageRef::Stored(&self.request.history[index]),
        }
    }

    /// Shortens the tool results of the window that the view ends with, and gives the new cost.
    fn shorten_results(&self, window: &Window<'a>, view: &mut View<'a>) -> usize {
        let first = view.messages.len() - window.len();
        let shown = window.slots().zip(&mut view.messages[first..]);
        let mut results: Vec<_> = shown
            .filter(|((index, _), _)| self.request.history[*index].role == Role::Tool)
            .filter_map(|((_, entry), message)| Some((entry?.cost(), message)))
            .collect();
        let results_cost = |results: &[(usize, _)]| total(results.iter().map(|(cost, _)| *cost));
        let rest = window.cost() - results_cost(&results);
        view.report.shortened = shorten_all(&mut results, self.trimmer.room(rest), &self.meter);
        total([rest, results_cost(&results)])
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
        let mut most_first = (1..=recalled.items.len()).rev().map(|count| {
            let message = recalled.message(count);
            let counted =
                message.as_ref().filter(|_| scan.counts.meter.unit != crate::cost::Unit::Messages);
            let cost = counted.map_or(0, |message| scan.counts.extra(message));
            Self { message, count, cost }
        });
        most_first.find(|memories| memories.cost <= room).unwrap_or_default()
    }
}
