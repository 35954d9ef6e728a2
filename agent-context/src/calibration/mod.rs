//! Corrects token counts by the input tokens that a provider reports.
//!
//! The last request's size is known exactly. The next one's size is that, plus what was added and minus what
//! was cut, both at the rates that earlier reports have shown. The added part is charged at the high end of
//! its prediction.

mod regression;

use std::ops::Range;

use agent_core::{History, Note};
use serde::{Deserialize, Serialize};

use crate::cost::{Amounts, Feature, Meter, Rates};
use regression::{MESSAGE_NOISE, Regression, Report};

/// How many standard deviations count as certain.
const SIGMAS: f64 = 3.0;
const MAX_REPORTS: usize = 16;
/// A report is kept if the prediction was wrong, or uncertain, by at least this share of the request.
const INFORMATIVE: f64 = 0.015;
/// A report of more than this many times our upper bound invalidates all that was learnt.
const OUTLIER: f64 = 1.25;
/// An exact count exceeds the provider's only by its allowances, so a true report is at least this share of
/// it.
const CONFIRMS: f64 = 0.75;
/// A server that silently cuts whole messages reports sizes within these ratios of one another.
const NEAR_STALL: Range<f64> = 0.7..1.15;

/// The informative reports of one model. They seldom change after the first few.
#[derive(Default, Serialize, Deserialize)]
struct Reports {
    /// Whether reports have grown and shrunk with the request. Until they have, they can only raise counts.
    trusted: bool,
    /// Whether a report has confirmed an exact count, or raised it.
    is_confirmed: bool,
    /// The highest report that was too low to believe. The server may be cutting requests to about that size.
    stalled_at: Option<usize>,
    reports: Vec<Report>,
}

impl Note for Reports {
    const KEY: &'static str = "context.v1.reports";
}

/// The last request whose report was believed.
#[derive(Serialize, Deserialize)]
struct LastRequest {
    #[serde(rename = "sender")]
    agent_hash: u64,
    /// The positions from its cut to its end.
    messages: Range<usize>,
    price: usize,
    tokens: usize,
}

impl Note for LastRequest {
    const KEY: &'static str = "context.v1.request";
}

/// What one conversation has shown about how one model counts tokens.
pub(crate) struct Calibration {
    name: String,
    /// Identifies the agent and its tools. Another agent's last request says little about this one's next.
    agent_hash: u64,
    may_lower: bool,
    known: Reports,
    regression: Regression,
    last: Option<LastRequest>,
}

/// A request, priced at [`Calibration::rates`].
#[derive(Clone, Debug)]
pub(crate) struct Measured {
    pub(crate) price: usize,
    /// The positions from its cut to its end.
    pub(crate) messages: Range<usize>,
    /// What was not in the last request.
    pub(crate) added: Amounts,
}

impl Calibration {
    pub(crate) fn load(history: &History, model: &str, meter: &Meter, agent_hash: u64) -> Self {
        let name = meter.note_name(model);
        let known: Reports = history.notes().read(&name).unwrap_or_default();
        let last =
            history.notes().read::<LastRequest>(&name).filter(|last| last.agent_hash == agent_hash);
        let regression = Regression::from_reports(&known.reports);
        Self { name, agent_hash, may_lower: meter.errs_high(), known, regression, last }
    }

    /// Whether counts now follow the provider's reports, and are no longer a high guess.
    pub(crate) fn is_trusted(&self) -> bool {
        self.may_lower && self.known.trusted
    }

    /// Whether counts are still a high guess, which no report has confirmed or raised.
    pub(crate) fn is_guessing(&self) -> bool {
        let is_higher = |report: &Report| report.tokens as f64 > report.amounts.sum();
        self.may_lower && !self.known.trusted && !self.known.reports.iter().any(is_higher)
    }

    /// Whether the provider may add a prompt that no report has shown.
    pub(crate) fn needs_margin(&self) -> bool {
        if self.may_lower { self.is_guessing() } else { !self.known.is_confirmed }
    }

    pub(crate) fn rates(&self) -> Rates {
        let least = if self.is_trusted() { 0.0 } else { 1.0 };
        self.regression.rates.iter().map(|(feature, rate)| (*feature, rate.max(least))).collect()
    }

    /// The positions of the messages that the last report covered. It covered the prompt and tools too.
    pub(crate) fn reported(&self) -> Option<Range<usize>> {
        self.last.as_ref().map(|last| last.messages.clone())
    }

    /// By how much the last request was larger than its price.
    pub(crate) fn offset(&self) -> f64 {
        let offset = self.last.as_ref().map_or(0.0, |last| last.tokens as f64 - last.price as f64);
        if self.is_trusted() { offset } else { offset.max(0.0) }
    }

    /// An upper bound on the request's tokens.
    pub(crate) fn bound(&self, request: &Measured) -> usize {
        let priced = self.priced(&request.added);
        let added = self.regression.predict(&request.added);
        let likely = added.mean + SIGMAS * added.spread.hypot(MESSAGE_NOISE * added.mean);
        // The uncorrected price is already high enough, unless the reports have shown otherwise.
        let ceiling = request.added.sum().max(added.mean * (1.0 + SIGMAS * MESSAGE_NOISE));
        let added = if self.is_trusted() { likely.min(ceiling) } else { priced };
        (self.carried(request) + added).ceil() as usize
    }

    /// Learns from the `tokens` that the provider reported for a request. `measure` gives the request's
    /// amounts of each cost, and `price` gives its price at any rates.
    pub(crate) fn observe(
        mut self,
        history: &History,
        request: &Measured,
        tokens: usize,
        measure: impl FnOnce() -> Amounts,
        price: impl FnOnce(Rates) -> usize,
    ) {
        let (expected, size) = (request.price as f64, tokens as f64);
        if !self.may_lower && !self.known.is_confirmed && size >= CONFIRMS * expected {
            self.known.is_confirmed = true;
            history.notes().write(&self.name, &self.known);
        }
        let report = match (self.may_lower, self.known.trusted) {
            // An exact count is only ever raised, so until that happens there is nothing to keep.
            (false, _) if size <= expected && self.last.is_none() => return,
            (false, _) => {
                let is_news = size > expected || !self.known.reports.is_empty();
                (is_news && (size - expected).abs() > INFORMATIVE * size).then(measure)
            }
            // The provider has changed, or the report is an outlier. If we trusted it, no lower report would
            // be believed again.
            (true, true) if size > OUTLIER * self.bound(request) as f64 => {
                self.known.trusted = false;
                self.known.reports.clear();
                Some(measure())
            }
            // Near that size a cut request cannot be told from a whole one, so a report may only raise the count.
            (true, true) if self.is_near_stall(tokens) && size < self.expected(request) => return,
            (true, true) => match self.is_informative(request, tokens) {
                Some(is_informative) => is_informative.then(measure),
                None => {
                    self.known.stalled_at = self.known.stalled_at.max(Some(tokens));
                    return history.notes().write(&self.name, &self.known);
                }
            },
            (true, false) => Some(measure()),
        };
        let mut priced = request.price;
        if let Some(amounts) = report {
            self.add(Report { amounts, tokens });
            history.notes().write(&self.name, &self.known);
            priced = price(self.rates());
        }
        let last = LastRequest {
            agent_hash: self.agent_hash,
            messages: request.messages.clone(),
            price: priced,
            tokens,
        };
        history.notes().write(&self.name, &last);
    }

    fn is_near_stall(&self, tokens: usize) -> bool {
        self.known
            .stalled_at
            .is_some_and(|stall| NEAR_STALL.contains(&(tokens as f64 / stall as f64)))
    }

    /// The likely size of the request.
    fn expected(&self, request: &Measured) -> f64 {
        self.carried(request) + self.regression.predict(&request.added).mean
    }

    /// The size of what the request shares with the last one.
    fn carried(&self, request: &Measured) -> f64 {
        request.price as f64 + self.offset() - self.priced(&request.added)
    }

    /// Whether a report says something new about the rates, or `None` if it is too low to believe.
    /// A server that silently cuts a request reports what it kept.
    fn is_informative(&self, request: &Measured, tokens: usize) -> Option<bool> {
        let added = self.regression.predict(&request.added);
        let carried = self.carried(request);
        let error = tokens as f64 - (carried + added.mean);
        let mut changed = added.mean;
        if let Some(last) = &self.last {
            let only_grew =
                request.messages.start == last.messages.start && request.price > last.price;
            if tokens <= last.tokens && only_grew && error < 0.0 {
                return None;
            }
            changed += (last.tokens as f64 - carried).abs();
        }
        // Many providers stop counting reasoning once its turn is over.
        let has_reasoning = self.regression.rates.contains_key(&Feature::Reasoning);
        let noise = if has_reasoning { 2.0 * MESSAGE_NOISE } else { MESSAGE_NOISE } * changed;
        let is_credible = -error <= SIGMAS * added.spread.hypot(noise) + SIGMAS;
        let off = (tokens as f64 - request.price as f64).abs();
        is_credible.then_some(off.max(added.spread) > INFORMATIVE * tokens as f64)
    }

    fn add(&mut self, report: Report) {
        if self.may_lower && !self.known.trusted {
            self.known.trusted = self.follows_the_request(&report);
            if !self.known.trusted {
                self.known.reports.clear();
            }
        }
        if self.known.reports.len() == MAX_REPORTS {
            self.known.reports.remove(0);
        }
        self.known.reports.push(report);
        self.regression = Regression::from_reports(&self.known.reports);
    }

    /// Whether this report differs from the previous one in the same direction as the request does, and is
    /// plausible.
    fn follows_the_request(&self, report: &Report) -> bool {
        let Some(first) = self.known.reports.last() else { return false };
        let is_plausible = |regression: &Regression| {
            let expected = regression.predict(&report.amounts);
            let spread = expected.spread.hypot(MESSAGE_NOISE * expected.mean);
            report.tokens as f64 >= expected.mean - SIGMAS * spread
        };
        let growth = self.regression.predict(&report.amounts).mean
            - self.regression.predict(&first.amounts).mean;
        let moved = (report.tokens as f64 - first.tokens as f64) * growth > 0.0;
        // No tokenizer is much more efficient on ASCII than the best of OpenAI's.
        let words = report
            .amounts
            .iter()
            .filter(|(kind, _)| matches!(kind, Feature::Words | Feature::Counted));
        let least = words.map(|(_, amount)| amount).sum::<f64>() / 2.0;
        moved && is_plausible(&self.regression) && report.tokens as f64 >= least
    }

    /// What the meter charges for these amounts.
    fn priced(&self, amounts: &Amounts) -> f64 {
        let rates = self.rates();
        amounts.iter().map(|(feature, amount)| rates.get(&feature).unwrap_or(&1.0) * amount).sum()
    }
}
