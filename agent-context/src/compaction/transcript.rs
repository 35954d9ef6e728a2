//! Reads a range of the history as events for compaction, without what visibility hides.

use std::ops::Range;

use agent_core::Role;
use agent_core::window::OpenCalls;

use crate::Trimmable;
use crate::index::{Scan, round_start};

/// A message, or a call with its result.
pub(super) enum Event {
    User(String),
    Assistant(String),
    /// A call and its result. A hidden field is empty.
    Tool {
        name: String,
        arguments: String,
        result: String,
    },
}

impl Event {
    fn len(&self) -> usize {
        match self {
            Self::User(text) | Self::Assistant(text) => text.len(),
            Self::Tool { arguments, result, .. } => arguments.len() + result.len(),
        }
    }
}

/// Reads rounds back from the end of the range until they have `bytes` of text. Returns their events oldest
/// first.
pub(super) fn read<M: Trimmable>(
    scan: &Scan<'_, '_, M>,
    range: Range<usize>,
    mut bytes: usize,
) -> Vec<Event> {
    let (mut all, mut end) = (Vec::new(), range.end);
    while end > range.start && bytes > 0 {
        let start = round_start(scan.messages, end - 1);
        let is_shown = !scan.filter.too_long.contains(&start);
        let events = if is_shown { round(scan, &scan.messages[start..end]) } else { Vec::new() };
        // Rounds with nothing to show count too, or hiding would make the reading unbounded.
        bytes = bytes.saturating_sub(events.iter().map(Event::len).sum::<usize>().max(32));
        all.extend(events.into_iter().rev());
        end = start;
    }
    all.reverse();
    all
}

fn round<M: Trimmable>(scan: &Scan<'_, '_, M>, round: &[M]) -> Vec<Event> {
    let (reply, results) = match round {
        [head, ..] if head.role() == Role::User => {
            return vec![Event::User(head.to_message().text().into_owned())];
        }
        [head, results @ ..] if head.role() == Role::Assistant => (head.to_message(), results),
        _ => return Vec::new(),
    };
    // The note outlasts the turn, so the agent's own calls are hidden as they will be afterwards.
    let Some(hidden) = scan.filter.hidden(&reply, false) else { return Vec::new() };
    let mut events = vec![Event::Assistant(reply.text().into_owned())];
    let mut open = OpenCalls::new(&reply.tool_calls);
    for result in results.iter().map(M::to_message) {
        if result.role == Role::User {
            events.push(Event::User(result.text().into_owned()));
        } else if let Some(at) = open.answer(&result) {
            let call = &reply.tool_calls[at];
            let unless =
                |is_hidden, text: &str| if is_hidden { String::new() } else { text.to_owned() };
            events.push(Event::Tool {
                name: unless(hidden.calls, &call.name),
                arguments: unless(hidden.calls, &call.arguments),
                result: unless(hidden.responses, &result.text()),
            });
        }
    }
    events.retain(|event| {
        matches!(event, Event::Tool { name, .. } if !name.is_empty()) || event.len() > 0
    });
    events
}
