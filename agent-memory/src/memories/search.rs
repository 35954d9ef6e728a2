//! Finds memories: ranks in the indexes, then reads the winners from the store.

use std::sync::{Arc, LazyLock};

use agent_core::ThreadKey;
use futures_util::future::{OptionFuture, try_join_all};
use tokio::sync::{OnceCell, OwnedRwLockReadGuard, RwLock};

use super::Memories;
use super::cache::Shared;
use super::sync::{Replica, is_damage};
use crate::index::{Index, Missing, Vector};
use crate::rank::{self, Limit, Query, Ranked, Ranking};
use crate::store::{Filter, Head, Namespace};
use crate::{Error, Hit, Scope, blocking_unless, embedding};

/// How often a search starts over because a memory was replaced under it.
pub(super) const MAX_RESTARTS: usize = 8;
/// A query of up to this many bytes is read in well under a millisecond.
const QUICK_QUERY_BYTES: usize = 1_000;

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
        let found = self.search_in(namespaces.collect::<Result<_, _>>()?, query, limit.into());
        Ok(found.await?.into_hits(limit))
    }

    pub(crate) async fn search_in(
        &self,
        mut namespaces: Vec<Namespace>,
        query: &str,
        limit: Limit,
    ) -> Result<Found, Error> {
        // One order for all searches, so that two cannot wait for each other's locks.
        namespaces.sort_unstable();
        namespaces.dedup();
        let query = &Asked { text: rank::clip(query), vector: OnceCell::new() };
        // Usually nothing has changed, which the trip that fetches the winners can confirm. With
        // an embedder, a second attempt would cost more than that saves.
        if self.embedder.is_none()
            && let Some(replicas) = self.cache.likely_current(&namespaces)
            && let Ok(Attempt { found, current: true, complete: true }) =
                self.attempt(&namespaces, &replicas, query, limit).await
        {
            return Ok(found);
        }
        for _ in 0..MAX_RESTARTS {
            match self.attempt_afresh(&namespaces, query, limit).await {
                Ok(Attempt { complete: false, .. }) => {}
                Err(error) if is_damage(&error) => {}
                attempt => return Ok(attempt?.found),
            }
        }
        Ok(self.attempt_afresh(&namespaces, query, limit).await?.found)
    }

    async fn attempt_afresh(
        &self,
        namespaces: &[Namespace],
        query: &Asked<'_>,
        limit: Limit,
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
        query: &Asked<'_>,
        limit: Limit,
    ) -> Result<Attempt, Error> {
        let embed = || self.query_vector(namespaces, replicas, query.text);
        let vector = query.vector.get_or_try_init(embed).await?.clone();
        let held = hold(replicas).await;
        let heads: Vec<Head> = held
            .iter()
            .map(|replica| replica.as_ref().map_or(Head::default(), |it| it.head))
            .collect();
        let Ranking { best, update } =
            self.rank(namespaces, held, query.text, vector, limit).await?;

        let read = |(index, namespace)| {
            let winners = best.iter().chain(&update).filter(|ranked| ranked.index == index);
            let mut versions = Vec::from_iter(winners.map(|ranked| ranked.details.key));
            versions.sort_unstable();
            versions.dedup();
            self.store.read_with_head(namespace, Filter::Versions(versions))
        };
        let read = try_join_all(namespaces.iter().enumerate().map(read)).await?;
        let state = |head: &Head| (head.count, head.latest, self.as_seen(*head).revision);
        let current = read.iter().zip(&heads).all(|((_, now), seen)| state(now) == state(seen));
        // Pages that were fetched late may lack a memory whose replacement the tail lacks too.
        let mut complete = read
            .iter()
            .zip(&heads)
            .all(|((_, now), seen)| self.as_seen(*now).revision == seen.revision);
        let mut entries = Vec::from_iter(read.into_iter().map(|(entries, _)| entries));
        // The update may be among the best as well, so its entry is copied.
        let mut hit = |ranked: &Ranked, copy: bool| {
            let (entries, scope) = (&mut entries[ranked.index], namespaces[ranked.index].scope());
            let place = entries.binary_search_by_key(&ranked.details.key, |entry| entry.version);
            complete &= place.is_ok();
            let entry = &mut entries[place.ok()?];
            let mut copied = copy.then(|| entry.clone());
            Some(Hit::take(copied.as_mut().unwrap_or(entry), scope, ranked.score))
        };
        let update = update.and_then(|ranked| hit(&ranked, true));
        let best = best.iter().filter_map(|ranked| hit(ranked, false)).collect();
        Ok(Attempt { found: Found { best, update }, current, complete })
    }

    async fn rank(
        &self,
        namespaces: &[Namespace],
        held: Arc<Held>,
        text: &str,
        vector: Option<Vector>,
        limit: Limit,
    ) -> Result<Ranking, Error> {
        let query = self.query(namespaces, &held, text).await?;
        let quick = vector.is_none() && rank::is_quick(&indexes(&held), &query);
        let (asked, rules) = (Arc::new((query, vector)), self.rules);
        let mut count = limit.count.saturating_mul(1 + usize::from(limit.distinct));
        loop {
            let (asked, shared) = (Arc::clone(&asked), Arc::clone(&held));
            let score = move || {
                rank::shortlist(&indexes(&shared), &asked.0, asked.1.as_ref(), rules, count)
            };
            let list = blocking_unless(quick, score).await?;
            loop {
                let ranked = list.rank(&indexes(&held), limit);
                match ranked {
                    Ok(Some(ranking)) => return Ok(ranking),
                    Ok(None) => break,
                    Err(missing) => self.supply(namespaces, &held, missing).await?,
                }
            }
            count = count.saturating_mul(8);
        }
    }

    async fn query(
        &self,
        namespaces: &[Namespace],
        held: &Arc<Held>,
        text: &str,
    ) -> Result<Query, Error> {
        loop {
            let (shared, owned) = (Arc::clone(held), text.to_owned());
            let read = move || Query::new(&owned, &indexes(&shared));
            match blocking_unless(text.len() <= QUICK_QUERY_BYTES, read).await? {
                Ok(query) => return Ok(query),
                Err(missing) => self.supply(namespaces, held, missing).await?,
            }
        }
    }

    async fn supply(
        &self,
        namespaces: &[Namespace],
        held: &Held,
        missing: Missing,
    ) -> Result<(), Error> {
        let mut fetches = Vec::new();
        for ((namespace, replica), parts) in namespaces.iter().zip(held).zip(&missing.0) {
            let Some(replica) = replica else { continue };
            fetches.push(async move {
                self.fetch(namespace, &replica.index, parts).await?;
                let shared = OwnedRwLockReadGuard::rwlock(replica);
                self.cache.resize(namespace, shared, replica.bytes(namespace));
                Ok(())
            });
        }
        try_join_all(fetches).await.map(drop)
    }

    async fn query_vector(
        &self,
        namespaces: &[Namespace],
        replicas: &[Option<Shared>],
        text: &str,
    ) -> Result<Option<Vector>, Error> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(None) };
        let text = {
            let held = hold(replicas).await;
            if indexes(&held).iter().all(|index| index.vectors.is_empty()) {
                return Ok(None);
            }
            self.query(namespaces, &held, text).await?.without_names(text)
        };
        Ok(embedding::query_vector(embedder, &text).await)
    }
}

/// What a search found.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    best: Vec<Hit>,
    /// A newer statement with the words of the best, which may also be among them.
    update: Option<Hit>,
}

impl Found {
    pub(crate) fn filter(mut self, keep: impl Fn(&Hit) -> bool) -> Self {
        self.best.retain(&keep);
        Self { update: self.update.filter(keep), ..self }
    }

    /// The best `limit`, of which the last gives way to the update. The first never does.
    pub(crate) fn into_hits(self, limit: usize) -> Vec<Hit> {
        let mut hits = self.best;
        hits.truncate(limit);
        let is_missing = |update: &Hit| hits.iter().all(|hit| hit.text != update.text);
        if let Some(update) = self.update.filter(|update| limit > 1 && is_missing(update)) {
            hits.truncate(limit - 1);
            hits.push(update);
        }
        hits
    }
}

/// A query is embedded once, however often its search starts over.
struct Asked<'a> {
    text: &'a str,
    vector: OnceCell<Option<Vector>>,
}

struct Attempt {
    found: Found,
    /// Whether the indexes turned out to be up to date.
    current: bool,
    /// Whether no memory went while it was under way.
    complete: bool,
}

type Held = Vec<Option<OwnedRwLockReadGuard<Replica>>>;

async fn hold(replicas: &[Option<Shared>]) -> Arc<Held> {
    let mut held = Vec::new();
    for replica in replicas {
        held.push(OptionFuture::from(replica.clone().map(RwLock::read_owned)).await);
    }
    Arc::new(held)
}

fn indexes(held: &Held) -> Vec<&Index> {
    static EMPTY: LazyLock<Index> = LazyLock::new(Index::default);
    held.iter().map(|replica| replica.as_ref().map_or(&*EMPTY, |replica| &replica.index)).collect()
}
