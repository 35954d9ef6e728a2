//! Reads the entries that are in or next to the window, and what else in a request takes room.

use std::borrow::Cow;
use std::sync::Arc;

use agent_core::{Content, Message, Part, ProviderData, Role, ToolCall, ToolDefinition};
use serde_json::Value;

use super::cursor::{Cursor, Fields, Invalid};
use super::malformed::Malformed;
use super::outline::{Entry, Form, Format, Outline};
use super::strings;

/// The fields of a message that [`plain`] reads.
const PLAIN: [&str; 5] = ["role", "content", "name", "tool_call_id", "tool_calls"];

/// Parses an entry. `whole` keeps a chat message's unknown fields, which are needed if it will be edited and
/// written back.
pub(super) fn message(
    entry: &Entry<'_>,
    outline: &Outline<'_>,
    whole: bool,
) -> Result<Message, Malformed> {
    let is_chat = outline.format == Format::Chat;
    let read = match entry.form {
        Form::Message if is_chat && whole => Err(Malformed::Message),
        Form::Message => plain(entry.json, is_chat),
        Form::Unknown => Err(Malformed::of_unknown(entry.json, outline.format)),
        Form::Calls | Form::Rest => plain(entry.json, false),
        Form::ResultBlock => result(entry.json, "tool_use_id", "content"),
        Form::Output => result(entry.json, "call_id", "output"),
        Form::OtherOutput => opaque(entry.json).map(|part| Message::new(Role::Tool, [part])),
        Form::Reply => reply(entry.json),
    };
    read.or_else(|fault| {
        if !is_chat {
            // Text that is not Unicode reads as a missing field, so serde_json speaks first.
            serde_json::from_str::<Value>(&format!("[{}]", entry.json))?;
            return Err(fault);
        }
        // The full parser accepts all that the format allows.
        Message::from_openai_owned(serde_json::from_str(entry.json)?).map_err(|error| {
            match (outline.seems_anthropic(), entry.form) {
                (false, _) => error.into(),
                (true, Form::Unknown) => fault,
                (true, _) => plain(entry.json, false).err().unwrap_or(error.into()),
            }
        })
    })
}

/// Reads a message with a role and content. If `only_known` is set, it fails on any field outside [`PLAIN`].
fn plain(json: &str, only_known: bool) -> Result<Message, Malformed> {
    let fields = Fields::of(json)?;
    if only_known && fields.0.iter().any(|(key, json)| !PLAIN.contains(&&**key) && *json != "null")
    {
        return Err(Malformed::Message);
    }
    let role = fields.text("role").and_then(|name| super::head::role(&name));
    let mut message = Message::new(role.ok_or(Invalid)?, Content::None);
    message.content = content(&fields, "content", &mut message.tool_calls)?;
    message.name = fields.text("name").map(Cow::into_owned);
    message.tool_call_id = fields.text("tool_call_id").map(Cow::into_owned);
    if let Some(calls) = fields.get("tool_calls") {
        Cursor::new(calls)
            .array(|cursor| {
                let call = Fields::read(cursor)?;
                let function =
                    Fields::of(call.get("function").filter(|_| call.0.len() <= 3).ok_or(Invalid)?)?;
                let id = call.text("id").unwrap_or_default();
                message.tool_calls.push(ToolCall::new(
                    id,
                    function.text("name").ok_or(Invalid)?,
                    function.text("arguments").ok_or(Invalid)?,
                ));
                Ok(())
            })
            .map_err(|Invalid| Malformed::Calls)?;
    }
    // Responses can add tools in a message of their own.
    if let (Content::None, Some(tools)) = (&message.content, fields.get("tools")) {
        message.content = compact(tools)?.into();
    }
    Ok(message)
}

/// Reads the text or list of blocks under `key`. Calls are added to `calls`. Results are skipped, since they
/// are entries of their own.
fn content(
    fields: &Fields<'_>,
    key: &'static str,
    calls: &mut Vec<ToolCall>,
) -> Result<Content, Malformed> {
    let Some(json) = fields.get(key) else { return Ok(Content::None) };
    if json.starts_with('"') {
        return Ok(Content::Text(strings::text(json)?.into_owned()));
    }
    let (mut parts, mut cursor) = (Vec::new(), Cursor::new(json));
    if !cursor.eat(b'[') {
        return Err(Malformed::Content(key));
    }
    while !cursor.eat(b']') {
        let (json, block) =
            Fields::read_with_text(&mut cursor).map_err(|_| Malformed::Content(key))?;
        match block.text("type").as_deref() {
            Some("text" | "input_text" | "output_text") => {
                parts.push(Part::text(required(&block, "a text block", "text")?))
            }
            Some("tool_use") => {
                let (name, id) =
                    (required(&block, "a call", "name")?, required(&block, "a call", "id")?);
                calls.push(ToolCall::new(id, name, compact(block.get("input").unwrap_or("{}"))?));
            }
            Some("tool_result") => {}
            _ => parts.push(opaque(json)?),
        }
        cursor.eat(b',');
    }
    Ok(Content::Parts(parts))
}

fn required<'a>(
    fields: &Fields<'a>,
    what: &'static str,
    key: &'static str,
) -> Result<Cow<'a, str>, Malformed> {
    fields.text(key).ok_or(Malformed::Missing { what, key })
}

fn result(json: &str, id: &'static str, body: &'static str) -> Result<Message, Malformed> {
    let fields = Fields::of(json)?;
    Ok(Message::tool_result(
        required(&fields, "a result", id)?,
        content(&fields, body, &mut Vec::new())?,
    ))
}

/// The items of one reply in the Responses format.
fn reply(json: &str) -> Result<Message, Malformed> {
    let (mut parts, mut calls) = (Vec::new(), Vec::new());
    for (json, item) in items(json) {
        match item.text("type").as_deref() {
            Some("function_call" | "custom_tool_call") => {
                let arguments =
                    item.text("arguments").or_else(|| item.text("input")).unwrap_or_default();
                let (name, id) =
                    (required(&item, "a call", "name")?, required(&item, "a call", "call_id")?);
                calls.push(ToolCall::new(id, name, arguments));
            }
            None | Some("message") => match content(&item, "content", &mut calls)? {
                Content::None => {}
                Content::Text(text) => parts.push(Part::text(text)),
                Content::Parts(more) => parts.extend(more),
            },
            Some(_) => parts.push(opaque(json)?),
        }
    }
    Ok(Message::assistant(parts).with_calls(calls))
}

/// The objects of a reply, which the outline has checked, each with its text.
pub(super) fn items(json: &str) -> impl Iterator<Item = (&str, Fields<'_>)> {
    let mut cursor = Cursor::new(json);
    std::iter::from_fn(move || {
        cursor.eat(b',');
        cursor.peek()?;
        Fields::read_with_text(&mut cursor).ok()
    })
}

fn opaque(json: &str) -> Result<Part, Malformed> {
    Ok(Part::Opaque(ProviderData::new(ProviderData::OPENAI, serde_json::from_str(json)?)))
}

/// Removes white space and needless escapes from JSON, since no model sees them.
fn compact(json: &str) -> Result<String, Invalid> {
    if !json.contains('\n') && !json.contains("\": ") && !json.contains("\\u") {
        return Ok(json.to_owned());
    }
    serde_json::from_str::<Value>(json).map(|json| json.to_string()).map_err(|_| Invalid)
}

impl Outline<'_> {
    /// What a request sends beside its list: its system text, an input that is one text, and the schema of its reply.
    pub(super) fn preamble(&self) -> Result<Vec<Message>, Malformed> {
        let mut messages = Vec::new();
        for (key, role) in
            [("system", Role::System), ("instructions", Role::System), ("input", Role::User)]
        {
            if self.fields.get(key).is_some() && (role != Role::User || !self.has_list) {
                let content = content(&self.fields, key, &mut Vec::new());
                messages.push(Message::new(role, content.map_err(|_| Malformed::Content(key))?));
            }
        }
        let formats = ["response_format", "text", "output_config", "output_format"].into_iter();
        let schemas = formats
            .filter_map(|key| self.fields.get(key))
            .filter(|json| json.contains("\"schema\""));
        messages.extend(schemas.filter_map(|json| compact(json).ok()).map(Message::system));
        Ok(messages)
    }

    /// The request's tools. One that is not a function counts as its JSON.
    pub(super) fn tools(&self) -> Result<Vec<Arc<ToolDefinition>>, String> {
        let mut tools = Vec::new();
        for (key, json) in
            ["tools", "functions"].into_iter().filter_map(|key| Some((key, self.fields.get(key)?)))
        {
            let list: Vec<Value> =
                serde_json::from_str(json).map_err(|_| format!("`{key}` is not a list"))?;
            tools.extend(list.iter().map(|tool| {
                let function = tool.get("function").unwrap_or(tool);
                let text = |key| function[key].as_str().unwrap_or_default();
                Arc::new(match function.get("parameters").or(function.get("input_schema")) {
                    Some(schema) => {
                        ToolDefinition::new(text("name"), text("description"), schema.clone())
                    }
                    None => ToolDefinition::new("", "", function.clone()),
                })
            }));
        }
        Ok(tools)
    }
}
