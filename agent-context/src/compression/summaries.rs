//! Stores summaries in a history's notes.

use std::collections::BTreeMap;
use std::hash::Hasher;

use agent_core::hash::StableHasher;
use agent_core::{Content, History, Message, Part, ProviderData, Role};
use serde::{Deserialize, Serialize};

/// One agent's view of the summaries in a history.
#[derive(Clone, Copy)]
pub(crate) struct Summaries<'a> {
    pub(crate) threshold: usize,
    pub(super) agent: &'a str,
    pub(super) history: &'a History,
}

/// Whether a message has a summary.
pub(crate) enum Summary {
    /// It needs none, or the one attempt failed.
    None,
    Due,
    Ready(Message),
}

/// What is known about the summary of one message. Agents share the text.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SummaryNote {
    /// The [`fingerprint`] of the text that was summarised.
    of: String,
    /// `None` until an attempt has been made, and empty if it failed.
    pub(super) text: Option<String>,
    /// For each agent that is shown the summary, how it gets the full text back. `None` if storing that failed.
    pub(super) recall: BTreeMap<String, Option<String>>,
    /// The conversation whose memory holds the full text. A fork has the note, but must store the text again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thread: Option<String>,
}

impl agent_core::Note for SummaryNote {
    const KEY: &'static str = "context.v1.summary";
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
    pub(super) fn note(&self, index: usize, message: &Message) -> SummaryNote {
        let of = fingerprint(message);
        let note = self.history.notes().read_at::<SummaryNote>(self.history.position(index));
        let mut note = note
            .filter(|note| note.of == of)
            .unwrap_or_else(|| SummaryNote { of, ..SummaryNote::default() });
        if note.thread.as_deref() != self.history.thread() {
            (note.recall, note.thread) =
                (BTreeMap::new(), self.history.thread().map(str::to_owned));
        }
        note
    }

    pub(super) fn save(&self, index: usize, note: &SummaryNote) {
        self.history.notes().write_at(self.history.position(index), note);
    }
}

fn fingerprint(message: &Message) -> String {
    let mut hasher = StableHasher::default();
    message.content.texts().for_each(|text| hasher.write(text.as_bytes()));
    format!("{:016x}", hasher.finish())
}

fn chars(message: &Message) -> usize {
    message.content.texts().map(|text| text.chars().count()).sum()
}

/// The message with its text replaced by a labelled summary, or `None` if that would be no shorter.
pub(super) fn in_place_of(original: &Message, summary: &str, recall: &str) -> Option<Message> {
    let length = chars(original);
    let label = format!("Summary of {length} characters. {recall}");
    let text = format!("[{}]\n{summary}", label.trim_end());
    (text.chars().count() < length).then(|| {
        let mut message = original.clone();
        // A provider ties reasoning to the words that it led to.
        let is_reply = message.role == Role::Assistant;
        if is_reply {
            message.provider_data = ProviderData::default();
        }
        let stays = |part: &&Part| match part {
            Part::Text { .. } => false,
            Part::Opaque(_) => !is_reply,
            _ => true,
        };
        let attachments: Vec<_> = original.content.parts().iter().filter(stays).cloned().collect();
        message.content = match attachments.is_empty() {
            true => Content::Text(text),
            false => Content::Parts([vec![Part::text(text)], attachments].concat()),
        };
        message
    })
}
