//! Summaries as a history's notes keep them.

use std::collections::BTreeMap;

use agent_core::{Message, Notes, Part, ProviderData, Role};
use serde::Deserialize;
use serde_json::json;

use crate::attachments::{attachments, with_attachments};

/// One agent's view of the summaries in a history.
#[derive(Clone, Copy)]
pub(crate) struct Summaries<'a> {
    pub(crate) threshold: usize,
    pub(super) agent: &'a str,
    pub(super) notes: &'a Notes,
}

/// Whether a message has a summary.
pub(crate) enum Summary {
    /// It needs none, or the one attempt failed.
    None,
    Due,
    Ready(Message),
}

/// What is known about the summary of one message. Agents share the text.
#[derive(Default, Deserialize)]
pub(super) struct Note {
    /// The [`fingerprint`] of the text that was summarised.
    of: String,
    /// `None` until an attempt has been made, and empty if it failed.
    pub(super) text: Option<String>,
    /// For each agent that is shown the summary, how it gets the full text back. `None` if storing that failed.
    pub(super) recall: BTreeMap<String, Option<String>>,
}

impl Summaries<'_> {
    /// The summary of a tool result or of another agent's message.
    pub(crate) fn of(&self, index: usize, message: &Message) -> Summary {
        // Bytes are quicker to count, and never fewer.
        let bytes: usize = message.content.texts().map(str::len).sum();
        if message.protected || bytes <= self.threshold || chars(message) <= self.threshold {
            return Summary::None;
        }
        let note = self.note(index, message);
        match (note.text.as_deref(), note.recall.get(self.agent)) {
            (Some(""), _) | (_, Some(None)) => Summary::None,
            (Some(text), Some(Some(recall))) => {
                in_place_of(message, text, recall).map_or(Summary::None, Summary::Ready)
            }
            (None, _) | (_, None) => Summary::Due,
        }
    }

    /// In a saved history that was edited, the note at a position may be about another text. It is ignored.
    pub(super) fn note(&self, index: usize, message: &Message) -> Note {
        let of = fingerprint(message);
        let note = self.notes.get(&key(index));
        let note = note.and_then(|note| Note::deserialize(note).ok());
        note.filter(|note| note.of == of).unwrap_or_else(|| Note { of, ..Note::default() })
    }

    pub(super) fn save(&self, index: usize, note: &Note) {
        let note = json!({"of": note.of, "text": note.text, "recall": note.recall});
        self.notes.set(&key(index), note);
    }
}

fn key(index: usize) -> String {
    format!("context.v1.summary.{index}")
}

/// The text's 64-bit FNV-1a hash. Unlike the standard library's, it is the same in every build.
fn fingerprint(message: &Message) -> String {
    let bytes = message.content.texts().flat_map(str::bytes);
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("{hash:016x}")
}

fn chars(message: &Message) -> usize {
    message.content.texts().map(|text| text.chars().count()).sum()
}

/// The message with a labelled summary for its text, unless that would be no shorter.
pub(super) fn in_place_of(original: &Message, summary: &str, recall: &str) -> Option<Message> {
    let length = chars(original);
    let label = format!("Summary of {length} characters. {recall}");
    let text = format!("[{}]\n{summary}", label.trim_end());
    (text.chars().count() < length).then(|| {
        let mut message = original.clone();
        let attachments = attachments(&original.content);
        if message.role == Role::Assistant {
            // A provider ties reasoning to the words that it led to.
            message.provider_data = ProviderData::default();
            let media = attachments.filter(|part| !matches!(part, Part::Opaque(_)));
            message.content = with_attachments(text, media);
        } else {
            message.content = with_attachments(text, attachments);
        }
        message
    })
}
