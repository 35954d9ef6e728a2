//! Finds what may have replaced the best match. "I now live in Graz" scores below any number of
//! shorter, older "I live in Porto", and a model that is not shown it answers wrongly.

use super::best::Ranked;
use super::query::{Form, Query};
use crate::index::{Index, Occurrences, Posting};
use crate::text::Kind;

/// What an update must score, as a share of the best score.
const MIN_SCORE: f32 = 0.2;

/// The newest statement that is newer than `best` and holds all the words of the query that `best`
/// does. `statement` ranks the document in this index and slot, unless it is no statement.
pub(super) fn find(
    indexes: &[&Index],
    query: &Query<'_>,
    best: &Ranked,
    statement: impl Fn(usize, usize) -> Option<Ranked>,
) -> Option<Ranked> {
    let holds = |postings: &[Posting], slot| {
        postings.binary_search_by_key(&slot, |posting| posting.slot()).is_ok()
    };
    let words = query.words.iter();
    let words = words.filter(|word| word.kind == Kind::Word && !query.names.contains(&word.term));
    let shared: Vec<&Form<'_>> = words
        .filter_map(|word| {
            word.forms.iter().find(|form| holds(&form.postings[best.index], best.slot))
        })
        .collect();
    let first_day = indexes[best.index].days[best.slot].saturating_sub(2);
    let in_index = |index: usize| {
        let lists = shared.iter().map(move |form| &*form.postings[index]);
        let rarest = lists.clone().min_by_key(|postings| postings.len()).unwrap_or_default();
        // Days are cheap to look up. A later time may fall on an earlier day in another time zone.
        let days = &indexes[index].days;
        let slots = rarest
            .iter()
            .map(|posting| posting.slot())
            .filter(move |slot| days[*slot] >= first_day);
        slots
            .filter(move |slot| lists.clone().all(|list| holds(list, *slot)))
            .map(move |slot| (index, slot))
    };
    (0..indexes.len())
        .flat_map(in_index)
        .filter_map(|(index, slot)| statement(index, slot))
        .filter(|found| found.recency() > best.recency() && found.score >= MIN_SCORE * best.score)
        .filter(|found| found.details.text != best.details.text)
        .max_by_key(Ranked::recency)
}
