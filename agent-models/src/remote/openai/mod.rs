//! OpenAI's chat and embeddings APIs, as the many servers that speak them do.

mod embedder;
mod messages;
mod reader;

use std::sync::Arc;

use agent_core::http::{Request, Url};
use agent_core::{Model, ModelError, ModelRequest, ModelResponse, ToolDefinition, async_trait};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use embedder::RemoteEmbedder;

use super::Dialect;
use super::conversation::Conversation;
use super::endpoint::Endpoint;
use super::schema::strict::openai as strict;
use super::schema::{for_gemini, is_object, object_root};
use super::tool_cache::{ToolCache, written};

const HOSTS: [(&str, Dialect); 7] = [
    (".api.openai.com", Dialect::OpenAi),
    (".openai.azure.com", Dialect::OpenAi),
    (".cognitiveservices.azure.com", Dialect::OpenAi),
    (".generativelanguage.googleapis.com", Dialect::Gemini),
    ("aiplatform.googleapis.com", Dialect::Gemini),
    (".mistral.ai", Dialect::Mistral),
    (".deepseek.com", Dialect::DeepSeek),
];

pub(super) struct Chat {
    endpoint: Endpoint,
    dialect: Dialect,
    tools: ToolCache<Arc<RawValue>>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Value,
    messages: Vec<messages::Written<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Arc<RawValue>>,
}

impl Chat {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        let chosen = endpoint.settings.dialect;
        let dialect = chosen.unwrap_or_else(|| dialect_of(&endpoint.base));
        Self { endpoint, dialect, tools: ToolCache::new() }
    }

    fn post(&self, request: &ModelRequest<'_>) -> Request {
        let conversation = Conversation::new(request.messages, |id| match self.dialect {
            Dialect::Mistral => id.len() == 9 && id.bytes().all(|b| b.is_ascii_alphanumeric()),
            Dialect::OpenAi => id.len() <= 40,
            _ => true,
        });
        let tool = |tool| self.tools.get(tool, || written(&self.tool(tool)));
        let body = Body {
            options: self.options(request),
            messages: messages::write(&conversation, self.dialect, &self.endpoint),
            tools: request.tools.iter().map(tool).collect(),
        };
        let post = Request::post(self.endpoint.url("/chat/completions"));
        self.endpoint.prepare(post.json(&body))
    }

    /// The body's fields other than the messages and the tools.
    fn options(&self, request: &ModelRequest<'_>) -> Value {
        let mut body = json!({});
        // llama.cpp makes one call a turn without it, and OpenAI's reasoning models refuse it.
        if !request.tools.is_empty() && self.dialect == Dialect::Generic {
            body["parallel_tool_calls"] = true.into();
        }
        if let Some(format) = self.response_format(request) {
            body["response_format"] = format;
        }
        if let Some(temperature) = request.temperature {
            body["temperature"] = temperature.into();
        }
        if let Some(tokens) = self.endpoint.settings.max_tokens {
            let field = match self.dialect {
                Dialect::OpenAi => "max_completion_tokens",
                _ => "max_tokens",
            };
            body[field] = tokens.into();
        }
        if request.on_text.is_some() {
            body["stream"] = true.into();
            // Mistral reports usage unasked, and refuses fields that it does not know.
            if self.dialect != Dialect::Mistral {
                body["stream_options"] = json!({ "include_usage": true });
            }
        }
        self.endpoint.body(body)
    }

    fn tool(&self, tool: &ToolDefinition) -> Value {
        let mut function = self.with_schema("parameters", &tool.parameters);
        function["name"] = tool.name.as_str().into();
        function["description"] = tool.description.as_str().into();
        json!({ "type": "function", "function": function })
    }

    fn response_format(&self, request: &ModelRequest<'_>) -> Option<Value> {
        let schema = request.output_schema.filter(|schema| is_object(schema))?;
        match self.dialect {
            Dialect::Gemini | Dialect::Mistral if !request.tools.is_empty() => None,
            Dialect::DeepSeek => Some(json!({ "type": "json_object" })),
            _ => {
                let mut format = self.with_schema("schema", schema);
                format["name"] = "reply".into();
                Some(json!({ "type": "json_schema", "json_schema": format }))
            }
        }
    }

    /// An object with the adapted schema under `field`, marked if it is strict.
    fn with_schema(&self, field: &str, schema: &Value) -> Value {
        let schema = object_root(schema);
        match self.strict(&schema) {
            Some(schema) => json!({ field: schema, "strict": true }),
            None if self.dialect == Dialect::Gemini => json!({ field: for_gemini(&schema) }),
            None => json!({ field: schema }),
        }
    }

    fn is_strict(&self) -> bool {
        self.endpoint.settings.strict && self.dialect != Dialect::Gemini
    }

    fn strict(&self, schema: &Value) -> Option<Value> {
        self.is_strict().then(|| strict::adapt(schema)).flatten()
    }

    /// Takes out the nulls that strict mode made the model write for absent properties.
    fn restore(&self, json: &mut String, schema: &Value) {
        if self.is_strict()
            && let Ok(mut value) = serde_json::from_str(json)
            && strict::restore(&mut value, schema)
        {
            *json = value.to_string();
        }
    }
}

#[async_trait]
impl Model for Chat {
    fn name(&self) -> &str {
        &self.endpoint.settings.model
    }

    fn provider(&self) -> &str {
        "openai"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let endpoint = &self.endpoint;
        let post = self.post(&request);
        let reply = endpoint.exchange::<reader::ChatReader>(&post, request.on_text);
        let mut reply = reply.await.map_err(|failure| endpoint.error(failure))?;

        for (call, _) in &mut reply.calls {
            if let Some(tool) = request.tools.iter().find(|tool| tool.name == call.name) {
                self.restore(&mut call.arguments, &tool.parameters);
            }
        }
        if let Some(schema) = request.output_schema {
            self.restore(&mut reply.text, schema);
        }
        Ok(reply.into_response(&endpoint.data_key))
    }
}

fn dialect_of(base: &Url) -> Dialect {
    let host = format!(".{}", base.host_str().unwrap_or_default());
    let known = HOSTS.iter().find(|(suffix, _)| host.ends_with(suffix));
    known.map_or(Dialect::Generic, |(_, dialect)| *dialect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dialect_follows_from_the_host() {
        for (host, dialect) in [
            ("api.openai.com", Dialect::OpenAi),
            ("shop.openai.azure.com", Dialect::OpenAi),
            ("generativelanguage.googleapis.com", Dialect::Gemini),
            ("europe-west4-aiplatform.googleapis.com", Dialect::Gemini),
            ("api.mistral.ai", Dialect::Mistral),
            ("api.deepseek.com", Dialect::DeepSeek),
            ("api.openai.com.example", Dialect::Generic),
            ("127.0.0.1:11434", Dialect::Generic),
        ] {
            let base = format!("https://{host}/v1").parse().unwrap();
            assert_eq!(dialect_of(&base), dialect, "{host}");
        }
    }
}
