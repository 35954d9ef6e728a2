//! The conversations that are kept beside a store's memories.

use agent_core::store::{InMemoryThreads, Lease, Signal, ThreadError, ThreadStore};
use agent_core::{Identity, ThreadKey};
use async_trait::async_trait;

/// A [`ThreadStore`] that can find everything of a user or a tenant, to export or erase it.
#[async_trait]
pub trait Conversations: ThreadStore {
    /// The key of each of the owner's threads, under any root agent and in any order. That includes
    /// those that are claimed but have no rows yet.
    async fn keys(&self, owner: Owner<'_>) -> Result<Vec<ThreadKey>, ThreadError>;

    /// A thread's unread signals, oldest first, whoever holds it. An unknown thread has none.
    async fn unread(&self, key: &ThreadKey) -> Result<Vec<Signal>, ThreadError>;
}

/// Whose threads to find. It is exhaustive, since a store must serve every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner<'a> {
    /// Every user of one tenant. `None` means the local tenant, not all tenants.
    Tenant(Option<&'a str>),
    /// One user.
    User(&'a Identity),
}

/// A thread, and the lease with which a run has claimed it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Held {
    /// The thread.
    pub key: ThreadKey,
    /// The run's lease.
    pub lease: Lease,
}

#[async_trait]
impl Conversations for InMemoryThreads {
    async fn keys(&self, owner: Owner<'_>) -> Result<Vec<ThreadKey>, ThreadError> {
        let mut keys = InMemoryThreads::keys(self);
        keys.retain(|key| match owner {
            Owner::Tenant(tenant) => key.identity.tenant() == tenant,
            Owner::User(identity) => key.identity == *identity,
        });
        Ok(keys)
    }

    async fn unread(&self, key: &ThreadKey) -> Result<Vec<Signal>, ThreadError> {
        Ok(InMemoryThreads::unread(self, key))
    }
}
