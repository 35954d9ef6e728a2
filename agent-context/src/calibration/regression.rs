//! Learns the rate of each kind of cost from the input tokens that a provider reports.
//!
//! This is Bayesian linear regression, updated with one report at a time. Every prediction has a standard
//! deviation, which is large for a mix of costs that no report has covered, such as a new script.

use serde::{Deserialize, Serialize};

use crate::cost::{Amounts, Feature, Rates};

/// The standard deviation of a whole request's size around what the true rates predict, as a share of that
/// size.
const REQUEST_NOISE: f64 = 0.012;
/// The standard deviation for a few messages. It is larger, because fewer words average out less.
pub(super) const MESSAGE_NOISE: f64 = 0.04;

/// A request as we measured it, and its size as the provider reported it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) amounts: Amounts,
    pub(super) tokens: usize,
}

/// A predicted number of tokens.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prediction {
    pub(super) mean: f64,
    /// The standard deviation that is due to uncertainty about the rates.
    pub(super) spread: f64,
}

#[derive(Debug, Default)]
pub(super) struct Regression {
    /// The mean of each rate that a report has covered.
    pub(super) rates: Rates,
    /// The covariance of the rates is the prior's, minus the outer product of each of these vectors with
    /// itself.
    explained: Vec<Rates>,
}

/// The mean and standard deviation of a rate across the models in use. An uncorrected count uses a rate of 1,
/// which is at the high end.
fn prior(feature: Feature) -> (f64, f64) {
    match feature {
        Feature::Counted => (1.0, 0.02),
        Feature::Words => (0.78, 0.08),
        Feature::Script(_) => (0.45, 0.25),
        Feature::Foreign | Feature::Digits | Feature::Escapes | Feature::Reasoning => (0.5, 0.4),
        Feature::Layout | Feature::Schema | Feature::Call | Feature::ToolUse => (0.4, 0.4),
        Feature::Message => (0.8, 0.3),
        // A provider may add a prompt of its own.
        Feature::Request => (0.4, 3.0),
        Feature::Image => (0.6, 3.0),
        Feature::File(_) => (1.0, 30.0),
    }
}

impl Regression {
    pub(super) fn from_reports(reports: &[Report]) -> Self {
        let mut regression = Self::default();
        reports.iter().for_each(|report| regression.learn(report));
        regression
    }

    pub(super) fn predict(&self, amounts: &Amounts) -> Prediction {
        let rate = |feature| self.rates.get(&feature).copied().unwrap_or(prior(feature).0);
        let mean = amounts.iter().map(|(feature, amount)| rate(feature).max(0.0) * amount).sum();
        Prediction { mean, spread: dot(&self.covariance(amounts), amounts).max(0.0).sqrt() }
    }

    fn learn(&mut self, Report { amounts, tokens }: &Report) {
        for (feature, _) in amounts.iter() {
            self.rates.entry(feature).or_insert(prior(feature).0);
        }
        let mut covariance = self.covariance(amounts);
        let noise = (REQUEST_NOISE * *tokens as f64).max(2.0);
        let variance = dot(&covariance, amounts).max(0.0) + noise * noise;
        let error = *tokens as f64 - dot(&self.rates, amounts);
        for (feature, shared) in &mut covariance {
            *self.rates.entry(*feature).or_default() += *shared * error / variance;
            *shared /= variance.sqrt();
        }
        self.explained.push(covariance);
    }

    /// The covariance of each rate with the size of these amounts.
    fn covariance(&self, amounts: &Amounts) -> Rates {
        let by_prior =
            amounts.iter().map(|(feature, amount)| (feature, prior(feature).1.powi(2) * amount));
        let mut covariance: Rates = by_prior.collect();
        for explained in &self.explained {
            let overlap = dot(explained, amounts);
            for (feature, share) in explained {
                *covariance.entry(*feature).or_default() -= share * overlap;
            }
        }
        covariance
    }
}

pub(super) fn dot(rates: &Rates, amounts: &Amounts) -> f64 {
    amounts.iter().filter_map(|(feature, amount)| Some(rates.get(&feature)? * amount)).sum()
}
