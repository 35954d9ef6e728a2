//! The threads that this process's runs hold, so that what a run remembers can depend on its lease.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use agent_core::store::Lease;
use agent_core::sync::lock;
use agent_core::{Identity, ThreadKey};

use crate::store::Held;

/// By identity and thread name, which all the agents of a run share, and then by root.
#[derive(Default)]
pub(super) struct Leases(Mutex<HashMap<(Identity, String), ByRoot>>);

type ByRoot = BTreeMap<String, Lease>;

fn conversation(key: &ThreadKey) -> (Identity, String) {
    (key.identity.clone(), key.thread.clone())
}

impl Leases {
    pub(super) fn insert(&self, key: &ThreadKey, lease: &Lease) {
        lock(&self.0).entry(conversation(key)).or_default().insert(key.root.clone(), lease.clone());
    }

    /// Says whether it was there, which it is not if a later run has claimed the thread.
    pub(super) fn remove(&self, key: &ThreadKey, lease: &Lease) -> bool {
        let (conversation, mut leases) = (conversation(key), lock(&self.0));
        let Some(by_root) = leases.get_mut(&conversation) else { return false };
        if by_root.get(&key.root).is_none_or(|latest| latest.holder != lease.holder) {
            return false;
        }
        by_root.remove(&key.root);
        if by_root.is_empty() {
            leases.remove(&conversation);
        }
        true
    }

    /// A delegate may keep its memories under a root of its own, while its caller holds the thread.
    /// Its caller is not known if several agents are running on threads of that name.
    pub(super) fn get(&self, key: &ThreadKey) -> Option<Held> {
        let leases = lock(&self.0);
        let by_root = leases.get(&conversation(key))?;
        let only = by_root.first_key_value().filter(|_| by_root.len() == 1);
        let (root, lease) = by_root.get_key_value(&key.root).or(only)?;
        Some(Held { key: ThreadKey { root: root.clone(), ..key.clone() }, lease: lease.clone() })
    }
}
