//! Adds, replaces and removes memories and facts.

use std::collections::HashMap;
use std::sync::Arc;

use agent_core::{Faults, ThreadKey};
use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::Memories;
use crate::store::{Filter, Held, Kind, Namespace, check_name};
use crate::{Entry, Error, NewMemory, QUICK_BYTES, Scope, blocking_unless};

const MAX_TEXT_BYTES: usize = 64 << 20;

/// What a write did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Added {
    /// The id of each memory, in the order given.
    pub ids: Vec<String>,
    /// How many were new.
    pub added: usize,
    /// How many took the place of a different memory with their id.
    pub replaced: usize,
    /// How many were there already.
    pub unchanged: usize,
    /// The ids of the memories that the embedder failed on. Keywords still find them.
    pub not_embedded: Vec<String>,
    /// The keys of an imported file that were not read.
    pub ignored_keys: Vec<String>,
}

/// A checked memory with its id, and where it goes.
pub(super) struct Draft {
    pub(super) namespace: Namespace,
    pub(super) entry: Entry,
    /// Whether the caller gave the time. If not, another time is no difference.
    dated: bool,
}

impl Draft {
    fn matches(&self, stored: &Entry) -> bool {
        let new = &self.entry;
        (&new.text, &new.speaker, &new.thread) == (&stored.text, &stored.speaker, &stored.thread)
            && (!self.dated || (new.at, new.utc_offset) == (stored.at, stored.utc_offset))
    }
}

/// Turns the memories of one call into drafts.
pub(super) struct Drafter<'a> {
    key: &'a ThreadKey,
    kind: Kind,
    now: Timestamp,
    /// How often each id has come. Two equal lines of one file are two memories.
    seen: HashMap<(Option<String>, String), usize>,
}

impl<'a> Drafter<'a> {
    pub(super) fn new(key: &'a ThreadKey, kind: Kind) -> Self {
        Self { key, kind, now: Timestamp::now(), seen: HashMap::new() }
    }

    pub(super) fn draft(&mut self, memory: NewMemory) -> Result<Draft, Faults> {
        let NewMemory { text, id, thread, speaker, at, utc_offset } = memory;
        let mut faults = Faults::default();
        for (field, name) in [("id", &id), ("speaker", &speaker), ("thread", &thread)] {
            check_name(field, name.as_deref(), &mut faults);
        }
        if utc_offset % 60 != 0 || utc_offset.unsigned_abs() >= 24 * 3600 {
            faults.add("utc_offset", "must be the seconds of whole minutes, and less than a day");
        }
        if text.len() > MAX_TEXT_BYTES {
            faults.add(
                "text",
                format!("is over {} MiB; split it into several memories", MAX_TEXT_BYTES >> 20),
            );
        }
        faults.finish()?;

        let mut key = self.key.clone();
        key.thread = thread.clone().unwrap_or(key.thread);
        let namespace = Namespace::new(&key, self.kind)?;
        let shared = self.kind.scope() == Scope::Tenant;
        let (agent, user) =
            (shared.then_some(key.root), key.identity.user().filter(|_| shared).map(str::to_owned));
        let mut count = |id: &str| {
            let seen = self
                .seen
                .entry((namespace.thread().map(str::to_owned), id.to_owned()))
                .or_default();
            std::mem::replace(seen, *seen + 1)
        };
        let id = match id {
            Some(id) if count(&id) > 0 => {
                return Err(Faults::one(
                    "id",
                    format!("{id:?} is given twice; give each memory its own id, or none"),
                ));
            }
            Some(id) => id,
            None => {
                let id = content_id(&(&agent, &user, &thread, &speaker, at, &text));
                match count(&id) {
                    0 => id,
                    earlier => format!("{id}-{earlier}"),
                }
            }
        };
        let entry = Entry {
            utc_offset,
            speaker,
            thread,
            agent,
            user,
            ..Entry::new(id, text, at.unwrap_or(self.now))
        };
        Ok(Draft { namespace, entry, dated: at.is_some() })
    }
}

/// An id that follows from the content: 80 bits, which a model can copy and chance cannot repeat.
pub(crate) fn content_id(content: &impl Serialize) -> String {
    // Tuples of strings and numbers always serialise.
    let json = serde_json::to_vec(content).unwrap_or_default();
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_OID, &json).as_u128();
    format!("{:012x}{:08x}", hash >> 80, hash as u32)
}

impl Memories {
    /// Stores memories durably, and then embeds them if there is an embedder.
    ///
    /// In thread scope, a memory that names a thread goes to that one, and any other to the key's.
    ///
    /// Fails with [`Error::Invalid`], and stores nothing, if an id is given twice, a text is over
    /// 64 MiB, or an id, speaker or thread is over 512 bytes.
    pub async fn add(
        &self,
        key: &ThreadKey,
        scope: Scope,
        memories: impl IntoIterator<Item = impl Into<NewMemory>>,
    ) -> Result<Added, Error> {
        let memories = memories.into_iter().map(Into::into).collect();
        self.add_to(key, scope.into(), memories, None).await
    }

    /// Writes a fact, and returns its new version. Pass the version that you read, or `None` for a new
    /// fact. Fails with [`Error::Conflict`] if another writer has changed or created it since.
    ///
    /// A fact is a memory whose id is its name: [`get`](Self::get) reads it and searches find it.
    pub async fn set_fact(
        &self,
        key: &ThreadKey,
        scope: Scope,
        name: &str,
        text: &str,
        version: Option<u64>,
    ) -> Result<u64, Error> {
        let Draft { namespace, mut entry, .. } =
            Drafter::new(key, scope.into()).draft(NewMemory::new(text).id(name))?;
        // The store would remove whichever entry has that version.
        if self.entry(&namespace, name).await?.map(|current| current.version) != version {
            return Err(Error::Conflict);
        }
        let versions =
            self.commit(&namespace, (version.as_slice(), 0), &Arc::from([entry.clone()])).await?;
        entry.version = versions.into_iter().next().unwrap_or_default();
        self.embed(&namespace, std::slice::from_ref(&entry)).await;
        Ok(entry.version)
    }

    /// Erases one memory or fact, and tells whether it was there.
    pub async fn remove(&self, key: &ThreadKey, scope: Scope, id: &str) -> Result<bool, Error> {
        let namespace = &Namespace::new(key, scope)?;
        let remove = || async move {
            match self.entry(namespace, id).await? {
                Some(entry) => self
                    .commit(namespace, (&[entry.version], 0), &Arc::default())
                    .await
                    .map(|_| true),
                None => Ok(false),
            }
        };
        let was_there = self.retry_on_conflict(namespace, remove).await?;
        if was_there {
            self.scrub_briefly().await;
        }
        Ok(was_there)
    }

    /// Stores what a run remembers. If its conversation is kept here and has been erased, this
    /// fails, so that nothing comes back after an erasure.
    pub(crate) async fn add_for_run(
        &self,
        key: &ThreadKey,
        kind: Kind,
        memories: Vec<NewMemory>,
    ) -> Result<Added, Error> {
        self.add_to(key, kind, memories, self.leases.get(key).as_ref()).await
    }

    async fn add_to(
        &self,
        key: &ThreadKey,
        kind: Kind,
        memories: Vec<NewMemory>,
        held: Option<&Held>,
    ) -> Result<Added, Error> {
        let bytes: usize =
            memories.iter().map(|memory| size_of_val(memory) + memory.text.len()).sum();
        let key = key.clone();
        let draft_all = move || {
            let (mut drafter, mut faults) = (Drafter::new(&key, kind), Faults::default());
            let drafts = memories
                .into_iter()
                .enumerate()
                .filter_map(|(position, memory)| faults.nest(position, drafter.draft(memory)));
            let drafts: Vec<Draft> = drafts.collect();
            faults.finish().map(|()| drafts)
        };
        let drafts = blocking_unless(bytes <= QUICK_BYTES, draft_all).await??;
        let mut added = Added::default();
        self.write(&drafts, held, &mut added).await?;
        Ok(added)
    }

    /// Writes with one commit for each run of drafts that share a namespace.
    pub(super) async fn write(
        &self,
        drafts: &[Draft],
        held: Option<&Held>,
        added: &mut Added,
    ) -> Result<(), Error> {
        let runs = Vec::from_iter(drafts.chunk_by(|left, right| left.namespace == right.namespace));
        for drafts in runs {
            let namespace = &drafts[0].namespace;
            let write = || self.write_changed(namespace, drafts, held);
            let (written, replaced) = self.retry_on_conflict(namespace, write).await?;
            added.ids.extend(drafts.iter().map(|draft| draft.entry.id.clone()));
            self.cache.mark_behind(namespace);
            added.added += written.len() - replaced;
            added.replaced += replaced;
            added.unchanged += drafts.len() - written.len();
            added.not_embedded.extend(self.embed(namespace, &written).await.failed);
        }
        Ok(())
    }

    /// Gives the entries that were written, and how many of them replaced another.
    async fn write_changed(
        &self,
        namespace: &Namespace,
        drafts: &[Draft],
        held: Option<&Held>,
    ) -> Result<(Arc<[Entry]>, usize), Error> {
        let ids = drafts.iter().map(|draft| draft.entry.id.clone()).collect();
        let stored = self.store.read(namespace, Filter::Ids(ids)).await?;
        let stored: HashMap<&str, &Entry> =
            stored.iter().map(|entry| (&*entry.id, entry)).collect();
        let (mut remove, mut insert) = (Vec::new(), Vec::new());
        for draft in drafts {
            let old = stored.get(&*draft.entry.id);
            if !old.is_some_and(|old| draft.matches(old)) {
                remove.extend(old.map(|old| old.version));
                insert.push(draft.entry.clone());
            }
        }
        let mut insert = Arc::<[Entry]>::from(insert);
        if !insert.is_empty() {
            // A replacement needs no lease: an erasure takes it, or the entry that it needs.
            let versions = match held.filter(|_| remove.is_empty()) {
                Some(held) => self.insert_if_held(namespace, &insert, held).await?,
                None => self.commit(namespace, (&remove, 0), &insert).await?,
            };
            for (entry, version) in Arc::make_mut(&mut insert).iter_mut().zip(versions) {
                entry.version = version;
            }
        }
        Ok((insert, remove.len()))
    }
}
