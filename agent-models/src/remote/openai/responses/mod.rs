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
use crate::remote::adapter::{Draft, Protocol};
use crate::remote::endpoint::Endpoint;
use crate::remote::optional::Feature;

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

impl Protocol for Responses {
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
    let forced = |name: &str| json!({ "type": "function", "name": name });
    let mut body = super::common_parameters(draft, forced);
    body["store"] = false.into();
    if draft.options.send(Feature::EncryptedReasoning) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(schema) = draft.output_schema() {
        body["text"] =
            json!({ "format": flat("json_schema", super::output_format(draft, schema)) });
    }
    if let Some(tokens) = draft.endpoint.settings.max_tokens {
        body["max_output_tokens"] = tokens.into();
    }
    body
}

/// Writes a tool or an output format. This API does not nest them, and takes them as strict unless `strict`
/// is false.
fn flat(kind: &str, mut fields: Value) -> Value {
    fields["type"] = kind.into();
    fields["strict"] = (fields["strict"] == true).into();
    fields
}
