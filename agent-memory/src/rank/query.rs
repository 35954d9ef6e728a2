//! What a query asks for: words with their other forms, perhaps speakers, perhaps a period.

use std::borrow::Cow;

use foldhash::HashSet;

use super::period::Period;
use crate::index::{Index, Lookup, Missing, TermLists, holds};
use crate::text::{self, Kind, Term, Token, Tokenizer, digest, forms};

/// A query is often a whole pasted message, with its request at the start or the end. This many
/// different words are looked up from each of those, so that no query reads the whole index.
const WORDS_AT_EACH_END: usize = 256;
/// Of the words that are looked up, this many of the rarest count.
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

/// A query with all that the indexes have for it. It holds for as long as they do not change.
#[derive(Debug)]
pub(crate) struct Query {
    /// Those that name a speaker, or that some document holds in some form.
    pub(super) words: Vec<Word>,
    pub(super) period: Option<Period>,
}

#[derive(Debug)]
pub(super) struct Word {
    term: Term,
    pub(super) kind: Kind,
    pub(super) weight: f32,
    /// Whether it names a speaker.
    pub(super) is_name: bool,
    /// Whether it is an article, a pronoun or the like.
    pub(super) is_grammar: bool,
    /// The word itself, and then its other forms.
    pub(super) forms: Vec<Form>,
}

/// A term that counts as an occurrence of a word.
#[derive(Debug)]
pub(super) struct Form {
    /// 1 for the word itself.
    pub(super) share: f32,
    /// For each index.
    pub(super) found: Vec<TermLists>,
}

impl Form {
    fn documents(&self) -> usize {
        self.found.iter().map(|found| found.postings.len()).sum()
    }
}

impl Word {
    /// Whether this document holds it in some form.
    pub(super) fn is_in(&self, index: usize, slot: usize) -> bool {
        self.forms.iter().any(|form| holds(&form.found[index].postings, slot))
    }

    /// How many documents hold it, with those of other forms counted in part.
    pub(super) fn documents(&self) -> f32 {
        self.forms.iter().map(|form| form.share * form.documents() as f32).sum()
    }
}

impl Query {
    pub(crate) fn new(text: &str, indexes: &[&Index]) -> Result<Self, Missing> {
        let (mut tokenizer, mut seen) = (Tokenizer::default(), HashSet::default());
        let (mut lookup, spelled) = (Lookup::new(indexes), text::words(text));
        let [asking, grammar] = [text::is_interrogative, text::is_grammar].map(|is_such| {
            let words = spelled.iter().filter(|word| is_such(word));
            HashSet::from_iter(words.flat_map(|word| tokenizer.terms(word)))
        });
        let (tokens, mut words) = (tokenizer.tokens(text), Vec::new());
        let mut rest = tokens.all.iter().filter(|token| token.kind != Kind::Half);
        let start = first_new(&mut rest, &mut seen);
        for token in start.into_iter().chain(first_new(rest.rev(), &mut seen)) {
            let (term, kind, stem) = (token.term, token.kind, tokens.stem(token));
            let weight = match kind {
                Kind::Accented => ACCENTS,
                Kind::Overlap => OVERLAP,
                _ => (stem.chars().count().clamp(3, 14) as f32 - 1.0).powf(LENGTH_POWER),
            };
            let weight = weight * if asking.contains(&term) { INTERROGATIVE } else { 1.0 };
            let found = lookup.term(term).unwrap_or_default();
            let is_name = found.iter().any(|found| !found.spoken.is_empty());
            let forms = vec![Form { share: 1.0, found }];
            words.push((
                Word { term, kind, weight, is_name, is_grammar: grammar.contains(&term), forms },
                if is_name { "" } else { stem },
            ));
        }
        if words.len() > MAX_WORDS {
            // Which are the rarest must be known before their forms are fetched.
            lookup.finish(())?;
            lookup = Lookup::new(indexes);
            words.sort_by_cached_key(|(word, _)| {
                (!word.is_name, word.documents() == 0.0, word.documents().to_bits())
            });
            words.truncate(MAX_WORDS);
        }
        let (mut words, stems): (Vec<_>, Vec<_>) = words.into_iter().unzip();
        for (word, others) in words.iter_mut().zip(other_forms(&stems, &mut lookup)) {
            // A form that the query has as well is counted once, as itself.
            let others = others.into_iter().filter(|(_, term)| !seen.contains(term));
            let form = |(similarity, term): (f32, Term)| {
                lookup.term(term).map(|found| Form { share: OTHER_FORM * similarity, found })
            };
            // One that is not fetched yet keeps its place.
            let held = |form: &Option<Form>| form.as_ref().is_none_or(|form| form.documents() > 0);
            word.forms.extend(others.map(form).filter(held).take(MAX_FORMS).flatten());
        }
        words.retain(|word| word.is_name || word.documents() > 0.0);
        let period = Period::new(&spelled, &mut lookup);
        lookup.finish(Self { words, period })
    }

    /// Whether it has a word to search for besides speakers' names.
    pub(super) fn has_subject(&self) -> bool {
        self.words.iter().any(|word| !word.is_name)
    }

    pub(super) fn has_names(&self) -> bool {
        self.words.iter().any(|word| word.is_name)
    }

    /// Whether it names the speaker of this document.
    pub(super) fn names(&self, index: usize, slot: usize) -> bool {
        self.words
            .iter()
            .any(|word| word.is_name && holds(&word.forms[0].found[index].spoken, slot))
    }

    pub(super) fn postings(&self) -> usize {
        let scored = self.words.iter().filter(|word| !word.is_name || !self.has_subject());
        scored.flat_map(|word| &word.forms).map(Form::documents).sum()
    }

    /// The text as an embedder should see it. A speaker's name would draw it toward every greeting.
    pub(crate) fn without_names(&self, text: &str) -> String {
        let mut tokenizer = Tokenizer::default();
        let is_name =
            |term: &Term| self.words.iter().any(|word| word.is_name && word.term == *term);
        let kept = text.split_whitespace().filter(|word| {
            !matches!(&Vec::from_iter(tokenizer.tokens(word).words())[..], [term] if is_name(term))
        });
        let kept = kept.collect::<Vec<_>>().join(" ");
        if tokenizer.terms(&kept).is_empty() { text.to_owned() } else { kept }
    }
}

/// For each stem, the terms that may be forms of it, each after its similarity and the best first.
fn other_forms(stems: &[&str], lookup: &mut Lookup<'_>) -> Vec<Vec<(f32, Term)>> {
    let edges = Vec::from_iter(stems.iter().map(|stem| forms::edges(stem)));
    let mut found = vec![Vec::new(); stems.len()];
    lookup.stems(&edges, |place, stem| {
        let similarity = forms::similarity(stems[place], stem);
        if similarity > 0.0 {
            found[place].push((similarity, digest(stem)));
        }
    });
    for found in &mut found {
        found.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(&right.1)));
        found.dedup();
    }
    found
}

/// The start and the end of a long query, which are all that is read.
pub(crate) fn clip(query: &str) -> Cow<'_, str> {
    if query.len() <= MAX_BYTES {
        return query.into();
    }
    let [head, tail] =
        [MAX_BYTES / 2, query.len() - MAX_BYTES / 2].map(|at| query.floor_char_boundary(at));
    [&query[..head], &query[tail..]].join(" ").into()
}

/// The tokens of the first [`WORDS_AT_EACH_END`] words that were not seen before.
fn first_new<'a>(tokens: impl Iterator<Item = &'a Token>, seen: &mut HashSet<Term>) -> Vec<Token> {
    let (mut new, mut words) = (Vec::new(), 0);
    for token in tokens.filter(|token| seen.insert(token.term)) {
        new.push(*token);
        words += usize::from(token.kind == Kind::Word);
        if words == WORDS_AT_EACH_END {
            break;
        }
    }
    new
}
