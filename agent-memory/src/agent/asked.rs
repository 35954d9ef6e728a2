//! Tells memories that could help with a message from the traces of having asked it before.

use foldhash::HashSet;

use crate::text::{self, Term, Tokenizer, english};
use crate::{Hit, rank};

/// Anything longer has something to say, whatever else it is.
const MAX_EMPTY_BYTES: usize = 200;
/// A question in other words, as with "again" or "remember", may have this many of its own.
const MAX_OTHER_WORDS: usize = 1;

/// The message that memories are recalled for.
pub(super) struct Asked<'a> {
    text: &'a str,
    terms: HashSet<Term>,
}

impl<'a> Asked<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, terms: Tokenizer::default().terms(rank::clip(text)).into_iter().collect() }
    }

    /// False for an earlier asking of the same question, and for "I do not know". Both match well,
    /// and only teach a model to give that answer again.
    pub(super) fn is_informed_by(&self, hit: &Hit) -> bool {
        let is_short = hit.text.len() <= MAX_EMPTY_BYTES;
        match hit.speaker.as_deref() {
            Some("user") => hit.text != self.text && !(is_short && self.is_asked_by(&hit.text)),
            Some("assistant") => !(is_short && english::admits_ignorance(&hit.text)),
            _ => true,
        }
    }

    fn is_asked_by(&self, earlier: &str) -> bool {
        let Some(question) = earlier.trim_end().strip_suffix(text::QUESTION_MARKS) else {
            return false;
        };
        // "My code is 5521, right?" and "I am in Graz. Where do I live?" tell something too.
        let mut tokenizer = Tokenizer::default();
        let other_words =
            tokenizer.tokens(question).words().filter(|term| !self.terms.contains(term));
        other_words.count() <= MAX_OTHER_WORDS
            && !question.contains(['.', '!', '。'])
            && !question.contains(char::is_numeric)
    }
}
