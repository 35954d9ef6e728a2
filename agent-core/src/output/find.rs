//! Finding the JSON that a reply gives as its answer.

use serde::de::Error as _;
use serde_json::{Error, Value};

const FENCE: &str = "```";
const REASONING_TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<thought>", "</thought>")];

/// Finds the JSON that a model's reply gives as its answer.
///
/// If the reply ends with JSON, bare or in a Markdown code block, that is the answer. Otherwise the
/// reply must hold only one JSON value, set apart from the prose. Reasoning in `<think>` tags is
/// skipped.
///
/// ```
/// let reply = "A first guess:\n```json\n{\"total\": 40}\n```\nWith the tax:\n{\"total\": 42}";
/// assert_eq!(agent_core::output::find_json(reply)?["total"], 42);
/// # Ok::<(), serde_json::Error>(())
/// ```
///
/// # Errors
///
/// Fails when there is no JSON, when the answer is broken, or when it is unclear which of several
/// values is the answer. A draft is never taken in place of the answer.
pub fn find_json(reply: &str) -> Result<Value, Error> {
    let reply = after_reasoning(reply);
    serde_json::from_str(reply).or_else(|error| {
        let candidates = candidates(reply);
        match &candidates[..] {
            [.., last] if last.after.trim().is_empty() => serde_json::from_str(last.text),
            [first, rest @ ..] if rest.iter().any(|other| other.text != first.text) => {
                Err(Error::custom("the reply holds several values: give only one"))
            }
            all => match all.iter().find(|candidate| candidate.is_set_apart) {
                Some(only) => serde_json::from_str(only.text),
                None => Err(error),
            },
        }
    })
}

/// Skips leading reasoning. If its tag is never closed, nothing is left.
fn after_reasoning(mut reply: &str) -> &str {
    loop {
        reply = reply.trim_start();
        let Some((_, closing)) = REASONING_TAGS.iter().find(|(tag, _)| reply.starts_with(tag))
        else {
            return reply;
        };
        reply = reply.split_once(closing).map_or("", |(_, rest)| rest);
    }
}

/// A stretch of the reply that is meant as JSON, though it may be broken.
struct Candidate<'a> {
    text: &'a str,
    /// What follows it and its fence.
    after: &'a str,
    /// Whether it has a code block or lines of its own.
    is_set_apart: bool,
}

fn candidates(reply: &str) -> Vec<Candidate<'_>> {
    let mut found = Vec::new();
    let mut rest = reply;
    while let Some(at) = rest.find(['{', '[', '`']) {
        let from = &rest[at..];
        let before = reply[..reply.len() - from.len()].trim_end_matches([' ', '\t']);
        let starts_line = before.is_empty() || before.ends_with('\n') || before.ends_with("think>");
        let candidate = if let Some(block) = from.strip_prefix(FENCE) {
            fenced(block)
        } else if from.starts_with('{')
            || (from.starts_with('[') && (starts_line || opens_data(from)))
        {
            let (text, after) = from.split_at(bracketed(from));
            let ends_line = after.trim_start_matches([' ', '\t', '\r']).starts_with('\n');
            Candidate { text, after, is_set_apart: starts_line && ends_line }
        } else {
            rest = &from[1..];
            continue;
        };
        rest = candidate.after;
        if is_meant_as_json(candidate.text) {
            found.push(candidate);
        }
    }
    found
}

/// Reads a code block from just after its opening fence.
fn fenced(block: &str) -> Candidate<'_> {
    let body = block.trim_start_matches(char::is_alphabetic).trim_start();
    // A string in the JSON may hold a fence of its own.
    let json_end = if body.starts_with(['{', '[']) { bracketed(body) } else { 0 };
    let (end, after) = match body[json_end..].split_once(FENCE) {
        Some((more, after)) => (json_end + more.len(), after),
        None => (body.len(), ""),
    };
    Candidate { text: body[..end].trim_end(), after, is_set_apart: true }
}

/// Whether a bracket within a sentence opens a list, and not a citation or a link.
fn opens_data(from: &str) -> bool {
    from[1..].trim_start().starts_with(['{', '"', '['])
}

/// Tells JSON, even when broken, from a `{placeholder}`, a `[link]` or a block of other code.
fn is_meant_as_json(text: &str) -> bool {
    (text.starts_with(['{', '[']) && text.contains([':', ',', '"']))
        || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// The length of the text up to where its first bracket closes, or its whole length if that never
/// happens.
fn bracketed(text: &str) -> usize {
    let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if in_string => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    text.len()
}
