//! Exports and erases everything of a user, thread, agent or tenant.

use std::sync::Arc;

use agent_core::log::Record;
use agent_core::store::{InMemoryThreads, Signal};
use agent_core::{ThreadKey, Threads};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{MAX_ATTEMPTS, Memories};
use crate::store::{Filter, Kind, Namespace, Origin, Owner, READ_BATCH, part};
use crate::{Entry, Error, Scope, Selection};

/// Few enough that no commit blocks other writers for long.
const REMOVALS_PER_COMMIT: usize = 10_000;
/// The limit when the index is edited too, which rewrites a page for each word.
const EDITS_PER_COMMIT: usize = 256;
/// How many threads or namespaces are erased at once, so that they share their waits for the disk.
const AT_ONCE: usize = 8;

/// All that a store holds for a [`Selection`]. Serialise it to hand it over.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Export {
    /// The format version, which is 2.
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
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Conversation {
    /// Whose it is.
    pub key: ThreadKey,
    /// The application's own data about it, such as a title.
    pub metadata: Value,
    /// Its whole log, with its attachments.
    pub records: Vec<Record>,
    /// Signals, such as queued messages, that are not in the log yet.
    pub signals: Vec<Value>,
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
    /// Reads everything selected: memories, facts, compressed messages and conversations.
    pub async fn export(&self, selection: &Selection) -> Result<Export, Error> {
        let mut export = Export { format: 2, memories: Vec::new(), conversations: Vec::new() };
        let threads = Threads::new(self.clone());
        for key in self.threads(selection).await? {
            // Before the records, since a run moves each signal into them.
            let signals = self.conversations()?.unread(&key).await?;
            export.conversations.extend(conversation(&threads, key, &signals).await?);
        }
        for namespace in self.namespaces(selection).await? {
            if namespace.kind() == Some(Kind::Log) {
                let copy = InMemoryThreads::new();
                self.copy_log(&namespace, &copy).await?;
                let old = conversation(&Threads::new(copy), namespace.thread_key(), &[]).await?;
                export.conversations.extend(old);
                continue;
            }
            let scope = namespace.scope();
            let versions = self.versions_from(&namespace, &selection.origin(scope)).await?;
            for page in versions.chunks(READ_BATCH as usize) {
                for entry in self.store.read(&namespace, Filter::Versions(page.to_vec())).await? {
                    let [user, agent, thread] =
                        origin(&namespace, &entry).map(|name| name.map(str::to_owned));
                    let entry = Entry { user, agent, thread, ..entry };
                    export.memories.push(ExportedMemory { scope, entry });
                }
            }
        }
        Ok(export)
    }

    /// Erases everything selected, with its vectors, indexes, attachments and signals.
    ///
    /// After an error, call it again to finish. [`Error::CopiesRemain`] means that the data is gone,
    /// but that SQLite's files may still hold copies.
    pub async fn erase(&self, selection: &Selection) -> Result<Erased, Error> {
        // Conversations go first. That stops their runs, which could otherwise add memories afterwards.
        let delete = |key| async move { Ok(self.conversations()?.delete(&key).await?.into()) };
        let mut conversations = total(self.threads(selection).await?, delete).await?;

        self.in_flight.finished(selection.identity.tenant()).await;
        let is_log = |namespace: &Namespace| namespace.kind() == Some(Kind::Log);
        let (logs, namespaces): (Vec<_>, _) =
            self.namespaces(selection).await?.into_iter().partition(is_log);
        for log in logs {
            conversations += usize::from(self.remove_from(&log, &Origin::ANY).await? > 0);
        }
        let memories = self.remove_selected(namespaces, selection, Timestamp::MIN).await?;
        self.store.scrub().await?;
        Ok(Erased { memories, conversations })
    }

    /// Erases the memories of one conversation from this time on, and tells how many there were.
    ///
    /// Those are its turns in any scope, its compressed messages, and all that is in its thread scope,
    /// facts included. The conversation itself stays.
    pub async fn erase_since(&self, key: &ThreadKey, since: Timestamp) -> Result<usize, Error> {
        let removed = self.remove_since(key, since).await?;
        self.store.scrub().await?;
        Ok(removed)
    }

    pub(super) async fn remove_since(
        &self,
        key: &ThreadKey,
        since: Timestamp,
    ) -> Result<usize, Error> {
        self.in_flight.finished(key.identity.tenant()).await;
        let namespaces = Kind::OF_MEMORIES.map(|kind| Namespace::new(key, kind));
        let namespaces = namespaces.into_iter().collect::<Result<_, _>>()?;
        self.remove_selected(namespaces, &Selection::thread(key), since).await
    }

    /// The keys of the selected threads, in order. Some may have no thread.
    async fn threads(&self, selection: &Selection) -> Result<Vec<ThreadKey>, Error> {
        let Some(conversations) = self.store.conversations() else { return Ok(Vec::new()) };
        if let Some(key) = selection.thread_key() {
            return Ok(vec![key]);
        }
        let identity = &selection.identity;
        let owner = if selection.every_user {
            Owner::Tenant(identity.tenant())
        } else {
            Owner::User(identity)
        };
        let mut keys = conversations.keys(owner).await?;
        keys.retain(|key| selection.has_author(key.identity.user(), Some(&key.root)));
        keys.sort_unstable();
        Ok(keys)
    }

    /// The namespaces that may hold something selected, in order.
    pub(super) async fn namespaces(&self, selection: &Selection) -> Result<Vec<Namespace>, Error> {
        let identity = &selection.identity;
        let mut namespaces = if let Some(key) = selection.thread_key() {
            Kind::all().map(|kind| Namespace::new(&key, kind)).collect::<Result<_, _>>()?
        } else {
            let user = (!selection.every_user).then(|| part(identity.user()));
            self.store.namespaces(&part(identity.tenant()), user.as_deref()).await?
        };
        namespaces.retain(|namespace| {
            namespace.scope() != Scope::Tenant
                && selection.has_author(namespace.user(), namespace.root())
        });
        namespaces.sort_unstable();
        namespaces.push(Namespace::new(&ThreadKey::new(identity.clone(), "", ""), Scope::Tenant)?);
        Ok(namespaces)
    }

    async fn remove_selected(
        &self,
        namespaces: Vec<Namespace>,
        selection: &Selection,
        since: Timestamp,
    ) -> Result<usize, Error> {
        let remove = |namespace: Namespace| async move {
            let origin = Origin { since, ..selection.origin(namespace.scope()) };
            self.remove_from(&namespace, &origin).await
        };
        total(namespaces, remove).await
    }

    /// Ends only when a fresh look finds nothing, so that what a running turn adds goes too.
    async fn remove_from(&self, namespace: &Namespace, origin: &Origin) -> Result<usize, Error> {
        let mut removed = 0;
        for _ in 0..MAX_ATTEMPTS {
            let versions = self.versions_from(namespace, origin).await?;
            if versions.is_empty() {
                if removed > EDITS_PER_COMMIT {
                    self.store_index(namespace).await;
                }
                return Ok(removed);
            }
            let keeps_index = versions.len() > EDITS_PER_COMMIT && {
                let head = self.head(namespace).await?;
                head.revision != 0 && head.count > 2 * versions.len() as u64
            };
            let mut later = versions.len();
            for batch in
                versions.rchunks(if keeps_index { EDITS_PER_COMMIT } else { REMOVALS_PER_COMMIT })
            {
                later -= batch.len();
                match self.commit(namespace, (batch, later), &Arc::default()).await {
                    Ok(_) => removed += batch.len(),
                    Err(Error::Conflict) => break,
                    Err(error) => return Err(error),
                }
                self.cache.forget(namespace);
            }
        }
        Err(Error::Conflict)
    }

    async fn versions_from(
        &self,
        namespace: &Namespace,
        origin: &Origin,
    ) -> Result<Vec<u64>, Error> {
        if *origin == Origin::ANY {
            return self.store.versions(namespace).await;
        }
        self.store.versions_from(namespace, origin).await
    }
}

async fn conversation(
    threads: &Threads,
    key: ThreadKey,
    signals: &[Signal],
) -> Result<Option<Conversation>, Error> {
    let metadata = match threads.info(&key).await? {
        Some(info) => info.metadata,
        None if signals.is_empty() => return Ok(None),
        None => Value::Null,
    };
    let signals = signals.iter().map(|signal| serde_json::from_str(&signal.body));
    let signals = signals.collect::<Result<_, _>>().map_err(Error::store)?;
    let records = threads.export(&key).await?;
    Ok(Some(Conversation { key, metadata, records, signals }))
}

/// The sum of what the work gives for each item.
async fn total<T, F: Future<Output = Result<usize, Error>>>(
    items: Vec<T>,
    work: impl FnMut(T) -> F,
) -> Result<usize, Error> {
    let counts = stream::iter(items).map(work).buffer_unordered(AT_ONCE);
    Ok(counts.try_collect::<Vec<_>>().await?.into_iter().sum())
}

impl Selection {
    pub(super) fn has_entry(&self, namespace: &Namespace, entry: &Entry) -> bool {
        self.origin(namespace.scope()).matches(entry)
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
