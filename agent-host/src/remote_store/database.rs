//! Cards, approvals and exchanges as entries of a memory store.
//!
//! An exchange is filed under its conversation's root. So it belongs to the same projects as that
//! conversation, whatever becomes of the remote agent's file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use agent_a2a::{Database, Exchange};
use agent_core::hash::sha256_hex;
use agent_core::{BoxError, Identity, ThreadKey, async_trait};
use agent_memory::store::{Filter, Namespace, Owner, Store};
use agent_memory::{Entry, Error, Memories, Timestamp};

/// The first part of every namespace. A tenant's is empty or begins with "=", so no search, export
/// or erasure of memories comes here.
const A2A: &str = "a2a";
/// How many exchanges are kept for each user under each root.
const KEPT_EXCHANGES: usize = 200;
/// How often a write that lost to another writer is tried.
const MAX_ATTEMPTS: usize = 32;

/// Keeps the cards, approvals and exchanges of remote agents in the database of a [`Memories`], so
/// that replicas share them. The newest 200 exchanges of each user and root agent are kept.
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
    /// The name that an agent's card and approval are stored under, if that is not its key.
    names: Arc<BTreeMap<String, String>>,
    /// The only roots whose exchanges it sees, or `None` for all.
    roots: Option<Vec<String>>,
}

impl RemoteAgentDatabase {
    /// Uses the database and the connections of these memories.
    ///
    /// Applications that do this on one database share approvals, by each agent's key, and exchanges.
    pub fn new(memories: &Memories) -> Self {
        Self::with_names(memories.store(), Arc::default())
    }

    pub(super) fn with_names(store: Arc<dyn Store>, names: Arc<BTreeMap<String, String>>) -> Self {
        Self { store, names, roots: None }
    }

    /// The same database, with the exchanges of these roots alone.
    pub(crate) fn under(&self, roots: impl IntoIterator<Item = String>) -> Self {
        Self { roots: Some(roots.into_iter().collect()), ..self.clone() }
    }

    pub(crate) async fn roots_with_exchanges(&self, user: &Identity) -> Result<Vec<String>, Error> {
        Ok(self.namespaces(user).await?.iter().map(|it| root_of(it).to_owned()).collect())
    }

    fn name_of<'a>(&'a self, agent: &'a str) -> &'a str {
        self.names.get(agent).map_or(agent, String::as_str)
    }

    async fn entry(&self, namespace: &Namespace, id: &str) -> Result<Option<Entry>, Error> {
        Ok(self.store.read(namespace, Filter::Ids(vec![id.to_owned()])).await?.pop())
    }

    async fn entries(&self, namespace: &Namespace) -> Result<Vec<Entry>, Error> {
        self.store.read(namespace, Filter::After { version: 0, limit: u32::MAX }).await
    }

    async fn namespace_for(&self, key: &ThreadKey) -> Result<Namespace, BoxError> {
        let parts = [A2A, &user_part(&key.identity), "exchanges", self.root_for(key).await?, ""];
        Ok(Namespace::from_parts(parts.map(str::to_owned)))
    }

    /// The root that a conversation's exchanges are filed under: its own, unless that would put them out
    /// of sight. Release 0.1 did not store the true root, and an application's own agent may be the top one.
    async fn root_for<'a>(&'a self, key: &'a ThreadKey) -> Result<&'a str, BoxError> {
        let Some(roots) = self.roots.as_ref().filter(|roots| !roots.contains(&key.root)) else {
            return Ok(&key.root);
        };
        let mut namesakes = match self.store.conversations() {
            Some(conversations) => conversations.keys(Owner::User(&key.identity)).await?,
            None => Vec::new(),
        };
        namesakes.retain(|other| other.thread == key.thread);
        let likeliest = roots.iter().find(|root| namesakes.iter().any(|it| it.root == **root));
        Ok(likeliest.or(roots.first()).unwrap_or(&key.root))
    }

    /// The namespaces that hold this user's exchanges.
    async fn namespaces(&self, user: &Identity) -> Result<Vec<Namespace>, Error> {
        let mut namespaces = self.store.namespaces(A2A, Some(&user_part(user))).await?;
        if let Some(roots) = &self.roots {
            namespaces.retain(|namespace| roots.iter().any(|root| root == root_of(namespace)));
        }
        Ok(namespaces)
    }

    /// Replaces the entry with this id, if there is one. The commit fails if an erasure comes after the read.
    async fn replace(&self, namespace: &Namespace, entry: &Entry) -> Result<(), Error> {
        let replace = || async {
            let Some(old) = self.entry(namespace, &entry.id).await? else { return Ok(()) };
            self.store.commit(namespace, &[old.version], slice::from_ref(entry)).await.map(drop)
        };
        retry_on_conflict(replace).await
    }

    /// Drops the exchanges that are over the limit. One read picks them, so rival writers cannot drop too many.
    async fn drop_excess(&self, namespace: &Namespace) -> Result<(), Error> {
        let mut oldest = self.store.versions(namespace).await?;
        oldest.truncate(oldest.len().saturating_sub(KEPT_EXCHANGES));
        if oldest.is_empty() {
            return Ok(());
        }
        match self.store.commit(namespace, &oldest, &[]).await {
            // Another writer is dropping them, and the next exchange drops any that it misses.
            Ok(_) | Err(Error::Conflict) => Ok(()),
            Err(error) => Err(error),
        }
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
                let entries = self.entries(&namespace).await?;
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
        Ok(self.entry(&agents(), self.name_of(key)).await?.map(|entry| entry.text))
    }

    async fn replace_agent(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
    ) -> Result<bool, BoxError> {
        let (namespace, name) = (agents(), self.name_of(key));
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
        let namespace = self.namespace_for(&exchange.conversation).await?;
        let entry = entry_of(exchange)?;
        match self.store.commit(&namespace, &[], slice::from_ref(&entry)).await {
            Ok(_) => self.drop_excess(&namespace).await?,
            Err(Error::Conflict) => self.replace(&namespace, &entry).await?,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn update_exchange(&self, exchange: &Exchange) -> Result<(), BoxError> {
        let namespace = self.namespace_for(&exchange.conversation).await?;
        Ok(self.replace(&namespace, &entry_of(exchange)?).await?)
    }

    async fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, BoxError> {
        let mut exchanges = Vec::new();
        for namespace in self.namespaces(user).await? {
            for entry in self.entries(&namespace).await? {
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

fn entry_of(exchange: &Exchange) -> Result<Entry, BoxError> {
    let ThreadKey { root, thread, .. } = &exchange.conversation;
    let mut entry = Entry::new(&exchange.message_id, exchange.to_json()?, exchange.at);
    (entry.agent, entry.thread) = (Some(root.clone()), Some(thread.clone()));
    Ok(entry)
}

fn root_of(namespace: &Namespace) -> &str {
    let [_, _, _, root, _] = namespace.parts();
    root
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
