//! Keeps the most recently used indexes, up to a size.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use agent_core::sync::lock;
use tokio::sync::RwLock;

use super::sync::CachedIndex;
use crate::store::Namespace;

pub(super) type SharedIndex = Arc<RwLock<CachedIndex>>;

pub(super) struct Cache {
    cap: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    kept: HashMap<Namespace, Kept>,
    bytes: usize,
    clock: u64,
}

#[derive(Default)]
struct Kept {
    cached: SharedIndex,
    bytes: usize,
    used: u64,
    /// Whether this process has written to the namespace since the index was last brought up to date.
    behind: bool,
}

impl Cache {
    pub(super) fn new(cap: usize) -> Self {
        Self { cap, state: Mutex::default() }
    }

    pub(super) fn cap(&self) -> usize {
        self.cap
    }

    pub(super) fn bytes(&self) -> usize {
        lock(&self.state).bytes
    }

    /// The namespace's index, which is empty if it was not kept.
    pub(super) fn get(&self, namespace: &Namespace) -> SharedIndex {
        let state = &mut *lock(&self.state);
        state.clock += 1;
        let kept = state.kept.entry(namespace.clone()).or_default();
        (kept.used, kept.behind) = (state.clock, false);
        Arc::clone(&kept.cached)
    }

    /// The indexes that are kept for these namespaces, or `None` if one is known to be behind.
    pub(super) fn likely_current(
        &self,
        namespaces: &[Namespace],
    ) -> Option<Vec<Option<SharedIndex>>> {
        let state = &mut *lock(&self.state);
        let mut all_cached = Vec::new();
        for namespace in namespaces {
            state.clock += 1;
            all_cached.push(match state.kept.get_mut(namespace) {
                Some(Kept { behind: true, .. }) => return None,
                Some(kept) => {
                    kept.used = state.clock;
                    Some(Arc::clone(&kept.cached))
                }
                None => None,
            });
        }
        all_cached.iter().any(Option::is_some).then_some(all_cached)
    }

    pub(super) fn mark_behind(&self, namespace: &Namespace) {
        if let Some(kept) = lock(&self.state).kept.get_mut(namespace) {
            kept.behind = true;
        }
    }

    pub(super) fn forget(&self, namespace: &Namespace) {
        lock(&self.state).forget(namespace);
    }

    /// Records an index's new size, and makes room for it.
    pub(super) fn resize(&self, namespace: &Namespace, cached: &SharedIndex, bytes: usize) {
        let state = &mut *lock(&self.state);
        let Some(kept) =
            state.kept.get_mut(namespace).filter(|kept| Arc::ptr_eq(&kept.cached, cached))
        else {
            return;
        };
        if bytes > self.cap {
            tracing::warn!(
                bytes,
                cap = self.cap,
                "a memory index exceeds the cap, so every search reads it anew; raise the cap"
            );
            return state.forget(namespace);
        }
        state.bytes = state.bytes - kept.bytes + bytes;
        kept.bytes = bytes;
        if state.bytes > self.cap {
            // A little extra room, so that the next index to grow does not sort them all again.
            state.shrink_to(bytes.max(self.cap - self.cap / 16));
        }
    }
}

impl State {
    fn forget(&mut self, namespace: &Namespace) {
        self.bytes -= self.kept.remove(namespace).map_or(0, |kept| kept.bytes);
    }

    fn shrink_to(&mut self, bytes: usize) {
        let mut by_age: Vec<_> = self.kept.values().map(|kept| (kept.used, kept.bytes)).collect();
        by_age.sort_unstable();
        let mut last_evicted = 0;
        for (used, freed) in by_age {
            if self.bytes <= bytes {
                break;
            }
            (last_evicted, self.bytes) = (used, self.bytes - freed);
        }
        self.kept.retain(|_, kept| kept.used > last_evicted);
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("cap", &self.cap).field("bytes", &self.bytes()).finish()
    }
}
