use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use agent_core::{
    Delta, Message, MessageRef, Model, ModelError, ModelRequest, ModelResponse, Tool, ToolCall,
    ToolChoice, ToolDefinition, ToolResult, Usage, tool,
};
use agent_models::{Api, ChatModel, ModelBuilder};
use serde_json::{Value, json};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

/// Starts a model of one API on a server.
pub(crate) type Adapter = fn(&Server) -> ModelBuilder;

/// A provider that gives its replies in order, and then the last one again.
pub(crate) struct Server(pub(crate) MockServer);

impl Server {
    pub(crate) async fn replying(replies: impl IntoIterator<Item = ResponseTemplate>) -> Self {
        let server = MockServer::start().await;
        let (replies, next) = (Vec::from_iter(replies), AtomicUsize::new(0));
        let reply = move |_: &wiremock::Request| {
            replies[next.fetch_add(1, Ordering::Relaxed).min(replies.len() - 1)].clone()
        };
        Mock::given(any()).respond_with(reply).mount(&server).await;
        Self(server)
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/v1", self.0.uri())
    }

    pub(crate) fn openai(&self) -> ModelBuilder {
        ChatModel::openai("small").base_url(self.url())
    }

    pub(crate) fn responses(&self) -> ModelBuilder {
        self.openai().api(Api::Responses)
    }

    pub(crate) fn anthropic(&self) -> ModelBuilder {
        ChatModel::anthropic("small").base_url(self.url())
    }

    pub(crate) async fn requests(&self) -> Vec<wiremock::Request> {
        self.0.received_requests().await.unwrap()
    }

    pub(crate) async fn bodies(&self) -> Vec<Value> {
        let requests = self.requests().await;
        requests.iter().map(|r| r.body_json().unwrap()).collect()
    }

    pub(crate) async fn last_body(&self) -> Value {
        self.bodies().await.pop().unwrap()
    }
}

/// One request to a model.
#[derive(Clone)]
pub(crate) struct Ask {
    pub(crate) messages: Vec<Message>,
    pub(crate) tools: Vec<Arc<ToolDefinition>>,
    pub(crate) tool_choice: ToolChoice<'static>,
    pub(crate) output_schema: Option<Value>,
    pub(crate) temperature: Option<f64>,
}

pub(crate) fn ask(messages: impl IntoIterator<Item = Message>) -> Ask {
    Ask {
        messages: messages.into_iter().collect(),
        tools: Vec::new(),
        tool_choice: ToolChoice::Auto,
        output_schema: None,
        temperature: None,
    }
}

pub(crate) fn hello() -> Ask {
    ask([Message::user("Hello")])
}

impl Ask {
    pub(crate) fn tool(mut self, schema: Value) -> Self {
        let name = format!("tool{}", self.tools.len());
        self.tools.push(ToolDefinition::new(name, "A tool.", schema).into());
        self
    }

    pub(crate) fn output(mut self, schema: Value) -> Self {
        self.output_schema = Some(schema);
        self
    }

    pub(crate) async fn plain(&self, model: ModelBuilder) -> Result<ModelResponse, ModelError> {
        self.send(&model.build().unwrap(), None).await
    }

    /// The result, and the pieces of text that came before it.
    pub(crate) async fn streamed(
        &self,
        model: ModelBuilder,
    ) -> (Result<ModelResponse, ModelError>, Vec<String>) {
        let pieces = Mutex::new(Vec::new());
        let on_text = |piece: &str| pieces.lock().unwrap().push(piece.to_owned());
        let result = self.send(&model.build().unwrap(), Some(&on_text)).await;
        (result, pieces.into_inner().unwrap())
    }

    /// The result, and all that was shown before it.
    pub(crate) async fn watched(
        &self,
        model: &dyn Model,
    ) -> (Result<ModelResponse, ModelError>, Seen) {
        let seen = Mutex::new(Seen::default());
        let on_text = |piece: &str| seen.lock().unwrap().text.push_str(piece);
        let on_delta = |delta: Delta<'_>| seen.lock().unwrap().add(delta);
        let result = self.send_with(model, Some(&on_text), Some(&on_delta)).await;
        (result, seen.into_inner().unwrap())
    }

    pub(crate) async fn send(
        &self,
        model: &dyn Model,
        on_text: Option<agent_core::TextSink<'_>>,
    ) -> Result<ModelResponse, ModelError> {
        self.send_with(model, on_text, None).await
    }

    async fn send_with(
        &self,
        model: &dyn Model,
        on_text: Option<agent_core::TextSink<'_>>,
        on_delta: Option<agent_core::DeltaSink<'_>>,
    ) -> Result<ModelResponse, ModelError> {
        let messages: Vec<_> = self.messages.iter().map(MessageRef::from).collect();
        let mut request = ModelRequest::new(&messages);
        request.tools = &self.tools;
        request.output_schema = self.output_schema.as_ref();
        request.temperature = self.temperature;
        request.tool_choice = self.tool_choice;
        request.on_text = on_text;
        request.on_delta = on_delta;
        model.complete(request).await
    }
}

/// What a caller makes of a reply's pieces.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Seen {
    pub(crate) text: String,
    pub(crate) reasoning: String,
    /// By position, each call's id and name, and its arguments.
    pub(crate) calls: BTreeMap<usize, (String, String)>,
    pub(crate) usage: Option<Usage>,
    pub(crate) restarts: usize,
}

impl Seen {
    fn add(&mut self, delta: Delta<'_>) {
        match delta {
            Delta::Reasoning(piece) => self.reasoning.push_str(piece),
            Delta::Arguments { index, id, name, text } => {
                let call = self.calls.entry(index).or_default();
                call.0 = format!("{id} {name}");
                call.1.push_str(text);
            }
            Delta::Usage(usage) => self.usage = Some(usage),
            Delta::Restart => {
                *self = Self { usage: self.usage, restarts: self.restarts + 1, ..Self::default() };
            }
            unknown => panic!("{unknown:?}"),
        }
    }
}

/// The message after it has been stored and read again.
pub(crate) fn reloaded(message: &Message) -> Message {
    serde_json::from_str(&serde_json::to_string(message).unwrap()).unwrap()
}

/// A file named `NAME.STATUS.json` or `NAME.STATUS.sse`.
pub(crate) fn recorded(file: &str) -> ResponseTemplate {
    let media_type = match file.ends_with(".sse") {
        true => "text/event-stream",
        false => "application/json",
    };
    let status: u16 = file.split('.').nth(1).unwrap().parse().unwrap();
    ResponseTemplate::new(status).set_body_raw(recording(file), media_type)
}

pub(crate) fn recording(file: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings");
    std::fs::read_to_string(format!("{folder}/{file}")).unwrap()
}

pub(crate) fn json_reply(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

pub(crate) fn raw_stream(text: impl Into<Vec<u8>>) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_raw(text, "text/event-stream")
}

pub(crate) fn stream(events: impl IntoIterator<Item = Value>) -> ResponseTemplate {
    let lines = events.into_iter().map(|event| format!("data: {event}\n\n"));
    raw_stream(lines.collect::<String>())
}

pub(crate) fn chunk(delta: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": null}]})
}

pub(crate) fn call_chunk(call: Value) -> Value {
    chunk(json!({"tool_calls": [call]}))
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

pub(crate) fn completion(message: Value, reason: &str) -> ResponseTemplate {
    json_reply(200, json!({"choices": [{"message": message, "finish_reason": reason}]}))
}

/// A reply that every adapter can read.
pub(crate) fn fine() -> ResponseTemplate {
    let blocks = json!([{"type": "text", "text": "Fine."}]);
    let output =
        json!([{"type": "message", "content": [{"type": "output_text", "text": "Fine."}]}]);
    let choices = json!([{"message": {"content": "Fine."}}]);
    json_reply(200, json!({"choices": choices, "content": blocks, "output": output}))
}

pub(crate) fn calling(ids: &[&str]) -> Message {
    Message::assistant("").with_calls(ids.iter().map(|id| ToolCall::new(*id, "look", "{}")))
}

/// Each call's name and arguments.
pub(crate) fn calls(response: &ModelResponse) -> Vec<(&str, &str)> {
    let calls = response.message.tool_calls.iter();
    calls.map(|call| (&*call.name, &*call.arguments)).collect()
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    city: String,
}

/// A tool, and the cities that it was asked about.
pub(crate) fn weather() -> (impl Tool, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let look_up = move |place: Place| {
        log.lock().unwrap().push(place.city);
        async { ToolResult::Ok(json!({"temp_c": 18, "sky": "cloudy"})) }
    };
    (tool("get_weather", "Get the current weather in a city", look_up), asked)
}
