//! Masks text and JSON that come in pieces.

use memchr::memchr2;
use serde::de::IgnoredAny;

use super::mask::Mask;

/// Held-back text up to this length is scanned again after every piece.
const SHORT: usize = 256;
/// This much of a string tells whether it may hold JSON.
const OPENING_BYTES: usize = 64;

/// The end of a stream that cannot be emitted yet, because the next piece may complete something to
/// mask. There is one stage for secrets, and then one for each filter.
#[derive(Default)]
pub(super) struct HoldBack(Vec<Stage>);

#[derive(Default)]
struct Stage {
    text: String,
    /// The text's length when it was last scanned.
    seen: usize,
}

impl HoldBack {
    /// Adds the next piece, and returns the text that is safe to emit.
    pub(super) fn push(&mut self, piece: &str, is_last: bool, mask: Mask<'_>) -> String {
        let mut text = piece.to_owned();
        if mask.is_empty() {
            return text;
        }
        self.0.resize_with(mask.filters.len() + 1, Stage::default);
        let filters = [None].into_iter().chain(mask.filters.iter().rev().map(Some));
        for (stage, filter) in self.0.iter_mut().zip(filters) {
            stage.text.push_str(&text);
            // Scanning a long stretch again after every piece would take quadratic time.
            if !is_last && stage.seen > SHORT && stage.text.len() < stage.seen + stage.seen / 8 {
                return String::new();
            }
            text = match (filter, mask.secrets) {
                (None, None) => std::mem::take(&mut stage.text),
                (None, Some(secrets)) if is_last => {
                    secrets.redact(&std::mem::take(&mut stage.text)).into()
                }
                (None, Some(secrets)) => secrets.redact_prefix(&mut stage.text),
                (Some(filter), _) => {
                    let end = if is_last { usize::MAX } else { filter.settled(&stage.text) };
                    let rest = stage.text.split_off(stage.text.floor_char_boundary(end));
                    let mut settled = std::mem::replace(&mut stage.text, rest);
                    filter.apply(&mut settled);
                    settled
                }
            };
            stage.seen = stage.text.len();
        }
        text
    }
}

/// Masks each string, key and number of JSON by itself, so that the JSON stays valid.
#[derive(Default)]
pub(super) struct JsonHoldBack {
    /// A number or an escape that the next piece may continue.
    unfinished: String,
    in_string: bool,
    string: StringHoldBack,
}

impl JsonHoldBack {
    /// Adds the next piece, and returns the text that is safe to emit.
    pub(super) fn push(&mut self, piece: &str, is_last: bool, mask: Mask<'_>) -> String {
        let is_in_number = !self.in_string && !self.unfinished.is_empty();
        self.unfinished.push_str(piece);
        // A long number is not read again for each piece.
        if is_in_number && !is_last && piece.chars().all(is_of_number) {
            return String::new();
        }
        let json = std::mem::take(&mut self.unfinished);
        let (mut masked, mut rest) = (String::with_capacity(json.len()), json.as_str());
        let mut is_continued = self.in_string;
        loop {
            if self.in_string {
                let contents;
                (contents, rest) = rest.split_at(string_length(rest, is_last));
                let is_closed = rest.starts_with('"');
                let text = decode(contents);
                let safe = self.string.push(&text, is_closed || is_last, mask);
                if safe == text && is_closed && !is_continued {
                    masked.push_str(contents);
                } else {
                    let quoted = quote(safe);
                    masked.push_str(&quoted[1..quoted.len() - 1]);
                }
                is_continued = false;
            } else {
                let starts_value = |it: char| matches!(it, '"' | '-' | '0'..='9');
                let (between, value) = rest.split_at(rest.find(starts_value).unwrap_or(rest.len()));
                masked.push_str(between);
                rest = value;
                let after = value.trim_start_matches(is_of_number);
                let number = &value[..value.len() - after.len()];
                if !number.is_empty() && (is_last || !after.is_empty()) {
                    let safe = mask.copy(number);
                    masked.push_str(&if safe == number { safe } else { quote(safe) });
                    rest = after;
                    continue;
                }
            }
            let Some(after_quote) = rest.strip_prefix('"') else { break };
            masked.push('"');
            (rest, self.in_string) = (after_quote, !self.in_string);
        }
        rest.clone_into(&mut self.unfinished);
        masked
    }
}

/// Masks the text of one string. JSON inside it must stay valid too, and is held back to its end,
/// since only the whole tells it from prose in brackets.
enum StringHoldBack {
    MaybeJson(String),
    Prose(HoldBack),
}

impl Default for StringHoldBack {
    fn default() -> Self {
        Self::MaybeJson(String::new())
    }
}

impl StringHoldBack {
    fn push(&mut self, piece: &str, is_last: bool, mask: Mask<'_>) -> String {
        let safe = match self {
            Self::Prose(prose) => prose.push(piece, is_last, mask),
            Self::MaybeJson(held) => {
                held.push_str(piece);
                if is_last {
                    mask.copy(held)
                } else if may_open_json(held) {
                    String::new()
                } else {
                    let mut prose = HoldBack::default();
                    let safe = prose.push(held, false, mask);
                    *self = Self::Prose(prose);
                    safe
                }
            }
        };
        if is_last {
            *self = Self::default();
        }
        safe
    }
}

fn may_open_json(text: &str) -> bool {
    let opening = text[..text.floor_char_boundary(OPENING_BYTES)].trim_start();
    // Half a number would be an error.
    let parse = || serde_json::from_str::<IgnoredAny>(opening.trim_end_matches(is_of_number));
    opening.is_empty()
        || opening.starts_with(['{', '[']) && parse().err().is_none_or(|error| error.is_eof())
}

fn is_of_number(character: char) -> bool {
    matches!(character, '0'..='9' | '+' | '-' | '.' | 'E' | 'e')
}

/// How far a string's contents go: to its closing quote, or to an escape that is not all here yet.
fn string_length(json: &str, is_last: bool) -> usize {
    let (bytes, mut at) = (json.as_bytes(), 0);
    while let Some(skipped) = bytes.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        at += skipped;
        let length = match bytes[at..] {
            [b'"', ..] => return at,
            // The first of a surrogate pair.
            [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [_, b'u', ..] => 6,
            _ => 2,
        };
        if !is_last && at + length > bytes.len() {
            return at;
        }
        at += 2;
    }
    bytes.len()
}

/// The text of a string's contents. Contents that are not valid stand for themselves.
fn decode(contents: &str) -> String {
    let decoded = contents.contains('\\').then(|| serde_json::from_str(&format!("\"{contents}\"")));
    decoded.and_then(Result::ok).unwrap_or_else(|| contents.to_owned())
}

fn quote(text: String) -> String {
    serde_json::Value::String(text).to_string()
}
