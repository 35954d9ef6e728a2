//! Finds long texts in which the words of a query stand close together. BM25 holds their length
//! against them, even when one sentence has all that was asked for.

use super::query::Query;
use crate::index::{Index, Occurrences, WINDOW_WORDS};
use crate::text::Kind;

/// This share of a query is found together by chance, and counts for nothing.
const CHANCE: f32 = 0.25;

/// Visits the texts that gain, each with its gain: up to 1, if one window holds the whole query.
pub(super) fn score(
    indexes: &[&Index],
    index: usize,
    query: &Query,
    weights: &[f32],
    mut visit: impl FnMut(usize, f32),
) {
    let (outline, words) = (&indexes[index].outline, query.words.iter().zip(weights));
    let words = Vec::from_iter(
        words.filter(|(word, weight)| word.kind != Kind::Accented && **weight > 0.0),
    );
    if words.len() < 2 {
        return;
    }
    let total: f32 = words.iter().map(|(_, weight)| **weight).sum();
    let mut lists = Vec::new();
    for (number, (word, weight)) in words.iter().enumerate() {
        let places = word.forms.iter().map(|form| &form.found[index].places);
        lists.extend(
            places
                .filter(|places| !places.is_empty())
                .map(|places| (number, *weight / total, places)),
        );
    }

    // A window holds no more of the query than its whole text, and most texts hold too little.
    let in_bytes = |share: f32| (share * f32::from(u8::MAX)).ceil() as u8;
    let mut held = vec![0_u8; if lists.is_empty() { 0 } else { outline.slots() }];
    for (share, places) in lists.iter().map(|(_, share, places)| (in_bytes(*share), places)) {
        places.iter().for_each(|it| held[it.slot()] = held[it.slot()].saturating_add(share));
    }
    let (mut found, chance) = (Vec::new(), in_bytes(CHANCE));
    for (word, share, places) in &lists {
        let promising = places.iter().filter(|place| held[place.slot()] >= chance);
        found.extend(promising.map(|place| (place.slot(), *word, *share, place.windows)));
    }
    found.sort_unstable_by_key(|&(slot, word, ..)| (slot, word));

    for text in found.chunk_by(|left, right| left.0 == right.0) {
        let mut shares = [0.0; u32::BITS as usize];
        for forms in text.chunk_by(|left, right| left.1 == right.1) {
            let mut windows = forms.iter().fold(0, |windows, form| windows | form.3);
            while windows != 0 {
                shares[windows.trailing_zeros() as usize] += forms[0].2;
                windows &= windows - 1;
            }
        }
        let (slot, best) = (text[0].0, shares.into_iter().fold(CHANCE, f32::max));
        // The gain grows from nothing with the length, as BM25's penalty does.
        let beyond_window = 1.0 - WINDOW_WORDS as f32 / f32::from(outline.lengths[slot].max(1));
        visit(slot, ((best - CHANCE) / (1.0 - CHANCE)).powi(2) * beyond_window);
    }
}
