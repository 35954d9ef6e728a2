//! Converts a caller's message to and from the form in which the log keeps it.
//!
//! The run's own message is authoritative, since middleware has checked it. Fields that only A2A has are stored beside it.

use agent_core::tasks::{Submission, TaskOwner};
use serde::{Deserialize, Serialize};

use crate::parts;
use crate::protocol::{Content, Message, Metadata, Part, Sender};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    reference_task_ids: Vec<String>,
    extensions: Vec<String>,
    metadata: Metadata,
}

/// The message must have its `task_id`.
pub(super) fn pack(message: &Message, owner: TaskOwner, answers: Option<u64>) -> Submission {
    let input = agent_core::Message::user(parts::to_output([message.parts.as_slice()], "\n"));
    let task = message.task_id.clone().unwrap_or_default();
    let mut submission = Submission::new(task, owner, message.message_id.clone(), input);
    let details = Details {
        reference_task_ids: message.reference_task_ids.clone(),
        extensions: message.extensions.clone(),
        metadata: message.metadata.clone(),
    };
    submission.answers = answers;
    if details != Details::default() {
        submission.details = serde_json::to_string(&details).ok();
    }
    if !matches!(&message.parts[..], [only] if is_bare_text(only)) {
        let parts: Vec<_> = message.parts.iter().map(without_media).collect();
        submission.original = serde_json::to_string(&parts).ok();
    }
    submission
}

pub(super) fn unpack(submission: Submission, context_id: &str) -> Message {
    let Submission { task, id, message, details, original, .. } = submission;
    let Details { reference_task_ids, extensions, metadata } =
        details.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let parts = original.and_then(|json| with_media(&json, &message.content));
    Message {
        message_id: id,
        role: Sender::User,
        parts: parts.unwrap_or_else(|| parts::from_content(&message.content)),
        task_id: Some(task),
        context_id: Some(context_id.to_owned()),
        reference_task_ids,
        extensions,
        metadata,
    }
}

fn is_bare_text(Part { content, filename, media_type, metadata }: &Part) -> bool {
    matches!(content, Content::Text(_))
        && filename.is_none()
        && media_type.is_none()
        && metadata.is_empty()
}

/// Whether the run's message has this part's bytes.
fn is_media(part: &Part) -> bool {
    matches!(part.content, Content::Bytes(_))
        && !part.media_type.as_deref().is_some_and(parts::is_text)
}

fn without_media(part: &Part) -> Part {
    let content = if is_media(part) { Content::Bytes(Vec::new()) } else { part.content.clone() };
    let (filename, media_type) = (part.filename.clone(), part.media_type.clone());
    Part { content, filename, media_type, metadata: part.metadata.clone() }
}

fn with_media(json: &str, content: &agent_core::Content) -> Option<Vec<Part>> {
    let mut parts: Vec<Part> = serde_json::from_str(json).ok()?;
    let mut files = content.media().filter(|media| media.inline().is_some());
    for part in parts.iter_mut().filter(|part| is_media(part)) {
        part.content = parts::from_media(files.next()?).content;
    }
    Some(parts)
}
