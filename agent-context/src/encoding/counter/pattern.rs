//! The regular expressions that split text into pieces, written out a character at a time.
//!
//! No token crosses from one piece to the next. This code handles any text. In the usual cases `block` finds
//! the same pieces, many at once.

use super::layout::Class;

const LETTER: Class = Class::UPPER.or(Class::LOWER).or(Class::CASELESS);
const WHITESPACE: Class = Class::BLANK.or(Class::NEWLINE);
const PUNCTUATION: Class = Class::SYMBOL.or(Class::MARK);
/// What may stand before the letters of a word.
const PREFIX: Class = PUNCTUATION.or(Class::BLANK);
const EITHER_CASE: Class = Class::CASELESS.or(Class::MARK);

impl Class {
    const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    fn has(self, character: char) -> bool {
        self.0 & Self::of(character.into()).0 != 0
    }

    /// What follows the characters of this class at the start of `text`.
    fn skip(self, text: &str) -> &str {
        text.trim_start_matches(|character| self.has(character))
    }

    /// Like `skip`, but `None` if there is nothing to skip.
    fn skip_some(self, text: &str) -> Option<&str> {
        Some(self.skip(text)).filter(|rest| rest.len() < text.len())
    }

    fn skip_one(self, text: &str) -> Option<&str> {
        text.strip_prefix(|character| self.has(character))
    }
}

/// How an encoding splits text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pattern {
    O200k,
    Cl100k,
}

impl Pattern {
    /// The length in bytes of the first piece of `text`.
    pub(super) fn first_piece(self, text: &str) -> usize {
        let word = match self {
            Self::O200k => cased_word(text).map(|rest| contraction(rest).unwrap_or(rest)),
            Self::Cl100k => contraction(text).or_else(|| plain_word(text)),
        };
        let rest = word
            .or_else(|| number(text))
            .or_else(|| self.punctuation(text))
            .unwrap_or_else(|| self.whitespace(text));
        text.len() - rest.len()
    }

    // Each function below takes a match off the front of `text` and returns the rest.

    /// ` ?[^\s\p{L}\p{N}]+[\r\n/]*`, where cl100k_base has no slash.
    fn punctuation(self, text: &str) -> Option<&str> {
        let rest = PUNCTUATION.skip_some(text.strip_prefix(' ').unwrap_or(text))?;
        Some(match self {
            Self::O200k => rest.trim_start_matches(['\r', '\n', '/']),
            Self::Cl100k => Class::NEWLINE.skip(rest),
        })
    }

    /// `\s*[\r\n]|\s+(?!\S)|\s`, after `\s+$` in cl100k_base.
    fn whitespace(self, text: &str) -> &str {
        let rest = WHITESPACE.skip(text);
        let run = &text[..text.len() - rest.len()];
        match (run.rfind(['\r', '\n']), run.char_indices().next_back()) {
            _ if rest.is_empty() && self == Self::Cl100k => rest,
            (Some(newline), _) => &text[newline + 1..],
            (None, Some((last @ 1.., _))) if !rest.is_empty() => &text[last..],
            _ => rest,
        }
    }
}

/// `(?i:'s|'t|'re|'ve|'m|'ll|'d)`, in which the long s is an s.
pub(super) fn contraction(text: &str) -> Option<&str> {
    let mut rest = text.strip_prefix('\'')?.chars();
    let mut next = || rest.next().map(|letter| letter.to_ascii_lowercase());
    let found = match next()? {
        's' | 'ſ' | 't' | 'm' | 'd' => true,
        'r' | 'v' => next()? == 'e',
        'l' => next()? == 'l',
        _ => false,
    };
    found.then_some(rest.as_str())
}

/// `prefix? letter+`
fn plain_word(text: &str) -> Option<&str> {
    LETTER.skip_some(PREFIX.skip_one(text).unwrap_or(text))
}

/// `prefix? upper* lower+ | prefix? upper+ lower*`, where caseless letters and marks are both.
fn cased_word(text: &str) -> Option<&str> {
    // A mark could be the prefix too, but gives the same match as a letter.
    let word = Class::SYMBOL.or(Class::BLANK).skip_one(text).unwrap_or(text);
    let after_upper = Class::UPPER.or(EITHER_CASE).skip(word);
    if let Some(rest) = Class::LOWER.or(EITHER_CASE).skip_some(after_upper) {
        return Some(rest);
    }
    // With no lower case to follow, the first form backs up to a letter that can serve as one.
    let upper = &word[..word.len() - after_upper.len()];
    match upper.trim_end_matches(|letter| Class::UPPER.has(letter)) {
        "" => (!upper.is_empty()).then_some(after_upper),
        backed_up => Some(&word[backed_up.len()..]),
    }
}

/// `\p{N}{1,3}`
fn number(text: &str) -> Option<&str> {
    let next = |rest| Class::NUMBER.skip_one(rest);
    std::iter::successors(next(text), |rest| next(rest)).take(3).last()
}
