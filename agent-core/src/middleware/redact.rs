//! Redaction by pattern.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson;
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::hir::{Hir, HirKind, Repetition};

use super::{Middleware, TextFilter};
use crate::secret::{MASK, mask_ranges};
use crate::sync::lock;
use crate::{BoxError, Faults};

/// Replaces whatever matches a pattern with `[redacted]`, in all text that enters the run.
///
/// No match reaches a model, a tool, an event, a store or a memory, even if it is streamed in
/// pieces. Streamed text is held back only while it could be the start of a match.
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
    cache: Mutex<Cache>,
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
        // Masks are matched too, and replaced by themselves, so that a second pass changes nothing.
        let all: Vec<Hir> =
            [Hir::literal(MASK.as_bytes())].into_iter().chain(patterns.iter().cloned()).collect();
        let regex = Regex::builder().build_many_from_hir(&all)?;
        let loosened: Vec<Hir> = all.iter().map(without_assertions).collect();
        let nfa = thompson::Compiler::new().build_many_from_hir(&loosened)?;
        let config = DFA::config().match_kind(MatchKind::All).skip_cache_capacity_check(true);
        let prefixes = DFA::builder().configure(config).build_from_nfa(nfa)?;
        Ok(Self { regex, cache: Mutex::new(prefixes.create_cache()), prefixes })
    }

    /// Whether some match could start with the whole of this text. If the DFA gives up, the answer
    /// is yes.
    fn could_begin(&self, text: &str, cache: &mut Cache) -> bool {
        let start =
            self.prefixes.start_state_forward(cache, &Input::new(text).anchored(Anchored::Yes));
        let Ok(mut state) = start else { return true };
        for byte in text.bytes() {
            match self.prefixes.next_state(cache, state, byte) {
                Ok(next) if next.is_dead() => return false,
                Ok(next) => state = next,
                Err(_) => return true,
            }
        }
        true
    }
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

impl TextFilter for Patterns {
    fn apply(&self, text: &mut String) {
        let matches = self.regex.find_iter(text.as_str()).map(|found| found.range());
        if let Cow::Owned(masked) = mask_ranges(text, matches) {
            *text = masked;
        }
    }

    fn settled(&self, text: &str) -> usize {
        let cache = &mut *lock(&self.cache);
        let mut starts = text.char_indices().map(|(start, _)| start);
        let open =
            starts.find(|start| self.could_begin(&text[*start..], cache)).unwrap_or(text.len());
        // A match that is already whole is not split either.
        let split = self.regex.find_iter(text).find(|found| found.end() > open);
        split.map_or(open, |found| found.start().min(open))
    }
}

impl Middleware for Redact {
    fn text_filter(&self) -> Option<Arc<dyn TextFilter>> {
        Some(self.0.clone())
    }
}
