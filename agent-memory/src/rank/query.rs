//! What a query asks for: words, perhaps a period, perhaps a time.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::index::Index;
use crate::text::{self, Term, Tokenizer, english};

/// A query is often a whole pasted message. Past this many different words, the rarest count.
const MAX_TERMS: usize = 128;
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub(super) terms: Vec<Term>,
    /// The terms that name a speaker.
    pub(super) names: Vec<Term>,
    /// In days since 1970.
    pub(super) period: Option<RangeInclusive<i32>>,
    pub(super) asks_when: bool,
}

impl Query {
    pub(crate) fn new(text: &str, indexes: &[&Index]) -> Self {
        let mut terms = Tokenizer::default().terms(text);
        let mut seen = HashSet::default();
        terms.retain(|term| seen.insert(*term));
        let is_name = |term: &Term| indexes.iter().any(|index| index.is_name(*term));
        let names = terms.iter().copied().filter(is_name).take(MAX_TERMS).collect();
        terms.retain(|term| documents_with(*term, indexes) > 0);
        if terms.len() > MAX_TERMS {
            terms.sort_by_cached_key(|term| documents_with(*term, indexes));
            terms.truncate(MAX_TERMS);
        }
        let folded = text::folded(text);
        let words: Vec<&str> = folded.split_ascii_whitespace().collect();
        let asks_when = matches!(words[..], ["when", ..] | ["how", "long", ..]);
        Self { terms, names, period: period(&words), asks_when }
    }

    /// Whether it has a word to search for besides speakers' names.
    pub(super) fn has_subject(&self) -> bool {
        self.terms.iter().any(|term| !self.names.contains(term))
    }
}

/// The part of a query that is read.
pub(crate) fn clip(query: &str) -> &str {
    &query[..query.floor_char_boundary(MAX_BYTES)]
}

pub(super) fn documents_with(term: Term, indexes: &[&Index]) -> usize {
    indexes.iter().map(|index| index.postings(term).len()).sum()
}

/// The query as an embedder should see it. A speaker's name would draw it toward every greeting.
pub(crate) fn without_names(text: &str, indexes: &[&Index]) -> String {
    let mut tokenizer = Tokenizer::default();
    let is_name = |term: &Term| indexes.iter().any(|index| index.is_name(*term));
    let kept = text
        .split_whitespace()
        .filter(|word| !matches!(&tokenizer.terms(word)[..], [term] if is_name(term)));
    let kept = kept.collect::<Vec<_>>().join(" ");
    if tokenizer.terms(&kept).is_empty() { text.to_owned() } else { kept }
}

/// Days since 1970, in UTC.
pub(crate) fn day(at: Timestamp) -> i32 {
    at.as_second().div_euclid(24 * 60 * 60) as i32
}

/// The first day or month that is named with its year.
fn period(words: &[&str]) -> Option<RangeInclusive<i32>> {
    let (first, last) = (0..words.len()).find_map(|start| dates(&words[start..]))?;
    let day = |date: Date| Offset::UTC.to_timestamp(date.into()).ok().map(day);
    Some(day(first)?..=day(last)?)
}

fn dates(words: &[&str]) -> Option<(Date, Date)> {
    let word = |at: usize| words.get(at).copied().unwrap_or_default();
    let year = |at| word(at).parse::<i16>().ok().filter(|year| *year >= 1000);
    let number = |at| word(at).trim_end_matches(char::is_alphabetic).parse::<i8>().ok();
    let month = |at| english::month(word(at));
    let date =
        |year: Option<i16>, month: Option<i8>, day: Option<i8>| Date::new(year?, month?, day?).ok();
    let of = usize::from(word(1) == "of");
    let single = date(year(0), number(1), number(2))
        .or_else(|| date(year(2 + of), month(1 + of), number(0)))
        .or_else(|| date(year(2), month(0), number(1)));
    match single {
        Some(date) => Some((date, date)),
        None => date(year(1 + of), month(0), Some(1)).map(|first| (first, first.last_of_month())),
    }
}
