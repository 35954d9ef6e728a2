//! What is stored, as JSON with the version of its format.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Stored<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

pub(super) fn write(content: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string_pretty(&Stored { format: FORMAT, content })?)
}

pub(super) fn read<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    let damaged = |error| {
        io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged ({error}); delete it"))
    };
    match serde_json::from_slice(json).map_err(damaged)? {
        Header { format: FORMAT } => serde_json::from_slice(json).map_err(damaged),
        Header { format } => {
            Err(io::Error::other(format!("it has format {format}, from a newer version; upgrade")))
        }
    }
}
