//! Reads as much JSON as a model has written so far.

use serde::de::IgnoredAny;
use serde_json::Value;

/// Parses a growing text by closing the JSON object or array in it wherever the text stops.
///
/// Prose around the JSON may have brackets of its own, as in `See [1]`. So every bracket outside a
/// value starts a new one, and a value is reported only once it is longer than all before it.
#[derive(Default)]
pub(super) struct PartialJson {
    /// How much of the text has been scanned.
    scanned: usize,
    /// Where the current value begins.
    start: usize,
    /// The brackets that would close what is open, outermost first.
    closers: String,
    in_string: bool,
    is_escaped: bool,
    /// Whether the current member of an object has had its colon.
    after_colon: bool,
    /// The last offset at which no member was half written.
    whole: usize,
    /// The length that the current value must reach before it is parsed again.
    next_length: usize,
    /// The length of the longest valid value that has been closed.
    longest: usize,
    /// The JSON that was last parsed.
    last: String,
}

impl PartialJson {
    /// Returns the value so far, if it has changed.
    pub(super) fn update(&mut self, text: &str) -> Option<Value> {
        let mut value = None;
        while self.scan_to_close(text) {
            let closed = &text[self.start..self.whole];
            if closed.len() > self.longest && serde_json::from_str::<IgnoredAny>(closed).is_ok() {
                self.longest = closed.len();
                value = self.parse(text).or(value);
            }
            self.next_length = self.longest;
        }
        let length = if self.is_in_text_value() { text.len() } else { self.whole } - self.start;
        if self.closers.is_empty() || length < self.next_length {
            return value;
        }
        // Each update parses and sends the whole value, so updates get rarer as it grows.
        self.next_length = length + length / 16;
        self.parse(text).or(value)
    }

    fn parse(&mut self, text: &str) -> Option<Value> {
        // An unfinished string is shown, but an unfinished number is not, since more digits may
        // follow.
        let mut json = if self.is_in_text_value() {
            [&text[self.start..], "\""].concat()
        } else {
            text[self.start..self.whole].to_owned()
        };
        json.extend(self.closers.chars().rev());
        if json == self.last {
            return None;
        }
        self.last = json;
        serde_json::from_str(&self.last).ok()
    }

    fn is_in_text_value(&self) -> bool {
        self.in_string && !self.is_at_key()
    }

    fn is_at_key(&self) -> bool {
        self.closers.ends_with('}') && !self.after_colon
    }

    /// Scans new text, and stops early with `true` if it closes the current value.
    fn scan_to_close(&mut self, text: &str) -> bool {
        while let Some(&byte) = text.as_bytes().get(self.scanned) {
            let at = self.scanned;
            self.scanned += 1;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.in_string => self.is_escaped = true,
                b'"' if self.in_string => {
                    self.in_string = false;
                    if !self.is_at_key() {
                        self.whole = at + 1;
                    }
                }
                _ if self.in_string => {}
                b'{' | b'[' => {
                    if self.closers.is_empty() {
                        self.start = at;
                    }
                    self.closers.push(if byte == b'{' { '}' } else { ']' });
                    (self.whole, self.after_colon) = (at + 1, false);
                }
                _ if self.closers.is_empty() => {}
                b'"' => self.in_string = true,
                b':' => self.after_colon = true,
                b',' => (self.whole, self.after_colon) = (at, false),
                b'}' | b']' => {
                    self.closers.pop();
                    self.whole = at + 1;
                    if self.closers.is_empty() {
                        return true;
                    }
                }
                _ => {}
            }
        }
        false
    }
}
