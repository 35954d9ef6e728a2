//! Tools and agents that the tests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agent_core::middleware::{ModelCall, NextModel};
use agent_core::testing::ScriptedModel;
use agent_core::tools::FunctionTool;
use agent_core::*;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use crate::test_store::Store;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Nothing {}

pub(crate) fn script() -> ScriptedModel {
    ScriptedModel::new()
}

pub(crate) fn assistant(key: &str, model: &ScriptedModel) -> AssistantBuilder {
    Assistant::builder(key).prompt("Help.").model(model.clone())
}

pub(crate) fn ana() -> Caller {
    Caller::new("acme", "ana").thread("t")
}

/// What [`ana`]'s conversation with this agent is stored under.
pub(crate) fn key(root: &str) -> ThreadKey {
    ThreadKey::new(Identity::new("acme", "ana"), root, "t")
}

pub(crate) fn task() -> serde_json::Value {
    serde_json::json!({"task": "Do it."})
}

pub(crate) async fn streamed(run: Run) -> (Vec<Event>, Result<Outcome, RunError>) {
    let (mut stream, mut events) = (run.stream(), Vec::new());
    while let Some(event) = stream.next().await {
        events.push(event);
    }
    (events, stream.finish().await)
}

/// The text of each `text` event.
pub(crate) fn pieces(events: &[Event]) -> Vec<&str> {
    let kinds = events.iter().map(|event| &event.kind);
    kinds
        .filter_map(|kind| if let EventKind::Text { text } = kind { Some(&**text) } else { None })
        .collect()
}

pub(crate) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Amount {
    pub(crate) amount: u64,
}

pub(crate) fn local() -> Identity {
    Identity::local()
}

/// Counts the calls of the tools that it makes.
#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub(crate) fn tool(&self, name: &'static str) -> FunctionTool {
        let counter = self.clone();
        tool(name, "Counts.", move |_: Nothing| {
            counter.bump();
            async move { Ok(format!("{name} ran")) }
        })
    }

    pub(crate) fn bump(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

/// Sleeps for `secs`, and answers with them.
pub(crate) fn sleeper() -> FunctionTool {
    #[derive(Deserialize, JsonSchema)]
    struct Nap {
        secs: u64,
    }
    tool("sleep", "Sleeps.", |nap: Nap| async move {
        tokio::time::sleep(Duration::from_secs(nap.secs)).await;
        Ok(nap.secs)
    })
}

type Respond =
    dyn for<'a> Fn(&'a mut Turn<'_>) -> BoxFuture<'a, Result<Reply, BoxError>> + Send + Sync;

/// An agent of a user's own.
#[derive(Clone)]
pub(crate) struct Custom(Profile, Arc<Respond>);

pub(crate) fn custom(
    key: &str,
    respond: impl for<'a> Fn(&'a mut Turn<'_>) -> BoxFuture<'a, Result<Reply, BoxError>>
    + Send
    + Sync
    + 'static,
) -> Custom {
    Custom(Profile::new(key, ""), Arc::new(respond))
}

impl Custom {
    pub(crate) fn of_kind(mut self, kind: AgentKind) -> Self {
        self.0.kind = kind;
        self
    }
}

#[async_trait]
impl Subagent for Custom {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        self.1(turn).await
    }
}

pub(crate) fn results(messages: &[Message]) -> Vec<String> {
    messages
        .iter()
        .filter(|message| message.role == Role::Tool)
        .map(|message| message.text().into_owned())
        .collect()
}

pub(crate) fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| message.text().into_owned()).collect()
}

pub(crate) fn last_seen(model: &ScriptedModel) -> Vec<Message> {
    model.requests().pop().unwrap().messages
}

/// Each call is followed by its result, in order, and there are no other results.
pub(crate) fn assert_valid(history: &[Message]) {
    let mut messages = history.iter();
    while let Some(message) = messages.next() {
        assert_ne!(message.role, Role::Tool, "a result without its call in {history:#?}");
        for call in &message.tool_calls {
            assert_eq!(
                messages.next().and_then(|result| result.tool_call_id.as_ref()),
                Some(&call.id)
            );
        }
    }
}

/// As another process would get it.
pub(crate) fn reloaded(history: &History) -> History {
    serde_json::from_str(&serde_json::to_string(history).unwrap()).unwrap()
}

/// The manual's loop, with `complete` in place of `step` if `recorded`.
pub(crate) fn own_loop(model: &ScriptedModel, tools: Toolbox, recorded: bool) -> Custom {
    let model = model.clone();
    custom("a", move |turn| {
        let (model, tools) = (model.clone(), tools.clone());
        Box::pin(async move {
            if let Some(answer) = turn.answered() {
                return Ok(answer.into());
            }
            loop {
                turn.run_calls(&tools).await?;
                turn.read_queued().await?;
                let messages: Vec<MessageRef> = turn.history().iter().map(Into::into).collect();
                let mut request = ModelRequest::new(&messages);
                request.tools = tools.definitions();
                let reply = match recorded {
                    true => turn.context().complete(&model, request).await?.message,
                    false => turn.context().step(&model, request).await?.message,
                };
                if reply.tool_calls.is_empty() {
                    return Ok(turn.answer((&reply.content).into(), reply).await?.into());
                }
                turn.push_calls(reply);
            }
        })
    })
}

/// The text of every record that the store was given.
pub(crate) fn written(store: &Store) -> String {
    store
        .state()
        .writes
        .iter()
        .flat_map(|write| &write.2.rows)
        .map(|row| row.body.as_str())
        .collect()
}

pub(crate) fn with_file(text: &str, bytes: &str) -> Message {
    Message::user([Part::text(text), Media::from_bytes("application/pdf", bytes).into()])
}

pub(crate) async fn stored_text(store: &Store, key: &ThreadKey) -> String {
    let rows = store.read(key, store::Rows::After { seq: 0, limit: u32::MAX }).await.unwrap();
    rows.into_iter().map(|row| row.body).collect()
}

pub(crate) fn down() -> ModelError {
    ModelError::new(ModelErrorKind::Server, "down")
}

/// Sends every call to this model, as an application does for a tenant that has its own.
pub(crate) struct Choose(pub(crate) ScriptedModel);

#[async_trait]
impl Middleware for Choose {
    async fn model(
        &self,
        mut call: ModelCall<'_>,
        _: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        call.model = &self.0;
        next.run(call).await
    }
}
