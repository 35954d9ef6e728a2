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

/// A word that is worth searching for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word {
    pub(crate) term: Term,
    pub(crate) tells_time: bool,
}

impl Word {
    fn parse(folded: &[u8]) -> Option<Self> {
        let word = english::without_clitics(str::from_utf8(folded).ok()?);
        (!english::is_stop_word(&word)).then(|| Self {
            term: digest(english::stem(&word)),
            tells_time: english::is_time_word(&word),
        })
    }
}

/// Splits texts into words. It remembers those that it has stemmed, so keep one for a whole batch.
#[derive(Debug, Default)]
pub(crate) struct Tokenizer {
    folded: Vec<u8>,
    edges: Vec<usize>,
    known: HashMap<u128, Option<Word>>,
}

/// The longest word, in bytes, that fits a key of [`Tokenizer::known`].
const KEY_BYTES: usize = size_of::<u128>();
const MAX_KNOWN: usize = 100_000;

impl Tokenizer {
    /// Calls `visit` with each word of `text` that is not a stop word.
    pub(crate) fn words(&mut self, text: &str, mut visit: impl FnMut(Word)) {
        if self.known.len() > MAX_KNOWN {
            self.known.clear();
        }
        let count = self.split(text);
        for &[start, end] in self.edges[..count].as_chunks().0 {
            let parse = || Word::parse(&self.folded[start..end]);
            let word = match self.folded[start..].first_chunk() {
                Some(bytes) if end - start <= KEY_BYTES => {
                    let key = u128::from_le_bytes(*bytes) << (8 * (KEY_BYTES - (end - start)));
                    *self.known.entry(key).or_insert_with(parse)
                }
                _ => parse(),
            };
            if let Some(word) = word {
                visit(word);
            }
        }
    }

    pub(crate) fn terms(&mut self, text: &str) -> Vec<Term> {
        let mut terms = Vec::new();
        self.words(text, |word| terms.push(word.term));
        terms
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
        let (mut count, mut in_word) = (0, false);
        for (at, byte) in self.folded[..length].iter().enumerate() {
            self.edges[count] = at;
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
