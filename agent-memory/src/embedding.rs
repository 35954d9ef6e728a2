//! Calls an embedder, and checks what comes back.

use std::time::Duration;

use agent_core::Embedder;

use crate::Error;
use crate::index::Vector;

pub(crate) const BATCH: usize = 64;
/// What of a long text is embedded. It fits the common models' inputs in any script.
const MAX_BYTES: usize = 8_000;
const TIMEOUT: Duration = Duration::from_secs(120);

/// One usable vector for each text.
pub(crate) async fn embed(embedder: &dyn Embedder, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
    let texts: Vec<&str> =
        texts.iter().map(|text| &text[..text.floor_char_boundary(MAX_BYTES)]).collect();
    let late = |_| Err(format!("it did not answer within {TIMEOUT:?}").into());
    let vectors = tokio::time::timeout(TIMEOUT, embedder.embed(&texts)).await;
    let vectors = vectors.unwrap_or_else(late).map_err(Error::Embedder)?;
    let usable =
        |vector: &Vec<f32>| !vector.is_empty() && vector.iter().all(|value| value.is_finite());
    if vectors.len() != texts.len() || !vectors.iter().all(usable) {
        return Err(Error::Embedder(
            "it did not give one vector of finite numbers for each text".into(),
        ));
    }
    Ok(vectors)
}

/// The length of this embedder's vectors. It also tells an embedder that is down from a bad text.
pub(crate) async fn dimensions(embedder: &dyn Embedder) -> Result<usize, Error> {
    Ok(embed(embedder, &["test"]).await?.concat().len())
}

/// `None` leaves a search to keywords, which is better than no search.
pub(crate) async fn query_vector(embedder: &dyn Embedder, query: &str) -> Option<Vector> {
    if !query.contains(char::is_alphanumeric) {
        return None;
    }
    let warn = |error: &Error| {
        tracing::warn!(error = agent_core::error_chain(error), "searching by keywords alone")
    };
    let vectors = embed(embedder, &[query]).await.inspect_err(warn).ok()?;
    vectors.first().map(|values| Vector::new(values))
}
