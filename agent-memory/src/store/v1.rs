//! Conversations as version 1 kept them: as entries, in a namespace of the kind `log`.

use agent_core::store::{Batch, upgrade};
use agent_core::{BoxError, ThreadKey};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Error;

/// The id of the entry whose time is the end of the lease.
const LEASE: &str = "lease";

#[derive(Deserialize)]
struct Envelope<'a> {
    format: u32,
    #[serde(borrow)]
    record: &'a RawValue,
}

/// A conversation, ready to be written as a thread. Times are in microseconds.
#[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), expect(dead_code))]
pub(crate) struct Log {
    pub(crate) batch: Batch,
    pub(crate) updated: i64,
    /// A run of version 1 can store nothing more, but its tool may be at work until this time.
    pub(crate) lease_end: i64,
}

impl Log {
    /// Takes the id, time and text of each entry, in order. It gives `None` if there is only a lease.
    pub(crate) fn convert(
        key: &ThreadKey,
        entries: Vec<(String, i64, String)>,
    ) -> Result<Option<Self>, Error> {
        let (lease, records): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(id, ..)| id == LEASE);
        let Some(updated) = records.iter().map(|(_, at, _)| *at).max() else { return Ok(None) };
        let mut batch = batch(records)
            .map_err(|source| Error::Upgrade { key: Box::new(key.clone()), source })?;
        if batch.agent.is_empty() {
            batch.agent.clone_from(&key.root);
        }
        batch.release = true;
        Ok(Some(Self { batch, updated, lease_end: lease.first().map_or(0, |(_, at, _)| *at) }))
    }
}

fn batch(entries: Vec<(String, i64, String)>) -> Result<Batch, BoxError> {
    let mut records = Vec::with_capacity(entries.len());
    for (_, at, text) in entries {
        let Envelope { format, record } = serde_json::from_str(&text)?;
        if format != 1 {
            return Err(format!("a record has the unknown format {format}").into());
        }
        records.push((Timestamp::from_microsecond(at)?, record.get().to_owned()));
    }
    Ok(upgrade(records)?)
}
