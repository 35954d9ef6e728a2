//! The tables of one encoding.

use tiktoken_rs::CoreBPE;

use super::layout::{BRIDGE_ROWS, BUCKETS, COMMON_SLOTS, Key, NO_RANK, SmallKey, bridge};
use super::{Result, merges, perfect, write_table};

pub(super) fn write(name: &str, source: &CoreBPE) -> Result<()> {
    // A gap in the ranks comes before the special tokens.
    let mut tokens: Vec<Vec<u8>> =
        (0..NO_RANK).map_while(|rank| source.decode_bytes(&[rank]).ok()).collect();
    tokens[..256].sort_unstable();
    if !(0..=u8::MAX).all(|byte| tokens[usize::from(byte)] == [byte]) {
        return Err(format!("{name} does not begin with the 256 bytes").into());
    }
    let numbers =
        tokens.iter().filter(|token| token.len() <= 3 && token.iter().all(u8::is_ascii_digit));
    if numbers.count() != 10 + 100 + 1000 {
        return Err(format!("{name} lacks a number of up to three digits").into());
    }
    write_common(name, &tokens)?;
    write_words(name, &tokens)?;
    merges::write(name, &tokens)?;
    write_bridges(name, &tokens)
}

/// The bytes to make a key from, if `token` is whole characters and not too long.
fn padded<const N: usize>(token: &[u8], max_len: usize) -> Option<[u8; N]> {
    (token.len() <= max_len && str::from_utf8(token).is_ok()).then(|| {
        let mut bytes = [0; N];
        bytes[..token.len()].copy_from_slice(token);
        bytes
    })
}

/// One short token a slot. The lower rank wins a slot, being the more common.
fn write_common(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let mut slots = vec![[u8::MAX; 8]; COMMON_SLOTS];
    // Single bytes and numbers are counted with no look-up.
    let is_looked_up = |token: &&Vec<u8>| token.len() > 1 && !token.iter().all(u8::is_ascii_digit);
    for token in tokens.iter().rev().filter(is_looked_up) {
        if let Some(bytes) = padded(token, SmallKey::MAX_LEN) {
            let key = SmallKey::new(bytes, token.len() as u8);
            slots[key.slot()] = key.0.to_le_bytes();
        }
    }
    write_table(&format!("{name}.common"), slots.as_flattened())
}

/// Every token that has a key.
fn write_words(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let entries: Vec<_> = (tokens.iter())
        .filter_map(|token| Some(Key::new(padded(token, Key::MAX_LEN)?, token.len() as u8)))
        .map(|key| (key.hash(), key.0.to_le_bytes()))
        .collect();
    perfect::write(&format!("{name}.words"), BUCKETS, &entries)
}

/// A filter of the places where a token reaches across the start of a three-byte character.
fn write_bridges(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let mut rows = vec![0u64; BRIDGE_ROWS];
    for token in tokens.iter().filter(|token| !token.is_ascii()) {
        for at in (1..token.len()).filter(|&at| token[at] & 0xf0 == 0xe0) {
            if let Some(&around) = at.checked_sub(2).and_then(|from| token[from..].first_chunk()) {
                let (row, bit) = bridge(around);
                rows[row] |= 1 << bit;
                continue;
            }
            for next in token.get(at + 1).map_or(0x80..=0xbf, |&next| next..=next) {
                let (row, _) = bridge([0, token[at - 1], token[at], next, 0]);
                rows[row] = u64::MAX;
            }
        }
    }
    let bytes: Vec<u8> = rows.iter().flat_map(|row| row.to_le_bytes()).collect();
    write_table(&format!("{name}.bridges"), &bytes)
}
