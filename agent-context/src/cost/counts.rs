//! Caches the costs that one meter has computed for one history.

use std::num::NonZeroU32;
use std::ops::Deref;
use std::sync::Arc;

use agent_core::{Message, ToolDefinition};

use super::{Meter, Unit};
use crate::lru::Lru;

pub(crate) struct Counts {
    pub(crate) meter: Meter,
    /// Each message's cost plus one, by its position in the history. `None` if it has not been counted.
    stored: Vec<Option<NonZeroU32>>,
    extras: Lru<(Message, usize)>,
    tool_lists: Lru<(Vec<Arc<ToolDefinition>>, usize)>,
}

impl Counts {
    pub(crate) fn new(meter: Meter) -> Self {
        Self { meter, stored: Vec::new(), extras: Lru::default(), tool_lists: Lru::default() }
    }

    /// The cost of the history's message at `index`, which is fetched only if it was never counted.
    pub(crate) fn stored<M: Deref<Target = Message>>(
        &mut self,
        index: usize,
        fetch: impl FnOnce() -> M,
    ) -> usize {
        if self.stored.len() <= index {
            self.stored.resize(index + 1, None);
        }
        let known = self.stored[index]
            .get_or_insert_with(|| NonZeroU32::MIN.saturating_add(capped(&self.meter, &fetch())));
        known.get() as usize - 1
    }

    /// The cost of a message that was made for a window.
    pub(crate) fn made(&self, message: &Message) -> usize {
        capped(&self.meter, message) as usize
    }

    /// The cost of a message that is sent with every step but is not in the history, such as the prompt.
    pub(crate) fn extra(&mut self, message: &Message) -> usize {
        if self.meter.unit == Unit::Messages {
            return self.made(message);
        }
        let count = || (message.clone(), self.meter.message(message));
        self.extras.get(|(known, _)| known == message, count).1
    }

    pub(crate) fn tools(&mut self, tools: &[Arc<ToolDefinition>]) -> usize {
        if tools.is_empty() || self.meter.unit == Unit::Messages {
            return 0;
        }
        let same = |(known, _): &(Vec<Arc<ToolDefinition>>, usize)| {
            let mut pairs = known.iter().zip(tools);
            known.len() == tools.len() && pairs.all(|(a, b)| Arc::ptr_eq(a, b) || a == b)
        };
        self.tool_lists.get(same, || (tools.to_vec(), self.meter.tools(tools))).1
    }
}

/// Caps a cost so that running totals cannot overflow. No model takes four billion tokens.
fn capped(meter: &Meter, message: &Message) -> u32 {
    u32::try_from(meter.message(message)).unwrap_or(u32::MAX)
}
