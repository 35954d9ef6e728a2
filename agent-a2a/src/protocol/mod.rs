//! What travels between A2A agents.
//!
//! Each type reads both A2A 1.0 and 0.3, ignores fields that it does not know, and serialises as 1.0.

mod legacy;
mod message;
mod query;
pub(crate) mod rpc;
mod task;
mod update;

use serde::{Deserialize, Deserializer};

pub(crate) use legacy::Wire;
pub use message::{Content, Message, Metadata, Part, Sender};
pub use query::{TaskPage, TaskQuery};
pub use rpc::{ErrorCode, RpcError, Version};
pub use task::{Artifact, Task, TaskState, TaskStatus};
pub use update::{ArtifactUpdate, Reply, StatusUpdate, Update};

/// Reads `null` as the default, as ProtoJSON asks.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Reads an empty string as absent: Protocol Buffers do not tell the two apart.
fn non_empty<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.filter(|text| !text.is_empty()))
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned()
}
