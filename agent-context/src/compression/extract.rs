//! The summariser that needs no model. It only quotes, so it cannot invent a fact.

use std::collections::{HashMap, HashSet};

use crate::records;

const GAP: &str = " […] ";
const MIN_PASSAGE_BYTES: usize = 24;
const MAX_PASSAGE_BYTES: usize = 300;

/// Quotes at most `length` characters of `text`, in their original order.
///
/// It prefers the first and last passages, then those that share the rarest words with the question, then the
/// earliest. A record is never split, so the result is empty if nearly all the text is records longer than
/// `length`.
pub(crate) fn extract(text: &str, question: &str, length: usize) -> String {
    if text.chars().nth(length).is_none() {
        return text.to_owned();
    }
    let longest = (length / 4).clamp(MIN_PASSAGE_BYTES, MAX_PASSAGE_BYTES);
    let passages: Vec<_> = records::split(text, longest)
        .into_iter()
        .flat_map(|chunk| passages(chunk.text, (!chunk.is_whole).then_some(longest)))
        .collect();
    let scores = relevance(&passages, question);
    let says_anything = |passage: &&str| passage.contains(char::is_alphanumeric);
    let ends = [passages.iter().position(says_anything), passages.iter().rposition(says_anything)];
    let is_inner = |index: usize| !ends.contains(&Some(index));
    let mut ranked: Vec<_> = (0..passages.len()).collect();
    ranked.sort_by(|&a, &b| (is_inner(a).cmp(&is_inner(b))).then(scores[b].total_cmp(&scores[a])));

    let (mut chosen, mut quoted) = (vec![false; passages.len()], HashSet::new());
    let mut room = length;
    for index in ranked {
        let passage = passages[index];
        let needed = passage.chars().count() + GAP.chars().count();
        if needed <= room && quoted.insert(passage.trim()) {
            (chosen[index], room) = (true, room - needed);
        }
    }

    let is_too_long = |passage: &&str| passage.chars().nth(length).is_some();
    let skipped: usize = passages.iter().copied().filter(is_too_long).map(str::len).sum();
    if skipped > text.len() / 10 * 9 {
        return String::new();
    }

    let mut summary = String::new();
    for (passage, is_chosen) in passages.iter().zip(chosen) {
        if is_chosen {
            summary += passage;
        } else if !summary.is_empty() && !summary.ends_with(GAP) {
            summary += GAP;
        }
    }
    summary
}

/// Splits text after sentences, or else between words. With no `longest`, the text is one passage.
fn passages(mut text: &str, longest: Option<usize>) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let Some(longest) = longest.filter(|longest| text.len() > *longest) else {
            return Some(std::mem::take(&mut text)).filter(|passage| !passage.is_empty());
        };
        let window = &text[..text.floor_char_boundary(longest)];
        let shortest = window.floor_char_boundary(MIN_PASSAGE_BYTES);
        let after = |mark: &str| Some(shortest + window[shortest..].find(mark)? + mark.len());
        let natural = ["\n", ". ", "? ", "! ", "。"].into_iter().filter_map(after).min();
        let between_words = window.rfind([' ', ',']);
        let end = natural.or(between_words.map(|gap| gap + 1)).unwrap_or(window.len());
        let passage;
        (passage, text) = text.split_at(end);
        Some(passage).filter(|passage| !passage.is_empty())
    })
}

/// For each passage, the summed rarity of the question's words in it.
fn relevance(passages: &[&str], question: &str) -> Vec<f64> {
    let question = question.to_lowercase();
    let mut holders: HashMap<_, Vec<usize>> =
        words(&question).map(|word| (word, Vec::new())).collect();
    for (index, passage) in passages.iter().enumerate() {
        for word in words(&passage.to_lowercase()) {
            match holders.get_mut(word) {
                Some(holders) if holders.last() != Some(&index) => holders.push(index),
                _ => {}
            }
        }
    }
    // Sorted, because floating-point sums in a hash map's order would differ from run to run.
    let mut holders: Vec<_> = holders.into_values().collect();
    holders.sort_by_key(Vec::len);
    let mut scores = vec![0.0; passages.len()];
    for holders in holders {
        let rarity = (passages.len() as f64 / holders.len() as f64).ln();
        holders.into_iter().for_each(|index| scores[index] += rarity);
    }
    scores
}

/// Runs of letters and digits. Chinese and Japanese put no spaces between words, so each of their characters is one.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |c: char| matches!(c, '\u{3040}'..='\u{9fff}') && c.is_alphanumeric();
    let spaced = text.split(move |c: char| !c.is_alphanumeric() || is_unspaced(c));
    spaced.filter(|word| !word.is_empty()).chain(text.matches(is_unspaced))
}
