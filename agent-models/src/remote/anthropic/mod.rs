//! Anthropic's Messages API.

mod messages;
mod reader;
mod thinking;

use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::http::Request;
use agent_core::{Model, ModelError, ModelRequest, ModelResponse, ToolDefinition, async_trait};
use serde_json::{Value, json};

use self::thinking::Stale;
use super::conversation::{Conversation, is_name_char};
use super::endpoint::Endpoint;
use super::schema::strict::anthropic::Allowance;
use super::schema::{is_object, object_root};

const VERSION: &str = "2023-06-01";
const MAX_TOKENS: u32 = 16_384;

pub(super) struct Messages {
    endpoint: Endpoint,
    /// Whether the server has shown that it binds thinking, and drops it when asked.
    drops_stale_thinking: AtomicBool,
}

impl Messages {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            drops_stale_thinking: AtomicBool::new(false),
        }
    }

    fn body(&self, request: &ModelRequest<'_>) -> Value {
        let settings = &self.endpoint.settings;
        let conversation = Conversation::new(request.messages, |id| id.chars().all(is_name_char));
        let mut body = json!({ "max_tokens": settings.max_tokens.unwrap_or(MAX_TOKENS) });
        body["messages"] = messages::write(&conversation.entries, &self.endpoint.data_key).into();
        if !conversation.system.is_empty() {
            let blocks = conversation.system.iter();
            body["system"] = blocks.map(|text| messages::text_block(text)).collect();
        }
        if settings.prompt_caching {
            mark_for_cache(&mut body);
        }

        let mut allowance = settings.strict.then(Allowance::default);
        if let Some(schema) = request.output_schema.filter(|schema| is_object(schema))
            && let Some(schema) = allowance
                .as_mut()
                .and_then(|a| a.adapt(&object_root(schema)))
        {
            body["output_config"] =
                json!({ "format": { "type": "json_schema", "schema": schema } });
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter();
            body["tools"] = tools.map(|t| tool(t, allowance.as_mut())).collect();
        }
        if let Some(temperature) = request.temperature {
            body["temperature"] = temperature.into();
        }
        if request.on_text.is_some() {
            body["stream"] = true.into();
        }
        self.endpoint.body(body)
    }

    /// The request, and what it does about stale thinking if it holds any thinking at all.
    fn post(&self, request: &ModelRequest<'_>, stale: Stale) -> (Request, Option<Stale>) {
        let mut body = self.body(request);
        let applied = stale.apply(&mut body);
        let post = Request::post(self.endpoint.url("/v1/messages"));
        let mut post = self
            .endpoint
            .prepare(post.header("anthropic-version", VERSION).json(&body));
        if applied == Some(Stale::ServerDrops) {
            let headers = self.endpoint.settings.headers.iter();
            let own = headers.filter(|(name, _)| name.eq_ignore_ascii_case("anthropic-beta"));
            let betas: Vec<_> = own
                .map(|(_, betas)| &**betas)
                .chain([thinking::BETA])
                .collect();
            post = post.header("anthropic-beta", &betas.join(","));
        }
        (post, applied)
    }
}

#[async_trait]
impl Model for Messages {
    fn name(&self) -> &str {
        &self.endpoint.settings.model
    }

    fn provider(&self) -> &str {
        "anthropic"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let endpoint = &self.endpoint;
        let mut stale = match self.drops_stale_thinking.load(Ordering::Relaxed) {
            true => Stale::ServerDrops,
            false => Stale::Replay,
        };
        loop {
            let (post, applied) = self.post(&request, stale);
            match endpoint
                .exchange::<reader::MessageReader>(&post, request.on_text)
                .await
            {
                Ok(reply) => {
                    if applied == Some(Stale::ServerDrops) {
                        self.drops_stale_thinking.store(true, Ordering::Relaxed);
                    }
                    return Ok(reply.into_response(&endpoint.data_key));
                }
                Err(failure) => {
                    let next = applied.and_then(|tried| tried.after(&failure));
                    stale = next.ok_or_else(|| endpoint.error(failure))?;
                }
            }
        }
    }
}

fn tool(tool: &ToolDefinition, allowance: Option<&mut Allowance>) -> Value {
    let schema = object_root(&tool.parameters);
    let mut json = match allowance.and_then(|allowance| allowance.adapt(&schema)) {
        Some(schema) => json!({ "input_schema": schema, "strict": true }),
        None => json!({ "input_schema": schema }),
    };
    json["name"] = tool.name.as_str().into();
    json["description"] = tool.description.as_str().into();
    json
}

/// Marks the prompt, which outlasts the memories after it, and the end of the conversation.
fn mark_for_cache(body: &mut Value) {
    fn last(list: Option<&mut Value>) -> Option<&mut Value> {
        list?.as_array_mut()?.last_mut()
    }
    let mark = |block: Option<&mut Value>| {
        if let Some(Value::Object(block)) = block {
            block.insert("cache_control".into(), json!({ "type": "ephemeral" }));
        }
    };
    mark(body.pointer_mut("/system/0"));
    let newest = last(body.get_mut("messages"));
    mark(last(newest.and_then(|message| message.get_mut("content"))));
}
