//! A conversation as OpenAI's `messages`.

use agent_core::{Content, Media, MediaKind, Message, MessageRef, Part, ProviderData};
use serde_json::{Value, json};

use super::reader::THINKING_PARTS;
use crate::remote::Dialect;
use crate::remote::conversation::{Call, Conversation, Entry, identifier};
use crate::remote::media::{IMAGE_TYPES, PDF, readable_parts, user_parts};

/// Google's documented stand-in, for calls that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn write(messages: &[MessageRef<'_>], dialect: Dialect, data_key: &str) -> Vec<Value> {
    let conversation = Conversation::new(messages, |id| match dialect {
        Dialect::Mistral => id.len() == 9 && id.bytes().all(|b| b.is_ascii_alphanumeric()),
        Dialect::OpenAi => id.len() <= 40,
        _ => true,
    });
    let mut writer = Writer {
        dialect,
        data_key,
        written: Vec::new(),
    };
    // Some chat templates refuse a system message anywhere but first.
    if !conversation.system.is_empty() {
        let system = conversation.system.join("\n\n");
        writer
            .written
            .push(json!({ "role": "system", "content": system }));
    }
    for entry in &conversation.entries {
        match entry {
            Entry::User(message) => {
                writer.user(user_parts(message, accepts), message.name.as_deref())
            }
            Entry::Assistant(message, calls) => {
                writer.assistant(message, calls);
                writer.results(calls);
            }
        }
    }
    writer.written
}

struct Writer<'a> {
    dialect: Dialect,
    data_key: &'a str,
    written: Vec<Value>,
}

impl Writer<'_> {
    fn user(&mut self, mut parts: Vec<Part>, name: Option<&str>) {
        let is_mistral = self.dialect == Dialect::Mistral;
        // Mistral refuses a user's message straight after a result.
        if is_mistral && self.written.last().is_some_and(|m| m["role"] == "tool") {
            self.written
                .push(json!({ "role": "assistant", "content": "Noted." }));
        }
        for part in &mut parts {
            if let Part::Media(media) = part
                && media.kind == MediaKind::File
            {
                media.filename.get_or_insert_with(|| "document.pdf".into());
            }
        }
        // Plain text is the one form that every server reads.
        let is_plain = |part: &Part| matches!(part, Part::Text { provider_data, .. } if provider_data.is_empty());
        let mut message = match parts.iter().all(is_plain) {
            true => Message::user(Content::Parts(parts).text().into_owned()),
            false => Message::user(parts),
        };
        message.name = name.filter(|_| !is_mistral).map(identifier);
        self.written.push(message.to_openai());
    }

    fn assistant(&mut self, message: &Message, calls: &[Call<'_>]) {
        let mut json = self.opaque(&message.provider_data);
        let text = message.text();
        json["role"] = "assistant".into();
        json["content"] = match json.as_object_mut().and_then(|m| m.remove(THINKING_PARTS)) {
            Some(thinking) => json!([
                { "type": "thinking", "thinking": [{ "type": "text", "text": thinking }] },
                { "type": "text", "text": text },
            ]),
            None if text.is_empty() => Value::Null,
            None => text.into(),
        };
        if !calls.is_empty() {
            json["tool_calls"] = calls.iter().map(|call| self.call(call)).collect();
            // Both refuse calls without their own reasoning, which another model's calls lack.
            let (required, stand_in) = match self.dialect {
                Dialect::Gemini => (
                    &mut json["tool_calls"][0]["extra_content"],
                    json!({ "google": { "thought_signature": NO_SIGNATURE } }),
                ),
                Dialect::DeepSeek => (&mut json["reasoning_content"], json!("")),
                _ => return self.written.push(json),
            };
            if required.is_null() {
                *required = stand_in;
            }
        }
        self.written.push(json);
    }

    fn call(&self, call: &Call<'_>) -> Value {
        let arguments = call.arguments().map_or("{}", |_| &call.call.arguments);
        let mut json = self.opaque(&call.call.provider_data);
        json["id"] = call.id.as_ref().into();
        json["type"] = "function".into();
        json["function"] = json!({ "name": call.name(), "arguments": arguments });
        json
    }

    /// A result can hold only text, so its media follow all the results, as a user's message.
    fn results(&mut self, calls: &[Call<'_>]) {
        let mut attachments = Vec::new();
        for call in calls {
            let result = call.result();
            let content = Content::Parts(readable_parts(&result, accepts));
            let mut text = content.text().into_owned();
            if result.is_error && !text.starts_with("Error") {
                text.insert_str(0, "Error: ");
            }
            if content.media().next().is_some() {
                text.push_str("\n[The attachments follow.]");
                let label = format!("[Attached to the result of {}:]", call.name());
                attachments.push(Part::text(label));
                attachments.extend(content.media().cloned().map(Part::Media));
            }
            let result = json!({ "role": "tool", "tool_call_id": call.id, "content": text });
            self.written.push(result);
        }
        if !attachments.is_empty() {
            self.user(attachments, None);
        }
    }

    /// The fields that this server left, as an object to add to.
    fn opaque(&self, data: &ProviderData) -> Value {
        let fields = data.get(self.data_key).and_then(Value::as_object);
        fields.cloned().unwrap_or_default().into()
    }
}

fn accepts(media: &Media) -> bool {
    match (media.kind, media.inline()) {
        (MediaKind::Image, None) | (MediaKind::Audio, Some(_)) => true,
        (MediaKind::Image, Some((media_type, _))) => IMAGE_TYPES.contains(&media_type),
        (MediaKind::File, Some((media_type, _))) => media_type == PDF,
        _ => false,
    }
}
