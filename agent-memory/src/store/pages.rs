//! Where a store keeps search indexes.

use std::ops::RangeInclusive;

use async_trait::async_trait;

use super::Namespace;
use crate::{Entry, Error};

/// Keeps each namespace's search index as numbered pages, which it never looks inside.
///
/// Erased words must not remain in an index. So a plain [`Store::commit`](super::Store::commit)
/// that removes any entry also deletes all the namespace's pages, and sets
/// [`Head::revision`](super::Head::revision) to 0. So does any commit that leaves it empty.
#[async_trait]
pub trait Pages: Send + Sync {
    /// The pages whose keys are in these ranges, in order of key. The ranges are in order too, and
    /// do not overlap.
    async fn read_pages(
        &self,
        namespace: &Namespace,
        keys: Vec<RangeInclusive<u64>>,
    ) -> Result<Vec<Page>, Error>;

    /// [`Store::commit`](super::Store::commit), with a change to the index in the same step.
    ///
    /// It also changes nothing and fails with [`Error::Conflict`] if the revision is not
    /// [`IndexChange::base`], or one of [`IndexChange::added`] is gone.
    async fn commit_indexed(
        &self,
        namespace: &Namespace,
        remove: &[u64],
        insert: &[Entry],
        change: IndexChange,
    ) -> Result<Vec<u64>, Error>;
}

/// A piece of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// Below 2⁶³.
    pub key: u64,
    /// Its bytes.
    pub data: Vec<u8>,
}

impl Page {
    /// A page as it was read.
    pub const fn new(key: u64, data: Vec<u8>) -> Self {
        Self { key, data }
    }
}

/// A change to a namespace's index.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct IndexChange {
    /// The revision that the change applies to, which is 0 if there is no index.
    pub base: u64,
    /// The revision from now on, below 2⁶³.
    pub revision: u64,
    /// The versions that it adds to the index, in order, with no entry skipped.
    pub added: Vec<u64>,
    /// The pages to write, each in place of any with its key. A page with no data deletes that key.
    pub pages: Vec<Page>,
}
