//! Turns a word into the terms by which it is found.

use std::borrow::Cow;

use super::{Term, digest, english, fold, numbers};

/// A word as an index sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub(crate) term: Term,
    pub(crate) kind: Kind,
    /// Its place in [`Lexicon::stems`].
    pub(super) stem: u32,
    /// The place in [`Lexicon::tokens`] of the next token of the same word, or 0.
    pub(super) next: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Stop,
    Word,
    /// A shorter or longer run of characters at the place of a pair, in a script without spaces.
    /// Also a long number that is joined to letters, and a group of digits within a number.
    Overlap,
    /// Any other half of such a word. It can be found, but is not searched for: "order1" is not "order2".
    Half,
    /// The word before it, with its accents. In Vietnamese they tell most words apart.
    Accented,
}

/// Anything longer is no word of any language, and is matched only whole.
const MAX_WORD_BYTES: usize = 96;
/// A number this long identifies something even without its letters.
const MIN_ID_DIGITS: usize = 5;

/// What a tokenizer has made of the words that it has seen.
#[derive(Debug)]
pub(super) struct Lexicon {
    pub(super) tokens: Vec<Token>,
    pub(super) stems: Vec<Box<str>>,
}

pub(super) const STOP: Token = Token { term: 0, kind: Kind::Stop, stem: 0, next: 0 };

impl Default for Lexicon {
    fn default() -> Self {
        Self { tokens: vec![STOP], stems: vec![Box::default()] }
    }
}

impl Lexicon {
    /// The first token of a word, which leads to the others.
    pub(super) fn parse(&mut self, word: &[u8]) -> Token {
        let word = str::from_utf8(word).unwrap_or_default();
        let Some(number) = numbers::ungrouped(word) else {
            let parts = word.rsplit(numbers::is_separator);
            return parts.fold(STOP, |next, part| self.parse_word(part, next));
        };
        // The groups still count, since "101,102" may be a list, and "3.141" a fraction.
        let mut next = STOP;
        for group in word.rsplit(|it| numbers::is_separator(it) || it == '\'') {
            next = match group.parse::<u64>() {
                Ok(_) => self.link(digest(group), Kind::Overlap, "", next),
                Err(_) => self.parse_word(group, next),
            };
        }
        self.link(digest(&number), Kind::Word, "", next)
    }

    fn parse_word(&mut self, word: &str, next: Token) -> Token {
        let word = word.trim_matches('\'');
        let word = english::without_contraction(word).unwrap_or(word.into());
        // What an apostrophe attaches may come first ("dell'ordine") or last ("Ankara'da").
        let is_clitic = |part: &&str| part.len() < word.len() && part.chars().nth(2).is_none();
        if word.split('\'').all(|part| is_clitic(&part)) {
            return self.parse_part(&word.replace('\'', ""), next);
        }
        let parts = word.rsplit('\'').filter(|part| !is_clitic(part));
        parts.fold(next, |next, part| self.parse_part(part, next))
    }

    fn parse_part(&mut self, word: &str, mut next: Token) -> Token {
        if word.starts_with(fold::is_unspaced) {
            let kind = if word.chars().count() == 2 { Kind::Word } else { Kind::Overlap };
            return self.link(digest(word), kind, "", next);
        }
        if english::is_stop_word(word) {
            return next;
        }
        let plain = if word.is_ascii() { Cow::from(word) } else { fold::plain(word).into() };
        if plain.is_empty() {
            return next;
        }
        if plain != word {
            let accented = fold::with_umlauts_spelt_out(word);
            next = self.link(digest(&english::stem(&accented)), Kind::Accented, "", next);
        }
        if plain.len() > MAX_WORD_BYTES || plain.bytes().any(|byte| byte.is_ascii_digit()) {
            let halves = letters_and_digits(&plain).into_iter().flatten();
            for half in halves.filter(|half| half.len() > 1) {
                let is_id = half.len() >= MIN_ID_DIGITS && half.as_bytes()[0].is_ascii_digit();
                let kind = if is_id { Kind::Overlap } else { Kind::Half };
                next = self.link(digest(&english::stem(half)), kind, "", next);
            }
            return self.link(digest(&plain), Kind::Word, "", next);
        }
        let stem = english::stem(fold::without_article(&plain));
        self.link(digest(&stem), Kind::Word, &stem, next)
    }

    fn link(&mut self, term: Term, kind: Kind, stem: &str, next: Token) -> Token {
        let mut token = Token { term, kind, ..STOP };
        if !stem.is_empty() {
            token.stem = self.stems.len() as u32;
            self.stems.push(stem.into());
        }
        if next.kind != Kind::Stop {
            token.next = self.tokens.len() as u32;
            self.tokens.push(next);
        }
        token
    }
}

/// The two halves of a word such as "iphone15" or "500g", which others type with a space or a hyphen.
fn letters_and_digits(word: &str) -> Option<[&str; 2]> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let starts_with_digit = word.starts_with(is_digit);
    let (first, second) = word.split_at(word.find(|it| is_digit(it) != starts_with_digit)?);
    second.chars().all(|it| is_digit(it) != starts_with_digit).then_some([first, second])
}
