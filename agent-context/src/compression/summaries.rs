//! Summaries as a history's notes keep them.

use std::collections::BTreeMap;

use agent_core::{Content, Message, Notes, Part, ProviderData, Role};
use serde::Deserialize;
use serde_json::json;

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
        let note = self.note(index);
        match (note.text.as_deref(), note.recall.get(self.agent)) {
            (Some(""), _) | (_, Some(None)) => Summary::None,
            (Some(text), Some(Some(recall))) => {
                in_place_of(message, text, recall).map_or(Summary::None, Summary::Ready)
            }
            (None, _) | (_, None) => Summary::Due,
        }
    }

    pub(super) fn note(&self, index: usize) -> Note {
        let note = self.notes.get(&key(index));
        note.and_then(|note| Note::deserialize(note).ok())
            .unwrap_or_default()
    }

    pub(super) fn save(&self, index: usize, note: &Note) {
        let note = json!({"text": note.text, "recall": note.recall});
        self.notes.set(&key(index), note);
    }
}

fn key(index: usize) -> String {
    format!("context.v1.summary.{index}")
}

fn chars(message: &Message) -> usize {
    message
        .content
        .texts()
        .map(|text| text.chars().count())
        .sum()
}

/// The message with a labelled summary for its text, unless that would be no shorter.
pub(super) fn in_place_of(original: &Message, summary: &str, recall: &str) -> Option<Message> {
    let length = chars(original);
    let label = format!("Summary of {length} characters. {recall}");
    let text = format!("[{}]\n{summary}", label.trim_end());
    (text.chars().count() < length).then(|| {
        let mut message = original.clone();
        let media: Vec<_> = original.content.media().cloned().map(Part::from).collect();
        message.content = if media.is_empty() {
            Content::Text(text)
        } else {
            Content::Parts([vec![Part::text(text)], media].concat())
        };
        // A provider ties reasoning to the words that it led to.
        if message.role == Role::Assistant {
            message.provider_data = ProviderData::default();
        }
        message
    })
}
