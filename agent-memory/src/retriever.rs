//! The same ranking, for the passages of a knowledge base.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use agent_core::{BoxError, Embedder, Identity, Passage, Retriever};
use async_trait::async_trait;

use crate::embedding::{self, BATCH};
use crate::index::{Document, Index, MAX_DOCUMENTS, Vector};
use crate::text::Tokenizer;
use crate::{Error, Rules, blocking, lock, rank};

/// Searches passages in this process, by keywords and, with an embedder, by meaning.
///
/// Every identity sees every passage. A passage's source counts among its words.
#[derive(Default)]
pub struct LocalRetriever {
    embedder: Option<Arc<dyn Embedder>>,
    corpus: Mutex<Arc<Corpus>>,
}

/// The passage at position `n` has the key and the slot `n + 1`.
#[derive(Default)]
struct Corpus {
    passages: Vec<Passage>,
    index: Index,
}

impl LocalRetriever {
    /// One that needs no model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Searches by meaning as well.
    #[must_use]
    pub fn with_embedder(self, embedder: impl Embedder) -> Self {
        Self { embedder: Some(Arc::new(embedder)), corpus: Mutex::default() }
    }

    fn corpus(&self) -> Arc<Corpus> {
        Arc::clone(&lock(&self.corpus))
    }

    /// One vector for each passage. Only texts that were not indexed before are embedded.
    async fn vectors(
        &self,
        embedder: &dyn Embedder,
        passages: &[Passage],
    ) -> Result<Vec<Vector>, Error> {
        let old = self.corpus();
        let mut known: HashMap<&str, Vector> =
            texts(&old.passages).zip(old.index.vectors.iter().skip(1).cloned()).collect();
        let new: Vec<&str> = texts(passages)
            .filter(|text| !known.contains_key(text) && !text.trim().is_empty())
            .collect();
        for batch in new.chunks(BATCH) {
            let vectors = embedding::embed(embedder, batch).await?;
            known.extend(
                batch.iter().copied().zip(vectors.iter().map(|values| Vector::new(values))),
            );
        }
        Ok(texts(passages).map(|text| known.get(text).cloned().unwrap_or_default()).collect())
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
        (1..).zip(vectors).for_each(|(key, vector)| index.set_vector(key, vector));
        Self { passages, index }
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
        let vectors = match &self.embedder {
            Some(embedder) => self.vectors(&**embedder, &passages).await?,
            None => Vec::new(),
        };
        let corpus = blocking(move || Arc::new(Corpus::new(passages, vectors))).await?;
        *lock(&self.corpus) = corpus;
        Ok(())
    }

    async fn search(
        &self,
        query: &str,
        limit: usize,
        _: &Identity,
    ) -> Result<Vec<Passage>, BoxError> {
        let (corpus, query) = (self.corpus(), rank::clip(query).to_owned());
        let vector = match &self.embedder {
            Some(embedder) => embedding::query_vector(&**embedder, &query).await,
            None => None,
        };
        let work = move || {
            let ranked =
                rank::rank(&[&corpus.index], &query, vector.as_ref(), Rules::default(), limit);
            ranked.iter().map(|ranked| corpus.passages[ranked.key as usize - 1].clone()).collect()
        };
        Ok(blocking(work).await?)
    }
}

impl fmt::Debug for LocalRetriever {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalRetriever")
            .field("embedder", &self.embedder)
            .field("passages", &self.corpus().passages.len())
            .finish()
    }
}
