//! The limits that a whole run tree shares.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cost, Faults};

/// Each level of agents is polled inside the one above it, so depth uses up the stack.
const MAX_DEPTH: u32 = 16;
const MAX_SECONDS: f64 = 365.0 * 24.0 * 3600.0;

/// The limits on what a run may use, counted over all of its agents together. A run that resumes or
/// retries a turn starts with a fresh budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Model calls. The default is 50.
    pub steps: u32,
    /// Tool calls. The default is 500.
    pub tool_calls: u32,
    /// Input and output tokens, checked before each model call. The default is 10 million.
    pub tokens: u64,
    /// The most that the models' tokens may cost, checked before each model call. There is no cap
    /// by default. If you set one, every model needs a price and must report its usage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Levels of agents below the first. The default is 8, and the most is 16.
    pub depth: u32,
    /// Seconds from start to end. The default is 1,800.
    pub time_secs: f64,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            steps: 50,
            tool_calls: 500,
            tokens: 10_000_000,
            cost: None,
            depth: 8,
            time_secs: 1800.0,
        }
    }
}

impl Budget {
    /// Sets the maximum number of model calls.
    #[must_use]
    pub fn steps(self, steps: u32) -> Self {
        Self { steps, ..self }
    }

    /// Sets the maximum number of tool calls.
    #[must_use]
    pub fn tool_calls(self, tool_calls: u32) -> Self {
        Self { tool_calls, ..self }
    }

    /// Sets the maximum number of input and output tokens.
    #[must_use]
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens, ..self }
    }

    /// Sets the most that the models' tokens may cost, in the currency of their prices.
    #[must_use]
    pub fn cost(self, cost: f64) -> Self {
        Self { cost: Some(Cost::new(cost)), ..self }
    }

    /// Sets the maximum number of levels of agents below the first.
    #[must_use]
    pub fn depth(self, depth: u32) -> Self {
        Self { depth, ..self }
    }

    /// Sets the longest that the run may take.
    #[must_use]
    pub fn time(self, time: Duration) -> Self {
        Self { time_secs: time.as_secs_f64(), ..self }
    }

    /// Checks that the limits are usable.
    ///
    /// # Errors
    ///
    /// Returns a fault for each limit that is out of range, such as zero steps.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        for (field, limit) in [("steps", self.steps.into()), ("tokens", self.tokens)] {
            if limit == 0 {
                faults.add(field, "must be at least 1");
            }
        }
        if self.cost == Some(Cost::default()) {
            faults.add("cost", "must be more than 0");
        }
        if self.depth > MAX_DEPTH {
            faults.add("depth", format!("must be at most {MAX_DEPTH}"));
        }
        if self.time_secs <= 0.0 || self.time_secs.is_nan() {
            faults.add("time_secs", "must be more than 0");
        }
        faults.finish()
    }

    pub(super) fn duration(&self) -> Duration {
        Duration::try_from_secs_f64(self.time_secs.min(MAX_SECONDS)).unwrap_or_default()
    }
}

/// The part of a [`Budget`] that ran out, with what it allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BudgetLimit {
    /// Model calls.
    Steps(u32),
    /// Tool calls.
    ToolCalls(u32),
    /// Tokens.
    Tokens(u64),
    /// Money.
    Cost(Cost),
    /// Levels of agents.
    Depth(u32),
    /// Time.
    Time(Duration),
}

impl fmt::Display for BudgetLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Steps(most) => write!(f, "{most} steps (`budget.steps`)"),
            Self::ToolCalls(most) => write!(f, "{most} tool calls (`budget.tool_calls`)"),
            Self::Tokens(most) => write!(f, "{most} tokens (`budget.tokens`)"),
            Self::Cost(most) => write!(f, "{most} in cost (`budget.cost`)"),
            Self::Depth(most) => write!(f, "{most} levels of agents (`budget.depth`)"),
            Self::Time(most) => write!(f, "{most:?} (`budget.time_secs`)"),
        }
    }
}
