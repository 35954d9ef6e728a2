//! Finds what may have replaced the best match. "I now live in Graz" scores below any number of
//! shorter, older "I live in Porto", and a model that is not shown it answers wrongly.

use super::best::Scored;
use super::query::Query;
use crate::index::{Flags, Index, Lookup, Missing, Occurrences};
use crate::text::Kind;

/// What an update must score, as a share of the best score.
const MIN_SCORE: f32 = 0.2;
/// Reading one document's time costs about as much as reading this many documents' days.
const DAYS_PER_TIME: usize = 1_024;
/// Two speakers' calendars differ by no more days than this.
const MAX_DAYS_APART: i32 = 2;

/// Statements that hold all the words of the query that `best` does, in any form, with the newest
/// such among them. `score` is that of the document in this index and slot.
pub(super) fn candidates(
    indexes: &[&Index],
    query: &Query,
    best: Scored,
    score: impl Fn(usize, usize) -> Scored,
) -> Vec<Scored> {
    let mut shared = Vec::from_iter(query.words.iter().filter(|word| {
        word.kind == Kind::Word && !word.is_name && word.is_in(best.index, best.slot)
    }));
    if shared.iter().any(|word| !word.is_grammar) {
        shared.retain(|word| !word.is_grammar);
    }
    shared.sort_by_cached_key(|word| word.documents().to_bits());
    let Some((rarest, others)) = shared.split_first() else { return Vec::new() };
    let lists = rarest.forms.iter().flat_map(|form| form.found.iter().enumerate());
    let mut candidates = Vec::new();
    for (number, found) in lists {
        let (index, mut rest) = (indexes[number], &found.postings[..]);
        while let Some(slot) = rest.split_off_last().map(|posting| posting.slot()) {
            if !others.iter().all(|word| word.is_in(number, slot)) {
                continue;
            }
            let node = index.outline.nodes[slot];
            let states = !node.is(Flags::BY_ASSISTANT) && !node.is(Flags::ENDS_IN_QUESTION);
            let scored = states.then(|| score(number, slot));
            if let Some(scored) = scored.filter(|scored| scored.score >= MIN_SCORE * best.score) {
                candidates.push(scored);
                // Of slots that are in order of time, only the last can be the newest.
                let since = index.outline.in_order_since(slot);
                if rest.last().is_some_and(|posting| posting.slot() >= since) {
                    rest = &rest[..rest.partition_point(|posting| posting.slot() < since)];
                }
            }
        }
    }
    candidates
}

/// The candidates that may be the newest. Memories that were not stored in order of time give many,
/// and their days then rule out most before any time is read.
pub(super) fn most_recent(
    candidates: &[Scored],
    indexes: &[&Index],
) -> Result<Vec<Scored>, Missing> {
    let slots: usize = indexes.iter().map(|index| index.outline.slots()).sum();
    if candidates.len() <= 8 + slots / DAYS_PER_TIME {
        return Ok(candidates.to_vec());
    }
    let mut lookup = Lookup::new(indexes);
    let days = lookup.days();
    let days = lookup.finish(days)?;
    let day = |scored: &Scored| days[scored.index].of(scored.slot);
    let since = candidates.iter().map(day).max().unwrap_or(0).saturating_sub(MAX_DAYS_APART);
    Ok(candidates.iter().copied().filter(|scored| day(scored) >= since).collect())
}
