//! The `context:` block of an agent file.

use agent_core::Faults;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Compaction, Compression, Costs, Counter, Encoding, Keep, Limit, Policy, Trimmer, Visibility,
};

/// What an agent's model sees. By default that is all that fits the model's context window.
///
/// ```
/// let settings: agent_context::ContextSettings = serde_json::from_str(r#"{"mode": "tokens", "max_tokens": 8000}"#)?;
/// let policy = settings.build()?;
/// # Ok::<(), agent_core::BoxError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ContextSettings {
    /// The unit of the limit. The default is that of the one maximum that is set, or else `messages`.
    pub mode: Option<Mode>,
    /// The most messages in a request, system messages aside.
    pub max_messages: Option<usize>,
    /// The most tokens in a request.
    pub max_tokens: Option<usize>,
    /// The most characters in a request.
    pub max_chars: Option<usize>,
    /// The tokenizer. The default is the model's own if it is known, or else an estimate that its reports correct.
    pub encoding: Option<Encoding>,
    /// What is charged beyond the text.
    pub costs: Option<Costs>,
    /// Leaves the tool definitions out of the count.
    pub ignore_tool_definitions: bool,
    /// How much of a token or character limit to leave free for the reply.
    pub reserve: usize,
    /// The share of the limit to cut to on overflow, above 0 and at most 1. The cut then stays in place until
    /// the next overflow. The default is 0.8 for tokens and characters, and 1 for messages.
    pub cut_to: Option<f64>,
    /// What stays when not everything fits.
    pub keep: Keep,
    /// Turns on compaction, which replaces the messages that are cut with a note, and says who writes the
    /// note.
    pub compaction: Option<Summariser>,
    /// The only other agents whose messages are shown. If it is empty, all are shown.
    pub visible_senders: Vec<String>,
    /// Agents whose messages are not shown.
    pub hidden_senders: Vec<String>,
    /// Hides tool calls, except the agent's own in the current turn.
    pub hide_tool_calls: bool,
    /// Hides tool responses, except the agent's own in the current turn.
    pub hide_tool_responses: bool,
    /// Summarises long tool responses and other agents' messages.
    pub allow_compression: bool,
    /// The length in characters above which a message is summarised: at least 100, and 2,000 by default.
    pub compression_threshold: Option<usize>,
    /// Who writes the summaries.
    pub summariser: Summariser,
}

/// The unit of a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// By `max_messages`.
    Messages,
    /// By `max_tokens`.
    Tokens,
    /// By `max_chars`.
    Chars,
}

/// Who writes summaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Summariser {
    /// Quotes what matters most, and needs no model.
    #[default]
    BuiltIn,
    /// The agent's own model.
    Model,
}

impl ContextSettings {
    /// Builds the policy.
    ///
    /// # Errors
    ///
    /// Returns every fault of the settings, such as two maximums or a reserve that fills the limit.
    pub fn build(&self) -> Result<Policy, Faults> {
        let mut faults = Faults::default();
        let limit = self.limit(&mut faults);
        if let Some(limit @ (Limit::Tokens(amount) | Limit::Chars(amount))) = limit
            && self.reserve >= amount
        {
            faults.add("reserve", format_args!("must be below the limit of {limit}"));
        }
        let trimmer = Trimmer {
            limit,
            counter: self.encoding.map(Counter::from),
            costs: self.costs,
            keep: self.keep,
            reserve: self.reserve,
            cut_to: self.cut_to,
            tools: self.ignore_tool_definitions.then(Vec::new),
            visibility: self.visibility(),
            compaction: self.compaction.map(|writer| match writer {
                Summariser::BuiltIn => Compaction::built_in(),
                Summariser::Model => Compaction::by_own_model(),
            }),
        };
        let compression = self.compression();
        trimmer.find_faults(&mut faults);
        compression.find_faults(&mut faults);
        faults.finish()?;
        let policy = Policy::new(trimmer);
        Ok(if self.allow_compression { policy.compression(compression) } else { policy })
    }

    fn limit(&self, faults: &mut Faults) -> Option<Limit> {
        let maxima = [
            (Mode::Messages, "max_messages", self.max_messages.map(Limit::Messages)),
            (Mode::Tokens, "max_tokens", self.max_tokens.map(Limit::Tokens)),
            (Mode::Chars, "max_chars", self.max_chars.map(Limit::Chars)),
        ];
        let first_set = maxima.iter().find_map(|(mode, _, limit)| limit.and(Some(*mode)));
        let chosen_mode = self.mode.or(first_set);
        let mut chosen = None;
        for (mode, field, limit) in maxima {
            match limit {
                None => {}
                Some(_) if chosen_mode != Some(mode) => faults.add(
                    field,
                    "would have no effect: set one maximum, and `mode` to its unit or not at all",
                ),
                Some(limit) if limit.amount() == 0 => {
                    faults.add(field, "must be at least 1: leave it out for no limit");
                }
                Some(_) => chosen = limit,
            }
        }
        chosen
    }

    fn visibility(&self) -> Visibility {
        Visibility {
            visible_senders: self.visible_senders.clone(),
            hidden_senders: self.hidden_senders.clone(),
            hide_tool_calls: self.hide_tool_calls,
            hide_tool_responses: self.hide_tool_responses,
        }
    }

    fn compression(&self) -> Compression {
        let compression = match self.summariser {
            Summariser::BuiltIn => Compression::default(),
            Summariser::Model => Compression::default().by_own_model(),
        };
        match self.compression_threshold {
            Some(chars) => compression.threshold(chars),
            None => compression,
        }
    }
}
