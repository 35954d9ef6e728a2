//! The tables of one encoding.

use std::collections::HashMap;

use tiktoken_rs::CoreBPE;

use super::layout::{
    BRIDGE_ROWS, COMMON_SLOTS, Key, NO_RANK, Pair, RANK_BITS, Rank, SmallKey, bridge,
};
use super::{Result, perfect, write_table};

pub(super) fn write(name: &str, source: &CoreBPE) -> Result<()> {
    // A gap in the ranks comes before the special tokens.
    let mut tokens: Vec<Vec<u8>> = (0..NO_RANK)
        .map_while(|rank| source.decode_bytes(&[rank]).ok())
        .collect();
    tokens[..256].sort_unstable();
    if !(0..=u8::MAX).all(|byte| tokens[usize::from(byte)] == [byte]) {
        return Err(format!("{name} does not begin with the 256 bytes").into());
    }
    write_common(name, &tokens)?;
    write_words(name, &tokens)?;
    write_pairs(name, &tokens)?;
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

/// One short token a slot. The lower rank wins a slot, being the more common, but numbers come
/// first: their ranks are spread widely, and data is full of them.
fn write_common(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let numbers = tokens
        .iter()
        .filter(|token| token.iter().all(u8::is_ascii_digit));
    let mut slots = vec![[u8::MAX; 8]; COMMON_SLOTS];
    for token in numbers.chain(tokens).rev() {
        if let Some(bytes) = padded(token, SmallKey::MAX_LEN) {
            let key = SmallKey::new(bytes, token.len());
            slots[key.slot()] = key.0.to_le_bytes();
        }
    }
    write_table(&format!("{name}.common"), slots.as_flattened())
}

/// Every token that has a key.
fn write_words(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let entries: Vec<_> = (tokens.iter())
        .filter_map(|token| Some(Key::new(padded(token, Key::MAX_LEN)?, token.len())))
        .map(|key| (key.hash(), key.0.to_le_bytes()))
        .collect();
    perfect::write(&format!("{name}.words"), &entries)
}

/// The one pair that merges into each token.
///
/// tiktoken merges any neighbours whose bytes make a token. But the bytes of that token have then
/// merged just as they would alone, so the last step is always the same pair.
fn write_pairs(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let mut merges = HashMap::with_capacity(tokens.len());
    let mut entries = Vec::new();
    let mut byte_pairs = vec![NO_RANK.to_le_bytes(); 1 << 16];
    for (rank, token) in (0..).zip(tokens).skip(256) {
        let [left, right] = encode(token, &merges)[..] else {
            return Err(format!("token {rank} of {name} is not two earlier tokens").into());
        };
        let pair = Pair::new(left, right);
        merges.insert(pair.0, rank);
        entries.push((
            pair.hash(),
            (pair.0 << RANK_BITS | u64::from(rank)).to_le_bytes(),
        ));
        if let [left, right] = token[..] {
            byte_pairs[usize::from(u16::from_le_bytes([left, right]))] = rank.to_le_bytes();
        }
    }
    write_table(&format!("{name}.byte_pairs"), byte_pairs.as_flattened())?;
    perfect::write(&format!("{name}.pairs"), &entries)
}

fn encode(bytes: &[u8], merges: &HashMap<u64, Rank>) -> Vec<Rank> {
    let merged = |pair: &[Rank]| {
        merges
            .get(&Pair::new(pair[0], pair[1]).0)
            .map_or(NO_RANK, |rank| *rank)
    };
    let mut tokens: Vec<Rank> = bytes.iter().map(|&byte| byte.into()).collect();
    let mut candidates: Vec<Rank> = tokens.windows(2).map(merged).collect();
    while let Some((rank @ ..NO_RANK, at)) = candidates.iter().copied().zip(0..).min() {
        tokens[at] = rank;
        tokens.remove(at + 1);
        candidates.remove(at);
        for left in at.saturating_sub(1)..candidates.len().min(at + 1) {
            candidates[left] = merged(&tokens[left..]);
        }
    }
    tokens
}

/// A filter of the places where a token reaches across the start of a three-byte character.
fn write_bridges(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let mut rows = vec![0u64; BRIDGE_ROWS];
    for token in tokens.iter().filter(|token| !token.is_ascii()) {
        for at in (1..token.len()).filter(|&at| token[at] & 0xf0 == 0xe0) {
            if let Some(&around) = at
                .checked_sub(2)
                .and_then(|from| token[from..].first_chunk())
            {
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
