//! Gives stored memories their vectors. Their text is durable by then, so a failure loses nothing.

use agent_core::{Embedder, Faults, error_chain};
use serde::Serialize;

use super::Memories;
use crate::embedding::{self, BATCH};
use crate::index::Index;
use crate::store::{Filter, Kind, Namespace, READ_BATCH};
use crate::{Entry, Error, Selection};

/// What embedding did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Embedded {
    /// How many memories got a vector.
    pub embedded: usize,
    /// The ids of those that did not.
    pub failed: Vec<String>,
}

impl Memories {
    /// Embeds the selected memories that have no vector of this model, as after a failure or a
    /// change of model. Progress is saved as it is made, so it can be stopped and called again.
    ///
    /// Fails if there is no embedder, or if it is down.
    pub async fn embed_missing(&self, selection: &Selection) -> Result<Embedded, Error> {
        let embedder = self
            .embedder
            .as_ref()
            .ok_or_else(|| Faults::one("embedder", "is not set; call `with_embedder` first"))?;
        let dimensions = embedding::dimensions(&**embedder).await?;
        let mut total = Embedded::default();
        for namespace in self.namespaces(selection).await? {
            if namespace.kind() == Some(Kind::Log) {
                continue;
            }
            let Some(cached) = self.current_index(&namespace).await? else {
                continue;
            };
            let missing =
                self.without_vector(&namespace, &cached.read().await.index, dimensions).await?;
            for versions in missing.chunks(READ_BATCH as usize) {
                let mut entries =
                    self.store.read(&namespace, Filter::Versions(versions.to_vec())).await?;
                entries.retain(|entry| selection.has_entry(&namespace, entry));
                let Embedded { embedded, failed } = self.embed(&namespace, &entries).await;
                total.embedded += embedded;
                total.failed.extend(failed);
            }
        }
        Ok(total)
    }

    /// The versions of the entries that have no vector of this many dimensions.
    async fn without_vector(
        &self,
        namespace: &Namespace,
        index: &Index,
        dimensions: usize,
    ) -> Result<Vec<u64>, Error> {
        let lacks = |(slot, _): &(usize, u64)| {
            index.vectors.get(*slot).is_none_or(|vector| vector.dimensions() != dimensions)
        };
        loop {
            match index.keys() {
                Ok(keys) => {
                    return Ok(keys.into_iter().filter(lacks).map(|(_, key)| key).collect());
                }
                Err(missing) => self.fetch(namespace, index, &missing.0.concat()).await?,
            }
        }
    }

    pub(super) async fn embed(&self, namespace: &Namespace, entries: &[Entry]) -> Embedded {
        let mut result = Embedded::default();
        let Some(embedder) = self.embedder.as_deref() else {
            return result;
        };
        let entries: Vec<&Entry> =
            entries.iter().filter(|entry| !entry.text.trim().is_empty()).collect();
        let mut batches: Vec<&[&Entry]> = entries.chunks(BATCH).rev().collect();
        while let Some(batch) = batches.pop() {
            let Err(error) = self.embed_batch(embedder, namespace, batch).await else {
                result.embedded += batch.len();
                continue;
            };
            let texts_at_fault = matches!(error, Error::Embedder(_))
                && embedding::dimensions(embedder).await.is_ok();
            let given_up = match batch {
                [_] if texts_at_fault => batch.to_vec(),
                _ if texts_at_fault => {
                    batches.extend(batch.chunks(1).rev());
                    continue;
                }
                _ => {
                    [batch].into_iter().chain(batches.drain(..).rev()).flatten().copied().collect()
                }
            };
            tracing::warn!(error = error_chain(&error), "memories were stored without vectors");
            result.failed.extend(given_up.iter().map(|entry| entry.id.clone()));
        }
        result
    }

    async fn embed_batch(
        &self,
        embedder: &dyn Embedder,
        namespace: &Namespace,
        batch: &[&Entry],
    ) -> Result<(), Error> {
        let texts: Vec<&str> = batch.iter().map(|entry| &*entry.text).collect();
        let vectors = embedding::embed(embedder, &texts).await?;
        let vectors = batch.iter().map(|entry| entry.version).zip(vectors).collect();
        self.store.set_vectors(namespace, embedder.model(), vectors).await
    }
}
