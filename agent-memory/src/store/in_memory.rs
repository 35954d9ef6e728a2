//! A store that lasts as long as the process.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use agent_core::store::InMemoryThreads;
use agent_core::sync::lock;
use async_trait::async_trait;

use super::{
    Conversations, Filter, Head, IndexChange, Namespace, Page, Pages, Store, StoredVector,
};
use crate::{Entry, Error};

/// Keeps everything in this process, for tests and short-lived programs. Clones share their data.
#[derive(Clone, Default)]
pub struct InMemoryStore {
    state: Arc<Mutex<State>>,
    threads: InMemoryThreads,
}

#[derive(Default)]
struct State {
    /// The last version or sequence number given out.
    counter: u64,
    partitions: BTreeMap<Namespace, Partition>,
}

#[derive(Default)]
struct Partition {
    head: Head,
    entries: BTreeMap<u64, Entry>,
    versions_by_id: HashMap<String, u64>,
    /// By sequence number, with the model.
    vectors: BTreeMap<u64, (String, StoredVector)>,
    sequences_by_version: HashMap<u64, u64>,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl InMemoryStore {
    fn look<T: Default>(
        &self,
        namespace: &Namespace,
        look: impl FnOnce(&Partition) -> T,
    ) -> Result<T, Error> {
        Ok(lock(&self.state).partitions.get(namespace).map(look).unwrap_or_default())
    }

    fn apply(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: Option<IndexChange>,
    ) -> Result<Vec<u64>, Error> {
        let State { counter, partitions } = &mut *lock(&self.state);
        let empty = Partition::default();
        let partition = partitions.get(namespace).unwrap_or(&empty);
        if !partition.accepts(remove, insert)
            || change.as_ref().is_some_and(|change| !partition.fits(change))
        {
            return Err(Error::Conflict);
        }
        let partition = partitions.entry(namespace.clone()).or_default();
        match change {
            Some(IndexChange { revision, pages, .. }) => {
                partition.head.revision = revision;
                for Page { key, data } in pages {
                    if data.is_empty() {
                        partition.pages.remove(&key);
                    } else {
                        partition.pages.insert(key, data);
                    }
                }
            }
            None if !remove.is_empty() => {
                (partition.head.revision, partition.pages) = Default::default()
            }
            None => {}
        }
        for version in remove {
            if let Some(entry) = partition.entries.remove(version) {
                partition.versions_by_id.remove(&entry.id);
            }
            partition.remove_vector(*version);
        }
        let versions: Vec<u64> = (*counter + 1..).take(insert.len()).collect();
        for (&version, entry) in versions.iter().zip(insert) {
            partition.versions_by_id.insert(entry.id.clone(), version);
            partition.entries.insert(version, Entry { version, ..entry.clone() });
            (*counter, partition.head.latest) = (version, version);
        }
        partition.head.count = partition.entries.len() as u64;
        if partition.entries.is_empty() {
            partitions.remove(namespace);
        }
        Ok(versions)
    }
}

impl Partition {
    fn fits(&self, change: &IndexChange) -> bool {
        change.base == self.head.revision
            && change.added.iter().all(|version| self.entries.contains_key(version))
    }

    fn accepts(&self, remove: &[u64], insert: &[Entry]) -> bool {
        let (mut removed, mut inserted) = (HashSet::new(), HashSet::new());
        remove.iter().all(|version| self.entries.contains_key(version) && removed.insert(version))
            && insert.iter().all(|entry| {
                let taken = self.versions_by_id.get(&entry.id);
                taken.is_none_or(|version| removed.contains(version)) && inserted.insert(&entry.id)
            })
    }

    fn remove_vector(&mut self, version: u64) {
        if let Some(sequence) = self.sequences_by_version.remove(&version) {
            self.vectors.remove(&sequence);
        }
    }

    fn with_versions(&self, versions: BTreeSet<u64>) -> Vec<Entry> {
        versions.iter().filter_map(|version| self.entries.get(version)).cloned().collect()
    }
}

#[async_trait]
impl Store for InMemoryStore {
    fn conversations(&self) -> Option<&dyn Conversations> {
        Some(&self.threads)
    }

    fn pages(&self) -> Option<&dyn Pages> {
        Some(self)
    }

    async fn head(&self, namespace: &Namespace) -> Result<Head, Error> {
        self.look(namespace, |partition| partition.head)
    }

    async fn read(&self, namespace: &Namespace, filter: Filter) -> Result<Vec<Entry>, Error> {
        self.look(namespace, |partition| match filter {
            Filter::After { version, limit } => {
                let later = partition.entries.range((Excluded(version), Unbounded));
                later.take(limit as usize).map(|(_, entry)| entry.clone()).collect()
            }
            Filter::Versions(versions) => partition.with_versions(versions.into_iter().collect()),
            Filter::Ids(ids) => {
                let versions = ids.iter().filter_map(|id| partition.versions_by_id.get(id));
                partition.with_versions(versions.copied().collect())
            }
        })
    }

    async fn versions(&self, namespace: &Namespace) -> Result<Vec<u64>, Error> {
        self.look(namespace, |partition| partition.entries.keys().copied().collect())
    }

    async fn commit(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error> {
        self.apply(namespace, remove, insert, None)
    }

    async fn set_vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        vectors: Vec<(u64, Vec<f32>)>,
    ) -> Result<(), Error> {
        let State { counter, partitions } = &mut *lock(&self.state);
        let Some(partition) = partitions.get_mut(namespace) else {
            return Ok(());
        };
        for (version, values) in vectors {
            if partition.entries.contains_key(&version) {
                *counter += 1;
                partition.remove_vector(version);
                partition.sequences_by_version.insert(version, *counter);
                partition.vectors.insert(
                    *counter,
                    (model.to_owned(), StoredVector::new(*counter, version, values)),
                );
                partition.head.latest_vector = *counter;
            }
        }
        Ok(())
    }

    async fn vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        after: u64,
        limit: u32,
    ) -> Result<Vec<StoredVector>, Error> {
        self.look(namespace, |partition| {
            let later =
                partition.vectors.range((Excluded(after), Unbounded)).map(|(_, stored)| stored);
            let of_model = later.filter(|(maker, _)| maker == model).take(limit as usize);
            of_model.map(|(_, vector)| vector.clone()).collect()
        })
    }

    async fn namespaces(&self, tenant: &str, user: Option<&str>) -> Result<Vec<Namespace>, Error> {
        let first = Namespace::from_parts(
            [tenant, user.unwrap_or_default(), "", "", ""].map(str::to_owned),
        );
        let matches = |namespace: &&Namespace| {
            let [its_tenant, its_user, ..] = namespace.parts();
            its_tenant == tenant && user.is_none_or(|user| its_user == user)
        };
        let state = lock(&self.state);
        Ok(state
            .partitions
            .range(first..)
            .map(|(namespace, _)| namespace)
            .take_while(matches)
            .cloned()
            .collect())
    }
}

#[async_trait]
impl Pages for InMemoryStore {
    async fn read_pages(
        &self,
        namespace: &Namespace,
        keys: Vec<RangeInclusive<u64>>,
    ) -> Result<Vec<Page>, Error> {
        self.look(namespace, |partition| {
            let pages = keys.into_iter().flat_map(|keys| partition.pages.range(keys));
            pages.map(|(key, data)| Page::new(*key, data.clone())).collect()
        })
    }

    async fn commit_indexed(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: IndexChange,
    ) -> Result<Vec<u64>, Error> {
        self.apply(namespace, remove, insert, Some(change))
    }
}

impl fmt::Debug for InMemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InMemoryStore").finish_non_exhaustive()
    }
}
