//! What a request can do without, and what a model's server has refused so far.
//!
//! There is no table of models. A request holds everything at first. When the server names one of
//! these things in a 4xx, the request goes again without it. If that works, the thing is left out
//! from then on. Nothing that a right result depends on is listed here.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::failure::Failure;
use super::lock;

/// Past this many, the record of stale reasoning starts afresh. The cost is one repeated request a conversation.
const MAX_STALE: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Optional {
    CacheMarks,
    /// Arguments and output are validated anyway.
    Strict,
    /// The prompt holds the schema too, and the reply is validated.
    OutputFormat,
    /// The caller also asks in words, and checks the reply.
    ForcedToolChoice,
    NoToolChoice,
    ParallelCalls,
    /// Budgets need usage, so a stream that may not ask for it gives way to a plain request.
    Streaming,
    /// The limit is then sent under its other name.
    MaxTokensName,
    /// Asking for encrypted reasoning, which a model that does not reason may refuse.
    EncryptedReasoning,
    /// Sending thinking as it is. Recent Claude models tie it to all that came before it, which
    /// trimming and memories change. Without it the server is asked to drop what no longer fits.
    BoundThinking,
    /// That request, which a gateway may not pass on.
    BlockBinding,
    /// Reasoning in a chat message's fields, which some servers write but do not read.
    ReasoningFields,
    /// The reasoning that this request held. Later reasoning is still sent.
    StaleReasoning,
    Temperature,
}

impl Optional {
    /// In the order in which they are suspected.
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

    /// Whether an error, in lower case, refuses this.
    fn is_refused_by(self, said: &str) -> bool {
        let any = |signs: &[&str]| signs.iter().any(|sign| mentions(said, sign));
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

/// Whether a word starts with `sign`, so that "restricted" does not count as "strict".
fn mentions(said: &str, sign: &str) -> bool {
    said.match_indices(sign).any(|(at, _)| !said[..at].ends_with(char::is_alphabetic))
}

/// What one model's server has refused. Clones of the model share it.
#[derive(Default)]
pub(super) struct Refusals {
    refused: AtomicU16,
    /// The fingerprints of stale reasoning.
    stale: Mutex<Arc<HashSet<u64>>>,
}

impl Refusals {
    pub(super) fn options(&self) -> Options {
        Options {
            refused: self.refused.load(Relaxed) & !Optional::StaleReasoning.bit(),
            sent: AtomicU16::new(0),
            stale: Arc::clone(&lock(&self.stale)),
            newly_stale: Mutex::default(),
        }
    }

    /// Takes note of what a request that succeeded had to leave out.
    pub(super) fn remember(&self, options: Options, model: &str) {
        let news = options.refused & !self.refused.fetch_or(options.refused, Relaxed);
        for optional in Optional::ALL.into_iter().filter(|optional| news & optional.bit() != 0) {
            tracing::warn!("the model {model} refused {} from now on", optional.consequence());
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

/// What one request leaves out, and what it holds that a refusal can be blamed on.
pub(super) struct Options {
    refused: u16,
    sent: AtomicU16,
    stale: Arc<HashSet<u64>>,
    newly_stale: Mutex<Vec<u64>>,
}

impl Options {
    pub(super) fn is_refused(&self, optional: Optional) -> bool {
        self.refused & optional.bit() != 0
    }

    pub(super) fn has_sent(&self, optional: Optional) -> bool {
        self.sent.load(Relaxed) & optional.bit() != 0
    }

    /// Whether to send this. Ask only when there is something to send.
    pub(super) fn send(&self, optional: Optional) -> bool {
        self.sent.fetch_or(optional.bit() & !self.refused, Relaxed);
        !self.is_refused(optional)
    }

    /// Whether to send this stored reasoning back.
    pub(super) fn send_back(&self, reasoning: &Value) -> bool {
        let fingerprint = || BuildHasherDefault::<DefaultHasher>::default().hash_one(reasoning);
        if !self.stale.is_empty() && self.stale.contains(&fingerprint()) {
            return false;
        }
        let is_sent = self.send(Optional::StaleReasoning);
        if !is_sent {
            lock(&self.newly_stale).push(fingerprint());
        }
        is_sent
    }

    /// Leaves out the thing that the failure names, and tells whether there was one. Each goes only once, so repeats end.
    pub(super) fn leave_out_cause_of(&mut self, failure: &Failure) -> bool {
        let sent = std::mem::take(self.sent.get_mut());
        let Some(said) = failure.objection() else {
            return false;
        };
        let mut suspects = Optional::ALL.into_iter().filter(|optional| sent & optional.bit() != 0);
        let cause = suspects.find(|optional| optional.is_refused_by(&said));
        self.refused |= match cause {
            // That was asked for because some thinking is stale, so the thinking has to go too.
            Some(Optional::BlockBinding) => {
                Optional::BlockBinding.bit() | Optional::StaleReasoning.bit()
            }
            cause => cause.map_or(0, Optional::bit),
        };
        cause.is_some()
    }
}
