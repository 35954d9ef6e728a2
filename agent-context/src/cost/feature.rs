//! The kinds of thing in a request that models count differently.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One kind of cost. A provider's reports correct each kind by a rate of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Feature {
    /// Text that a real tokenizer has counted.
    Counted,
    /// ASCII text, as the most efficient tokenizers count it.
    Words,
    /// The extra cost of ASCII text with a tokenizer that was made for English.
    Foreign,
    /// The extra cost of numbers when each digit is a token.
    Digits,
    /// The extra cost of punctuation and line breaks when they are seldom merged.
    Layout,
    /// Text in one block of Unicode.
    Script(u16),
    Request,
    Message,
    Call,
    /// The instructions that a chat template adds when there are tools.
    ToolUse,
    /// The layout of tool definitions.
    Schema,
    /// The escapes in a result that a chat template writes as a JSON string.
    Escapes,
    /// Reasoning that is sent back, which a provider may or may not count.
    Reasoning,
    Image,
    /// One recording or document, by a hash. Their sizes differ too much to share a rate.
    File(u16),
}

/// Adds up costs by kind.
pub(crate) trait Tally {
    fn add(&mut self, feature: Feature, amount: usize);
}

/// The amount of each kind in some messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Feature, usize)>", into = "Vec<(Feature, usize)>")]
pub(crate) struct Amounts(BTreeMap<Feature, usize>);

impl Amounts {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Feature, f64)> {
        self.0.iter().map(|(feature, amount)| (*feature, *amount as f64))
    }

    pub(crate) fn sum(&self) -> f64 {
        self.iter().map(|(_, amount)| amount).sum()
    }
}

impl Tally for Amounts {
    fn add(&mut self, feature: Feature, amount: usize) {
        if amount > 0 {
            let sum = self.0.entry(feature).or_default();
            *sum = sum.saturating_add(amount);
        }
    }
}

impl From<Vec<(Feature, usize)>> for Amounts {
    fn from(amounts: Vec<(Feature, usize)>) -> Self {
        Self(amounts.into_iter().collect())
    }
}

impl From<Amounts> for Vec<(Feature, usize)> {
    fn from(amounts: Amounts) -> Self {
        amounts.0.into_iter().collect()
    }
}

/// The true cost of each feature, as a share of its uncorrected cost. A missing feature has a rate of 1.
pub(crate) type Rates = BTreeMap<Feature, f64>;

/// Adds up costs, each multiplied by its rate.
pub(crate) struct Price<'a> {
    rates: &'a Rates,
    in_full: usize,
    corrected: f64,
}

impl<'a> Price<'a> {
    pub(crate) fn of(rates: &'a Rates, measure: impl FnOnce(&mut Self)) -> usize {
        let mut price = Self { rates, in_full: 0, corrected: 0.0 };
        measure(&mut price);
        price.in_full.saturating_add((price.corrected + 0.5) as usize)
    }
}

impl Tally for Price<'_> {
    #[inline]
    fn add(&mut self, feature: Feature, amount: usize) {
        match (!self.rates.is_empty()).then(|| self.rates.get(&feature)).flatten() {
            Some(rate) => self.corrected += rate * amount as f64,
            None => self.in_full = self.in_full.saturating_add(amount),
        }
    }
}
