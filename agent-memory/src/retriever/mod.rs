//! The same ranking, for the passages of a knowledge base.

mod cache;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use agent_core::sync::lock;
use agent_core::{BoxError, Embedder, Identity, Passage, Retriever};
use async_trait::async_trait;

use self::cache::VectorCache;
use crate::embedding::{self, BATCH};
use crate::index::{Document, Index, MAX_DOCUMENTS, Vector};
use crate::rank::{Query, Ranking};
use crate::text::Tokenizer;
use crate::{Error, Memories, Rules, blocking, rank};

/// Searches passages in this process, by keywords and, with an embedder, by meaning.
///
/// Every identity sees every passage. A passage's source counts among its words.
#[derive(Default)]
pub struct LocalRetriever {
    embedder: Option<Arc<dyn Embedder>>,
    cache: Option<VectorCache>,
    corpus: Mutex<Arc<Corpus>>,
    /// Held while the corpus is replaced, so that an older one never takes a newer one's place.
    indexing: tokio::sync::Mutex<()>,
}

/// The passage at position `n` has the key and the slot `n + 1`.
#[derive(Default)]
struct Corpus {
    passages: Vec<Passage>,
    index: Index,
    /// The lengths of its vectors: one, unless the model has changed under its name.
    dimensions: HashSet<usize>,
}

impl LocalRetriever {
    /// Makes a retriever that searches by keywords, and needs no model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds semantic search with this embedder.
    #[must_use]
    pub fn with_embedder(self, embedder: impl Embedder) -> Self {
        Self { embedder: Some(Arc::new(embedder)), corpus: Mutex::default(), ..self }
    }

    /// Keeps the passages' vectors in this database, so that a text is embedded once for each
    /// model, and not by every process. Their text is not stored.
    #[must_use]
    pub fn with_store(self, memories: &Memories) -> Self {
        Self { cache: Some(VectorCache::new(memories.store())), ..self }
    }

    fn corpus(&self) -> Arc<Corpus> {
        Arc::clone(&lock(&self.corpus))
    }

    async fn replace(
        &self,
        passages: Vec<Passage>,
        dimensions: Option<usize>,
    ) -> Result<(), Error> {
        let vectors = match &self.embedder {
            Some(embedder) => self.vectors(&**embedder, &passages, dimensions).await?,
            None => Vec::new(),
        };
        *lock(&self.corpus) = blocking(move || Arc::new(Corpus::new(passages, vectors))).await?;
        Ok(())
    }

    /// One vector for each passage. A text is embedded only if neither this process nor the store
    /// has a vector for it, of these dimensions if they are known.
    async fn vectors(
        &self,
        embedder: &dyn Embedder,
        passages: &[Passage],
        dimensions: Option<usize>,
    ) -> Result<Vec<Vector>, Error> {
        let fits = |(_, vector): &(&str, Vector)| {
            dimensions.is_none_or(|wanted| vector.dimensions() == wanted)
        };
        let old = self.corpus();
        let old = texts(&old.passages).zip(old.index.vectors.iter().skip(1).cloned());
        let mut known: HashMap<&str, Vector> = old.filter(fits).collect();
        let mut seen = HashSet::new();
        let new: Vec<&str> = texts(passages)
            .filter(|text| {
                !known.contains_key(text) && !text.trim().is_empty() && seen.insert(*text)
            })
            .collect();
        // The store is asked for each batch, so that processes which start together share the work.
        for batch in new.chunks(BATCH) {
            if let Some(cache) = &self.cache {
                known.extend(cache.read(embedder.model(), batch).await.into_iter().filter(fits));
            }
            let missing =
                Vec::from_iter(batch.iter().copied().filter(|text| !known.contains_key(text)));
            if missing.is_empty() {
                continue;
            }
            let vectors = embedding::embed(embedder, &missing).await?;
            let vectors = vectors.iter().map(|values| Vector::new(values));
            let embedded = Vec::from_iter(missing.into_iter().zip(vectors));
            if let Some(cache) = &self.cache {
                cache.write(embedder.model(), &embedded).await;
            }
            known.extend(embedded);
        }
        if let Some(cache) = &self.cache {
            cache.drop_unused().await;
        }
        Ok(texts(passages).map(|text| known.get(text).cloned().unwrap_or_default()).collect())
    }

    /// The corpus, embedded again if its vectors cannot be compared with those of queries.
    async fn corpus_for(&self, dimensions: usize) -> Result<Arc<Corpus>, Error> {
        let fits = |corpus: &Corpus| corpus.dimensions.iter().all(|found| *found == dimensions);
        if !fits(&self.corpus()) {
            let _indexing = self.indexing.lock().await;
            let corpus = self.corpus();
            if !fits(&corpus) {
                self.replace(corpus.passages.clone(), Some(dimensions)).await?;
            }
        }
        Ok(self.corpus())
    }
}

fn texts(passages: &[Passage]) -> impl Iterator<Item = &str> {
    passages.iter().map(|passage| &*passage.text)
}

impl Corpus {
    fn new(passages: Vec<Passage>, vectors: Vec<Vector>) -> Self {
        let (mut index, mut tokenizer) = (Index::default(), Tokenizer::default());
        for (key, Passage { source, text, .. }) in (1..).zip(&passages) {
            index.add(
                Document { key, text: &format!("{source}\n{text}"), ..Document::default() },
                &mut tokenizer,
            );
        }
        let dimensions =
            vectors.iter().map(Vector::dimensions).filter(|length| *length > 0).collect();
        (1..).zip(vectors).for_each(|(key, vector)| index.add_vector(key, vector));
        // No part of this index is stored, so none can be missing.
        drop(index.place_vectors());
        Self { passages, index, dimensions }
    }

    fn search(&self, query: &str, vector: Option<&Vector>, limit: usize) -> Option<Vec<Passage>> {
        let (indexes, rules) = (&[&self.index], Rules::default().dates(false));
        let list =
            rank::shortlist(indexes, &Query::new(query, indexes).ok()?, vector, rules, limit);
        let Ranking { best, reserved } = list.rank(indexes, limit.into()).ok()??;
        let best = rank::with_reserved(best, reserved, limit, |found| &found.details.key);
        Some(
            best.iter()
                .map(|found| self.passages[found.details.key as usize - 1].clone())
                .collect(),
        )
    }
}

#[async_trait]
impl Retriever for LocalRetriever {
    async fn index(&self, mut passages: Vec<Passage>) -> Result<(), BoxError> {
        if passages.len() > MAX_DOCUMENTS {
            return Err(
                format!("more than {MAX_DOCUMENTS} passages; split the knowledge base").into()
            );
        }
        // Ties go to the highest key, and should go to the passage that came first.
        passages.reverse();
        let _indexing = self.indexing.lock().await;
        Ok(self.replace(passages, None).await?)
    }

    async fn search(
        &self,
        query: &str,
        limit: usize,
        _: &Identity,
    ) -> Result<Vec<Passage>, BoxError> {
        let query = rank::clip(query).into_owned();
        let vector = match &self.embedder {
            Some(embedder) => embedding::query_vector(&**embedder, &query).await,
            None => None,
        };
        let corpus = match &vector {
            Some(vector) => self.corpus_for(vector.dimensions()).await?,
            None => self.corpus(),
        };
        Ok(blocking(move || corpus.search(&query, vector.as_ref(), limit).unwrap_or_default())
            .await?)
    }
}

impl fmt::Debug for LocalRetriever {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalRetriever")
            .field("embedder", &self.embedder)
            .field("passages", &self.corpus().passages.len())
            .finish_non_exhaustive()
    }
}
