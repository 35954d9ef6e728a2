//! Values that must not be shown, and the means to take them out of text that echoes them.

mod escapes;
mod search;
#[cfg(feature = "runtime")]
mod unescaped;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde_json::Value;

#[cfg(feature = "runtime")]
pub(crate) use self::unescaped::Unescaped;
use crate::{BoxError, error_chain};

/// What stands in the place of a secret.
pub const MASK: &str = "[redacted]";

/// A key, token or password. It has no `Display` or `Serialize`, and its `Debug` is a mask.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    /// Wraps a value.
    pub fn new(value: impl AsRef<str>) -> Self {
        Self(value.as_ref().into())
    }

    /// Returns the value itself. Call this only where the secret is sent.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The forms in which a server may echo the value, escapes aside.
    fn spellings(&self) -> impl Iterator<Item = String> {
        let plain = self.expose();
        let encoded = [STANDARD_NO_PAD.encode(plain), URL_SAFE_NO_PAD.encode(plain)];
        let spellings = [plain, plain.trim()].map(str::to_owned).into_iter().chain(encoded);
        spellings.filter(|spelling| !spelling.is_empty())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        Self::new(value)
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self::new(value)
    }
}

/// Masks known secrets, whether plain or in base64, and with any of their characters escaped for
/// JSON, HTML or a URL.
///
/// ```
/// use agent_core::secret::Redactor;
/// use agent_core::Secret;
///
/// let redactor: Redactor = [&Secret::new("s3cr3t/key")].into_iter().collect();
/// assert_eq!(redactor.redact("bad key s3cr3t%2Fkey"), "bad key [redacted]");
/// ```
#[derive(Clone, Default)]
pub struct Redactor {
    spellings: Vec<String>,
    prepared: OnceLock<Arc<search::Prepared>>,
}

impl Redactor {
    /// Adds a secret to those that are masked.
    pub fn add(&mut self, secret: &Secret) {
        self.extend([secret]);
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// Returns the text with every secret masked. It is borrowed if it holds none.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_empty() {
            return Cow::Borrowed(text);
        }
        let prepared = self.prepared.get_or_init(|| search::Prepared::new(&self.spellings).into());
        mask_ranges(text, search::find(&self.spellings, prepared, text))
    }

    /// Masks every secret in place.
    pub fn redact_string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.redact(text) {
            *text = masked;
        }
    }

    /// Masks text that comes in pieces. It removes and returns the part of `buffer` that is safe to
    /// show, and leaves any end that may be the start of a secret. Append the next piece to
    /// `buffer` and call this again. After the last piece, what is left is safe to show.
    pub fn redact_prefix(&self, buffer: &mut String) -> String {
        self.redact_string(buffer);
        let held = search::find_unfinished(&self.spellings, buffer);
        let rest = buffer.split_off(held.unwrap_or(buffer.len()));
        std::mem::replace(buffer, rest)
    }

    /// Returns the error unchanged unless its message, its causes or its `Debug` shows a secret. In
    /// that case it returns a new error with the masked text.
    pub fn redact_error(&self, error: BoxError) -> BoxError {
        let shows_secret = |text: &str| matches!(self.redact(text), Cow::Owned(_));
        if self.is_empty() || !shows_secret(&format!("{error:?} {}", error_chain(&*error))) {
            return error;
        }
        let message = self.redact(&error.to_string()).into_owned();
        let source = error.source().map(|cause| self.redact(&error_chain(cause)).into());
        Box::new(Masked { message, source })
    }

    /// Masks every secret in the strings, numbers and keys of a JSON value.
    pub fn redact_value(&self, value: &mut Value) {
        if !self.is_empty() {
            rewrite_value(value, &|text| self.redact_string(text));
        }
    }
}

/// Replaces each range with the mask. Ranges that overlap share one.
pub(crate) fn mask_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut masked, mut copied) = (String::new(), 0);
    for range in ranges {
        if range.start >= copied {
            masked.extend([&text[copied..range.start], MASK]);
        }
        copied = copied.max(range.end);
    }
    if masked.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[copied..]) }
}

/// Rewrites the strings, numbers and keys of a JSON value. A number that changes becomes a string.
pub(crate) fn rewrite_value(value: &mut Value, rewrite: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => rewrite(text),
        Value::Number(number) => {
            let mut text = number.to_string();
            rewrite(&mut text);
            if text != number.to_string() {
                *value = Value::String(text);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_value(item, rewrite)),
        Value::Object(fields) => {
            for (mut key, mut field) in std::mem::take(fields) {
                rewrite(&mut key);
                rewrite_value(&mut field, rewrite);
                fields.insert(key, field);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

impl<'a> Extend<&'a Secret> for Redactor {
    fn extend<I: IntoIterator<Item = &'a Secret>>(&mut self, secrets: I) {
        self.spellings.extend(secrets.into_iter().flat_map(Secret::spellings));
        self.spellings.sort_unstable();
        self.spellings.dedup();
        self.prepared.take();
    }
}

impl<'a> FromIterator<&'a Secret> for Redactor {
    fn from_iter<I: IntoIterator<Item = &'a Secret>>(secrets: I) -> Self {
        let mut redactor = Self::default();
        redactor.extend(secrets);
        redactor
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Masked {
    message: String,
    source: Option<BoxError>,
}
