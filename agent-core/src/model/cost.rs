//! What tokens cost.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, AddAssign};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Number;

use super::Usage;

/// How many of a [`Cost`]'s units make one unit of currency.
const SCALE: u64 = 1_000_000_000;
/// How many tokens a [`Price`] is quoted for.
const QUOTED_TOKENS: u128 = 1_000_000;

/// An amount of money, in whichever currency the prices are in.
///
/// It is a whole number of billionths, so sums are exact. In JSON it is a plain number.
///
/// ```
/// use agent_core::Cost;
///
/// assert_eq!(Cost::new(0.1) + Cost::new(0.2), Cost::new(0.3));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cost(u64);

impl Cost {
    /// The cost nearest to `amount`. A negative amount, or one that is not a number, is zero.
    pub fn new(amount: f64) -> Self {
        Self((amount * SCALE as f64).round() as u64)
    }

    /// The amount in units of currency.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / SCALE as f64
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.as_f64(), f)
    }
}

impl fmt::Debug for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cost({})", self.as_f64())
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.as_f64())
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Under `arbitrary_precision` a buffered number is a map, which `f64` does not accept.
        let number = Number::deserialize(deserializer)?;
        match number.as_f64() {
            Some(amount) if amount >= 0.0 => Ok(Self::new(amount)),
            _ => Err(D::Error::custom(format!("expected an amount of 0 or more, found {number}"))),
        }
    }
}

impl JsonSchema for Cost {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Cost".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "number", "minimum": 0})
    }
}

/// What a model charges for a million tokens.
///
/// ```
/// use agent_core::{Cost, Price, Usage};
///
/// assert_eq!(Price::new(2.5, 10.0).cost(&Usage::new(1_000, 100)), Cost::new(0.0035));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// The price of input.
    pub input: Cost,
    /// The price of input that is read from the prompt cache. The default is `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input: Option<Cost>,
    /// The price of input that is written to the prompt cache. The default is 1.25 times `input`,
    /// as Anthropic charges.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<Cost>,
    /// The price of output, reasoning included.
    pub output: Cost,
}

impl Price {
    /// Creates a price from those of a million input tokens and a million output tokens.
    pub fn new(input: f64, output: f64) -> Self {
        let (input, output) = (Cost::new(input), Cost::new(output));
        Self { input, cached_input: None, cache_write: None, output }
    }

    /// Sets the price of a million tokens that are read from the prompt cache.
    #[must_use]
    pub fn with_cached_input(self, price: f64) -> Self {
        Self { cached_input: Some(Cost::new(price)), ..self }
    }

    /// Sets the price of a million tokens that are written to the prompt cache.
    #[must_use]
    pub fn with_cache_write(self, price: f64) -> Self {
        Self { cache_write: Some(Cost::new(price)), ..self }
    }

    /// Computes the cost of these tokens.
    pub fn cost(&self, usage: &Usage) -> Cost {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let cache_write = self.cache_write.unwrap_or(self.input + Cost(self.input.0 / 4));
        let items = [
            (usage.input_tokens.saturating_sub(cached), self.input),
            (usage.cache_read_tokens, self.cached_input.unwrap_or(self.input)),
            (usage.cache_write_tokens, cache_write),
            (usage.output_tokens, self.output),
        ];
        let total = items
            .into_iter()
            .map(|(tokens, price)| u128::from(tokens) * u128::from(price.0))
            .fold(QUOTED_TOKENS / 2, u128::saturating_add);
        Cost(u64::try_from(total / QUOTED_TOKENS).unwrap_or(u64::MAX))
    }
}
