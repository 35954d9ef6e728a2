//! Pairs the results of one round with its calls.

use std::collections::HashMap;

use crate::{Message, ToolCall};

/// The calls of one reply that have no result yet.
///
/// A result answers the first open call that has its id, since ids may repeat even within a reply. A result
/// that answers none is an orphan. A call that stays open needs [`Message::interrupted`] before it is sent.
///
/// ```
/// use agent_core::window::OpenCalls;
/// use agent_core::{Message, ToolCall};
///
/// let calls = ["a", "b", "a"].map(|id| ToolCall::new(id, "look", "{}"));
/// let mut open = OpenCalls::new(&calls);
/// let answered = ["b", "a", "b"].map(|id| open.answer(&Message::tool_result(id, "Done.")));
/// assert_eq!(answered, [Some(1), Some(0), None]);
/// assert_eq!(open.unanswered(), [2]);
/// ```
#[derive(Debug)]
pub struct OpenCalls<'a> {
    calls: &'a [ToolCall],
    /// How many calls were answered in order, which needs no map.
    in_order: usize,
    /// After a result has come out of order, the indices of the open calls under each id, last first.
    by_id: Option<HashMap<&'a str, Vec<usize>>>,
}

impl<'a> OpenCalls<'a> {
    /// Starts with all of these calls open.
    #[inline]
    pub fn new(calls: &'a [ToolCall]) -> Self {
        Self { calls, in_order: 0, by_id: None }
    }

    /// Closes the call that `result` answers and returns its index, or returns `None` for an orphan.
    #[inline]
    pub fn answer(&mut self, result: &Message) -> Option<usize> {
        let id = result.tool_call_id.as_deref().unwrap_or_default();
        if self.by_id.is_none() && self.calls.get(self.in_order)?.id == id {
            self.in_order += 1;
            return Some(self.in_order - 1);
        }
        self.answer_out_of_order(id)
    }

    /// The indices of the calls that are still open, in order.
    #[inline]
    pub fn unanswered(self) -> Vec<usize> {
        let Some(by_id) = self.by_id else { return (self.in_order..self.calls.len()).collect() };
        let mut open: Vec<_> = by_id.into_values().flatten().collect();
        open.sort_unstable();
        open
    }

    fn answer_out_of_order(&mut self, id: &str) -> Option<usize> {
        let by_id = self.by_id.get_or_insert_with(|| {
            let mut by_id = HashMap::<_, Vec<_>>::new();
            for (index, call) in self.calls.iter().enumerate().skip(self.in_order).rev() {
                by_id.entry(call.id.as_str()).or_default().push(index);
            }
            by_id
        });
        by_id.get_mut(id)?.pop()
    }
}
