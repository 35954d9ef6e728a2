//! The tables for byte-pair merging.
//!
//! tiktoken merges any neighbours whose bytes make a token. But the bytes of that token have then
//! merged just as they would alone, so each token only ever comes from one pair.

use std::collections::HashMap;

use super::layout::{
    BUCKETS, EARLY_BUCKETS, EARLY_RANKS, NO_RANK, Pair, RANK_BITS, Rank, byte_pair, code_point,
};
use super::{Result, perfect, write_table};

pub(super) fn write(name: &str, tokens: &[Vec<u8>]) -> Result<()> {
    let mut merges = HashMap::with_capacity(tokens.len());
    let (mut early, mut late) = (Vec::new(), Vec::new());
    let [mut byte_pairs, mut characters, mut crossings] = [(); 3].map(|()| vec![NO_RANK; 1 << 16]);

    for (rank, token) in (0..).zip(tokens).skip(256) {
        // The counter relies on this: merges happen in order of rank, and reach every token.
        let [left, right] = encode(token, &merges)[..] else {
            return Err(format!("token {rank} of {name} is not two earlier tokens").into());
        };
        let pair = Pair::new(left, right);
        merges.insert(pair.0, rank);
        let entry = pair.0 << RANK_BITS | u64::from(rank);
        let table = if rank < EARLY_RANKS { &mut early } else { &mut late };
        table.push((pair.hash(), entry.to_le_bytes()));

        match token[..] {
            [a, b] => byte_pairs[byte_pair(a, b)] = rank,
            [a @ 0xe0..0xf0, b, c] if str::from_utf8(token).is_ok() => {
                characters[code_point([a, b, c]) as usize] = rank
            }
            _ => {}
        }
        if let Some(place) = crossing(&tokens[left as usize], &tokens[right as usize]) {
            crossings[place] = crossings[place].min(rank);
        }
    }

    for (table, ranks) in
        [("byte_pairs", byte_pairs), ("characters", characters), ("crossings", crossings)]
    {
        let bytes: Vec<u8> = ranks.into_iter().flat_map(Rank::to_le_bytes).collect();
        write_table(&format!("{name}.{table}"), &bytes)?;
    }
    perfect::write(&format!("{name}.early"), EARLY_BUCKETS, &early)?;
    perfect::write(&format!("{name}.late"), BUCKETS, &late)
}

/// The bytes where two tokens meet, if that is between characters and one token is only a part of
/// its character.
fn crossing(left: &[u8], right: &[u8]) -> Option<usize> {
    let trailing = |byte: &u8| byte & 0xc0 == 0x80;
    let (last, first) = (left.last()?, right.first()?);
    let partial = left.iter().all(trailing) || right.len() < first.leading_ones() as usize;
    (partial && !trailing(first)).then(|| byte_pair(*last, *first))
}

fn encode(bytes: &[u8], merges: &HashMap<u64, Rank>) -> Vec<Rank> {
    let merged =
        |pair: &[Rank]| merges.get(&Pair::new(pair[0], pair[1]).0).map_or(NO_RANK, |rank| *rank);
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
