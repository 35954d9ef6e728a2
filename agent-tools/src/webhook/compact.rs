//! Minifies JSON without changing its numbers or the order of its keys.

use serde_json::Value;

/// Drops the white space and needless escapes that cost tokens. It takes one pass and checks only
/// the tokens, so JSON Lines and JSON that was cut short work too. Other text comes back as it is.
pub(super) fn compact(text: String) -> String {
    let mut copy = Minifier { text: &text, short: String::new(), copied: 0 };
    match (copy.scan(), copy.copied) {
        (None, _) | (_, 0) => text,
        (Some(()), copied) => copy.short + &text[copied..],
    }
}

/// A minified copy of `text`. Nothing is copied until the first change.
struct Minifier<'a> {
    text: &'a str,
    short: String,
    /// How much of `text` is in `short`.
    copied: usize,
}

impl Minifier<'_> {
    /// Minifies the text. Returns `None` at the first token that is not JSON.
    fn scan(&mut self) -> Option<()> {
        let bytes = self.text.as_bytes();
        let (mut at, mut depth) = (0, 0_usize);
        while let Some(byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.checked_sub(1)?,
                b' ' | b'\t' | b'\r' | b'\n' => {
                    at = bytes.len() - bytes[at..].trim_ascii_start().len();
                    let is_beside_punctuation = || {
                        matches!(bytes[..start], [.., b'{' | b'[' | b',' | b':'])
                            || matches!(bytes[at..], [b'}' | b']' | b',' | b':', ..])
                    };
                    if start == 0 || at == bytes.len() || (depth > 0 && is_beside_punctuation()) {
                        self.replace(start, at, "");
                    } else if depth > 0 {
                        return None;
                    }
                }
                _ if depth == 0 => return None,
                b'"' => at = self.scan_string(at),
                b',' | b':' | b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E' => {}
                _ => {
                    let mut words = ["true", "false", "null"].into_iter();
                    let word = words.find(|word| bytes[start..].starts_with(word.as_bytes()))?;
                    at = start + word.len();
                }
            }
        }
        // White space alone is not JSON either.
        (!self.text.trim_ascii_start().is_empty()).then_some(())
    }

    /// Scans a string, and returns the position after its closing quote.
    fn scan_string(&mut self, mut at: usize) -> usize {
        let bytes = self.text.as_bytes();
        while let Some(rest) = bytes.get(at..)
            && let Some(found) = memchr::memchr2(b'"', b'\\', rest)
        {
            let start = at + found;
            at = match rest[found..] {
                [b'"', ..] => return start + 1,
                [_, b'u' | b'/', ..] => self.shorten_escape(start).unwrap_or(start + 2),
                _ => start + 2,
            };
        }
        bytes.len()
    }

    /// Replaces an escape with its shortest form, and returns the position after it.
    fn shorten_escape(&mut self, start: usize) -> Option<usize> {
        let (escaped, rest) = read_escape(&self.text[start + 1..])?;
        let end = self.text.len() - rest.len();
        if matches!(escaped, '"' | '\\' | ..' ') {
            let quoted = Value::from(escaped.to_string()).to_string();
            self.replace(start, end, &quoted[1..quoted.len() - 1]);
        } else {
            self.replace(start, end, escaped.encode_utf8(&mut [0; 4]));
        }
        Some(end)
    }

    fn replace(&mut self, start: usize, end: usize, replacement: &str) {
        self.short.reserve(self.text.len() - self.copied);
        self.short.push_str(&self.text[self.copied..start]);
        self.short.push_str(replacement);
        self.copied = end;
    }
}

/// The character that `/` or `uXXXX` stands for after a backslash, and the text that follows.
fn read_escape(text: &str) -> Option<(char, &str)> {
    if let Some(rest) = text.strip_prefix('/') {
        return Some(('/', rest));
    }
    let (first, rest) = read_unit(text)?;
    if let Some(single) = char::from_u32(first.into()) {
        return Some((single, rest));
    }
    let (second, rest) = read_unit(rest.strip_prefix('\\')?)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
}

fn read_unit(text: &str) -> Option<(u16, &str)> {
    let (digits, rest) = text.strip_prefix('u')?.split_at_checked(4)?;
    let unit = u16::from_str_radix(digits, 16).ok()?;
    (!digits.starts_with('+')).then_some((unit, rest))
}
