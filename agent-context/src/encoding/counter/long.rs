//! Byte-pair merging of a piece of any length, in linear time.
//!
//! A list of tokens is the encoding of its bytes exactly when each pair of neighbours is the encoding of that
//! pair's bytes. So two encoded stretches that share a token can be joined, and a long piece can be merged
//! one stretch at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::layout::{NO_RANK, Rank};
use super::tables::Vocabulary;

/// The bytes in a stretch, at first.
const STRETCH: usize = 2048;

/// The number of tokens in `piece`.
pub(super) fn count(vocabulary: &Vocabulary, piece: &[u8]) -> usize {
    count_from(vocabulary, piece, STRETCH)
}

/// Doubles the length of a stretch until neighbouring stretches agree. That ends, since one stretch can cover
/// the whole piece.
pub(super) fn count_from(vocabulary: &Vocabulary, piece: &[u8], mut stretch: usize) -> usize {
    loop {
        match count_in_stretches(vocabulary, piece, stretch) {
            Some(tokens) => return tokens,
            None => stretch *= 2,
        }
    }
}

/// `None` if two stretches disagree on the token that they should share.
fn count_in_stretches(vocabulary: &Vocabulary, mut rest: &[u8], size: usize) -> Option<usize> {
    let (mut merged, mut ends): (&[u8], _) = (&[], Vec::new());
    let (mut tokens, mut shared_len) = (0, None);
    loop {
        let stretch = &rest[..rest.len().min(size)];
        // A run of one character gives the same stretch again and again.
        if stretch != merged {
            (merged, ends) = (stretch, token_ends(vocabulary, stretch));
        }
        if shared_len.is_some() && shared_len != ends.first().copied() {
            return None;
        }
        if stretch.len() == rest.len() {
            return Some(tokens + ends.len());
        }
        // The last tokens may yet change with what follows, so the next stretch redoes them.
        let kept = ends.partition_point(|&end| end <= size - size / 4).checked_sub(1)?;
        let start = ends[kept.checked_sub(1)?];
        shared_len = Some(ends[kept] - start);
        tokens += kept;
        rest = &rest[start..];
    }
}

/// A token, kept at the position of its first byte.
struct Node {
    token: Rank,
    /// The rank of merging it with the next.
    candidate: Rank,
    previous: usize,
    end: usize,
}

/// Where each token of `bytes` ends.
fn token_ends(vocabulary: &Vocabulary, bytes: &[u8]) -> Vec<usize> {
    let mut nodes: Vec<Node> = (bytes.iter().enumerate())
        .map(|(at, &byte)| Node {
            token: byte.into(),
            candidate: bytes
                .get(at + 1)
                .map_or(NO_RANK, |&next| vocabulary.merge_bytes(byte, next)),
            previous: at.wrapping_sub(1),
            end: at + 1,
        })
        .collect();
    let mut queue: BinaryHeap<_> = (nodes.iter().enumerate())
        .filter(|(_, node)| node.candidate != NO_RANK)
        .map(|(at, node)| Reverse((node.candidate, at)))
        .collect();

    while let Some(Reverse((rank, at))) = queue.pop() {
        if nodes[at].candidate != rank {
            continue;
        }
        let absorbed = nodes[at].end;
        let end = nodes[absorbed].end;
        nodes[absorbed].candidate = NO_RANK;
        (nodes[at].token, nodes[at].end, nodes[at].candidate) = (rank, end, NO_RANK);
        if let Some(next) = nodes.get_mut(end) {
            next.previous = at;
        }
        for (left, right) in [(nodes[at].previous, at), (at, end)] {
            if let (Some(first), Some(second)) = (nodes.get(left), nodes.get(right)) {
                let candidate = vocabulary.merge(first.token, second.token);
                nodes[left].candidate = candidate;
                if candidate != NO_RANK {
                    queue.push(Reverse((candidate, left)));
                }
            }
        }
    }
    let end_of = |start: usize| nodes.get(start).map(|node| node.end);
    std::iter::successors(end_of(0), |&start| end_of(start)).collect()
}
