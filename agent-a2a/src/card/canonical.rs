//! JSON written so that equal values give equal bytes.

use std::fmt::Write;

use serde_json::Value;

/// The canonical form of RFC 8785.
pub(crate) fn canonical(value: &Value) -> String {
    // It fails only on a number beyond the range of a double, which no signer can have written.
    serde_json_canonicalizer::to_string(value).unwrap_or_else(|_| value.to_string())
}

/// The form of Python's `json.dumps(sort_keys=True)`, which the 0.3 SDK signs: ASCII only, keys in code point order.
pub(super) fn python_canonical(value: &Value) -> String {
    let (mut sorted, mut ascii) = (value.clone(), String::new());
    sorted.sort_all_objects();
    for unit in sorted.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => ascii.push(byte.into()),
            _ => _ = write!(ascii, "\\u{unit:04x}"),
        }
    }
    ascii
}
