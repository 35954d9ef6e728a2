//! Finds memories: ranks in the indexes, then reads the winners from the store.

use std::sync::{Arc, LazyLock};

use agent_core::ThreadKey;
use futures_util::future::{OptionFuture, try_join_all};
use tokio::sync::{OnceCell, OwnedRwLockReadGuard, RwLock};

use super::Memories;
use super::cache::SharedIndex;
use super::sync::{CachedIndex, is_damage};
use crate::index::{Index, Missing, Vector};
use crate::rank::{self, Limit, Query, Ranked, Ranking};
use crate::store::{Filter, Head, Namespace};
use crate::{Error, Hit, Scope, blocking_unless, embedding};

/// How often a search starts over because a memory was replaced under it.
pub(super) const MAX_RESTARTS: usize = 8;
/// A query of up to this many bytes is read in well under a millisecond.
const QUICK_QUERY_BYTES: usize = 1_000;

impl Memories {
    /// Returns the best `limit` memories of these scopes, ranked together. The query is plain text.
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
    ) -> Result<Matches, Error> {
        // One order for all searches, so that two cannot wait for each other's locks.
        namespaces.sort_unstable();
        namespaces.dedup();
        let query = &SearchQuery { text: &rank::clip(query), vector: OnceCell::new() };
        // Usually nothing has changed, which the trip that fetches the winners can confirm. With
        // an embedder, a second attempt would cost more than that saves.
        if self.embedder.is_none()
            && let Some(all_cached) = self.cache.likely_current(&namespaces)
            && let Ok(Attempt { found, current: true, complete: true }) =
                self.attempt(&namespaces, &all_cached, query, limit).await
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
        query: &SearchQuery<'_>,
        limit: Limit,
    ) -> Result<Attempt, Error> {
        let all_cached =
            try_join_all(namespaces.iter().map(|namespace| self.current_index(namespace))).await?;
        let filled =
            namespaces.iter().cloned().zip(all_cached).filter(|(_, cached)| cached.is_some());
        let (namespaces, all_cached): (Vec<_>, Vec<_>) = filled.unzip();
        self.attempt(&namespaces, &all_cached, query, limit).await
    }

    /// Searches with one index for each namespace, or `None` where it is taken to be empty.
    async fn attempt(
        &self,
        namespaces: &[Namespace],
        all_cached: &[Option<SharedIndex>],
        query: &SearchQuery<'_>,
        limit: Limit,
    ) -> Result<Attempt, Error> {
        let embed = || self.query_vector(namespaces, all_cached, query.text);
        let vector = query.vector.get_or_try_init(embed).await?.clone();
        let held = hold(all_cached).await;
        let heads: Vec<Head> = held
            .iter()
            .map(|cached| cached.as_ref().map_or(Head::default(), |it| it.head))
            .collect();
        let Ranking { best, reserved } =
            self.rank(namespaces, held, query.text, vector, limit).await?;

        let read = |(index, namespace)| {
            let winners = best.iter().chain(&reserved).filter(|ranked| ranked.index == index);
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
        // A reserved memory may be among the best as well, so its entry is copied.
        let mut hit = |ranked: &Ranked, copy: bool| {
            let (entries, scope) = (&mut entries[ranked.index], namespaces[ranked.index].scope());
            let place = entries.binary_search_by_key(&ranked.details.key, |entry| entry.version);
            complete &= place.is_ok();
            let entry = &mut entries[place.ok()?];
            let mut copied = copy.then(|| entry.clone());
            Some(Hit::take(copied.as_mut().unwrap_or(entry), scope, ranked.score))
        };
        let reserved = reserved.iter().filter_map(|ranked| hit(ranked, true)).collect();
        let best = best.iter().filter_map(|ranked| hit(ranked, false)).collect();
        Ok(Attempt { found: Matches { best, reserved }, current, complete })
    }

    async fn rank(
        &self,
        namespaces: &[Namespace],
        held: Arc<ReadGuards>,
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
        held: &Arc<ReadGuards>,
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
        held: &ReadGuards,
        missing: Missing,
    ) -> Result<(), Error> {
        let mut fetches = Vec::new();
        for ((namespace, cached), parts) in namespaces.iter().zip(held).zip(&missing.0) {
            let Some(cached) = cached else { continue };
            fetches.push(async move {
                self.fetch(namespace, &cached.index, parts).await?;
                let shared = OwnedRwLockReadGuard::rwlock(cached);
                self.cache.resize(namespace, shared, cached.bytes(namespace));
                Ok(())
            });
        }
        try_join_all(fetches).await.map(drop)
    }

    async fn query_vector(
        &self,
        namespaces: &[Namespace],
        all_cached: &[Option<SharedIndex>],
        text: &str,
    ) -> Result<Option<Vector>, Error> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(None) };
        let text = {
            let held = hold(all_cached).await;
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
pub(crate) struct Matches {
    best: Vec<Hit>,
    /// See [`Ranking::reserved`].
    reserved: Vec<Hit>,
}

impl Matches {
    pub(crate) fn filter(mut self, mut keep: impl FnMut(&Hit) -> bool) -> Self {
        self.best.retain(&mut keep);
        self.reserved.retain(keep);
        self
    }

    pub(crate) fn into_hits(self, limit: usize) -> Vec<Hit> {
        let mut hits = rank::with_reserved(self.best, self.reserved, limit, |hit| &hit.text);
        hits.sort_by(|left, right| right.score.total_cmp(&left.score));
        hits
    }
}

/// A query is embedded once, however often its search starts over.
struct SearchQuery<'a> {
    text: &'a str,
    vector: OnceCell<Option<Vector>>,
}

struct Attempt {
    found: Matches,
    /// Whether the indexes turned out to be up to date.
    current: bool,
    /// Whether no memory was removed while it ran.
    complete: bool,
}

type ReadGuards = Vec<Option<OwnedRwLockReadGuard<CachedIndex>>>;

async fn hold(all_cached: &[Option<SharedIndex>]) -> Arc<ReadGuards> {
    let mut held = Vec::new();
    for cached in all_cached {
        held.push(OptionFuture::from(cached.clone().map(RwLock::read_owned)).await);
    }
    Arc::new(held)
}

fn indexes(held: &ReadGuards) -> Vec<&Index> {
    static EMPTY: LazyLock<Index> = LazyLock::new(Index::default);
    held.iter().map(|cached| cached.as_ref().map_or(&*EMPTY, |cached| &cached.index)).collect()
}
