//! What can go wrong.

use agent_core::{BoxError, Faults, ThreadError};

/// Why memory could not do as asked. `place` names a database, and never holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another writer came first.
    #[error("the memory was changed by another writer; read it again and repeat the write")]
    Conflict,
    /// The input was refused, and none of it was stored.
    #[error(transparent)]
    Invalid(#[from] Faults),
    /// The database could not grow.
    #[error(
        "{place} could not be written, most likely because its disk is full; free some space and try again (earlier writes are safe)"
    )]
    DiskFull {
        /// The database.
        place: String,
        /// What it reported.
        source: BoxError,
    },
    /// The database could not be opened or reached, or did not answer in time.
    #[error("{place} is not available; {remedy}")]
    Unavailable {
        /// The database.
        place: String,
        /// What to check.
        remedy: &'static str,
        /// What it reported.
        source: BoxError,
    },
    /// The data is not in the format that this version reads.
    #[error(
        "{place} is not in this version's format; upgrade if a newer version wrote it, or choose another database"
    )]
    Format {
        /// The database.
        place: String,
    },
    /// An erasure removed its rows, but could not destroy every stray copy of their bytes.
    #[error(
        "the data is erased and nothing can read it, but stray copies may remain in {place}, which was too busy to be rewritten; erase again when it is not in use"
    )]
    CopiesRemain {
        /// The database.
        place: String,
    },
    /// The embedder failed.
    #[error("the embedder failed")]
    Embedder(#[source] BoxError),
    /// Any other failure of the store.
    #[error("the memory store failed")]
    Store(#[source] BoxError),
}

impl Error {
    /// Wraps the failure of a store of your own.
    pub fn store(source: impl Into<BoxError>) -> Self {
        Self::Store(source.into())
    }
}

impl From<Error> for ThreadError {
    fn from(error: Error) -> Self {
        match error {
            Error::Conflict => Self::Conflict,
            Error::Invalid(faults) => Self::Invalid(faults),
            other => Self::Backend(other.into()),
        }
    }
}
