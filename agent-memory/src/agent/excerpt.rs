//! What a model is shown of a memory that may be very long.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::text::{Term, Tokenizer};
use crate::{Error, Hit, Scope, blocking_unless, entry, rank};

pub(super) const PAGE_CHARS: usize = 8_000;
/// An excerpt is two adjacent pieces, so a match near the edge of one keeps its surroundings.
const PIECE_CHARS: usize = 500;

/// A memory for a model to read.
#[derive(Debug, Serialize)]
pub(super) struct Excerpt {
    id: String,
    scope: Scope,
    at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    speaker: Option<String>,
    /// Says which part the text is, unless it is whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<String>,
    text: String,
}

impl Excerpt {
    fn new(hit: &Hit, text: &str, part: Option<String>) -> Self {
        // As the speaker's clock showed it, since "tomorrow" counts from that day.
        let at = match entry::offset(hit.utc_offset) {
            Some(offset) => {
                let zone = if offset.is_negative() { '-' } else { '+' };
                let minutes = offset.seconds().abs() / 60;
                let clock = offset.to_datetime(hit.at).strftime("%Y-%m-%d %H:%M");
                format!("{clock} UTC{zone}{:02}:{:02}", minutes / 60, minutes % 60)
            }
            None => hit.at.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        };
        Self {
            id: hit.id.clone(),
            scope: hit.scope,
            at,
            speaker: hit.speaker.clone(),
            part,
            text: text.to_owned(),
        }
    }

    /// A page, counted from 1, or else the number of pages.
    pub(super) fn page(hit: &Hit, page: usize) -> Result<Self, usize> {
        let pages = pieces(&hit.text, PAGE_CHARS);
        let text = pages.get(page.wrapping_sub(1)).ok_or(pages.len())?;
        Ok(Self::new(
            hit,
            text,
            (pages.len() > 1).then(|| format!("page {page} of {}", pages.len())),
        ))
    }
}

/// Picks the part of each memory that best matches a query.
pub(super) struct Excerpter {
    tokenizer: Tokenizer,
    terms: HashSet<Term>,
}

impl Excerpter {
    pub(super) fn new(query: &str) -> Self {
        let mut tokenizer = Tokenizer::default();
        let terms = tokenizer.terms(&rank::clip(query)).into_iter().collect();
        Self { tokenizer, terms }
    }

    pub(super) async fn show(mut self, hits: Vec<Hit>) -> Result<Vec<Excerpt>, Error> {
        let quick = hits.iter().all(|hit| hit.text.len() <= PAGE_CHARS);
        blocking_unless(quick, move || hits.iter().map(|hit| self.excerpt(hit)).collect()).await
    }

    fn excerpt(&mut self, hit: &Hit) -> Excerpt {
        let pieces = pieces(&hit.text, PIECE_CHARS);
        if pieces.len() <= 2 {
            return Excerpt::new(hit, &hit.text, None);
        }
        let matches: Vec<HashSet<Term>> =
            pieces.windows(2).map(|pair| self.matches(&pair.concat())).collect();
        let mut frequencies = HashMap::<Term, u64>::default();
        matches.iter().flatten().for_each(|term| *frequencies.entry(*term).or_default() += 1);
        let rarity = |terms: &HashSet<Term>| {
            terms.iter().map(|term| u64::from(u32::MAX) / frequencies[term]).sum::<u64>()
        };
        let best =
            (0..matches.len()).rev().max_by_key(|start| rarity(&matches[*start])).unwrap_or(0);
        let page = |piece: usize| piece * PIECE_CHARS / PAGE_CHARS + 1;
        let part = format!("excerpt from page {} of {}", page(best), page(pieces.len() - 1));
        Excerpt::new(hit, &pieces[best..best + 2].concat(), Some(part))
    }

    fn matches(&mut self, text: &str) -> HashSet<Term> {
        self.tokenizer.terms(text).into_iter().filter(|term| self.terms.contains(term)).collect()
    }
}

/// `text` in pieces of this many characters: at least one, even if it is empty.
fn pieces(mut text: &str, chars: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some((end, _)) = text.char_indices().nth(chars) {
        pieces.push(&text[..end]);
        text = &text[end..];
    }
    pieces.push(text);
    pieces
}
