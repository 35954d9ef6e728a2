//! The optional features of a request, and which of them a model's server has rejected.
//!
//! There is no table of what each model supports. A request uses every feature at first. When the server
//! names one in a 4xx error, the request is sent again without it. If that works, the feature is left out
//! from then on. Nothing that a correct result depends on is optional.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use agent_core::sync::lock;
use serde_json::Value;

use super::failure::Failure;

/// The set of stale reasoning is cleared at this size, which costs one repeated request in each conversation.
const MAX_STALE: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Feature {
    CacheMarks,
    /// Strict schemas. Arguments and output are validated anyway.
    Strict,
    /// An output format. The prompt has the schema too, and the reply is validated.
    OutputFormat,
    /// Forcing a tool call. The caller also asks for it in words, and checks the reply.
    ForcedToolChoice,
    NoToolChoice,
    ParallelCalls,
    /// Streaming with usage. Budgets need usage, so without it the request is not streamed.
    Streaming,
    /// The usual name of the token limit. Without it, the limit is sent under its other name.
    MaxTokensName,
    /// Asking for encrypted reasoning, which a model that does not reason may refuse.
    EncryptedReasoning,
    /// Sending thinking unchanged. Recent Claude models tie it to all that came before it, which trimming and
    /// memories change. Without this feature, the server is asked to drop stale thinking.
    BoundThinking,
    /// Asking the server to drop stale thinking, which a gateway may not pass on.
    BlockBinding,
    /// Reasoning in a chat message's fields, which some servers write but do not read.
    ReasoningFields,
    /// The reasoning that this request held. Later reasoning is still sent.
    StaleReasoning,
    Temperature,
}

impl Feature {
    /// Every feature, in the order in which an error is checked against them.
    const ALL: [Self; 14] = [
        Self::CacheMarks,
        Self::Strict,
        Self::OutputFormat,
        Self::ForcedToolChoice,
        Self::NoToolChoice,
        Self::ParallelCalls,
        Self::Streaming,
        Self::MaxTokensName,
        Self::EncryptedReasoning,
        Self::BoundThinking,
        Self::BlockBinding,
        Self::ReasoningFields,
        Self::StaleReasoning,
        Self::Temperature,
    ];

    const fn bit(self) -> u16 {
        1 << self as u16
    }

    /// Whether a server's error, in lower case, rejects this feature.
    fn is_refused_by(self, error: &str) -> bool {
        let any = |phrases: &[&str]| phrases.iter().any(|phrase| mentions(error, phrase));
        let is_unknown = || {
            any(&["unsupported", "not support", "not permitted", "not allowed", "extra_forbidden"])
                || any(&["unknown", "unrecognized", "unexpected"])
        };
        match self {
            Self::CacheMarks => any(&["cache_control", "prompt_cache_breakpoint"]),
            Self::Strict => {
                any(&["strict", "invalid schema", "invalid json schema", "input_schema"])
                    || any(&["too complex", "schemas contains too many", "grammar"])
            }
            Self::OutputFormat => {
                any(&["response_format", "response format", "json_schema", "text.format"])
                    || any(&["output_config.format", "output format", "structured output"])
                    || (any(&["output_config"]) && is_unknown())
            }
            Self::ForcedToolChoice | Self::NoToolChoice => {
                any(&["tool_choice", "tool choice", "toolchoice", "forced tool"])
            }
            Self::ParallelCalls => any(&["parallel_tool_calls", "parallel tool"]),
            Self::Streaming => {
                any(&["stream_options", "include_usage", "'stream'", "verified to stream"])
            }
            // A server that has not named the newer field may ignore it, and so lose the limit.
            Self::MaxTokensName => any(&["max_completion_tokens"]) && is_unknown(),
            Self::EncryptedReasoning => any(&["encrypted", "include"]) && is_unknown(),
            Self::BoundThinking => any(&["prefix_mismatch_behavior"]),
            Self::BlockBinding => any(&["thinking", "block_binding", "beta"]),
            Self::ReasoningFields => {
                any(&["messages"]) && any(&["reasoning", "extra_content"]) && is_unknown()
            }
            Self::StaleReasoning => {
                (any(&["thinking"]) && any(&["signature", "block"]))
                    || any(&["thought signature", "thought_signature"])
                    || any(&["encrypted content", "encrypted_content", "encrypted reasoning"])
                    || any(&["type 'reasoning'", "'reasoning' item", "item with id"])
                    || any(&["duplicate item"])
            }
            // A value out of range is the author's to correct, and a schema's fault may name a `temperature` of its own.
            Self::Temperature => {
                any(&["temperature"])
                    && !any(&["range", "between", "maximum", "minimum", "less than"])
                    && !any(&["greater than", "<=", ">=", "must be in", "non-negative", "schema"])
            }
        }
    }

    const fn consequence(self) -> &'static str {
        match self {
            Self::CacheMarks => "cache marks, so they are left out",
            Self::Strict => "strict schemas, so schemas are sent without `strict`",
            Self::OutputFormat => "an output format, so only the prompt holds the schema",
            Self::ForcedToolChoice => "a forced `tool_choice`, so it is left out",
            Self::NoToolChoice => "the `tool_choice` none, so such requests hold no tools",
            Self::ParallelCalls => "`parallel_tool_calls`, so it is left out",
            Self::Streaming => "a stream with usage, so replies arrive whole",
            Self::MaxTokensName => "one name of `max_tokens`, so the other is used",
            Self::EncryptedReasoning => "to give encrypted reasoning, so it is not asked for",
            Self::BoundThinking => "stale thinking, so the server is asked to drop it",
            Self::BlockBinding => "`block_binding`, so it is left out",
            Self::ReasoningFields => "reasoning in messages, so it is not sent back",
            Self::StaleReasoning => "stale reasoning, so that reasoning is left out",
            Self::Temperature => "`temperature`, so it is left out",
        }
    }
}

/// Whether `phrase` occurs at the start of a word, so that "restricted" does not match "strict".
fn mentions(error: &str, phrase: &str) -> bool {
    error.match_indices(phrase).any(|(at, _)| !error[..at].ends_with(char::is_alphabetic))
}

/// The features that one model's server has rejected. Clones of the model share it.
#[derive(Default)]
pub(super) struct Rejections {
    refused: AtomicU16,
    /// The fingerprints of stale reasoning.
    stale: Mutex<Arc<HashSet<u64>>>,
}

impl Rejections {
    pub(super) fn options(&self) -> Options {
        Options {
            refused: self.refused.load(Relaxed) & !Feature::StaleReasoning.bit(),
            sent: AtomicU16::new(0),
            stale: Arc::clone(&lock(&self.stale)),
            newly_stale: Mutex::default(),
        }
    }

    /// Remembers the features that a successful request had to leave out, and warns once about each.
    pub(super) fn remember(&self, options: Options, model: &str) {
        let newly_refused = options.refused & !self.refused.fetch_or(options.refused, Relaxed);
        for feature in Feature::ALL.into_iter().filter(|feature| newly_refused & feature.bit() != 0)
        {
            tracing::warn!("the model {model} refused {} from now on", feature.consequence());
        }
        drop(options.stale);
        let newly_stale = lock(&options.newly_stale);
        if !newly_stale.is_empty() {
            let mut stale = lock(&self.stale);
            if stale.len() >= MAX_STALE {
                *stale = Arc::default();
            }
            Arc::make_mut(&mut stale).extend(newly_stale.iter());
        }
    }
}

/// The features that one request leaves out, and those that it uses. Only the second kind can be the cause of
/// a rejection.
pub(super) struct Options {
    refused: u16,
    sent: AtomicU16,
    stale: Arc<HashSet<u64>>,
    newly_stale: Mutex<Vec<u64>>,
}

impl Options {
    pub(super) fn is_refused(&self, feature: Feature) -> bool {
        self.refused & feature.bit() != 0
    }

    pub(super) fn has_sent(&self, feature: Feature) -> bool {
        self.sent.load(Relaxed) & feature.bit() != 0
    }

    /// Whether to use this feature. It is then recorded as sent, so ask only when there is something to send.
    pub(super) fn send(&self, feature: Feature) -> bool {
        self.sent.fetch_or(feature.bit() & !self.refused, Relaxed);
        !self.is_refused(feature)
    }

    /// Whether to send this stored reasoning back.
    pub(super) fn send_back(&self, reasoning: &Value) -> bool {
        let fingerprint = || BuildHasherDefault::<DefaultHasher>::default().hash_one(reasoning);
        if !self.stale.is_empty() && self.stale.contains(&fingerprint()) {
            return false;
        }
        let is_sent = self.send(Feature::StaleReasoning);
        if !is_sent {
            lock(&self.newly_stale).push(fingerprint());
        }
        is_sent
    }

    /// Turns off the feature that the failure names, and returns whether there was one. Each is turned off
    /// only once, so the retries end.
    pub(super) fn disable_cause_of(&mut self, failure: &Failure) -> bool {
        let sent = std::mem::take(self.sent.get_mut());
        let Some(error) = failure.rejection_text() else {
            return false;
        };
        let mut candidates = Feature::ALL.into_iter().filter(|feature| sent & feature.bit() != 0);
        let cause = candidates.find(|feature| feature.is_refused_by(&error));
        self.refused |= match cause {
            // That was asked for because some thinking is stale, so the thinking has to go too.
            Some(Feature::BlockBinding) => {
                Feature::BlockBinding.bit() | Feature::StaleReasoning.bit()
            }
            cause => cause.map_or(0, Feature::bit),
        };
        cause.is_some()
    }
}
