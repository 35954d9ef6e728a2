//! Anthropic's Messages API.

mod messages;
mod reader;
mod thinking;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::http::Request;
use agent_core::{Model, ModelError, ModelRequest, ModelResponse, ToolDefinition, async_trait};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::messages::{Block, Ephemeral, Marked, Turn};
use self::thinking::Stale;
use super::conversation::{Conversation, is_name_char};
use super::endpoint::Endpoint;
use super::schema::strict::anthropic::{self as strict, Complexity};
use super::schema::{is_object, object_root};
use super::tool_cache::{ToolCache, written};

const VERSION: &str = "2023-06-01";
const MAX_TOKENS: u32 = 16_384;

pub(super) struct Messages {
    endpoint: Endpoint,
    /// Whether the server has shown that it binds thinking, and drops it when asked.
    drops_stale_thinking: AtomicBool,
    tools: ToolCache<WrittenTool>,
}

/// Which form a request uses depends on the tools before it.
#[derive(Clone)]
struct WrittenTool {
    plain: Arc<RawValue>,
    strict: Option<(Arc<RawValue>, Complexity)>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Turn<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Arc<RawValue>>,
}

impl Messages {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, drops_stale_thinking: AtomicBool::new(false), tools: ToolCache::new() }
    }

    fn body<'a>(&self, request: &ModelRequest<'_>, conversation: &'a Conversation<'a>) -> Body<'a> {
        let mut room = Complexity::ALLOWED;
        let options = self.options(request, &mut room);
        let tools = request.tools.iter().map(|tool| {
            let WrittenTool { plain, strict } = self.tools.get(tool, || self.tool(tool));
            let strict = strict.and_then(|(strict, share)| room.take(share).map(|()| strict));
            strict.unwrap_or(plain)
        });
        let system = conversation.system.iter();
        let mut body = Body {
            options,
            system: system.map(|text| Block::text(&**text).into()).collect(),
            messages: messages::write(&conversation.entries, &self.endpoint),
            tools: tools.collect(),
        };
        if self.endpoint.settings.prompt_caching {
            // The prompt, which outlasts the memories after it, and the end of the conversation.
            let newest = body.messages.last_mut().and_then(|m| m.content.last_mut());
            for block in body.system.first_mut().into_iter().chain(newest) {
                block.cache_control = Some(Ephemeral {});
            }
        }
        body
    }

    /// The body's fields other than the prompt, the messages and the tools.
    fn options(&self, request: &ModelRequest<'_>, room: &mut Complexity) -> Value {
        let settings = &self.endpoint.settings;
        let mut body = json!({ "max_tokens": settings.max_tokens.unwrap_or(MAX_TOKENS) });
        if let Some(schema) = request.output_schema.filter(|schema| is_object(schema))
            && let Some((schema, share)) = self.strict(schema)
            && room.take(share).is_some()
        {
            body["output_config"] =
                json!({ "format": { "type": "json_schema", "schema": schema } });
        }
        if let Some(temperature) = request.temperature {
            body["temperature"] = temperature.into();
        }
        if request.on_text.is_some() {
            body["stream"] = true.into();
        }
        self.endpoint.body(body)
    }

    fn tool(&self, tool: &ToolDefinition) -> WrittenTool {
        let mut json = json!({ "name": tool.name, "description": tool.description });
        json["input_schema"] = object_root(&tool.parameters);
        WrittenTool {
            plain: written(&json),
            strict: self.strict(&tool.parameters).map(|(schema, share)| {
                json["input_schema"] = schema;
                json["strict"] = true.into();
                (written(&json), share)
            }),
        }
    }

    fn strict(&self, schema: &Value) -> Option<(Value, Complexity)> {
        let adapt = || strict::adapt(&object_root(schema));
        self.endpoint.settings.strict.then(adapt).flatten()
    }

    /// The request, and what it does about stale thinking if it holds any thinking at all.
    fn post(&self, request: &ModelRequest<'_>, stale: Stale) -> (Request, Option<Stale>) {
        let conversation = Conversation::new(request.messages, |id| id.chars().all(is_name_char));
        let mut body = self.body(request, &conversation);
        let applied = stale.apply(&mut body);
        let post = Request::post(self.endpoint.url("/v1/messages"));
        let mut post = self.endpoint.prepare(post.header("anthropic-version", VERSION).json(&body));
        if applied == Some(Stale::ServerDrops) {
            let headers = self.endpoint.settings.headers.iter();
            let own = headers.filter(|(name, _)| name.eq_ignore_ascii_case("anthropic-beta"));
            let betas: Vec<_> = own.map(|(_, betas)| &**betas).chain([thinking::BETA]).collect();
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
            match endpoint.exchange::<reader::MessageReader>(&post, request.on_text).await {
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
