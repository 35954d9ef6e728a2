//! Searching documents, and turning text into vectors.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{BoxError, Identity};

/// A piece of a document.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Passage {
    /// The document that it came from, such as a relative path.
    pub source: String,
    /// The passage itself.
    pub text: String,
}

impl Passage {
    /// A passage of the named document.
    pub fn new(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { source: source.into(), text: text.into() }
    }
}

/// The search behind a knowledge base.
#[async_trait]
pub trait Retriever: Send + Sync + 'static {
    /// Atomically replaces the whole index with these passages.
    async fn index(&self, passages: Vec<Passage>) -> Result<(), BoxError>;

    /// Returns up to `limit` passages, best first. Use `identity` to enforce access rights.
    async fn search(
        &self,
        query: &str,
        limit: usize,
        identity: &Identity,
    ) -> Result<Vec<Passage>, BoxError>;
}

#[async_trait]
impl<R: Retriever + ?Sized> Retriever for Arc<R> {
    async fn index(&self, passages: Vec<Passage>) -> Result<(), BoxError> {
        (**self).index(passages).await
    }

    async fn search(
        &self,
        query: &str,
        limit: usize,
        identity: &Identity,
    ) -> Result<Vec<Passage>, BoxError> {
        (**self).search(query, limit, identity).await
    }
}

impl fmt::Debug for dyn Retriever {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Retriever")
    }
}

/// Converts text to embedding vectors, for semantic search.
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// Names the model. Vectors of different models are never compared.
    fn model(&self) -> &str;

    /// Returns one vector for each text, in order.
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BoxError>;
}

#[async_trait]
impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn model(&self) -> &str {
        (**self).model()
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BoxError> {
        (**self).embed(texts).await
    }
}

impl fmt::Debug for dyn Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Embedder").field(&self.model()).finish()
    }
}
