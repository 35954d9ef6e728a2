//! The messages, tasks and updates of the A2A protocol.
//!
//! Each type reads both A2A 1.0 and 0.3, ignores fields that it does not know, and serialises as 1.0.

mod legacy;
mod message;
mod query;
pub(crate) mod rpc;
mod task;
mod update;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(crate) use legacy::{Versioned, compact};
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

/// Reads a count, which ProtoJSON may write as a number or in quotes.
pub(crate) fn count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    let number = match Value::deserialize(from)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.parse().ok(),
        other => other.as_f64(),
    };
    let whole = number.filter(|it| it.fract() == 0.0 && (0.0..=f64::from(i32::MAX)).contains(it));
    whole
        .map(|whole| Some(whole as usize))
        .ok_or_else(|| D::Error::custom("expected a whole number from 0"))
}

/// An enum's values in the order of their numbers, each with its name in 1.0, its name in 0.3 and any aliases.
type Names<T> = &'static [(T, &'static [&'static str])];

fn name_of<T: PartialEq>(value: T, values: Names<T>, version: Version) -> &'static str {
    let found = values.iter().find(|(known, _)| *known == value);
    found.map_or("", |(_, names)| names[usize::from(version != Version::V1)])
}

/// Reads an enum by any of its names, or by its number. A value that is newer than this crate reads as the default.
fn enumeration<'de, D: Deserializer<'de>, T: Copy + Default>(
    from: D,
    values: Names<T>,
) -> Result<T, D::Error> {
    let found = match Value::deserialize(from)? {
        Value::String(name) => values.iter().find(|(_, names)| names.contains(&name.as_str())),
        Value::Number(number) => {
            number.as_u64().and_then(|it| values.get(usize::try_from(it).ok()?))
        }
        Value::Null => None,
        _ => return Err(D::Error::custom("expected the name or the number of an enum's value")),
    };
    Ok(found.map(|(value, _)| *value).unwrap_or_default())
}

macro_rules! serde_by_name {
    ($type:ty, $names:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(super::name_of(*self, $names, super::Version::V1))
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                super::enumeration(from, $names)
            }
        }
    };
}
use serde_by_name;

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned()
}
