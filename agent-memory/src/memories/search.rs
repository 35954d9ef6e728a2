//! Finds memories: ranks in the indexes, then reads the winners from the store.

use std::sync::Arc;

use agent_core::ThreadKey;
use futures_util::future::try_join_all;
use tokio::sync::OwnedRwLockReadGuard;

use super::Memories;
use super::cache::Shared;
use super::sync::Replica;
use crate::index::Index;
use crate::rank::{self, Ranked};
use crate::store::{Filter, Namespace};
use crate::{Error, Hit, Scope, blocking, embedding};

impl Memories {
    /// The best `limit` memories of these scopes, ranked together. Any text serves as a query.
    pub async fn search(
        &self,
        key: &ThreadKey,
        scopes: &[Scope],
        query: &str,
        limit: usize,
    ) -> Result<Vec<Hit>, Error> {
        let namespaces = scopes.iter().map(|scope| Namespace::new(key, *scope));
        self.search_in(namespaces.collect::<Result<_, _>>()?, query, limit)
            .await
    }

    pub(crate) async fn search_in(
        &self,
        mut namespaces: Vec<Namespace>,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Hit>, Error> {
        // One order for all searches, so that two cannot wait for each other's locks.
        namespaces.sort_unstable();
        namespaces.dedup();
        let replicas =
            try_join_all(namespaces.iter().map(|namespace| self.replica(namespace))).await?;
        let filled = namespaces
            .iter()
            .zip(replicas)
            .filter_map(|(namespace, replica)| Some((namespace, replica?)));
        let (namespaces, replicas): (Vec<_>, Vec<_>) = filled.unzip();
        let ranked = self.rank(&replicas, rank::clip(query), limit).await?;

        let read = |(position, namespace)| self.hits(namespace, position, &ranked);
        let found = try_join_all(namespaces.into_iter().enumerate().map(read)).await?;
        let mut found: Vec<(usize, Hit)> = found.into_iter().flatten().collect();
        found.sort_unstable_by_key(|(place, _)| *place);
        Ok(found.into_iter().map(|(_, hit)| hit).collect())
    }

    async fn rank(
        &self,
        replicas: &[Shared],
        query: &str,
        limit: usize,
    ) -> Result<Vec<Ranked>, Error> {
        let mut held = hold(replicas).await;
        let mut vector = None;
        if let Some(embedder) = &self.embedder
            && held.iter().any(|replica| !replica.index.vectors.is_empty())
        {
            let query = rank::without_names(query, &indexes(&held));
            drop(held);
            vector = embedding::query_vector(&**embedder, &query).await;
            held = hold(replicas).await;
        }
        let quick = vector.is_none() && rank::is_quick(&indexes(&held), query);
        let (query, rules) = (query.to_owned(), self.rules);
        let work = move || rank::rank(&indexes(&held), &query, vector.as_ref(), rules, limit);
        if quick {
            Ok(work())
        } else {
            blocking(work).await
        }
    }

    /// The winners from one index with their places. One that was erased meanwhile is left out.
    async fn hits(
        &self,
        namespace: &Namespace,
        index: usize,
        ranked: &[Ranked],
    ) -> Result<Vec<(usize, Hit)>, Error> {
        let mut winners: Vec<_> = ranked
            .iter()
            .enumerate()
            .filter(|(_, ranked)| ranked.index == index)
            .collect();
        if winners.is_empty() {
            return Ok(Vec::new());
        }
        winners.sort_unstable_by_key(|(_, ranked)| ranked.key);
        let versions = winners.iter().map(|(_, ranked)| ranked.key).collect();
        let entries = self
            .store
            .read(namespace, Filter::Versions(versions))
            .await?;
        let (mut winners, scope) = (winners.into_iter(), namespace.scope());
        let hits = entries.into_iter().filter_map(|entry| {
            let (place, ranked) = winners.find(|(_, ranked)| ranked.key == entry.version)?;
            Some((place, Hit::new(entry, scope, ranked.score)))
        });
        Ok(hits.collect())
    }
}

async fn hold(replicas: &[Shared]) -> Vec<OwnedRwLockReadGuard<Replica>> {
    let mut held = Vec::new();
    for replica in replicas {
        held.push(Arc::clone(replica).read_owned().await);
    }
    held
}

fn indexes(held: &[OwnedRwLockReadGuard<Replica>]) -> Vec<&Index> {
    held.iter().map(|replica| &replica.index).collect()
}
