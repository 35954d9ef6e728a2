//! Finds the older rounds of a request to Anthropic that no cut may take, and shows them as system messages,
//! which the trimmer always keeps.

use std::ops::Range;

use agent_core::Role;

use super::cursor::Fields;
use super::outline::{Entry, Form, Format, Outline};
use super::unread::{Source, Unread};
use crate::filter::{Filter, Origin, Shown};
use crate::{Repair, Trimmable};

/// A round that stays, as it is shown. The trimmer neither repairs nor hides a system message, so that is done
/// beforehand.
pub(super) struct Pinned<'a> {
    round: Range<usize>,
    /// Each entry that is shown, with its source if it is not the request.
    shown: Vec<(Entry<'a>, Option<Source<'a>>)>,
}

/// Finds the rounds to pin, in order, and adds their repairs to `repairs`.
pub(super) fn find<'a>(
    outline: &Outline<'a>,
    messages: &[Unread<'_>],
    filter: Filter<'_>,
    repairs: &mut Vec<Repair>,
) -> Vec<Pinned<'a>> {
    let entries = &outline.entries[..];
    let turn =
        entries.iter().rposition(|entry| entry.role == Role::User).map_or(0, |user| user + 1);
    // The user's latest words may share a message with results, which need their calls.
    let words = (turn..entries.len()).rfind(|at| entries[*at].form == Form::Rest);
    let summary = summary(outline);
    // The server reads nothing before a summary, and hidden calls leave no turn under way.
    let is_under_way = summary.is_none_or(|at| at < turn) && !filter.visibility.hide_tool_calls;
    let thinking = is_under_way.then(|| opening_thinking(outline, turn)).flatten();

    // The latest user message and the newest round stay anyway.
    let pinned = [words, summary.filter(|at| at + 1 != turn), thinking].into_iter().flatten();
    let mut rounds: Vec<_> = pinned.map(|at| round_at(entries, at)).collect();
    rounds.retain(|round| entries[round.end..].iter().any(|entry| !entry.role.is_system()));
    rounds.sort_by_key(|round| round.start);
    rounds.dedup();
    rounds.into_iter().map(|round| show(entries, messages, round, filter, repairs)).collect()
}

/// Puts the pinned rounds in place of their messages.
pub(super) fn apply<'a>(
    pinned: &'a [Pinned<'a>],
    messages: &mut Vec<Unread<'a>>,
    request: &'a Source<'a>,
) {
    for Pinned { round, shown } in pinned.iter().rev() {
        let shown = shown
            .iter()
            .map(|(entry, made)| Unread { entry, source: made.as_ref().unwrap_or(request) });
        messages.splice(round.clone(), shown);
    }
}

/// The entry with the latest `compaction` block, which stands for all before it. One that failed has no content.
fn summary(outline: &Outline<'_>) -> Option<usize> {
    let has_summary = |item: &&usize| {
        let mut blocks =
            Fields::of(outline.items[**item]).into_iter().flat_map(|fields| fields.blocks());
        blocks.any(|(_, block)| block.is("compaction") && block.get("content").is_some())
    };
    outline.marked.compactions.iter().rfind(has_summary).map(|item| outline.entry_at(*item))
}

/// The first reply of the turn under way, if a cut could leave that turn without thinking at its start.
fn opening_thinking(outline: &Outline<'_>, turn: usize) -> Option<usize> {
    // Only manual thinking has this rule. A bare list does not show its request's setting.
    let setting = outline.fields.get("thinking").and_then(|json| Fields::of(json).ok());
    let is_anthropic = outline.format == Format::Anthropic || !outline.marked.linked.is_empty();
    let is_manual =
        outline.is_bare && is_anthropic || setting.is_some_and(|setting| setting.is("enabled"));
    if outline.format == Format::Responses || !is_manual {
        return None;
    }
    let entries = &outline.entries;
    let thinks = |at: usize| outline.marked.thinking.binary_search(&entries[at].item).is_ok();
    let mut replies = (turn..entries.len())
        .filter(|at| entries[*at].role == Role::Assistant && !entries[*at].is_tied);
    replies.next().filter(|first| thinks(*first) && !replies.all(thinks))
}

fn round_at(entries: &[Entry<'_>], at: usize) -> Range<usize> {
    let opens = |entry: &Entry<'_>| entry.role != Role::Tool && !entry.is_tied;
    let start = entries[..=at].iter().rposition(opens).unwrap_or(0);
    start..at + 1 + entries[at + 1..].iter().take_while(|entry| !opens(entry)).count()
}

fn show<'a>(
    entries: &[Entry<'a>],
    messages: &[Unread<'_>],
    round: Range<usize>,
    filter: Filter<'_>,
    repairs: &mut Vec<Repair>,
) -> Pinned<'a> {
    let pin = |at: usize| Entry { role: Role::System, is_tied: false, ..entries[at] };
    let (mut shown, mut start) = (Vec::new(), round.start);
    for reply in messages[round.clone()].chunk_by(|_, next| next.role() == Role::Tool) {
        if entries[start].role.is_system() {
            shown.push((pin(start), None));
        }
        filter.show(start, reply, true, &mut |output| match output {
            Shown::Stored(at, _) => shown.push((pin(at), None)),
            Shown::Made(at, message, Origin::Interruption) => {
                shown.push((pin(at), Some(Source::Added(message))))
            }
            Shown::Made(at, message, _) => shown.push((pin(at), Some(Source::Edited(message)))),
            Shown::Repair(repair) => {
                let item = entries[repair.index()].item;
                repairs.push(repair.at(item));
            }
            Shown::Unsummarised(_) => {}
        });
        start += reply.len();
    }
    Pinned { round, shown }
}
