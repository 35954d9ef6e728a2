#![cfg_attr(feature = "sqlite", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "sqlite"), doc = "Scoped long-term memory for subagents.")]

mod agent;
pub mod conformance;
mod embedding;
mod entry;
mod error;
mod index;
mod memories;
mod rank;
mod retriever;
mod scope;
pub mod store;
mod text;

pub use agent::{AgentMemory, MemorySettings};
pub use entry::{Entry, Hit, NewMemory};
pub use error::Error;
pub use jiff::Timestamp;
pub use memories::{Added, Conversation, Embedded, Erased, Export, ExportedMemory, Memories};
pub use rank::Rules;
pub use retriever::LocalRetriever;
pub use scope::{Scope, Selection, UnknownScope};

/// Runs work that would hold up the async runtime on a thread where it does not.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(Error::store)
}

/// This much text is hashed or parsed in well under a millisecond.
const QUICK_BYTES: usize = 64 << 10;

/// Quick work is done on the spot, since a change of thread would cost more.
async fn blocking_unless<T: Send + 'static>(
    quick: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    if quick { Ok(work()) } else { blocking(work).await }
}
