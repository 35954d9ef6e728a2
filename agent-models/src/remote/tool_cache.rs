//! Caches each tool's definition in the provider's format, so that it is not written again at every step.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use agent_core::ToolDefinition;
use agent_core::sync::lock;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Keyed by address. The weak pointer keeps the address from being reused, and the definition
/// from being changed in place.
type Entries<T> = HashMap<usize, (Weak<ToolDefinition>, T)>;

pub(super) struct ToolCache<T>(Mutex<Entries<T>>);

impl<T: Clone> ToolCache<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn get(&self, tool: &Arc<ToolDefinition>, write: impl FnOnce() -> T) -> T {
        let address = Arc::as_ptr(tool).addr();
        if let Some((_, written)) = lock(&self.0).get(&address) {
            return written.clone();
        }
        let written = write();
        let mut entries = lock(&self.0);
        if entries.len() == entries.capacity() {
            entries.retain(|_, (tool, _)| tool.strong_count() > 0);
            // Doubling the capacity keeps the sweeps to a constant cost for each insertion.
            let live = entries.len();
            entries.reserve(live);
        }
        entries.insert(address, (Arc::downgrade(tool), written.clone()));
        written
    }
}

/// The value as JSON text, which a request copies as it is.
pub(super) fn written(json: &Value) -> Arc<RawValue> {
    to_raw_value(json).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn live_tools_are_written_once_and_dropped_ones_are_forgotten() {
        let tool = || Arc::new(ToolDefinition::new("look", "", Value::Null));
        let (cache, kept) = (ToolCache::new(), tool());
        for n in 0..1000 {
            assert_eq!(cache.get(&kept, || n), 0);
            assert_eq!(cache.get(&tool(), || n), n);
        }
        assert!(lock(&cache.0).len() < 20);
    }
}
