//! The one tokenizer, for what is stored and for what is asked.

pub(crate) mod english;
mod fold;

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;

/// A 64-bit digest. Indexes hold these in place of words and names, so they hold no readable text.
pub(crate) type Term = u64;

pub(crate) fn digest(value: impl Hash) -> Term {
    FixedState::default().hash_one(value)
}

/// A term, with one bit given up to say whether the word places something in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(u64);

impl Word {
    const STOP: Self = Self(0);

    fn parse(folded: &[u8]) -> Self {
        let word = english::without_clitics(str::from_utf8(folded).unwrap_or_default());
        if english::is_stop_word(&word) {
            return Self::STOP;
        }
        Self(digest(english::stem(&word)) << 1 | u64::from(english::is_time_word(&word)))
    }

    pub(crate) fn term(self) -> Term {
        self.0 >> 1
    }

    pub(crate) fn tells_time(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Splits texts into words. It remembers those that it has stemmed, so keep one for a whole batch.
#[derive(Debug, Default)]
pub(crate) struct Tokenizer {
    folded: Vec<u8>,
    edges: Vec<usize>,
    words: Vec<Word>,
    known: HashMap<[u64; 2], Word>,
}

/// The longest word, in bytes, that fits a key of [`Tokenizer::known`].
const KEY_BYTES: usize = size_of::<u128>();
const MAX_KNOWN: usize = 100_000;

impl Tokenizer {
    /// The words of `text`, without stop words.
    pub(crate) fn words(&mut self, text: &str) -> &[Word] {
        if self.known.len() > MAX_KNOWN {
            self.known.clear();
        }
        let edges = self.split(text);
        self.words.resize(edges / 2, Word::STOP);
        let mut kept = 0;
        for &[start, end] in self.edges[..edges].as_chunks().0 {
            let parse = || Word::parse(&self.folded[start..end]);
            let word = match self.folded[start..].first_chunk() {
                Some(bytes) if end - start <= KEY_BYTES => {
                    let key = u128::from_le_bytes(*bytes) << (8 * (KEY_BYTES - (end - start)));
                    let key = [key as u64, (key >> 64) as u64];
                    // A plain look-up first: nearly all words are known, and `entry` is slower.
                    let known = self.known.get(&key).copied();
                    known.unwrap_or_else(|| *self.known.entry(key).or_insert_with(parse))
                }
                _ => parse(),
            };
            self.words[kept] = word;
            kept += usize::from(word != Word::STOP);
        }
        &self.words[..kept]
    }

    pub(crate) fn terms(&mut self, text: &str) -> Vec<Term> {
        self.words(text).iter().map(|word| word.term()).collect()
    }

    /// Folds `text`, finds where each word starts and ends, and gives the number of those edges.
    fn split(&mut self, text: &str) -> usize {
        self.folded.clear();
        fold::fold(text, &mut self.folded);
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

/// `text` in lower case and without accents or punctuation, stop words included.
pub(crate) fn folded(text: &str) -> String {
    let mut folded = Vec::new();
    fold::fold(text, &mut folded);
    String::from_utf8_lossy(&folded).into_owned()
}
