//! What a query asks for: words with their other forms, perhaps speakers, perhaps a period.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use foldhash::HashSet;

use super::period::period;
use crate::index::{Index, Posting};
use crate::text::{self, Kind, Term, Tokenizer, digest, forms};

/// A query is often a whole pasted message. Past this many different words, the rarest count.
const MAX_WORDS: usize = 128;
const MAX_BYTES: usize = 64 << 10;
/// How many other forms of a word are searched for, the most alike first.
const MAX_FORMS: usize = 32;

/// What an occurrence of another form counts for at most.
const OTHER_FORM: f32 = 0.55;
/// A longer word says more, whatever its frequency here: its weight is its letters to this power.
const LENGTH_POWER: f32 = 0.3;
/// What a word's accents add, when they match too.
const ACCENTS: f32 = 0.5;
/// Runs of characters overlap, and so say some of the same.
const OVERLAP: f32 = 0.7;
const INTERROGATIVE: f32 = 0.1;

#[derive(Debug)]
pub(super) struct Query<'a> {
    /// Those that some document holds in some form.
    pub(super) words: Vec<Word<'a>>,
    /// The terms that name a speaker.
    pub(super) names: Vec<Term>,
    /// In days since 1970.
    pub(super) period: Option<RangeInclusive<i32>>,
}

#[derive(Debug)]
pub(super) struct Word<'a> {
    pub(super) term: Term,
    pub(super) kind: Kind,
    pub(super) weight: f32,
    pub(super) forms: Vec<Form<'a>>,
}

/// A term that counts as an occurrence of a word.
#[derive(Debug)]
pub(super) struct Form<'a> {
    pub(super) term: Term,
    /// 1 for the word itself.
    pub(super) share: f32,
    /// For each index.
    pub(super) postings: Vec<Cow<'a, [Posting]>>,
}

impl<'a> Form<'a> {
    /// `None` if no document holds it.
    fn find(term: Term, share: f32, indexes: &[&'a Index]) -> Option<Self> {
        let postings = indexes.iter().map(|index| index.postings(term)).collect();
        Some(Self { term, share, postings }).filter(|form| form.documents() > 0)
    }

    fn documents(&self) -> usize {
        self.postings.iter().map(|postings| postings.len()).sum()
    }
}

impl Word<'_> {
    /// How many documents hold it, with those of other forms counted in part.
    pub(super) fn documents(&self) -> f32 {
        self.forms.iter().map(|form| form.share * form.documents() as f32).sum()
    }
}

impl<'a> Query<'a> {
    pub(super) fn new(text: &str, indexes: &[&'a Index]) -> Self {
        let (mut tokenizer, mut seen) = (Tokenizer::default(), HashSet::default());
        let spelled = text::words(text);
        let asking = spelled.iter().filter(|word| text::is_interrogative(word));
        let asking: HashSet<Term> = asking.flat_map(|word| tokenizer.terms(word)).collect();
        let tokens = tokenizer.tokens(text);
        let is_name = |term: &Term| indexes.iter().any(|index| index.is_name(*term));
        let (mut words, mut names) = (Vec::new(), Vec::new());
        for &token in tokens.all.iter().filter(|token| seen.insert(token.term)) {
            let (term, kind, mut stem) = (token.term, token.kind, tokens.stem(token));
            let weight = match kind {
                Kind::Accented => ACCENTS,
                Kind::Overlap => OVERLAP,
                _ => (stem.chars().count().clamp(3, 14) as f32 - 1.0).powf(LENGTH_POWER),
            };
            let weight = weight * if asking.contains(&term) { INTERROGATIVE } else { 1.0 };
            if names.len() < MAX_WORDS && is_name(&term) {
                names.push(term);
                stem = "";
            }
            let forms = Vec::from_iter(Form::find(term, 1.0, indexes));
            words.push((Word { term, kind, weight, forms }, stem));
        }
        if words.len() > MAX_WORDS {
            words.sort_by_cached_key(|(word, _)| {
                (word.forms.is_empty(), word.documents().to_bits())
            });
            words.truncate(MAX_WORDS);
        }
        let (mut words, stems): (Vec<_>, Vec<_>) = words.into_iter().unzip();
        for (word, others) in words.iter_mut().zip(other_forms(&stems, indexes)) {
            // A form that the query has as well is counted once, as itself.
            let others = others.into_iter().filter(|(_, term)| !seen.contains(term));
            let found = others
                .filter_map(|(likeness, term)| Form::find(term, OTHER_FORM * likeness, indexes));
            word.forms.extend(found.take(MAX_FORMS));
        }
        words.retain(|word| !word.forms.is_empty());
        Self { words, names, period: period(&spelled, indexes) }
    }

    /// Whether it has a word to search for besides speakers' names.
    pub(super) fn has_subject(&self) -> bool {
        self.words.iter().any(|word| !self.names.contains(&word.term))
    }
}

/// For each stem, the terms that may be forms of it, each after its likeness and the best first.
fn other_forms(stems: &[&str], indexes: &[&Index]) -> Vec<Vec<(f32, Term)>> {
    let edges = Vec::from_iter(stems.iter().map(|stem| forms::edges(stem)));
    let mut found = vec![Vec::new(); stems.len()];
    for index in indexes {
        index.stems(&edges, |place, stem| {
            let likeness = forms::likeness(stems[place], stem);
            if likeness > 0.0 {
                found[place].push((likeness, stem));
            }
        });
    }
    let in_order = |mut found: Vec<(f32, &str)>| {
        found.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(right.1)));
        found.dedup();
        found.into_iter().map(|(likeness, stem)| (likeness, digest(stem))).collect()
    };
    found.into_iter().map(in_order).collect()
}

/// The part of a query that is read.
pub(crate) fn clip(query: &str) -> &str {
    &query[..query.floor_char_boundary(MAX_BYTES)]
}

/// The query as an embedder should see it. A speaker's name would draw it toward every greeting.
pub(crate) fn without_names(text: &str, indexes: &[&Index]) -> String {
    let mut tokenizer = Tokenizer::default();
    let is_name = |term: &Term| indexes.iter().any(|index| index.is_name(*term));
    let kept = text
        .split_whitespace()
        .filter(|word| !matches!(&Vec::from_iter(tokenizer.tokens(word).words())[..], [term] if is_name(term)));
    let kept = kept.collect::<Vec<_>>().join(" ");
    if tokenizer.terms(&kept).is_empty() { text.to_owned() } else { kept }
}
