//! OpenAI's APIs, which many other servers speak too. This file has what chat completions and Responses
//! share.

mod chat;
mod embedder;
mod responses;

use std::borrow::Cow;
use std::sync::Arc;

use agent_core::{ToolChoice, ToolDefinition, Usage};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(super) use chat::Chat;
pub use embedder::RemoteEmbedder;
pub(super) use responses::Responses;

use super::adapter::Draft;
use super::conversation::Call;
use super::endpoint::Endpoint;
use super::media::{Piece, join};
use super::optional::Feature;
use super::schema::strict::openai as strict;
use super::schema::{for_gemini, object_root};
use super::tool_cache::written;
use super::{Dialect, stable_hash};

/// A tool's definition, and its strict form if that is wanted and possible.
pub(super) struct Tool {
    plain: Arc<RawValue>,
    strict: Option<Arc<RawValue>>,
}

impl Tool {
    /// `wrap` puts the definition into the API's own shape. It gets the name, the description, the parameters
    /// and any `strict` flag.
    fn new(endpoint: &Endpoint, tool: &ToolDefinition, wrap: impl Fn(Value) -> Value) -> Self {
        let write = |mut function: Value| {
            function["name"] = tool.name.as_str().into();
            function["description"] = tool.description.as_str().into();
            written(&wrap(function))
        };
        let strict = strict_schema(endpoint, &tool.parameters);
        Self {
            plain: write(json!({ "parameters": plain_schema(endpoint, &tool.parameters) })),
            strict: strict.map(|schema| write(json!({ "parameters": schema, "strict": true }))),
        }
    }
}

fn tools<'a>(draft: &Draft<'a, Tool>) -> Vec<&'a RawValue> {
    let form = |tool: &&'a Tool| {
        &**tool.strict.as_ref().filter(|_| draft.is_strict()).unwrap_or(&tool.plain)
    };
    draft.tools.iter().map(form).collect()
}

/// The body's fields that both APIs spell alike. `forced` writes the API's form for forcing one tool.
fn common_parameters(draft: &Draft<'_, Tool>, forced: impl Fn(&str) -> Value) -> Value {
    let is_generic = draft.endpoint.dialect == Dialect::Generic;
    let mut body = json!({});
    // llama.cpp makes one call a turn without it, and OpenAI's reasoning models refuse it.
    if is_generic && !draft.tools.is_empty() && draft.options.send(Feature::ParallelCalls) {
        body["parallel_tool_calls"] = true.into();
    }
    // llama.cpp ignores a name, and with one tool `required` says the same.
    let needs_no_name = is_generic && draft.tools.len() == 1;
    match draft.tool_choice() {
        ToolChoice::Auto => {}
        ToolChoice::None => body["tool_choice"] = "none".into(),
        ToolChoice::Tool(name) if !needs_no_name => body["tool_choice"] = forced(name),
        ToolChoice::Required | ToolChoice::Tool(_) => body["tool_choice"] = "required".into(),
    }
    if let Some(temperature) = draft.temperature() {
        body["temperature"] = temperature.into();
    }
    if draft.streams() {
        body["stream"] = true.into();
    }
    body
}

/// An output schema with its name, and the `strict` flag if it can be strict.
fn output_format(draft: &Draft<'_, Tool>, schema: &Value) -> Value {
    match strict_schema(draft.endpoint, schema).filter(|_| draft.is_strict()) {
        Some(schema) => json!({ "name": "reply", "schema": schema, "strict": true }),
        None => json!({ "name": "reply", "schema": plain_schema(draft.endpoint, schema) }),
    }
}

fn plain_schema(endpoint: &Endpoint, schema: &Value) -> Value {
    match object_root(schema) {
        schema if endpoint.dialect == Dialect::Gemini => for_gemini(&schema),
        schema => schema,
    }
}

fn strict_schema(endpoint: &Endpoint, schema: &Value) -> Option<Value> {
    can_be_strict(endpoint).then(|| strict::adapt(&object_root(schema))).flatten()
}

fn can_be_strict(endpoint: &Endpoint) -> bool {
    endpoint.settings.strict && endpoint.dialect != Dialect::Gemini
}

/// Takes out the nulls that strict mode made the model write for absent properties.
fn restore(endpoint: &Endpoint, json: &mut String, schema: &Value) {
    if can_be_strict(endpoint)
        && let Ok(mut value) = serde_json::from_str(json)
        && strict::restore(&mut value, schema)
    {
        *json = value.to_string();
    }
}

/// The key of this server's stored data. It includes the model's name, since gateways choose the provider by
/// that.
fn data_key(api: &str, endpoint: &Endpoint) -> String {
    let hash = stable_hash(format!("{} {}", endpoint.path(), endpoint.settings.model));
    endpoint.data_key(api, hash)
}

/// Writes a result as text only. Its media move to `attachments`, which a user message will carry.
fn result_text<'a>(
    call: &Call<'a>,
    mut pieces: Vec<Piece<'a>>,
    attachments: &mut Vec<Piece<'a>>,
) -> Cow<'a, str> {
    if !pieces.iter().all(Piece::is_text) {
        attachments.push(Piece::text(format!("[Attached to the result of {}:]", call.name())));
        attachments.extend(pieces.extract_if(.., |piece| !piece.is_text()));
        pieces.push(Piece::text("[The attachments follow.]"));
    }
    // There is no field for a failure, so the text must say it. Whoever wrote the result may have done so.
    match join(pieces) {
        text if call.result().is_error && !text.starts_with("Error") => {
            format!("Error: {text}").into()
        }
        text => text,
    }
}

/// Reads token usage. The two APIs differ only in field names, so each pair names a count and the object with
/// its details.
fn read_usage(json: &Value, [input, output]: [(&str, &str); 2]) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let input_tokens = count(&json[input.0]);
    // Gemini and xAI count thinking in the total only.
    let beyond_input = count(&json["total_tokens"]).saturating_sub(input_tokens);
    let mut usage = Usage::new(input_tokens, count(&json[output.0]).max(beyond_input));
    usage.cache_read_tokens =
        count(&json[input.1]["cached_tokens"]).max(count(&json["prompt_cache_hit_tokens"]));
    usage.cache_write_tokens = count(&json[input.1]["cache_write_tokens"]);
    usage.reasoning_tokens = count(&json[output.1]["reasoning_tokens"]);
    usage
}
