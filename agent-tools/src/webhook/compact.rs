//! JSON in its shortest spelling, with its numbers and the order of its keys untouched.

use serde::de::IgnoredAny;
use serde_json::Value;

/// Drops white space and needless escapes, which cost tokens and would hide an echoed secret from
/// masking. Text that is not JSON comes back as it is.
pub(super) fn compact(text: String) -> String {
    if serde_json::from_str::<IgnoredAny>(&text).is_err() {
        return text;
    }
    let bytes = text.as_bytes();
    let mut short = String::new();
    let (mut copied, mut at) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        let start = at;
        at += 1;
        let replacement = match byte {
            b' ' | b'\t' | b'\r' | b'\n' => {
                at = bytes.len() - bytes[at..].trim_ascii_start().len();
                Some(String::new())
            }
            b'"' => {
                let has_needless_escape;
                (at, has_needless_escape) = string_end(bytes, at);
                let respell = || serde_json::from_str::<Value>(&text[start..at]).ok();
                has_needless_escape
                    .then(respell)
                    .flatten()
                    .map(|string| string.to_string())
            }
            _ => None,
        };
        if let Some(replacement) = replacement {
            short.reserve(text.len() - copied);
            short.push_str(&text[copied..start]);
            short.push_str(&replacement);
            copied = at;
        }
    }
    if copied == 0 {
        text
    } else {
        short + &text[copied..]
    }
}

/// The position after the closing quote, and whether a `\u` or `\/` came before it.
fn string_end(bytes: &[u8], mut at: usize) -> (usize, bool) {
    let mut has_needless_escape = false;
    loop {
        match bytes.get(at) {
            Some(b'"') | None => return (at + 1, has_needless_escape),
            Some(b'\\') => {
                has_needless_escape |= matches!(bytes.get(at + 1), Some(b'u' | b'/'));
                at += 2;
            }
            Some(_) => at += 1,
        }
    }
}
