//! A small store that passes the conformance suite. It scans lists where a database has indexes.

use std::collections::{HashMap, HashSet};

use agent_core::async_trait;
use agent_core::store::InMemoryThreads;
use agent_memory::store::{Conversations, Filter, Head, Namespace, Store, StoredVector};
use agent_memory::{Entry, Error};
use tokio::sync::Mutex;

#[derive(Default)]
pub(crate) struct ListStore {
    tables: Mutex<Tables>,
    /// A store on a database would implement `ThreadStore` and `Conversations` on it too.
    threads: InMemoryThreads,
}

#[derive(Default)]
struct Tables {
    /// One counter for all, so that no number is used twice, even in a namespace that was emptied.
    counter: u64,
    by_namespace: HashMap<Namespace, Table>,
}

#[derive(Default)]
struct Table {
    head: Head,
    /// In order of version.
    entries: Vec<Entry>,
    /// In order of sequence, each with its model.
    vectors: Vec<(String, StoredVector)>,
}

impl ListStore {
    async fn query<T>(
        &self,
        namespace: &Namespace,
        query: impl FnOnce(&Table) -> T,
    ) -> Result<T, Error> {
        let tables = self.tables.lock().await;
        Ok(query(tables.by_namespace.get(namespace).unwrap_or(&Table::default())))
    }
}

#[async_trait]
impl Store for ListStore {
    fn conversations(&self) -> Option<&dyn Conversations> {
        Some(&self.threads)
    }

    async fn head(&self, namespace: &Namespace) -> Result<Head, Error> {
        self.query(namespace, |table| table.head).await
    }

    async fn read(&self, namespace: &Namespace, filter: Filter) -> Result<Vec<Entry>, Error> {
        self.query(namespace, |table| {
            let entries = table.entries.iter().cloned();
            match filter {
                Filter::After { version, limit } => {
                    let later = entries.filter(|entry| entry.version > version);
                    later.take(limit as usize).collect()
                }
                Filter::Versions(wanted) => {
                    entries.filter(|entry| wanted.contains(&entry.version)).collect()
                }
                Filter::Ids(wanted) => entries.filter(|entry| wanted.contains(&entry.id)).collect(),
            }
        })
        .await
    }

    async fn versions(&self, namespace: &Namespace) -> Result<Vec<u64>, Error> {
        let versions = |table: &Table| table.entries.iter().map(|entry| entry.version).collect();
        self.query(namespace, versions).await
    }

    async fn commit(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
    ) -> Result<Vec<u64>, Error> {
        let Tables { counter, by_namespace } = &mut *self.tables.lock().await;

        let old = by_namespace.get(namespace).map_or(&[][..], |table| &table.entries);
        let (gone, kept): (Vec<_>, Vec<_>) =
            old.iter().partition(|entry| remove.contains(&entry.version));
        let mut ids = HashSet::new();
        let ids_differ = kept.into_iter().chain(insert).all(|entry| ids.insert(&entry.id));
        if gone.len() != remove.len() || !ids_differ {
            return Err(Error::Conflict);
        }

        let table = by_namespace.entry(namespace.clone()).or_default();
        table.entries.retain(|entry| !remove.contains(&entry.version));
        table.vectors.retain(|(_, vector)| !remove.contains(&vector.version));
        let mut versions = Vec::new();
        for mut entry in insert.iter().cloned() {
            *counter += 1;
            entry.version = *counter;
            table.head.latest = *counter;
            table.entries.push(entry);
            versions.push(*counter);
        }
        table.head.count = table.entries.len() as u64;
        if table.entries.is_empty() {
            by_namespace.remove(namespace);
        }
        Ok(versions)
    }

    async fn set_vectors(
        &self,
        namespace: &Namespace,
        model: &str,
        vectors: Vec<(u64, Vec<f32>)>,
    ) -> Result<(), Error> {
        let Tables { counter, by_namespace } = &mut *self.tables.lock().await;
        let Some(table) = by_namespace.get_mut(namespace) else {
            return Ok(());
        };
        for (version, values) in vectors {
            if table.entries.iter().any(|entry| entry.version == version) {
                *counter += 1;
                table.head.latest_vector = *counter;
                table.vectors.retain(|(_, old)| old.version != version);
                let vector = StoredVector::new(*counter, version, values);
                table.vectors.push((model.to_owned(), vector));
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
        self.query(namespace, |table| {
            let vectors = table.vectors.iter();
            vectors
                .filter(|(maker, vector)| maker == model && vector.sequence > after)
                .take(limit as usize)
                .map(|(_, vector)| vector.clone())
                .collect()
        })
        .await
    }

    async fn namespaces(&self, tenant: &str, user: Option<&str>) -> Result<Vec<Namespace>, Error> {
        let tables = self.tables.lock().await;
        let matching = tables.by_namespace.keys().filter(|namespace| {
            let [its_tenant, its_user, ..] = namespace.parts();
            its_tenant == tenant && user.is_none_or(|user| its_user == user)
        });
        Ok(matching.cloned().collect())
    }
}
