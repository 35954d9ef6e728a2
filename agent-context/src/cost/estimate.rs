//! Estimates the token count for a model whose tokenizer we lack. The estimate is usually too high.
//!
//! Few tokenizers in use need more tokens than `cl100k_base`, except for digits, for punctuation and line
//! breaks, and for scripts that they lack. So the estimate is that count with an allowance for each of these.

use std::collections::BTreeMap;

use super::{Feature, Tally};
use crate::Encoding;

/// Claude counts English up to this much higher than OpenAI's encodings do, in percent.
const WORDS: usize = 140;
/// The rate for other scripts, in percent. It brings a script that `cl100k_base` barely knows to one token a
/// byte, which is the worst case.
const SCRIPTS: usize = 185;
/// The allowance for each line break and punctuation mark, in percent of a token.
const LAYOUT: usize = 25;
/// The block of all Latin letters and their accents.
const LATIN: u16 = 0;

pub(super) fn estimate(text: &str, tally: &mut impl Tally) {
    if text.is_ascii() {
        return ascii(text, tally);
    }
    let (mut plain, mut scripts) = (String::new(), BTreeMap::<u16, String>::new());
    let mut in_latin_word = false;
    for character in text.chars() {
        if character.is_ascii() && !(in_latin_word && character.is_ascii_alphabetic()) {
            plain.push(character);
            in_latin_word = false;
            continue;
        }
        // A word with an accent stays whole, and a space belongs to the token after it.
        let block = block(character);
        in_latin_word = block == LATIN;
        let word = if in_latin_word {
            plain.trim_end_matches(|c: char| c.is_ascii_alphabetic())
        } else {
            &plain
        };
        let start = word.strip_suffix(' ').unwrap_or(word).len();
        scripts.entry(block).or_default().extend(plain.drain(start..).chain([character]));
    }
    ascii(&plain, tally);
    for (block, text) in scripts {
        let tokens = Encoding::ENGLISH.map(|encoding| percent(SCRIPTS, encoding.count(&text)));
        tally.add(Feature::Script(block), tokens.unwrap_or(usize::MAX).min(text.len()));
    }
}

fn ascii(text: &str, tally: &mut impl Tally) {
    let newest = Encoding::BUILT_IN.first();
    let words = newest.map_or_else(|| without_vocabulary(text), |encoding| encoding.count(text));
    let english = Encoding::ENGLISH.map_or(words, |encoding| encoding.count(text));
    tally.add(Feature::Words, percent(WORDS, words));
    tally.add(Feature::Foreign, percent(WORDS, english.saturating_sub(words)));

    let numbers = text.as_bytes().split(|byte| !byte.is_ascii_digit());
    tally.add(Feature::Digits, numbers.map(|digits| digits.len() - digits.len().div_ceil(3)).sum());
    let marks = text.bytes().filter(|byte| byte.is_ascii_punctuation() || *byte == b'\n');
    tally.add(Feature::Layout, percent(LAYOUT, marks.count()));
}

/// A third of a token for a space or a lower-case letter, and two thirds for anything else.
fn without_vocabulary(text: &str) -> usize {
    let thirds = text.bytes().map(|byte| if matches!(byte, b' ' | b'a'..=b'z') { 1 } else { 2 });
    thirds.sum::<usize>().div_ceil(3)
}

/// Most scripts take up one aligned block of 128 code points. The large ones are gathered into one.
fn block(character: char) -> u16 {
    let code_point = match u32::from(character) {
        ..0x370 | 0x1e00..0x1f00 => return LATIN,
        0x3400..=0x9fff => 0x4e00,
        0xac00..=0xd7ff => 0xac00,
        astral @ 0x1_0000.. => astral & !0xfff,
        other => other,
    };
    (code_point >> 7) as u16
}

fn percent(rate: usize, amount: usize) -> usize {
    amount.saturating_mul(rate).div_ceil(100)
}
