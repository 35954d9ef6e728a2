//! The files of a conversation that its model can pass to a delegate.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{History, Media, MediaKind};

/// How many of the latest files are on offer, and in how many of the latest messages they are
/// looked for.
const MAX_FILES: usize = 8;
const MAX_MESSAGES: usize = 32;

/// Files by name, the newest first.
#[derive(Clone, Default)]
pub(crate) struct Attachments(Arc<[(String, Media)]>);

impl Attachments {
    /// The files in the messages up to the one at this index.
    pub(crate) fn up_to(history: &History, last: usize) -> Self {
        let mut files: Vec<(String, Media)> = Vec::new();
        for (index, message) in history.iter().enumerate().take(last + 1).rev().take(MAX_MESSAGES) {
            for (number, media) in (1..).zip(message.content.media()).take(MAX_FILES - files.len())
            {
                let is_free = |name: &String| files.iter().all(|(taken, _)| taken != name);
                let kind = if media.kind == MediaKind::Image { "image" } else { "file" };
                let numbered =
                    || format!("{kind} {number} of message {}", history.position(index) + 1);
                let name = media.filename.clone().filter(is_free).unwrap_or_else(numbered);
                files.push((name, media.clone()));
            }
        }
        Self(files.into())
    }

    /// The schema of the `attachments` argument, or `None` if there are no files.
    pub(super) fn schema(&self) -> Option<Value> {
        let description =
            "The files that the agent needs. It gets no others. The newest is listed first.";
        let names = json!({"type": "string", "enum": self.names()});
        (!self.0.is_empty())
            .then(|| json!({"type": "array", "items": names, "description": description}))
    }

    pub(super) fn pick(&self, names: &Value) -> Result<Vec<Media>, String> {
        let names = match names {
            Value::Null => &[],
            Value::Array(names) => names.as_slice(),
            one => std::slice::from_ref(one),
        };
        let find = |name: &Value| {
            let found =
                self.0.iter().find(|(known, _)| name == known).map(|(_, media)| media.clone());
            found.ok_or_else(|| {
                format!("there is no attachment {name}; there are {:?}", self.names())
            })
        };
        names.iter().map(find).collect()
    }

    fn names(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }
}
