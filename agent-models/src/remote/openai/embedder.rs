//! Vectors from OpenAI's embeddings API.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use agent_core::{BoxError, Embedder, ModelRequest, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::remote::endpoint::{Endpoint, Reader};
use crate::remote::failure::Failure;
use crate::remote::reply::Progress;
use crate::remote::{ModelBuilder, ModelSettings, Provider};

/// Small enough for most servers' batch limits, and for OpenAI's tokens a request.
const BATCH: usize = 32;

/// An embedding model behind an OpenAI-compatible API. Its errors are
/// [`ModelError`](agent_core::ModelError)s.
///
/// ```
/// let embedder = agent_models::RemoteEmbedder::openai("nomic-embed-text")
///     .base_url("http://127.0.0.1:11434/v1")
///     .build()?;
/// # Ok::<(), agent_core::Faults>(())
/// ```
#[derive(Clone)]
pub struct RemoteEmbedder {
    endpoint: Arc<Endpoint>,
    name: Arc<str>,
    /// The most texts in one request. It shrinks to what the server accepts.
    batch: Arc<AtomicUsize>,
}

impl RemoteEmbedder {
    /// Starts building an embedder of this provider, which gives the base URL and the variable that the key
    /// is read from.
    pub fn builder(provider: Provider, model: impl Into<String>) -> ModelBuilder<Self> {
        ModelSettings::new(provider, model).into()
    }

    /// Starts an embedder. Without a [`base_url`](ModelBuilder::base_url) it is OpenAI's own,
    /// and the key is read from `OPENAI_API_KEY`.
    pub fn openai(model: impl Into<String>) -> ModelBuilder<Self> {
        Self::builder(Provider::OpenAi, model)
    }

    pub(in crate::remote) fn new(endpoint: Endpoint) -> Self {
        let settings = &endpoint.settings;
        let name = match settings.extra_body.get("dimensions") {
            Some(dimensions) => format!("{}@{dimensions}", settings.model),
            None => settings.model.clone(),
        };
        Self { name: name.into(), endpoint: Arc::new(endpoint), batch: Arc::new(BATCH.into()) }
    }

    async fn embed_batch(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure> {
        let endpoint = &*self.endpoint;
        // OpenAI refuses a whole batch for one empty text.
        let input = texts.iter().map(|&text| if text.is_empty() { " " } else { text });
        let body = endpoint.body(json!({ "input": Value::from_iter(input) }));
        let mut unwatched = Progress::new(&ModelRequest::new(&[]), None, None);
        let request = endpoint.post("/embeddings", &body);
        match endpoint.exchange::<Embeddings>(&request, &mut unwatched).await? {
            vectors if vectors.len() == texts.len() => Ok(vectors),
            _ => Err(Failure::malformed("it has not one vector for each text")),
        }
    }

    async fn embed_all(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure> {
        let mut vectors = Vec::with_capacity(texts.len());
        let mut most = self.batch.load(Relaxed);
        while let Some(batch) = texts[vectors.len()..].chunks(most).next() {
            match self.embed_batch(batch).await {
                Ok(embedded) => vectors.extend(embedded),
                // Servers word their limits in too many ways, so a smaller batch is simply tried.
                Err(failure) if batch.len() > 1 && failure.may_be_about_size() => {
                    most = batch.len().div_ceil(2);
                }
                Err(failure) => return Err(failure),
            }
        }
        // Only now is it known that the batch was at fault, and not one of its texts.
        self.batch.fetch_min(most, Relaxed);

        let size = vectors.first().map_or(1, Vec::len);
        let is_sound = |v: &Vec<f32>| v.len() == size && v.iter().all(|x| x.is_finite());
        if size == 0 || !vectors.iter().all(is_sound) {
            return Err(Failure::malformed("its vectors are empty, unequal or not finite"));
        }
        Ok(vectors)
    }
}

#[async_trait]
impl Embedder for RemoteEmbedder {
    fn model(&self) -> &str {
        &self.name
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BoxError> {
        let vectors = self.embed_all(texts).await;
        Ok(vectors.map_err(|failure| self.endpoint.error(failure))?)
    }
}

impl fmt::Debug for RemoteEmbedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteEmbedder").field(&self.name).finish()
    }
}

#[derive(Default, Deserialize)]
struct Embeddings {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    /// Gemini leaves out an index of zero.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Reader for Embeddings {
    type Reply = Vec<Vec<f32>>;

    fn read_body(&mut self, body: Value, _: &mut Progress<'_>) -> Result<(), Failure> {
        *self = Self::deserialize(body).map_err(|error| Failure::malformed(&error.to_string()))?;
        Ok(())
    }

    fn finish(mut self, _: &mut Progress<'_>) -> Result<Self::Reply, Failure> {
        self.data.sort_by_key(|item| item.index);
        Ok(self.data.into_iter().map(|item| item.embedding).collect())
    }
}
