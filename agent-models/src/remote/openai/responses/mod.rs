//! The Responses API, used without state: nothing is stored, and each request holds the whole window.

mod input;
mod items;
mod reader;

use agent_core::ToolDefinition;
use agent_core::http::Request;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Tool;
use crate::remote::Dialect;
use crate::remote::adapter::{Draft, Wire};
use crate::remote::endpoint::Endpoint;
use crate::remote::optional::Optional;

const MAX_CALL_ID_BYTES: usize = 64;
/// Chat completions' fields that `extra_body` may hold, each with its place in this API.
const MOVED_FIELDS: [(&str, &str, &str); 2] =
    [("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")];

pub(in crate::remote) struct Responses;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    parameters: Value,
    input: Vec<input::Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
}

impl Wire for Responses {
    type Reader = reader::ResponseReader;
    type Tool = Tool;

    fn data_key(endpoint: &Endpoint) -> String {
        super::data_key("responses", endpoint)
    }

    fn accepts_call_id(_: &Endpoint, id: &str) -> bool {
        id.len() <= MAX_CALL_ID_BYTES
    }

    fn write_tool(endpoint: &Endpoint, tool: &ToolDefinition) -> Tool {
        Tool::new(endpoint, tool, |function| flat("function", function))
    }

    fn write(draft: &Draft<'_, Tool>) -> Request {
        let mut parameters = draft.endpoint.body(parameters(draft));
        for (old, object, field) in MOVED_FIELDS {
            if parameters.get(object).is_none_or(Value::is_object)
                && let Some(value) = parameters.as_object_mut().and_then(|all| all.remove(old))
            {
                parameters[object][field] = value;
            }
        }
        let body = Body { parameters, input: input::write(draft), tools: super::tools(draft) };
        draft.endpoint.post("/responses", &body)
    }

    fn restore(endpoint: &Endpoint, json: &mut String, schema: &Value) {
        super::restore(endpoint, json, schema);
    }
}

/// The body's fields other than the input and the tools.
fn parameters(draft: &Draft<'_, Tool>) -> Value {
    let mut body = json!({ "store": false });
    if draft.options.send(Optional::EncryptedReasoning) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    // llama.cpp makes one call a turn without it.
    if !draft.tools.is_empty()
        && draft.endpoint.dialect == Dialect::Generic
        && draft.options.send(Optional::ParallelCalls)
    {
        body["parallel_tool_calls"] = true.into();
    }
    let named = |name: &str| json!({ "type": "function", "name": name });
    if let Some(choice) = super::tool_choice(draft, named) {
        body["tool_choice"] = choice;
    }
    if let Some(schema) = draft.output_schema() {
        body["text"] =
            json!({ "format": flat("json_schema", super::output_format(draft, schema)) });
    }
    if let Some(temperature) = draft.temperature() {
        body["temperature"] = temperature.into();
    }
    if let Some(tokens) = draft.endpoint.settings.max_tokens {
        body["max_output_tokens"] = tokens.into();
    }
    if draft.streams() {
        body["stream"] = true.into();
    }
    body
}

/// A tool or a format has no wrapper here, and is strict unless it says that it is not.
fn flat(kind: &str, mut fields: Value) -> Value {
    fields["type"] = kind.into();
    fields["strict"] = (fields["strict"] == true).into();
    fields
}
