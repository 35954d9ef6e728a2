//! What JSON costs once it is parsed. A small value takes up to eighty times its bytes, so bytes alone bound nothing.

use serde::Serialize;

/// About half a node of a map, which is the dearest thing that one value can bring.
const VALUE_BYTES: usize = 320;
/// This many values are a task's own fields, which are held far more cheaply.
const OWN_VALUES: usize = 64;

/// Roughly the memory that keeping this takes.
pub(super) fn weigh(value: &(impl Serialize + ?Sized)) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    json.len() + count_values(&json).saturating_sub(OWN_VALUES) * VALUE_BYTES
}

/// The items and members of all the arrays and objects, without parsing them. An empty one counts as having one.
pub(super) fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut is_quoted, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b',' | b'[' | b'{' if !is_quoted => count += 1,
            _ => {}
        }
    }
    count
}
