//! Reads the entries that are in or next to the window, and what else in a request takes room.

use std::borrow::Cow;
use std::sync::Arc;

use agent_core::window::OpenCalls;
use agent_core::{BoxError, Content, Message, Part, ProviderData, Role, ToolCall, ToolDefinition};
use serde_json::Value;

use super::cursor::{Cursor, Fields, Invalid};
use super::outline::{Entry, Form, Format, Outline};
use super::strings;

/// The fields of a message that [`plain`] reads.
const PLAIN: [&str; 5] = ["role", "content", "name", "tool_call_id", "tool_calls"];

/// Parses an entry. `whole` keeps a chat message's unknown fields, which are needed if it will be edited and
/// written back.
pub(super) fn message(entry: &Entry<'_>, format: Format, whole: bool) -> Result<Message, BoxError> {
    let read = match entry.form {
        Form::Message if format == Format::Chat && whole => Err(Invalid),
        Form::Message => plain(entry.json, format == Format::Chat),
        Form::Unknown => Err(Invalid),
        Form::Calls | Form::Rest => plain(entry.json, false),
        Form::ResultBlock => result(entry.json, "tool_use_id", "content"),
        Form::Output => result(entry.json, "call_id", "output"),
        Form::OtherOutput => opaque(entry.json).map(|part| Message::new(Role::Tool, [part])),
        Form::Reply => reply(entry.json),
    };
    match (read, entry.form, format) {
        (Ok(message), ..) => Ok(message),
        // The full parser accepts all that the format allows, and explains any error.
        (_, Form::Message | Form::Unknown, Format::Chat) => Ok(Message::from_openai_owned(serde_json::from_str(entry.json)?)?),
        (_, Form::Unknown, Format::Anthropic) => {
            Err("expected the `role` user, with any `tool_result` blocks, or assistant, with any `tool_use` blocks".into())
        }
        (_, Form::Unknown, Format::Responses) => Err("expected an item with a `type`, or a message with a known `role`".into()),
        _ => {
            serde_json::from_str::<Value>(&format!("[{}]", entry.json))?;
            Err("its content is not text or a list of blocks, or a call has no `name` or no id".into())
        }
    }
}

/// Whether every call of the round has one result, and every result has a call.
pub(super) fn is_paired(round: &[Entry<'_>]) -> bool {
    let messages = round.iter().filter(|entry| entry.form != Form::Rest);
    let messages = messages.map(|entry| message(entry, Format::Anthropic, false));
    let Ok(messages) = messages.collect::<Result<Vec<_>, _>>() else { return false };
    let [reply, results @ ..] = &messages[..] else { return true };
    let mut open = OpenCalls::new(&reply.tool_calls);
    results.iter().all(|result| open.answer(result).is_some()) && open.unanswered().is_empty()
}

/// Reads a message with a role and content. If `only_known` is set, it fails on any field outside [`PLAIN`].
fn plain(json: &str, only_known: bool) -> Result<Message, Invalid> {
    let fields = Fields::of(json)?;
    if only_known && fields.0.iter().any(|(key, json)| !PLAIN.contains(&&**key) && *json != "null")
    {
        return Err(Invalid);
    }
    let role = fields.text("role").and_then(|name| super::head::role(&name));
    let mut message = Message::new(role.ok_or(Invalid)?, Content::None);
    message.content = content(fields.get("content"), &mut message.tool_calls)?;
    message.name = fields.text("name").map(Cow::into_owned);
    message.tool_call_id = fields.text("tool_call_id").map(Cow::into_owned);
    if let Some(calls) = fields.get("tool_calls") {
        Cursor::new(calls).array(|cursor| {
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
        })?;
    }
    // Responses can add tools in a message of their own.
    if let (Content::None, Some(tools)) = (&message.content, fields.get("tools")) {
        message.content = compact(tools)?.into();
    }
    Ok(message)
}

/// Reads text or a list of blocks. Calls are added to `calls`. Results are skipped, since they are entries of
/// their own.
fn content(json: Option<&str>, calls: &mut Vec<ToolCall>) -> Result<Content, Invalid> {
    let Some(json) = json else { return Ok(Content::None) };
    if json.starts_with('"') {
        return Ok(Content::Text(strings::text(json)?.into_owned()));
    }
    let mut parts = Vec::new();
    Cursor::new(json).array(|cursor| {
        let (json, block) = Fields::read_with_text(cursor)?;
        match block.text("type").as_deref() {
            Some("text" | "input_text" | "output_text") => {
                parts.push(Part::text(block.text("text").ok_or(Invalid)?))
            }
            Some("tool_use") => {
                let (id, name) =
                    (block.text("id").ok_or(Invalid)?, block.text("name").ok_or(Invalid)?);
                calls.push(ToolCall::new(id, name, compact(block.get("input").unwrap_or("{}"))?));
            }
            Some("tool_result") => {}
            _ => parts.push(opaque(json)?),
        }
        Ok(())
    })?;
    Ok(Content::Parts(parts))
}

fn result(json: &str, id: &str, body: &str) -> Result<Message, Invalid> {
    let fields = Fields::of(json)?;
    Ok(Message::tool_result(
        fields.text(id).unwrap_or_default(),
        content(fields.get(body), &mut Vec::new())?,
    ))
}

/// The items of one reply in the Responses format.
fn reply(json: &str) -> Result<Message, Invalid> {
    let (mut parts, mut calls) = (Vec::new(), Vec::new());
    for_each_item(json, |json, item| {
        match item.text("type").as_deref() {
            Some("function_call" | "custom_tool_call") => {
                let arguments =
                    item.text("arguments").or_else(|| item.text("input")).unwrap_or_default();
                let (id, name) =
                    (item.text("call_id").ok_or(Invalid)?, item.text("name").ok_or(Invalid)?);
                calls.push(ToolCall::new(id, name, arguments));
            }
            None | Some("message") => match content(item.get("content"), &mut calls)? {
                Content::None => {}
                Content::Text(text) => parts.push(Part::text(text)),
                Content::Parts(more) => parts.extend(more),
            },
            Some(_) => parts.push(opaque(json)?),
        }
        Ok(())
    })?;
    Ok(Message::assistant(parts).with_calls(calls))
}

/// Calls `each` on every object in a comma-separated sequence.
pub(super) fn for_each_item<'a>(
    json: &'a str,
    mut each: impl FnMut(&'a str, Fields<'a>) -> Result<(), Invalid>,
) -> Result<(), Invalid> {
    let mut cursor = Cursor::new(json);
    loop {
        let (json, item) = Fields::read_with_text(&mut cursor)?;
        each(json, item)?;
        if !cursor.eat(b',') {
            return Ok(());
        }
    }
}

fn opaque(json: &str) -> Result<Part, Invalid> {
    let json = serde_json::from_str(json).map_err(|_| Invalid)?;
    Ok(Part::Opaque(ProviderData::new(ProviderData::OPENAI, json)))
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
    pub(super) fn preamble(&self) -> Result<Vec<Message>, String> {
        let mut messages = Vec::new();
        for (key, role) in
            [("system", Role::System), ("instructions", Role::System), ("input", Role::User)]
        {
            if let Some(json) =
                self.fields.get(key).filter(|_| role != Role::User || !self.has_list)
            {
                let content = content(Some(json), &mut Vec::new());
                messages.push(Message::new(
                    role,
                    content.map_err(|_| format!("`{key}` is not text or a list of blocks"))?,
                ));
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
