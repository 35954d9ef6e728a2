//! Filters out memories that only echo a question: its earlier askings, and "I do not know".

use std::sync::LazyLock;

use foldhash::HashSet;

use crate::text::{self, Term, Tokenizer, english};
use crate::{Hit, rank};

/// A longer text is assumed to hold information of its own.
const MAX_ECHO_BYTES: usize = 200;
/// Words that ask for an answer, and tell nothing.
const FILLERS: &str = "again remember recall remind tell say know forgot give show need please pls \
                       idea exactly actually now still hey hi hello ok okay sorry quick";
/// A question with one other word of its own may be an echo, or may tell something, as "I am
/// pregnant, can I take this?" does. So a few are kept, but not enough to crowd out the answer.
const MAX_NEAR_ECHOES: usize = 2;

/// The message that memories are recalled for.
pub(super) struct EchoFilter<'a> {
    text: &'a str,
    /// Its words, and the [`FILLERS`].
    terms: HashSet<Term>,
    near_echoes: usize,
}

impl<'a> EchoFilter<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        static FILLER_TERMS: LazyLock<Vec<Term>> =
            LazyLock::new(|| Tokenizer::default().terms(FILLERS));
        let terms = Tokenizer::default().terms(&rank::clip(text));
        let terms = terms.into_iter().chain(FILLER_TERMS.iter().copied()).collect();
        Self { text, terms, near_echoes: 0 }
    }

    /// False for an earlier asking of the same question, and for "I do not know". Both match well,
    /// and only teach a model to give that answer again.
    pub(super) fn keeps(&mut self, hit: &Hit) -> bool {
        let is_short = hit.text.len() <= MAX_ECHO_BYTES;
        match hit.speaker.as_deref() {
            Some("user") => hit.text != self.text && !(is_short && self.is_asked_by(&hit.text)),
            Some("assistant") => !(is_short && english::admits_ignorance(&hit.text)),
            _ => true,
        }
    }

    fn is_asked_by(&mut self, earlier: &str) -> bool {
        let Some(question) = earlier.trim_end().strip_suffix(text::QUESTION_MARKS) else {
            return false;
        };
        // "My code is 5521, right?" and "I am in Graz. Where do I live?" tell something too.
        if question.contains(['.', '!', '。']) || question.contains(char::is_numeric) {
            return false;
        }
        let mut tokenizer = Tokenizer::default();
        match tokenizer.tokens(question).words().filter(|term| !self.terms.contains(term)).count() {
            0 => true,
            1 => {
                self.near_echoes += 1;
                self.near_echoes > MAX_NEAR_ECHOES
            }
            _ => false,
        }
    }
}
