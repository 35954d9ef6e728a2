//! Writes values as A2A 0.3. Reading needs nothing here: the types take both versions.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Artifact, Content, Message, Part, Sender, Task, TaskStatus, Update, Version};

/// Serialises a value in the given version.
pub(crate) struct Versioned<'a, T>(pub(crate) Version, pub(crate) &'a T);

impl<T: Serialize + Legacy> Serialize for Versioned<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Version::V1 => self.1.serialize(to),
            Version::V03 | Version::V02 => self.1.legacy().serialize(to),
        }
    }
}

pub(crate) trait Legacy {
    fn legacy(&self) -> Value;
}

impl<T: Legacy> Legacy for Vec<T> {
    fn legacy(&self) -> Value {
        self.iter().map(T::legacy).collect()
    }
}

/// An object without its null and empty members, but for those that 0.3 requires.
pub(crate) fn compact(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|key, value| match value {
            Value::Null => false,
            Value::Array(items) => !items.is_empty() || key == "parts",
            Value::Object(inner) => !inner.is_empty() || key == "data",
            _ => true,
        });
    }
    object
}

impl Legacy for Part {
    fn legacy(&self) -> Value {
        let file = |key: &str, content: &str| {
            let file =
                compact(json!({key: content, "name": self.filename, "mimeType": self.media_type}));
            ("file", file)
        };
        let (kind, content) = match &self.content {
            Content::Text(text) => ("text", json!(text)),
            Content::Bytes(bytes) => file("bytes", &STANDARD.encode(bytes)),
            Content::Url(url) => file("uri", url),
            Content::Data(data) if data.is_object() => ("data", data.clone()),
            // 0.3 has only objects.
            Content::Data(data) => ("data", json!({"value": data})),
            Content::Unknown => ("text", json!("")),
        };
        compact(json!({"kind": kind, kind: content, "metadata": self.metadata}))
    }
}

impl Legacy for Message {
    fn legacy(&self) -> Value {
        compact(json!({
            "kind": "message",
            "messageId": self.message_id,
            "role": if self.role == Sender::Agent { "agent" } else { "user" },
            "parts": self.parts.legacy(),
            "taskId": self.task_id,
            "contextId": self.context_id,
            "referenceTaskIds": self.reference_task_ids,
            "extensions": self.extensions,
            "metadata": self.metadata,
        }))
    }
}

impl Legacy for Artifact {
    fn legacy(&self) -> Value {
        compact(json!({
            "artifactId": self.artifact_id,
            "name": self.name,
            "description": self.description,
            "parts": self.parts.legacy(),
            "metadata": self.metadata,
        }))
    }
}

impl Legacy for TaskStatus {
    fn legacy(&self) -> Value {
        compact(json!({
            "state": self.state.legacy_name(),
            "message": self.message.as_ref().map(Message::legacy),
            "timestamp": self.timestamp,
        }))
    }
}

impl Legacy for Task {
    fn legacy(&self) -> Value {
        compact(json!({
            "kind": "task",
            "id": self.id,
            "contextId": self.context_id,
            "status": self.status.legacy(),
            "artifacts": self.artifacts.legacy(),
            "history": self.history.legacy(),
            "metadata": self.metadata,
        }))
    }
}

impl Legacy for Update {
    fn legacy(&self) -> Value {
        match self {
            Self::Task(task) => task.legacy(),
            Self::Message(message) => message.legacy(),
            Self::Status(update) => json!({
                "kind": "status-update",
                "taskId": update.task_id,
                "contextId": update.context_id,
                "status": update.status.legacy(),
                "final": update.status.state.has_stopped(),
            }),
            Self::Artifact(update) => json!({
                "kind": "artifact-update",
                "taskId": update.task_id,
                "contextId": update.context_id,
                "artifact": update.artifact.legacy(),
                "append": update.append,
                "lastChunk": update.last_chunk,
            }),
        }
    }
}
