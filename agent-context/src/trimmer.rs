//! The trimmer: its settings, and its choice of a cut.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use agent_core::{Faults, History, Notes, ToolDefinition};

use crate::cost::{Counts, Meter, Unit, total};
use crate::ledger::{Cut, Ledger, Scan};
use crate::lens::Lens;
use crate::{Costs, Counter, Keep, Limit, TooLarge, TrimError, Trimmable, Visibility, Window};

/// The share of a token or character limit that a running agent cuts to, unless told otherwise.
const RUNNING_MARK: f64 = 0.8;

/// Fits a history to a limit without ever parting a call from its results. The default has no limit.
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
    pub(crate) mark: Option<f64>,
    pub(crate) tools: Option<Vec<Arc<ToolDefinition>>>,
    pub(crate) visibility: Visibility,
}

/// Where a cut is kept between trims, and how deep a new one goes.
pub(crate) struct Hold<'a> {
    notes: &'a Notes,
    key: String,
    mark: f64,
}

impl Trimmer {
    /// A trimmer with this limit.
    pub fn new(limit: Limit) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }

    /// Sets how tokens are counted. The default is `o200k_base`, and in a running agent [`Counter::for_model`].
    pub fn counter(mut self, counter: impl Into<Counter>) -> Self {
        self.counter = Some(counter.into());
        self
    }

    /// Sets what is charged beyond the text, under a token or character limit.
    pub fn costs(mut self, costs: Costs) -> Self {
        self.costs = Some(costs);
        self
    }

    /// Charges these tool definitions to a token or character limit. A running agent charges its own by default.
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

    /// On overflow, cuts to this share of the limit, above 0 and at most 1, and holds that cut until the next
    /// overflow, so that a provider's prompt cache keeps hitting. The cut is saved with the history.
    ///
    /// The default is 1, which holds nothing. A running agent's is 0.8 under a token or character limit.
    pub fn cut_to(mut self, share: f64) -> Self {
        self.mark = Some(share);
        self
    }

    /// Hides senders or tool traffic. What is hidden takes no room.
    pub fn visibility(mut self, visibility: Visibility) -> Self {
        self.visibility = visibility;
        self
    }

    /// Says all that is wrong with the settings. Every trim checks this first.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        self.find_faults(&mut faults);
        faults.finish()
    }

    pub(crate) fn find_faults(&self, faults: &mut Faults) {
        if self.reserve > 0 && matches!(self.limit, Some(Limit::Messages(_))) {
            faults.add("reserve", "needs a limit in tokens or characters");
        }
        if !self.mark.is_none_or(|share| share > 0.0 && share <= 1.0) {
            faults.add("cut_to", "must be above 0 and at most 1, such as 0.8 for 80%");
        }
        self.visibility.find_faults(faults);
    }

    /// Gives the window. Counts stay with the history, so trimming it again costs only what was added.
    pub fn trim<'a>(&self, history: &'a History) -> Result<Window<'a>, TrimError> {
        self.validate()?;
        let meter = self.meter(None);
        let hold = self.hold(history, &meter, None);
        Scan::of_history(history, &meter, self.lens(), |scan| self.fit(scan, hold))
    }

    /// Gives the window of any slice of messages, such as your own type. It keeps no counts and holds no cut.
    pub fn trim_slice<'a, M: Trimmable>(
        &self,
        messages: &'a [M],
    ) -> Result<Window<'a, M>, TrimError> {
        self.validate()?;
        let (mut counts, mut ledger) = (Counts::new(self.meter(None)), Ledger::default());
        let mut scan = Scan::new(messages, self.lens(), &mut counts, &mut ledger);
        self.fit(&mut scan, None)
    }

    fn fit<'m, M: Trimmable>(
        &self,
        scan: &mut Scan<'_, 'm, M>,
        hold: Option<Hold<'_>>,
    ) -> Result<Window<'m, M>, TrimError> {
        let tools = scan.counts.tools(self.tools.as_deref().unwrap_or_default());
        let fixed_cost = total([scan.base_cost(), tools]);
        scan.read(self.room(fixed_cost));
        let cut = self.cut(scan, fixed_cost, hold)?;
        Ok(scan.window(cut, fixed_cost))
    }

    /// Chooses the cut, when the rest of the request costs `fixed_cost`.
    pub(crate) fn cut<M: Trimmable>(
        &self,
        scan: &mut Scan<'_, '_, M>,
        fixed_cost: usize,
        hold: Option<Hold<'_>>,
    ) -> Result<Cut, TooLarge> {
        let (room, keep) = (self.room(fixed_cost), self.keep);
        let widest = scan.widest(room, keep);
        let widest = widest.unwrap_or_else(|| scan.narrowest(keep));
        self.check(total([fixed_cost, widest.cost]))?;
        let Some(Hold { notes, key, mark }) = hold.filter(|_| widest.start > 0) else {
            return Ok(widest);
        };

        let start = notes.get(&key).and_then(|note| serde_json::from_value(note).ok());
        if let Some(held) = start.and_then(|start| scan.held(start, room, keep)) {
            return Ok(held);
        }
        let lower_room = ((self.room(0) as f64 * mark) as usize).saturating_sub(fixed_cost);
        let cut = scan.widest(lower_room.min(room), keep);
        let cut = cut.unwrap_or_else(|| scan.narrowest(keep));
        notes.set(&key, cut.start);
        Ok(cut)
    }

    /// What is left for the conversation, when the rest of the request costs `fixed_cost`.
    pub(crate) fn room(&self, fixed_cost: usize) -> usize {
        let limit = self.limit.map_or(usize::MAX, Limit::amount);
        limit.saturating_sub(total([fixed_cost, self.reserve]))
    }

    pub(crate) fn check(&self, cost: usize) -> Result<(), TooLarge> {
        let needed = total([cost, self.reserve]);
        match self.limit {
            Some(limit) if needed > limit.amount() => Err(TooLarge { needed, limit }),
            _ => Ok(()),
        }
    }

    pub(crate) fn meter(&self, model: Option<&str>) -> Meter {
        let (unit, costs) = match self.limit {
            None | Some(Limit::Messages(_)) => (Unit::Messages, Costs::NONE),
            Some(Limit::Chars(_)) => (Unit::Chars, self.costs.unwrap_or(Costs::NONE)),
            Some(Limit::Tokens(_)) => {
                let counter = self.counter.clone().or_else(|| model.map(Counter::for_model));
                let unit = Unit::Tokens(counter.unwrap_or_default());
                (unit, self.costs.unwrap_or_default())
            }
        };
        Meter { unit, costs }
    }

    pub(crate) fn lens(&self) -> Lens<'_> {
        Lens { visibility: &self.visibility, agent: None, summaries: None }
    }

    pub(crate) fn hold<'a>(
        &self,
        history: &'a History,
        meter: &Meter,
        agent: Option<&str>,
    ) -> Option<Hold<'a>> {
        let by_default = (agent.is_some() && meter.unit != Unit::Messages).then_some(RUNNING_MARK);
        let mark = self.mark.or(by_default).filter(|mark| *mark < 1.0)?;
        // Each agent and setting has its own cut. Should a new compiler hash differently, the price is one new cut.
        let mut hasher = DefaultHasher::new();
        (agent, meter, self.limit, self.reserve, self.keep).hash(&mut hasher);
        (&self.visibility, mark.to_bits()).hash(&mut hasher);
        Some(Hold {
            notes: history.notes(),
            key: format!("context.v1.cut.{:016x}", hasher.finish()),
            mark,
        })
    }
}
