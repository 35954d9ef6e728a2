//! What a model answers.

use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Cost;
use crate::Message;

/// A model's whole reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelResponse {
    /// The assistant's message, with its tool calls.
    pub message: Message,
    /// The tokens that the request used.
    #[serde(default)]
    pub usage: Usage,
    /// Why the model stopped. Tools run if the message has calls, whatever this says.
    #[serde(default)]
    pub finish: Finish,
    /// The provider's explanation of a [`Finish::Refusal`], if it gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The name of the model that answered, when it is not the one that was asked, as after a
    /// fallback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    /// The size of the model's context window in tokens, if its server said so. An assistant keeps
    /// later requests within it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_limit: Option<u64>,
}

impl ModelResponse {
    /// Creates a complete reply that reports no usage.
    pub fn new(message: Message) -> Self {
        Self {
            message,
            usage: Usage::default(),
            finish: Finish::Complete,
            refusal: None,
            model: None,
            context_limit: None,
        }
    }

    /// Sets the tokens that the request used.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sets why the model stopped.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It finished its reply.
    #[default]
    Complete,
    /// It ran out of output tokens or context.
    Length,
    /// It declined, or a filter stopped it.
    Refusal,
}

/// Tokens used by one request or a whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All input tokens, those read from or written to a cache included.
    pub input_tokens: u64,
    /// All output tokens, reasoning included.
    pub output_tokens: u64,
    /// The input tokens that came from the provider's cache.
    pub cache_read_tokens: u64,
    /// The input tokens that were written to it.
    pub cache_write_tokens: u64,
    /// The output tokens that were spent on reasoning.
    pub reasoning_tokens: u64,
    /// What the tokens cost. Only requests to a model that has a [`Price`](super::Price) add to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

impl Usage {
    /// Creates a usage with no cached or reasoning tokens.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // The figures come from servers, so they must not be able to overflow.
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
        if let Some(cost) = other.cost {
            *self.cost.get_or_insert_default() += cost;
        }
    }
}
