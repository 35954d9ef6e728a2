//! Prepares one request: finds the summaries that it needs, counts it, and learns from the provider's report.

use std::sync::Mutex;

use agent_core::hash::stable_hash;
use agent_core::sync::lock;
use agent_core::window::Rounds;
use agent_core::{BoxError, Message, View, ViewRequest};

use super::compose::{Composed, Composer};
use crate::calibration::{Calibration, Measured};
use crate::compaction::{self, SummaryRequest};
use crate::compression::PendingSummary;
use crate::cost::{Amounts, Meter, Unit, total};
use crate::cut::HeldCut;
use crate::filter::Filter;
use crate::index::Scan;
use crate::{Compression, Counter, Limit, SummaryError, TooLarge, Trimmer};

/// The tokens of a sentence or two.
const SHORT_MESSAGE: usize = 50;
const UNSURE: &str =
    "the smallest window may be over the limit: it is sent, because only the provider can tell";

pub(super) enum Progress<'a> {
    /// These messages must be summarised first.
    Compress(Vec<PendingSummary>),
    /// A model must summarise what was cut first.
    Compact(Box<SummaryRequest>),
    Done(View<'a>),
}

/// A history's last view that was counted in tokens, kept until the provider's report on it arrives.
#[derive(Default)]
struct Sent(Mutex<Option<(usize, Meter, Calibration, Measured)>>);

pub(super) struct Step<'s, 'a> {
    trimmer: &'s Trimmer,
    request: ViewRequest<'a>,
    filter: Filter<'s>,
    meter: Meter,
    calibration: Option<Calibration>,
    hold: Option<HeldCut>,
}

impl<'s, 'a: 's> Step<'s, 'a> {
    pub(super) fn new(
        trimmer: &'s Trimmer,
        compression: Option<&'s Compression>,
        request: ViewRequest<'a>,
    ) -> Self {
        let mut meter = match (trimmer.limit, request.limit) {
            (None, Some(_)) => trimmer.token_meter(Some(request.model)),
            _ => trimmer.meter(Some(request.model)),
        };
        let calibration = matches!(meter.unit, Unit::Tokens(_)).then(|| {
            Calibration::load(request.history, request.model, &meter, agent_hash(request))
        });
        meter.rates = calibration.as_ref().map(Calibration::rates).unwrap_or_default();

        if calibration.as_ref().is_some_and(Calibration::is_guessing) {
            meter.bound_tool_use(trimmer.capacity().min(request.limit.unwrap_or(usize::MAX)) / 4);
        }

        let summaries = compression.map(|compression| compression.summaries(request));
        // Agents that see everything share one cost index.
        let depends_on_agent = summaries.is_some() || trimmer.visibility.hides_anything();
        let agent = depends_on_agent.then_some(request.agent);
        let filter = Filter { agent, summaries, too_long: request.too_long, ..trimmer.filter() };
        let hold = trimmer.hold(request.history, &meter, Some(request));
        Self { trimmer, request, filter, meter, calibration, hold }
    }

    /// Whether the window, or what its note is made from, reaches back past the messages that are loaded.
    pub(super) fn needs_earlier(&self) -> bool {
        let (history, hold) = (self.request.history, self.hold.as_ref());
        let compacts = self.trimmer.compaction.is_some();
        match hold.and_then(|hold| hold.is_loaded) {
            Some(true) => return false,
            Some(false) if compacts => return true,
            _ => {}
        }
        Scan::of_history(history, &self.meter, self.filter, |scan| {
            let composer = Composer::new(self.trimmer, self.request, scan);
            let room =
                self.room(self.capacity(composer.uncharged)).saturating_sub(composer.fixed_cost);
            scan.read(room);
            let (mut lookback, mut earlier) = (0, 0_usize);
            if let Some(cut) = scan.widest(room, self.trimmer.keep).filter(|_| compacts) {
                lookback = compaction::lookback(&self.meter, room);
                earlier = history[..cut.start]
                    .iter()
                    .flat_map(|message| message.content.texts())
                    .map(str::len)
                    .sum();
            }
            scan.slots() == 0 || scan.slot(0).cost_to_end <= room || earlier < lookback
        })
    }

    pub(super) fn advance(&mut self) -> Result<Progress<'a>, TooLarge> {
        let (history, meter) = (self.request.history, self.meter.clone());
        let progress = Scan::of_history(history, &meter, self.filter, |scan| self.fit(scan));
        if let Some(hold) = &mut self.hold {
            hold.save(history);
        }
        match progress {
            Ok(progress) => Ok(progress),
            Err((error, fixed_cost)) => {
                self.without_allowances(error, fixed_cost).map(Progress::Done)
            }
        }
    }

    pub(super) fn finish(
        &mut self,
        task: SummaryRequest,
        reply: Result<String, BoxError>,
    ) -> Result<(), SummaryError> {
        self.hold.as_mut().map_or(Ok(()), |hold| task.finish(hold, reply))
    }

    /// Fits the view to the limit. The error comes with the fixed cost, which the request has whatever the
    /// user says.
    fn fit(&mut self, scan: &mut Scan<'_, 'a, Message>) -> Result<Progress<'a>, (TooLarge, usize)> {
        let composer = Composer::new(self.trimmer, self.request, scan);
        let capacity = self.capacity(composer.uncharged);
        let mut room = self.room(capacity);
        scan.read(room.saturating_sub(composer.fixed_cost));
        let due = scan.take_unsummarised();
        if !due.is_empty() {
            return Ok(Progress::Compress(due));
        }

        // The uncertainty depends on which messages stay, so lower the room until the upper bound fits.
        let (mut composed, cost, measured) = loop {
            let composed = composer.compose(scan, room, self.hold.as_mut());
            let (cost, measured) = self.measure(&composed, composer.uncharged);
            if cost <= capacity || composed.cost > room || room == 0 {
                break (composed, cost, measured);
            }
            room = (composed.cost as f64 * capacity as f64 / cost as f64 * 0.995) as usize;
        };
        self.trimmer.check(cost).map_err(|error| (error, composer.fixed_cost))?;
        let by_model =
            self.trimmer.compaction.as_ref().is_some_and(|compaction| compaction.uses_a_model());
        let hold =
            self.hold.as_ref().filter(|_| by_model && !composed.view.report.dropped.is_empty());
        if let Some(task) = hold.and_then(|hold| SummaryRequest::due(hold, scan, composed.room)) {
            return Ok(Progress::Compact(Box::new(task)));
        }
        composed.view.report.cost = self.trimmer.limit.map(|_| cost);
        self.await_report(&mut composed.view, total([cost, composer.uncharged]), measured);
        Ok(Progress::Done(composed.view))
    }

    /// The limit less the reserve, or the model's own limit if an overflow has shown a lower one.
    fn capacity(&self, uncharged: usize) -> usize {
        let of_model = self.request.limit.filter(|_| self.calibration.is_some());
        self.trimmer
            .capacity()
            .min(of_model.map_or(usize::MAX, |limit| limit.saturating_sub(uncharged)))
    }

    /// Converts a capacity in the provider's tokens to our own count, by the last request's error and any
    /// margin.
    fn room(&self, capacity: usize) -> usize {
        let Some(calibration) = &self.calibration else { return capacity };
        let tools = self.trimmer.tools.as_deref().unwrap_or(self.request.tools);
        // A limit that an overflow has shown leaves room already.
        let needs_margin = calibration.needs_margin() && self.request.limit.is_none();
        let margin = if needs_margin { self.meter.margin(capacity, !tools.is_empty()) } else { 0 };
        (capacity - margin).saturating_add_signed(-calibration.offset() as isize)
    }

    /// An upper bound on a view's cost, and the measurement to compare the provider's report with.
    fn measure(&self, composed: &Composed<'a>, uncharged: usize) -> (usize, Option<Measured>) {
        let Some(calibration) = &self.calibration else { return (composed.cost, None) };
        let mut added = Amounts::default();
        if calibration.is_trusted() {
            let reported = calibration.reported();
            if reported.is_none() {
                self.meter.measure_request(&mut added);
                self.meter.measure_tools(self.request.tools, &mut added);
            }
            for message in composed.added_since(self.request.history, reported) {
                self.meter.measure_message(message, &mut added);
            }
        }
        let measured = Measured {
            price: total([composed.cost, uncharged]),
            messages: composed.span.clone(),
            added,
        };
        (calibration.bound(&measured).saturating_sub(uncharged), Some(measured))
    }

    fn await_report(&mut self, view: &mut View<'a>, tokens: usize, measured: Option<Measured>) {
        if let Some((calibration, measured)) = self.calibration.take().zip(measured) {
            view.tokens = Some(tokens);
            let sent = self.request.history.cache::<Sent>();
            *lock(&sent.0) = Some((tokens, self.meter.clone(), calibration, measured));
        }
    }

    /// Sends the smallest window after all, if it fits when counted without allowances or corrections.
    ///
    /// An estimate that is too high must not refuse a request that may fit, since only a request brings the
    /// report that corrects it. And one outlier report must not block every later message.
    fn without_allowances(
        &mut self,
        error: TooLarge,
        fixed_cost: usize,
    ) -> Result<View<'a>, TooLarge> {
        let (Some(calibration), Some(Limit::Tokens(_)), Unit::Tokens(counter)) =
            (&self.calibration, self.trimmer.limit, &self.meter.unit)
        else {
            return Err(error);
        };
        let is_estimate = *counter == Counter::estimate();
        let is_stuck = (fixed_cost + SHORT_MESSAGE) as f64 + calibration.offset()
            >= self.trimmer.capacity() as f64;
        let is_guess = is_estimate && calibration.is_guessing();
        if !(is_guess || is_stuck) {
            return Err(error);
        }
        let counter = if is_estimate { Counter::default() } else { counter.clone() };
        let plain = Meter::new(Unit::Tokens(counter), Some(self.trimmer.costs.unwrap_or_default()));
        let mut composed = Scan::of_history(self.request.history, &plain, self.filter, |scan| {
            scan.read(0);
            Composer::new(self.trimmer, self.request, scan).narrowest(scan, self.trimmer.capacity())
        });
        self.trimmer.check(composed.cost)?;
        composed.view.report.cost = Some(composed.cost);
        composed.view.report.warnings.push(UNSURE.to_owned());
        composed.cost = price(&self.meter, self.request, &composed.view);
        let (tokens, measured) = self.measure(&composed, 0);
        self.await_report(&mut composed.view, tokens, measured);
        Ok(composed.view)
    }
}

/// Learns from the input tokens that the provider counted in a view.
pub(super) fn observe(request: ViewRequest<'_>, view: &View<'_>, tokens: u64) {
    let sent = lock(&request.history.cache::<Sent>().0).take();
    // A view that was changed afterwards is not the one that was measured.
    let sent = sent.filter(|(counted, ..)| view.tokens == Some(*counted) && tokens > 0);
    let Some((_, meter, calibration, measured)) = sent else { return };
    let amounts = || {
        let mut amounts = Amounts::default();
        meter.measure_request(&mut amounts);
        meter.measure_tools(request.tools, &mut amounts);
        view.messages.iter().for_each(|message| meter.measure_message(message, &mut amounts));
        amounts
    };
    let at_rates = |rates| {
        let mut meter = meter.clone();
        meter.rates = rates;
        price(&meter, request, view)
    };
    let tokens = u32::try_from(tokens).unwrap_or(u32::MAX) as usize;
    calibration.observe(request.history, &measured, tokens, amounts, at_rates);
}

fn price(meter: &Meter, request: ViewRequest<'_>, view: &View<'_>) -> usize {
    let messages = view.messages.iter().map(|message| meter.message(message));
    total(messages.chain([meter.request(), meter.tools(request.tools)]))
}

/// Hashes an agent's name and tools, to tell whether the last reported request is comparable with this one.
///
/// The prompt is left out, since it may change a little each turn and its price accounts for that. The hash
/// also changes after a message that was too long, because that report says little about requests without it.
fn agent_hash(request: ViewRequest<'_>) -> u64 {
    let tools = request.tools.iter().map(|tool| tool.name.as_str());
    let too_long = request.too_long.last().map_or(0, |index| request.history.position(*index) + 1);
    stable_hash(tools.chain([request.agent]).collect::<Vec<_>>().join(" ")) ^ too_long as u64
}
