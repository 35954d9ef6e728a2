//! The index of the newest documents, made from their text.

use super::outline::{DocumentInfo, Flags, Shape};
use super::postings::{Lists, Positions, Posting, WINDOW_WORDS};
use super::vocabulary::Vocabulary;
use super::{Details, Document, NO_DAY, Slot, vec_bytes};
use crate::text::{Kind, QUESTION_MARKS, Term, Tokenizer, digest};

/// Speakers that are roles, not names: "user manual" asks about no one.
const ROLES: [&str; 8] =
    ["user", "assistant", "system", "tool", "agent", "customer", "human", "bot"];

#[derive(Debug)]
pub(super) struct Tail {
    /// The slot of its first document.
    pub(super) first: usize,
    /// The time of the last document so far.
    pub(super) last_at: i64,
    pub(super) days: Vec<i32>,
    pub(super) details: Vec<Details>,
    pub(super) postings: Lists<Posting>,
    pub(super) places: Lists<Positions>,
    pub(super) spoken: Lists<Posting>,
    pub(super) vocabulary: Vocabulary,
}

impl Tail {
    pub(super) fn new(first: usize, last_at: i64) -> Self {
        let (days, details, postings, places, spoken, vocabulary) = Default::default();
        Self { first, last_at, days, details, postings, places, spoken, vocabulary }
    }

    /// Puts a document in the next slot.
    pub(super) fn add(
        &mut self,
        document: Document<'_>,
        tokenizer: &mut Tokenizer,
    ) -> DocumentInfo {
        let Document { key, text, speaker, thread, at, day, .. } = document;
        let slot = (self.first + self.details.len()) as Slot;
        let (length, mut checksum) = self.add_words(text, slot, tokenizer);
        for word in speaker.and_then(|speaker| name(speaker, tokenizer)).into_iter().flatten() {
            self.spoken.add(word, Posting::new(slot));
            checksum = checksum.wrapping_add(word as u32);
        }
        self.days.push(day.unwrap_or(NO_DAY));
        self.details.push(Details { key, at, text: digest(text), checksum });

        let asks = if text.is_ascii() { text.contains('?') } else { text.contains(QUESTION_MARKS) };
        let by_assistant = speaker.is_some_and(|role| role.eq_ignore_ascii_case("assistant"));
        let flags = Flags::default()
            .with(Flags::ASKS, asks)
            .with(Flags::ENDS_IN_QUESTION, asks && text.trim_end().ends_with(QUESTION_MARKS))
            .with(Flags::BY_ASSISTANT, by_assistant)
            .with(Flags::GOES_BACK, at < std::mem::replace(&mut self.last_at, at));
        DocumentInfo { shape: Shape::new(length, flags), thread }
    }

    /// Gives the text's length, and the sum of its terms.
    fn add_words(&mut self, text: &str, slot: Slot, tokenizer: &mut Tokenizer) -> (usize, u32) {
        let (tokens, mut sum) = (tokenizer.tokens(text), 0_u32);
        for &token in tokens.all {
            sum = sum.wrapping_add(token.term as u32);
            if self.postings.add(token.term, Posting::new(slot)) {
                self.vocabulary.add(tokens.stem(token));
            }
        }
        let length = tokens.words().count();
        if length > WINDOW_WORDS {
            let mut position = 0;
            for token in tokens.all {
                position += usize::from(token.kind == Kind::Word);
                self.places.add(token.term, Positions::new(slot, position.saturating_sub(1)));
            }
        }
        (length, sum)
    }

    pub(super) fn bytes(&self) -> usize {
        let lists = self.postings.bytes() + self.places.bytes() + self.spoken.bytes();
        lists + vec_bytes(&self.days) + vec_bytes(&self.details) + self.vocabulary.bytes()
    }
}

/// The first and last word of a speaker's name.
fn name(speaker: &str, tokenizer: &mut Tokenizer) -> Option<[Term; 2]> {
    if ROLES.iter().any(|role| role.eq_ignore_ascii_case(speaker)) {
        return None;
    }
    let tokens = tokenizer.tokens(speaker);
    Some([tokens.words().next()?, tokens.words().next_back()?])
}
