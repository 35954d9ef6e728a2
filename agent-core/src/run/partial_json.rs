//! Reads as much JSON as a model has written so far.

use serde_json::Value;

/// Follows a growing text, and closes the object or array in it wherever it stops.
#[derive(Default)]
pub(super) struct PartialJson {
    /// How much of the text has been scanned, and where the JSON begins.
    scanned: usize,
    start: Option<usize>,
    /// The brackets that would close what is open.
    closers: String,
    in_string: bool,
    is_escaped: bool,
    /// The last place at which no member was half written.
    whole: usize,
    last: Option<Value>,
    /// The text's length when it was last parsed.
    parsed: usize,
}

impl PartialJson {
    /// The value so far, if it has changed.
    pub(super) fn update(&mut self, text: &str) -> Option<Value> {
        self.scan(text);
        let start = self.start?;
        // Each value is parsed and sent whole, so they come less often as the text grows.
        if text.len() < self.parsed + self.parsed / 16 && !self.closers.is_empty() {
            return None;
        }
        self.parsed = text.len();
        let closers: String = self.closers.chars().rev().collect();
        let close =
            |json: &str, quote| serde_json::from_str(&[json, quote, &closers].concat()).ok();
        // A number may go on, so only a string is taken before its end.
        let with_string = self.in_string.then(|| close(&text[start..], "\"")).flatten();
        let after_string = || text.ends_with('"').then(|| close(&text[start..], "")).flatten();
        let value =
            with_string.or_else(after_string).or_else(|| close(&text[start..self.whole], ""))?;
        let is_new = self.last.as_ref() != Some(&value);
        is_new.then(|| self.last.insert(value).clone())
    }

    fn scan(&mut self, text: &str) {
        for (at, byte) in text.bytes().enumerate().skip(self.scanned) {
            match byte {
                _ if self.start.is_some() && self.closers.is_empty() => break,
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.in_string => self.is_escaped = true,
                b'"' if self.start.is_some() => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => {
                    self.start.get_or_insert(at);
                    self.closers.push(if byte == b'{' { '}' } else { ']' });
                    self.whole = at + 1;
                }
                b'}' | b']' if self.start.is_some() => {
                    self.closers.pop();
                    self.whole = at + 1;
                }
                b',' if self.start.is_some() => self.whole = at,
                _ => {}
            }
        }
        self.scanned = text.len();
    }
}
