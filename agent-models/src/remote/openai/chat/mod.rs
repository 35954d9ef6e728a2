//! Chat completions.

mod messages;
mod reader;

use agent_core::ToolDefinition;
use agent_core::http::Request;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Tool;
use crate::remote::Dialect;
use crate::remote::adapter::{Draft, Protocol};
use crate::remote::endpoint::Endpoint;
use crate::remote::optional::Feature;

pub(in crate::remote) struct Chat;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    parameters: Value,
    messages: Vec<messages::WireMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
}

impl Protocol for Chat {
    type Reader = reader::ChatReader;
    type Tool = Tool;

    fn data_key(endpoint: &Endpoint) -> String {
        super::data_key("openai", endpoint)
    }

    fn accepts_call_id(endpoint: &Endpoint, id: &str) -> bool {
        match endpoint.dialect {
            Dialect::Mistral => id.len() == 9 && id.bytes().all(|b| b.is_ascii_alphanumeric()),
            Dialect::OpenAi => id.len() <= 40,
            _ => true,
        }
    }

    fn write_tool(endpoint: &Endpoint, tool: &ToolDefinition) -> Tool {
        Tool::new(endpoint, tool, |function| json!({ "type": "function", "function": function }))
    }

    fn write(draft: &Draft<'_, Tool>) -> Request {
        let body = Body {
            parameters: draft.endpoint.body(parameters(draft)),
            messages: messages::write(draft),
            tools: super::tools(draft),
        };
        draft.endpoint.post("/chat/completions", &body)
    }

    fn restore(endpoint: &Endpoint, json: &mut String, schema: &Value) {
        super::restore(endpoint, json, schema);
    }
}

/// The body's fields other than the messages and the tools.
fn parameters(draft: &Draft<'_, Tool>) -> Value {
    let dialect = draft.endpoint.dialect;
    let forced = |name: &str| json!({ "type": "function", "function": { "name": name } });
    let mut body = super::common_parameters(draft, forced);
    if let Some(format) = response_format(draft) {
        body["response_format"] = format;
    }
    if let Some(tokens) = draft.endpoint.settings.max_tokens {
        let (usual, other) = match dialect {
            Dialect::OpenAi => ("max_completion_tokens", "max_tokens"),
            _ => ("max_tokens", "max_completion_tokens"),
        };
        let name = if draft.options.send(Feature::MaxTokensName) { usual } else { other };
        body[name] = tokens.into();
    }
    // Mistral reports usage unasked, and refuses fields that it does not know.
    if draft.streams() && dialect != Dialect::Mistral {
        body["stream_options"] = json!({ "include_usage": true });
    }
    body
}

fn response_format(draft: &Draft<'_, Tool>) -> Option<Value> {
    match draft.endpoint.dialect {
        Dialect::Gemini | Dialect::Mistral | Dialect::Groq if !draft.tools.is_empty() => None,
        Dialect::DeepSeek => draft.output_schema().map(|_| json!({ "type": "json_object" })),
        _ => {
            let format = super::output_format(draft, draft.output_schema()?);
            Some(json!({ "type": "json_schema", "json_schema": format }))
        }
    }
}
