//! Anthropic's Messages API.

mod messages;
mod reader;

use std::sync::Arc;

use agent_core::http::Request;
use agent_core::{ToolChoice, ToolDefinition};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::messages::{Marked, Thinking, WireMessage};
use super::adapter::{Draft, Protocol};
use super::conversation::is_name_char;
use super::endpoint::Endpoint;
use super::optional::{Feature, Options};
use super::schema::object_root;
use super::schema::strict::anthropic::{self as strict, Complexity};
use super::stable_hash;
use super::tool_cache::written;

const VERSION: &str = "2023-06-01";
const BLOCK_BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const MAX_TOKENS: u32 = 16_384;

pub(super) struct Messages;

/// A tool's definition in plain and strict form. The strict form is sent only if the tools before it leave
/// enough of the request's allowance.
pub(super) struct Tool {
    plain: Arc<RawValue>,
    strict: Option<(Arc<RawValue>, Complexity)>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    parameters: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<WireMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
}

impl Protocol for Messages {
    type Reader = reader::MessageReader;
    type Tool = Tool;

    fn data_key(endpoint: &Endpoint) -> String {
        endpoint.data_key("anthropic", stable_hash(endpoint.path()))
    }

    fn accepts_call_id(_: &Endpoint, id: &str) -> bool {
        id.chars().all(is_name_char)
    }

    fn write_tool(endpoint: &Endpoint, tool: &ToolDefinition) -> Tool {
        let mut json = json!({ "name": tool.name, "description": tool.description });
        json["input_schema"] = object_root(&tool.parameters);
        Tool {
            plain: written(&json),
            strict: strict_schema(endpoint, &tool.parameters).map(|(schema, share)| {
                json["input_schema"] = schema;
                json["strict"] = true.into();
                (written(&json), share)
            }),
        }
    }

    fn write(draft: &Draft<'_, Tool>) -> Request {
        let endpoint = draft.endpoint;
        let mut room = Complexity::ALLOWED;
        let mut parameters = endpoint.body(parameters(draft, &mut room));
        let tools = draft.tools.iter().map(|tool| match &tool.strict {
            Some((strict, share)) if draft.is_strict() && room.take(*share).is_some() => &**strict,
            _ => &*tool.plain,
        });
        let (system, messages, thinking) = messages::write(draft);
        let needs_beta = adjust_thinking(&mut parameters, thinking, draft.options);
        let body = Body { parameters, system, messages, tools: tools.collect() };

        let own = |name: &str| {
            let mut headers = endpoint.settings.headers.iter();
            headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
        };
        let version = own("anthropic-version").unwrap_or(VERSION);
        let post = endpoint.post("/v1/messages", &body).header("anthropic-version", version);
        if !needs_beta {
            return post;
        }
        let betas = Vec::from_iter(own("anthropic-beta").into_iter().chain([BLOCK_BINDING_BETA]));
        post.header("anthropic-beta", &betas.join(","))
    }
}

/// The body's fields other than the prompt, the messages and the tools.
fn parameters(draft: &Draft<'_, Tool>, room: &mut Complexity) -> Value {
    let settings = &draft.endpoint.settings;
    let mut body = json!({ "max_tokens": settings.max_tokens.unwrap_or(MAX_TOKENS) });
    if settings.strict
        && let Some(schema) = draft.output_schema()
        && let Some((schema, share)) = strict_schema(draft.endpoint, schema)
        && draft.is_strict()
        && room.take(share).is_some()
    {
        body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
    }
    match draft.tool_choice() {
        ToolChoice::Auto => {}
        ToolChoice::None => body["tool_choice"] = json!({ "type": "none" }),
        ToolChoice::Required => body["tool_choice"] = json!({ "type": "any" }),
        ToolChoice::Tool(name) => body["tool_choice"] = json!({ "type": "tool", "name": name }),
    }
    if let Some(temperature) = draft.temperature() {
        body["temperature"] = temperature.into();
    }
    if draft.streams() {
        body["stream"] = true.into();
    }
    body
}

fn strict_schema(endpoint: &Endpoint, schema: &Value) -> Option<(Value, Complexity)> {
    endpoint.settings.strict.then(|| strict::adapt(&object_root(schema))).flatten()
}

/// Adjusts the `thinking` parameter to the thinking blocks in the messages. Returns whether the request now
/// needs the beta header.
fn adjust_thinking(parameters: &mut Value, thinking: Thinking, options: &Options) -> bool {
    let kind = parameters["thinking"]["type"].as_str();
    // With a fixed budget, the calls of the open turn must come with their thinking.
    if thinking.is_missing_from_open_turn && kind == Some("enabled") {
        parameters.as_object_mut().map(|fields| fields.remove("thinking"));
        return false;
    }
    // The other types have no `block_binding`.
    let can_bind = matches!(kind, None | Some("adaptive" | "enabled"));
    let asks_to_drop = thinking.is_sent
        && can_bind
        && !options.send(Feature::BoundThinking)
        && options.send(Feature::BlockBinding);
    if asks_to_drop {
        if kind.is_none() {
            parameters["thinking"] = json!({ "type": "adaptive" });
        }
        parameters["thinking"]["block_binding"] =
            json!({ "prefix_mismatch_behavior": "drop_block" });
    }
    asks_to_drop
}
