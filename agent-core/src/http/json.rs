//! A bound on the memory that JSON takes once it is parsed.

/// The memory that parsed JSON takes, roughly. A map's first node has room for eleven entries.
const BYTES_PER_OBJECT: usize = 512;
const BYTES_PER_ARRAY: usize = 96;
const BYTES_PER_VALUE: usize = 48;
const BYTES_PER_KEY: usize = 64;
/// No JSON grows more than `{},` does, so a short text need not be looked at.
const WORST_GROWTH: usize = (BYTES_PER_OBJECT + BYTES_PER_VALUE).div_ceil(3);
/// Records of ordinary data stay below this.
const MAX_GROWTH: usize = 12;

/// The usual `spare_bytes` for [`check_json_size`].
pub const JSON_SPARE_BYTES: usize = 64 << 20;

/// JSON that would take many times its own size in memory.
#[derive(Debug, Clone, thiserror::Error)]
#[error("its {} MiB of JSON hold so many small values that reading them would take {} MiB", .bytes >> 20, .parsed >> 20)]
pub struct TooManyValues {
    bytes: usize,
    parsed: usize,
}

/// Refuses JSON whose parsed form would take over twelve times its size, plus `spare_bytes`.
///
/// A cap on a body's bytes is not enough: `{"a":1},` grows about a hundredfold.
pub fn check_json_size(json: &[u8], spare_bytes: usize) -> Result<(), TooManyValues> {
    let allowed = json.len().saturating_mul(MAX_GROWTH).saturating_add(spare_bytes);
    if json.len().saturating_mul(WORST_GROWTH) <= allowed {
        return Ok(());
    }
    let (mut parsed, mut at) = (0_usize, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        parsed = parsed.saturating_add(match byte {
            b'{' => BYTES_PER_OBJECT,
            b'[' => BYTES_PER_ARRAY,
            b',' => BYTES_PER_VALUE,
            b':' => BYTES_PER_KEY,
            b'"' => {
                at = string_end(json, at);
                0
            }
            _ => 0,
        });
    }
    if parsed <= allowed { Ok(()) } else { Err(TooManyValues { bytes: json.len(), parsed }) }
}

fn string_end(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    json.len()
}
