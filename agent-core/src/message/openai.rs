//! Lossless conversion to and from OpenAI's chat format.
//!
//! Reading takes out the fields that we know, and keeps the rest as provider data. Writing starts
//! from that rest, and puts the known fields back. If the rest is only what the format usually has,
//! such as `{"type": "function"}`, it is not kept.

use serde_json::{Map, Value, json};

use super::{Content, Media, MediaKind, Message, Part, ProviderData, Role, ToolCall};

type Object = Map<String, Value>;

/// JSON that is not a chat message in OpenAI's format.
#[derive(Debug, thiserror::Error)]
#[error("not an OpenAI chat message: {0}")]
pub struct FormatError(String);

fn malformed<T>(reason: impl Into<String>) -> Result<T, FormatError> {
    Err(FormatError(reason.into()))
}

impl Message {
    /// Reads one chat message. [`Message::to_openai`] gives the same JSON back, unknown fields
    /// included.
    ///
    /// # Errors
    ///
    /// Fails if the JSON is not a chat message in OpenAI's format, as when it has an unknown role
    /// or Anthropic's tool blocks.
    pub fn from_openai(json: &Value) -> Result<Self, FormatError> {
        Self::from_openai_owned(json.clone())
    }

    /// Like [`Message::from_openai`], but moves the text instead of copying it.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `from_openai`.
    pub fn from_openai_owned(json: Value) -> Result<Self, FormatError> {
        let Value::Object(mut rest) = json else {
            return malformed("expected an object with `role` and `content`");
        };
        let role = match take_text(&mut rest, "role").as_deref() {
            Some("system") => Role::System,
            Some("developer") => Role::Developer,
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("tool") => Role::Tool,
            Some(other) => {
                return malformed(format!(
                    "the role {other:?} is not system, developer, user, assistant or tool"
                ));
            }
            None => return malformed("`role` is missing or not a string"),
        };
        let content = match take_if(&mut rest, "content", |content| !content.is_null()) {
            None => Content::None,
            Some(Value::String(text)) => Content::Text(text),
            Some(Value::Array(parts)) if parts.iter().any(is_anthropic_tool_block) => {
                return malformed(
                    "its `tool_use` or `tool_result` blocks are in Anthropic's format, and would not be paired",
                );
            }
            Some(Value::Array(parts)) => Content::Parts(parts.into_iter().map(read_part).collect()),
            Some(_) => return malformed("`content` is not a string, a list of parts or null"),
        };
        let mut message = Self::new(role, content);
        let has_calls =
            |calls: &Value| !calls.is_null() && !calls.as_array().is_some_and(Vec::is_empty);
        message.tool_calls = match take_if(&mut rest, "tool_calls", has_calls) {
            None => Vec::new(),
            Some(Value::Array(calls)) => {
                calls.into_iter().map(read_call).collect::<Result<_, _>>()?
            }
            Some(_) => return malformed("`tool_calls` is not a list"),
        };
        message.name = take_text(&mut rest, "name");
        message.tool_call_id = take_text(&mut rest, "tool_call_id");
        message.provider_data = keep(rest, &message.usual_rest());
        Ok(message)
    }

    /// The message in OpenAI's chat format, which has no place for `sender`, `protected` or
    /// `is_error`.
    pub fn to_openai(&self) -> Value {
        let mut json = restore(&self.provider_data, || self.usual_rest());
        json["role"] = self.role.as_str().into();
        match &self.content {
            Content::None => {}
            Content::Text(text) => json["content"] = text.as_str().into(),
            Content::Parts(parts) => {
                json["content"] = parts.iter().filter_map(write_part).collect()
            }
        }
        if !self.tool_calls.is_empty() {
            json["tool_calls"] = self.tool_calls.iter().map(write_call).collect();
        }
        put_text(&mut json, "name", self.name.as_deref());
        put_text(&mut json, "tool_call_id", self.tool_call_id.as_deref());
        json
    }

    fn usual_rest(&self) -> Value {
        if self.content.is_none() { json!({"content": null}) } else { json!({}) }
    }
}

fn is_anthropic_tool_block(part: &Value) -> bool {
    matches!(part["type"].as_str(), Some("tool_use" | "tool_result"))
}

fn usual_call() -> Value {
    json!({"type": "function", "function": {}})
}

/// Where a call keeps its name and arguments. A custom tool's input is free text.
fn call_keys(kind: Option<&Value>) -> (&'static str, &'static str) {
    match kind.and_then(Value::as_str) {
        Some("custom") => ("custom", "input"),
        _ => ("function", "arguments"),
    }
}

fn read_call(json: Value) -> Result<ToolCall, FormatError> {
    let Value::Object(mut rest) = json else {
        return malformed("a tool call is not an object");
    };
    let id = take_if(&mut rest, "id", |id| id.as_str().is_some_and(|id| !id.is_empty()));
    let (details, arguments_key) = call_keys(rest.get("type"));
    let Some(Value::Object(details)) = rest.get_mut(details) else {
        return malformed(format!("a tool call has no `{details}` object"));
    };
    let Some(name) = take_text(details, "name") else {
        return malformed("a tool call has no `name`");
    };
    // Arguments that are missing, empty or not text stay in the rest as they came.
    let arguments = match details.get(arguments_key) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) if text.is_empty() => String::new(),
        Some(Value::String(_)) => take_text(details, arguments_key).unwrap_or_default(),
        Some(parsed) => parsed.to_string(),
    };
    let id = id.as_ref().and_then(Value::as_str).unwrap_or_default();
    let usual = if id.is_empty() || arguments.is_empty() { Value::Null } else { usual_call() };
    Ok(ToolCall { provider_data: keep(rest, &usual), ..ToolCall::new(id, name, arguments) })
}

fn write_call(call: &ToolCall) -> Value {
    let mut json = restore(
        &call.provider_data,
        || json!({"id": "", "type": "function", "function": {"arguments": ""}}),
    );
    put_text(&mut json, "id", Some(call.id.as_str()).filter(|id| !id.is_empty()));
    let (details, arguments_key) = call_keys(json.get("type"));
    let details = object_at(&mut json, details);
    details["name"] = call.name.as_str().into();
    let came_parsed =
        details.get(arguments_key).is_some_and(|kept| !kept.is_string() && !kept.is_null());
    if !came_parsed && !call.arguments.is_empty() {
        details[arguments_key] = call.arguments.as_str().into();
    }
    json
}

fn media_key(kind: MediaKind) -> &'static str {
    match kind {
        MediaKind::Image => "image_url",
        MediaKind::Audio => "input_audio",
        MediaKind::File => "file",
    }
}

fn usual_media(kind: MediaKind) -> Value {
    json!({"type": media_key(kind), media_key(kind): {}})
}

fn read_part(mut json: Value) -> Part {
    let known = json.as_object_mut().and_then(|rest| {
        let kind = match rest.get("type")?.as_str()? {
            "text" => {
                let text = take_text(rest, "text")?;
                return Some(Part::Text {
                    text,
                    provider_data: keep(std::mem::take(rest), &json!({"type": "text"})),
                });
            }
            "image_url" => MediaKind::Image,
            "input_audio" => MediaKind::Audio,
            "file" => MediaKind::File,
            _ => return None,
        };
        let mut media = read_media(kind, rest.get_mut(media_key(kind))?)?;
        media.provider_data = keep(std::mem::take(rest), &usual_media(kind));
        Some(Part::Media(media))
    });
    known.unwrap_or_else(|| Part::Opaque(ProviderData::new(ProviderData::OPENAI, json)))
}

fn read_media(kind: MediaKind, details: &mut Value) -> Option<Media> {
    if let (MediaKind::Image, Value::String(url)) = (kind, &mut *details) {
        return Some(Media::from_url(kind, std::mem::take(url)));
    }
    let details = details.as_object_mut()?;
    Some(match kind {
        MediaKind::Image => Media::from_url(kind, take_text(details, "url")?),
        MediaKind::Audio => {
            let format = details.get("format")?.as_str().filter(|format| !format.contains(';'))?;
            let media_type = format!("audio/{format}");
            Media::from_base64(&media_type, &take_text(details, "data")?)
        }
        MediaKind::File => {
            let media = Media::from_url(kind, take_text(details, "file_data")?);
            Media { filename: take_text(details, "filename"), ..media }
        }
    })
}

fn write_part(part: &Part) -> Option<Value> {
    match part {
        Part::Text { text, provider_data } => {
            let mut json = restore(provider_data, || json!({"type": "text"}));
            json["text"] = text.as_str().into();
            Some(json)
        }
        Part::Media(media) => Some(write_media(media)),
        Part::Opaque(data) => data.get(ProviderData::OPENAI).cloned(),
    }
}

fn write_media(media: &Media) -> Value {
    let mut json = restore(&media.provider_data, || usual_media(media.kind));
    let key = media_key(media.kind);
    if json[key].is_string() {
        json[key] = media.url.as_str().into();
        return json;
    }
    let details = object_at(&mut json, key);
    match media.kind {
        MediaKind::Image => details["url"] = media.url.as_str().into(),
        MediaKind::Audio => {
            let (media_type, data) = media.inline().unwrap_or(("", &media.url));
            details["data"] = data.into();
            if details["format"].is_null() {
                details["format"] =
                    media_type.trim_start_matches("audio/").replace("mpeg", "mp3").into();
            }
        }
        MediaKind::File => {
            details["file_data"] = media.url.as_str().into();
            put_text(details, "filename", media.filename.as_deref());
        }
    }
    json
}

fn take_if(object: &mut Object, key: &str, wanted: impl FnOnce(&Value) -> bool) -> Option<Value> {
    object.get(key).is_some_and(wanted).then(|| object.remove(key))?
}

fn take_text(object: &mut Object, key: &str) -> Option<String> {
    match take_if(object, key, Value::is_string)? {
        Value::String(text) => Some(text),
        _ => None,
    }
}

fn put_text(object: &mut Value, key: &str, text: Option<&str>) {
    if let Some(text) = text {
        object[key] = text.into();
    }
}

/// Returns the object under `key`. Anything else there is replaced by an empty object, so that
/// indexing cannot panic.
fn object_at<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    let field = &mut object[key];
    if !field.is_object() {
        *field = json!({});
    }
    field
}

fn keep(rest: Object, usual: &Value) -> ProviderData {
    if usual.as_object() == Some(&rest) {
        ProviderData::default()
    } else {
        ProviderData::new(ProviderData::OPENAI, Value::Object(rest))
    }
}

fn restore(kept: &ProviderData, usual: impl FnOnce() -> Value) -> Value {
    kept.get(ProviderData::OPENAI).filter(|rest| rest.is_object()).cloned().unwrap_or_else(usual)
}
