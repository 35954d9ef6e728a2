//! The conversations that are kept beside a store's memories.

use agent_core::store::{InMemoryThreads, Signal, ThreadError, ThreadStore};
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
    /// Every user of a tenant. `None` is the local tenant, and no wildcard.
    Tenant(Option<&'a str>),
    /// One user.
    User(&'a Identity),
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
