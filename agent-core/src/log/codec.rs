//! Converts records to a store's rows and back. Files are stored separately, as attachments.

use std::collections::HashMap;

use jiff::fmt::temporal::DateTimePrinter;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Entry, FORMAT, Record, Verdict, wrong_format};
use crate::store::{Attachment, Batch, Row, ThreadError, ThreadStore};
use crate::{Content, Identity, Media, Part};

/// The prefix of the address of a file that a store keeps.
const SCHEME: &str = "attachment:";
/// Most records fit in this many bytes, and most batches in this many rows.
const USUAL_BYTES: usize = 400;
const USUAL_ROWS: usize = 8;

#[derive(Deserialize)]
struct Envelope<R> {
    format: u32,
    record: R,
}

/// Adds a record to a batch. Its files are swapped for addresses while it is serialised, and then
/// put back.
pub(crate) fn encode(record: &mut Record, batch: &mut Batch) {
    let mut files = Vec::new();
    for (index, media) in record.entry.media_mut().into_iter().enumerate() {
        if media.inline().is_some() {
            let id = crate::hash::sha256_hex(&media.url);
            let data = std::mem::replace(&mut media.url, format!("{SCHEME}{id}"));
            files.push((index, Attachment { id, data }));
        }
    }
    let position = match record.entry {
        Entry::Message { position, .. } | Entry::Note { position: Some(position), .. } => {
            (record.depth == 0).then_some(position as u64)
        }
        _ => None,
    };
    let is_snapshot = matches!(record.entry, Entry::Snapshot(_));
    let (body, attachments) = (to_json(record), Vec::new());
    let mut row = Row { seq: record.seq, position, is_snapshot, attachments, body };

    let mut media = record.entry.media_mut();
    for (index, file) in files {
        media[index].url.clone_from(&file.data);
        if !row.attachments.contains(&file.id) {
            row.attachments.push(file.id.clone());
        }
        if !batch.attachments.iter().any(|known| known.id == file.id) {
            batch.attachments.push(file);
        }
    }
    batch.rows.reserve(USUAL_ROWS.saturating_sub(batch.rows.len()));
    batch.rows.push(row);
}

/// Writes a record in its [`Envelope`]. Most of a small record is the frame around its entry, which
/// serde would search for characters to escape.
fn to_json(Record { seq, at, turn, depth, entry }: &Record) -> String {
    fn put(json: &mut Vec<u8>, before: &[u8], value: impl Serialize) {
        json.extend_from_slice(before);
        // Nothing in a record can fail to serialise: every key is text or a number.
        _ = serde_json::to_writer(json, &value);
    }
    let mut json = Vec::with_capacity(USUAL_BYTES);
    put(&mut json, br#"{"format":"#, FORMAT);
    put(&mut json, br#","record":{"seq":"#, seq);
    json.extend_from_slice(br#","at":""#);
    _ = DateTimePrinter::new().print_timestamp(at, &mut json);
    put(&mut json, br#"","turn":"#, turn);
    put(&mut json, br#","depth":"#, depth);
    put(&mut json, br#","entry":"#, entry);
    json.extend_from_slice(b"}}");
    String::from_utf8(json).unwrap_or_default()
}

/// Decodes a row. The record has addresses in place of its files.
pub(crate) fn decode(row: &Row) -> Result<Record, ThreadError> {
    let format = || serde_json::from_str::<Envelope<IgnoredAny>>(&row.body).map(|it| it.format);
    let fault = match serde_json::from_str(&row.body) {
        Ok(Envelope { format: FORMAT, record }) => return Ok(record),
        Ok(Envelope { format, .. }) => wrong_format(format),
        Err(error) => match format() {
            Ok(format) if format != FORMAT => wrong_format(format),
            _ => format!("record {} is damaged: {error}", row.seq),
        },
    };
    Err(ThreadError::Backend(fault.into()))
}

/// Puts the files that these rows refer to into their records.
pub(crate) async fn attach(
    store: &(impl ThreadStore + ?Sized),
    identity: &Identity,
    records: Vec<(&mut Record, &Row)>,
) -> Result<(), ThreadError> {
    let mut ids: Vec<String> =
        records.iter().flat_map(|(_, row)| &row.attachments).cloned().collect();
    if ids.is_empty() {
        return Ok(());
    }
    ids.sort_unstable();
    ids.dedup();
    let files = store.attachments(identity, &ids).await?;
    let files: HashMap<_, _> = files.into_iter().map(|file| (file.id, file.data)).collect();
    for (record, row) in records {
        for media in record.entry.media_mut() {
            // An address that a user made up is not among the row's, and stays as it is.
            if let Some(id) = row.attachments.iter().find(|id| attachment_id(media) == Some(id)) {
                media.url.clone_from(files.get(id).ok_or(ThreadError::NotFound)?);
            }
        }
    }
    Ok(())
}

pub(crate) fn attachment_id(media: &Media) -> Option<&str> {
    media.url.strip_prefix(SCHEME)
}

impl Entry {
    fn media_mut(&mut self) -> Vec<&mut Media> {
        let content = match self {
            Self::Message { message, .. } | Self::Queued { message } => &mut message.content,
            Self::Submitted(submission) => &mut submission.message.content,
            Self::Decision { verdict: Verdict::Answered(it) | Verdict::Supplied(it), .. } => it,
            Self::Answer { output } => return output.media.iter_mut().collect(),
            _ => return Vec::new(),
        };
        let Content::Parts(parts) = content else { return Vec::new() };
        let media =
            parts.iter_mut().map(|part| if let Part::Media(it) = part { Some(it) } else { None });
        media.flatten().collect()
    }
}
