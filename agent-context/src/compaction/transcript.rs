//! What was said in a stretch of the history, without what visibility hides.

use std::ops::Range;

use agent_core::Role;

use crate::Trimmable;
use crate::ledger::{Scan, round_start};

pub(super) enum Said {
    User(String),
    Assistant(String),
    /// A call and its result. What is hidden is empty.
    Tool {
        name: String,
        arguments: String,
        result: String,
    },
}

impl Said {
    fn len(&self) -> usize {
        match self {
            Self::User(text) | Self::Assistant(text) => text.len(),
            Self::Tool { arguments, result, .. } => arguments.len() + result.len(),
        }
    }
}

/// The last rounds of the range in order, until they have more than `bytes` of text.
pub(super) fn read<M: Trimmable>(
    scan: &Scan<'_, '_, M>,
    range: Range<usize>,
    mut bytes: usize,
) -> Vec<Said> {
    let (mut all, mut end) = (Vec::new(), range.end);
    while end > range.start && bytes > 0 {
        let start = round_start(scan.messages, end - 1);
        let is_shown = !scan.lens.too_long.contains(&start);
        let said = if is_shown { round(scan, &scan.messages[start..end]) } else { Vec::new() };
        // Rounds with nothing to show count too, or hiding would make the reading unbounded.
        bytes = bytes.saturating_sub(said.iter().map(Said::len).sum::<usize>().max(32));
        all.extend(said.into_iter().rev());
        end = start;
    }
    all.reverse();
    all
}

fn round<M: Trimmable>(scan: &Scan<'_, '_, M>, round: &[M]) -> Vec<Said> {
    let (reply, results) = match round {
        [head, ..] if head.role() == Role::User => {
            return vec![Said::User(head.to_message().text().into_owned())];
        }
        [head, results @ ..] if head.role() == Role::Assistant => (head.to_message(), results),
        _ => return Vec::new(),
    };
    // The note outlasts the turn, so the agent's own calls are hidden as they will be afterwards.
    let Some(hidden) = scan.lens.hidden(&reply, false) else { return Vec::new() };
    let mut said = vec![Said::Assistant(reply.text().into_owned())];
    let mut open: Vec<_> = reply.tool_calls.iter().rev().collect();
    for result in results.iter().map(M::to_message) {
        if result.role == Role::User {
            said.push(Said::User(result.text().into_owned()));
        } else if let Some(at) =
            open.iter().rposition(|call| Some(&call.id) == result.tool_call_id.as_ref())
        {
            let call = open.remove(at);
            let unless =
                |is_hidden, text: &str| if is_hidden { String::new() } else { text.to_owned() };
            said.push(Said::Tool {
                name: unless(hidden.calls, &call.name),
                arguments: unless(hidden.calls, &call.arguments),
                result: unless(hidden.responses, &result.text()),
            });
        }
    }
    said.retain(|said| {
        matches!(said, Said::Tool { name, .. } if !name.is_empty()) || said.len() > 0
    });
    said
}
