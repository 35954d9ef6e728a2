//! Exports and erases everything of a user, thread, agent or tenant.

use agent_core::{Record, ThreadKey};
use serde::Serialize;

use super::{MAX_ATTEMPTS, Memories};
use crate::store::{Kind, Namespace, part};
use crate::{Entry, Error, Scope, Selection};

/// Few enough that no commit keeps other writers waiting for long.
const REMOVALS_PER_COMMIT: usize = 10_000;

/// All that a store holds for a [`Selection`]. Serialise it to hand it over.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Export {
    /// The version of this shape: 1.
    pub format: u32,
    /// Memories, facts and the full texts of compressed messages.
    pub memories: Vec<ExportedMemory>,
    /// Conversations.
    pub conversations: Vec<Conversation>,
}

/// A memory in an [`Export`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExportedMemory {
    /// Where it is kept.
    pub scope: Scope,
    /// The memory, with its user, agent and thread.
    #[serde(flatten)]
    pub entry: Entry,
}

/// A conversation in an [`Export`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Conversation {
    /// Whose it is.
    pub key: ThreadKey,
    /// Its whole log.
    pub records: Vec<Record>,
}

/// What was erased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Erased {
    /// Memories, facts and the full texts of compressed messages.
    pub memories: usize,
    /// Conversations.
    pub conversations: usize,
}

impl Memories {
    /// Everything selected.
    pub async fn export(&self, selection: &Selection) -> Result<Export, Error> {
        let mut export = Export { format: 1, memories: Vec::new(), conversations: Vec::new() };
        for namespace in self.namespaces(selection).await? {
            if namespace.kind() == Some(Kind::Log) {
                let records = self.records(&namespace).await?;
                export.conversations.push(Conversation { key: namespace.thread_key(), records });
                continue;
            }
            self.scan(&namespace, |entry| {
                if selection.has_entry(&namespace, &entry) {
                    let [user, agent, thread] =
                        origin(&namespace, &entry).map(|name| name.map(str::to_owned));
                    let entry = Entry { user, agent, thread, ..entry };
                    export.memories.push(ExportedMemory { scope: namespace.scope(), entry });
                }
            })
            .await?;
        }
        Ok(export)
    }

    /// Erases everything selected, with its vectors and indexes. After an error, call it again.
    pub async fn erase(&self, selection: &Selection) -> Result<Erased, Error> {
        let mut erased = Erased::default();
        let is_log = |namespace: &Namespace| namespace.kind() == Some(Kind::Log);
        // Conversations go first. That stops their runs, which could else store memories behind us.
        for log in self.namespaces(selection).await?.into_iter().filter(is_log) {
            let removed = self.remove_selected(selection, &log).await?;
            erased.conversations += usize::from(removed > 0);
        }
        let namespaces = self.namespaces(selection).await?;
        for namespace in namespaces.iter().filter(|namespace| !is_log(namespace)) {
            let removed = self.remove_selected(selection, namespace).await?;
            if removed > 0 {
                self.cache.forget(namespace);
            }
            erased.memories += removed;
        }
        self.store.scrub().await?;
        Ok(erased)
    }

    /// The namespaces that may hold something selected, in order.
    pub(super) async fn namespaces(&self, selection: &Selection) -> Result<Vec<Namespace>, Error> {
        let identity = &selection.identity;
        let user = (!selection.every_user).then(|| part(identity.user()));
        let mut namespaces =
            self.store.namespaces(&part(identity.tenant()), user.as_deref()).await?;
        namespaces.retain(|namespace| {
            namespace.scope() != Scope::Tenant
                && selection.has_author(namespace.user(), namespace.root())
                && (namespace.thread().is_none() || selection.has_thread(namespace.thread()))
        });
        namespaces.sort_unstable();
        namespaces.push(Namespace::new(&ThreadKey::new(identity.clone(), "", ""), Scope::Tenant)?);
        Ok(namespaces)
    }

    /// Ends only when a fresh look finds nothing, so that what a running turn adds goes too.
    async fn remove_selected(
        &self,
        selection: &Selection,
        namespace: &Namespace,
    ) -> Result<usize, Error> {
        let mut removed = 0;
        for _ in 0..MAX_ATTEMPTS {
            let versions = self.selected_versions(selection, namespace).await?;
            if versions.is_empty() {
                return Ok(removed);
            }
            // The newest go first: a conversation's lease is among them, which stops its holder.
            for batch in versions.rchunks(REMOVALS_PER_COMMIT) {
                match self.store.commit(namespace, batch, &[]).await {
                    Ok(_) => removed += batch.len(),
                    Err(Error::Conflict) => break,
                    Err(error) => return Err(error),
                }
            }
        }
        Err(Error::Conflict)
    }

    async fn selected_versions(
        &self,
        selection: &Selection,
        namespace: &Namespace,
    ) -> Result<Vec<u64>, Error> {
        let whole = match namespace.scope() {
            Scope::Thread => true,
            Scope::Agent => selection.has_thread(None),
            Scope::Tenant => selection.is_whole_tenant(),
        };
        if whole {
            return self.store.versions(namespace).await;
        }
        let mut versions = Vec::new();
        self.scan(namespace, |entry| {
            versions.extend(selection.has_entry(namespace, &entry).then_some(entry.version))
        })
        .await?;
        Ok(versions)
    }
}

impl Selection {
    pub(super) fn has_entry(&self, namespace: &Namespace, entry: &Entry) -> bool {
        let [user, root, thread] = origin(namespace, entry);
        self.has_author(user, root) && self.has_thread(thread)
    }
}

/// The user, root agent and thread that an entry came from.
fn origin<'a>(namespace: &'a Namespace, entry: &'a Entry) -> [Option<&'a str>; 3] {
    [
        namespace.user().or(entry.user.as_deref()),
        namespace.root().or(entry.agent.as_deref()),
        namespace.thread().or(entry.thread.as_deref()),
    ]
}
