//! Cards, approvals and exchanges as entries of a memory store.

use std::cmp::Reverse;
use std::sync::Arc;

use agent_a2a::{Database, Exchange};
use agent_core::hash::sha256_hex;
use agent_core::{BoxError, Identity, ThreadKey, async_trait};
use agent_memory::store::{Filter, Namespace, Store};
use agent_memory::{Entry, Error, Memories, Timestamp};

use super::share::Share;

/// The first part of every namespace. A tenant's is empty or begins with "=", so no search, export
/// or erasure of memories comes here.
const A2A: &str = "a2a";
/// How many exchanges are kept for each user.
const KEPT_EXCHANGES: usize = 200;
/// How often a write that lost to another writer is tried.
const MAX_ATTEMPTS: usize = 32;

/// Keeps the cards, approvals and exchanges of remote agents in the database of a [`Memories`], so
/// that replicas share them. The newest 200 exchanges of each user are kept.
///
/// Erasing memories does not erase exchanges: call [`Store::erase_user_async`](agent_a2a::Store::erase_user_async) too.
///
/// ```
/// use agent_host::RemoteAgentDatabase;
/// use agent_host::agent_a2a::{Client, Store};
/// use agent_host::agent_memory::Memories;
///
/// let memories = Memories::in_memory(); // or Memories::postgres(url)?
/// let client = Client::default().with_store(Store::database(RemoteAgentDatabase::new(&memories)));
/// ```
#[derive(Clone, Debug)]
pub struct RemoteAgentDatabase {
    store: Arc<dyn Store>,
    share: Share,
}

impl RemoteAgentDatabase {
    /// Uses the database and the connections of these memories.
    ///
    /// Applications that do this on one database share approvals, by each agent's key, and exchanges.
    pub fn new(memories: &Memories) -> Self {
        Self::with_share(memories.store(), Share::default())
    }

    pub(super) fn with_share(store: Arc<dyn Store>, share: Share) -> Self {
        Self { store, share }
    }

    async fn entry(&self, namespace: &Namespace, id: &str) -> Result<Option<Entry>, Error> {
        Ok(self.store.read(namespace, Filter::Ids(vec![id.to_owned()])).await?.pop())
    }

    /// Replaces an exchange, or with `may_add` adds it. The commit fails if an erasure comes after the read.
    async fn write(&self, exchange: &Exchange, may_add: bool) -> Result<(), BoxError> {
        let ThreadKey { identity, root, thread } = &exchange.conversation;
        let parts = [A2A, &user_part(identity), "exchanges", self.share.owner_of(exchange), ""];
        let namespace = Namespace::from_parts(parts.map(str::to_owned));
        let mut entry = Entry::new(&exchange.message_id, exchange.to_json()?, exchange.at);
        (entry.agent, entry.thread) = (Some(root.clone()), Some(thread.clone()));
        let write = || async {
            let old = self.entry(&namespace, &entry.id).await?.map(|old| old.version);
            if old.is_some() || may_add {
                self.store.commit(&namespace, old.as_slice(), std::slice::from_ref(&entry)).await?;
            }
            Ok(())
        };
        Ok(retry_on_conflict(write).await?)
    }

    /// The namespaces that hold this user's exchanges, without those of other projects.
    async fn namespaces(&self, user: &Identity) -> Result<Vec<Namespace>, Error> {
        let mut namespaces = self.store.namespaces(A2A, Some(&user_part(user))).await?;
        namespaces.retain(|namespace| {
            let [_, _, _, owner, _] = namespace.parts();
            self.share.includes(owner)
        });
        Ok(namespaces)
    }

    async fn first(&self, namespace: &Namespace, limit: u32) -> Result<Vec<Entry>, Error> {
        self.store.read(namespace, Filter::After { version: 0, limit }).await
    }

    /// Drops the oldest of a user's exchanges that are over the limit. It reads only a few of them.
    async fn drop_excess(&self, user: &Identity) -> Result<(), Error> {
        let (namespaces, mut count) = (self.namespaces(user).await?, 0);
        for namespace in &namespaces {
            count += self.store.head(namespace).await?.count as usize;
        }
        let excess = count.saturating_sub(KEPT_EXCHANGES);
        if excess == 0 {
            return Ok(());
        }
        let mut oldest = Vec::new();
        for namespace in &namespaces {
            let entries = self.first(namespace, excess as u32).await?;
            oldest.extend(entries.iter().map(|entry| (entry.at, entry.version, namespace)));
        }
        oldest.sort_unstable();
        for (_, version, namespace) in oldest.into_iter().take(excess) {
            self.store.commit(namespace, &[version], &[]).await?;
        }
        Ok(())
    }

    /// Erases the selected exchanges of a user. None is parsed, so a damaged one goes too.
    async fn erase(
        &self,
        user: &Identity,
        is_selected: impl Fn(&Entry) -> bool,
    ) -> Result<usize, BoxError> {
        let mut erased = 0;
        for namespace in self.namespaces(user).await? {
            let erase = || async {
                let entries = self.first(&namespace, u32::MAX).await?;
                let selected = entries.iter().filter(|entry| is_selected(entry));
                let versions = Vec::from_iter(selected.map(|entry| entry.version));
                if !versions.is_empty() {
                    self.store.commit(&namespace, &versions, &[]).await?;
                }
                Ok(versions.len())
            };
            erased += retry_on_conflict(erase).await?;
        }
        self.store.scrub().await?;
        Ok(erased)
    }
}

#[async_trait]
impl Database for RemoteAgentDatabase {
    async fn agent(&self, key: &str) -> Result<Option<String>, BoxError> {
        Ok(self.entry(&agents(), self.share.name_of(key)).await?.map(|entry| entry.text))
    }

    async fn replace_agent(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
    ) -> Result<bool, BoxError> {
        let (namespace, name) = (agents(), self.share.name_of(key));
        let stored = self.entry(&namespace, name).await?;
        if stored.as_ref().map(|entry| &*entry.text) != old {
            return Ok(false);
        }
        let (old, new) = (stored.map(|it| it.version), Entry::new(name, new, Timestamp::now()));
        match self.store.commit(&namespace, old.as_slice(), &[new]).await {
            Ok(_) => Ok(true),
            Err(Error::Conflict) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn save_exchange(&self, exchange: &Exchange) -> Result<(), BoxError> {
        self.write(exchange, true).await?;
        match self.drop_excess(&exchange.conversation.identity).await {
            // Another writer is dropping them, and the next exchange drops any that it misses.
            Ok(()) | Err(Error::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn update_exchange(&self, exchange: &Exchange) -> Result<(), BoxError> {
        self.write(exchange, false).await
    }

    async fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, BoxError> {
        let mut exchanges = Vec::new();
        for namespace in self.namespaces(user).await? {
            for entry in self.first(&namespace, u32::MAX).await? {
                exchanges.push(Exchange::from_json(&entry.text)?);
            }
        }
        exchanges.sort_by_key(|exchange| Reverse(exchange.at));
        Ok(exchanges)
    }

    async fn erase_exchanges(&self, user: &Identity) -> Result<usize, BoxError> {
        self.erase(user, |_| true).await
    }

    async fn erase_conversation(&self, key: &ThreadKey) -> Result<usize, BoxError> {
        let is_its = |entry: &Entry| {
            entry.agent.as_ref() == Some(&key.root) && entry.thread.as_ref() == Some(&key.thread)
        };
        self.erase(&key.identity, is_its).await
    }
}

fn agents() -> Namespace {
    Namespace::from_parts([A2A, "", "agents", "", ""].map(str::to_owned))
}

/// A hash, since a namespace has one part for both the tenant and the user.
fn user_part(user: &Identity) -> String {
    sha256_hex(&serde_json::json!([user.tenant(), user.user()]).to_string())
}

async fn retry_on_conflict<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    for _ in 1..MAX_ATTEMPTS {
        match attempt().await {
            Err(Error::Conflict) => {}
            result => return result,
        }
    }
    attempt().await
}
