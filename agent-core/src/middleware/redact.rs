//! Redaction by pattern.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson;
use regex_automata::util::pool::Pool;
use regex_automata::{Anchored, Input, MatchKind, PatternID};
use regex_syntax::hir::{Hir, HirKind, Repetition};
use serde::de::IgnoredAny;

use super::{Middleware, TextFilter};
use crate::secret::{MASK, Unescaped, mask_ranges};
use crate::{BoxError, Faults};

/// Replaces whatever matches a pattern with `[redacted]`, in all text that enters the run.
///
/// No match reaches a model, a tool, an event, a store or a memory, even if it is streamed in
/// pieces or has JSON escapes or URL encoding. Streamed text is held back only while it could
/// be the start of a match.
///
/// ```
/// let card_numbers = agent_core::middleware::Redact::new([r"\d(?:[ -]?\d){12,18}"])?;
/// # Ok::<(), agent_core::Faults>(())
/// ```
#[derive(Clone, Debug)]
pub struct Redact(Arc<Patterns>);

#[derive(Debug)]
struct Patterns {
    regex: Regex,
    /// Tells whether some text could begin a match.
    prefixes: DFA,
    caches: Pool<Option<Cache>>,
    /// Whether a match can depend on the characters beside it, as with `\b`.
    looks_around: bool,
}

impl Redact {
    /// Creates a filter from regular expressions, in the syntax of the `regex` crate.
    ///
    /// # Errors
    ///
    /// Returns a fault for each pattern that is invalid or that matches empty text.
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Faults> {
        let mut faults = Faults::default();
        let parse = |(index, pattern)| faults.check(format!("patterns.{index}"), parse(pattern));
        let patterns: Vec<Hir> = patterns.into_iter().enumerate().filter_map(parse).collect();
        faults.finish()?;
        let compiled = Patterns::new(&patterns).map_err(|error| Faults::one("patterns", error))?;
        Ok(Self(Arc::new(compiled)))
    }
}

fn parse(pattern: impl AsRef<str>) -> Result<Hir, BoxError> {
    let hir = regex_syntax::parse(pattern.as_ref())?;
    if hir.properties().minimum_len() == Some(0) {
        return Err("matches empty text: use `+` in place of `*`".into());
    }
    Ok(hir)
}

impl Patterns {
    fn new(patterns: &[Hir]) -> Result<Self, BoxError> {
        // Masks are matched too, and passed over, so that no pattern matches inside one.
        let all: Vec<Hir> =
            [Hir::literal(MASK.as_bytes())].into_iter().chain(patterns.iter().cloned()).collect();
        let regex = Regex::builder().build_many_from_hir(&all)?;
        let loosened: Vec<Hir> = all.iter().map(without_assertions).collect();
        let nfa = thompson::Compiler::new().build_many_from_hir(&loosened)?;
        let config = DFA::config().match_kind(MatchKind::All).skip_cache_capacity_check(true);
        let prefixes = DFA::builder().configure(config).build_from_nfa(nfa)?;
        let looks_around = all.iter().any(|hir| !hir.properties().look_set().is_empty());
        Ok(Self { regex, prefixes, caches: Pool::new(|| None), looks_around })
    }

    /// Finds the matches in the text as it is spelt, and as it reads once it is unescaped.
    fn matches(&self, text: &str) -> Vec<Range<usize>> {
        let find = |text| {
            let found = self.regex.find_iter(text).filter(|it| it.pattern() != PatternID::ZERO);
            found.map(|it| it.range())
        };
        let unescaped = Unescaped::new(text);
        if unescaped.escapes().len() == 0 {
            return find(text).collect();
        }
        let mut matches = Vec::from_iter(find(&unescaped.text).map(|it| unescaped.in_source(it)));
        let starts_at = |at| matches.binary_search_by_key(&at, |found| found.start).is_ok();
        let is_json = LazyCell::new(|| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let is_sure = |escape: &Range<usize>| match text.as_bytes()[escape.clone()] {
            [b'\\', b'u', ..] => true,
            [b'\\', _] => *is_json,
            _ => false,
        };
        // What looks like an escape may not be one, as in `C:\token`. Half of one would break JSON.
        let with_whole_escapes = |Range { start, end }| {
            let start = match unescaped.escape_around(start) {
                Some(escape) if is_sure(escape) => return None,
                Some(escape) if escape.end - start == 1 && starts_at(escape.end) => escape.end,
                Some(escape) => escape.start,
                None => start,
            };
            let end = unescaped.escape_around(end).map_or(end, |escape| escape.end);
            (start < end).then_some(start..end)
        };
        let as_spelt = Vec::from_iter(find(text).filter_map(with_whole_escapes));
        matches.extend(as_spelt);
        matches
    }

    /// The stretches of an unfinished text that a cut must not fall inside: all that matches, and
    /// last of all what more text could make a match.
    fn uncuttable(&self, text: &str) -> Vec<Range<usize>> {
        let mut cache = self.caches.get();
        let cache = cache.get_or_insert_with(|| self.prefixes.create_cache());
        let (mut stretches, mut walked) = (Vec::new(), HashSet::new());
        for start in text.char_indices().map(|(start, _)| start).chain([text.len()]) {
            match self.walk(&text[start..], cache, &mut walked) {
                Reach::Nothing => {}
                Reach::Match(length) => stretches.push(start..start + length),
                Reach::Open => {
                    stretches.push(start..usize::MAX);
                    break;
                }
            }
        }
        if self.looks_around {
            for Range { start, end } in &mut stretches {
                *start = text.floor_char_boundary(start.saturating_sub(1));
                *end =
                    if *end < text.len() { text.ceil_char_boundary(*end + 1) } else { usize::MAX };
            }
        }
        stretches
    }

    /// The [uncuttable](Self::uncuttable) stretches of a text as it is spelt and as it reads, and
    /// its escapes.
    fn uncuttable_in_source(&self, unescaped: &Unescaped<'_>) -> Vec<Range<usize>> {
        let mut stretches = self.uncuttable(unescaped.source);
        if unescaped.escapes().len() > 0 {
            let decoded = self.uncuttable(&unescaped.text).into_iter();
            stretches.extend(decoded.map(|it| unescaped.in_source(it)).chain(unescaped.escapes()));
        }
        stretches
    }

    /// How far a match at the start of the text can reach.
    ///
    /// `walked` has the states in which earlier walks passed each byte. One that meets them stops,
    /// since it would find what they did. So a long word takes linear time.
    fn walk(&self, text: &str, cache: &mut Cache, walked: &mut HashSet<Footprint>) -> Reach {
        let input = Input::new(text).anchored(Anchored::Yes);
        let Ok(mut state) = self.prefixes.start_state_forward(cache, &input) else {
            return Reach::Open;
        };
        let mut reach = Reach::Nothing;
        for (at, byte) in text.bytes().enumerate() {
            let Ok(next) = self.prefixes.next_state(cache, state, byte) else { break };
            state = next;
            // The DFA reports a match one byte late.
            if state.is_match() {
                reach = Reach::Match(at);
            }
            if state.is_dead() || !walked.insert((text.len() - at, state, cache.clear_count())) {
                return reach;
            }
        }
        Reach::Open
    }
}

/// The bytes left, the state, and how often the cache had been cleared, which gives states new ids.
type Footprint = (usize, LazyStateID, usize);

enum Reach {
    Nothing,
    /// The length of the longest match.
    Match(usize),
    /// It depends on text that has yet to come, or the DFA gave up.
    Open,
}

/// The pattern without `\b`, `^` and the like, so that it matches at least as much.
fn without_assertions(hir: &Hir) -> Hir {
    let each = |parts: &[Hir]| parts.iter().map(without_assertions).collect();
    match hir.kind() {
        HirKind::Look(_) => Hir::empty(),
        HirKind::Capture(group) => without_assertions(&group.sub),
        HirKind::Repetition(repeated) => Hir::repetition(Repetition {
            sub: Box::new(without_assertions(&repeated.sub)),
            ..*repeated
        }),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        HirKind::Empty | HirKind::Literal(_) | HirKind::Class(_) => hir.clone(),
    }
}

/// The text as a URL's query or a form means it, if that differs. Its offsets are the same.
fn with_plus_as_space(text: &str) -> Option<String> {
    text.contains('+').then(|| text.replace('+', " "))
}

impl TextFilter for Patterns {
    fn apply(&self, text: &mut String) {
        let mut matches = self.matches(text);
        if let Some(form) = with_plus_as_space(text) {
            matches.extend(self.matches(&form));
        }
        if let Cow::Owned(masked) = mask_ranges(text, matches) {
            *text = masked;
        }
    }

    fn settled(&self, text: &str) -> usize {
        let unescaped = Unescaped::finished_part(text);
        let mut stretches = self.uncuttable_in_source(&unescaped);
        if let Some(form) = with_plus_as_space(unescaped.source) {
            stretches.extend(self.uncuttable_in_source(&Unescaped::new(&form)));
        }
        stretches.sort_unstable_by_key(|stretch| stretch.start);
        let before = |cut, it: &Range<usize>| if it.contains(&cut) { it.start } else { cut };
        stretches.iter().rfold(unescaped.source.len(), before)
    }
}

impl Middleware for Redact {
    fn text_filter(&self) -> Option<Arc<dyn TextFilter>> {
        Some(self.0.clone())
    }
}
