//! Converts a conversation that an earlier release stored.

use jiff::Timestamp;

use super::{Batch, ThreadError};
use crate::log::v1::Upgrade;
use crate::log::{Entry, Record, Snapshot, State, codec};

/// Converts one conversation's log in format version 1 into a batch for a new, empty thread.
///
/// Each item is one record as JSON text, with the time at which it was written. A pause stays a
/// pause. The batch's `agent` is empty if the log does not name it.
///
/// # Errors
///
/// Fails with [`ThreadError::Backend`] if a record is damaged.
pub fn upgrade(
    records: impl IntoIterator<Item = (Timestamp, String)>,
) -> Result<Batch, ThreadError> {
    let damaged = |error| {
        ThreadError::Backend(
            format!("a conversation in format version 1 is damaged: {error}").into(),
        )
    };
    let changes = records.into_iter().map(|(at, json)| Ok((at, serde_json::from_str(&json)?)));
    let changes = changes.collect::<serde_json::Result<Vec<_>>>().map_err(damaged)?;

    let (mut batch, mut state) = (Batch::default(), State::default());
    let records = Upgrade::of_changes(changes).map_err(damaged)?;
    let last = records.last().map(|record| record.at);
    for mut record in records {
        codec::encode(&mut record, &mut batch);
        state.apply(record);
        state.top.messages.clear();
    }
    if let Some(at) = last {
        let entry = Entry::Snapshot(Snapshot::of(&state));
        codec::encode(&mut Record { seq: state.seq + 1, at, turn: 0, depth: 0, entry }, &mut batch);
    }
    batch.progress = state.progress();
    batch.agent = state.agent.as_deref().unwrap_or_default().to_owned();
    Ok(batch)
}
