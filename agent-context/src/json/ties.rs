//! Ties together the entries from a call to its result, where those are in different replies.
//!
//! A tool that the provider runs may answer later than it was called: after a pause, after an approval, or
//! after the client has answered the calls that its code made.

use std::borrow::Cow;
use std::collections::HashMap;

use agent_core::Role;

use super::cursor::Fields;
use super::outline::{Form, Outline};

/// What a block or an item does with an id.
enum Link<'a> {
    /// A call. If it `runs_on`, later replies belong to it until it is answered.
    Call {
        id: Cow<'a, str>,
        runs_on: bool,
    },
    Answer(Cow<'a, str>),
}

pub(super) fn tie(outline: &mut Outline<'_>) {
    let (mut calls, mut spans) = (HashMap::new(), Vec::new());
    for &item in &outline.marked.linked {
        let at = outline.entry_at(item);
        for link in links(outline.items[item]) {
            match link {
                Link::Call { id, runs_on } => drop(calls.insert(id, (at, runs_on))),
                Link::Answer(id) => {
                    let Some((call, runs_on)) = calls.get_mut(&id) else { continue };
                    *runs_on = false;
                    spans.push((*call, at));
                    // The user may speak before the server answers. Its output then begins a reply.
                    if let Some([before, output]) =
                        outline.entries.get_mut(at.saturating_sub(1)..=at)
                        && output.form == Form::OtherOutput
                        && !matches!(before.role, Role::Assistant | Role::Tool)
                    {
                        output.role = Role::Assistant;
                    }
                }
            }
        }
    }

    let entries = &mut outline.entries;
    // The calls that running code makes name it as their `caller`, so it holds the rest of its turn.
    let mut running: Vec<_> =
        calls.into_values().filter(|call| call.1).map(|call| call.0).collect();
    running.sort_unstable();
    let mut end = 0;
    for call in running {
        end = end.max(call);
        end += entries[end + 1..].iter().take_while(|entry| entry.role != Role::User).count();
        spans.push((call, end));
    }

    spans.sort_unstable();
    let mut tied = 0;
    for (call, answer) in spans {
        for entry in entries.get_mut(tied.max(call) + 1..=answer).into_iter().flatten() {
            entry.is_tied = true;
        }
        tied = tied.max(answer);
    }
}

fn links(json: &str) -> Vec<Link<'_>> {
    let Ok(item) = Fields::of(json) else { return Vec::new() };
    if item.get("role").is_some() {
        return item.blocks().filter_map(|(_, block)| of_block(&block)).collect();
    }
    let kind = item.text("type").unwrap_or_default();
    let link = match item.text("approval_request_id") {
        Some(id) => Some(Link::Answer(id)),
        None if kind.ends_with("_output") => item.text("call_id").map(Link::Answer),
        None => (item.text("call_id").or_else(|| item.text("id")))
            .map(|id| Link::Call { id, runs_on: kind == "program" }),
    };
    link.into_iter().collect()
}

fn of_block<'a>(block: &Fields<'a>) -> Option<Link<'a>> {
    let kind = block.text("type")?;
    if kind.ends_with("_tool_use") {
        return Some(Link::Call { id: block.text("id")?, runs_on: true });
    }
    block.text("tool_use_id").filter(|_| kind.ends_with("_tool_result")).map(Link::Answer)
}
