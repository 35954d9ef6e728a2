//! Joins lines that end in a hyphen. Whether the hyphen belongs to the word is judged by how the
//! rest of the document spells it.

use std::collections::HashMap;

use super::Budget;
use super::lines::Line;
use super::words::SOFT_HYPHEN;

pub(super) const PARAGRAPH: &str = "\n\n";
const HYPHENS: [char; 3] = ['-', '\u{2010}', SOFT_HYPHEN];
/// As in "pre- and post-war".
const CONJUNCTIONS: [&str; 9] = ["and", "or", "und", "oder", "bzw", "sowie", "och", "og", "eller"];
/// No word is longer, and no more than this is looked at on each side of a break.
const MAX_WORD_BYTES: usize = 100;
/// A half that is shorter is often a word by chance, as in "in-to".
const MIN_HALF_BYTES: usize = 4;
/// How far apart justified lines may end, in the size of the font.
const FLUSH: f32 = 0.02;
/// What keeping the spellings of a broken word costs of the budget.
const BREAK_COST: usize = 512;

/// A line's last word, which ends in a hyphen, and the first word of the next line.
struct Break {
    hyphen: char,
    /// The halves, in lower case.
    head: String,
    tail: String,
    /// Whether they are parts of an address or a number.
    is_literal: bool,
    /// Whether they look like words of their own, by capitals or by more hyphens.
    looks_compound: bool,
    /// Whether the hyphen stands for the rest of a word that follows the conjunction.
    is_suspended: bool,
}

impl Break {
    fn between(above: &str, below: &str) -> Option<Self> {
        let hyphen = above.chars().next_back().filter(|last| HYPHENS.contains(last))?;
        let above = above.strip_suffix(hyphen)?;
        let above = &above[above.ceil_char_boundary(above.len().saturating_sub(MAX_WORD_BYTES))..];
        let above = above.rsplit(char::is_whitespace).next()?;
        let below = below[..below.floor_char_boundary(MAX_WORD_BYTES)].split(' ').next()?;
        let is_outside = |letter: char| !letter.is_alphanumeric();
        let (head, tail) = (above.rsplit(is_outside).next()?, below.split(is_outside).next()?);
        let is_address =
            |word: &str| word.contains('@') || word.contains("://") || word.starts_with("www.");
        let meet = |is: fn(char) -> bool| head.ends_with(is) && tail.starts_with(is);
        (above.contains(char::is_alphanumeric) && !tail.is_empty()).then(|| Self {
            hyphen,
            head: head.to_lowercase(),
            tail: tail.to_lowercase(),
            is_literal: !meet(char::is_alphabetic) || is_address(above) || is_address(below),
            looks_compound: !meet(char::is_lowercase)
                || below.trim_end_matches(HYPHENS).contains('-'),
            is_suspended: CONJUNCTIONS.contains(&below.trim_end_matches('.')),
        })
    }

    /// As one word, and as a compound.
    fn spellings(&self) -> [String; 2] {
        ["", "-"].map(|joint| format!("{}{joint}{}", self.head, self.tail))
    }
}

#[derive(Default)]
pub(super) struct Hyphens {
    /// How often the document has each spelling of a broken word, and each half as a word.
    counts: HashMap<String, isize>,
    /// Whether U+2010 is its ordinary hyphen, and not one that only breaks words.
    spells_with_u2010: bool,
    /// Whether it breaks words with the ordinary hyphen, which decides the cases without evidence.
    breaks_words: bool,
}

impl Hyphens {
    pub(super) fn new<'a>(
        lines: impl Iterator<Item = &'a Line> + Clone,
        budget: &mut Budget,
    ) -> Result<Self, String> {
        let (mut this, mut breaks, mut is_justified) = (Self::default(), Vec::new(), false);
        let ends = lines.clone().filter_map(|line| line.cells.first().zip(line.cells.last()));
        for ((_, above), (below, end)) in ends.clone().zip(ends.skip(1)) {
            let Some(found) = Break::between(&above.text, &below.text) else { continue };
            budget.spend(BREAK_COST)?;
            is_justified |= (above.end - end.end).abs() < FLUSH * above.size;
            for spelling in found.spellings() {
                this.counts.entry(spelling).or_default();
            }
            for half in [&found.head, &found.tail] {
                *this.counts.entry(half.clone()).or_default() -= 1;
            }
            breaks.push(found);
        }
        if !breaks.is_empty() {
            lines.flat_map(|line| &line.cells).for_each(|cell| this.count(&cell.text));
        }
        // Few broken words come up again, so each counts more. A document that has a special hyphen
        // for breaking words does not use the ordinary one, and ragged text seldom breaks any.
        let vote = |found: &Break| match this.breaks_word(found) {
            Some(true) if !this.is_soft(found) => 3,
            Some(_) if !found.is_literal && !found.looks_compound => -1,
            _ => 0,
        };
        let votes: isize = breaks.iter().map(vote).sum();
        this.breaks_words = votes > 0 || votes == 0 && is_justified;
        Ok(this)
    }

    fn count(&mut self, text: &str) {
        self.spells_with_u2010 |= text.trim_end_matches(HYPHENS).contains('\u{2010}');
        let text = text.to_lowercase().replace('\u{2010}', "-");
        for word in text.split(|letter: char| !letter.is_alphanumeric() && letter != '-') {
            let compound = word.contains('-').then_some(word);
            for spelling in word.split('-').chain(compound) {
                if let Some(count) = self.counts.get_mut(spelling) {
                    *count += 1;
                }
            }
        }
    }

    fn is_soft(&self, found: &Break) -> bool {
        found.hyphen == SOFT_HYPHEN || found.hyphen != '-' && !self.spells_with_u2010
    }

    /// Whether the hyphen is there only for the end of the line, if anything tells.
    fn breaks_word(&self, found: &Break) -> Option<bool> {
        let count = |word: &String| self.counts.get(word).map_or(0, |count| *count.max(&0));
        let is_word = |half| count(half) > 0 && half.len() >= MIN_HALF_BYTES;
        let [joined, compound] = found.spellings().each_ref().map(count);
        if self.is_soft(found) && (found.hyphen == SOFT_HYPHEN || !found.is_literal) {
            Some(true)
        } else if found.is_literal {
            Some(false)
        } else if joined + compound > 0 {
            Some(joined > compound)
        } else {
            let is_kept = found.is_suspended
                || found.looks_compound
                || is_word(&found.head) && is_word(&found.tail);
            is_kept.then_some(false)
        }
    }

    /// Adds a line to `text`, after `separator` unless a word goes on in it.
    pub(super) fn append(&self, text: &mut String, separator: &str, line: &str) {
        match Break::between(text, line) {
            Some(found) if self.breaks_word(&found).unwrap_or(self.breaks_words) => {
                text.pop();
            }
            Some(found) if !found.is_suspended && separator != PARAGRAPH => {}
            _ if text.is_empty() => {}
            _ => text.push_str(separator),
        }
        text.push_str(line);
    }
}
