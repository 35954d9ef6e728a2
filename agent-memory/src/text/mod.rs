//! The one tokenizer, for what is stored and for what is asked.

pub(crate) mod english;
mod fold;
pub(crate) mod forms;
mod function_words;
mod numbers;
mod token;

use foldhash::HashMap;

pub(crate) use self::function_words::{is_grammar, is_interrogative};
pub(crate) use self::token::{Kind, Token};
use self::token::{Lexicon, STOP};

pub(crate) const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];

/// The 64-bit digest of a word or name.
pub(crate) type Term = u64;

/// Stored indexes hold these, so it is the same in every build.
pub(crate) fn digest(text: &str) -> Term {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// The tokens of one text, without stop words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tokens<'a> {
    pub(crate) all: &'a [Token],
    lexicon: &'a Lexicon,
}

impl<'a> Tokens<'a> {
    /// The spelling by which other [`forms`] are found. Empty for numbers, codes and the like.
    pub(crate) fn stem(self, token: Token) -> &'a str {
        &self.lexicon.stems[token.stem as usize]
    }

    /// One term for each word.
    pub(crate) fn words(self) -> impl DoubleEndedIterator<Item = Term> {
        self.all.iter().filter(|token| token.kind == Kind::Word).map(|token| token.term)
    }
}

/// Splits texts into words. It remembers those that it has stemmed, so keep one for a whole batch.
#[derive(Debug, Default)]
pub(crate) struct Tokenizer {
    folded: Vec<u8>,
    edges: Vec<usize>,
    tokens: Vec<Token>,
    short_words: HashMap<[u64; 2], Token>,
    long_words: HashMap<Box<[u8]>, Token>,
    lexicon: Lexicon,
}

/// The longest word, in bytes, that fits a key of [`Tokenizer::short_words`].
const KEY_BYTES: usize = size_of::<u128>();
const MAX_KNOWN_WORDS: usize = 100_000;

impl Tokenizer {
    pub(crate) fn tokens(&mut self, text: &str) -> Tokens<'_> {
        if self.short_words.len() + self.long_words.len() > MAX_KNOWN_WORDS {
            *self = Self::default();
        }
        let edges = self.split(text);
        self.tokens.resize(edges / 2, STOP);
        let mut kept = 0;
        for &[start, end] in self.edges[..edges].as_chunks().0 {
            let word = &self.folded[start..end];
            let parse = || self.lexicon.parse(word);
            // A plain look-up first: nearly all words are known, and `entry` is slower.
            let mut token = match self.folded[start..].first_chunk() {
                Some(bytes) if word.len() <= KEY_BYTES => {
                    let key = u128::from_le_bytes(*bytes) << (8 * (KEY_BYTES - word.len()));
                    let key = [key as u64, (key >> 64) as u64];
                    let known = self.short_words.get(&key).copied();
                    known.unwrap_or_else(|| *self.short_words.entry(key).or_insert_with(parse))
                }
                _ => {
                    let known = self.long_words.get(word).copied();
                    known.unwrap_or_else(|| {
                        *self.long_words.entry(word.into()).or_insert_with(parse)
                    })
                }
            };
            while token.next != 0 {
                self.tokens.push(STOP);
                self.tokens[kept] = token;
                kept += 1;
                token = self.lexicon.tokens[token.next as usize];
            }
            self.tokens[kept] = token;
            kept += usize::from(token.kind != Kind::Stop);
        }
        Tokens { all: &self.tokens[..kept], lexicon: &self.lexicon }
    }

    pub(crate) fn terms(&mut self, text: &str) -> Vec<Term> {
        self.tokens(text).all.iter().map(|token| token.term).collect()
    }

    /// Folds `text`, finds where each word starts and ends, and gives the number of those edges.
    fn split(&mut self, text: &str) -> usize {
        self.folded.clear();
        fold::separate(text, &mut self.folded);
        let length = self.folded.len() + 1;
        // The padding ends the last word and lets its key be read in one load.
        self.folded.extend([b' '; KEY_BYTES]);
        if self.edges.len() < length {
            self.edges.resize(length, 0);
        }
        // No branch here: a branch on word ends is mispredicted once a word.
        let (edges, mut count, mut in_word) = (&mut self.edges[..length], 0, false);
        for (at, byte) in self.folded[..length].iter().enumerate() {
            edges[count] = at;
            count += usize::from(in_word != (*byte != b' '));
            in_word = *byte != b' ';
        }
        count
    }
}

/// The words of `text` in lower case, stop words included.
pub(crate) fn words(text: &str) -> Vec<String> {
    let mut folded = Vec::new();
    fold::separate(text, &mut folded);
    let word = |word: &str| english::without_contraction(word).unwrap_or(word.into()).into_owned();
    String::from_utf8_lossy(&folded)
        .split_ascii_whitespace()
        .flat_map(|it| it.split(numbers::is_separator))
        .map(word)
        .collect()
}
