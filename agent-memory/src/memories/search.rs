//! Finds memories: ranks in the indexes, then reads the winners from the store.

use std::sync::LazyLock;

use agent_core::ThreadKey;
use futures_util::future::{OptionFuture, try_join_all};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::Memories;
use super::cache::Shared;
use super::sync::Replica;
use crate::index::{Index, Vector};
use crate::rank::{self, Ranked};
use crate::store::{Filter, Head, Namespace};
use crate::{Error, Hit, Scope, blocking_unless, embedding};

/// How often a search starts over because a memory was replaced under it.
pub(super) const MAX_RESTARTS: usize = 8;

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
        self.search_in(namespaces.collect::<Result<_, _>>()?, query, limit).await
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
        let query = rank::clip(query);
        // Usually nothing has changed, which the trip that fetches the winners can confirm. With
        // an embedder, a second attempt would cost more than that saves.
        if self.embedder.is_none()
            && let Some(replicas) = self.cache.likely_current(&namespaces)
            && let Attempt { hits, current: true, .. } =
                self.attempt(&namespaces, &replicas, query, limit).await?
        {
            return Ok(hits);
        }
        let mut attempt = self.attempt_afresh(&namespaces, query, limit).await?;
        for _ in 0..MAX_RESTARTS {
            if attempt.complete {
                break;
            }
            attempt = self.attempt_afresh(&namespaces, query, limit).await?;
        }
        Ok(attempt.hits)
    }

    async fn attempt_afresh(
        &self,
        namespaces: &[Namespace],
        query: &str,
        limit: usize,
    ) -> Result<Attempt, Error> {
        let replicas =
            try_join_all(namespaces.iter().map(|namespace| self.replica(namespace))).await?;
        let filled =
            namespaces.iter().cloned().zip(replicas).filter(|(_, replica)| replica.is_some());
        let (namespaces, replicas): (Vec<_>, Vec<_>) = filled.unzip();
        self.attempt(&namespaces, &replicas, query, limit).await
    }

    /// Searches with one index for each namespace, or `None` where it is taken to be empty.
    async fn attempt(
        &self,
        namespaces: &[Namespace],
        replicas: &[Option<Shared>],
        query: &str,
        limit: usize,
    ) -> Result<Attempt, Error> {
        let vector = self.query_vector(replicas, query).await;
        let held = hold(replicas).await;
        let heads: Vec<Head> = held
            .iter()
            .map(|replica| replica.as_ref().map(|replica| replica.head()).unwrap_or_default())
            .collect();
        let quick = vector.is_none() && rank::is_quick(&indexes(&held), query);
        let (query, rules) = (query.to_owned(), self.rules);
        let work = move || rank::rank(&indexes(&held), &query, vector.as_ref(), rules, limit);
        let ranked = blocking_unless(quick, work).await?;

        let read = |(index, namespace)| {
            let winners = ranked.iter().filter(|ranked| ranked.index == index);
            self.store.read_with_head(
                namespace,
                Filter::Versions(winners.map(|ranked| ranked.key).collect()),
            )
        };
        let mut found = try_join_all(namespaces.iter().enumerate().map(read)).await?;
        let hit = |ranked: &Ranked| {
            let (entries, _) = &mut found[ranked.index];
            let place = entries.binary_search_by_key(&ranked.key, |entry| entry.version).ok()?;
            Some(Hit::take(&mut entries[place], namespaces[ranked.index].scope(), ranked.score))
        };
        let hits: Vec<Hit> = ranked.iter().filter_map(hit).collect();
        let current = found
            .iter()
            .zip(heads)
            .all(|((_, now), seen)| (now.count, now.latest) == (seen.count, seen.latest));
        Ok(Attempt { complete: hits.len() == ranked.len(), hits, current })
    }

    async fn query_vector(&self, replicas: &[Option<Shared>], query: &str) -> Option<Vector> {
        let embedder = self.embedder.as_deref()?;
        let query = {
            let held = hold(replicas).await;
            let indexes = indexes(&held);
            indexes.iter().find(|index| !index.vectors.is_empty())?;
            rank::without_names(query, &indexes)
        };
        embedding::query_vector(embedder, &query).await
    }
}

struct Attempt {
    hits: Vec<Hit>,
    /// Whether the indexes turned out to be up to date.
    current: bool,
    /// Whether every winner was still there to be read.
    complete: bool,
}

type Held = Vec<Option<OwnedRwLockReadGuard<Replica>>>;

async fn hold(replicas: &[Option<Shared>]) -> Held {
    let mut held = Vec::new();
    for replica in replicas {
        held.push(OptionFuture::from(replica.clone().map(RwLock::read_owned)).await);
    }
    held
}

fn indexes(held: &Held) -> Vec<&Index> {
    static EMPTY: LazyLock<Index> = LazyLock::new(Index::default);
    held.iter().map(|replica| replica.as_ref().map_or(&*EMPTY, |replica| &replica.index)).collect()
}
