//! Tells forms of one word by their spelling alone, so that no language has to be known. They share
//! a beginning ("Rechnung", "Rechnungen"), or an end where a language has prefixes and compounds.

use super::digest;

/// What a shared beginning or end must make up of the two words.
const MIN_SHARE: f32 = 0.6;

/// Digests of a stem's first and last letters. Forms of one word agree in at least one of the two.
pub(crate) type Affixes = [u16; 2];

/// Fewer shared letters are chance, as in "tea" and "team". Other alphabets write fewer vowels, or
/// have more letters.
fn min_letters(stem: &str) -> usize {
    if stem.is_ascii() { 4 } else { 3 }
}

/// `None` for a stem that is too short to have other forms.
pub(crate) fn edges(stem: &str) -> Option<Affixes> {
    let letters = min_letters(stem);
    let (start_of_end, _) = stem.char_indices().nth_back(letters - 1)?;
    let end_of_start = stem.char_indices().nth(letters).map_or(stem.len(), |(at, _)| at);
    Some([&stem[..end_of_start], &stem[start_of_end..]].map(|edge| digest(edge) as u16))
}

/// How likely `found` is a form of `asked`, from 0 to 1.
pub(crate) fn similarity(asked: &str, found: &str) -> f32 {
    let same = |(left, right): &(char, char)| left == right;
    let start = asked.chars().zip(found.chars()).take_while(same).count();
    let end = asked.chars().rev().zip(found.chars().rev()).take_while(same).count();
    let [asked_letters, found_letters] = [asked, found].map(|stem| stem.chars().count());
    // A shared end is mostly an inflection, unless it is all of the shorter word.
    let shared = if end == asked_letters.min(found_letters) { end } else { start };
    // A longer word that holds the one asked for is a better sign than a part of it.
    let share = shared as f32 / (0.75 * asked_letters as f32 + 0.25 * found_letters as f32);
    if shared >= min_letters(asked) && share >= MIN_SHARE { share * share } else { 0.0 }
}
