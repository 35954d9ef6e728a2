//! The trimmer and its settings.

use std::sync::Arc;

use agent_core::window::CUT_TO;
use agent_core::{Faults, History, Message, Role, ToolDefinition, ViewRequest};

use crate::cost::{Counts, Meter, Unit, total};
use crate::cut::{HeldCut, Room};
use crate::filter::Filter;
use crate::index::{CostIndex, Scan};
use crate::{
    Compaction, Costs, Counter, Keep, Limit, TooLarge, TrimError, Trimmable, Visibility, Window,
};

/// Fits a history to a limit, without ever separating a tool call from its results. The default has no limit.
///
/// It holds no conversation, so one serves any number of histories. It is also a
/// [`ContextPolicy`](agent_core::ContextPolicy), for an assistant's `context`.
///
/// ```
/// use agent_context::{History, Limit, Message, Trimmer};
///
/// let history = History::from_iter([Message::system("Be brief."), "Hi".into(), Message::assistant("Hello"), "Bye".into()]);
/// let window = Trimmer::new(Limit::Tokens(20)).trim(&history)?;
///
/// assert!(window.indices().eq([0, 3]));
/// assert_eq!(window.dropped(), [1..3]);
/// # Ok::<(), agent_context::TrimError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Trimmer {
    pub(crate) limit: Option<Limit>,
    pub(crate) counter: Option<Counter>,
    pub(crate) costs: Option<Costs>,
    pub(crate) keep: Keep,
    pub(crate) reserve: usize,
    pub(crate) cut_to: Option<f64>,
    pub(crate) tools: Option<Vec<Arc<ToolDefinition>>>,
    pub(crate) visibility: Visibility,
    pub(crate) compaction: Option<Compaction>,
}

impl Trimmer {
    /// A trimmer with this limit.
    pub fn new(limit: Limit) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }

    /// Sets how tokens are counted. The default is [`Counter::for_model`] for the model of a running
    /// agent or a JSON request, and otherwise `o200k_base`.
    pub fn counter(mut self, counter: impl Into<Counter>) -> Self {
        self.counter = Some(counter.into());
        self
    }

    /// Sets what is charged beyond the text, under a token or character limit.
    pub fn costs(mut self, costs: Costs) -> Self {
        self.costs = Some(costs);
        self
    }

    /// Charges these tool definitions to a token or character limit. By default a running agent
    /// charges its own, and `trim_json` those of the request.
    pub fn tools(
        mut self,
        tools: impl IntoIterator<Item = impl Into<Arc<ToolDefinition>>>,
    ) -> Self {
        self.tools = Some(tools.into_iter().map(Into::into).collect());
        self
    }

    /// Leaves this much of a token or character limit free for the reply.
    pub fn reserve(mut self, amount: usize) -> Self {
        self.reserve = amount;
        self
    }

    /// Sets what stays when not everything fits.
    pub fn keep(mut self, keep: Keep) -> Self {
        self.keep = keep;
        self
    }

    /// Cuts to this share of the limit on overflow, and keeps the cut there until the next overflow, so that
    /// a provider's prompt cache keeps hitting. The share must be above 0 and at most 1.
    ///
    /// The cut is saved with the history. `trim_json` and `trim_slice` have no history, so they find it by
    /// trimming the chat as it stood before each reply.
    ///
    /// The default is 1, which keeps all that fits. Under a token or character limit it is 0.8 in a running
    /// agent, and for a history with compaction.
    pub fn cut_to(mut self, share: f64) -> Self {
        self.cut_to = Some(share);
        self
    }

    /// Replaces the messages that are cut with a note.
    pub fn compaction(mut self, compaction: Compaction) -> Self {
        self.compaction = Some(compaction);
        self
    }

    /// Hides senders, tool calls or tool results. What is hidden takes no room.
    pub fn visibility(mut self, visibility: Visibility) -> Self {
        self.visibility = visibility;
        self
    }

    /// Checks the settings. Every trim does this first.
    ///
    /// # Errors
    ///
    /// Returns every fault, such as a `cut_to` above 1 or a reserve under a message limit.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        self.find_faults(&mut faults);
        faults.finish()
    }

    pub(crate) fn find_faults(&self, faults: &mut Faults) {
        if self.reserve > 0 && matches!(self.limit, Some(Limit::Messages(_))) {
            faults.add("reserve", "needs a limit in tokens or characters");
        }
        if !self.cut_to.is_none_or(|share| share > 0.0 && share <= 1.0) {
            faults.add("cut_to", "must be above 0 and at most 1, such as 0.8 for 80%");
        }
        self.visibility.find_faults(faults);
    }

    /// Returns the messages that fit. The history caches their counts, so the next trim counts only new
    /// messages.
    ///
    /// # Errors
    ///
    /// Fails with [`TrimError::TooLarge`] if even the system messages, the latest user message and the newest
    /// round do not fit, and with [`TrimError::Invalid`] if a setting is wrong.
    pub fn trim<'a>(&self, history: &'a History) -> Result<Window<'a>, TrimError> {
        self.validate()?;
        let meter = self.meter(None);
        let mut hold = self.hold(history, &meter, None);
        let window = Scan::of_history(history, &meter, self.filter(), |scan| {
            let room = self.room(scan);
            self.fit(scan, room, hold.as_mut())
        });
        if let Some(hold) = &mut hold {
            hold.save(history);
        }
        Ok(window?)
    }

    /// Trims any slice of messages, such as your own type. It caches nothing between calls.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`trim`](Self::trim).
    pub fn trim_slice<'a, M: Trimmable>(
        &self,
        messages: &'a [M],
    ) -> Result<Window<'a, M>, TrimError> {
        let tools = self.tools.as_deref().unwrap_or_default();
        self.trim_request(messages, |message| message.role() == Role::Assistant, &[], tools, None)
    }

    /// The window of messages that are sent with a `preamble` and `tools`.
    pub(crate) fn trim_request<'a, M: Trimmable>(
        &self,
        messages: &'a [M],
        is_reply: impl Fn(&M) -> bool,
        preamble: &[Message],
        tools: &[Arc<ToolDefinition>],
        model: Option<&str>,
    ) -> Result<Window<'a, M>, TrimError> {
        self.validate()?;
        let (mut counts, mut cost_index) = (Counts::new(self.meter(model)), CostIndex::default());
        let beside = total([
            counts.tools(tools),
            total(preamble.iter().map(|message| counts.made(message))),
        ]);
        let (capacity, cut_to) = (self.usable(&counts.meter, tools), self.cut_to.unwrap_or(1.0));
        let mut hold = HeldCut::new(self, cut_to);
        let mut trim_to = |end: usize| {
            let mut scan = Scan::new(&messages[..end], self.filter(), &mut counts, &mut cost_index);
            let room = Room { capacity, fixed: total([scan.base_cost(), beside]) };
            self.fit(&mut scan, room, hold.as_mut())
        };
        if cut_to < 1.0 {
            // Each reply answered a request. Trimming them all again finds the cut that a history would hold by now.
            let replies = (1..messages.len()).filter(|end| is_reply(&messages[*end]));
            replies.for_each(|end| drop(trim_to(end)));
        }
        Ok(trim_to(messages.len())?)
    }

    fn fit<'m, M: Trimmable>(
        &self,
        scan: &mut Scan<'_, 'm, M>,
        room: Room,
        hold: Option<&mut HeldCut>,
    ) -> Result<Window<'m, M>, TooLarge> {
        scan.read(room.left());
        let choice = self.choose(scan, room, hold, false);
        let cost = total([room.fixed, choice.cost()]);
        self.check(cost)?;
        // The margin shrinks if the smallest window needs the room.
        let margin = self.capacity().saturating_sub(room.capacity.max(cost));
        Ok(scan.window(&choice, total([room.fixed, margin])))
    }

    /// The room for a history's window, outside an agent.
    pub(crate) fn room(&self, scan: &mut Scan<'_, '_, Message>) -> Room {
        let tools = self.tools.as_deref().unwrap_or_default();
        let fixed = total([scan.base_cost(), scan.counts.tools(tools)]);
        Room { capacity: self.usable(&scan.counts.meter, tools), fixed }
    }

    /// The capacity, less the margin for a prompt that the provider may add.
    fn usable(&self, meter: &Meter, tools: &[Arc<ToolDefinition>]) -> usize {
        self.capacity() - meter.margin(self.capacity(), !tools.is_empty())
    }

    /// The limit, less the reserve.
    pub(crate) fn capacity(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit.amount().saturating_sub(self.reserve))
    }

    pub(crate) fn check(&self, cost: usize) -> Result<(), TooLarge> {
        let needed = total([cost, self.reserve]);
        match self.limit {
            Some(limit) if needed > limit.amount() => Err(TooLarge::new(needed, limit)),
            _ => Ok(()),
        }
    }

    pub(crate) fn meter(&self, model: Option<&str>) -> Meter {
        match self.limit {
            None | Some(Limit::Messages(_)) => Meter::new(Unit::Messages, None),
            Some(Limit::Chars(_)) => Meter::new(Unit::Chars, self.costs),
            Some(Limit::Tokens(_)) => self.token_meter(model),
        }
    }

    pub(crate) fn token_meter(&self, model: Option<&str>) -> Meter {
        let counter = self.counter.clone().or_else(|| model.map(Counter::for_model));
        Meter::new(Unit::Tokens(counter.unwrap_or_default()), self.costs)
    }

    pub(crate) fn filter(&self) -> Filter<'_> {
        Filter { visibility: &self.visibility, agent: None, summaries: None, too_long: &[] }
    }

    /// Loads this trimmer's saved cut from the history, or returns `None` if it does not save cuts.
    pub(crate) fn hold(
        &self,
        history: &History,
        meter: &Meter,
        request: Option<ViewRequest<'_>>,
    ) -> Option<HeldCut> {
        let steps =
            (request.is_some() || self.compaction.is_some()) && meter.unit != Unit::Messages;
        let cut_to = self.cut_to.unwrap_or(if steps { CUT_TO } else { 1.0 });
        Some(HeldCut::new(self, cut_to)?.load(history, self, meter, request))
    }
}
