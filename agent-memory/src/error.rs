//! The crate's error type.

use agent_core::store::ThreadError;
use agent_core::{BoxError, Faults, ThreadKey};

/// An error from a memory operation. `place` names a database, and never holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another writer changed the memory first.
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
    /// A conversation that an earlier release stored could not be converted. It is left as it was.
    #[error(
        "the conversation {:?} of agent {:?} (tenant {:?}, user {:?}) could not be upgraded; repair it, or erase it with the release that wrote it",
        key.thread, key.root, key.identity.tenant().unwrap_or_default(), key.identity.user().unwrap_or_default()
    )]
    Upgrade {
        /// Which conversation.
        key: Box<ThreadKey>,
        /// What is wrong with it.
        source: BoxError,
    },
    /// An erasure removed its rows, but could not destroy every stray copy of their bytes.
    #[error(
        "the data is erased and nothing can read it, but stray copies may remain in {place}, which was too busy; erase again when it is not in use"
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

    /// Whether a retry may succeed. A lost connection is transient, and a wrong password is not.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { source, .. } if !source.is::<Lasting>())
    }

    /// A database that stays unavailable until someone applies the remedy.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn lasting(
        place: String,
        remedy: &'static str,
        source: impl Into<BoxError>,
    ) -> Self {
        Self::Unavailable { place, remedy, source: Box::new(Lasting(source.into())) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Lasting(BoxError);

impl From<Error> for ThreadError {
    fn from(error: Error) -> Self {
        match error {
            Error::Conflict => Self::Conflict,
            Error::Invalid(faults) => Self::Invalid(faults),
            _ if error.is_transient() => Self::Unavailable(error.into()),
            _ => Self::Backend(error.into()),
        }
    }
}

impl From<ThreadError> for Error {
    fn from(error: ThreadError) -> Self {
        match error {
            ThreadError::Conflict => Self::Conflict,
            ThreadError::Invalid(faults) => Self::Invalid(faults),
            ThreadError::Unavailable(source) => source.downcast().map_or_else(
                |source| Self::Unavailable {
                    place: "the store of conversations".to_owned(),
                    remedy: "try again",
                    source,
                },
                |ours| *ours,
            ),
            ThreadError::Backend(source) => {
                source.downcast().map_or_else(Self::Store, |ours| *ours)
            }
            other => Self::store(other),
        }
    }
}
