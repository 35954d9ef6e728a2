//! Recognises a context overflow, and reads the figures in it. Providers share no error code for it, so this
//! matches their wording.

use serde_json::Value;

const PHRASES: [&str; 24] = [
    "context length",
    "context_length_exceeded",
    "context limit",
    "context size",
    "context window",
    "context_window_exceeded",
    "exceed_context_size",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "input is too long",
    "input token count",
    "input tokens exceed",
    "max_prompt_tokens_exceeded",
    "maximum allowed input length",
    "maximum model length",
    "maximum prompt length",
    "prompt exceeds max length",
    "prompt is too long",
    "prompt token count",
    "range of input length",
    "reduce the length of the messages",
    "request_too_large",
    "`inputs` must have less than",
    "`inputs` tokens + `max_new_tokens`",
];

// In these, `#` stands for the figure.
const LIMIT: [&str; 21] = [
    "context length is #",
    "context length is only #",
    "context length of #",
    "context length (#",
    "with # maximum context length",
    "context size (#",
    "context size is #",
    "maximum prompt length is #",
    "maximum model length of #",
    "allowed input length of #",
    "tokens allowed (#",
    "tokens allowed #",
    "supports up to #",
    "should be [1, #",
    "must be <= #",
    "must have less than #",
    "token limit: #",
    "limit of #",
    "limit is #",
    "limit #",
    " > #",
];
const INPUT: [&str; 18] = [
    "# tokens from the input",
    "# input tokens",
    "resulted in #",
    "too long: #",
    "context limit: #",
    "request contains #",
    "prompt contains #",
    "prompt has #",
    "request (#",
    "input (#",
    "(length #",
    "input length (#",
    "input length #",
    "token count (#",
    "token count is #",
    "token count of #",
    "current length is #",
    "given: #",
];
/// These give the input and the room for the reply as one sum.
const TOTAL: [&str; 4] = ["requested about #", "requested: #", "a total of #", "requested #"];
const OUTPUT: [&str; 8] = [
    "# in the completion",
    "# in the output",
    "# for the completion",
    "# tokens for the completion",
    "# output tokens",
    "# `max_new_tokens`",
    "is too large: #",
    " + #",
];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Overflow {
    /// The most input tokens: the model's limit, less the room that the request reserved for its reply.
    pub(super) limit: Option<u64>,
    pub(super) input: Option<u64>,
    pub(super) is_per_minute: bool,
}

/// Whether an error, in lower case, says that the request does not fit the context.
pub(super) fn is_named_in(text: &str) -> bool {
    PHRASES.iter().any(|phrase| text.contains(phrase))
}

/// Whether an error says that this one request is over the account's limit of tokens a minute. Waiting does
/// not help then.
pub(super) fn is_per_minute(text: &str) -> bool {
    text.contains("request too large") && text.contains("tokens per min")
}

impl Overflow {
    pub(super) fn read(text: &str, error: &Value) -> Self {
        let find = |patterns: &[&str]| patterns.iter().find_map(|pattern| figure(text, pattern));
        let output = find(&OUTPUT).unwrap_or(0);
        let limit = error["n_ctx"].as_u64().or_else(|| find(&LIMIT));
        let input = error["n_prompt_tokens"].as_u64().or_else(|| find(&INPUT));
        Self {
            limit: limit.map(|limit| limit.saturating_sub(output)),
            input: input.or_else(|| find(&TOTAL)?.checked_sub(output)).filter(|input| *input > 0),
            is_per_minute: is_per_minute(text),
        }
    }
}

/// The number that stands where the pattern has its `#`. It may have commas between thousands.
fn figure(text: &str, pattern: &str) -> Option<u64> {
    let (before, after) = pattern.split_once('#')?;
    let is_in_number = |c: char| c.is_ascii_digit() || c == ',';
    let starts = text.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| text.split_at(at));
    starts.filter(|(head, _)| head.ends_with(before) && !head.ends_with(is_in_number)).find_map(
        |(_, tail)| {
            let (number, rest) =
                tail.split_at(tail.find(|c| !is_in_number(c)).unwrap_or(tail.len()));
            rest.starts_with(after).then(|| number.replace(',', "").parse().ok())?
        },
    )
}
