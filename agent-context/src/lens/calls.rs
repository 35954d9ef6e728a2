//! Pairs one round's results with its calls. Ids may repeat, even within a round.

use std::collections::HashMap;

use agent_core::{Message, ToolCall};

/// The calls that still wait for a result.
pub(super) struct OpenCalls<'a> {
    /// Those after the ones that were answered in order.
    calls: &'a [ToolCall],
    /// Once a result has come out of order: how many of `calls` still wait under each id.
    waiting: Option<HashMap<&'a str, usize>>,
}

impl<'a> OpenCalls<'a> {
    pub(super) fn new(calls: &'a [ToolCall]) -> Self {
        Self { calls, waiting: None }
    }

    /// Closes the call that `result` answers, and says whether there was one.
    pub(super) fn close(&mut self, result: &Message) -> bool {
        let id = result.tool_call_id.as_deref().unwrap_or_default();
        match self.calls {
            [next, rest @ ..] if self.waiting.is_none() && next.id == id => {
                self.calls = rest;
                true
            }
            _ => self.close_any(id),
        }
    }

    /// The ids of the calls that got no result.
    pub(super) fn unanswered(mut self) -> Vec<String> {
        let ids = self.calls.iter().map(|call| &call.id);
        ids.filter(|id| self.close_any(id)).cloned().collect()
    }

    fn close_any(&mut self, id: &str) -> bool {
        let waiting = self.waiting.get_or_insert_with(|| {
            let mut waiting = HashMap::new();
            for call in self.calls {
                *waiting.entry(call.id.as_str()).or_default() += 1;
            }
            waiting
        });
        let count = waiting.get_mut(id).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }
}
