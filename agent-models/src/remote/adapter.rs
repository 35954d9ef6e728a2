//! The part of a chat model that is the same for every API.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent_core::http::Request;
use agent_core::{
    Finish, Model, ModelError, ModelRequest, ModelResponse, ToolChoice, ToolDefinition, async_trait,
};
use serde_json::Value;

use super::Dialect;
use super::aliases::Aliases;
use super::conversation::Conversation;
use super::endpoint::{Endpoint, Reader};
use super::failure::Failure;
use super::ollama::Ollama;
use super::optional::{Feature, Options, Rejections};
use super::reply::{Progress, Reply};
use super::tool_cache::ToolCache;

/// How often a paused reply is continued before it counts as cut short.
const MAX_CONTINUATIONS: usize = 10;

/// How one API's requests are written and its replies are read. A new API implements only this and
/// [`Reader`].
pub(super) trait Protocol: Send + Sync + 'static {
    type Reader: Reader<Reply = Reply>;
    /// A tool's definition as the API takes it. It is written once, and copied into each request.
    type Tool: Send + Sync;

    /// The key of this server's opaque data in a stored message.
    fn data_key(endpoint: &Endpoint) -> String;

    fn accepts_call_id(endpoint: &Endpoint, id: &str) -> bool;

    fn write_tool(endpoint: &Endpoint, tool: &ToolDefinition) -> Self::Tool;

    fn write(draft: &Draft<'_, Self::Tool>) -> Request;

    /// Removes what strict mode made the model add to a value of this schema.
    fn restore(_endpoint: &Endpoint, _json: &mut String, _schema: &Value) {}
}

/// The inputs for writing one request. Its methods leave out whatever the server has rejected before.
pub(super) struct Draft<'a, T> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) data_key: &'a str,
    pub(super) request: &'a ModelRequest<'a>,
    pub(super) conversation: &'a Conversation<'a>,
    pub(super) tools: Vec<&'a T>,
    pub(super) options: &'a Options,
    /// The start of the reply, if the server paused it.
    #[cfg_attr(not(feature = "anthropic"), expect(dead_code, reason = "only Anthropic pauses"))]
    pub(super) paused: Option<&'a Reply>,
}

impl<'a, T> Draft<'a, T> {
    pub(super) fn temperature(&self) -> Option<f64> {
        self.request.temperature.filter(|_| self.options.send(Feature::Temperature))
    }

    pub(super) fn streams(&self) -> bool {
        let is_watched = self.request.on_text.is_some() || self.request.on_delta.is_some();
        is_watched && self.options.send(Feature::Streaming)
    }

    pub(super) fn is_strict(&self) -> bool {
        self.endpoint.settings.strict && self.options.send(Feature::Strict)
    }

    pub(super) fn marks_cache(&self) -> bool {
        self.endpoint.settings.prompt_caching && self.options.send(Feature::CacheMarks)
    }

    /// The output schema, if it is an object's. Providers enforce no other kind.
    pub(super) fn output_schema(&self) -> Option<&'a Value> {
        let schema = self.request.output_schema.filter(|schema| schema["type"] == "object");
        schema.filter(|_| self.options.send(Feature::OutputFormat))
    }

    pub(super) fn tool_choice(&self) -> ToolChoice<'a> {
        let feature = match self.request.tool_choice {
            _ if self.tools.is_empty() => return ToolChoice::Auto,
            ToolChoice::Auto => return ToolChoice::Auto,
            ToolChoice::None => Feature::NoToolChoice,
            ToolChoice::Required | ToolChoice::Tool(_) => Feature::ForcedToolChoice,
        };
        if self.options.send(feature) { self.request.tool_choice } else { ToolChoice::Auto }
    }
}

pub(super) struct Adapter<P: Protocol> {
    endpoint: Endpoint,
    data_key: String,
    tools: ToolCache<Arc<Prepared<P::Tool>>>,
    rejections: Rejections,
    ollama: Option<Ollama>,
}

struct Prepared<T> {
    written: T,
    aliases: Aliases,
}

impl<P: Protocol> Adapter<P> {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        let data_key = P::data_key(&endpoint);
        let ollama = (endpoint.dialect == Dialect::Ollama).then(Ollama::default);
        Self {
            endpoint,
            data_key,
            tools: ToolCache::new(),
            rejections: Rejections::default(),
            ollama,
        }
    }

    fn prepare(&self, tool: &Arc<ToolDefinition>) -> Arc<Prepared<P::Tool>> {
        self.tools.get(tool, || {
            let mut tool = ToolDefinition::clone(tool);
            let aliases = match self.endpoint.is_claude() {
                true => Aliases::apply(&mut tool.parameters),
                false => Aliases::default(),
            };
            Arc::new(Prepared { written: P::write_tool(&self.endpoint, &tool), aliases })
        })
    }

    /// Sends the request. If the server rejects an optional feature, sends it again without that feature.
    async fn send(
        &self,
        request: &ModelRequest<'_>,
        conversation: &Conversation<'_>,
        tools: &[Arc<Prepared<P::Tool>>],
        paused: Option<&Reply>,
    ) -> Result<Reply, Failure> {
        let mut options = self.rejections.options();
        let mut progress = Progress::new(request, self.endpoint.settings.price, paused);
        loop {
            // Where `none` is refused, a request with no tools has the same effect.
            let hides_tools = request.tool_choice == ToolChoice::None
                && options.is_refused(Feature::NoToolChoice);
            let offered = if hides_tools { &[] } else { tools };
            let post = P::write(&Draft {
                endpoint: &self.endpoint,
                data_key: &self.data_key,
                request,
                conversation,
                tools: offered.iter().map(|tool| &tool.written).collect(),
                options: &options,
                paused,
            });
            progress.expects_stream = options.has_sent(Feature::Streaming);
            match self.endpoint.exchange::<P::Reader>(&post, &mut progress).await {
                Ok(reply) => {
                    self.rejections.remember(options, self.name());
                    return Ok(reply);
                }
                Err(failure) if options.disable_cause_of(&failure) => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    async fn reply(&self, request: &ModelRequest<'_>) -> Result<Reply, Failure> {
        let endpoint = &self.endpoint;
        let tools: Vec<_> = request.tools.iter().map(|tool| self.prepare(tool)).collect();
        let named = request.tools.iter().zip(&tools);
        let aliases: BTreeMap<_, _> = named
            .filter(|(_, prepared)| !prepared.aliases.is_empty())
            .map(|(tool, prepared)| (&*tool.name, &prepared.aliases))
            .collect();
        let accepts_id = |id: &str| P::accepts_call_id(endpoint, id);
        let conversation = Conversation::new(request.messages, accepts_id, &aliases);

        let mut reply = self.send(request, &conversation, &tools, None).await?;
        for _ in 0..MAX_CONTINUATIONS {
            if !reply.is_paused {
                break;
            }
            let rest = self.send(request, &conversation, &tools, Some(&reply)).await?;
            reply.extend(rest);
        }
        if reply.is_paused {
            reply.finish = Finish::Length;
        }

        for (call, _) in &mut reply.calls {
            if let Some(aliases) = aliases.get(&*call.name) {
                aliases.restore(&mut call.arguments);
            }
            if let Some(tool) = request.tools.iter().find(|tool| tool.name == call.name) {
                P::restore(endpoint, &mut call.arguments, &tool.parameters);
            }
        }
        if let Some(schema) = request.output_schema {
            P::restore(endpoint, &mut reply.text, schema);
        }
        reply.usage.cost = endpoint.settings.price.map(|price| price.cost(&reply.usage));
        Ok(reply)
    }
}

#[async_trait]
impl<P: Protocol> Model for Adapter<P> {
    fn name(&self) -> &str {
        &self.endpoint.settings.model
    }

    fn provider(&self) -> &str {
        self.endpoint.settings.provider.service().name
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let checked = match &self.ollama {
            Some(ollama) => Box::pin(ollama.check(&self.endpoint, &request)).await?,
            None => None,
        };
        let reply = self.reply(&request).await.map_err(|failure| self.endpoint.error(failure))?;
        let mut response = reply.into_response(&self.data_key);
        if let Some((ollama, checked)) = self.ollama.as_ref().zip(checked) {
            ollama.observe(checked, &mut response);
        }
        Ok(response)
    }
}
