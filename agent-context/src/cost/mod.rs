//! What a message costs, in the unit of a limit.

mod counter;
mod counts;
mod estimate;
mod feature;
mod meter;
mod template;
#[cfg(feature = "tokenizer")]
mod tokenizer;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use counter::Counter;
pub(crate) use counts::Counts;
pub(crate) use feature::{Amounts, Feature, Rates};
use feature::{Price, Tally};
pub(crate) use meter::{Meter, Unit};
use template::ChatTemplate;
#[cfg(feature = "tokenizer")]
pub use tokenizer::TokenizerError;

/// What a request costs beyond its text. The defaults are OpenAI's, in tokens.
///
/// If you set no costs, the counter chooses them. [`Counter::for_model`] adds what OpenAI charges beyond
/// these defaults. The estimate and a `tokenizer.json` use higher costs, which cover the usual chat
/// templates.
///
/// ```
/// let costs = agent_context::Costs::default().media(85).call(10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Costs {
    /// For the request as a whole: 3.
    pub request: usize,
    /// For each message, its role included: 4.
    pub message: usize,
    /// For a participant's name, on top of its text: 1.
    pub name: usize,
    /// For each tool call, on top of its name and arguments: 3.
    pub call: usize,
    /// For each image, recording or file, whatever its length: 765, a 1024 by 1024 image on GPT-4o.
    pub media: usize,
    /// For each tool definition, on top of its name, description and the JSON of its parameters: 10.
    pub tool: usize,
}

impl Costs {
    /// No costs beyond the text. This is the default under a character limit.
    pub const NONE: Self = Self { request: 0, message: 0, name: 0, call: 0, media: 0, tool: 0 };

    /// Sets the cost of the request as a whole.
    pub const fn request(mut self, cost: usize) -> Self {
        self.request = cost;
        self
    }

    /// Sets the cost of each message.
    pub const fn message(mut self, cost: usize) -> Self {
        self.message = cost;
        self
    }

    /// Sets the cost of a participant's name.
    pub const fn name(mut self, cost: usize) -> Self {
        self.name = cost;
        self
    }

    /// Sets the cost of each tool call.
    pub const fn call(mut self, cost: usize) -> Self {
        self.call = cost;
        self
    }

    /// Sets the cost of each image, recording or file.
    pub const fn media(mut self, cost: usize) -> Self {
        self.media = cost;
        self
    }

    /// Sets the cost of each tool definition.
    pub const fn tool(mut self, cost: usize) -> Self {
        self.tool = cost;
        self
    }
}

impl Default for Costs {
    fn default() -> Self {
        Self { request: 3, message: 4, name: 1, call: 3, media: 765, tool: 10 }
    }
}

/// Adds costs without overflowing, whatever a user's counter or costs say.
pub(crate) fn total(costs: impl IntoIterator<Item = usize>) -> usize {
    costs.into_iter().fold(0, usize::saturating_add)
}
