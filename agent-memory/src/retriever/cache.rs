//! The vectors of passages, kept in a store for every process that shares it.
//!
//! Each is an entry whose id is a digest of the model and the text, and whose text is the vector in
//! Base64. They only save work, so a store that fails costs a warning and the embedding.

use std::collections::HashMap;
use std::sync::Arc;

use agent_core::error_chain;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};

use crate::index::Vector;
use crate::memories::content_id;
use crate::store::{Filter, Namespace, Store};
use crate::{Entry, Error};

/// A vector that is read at this age is written again, which marks it as in use.
const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);
/// One of this age belongs to a text or model that no process has loaded for two months.
const DROP_AFTER: SignedDuration = SignedDuration::from_hours(90 * 24);
/// How many of the oldest are looked at in one step.
const OLDEST: u32 = 128;
const MAX_ATTEMPTS: usize = 5;

pub(super) struct VectorCache {
    store: Arc<dyn Store>,
    namespace: Namespace,
}

impl VectorCache {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        // A tenant's part is empty or begins with "=", so these are no tenant's.
        let parts = ["knowledge", "", "passages", "", ""].map(str::to_owned);
        Self { store, namespace: Namespace::from_parts(parts) }
    }

    /// Those of `texts` that have a vector of this model.
    pub(super) async fn read<'a>(&self, model: &str, texts: &[&'a str]) -> Vec<(&'a str, Vector)> {
        let texts: HashMap<String, &str> =
            texts.iter().map(|text| (content_id(&(model, text)), *text)).collect();
        let entries =
            self.store.read(&self.namespace, Filter::Ids(texts.keys().cloned().collect()));
        let entries = entries.await.inspect_err(warn).unwrap_or_default();
        let decode = |entry: &Entry| {
            let bytes = BASE64_STANDARD.decode(&entry.text).ok()?;
            Some((*texts.get(&entry.id)?, Vector::from_bytes(&bytes)))
        };
        let aged = entries.iter().filter(|entry| age(entry) > RENEW_AFTER);
        self.write(model, &Vec::from_iter(aged.filter_map(decode))).await;
        entries.iter().filter_map(decode).collect()
    }

    pub(super) async fn write(&self, model: &str, vectors: &[(&str, Vector)]) {
        if vectors.is_empty() {
            return;
        }
        let entry = |(text, vector): &(&str, Vector)| {
            let encoded = BASE64_STANDARD.encode(vector.to_bytes());
            Entry::new(content_id(&(model, text)), encoded, Timestamp::now())
        };
        let entries = Vec::from_iter(vectors.iter().map(entry));
        for _ in 0..MAX_ATTEMPTS {
            match self.replace(&entries).await {
                Err(Error::Conflict) => {}
                Err(error) => return warn(&error),
                Ok(()) => return,
            }
        }
    }

    async fn replace(&self, entries: &[Entry]) -> Result<(), Error> {
        let ids = Filter::Ids(entries.iter().map(|entry| entry.id.clone()).collect());
        let replaced = self.store.read(&self.namespace, ids).await?;
        let remove = Vec::from_iter(replaced.iter().map(|entry| entry.version));
        self.store.commit(&self.namespace, &remove, entries).await.map(drop)
    }

    /// Call it after reading, which renews those that are in use.
    pub(super) async fn drop_unused(&self) {
        let drop_oldest = async || {
            let oldest = Filter::After { version: 0, limit: OLDEST };
            let oldest = self.store.read(&self.namespace, oldest).await?;
            let unused = oldest.iter().filter(|entry| age(entry) > DROP_AFTER);
            let unused = Vec::from_iter(unused.map(|entry| entry.version));
            if !unused.is_empty() {
                self.store.commit(&self.namespace, &unused, &[]).await?;
            }
            Ok::<_, Error>(unused.len())
        };
        // After a failure or a conflict, the next process goes on with it.
        while drop_oldest().await.is_ok_and(|dropped| dropped == OLDEST as usize) {}
    }
}

fn age(entry: &Entry) -> SignedDuration {
    Timestamp::now().duration_since(entry.at)
}

fn warn(error: &Error) {
    tracing::warn!(error = error_chain(error), "the vectors of passages cannot be kept");
}
