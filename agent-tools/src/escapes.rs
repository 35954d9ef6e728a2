//! JSON's escapes, behind which a server may echo a secret.

use std::borrow::Cow;

use agent_core::Redactor;
use memchr::memmem;

/// Masks secrets in any text, also where it holds JSON that spells them with `\u`, or JSON inside
/// a JSON string. Its escapes are undone only if they hide one.
pub(crate) fn mask(text: &mut String, redactor: &Redactor) {
    redactor.redact_string(text);
    let holds = |part: &str| memmem::find(text.as_bytes(), part.as_bytes()).is_some();
    if !redactor.is_empty()
        && memchr::memchr(b'\\', text.as_bytes()).is_some()
        && (holds(r"\u") || holds(r"\\/"))
        && let Cow::Owned(masked) = redactor.redact(&unescape(text))
    {
        *text = masked;
    }
}

/// Each level of JSON in a string doubles the backslashes, so any number of them opens an escape.
fn unescape(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some(start) = memchr::memchr(b'\\', text.as_bytes()) {
        let rest = text[start..].trim_start_matches('\\');
        let (escaped, after) = read_escape(rest).unzip();
        let kept = escaped.map_or(text.len() - rest.len(), |_| start);
        plain.push_str(&text[..kept]);
        plain.extend(escaped);
        text = after.unwrap_or(rest);
    }
    plain + text
}

/// The character that `/` or `uXXXX` stands for after a backslash, and the text that follows.
pub(crate) fn read_escape(text: &str) -> Option<(char, &str)> {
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
