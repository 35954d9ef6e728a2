//! A web service with one agent for many tenants: conversations in SQLite, events as SSE, and approvals.
//!
//! ```sh
//! cargo run --example chat_service -- chats.db 8080
//!
//! curl -N localhost:8080/threads/t1/messages -H 'Authorization: Bearer ana-token' -d 'Refund order 7'
//! curl localhost:8080/threads/t1/pending -H 'Authorization: Bearer ana-token'
//! curl localhost:8080/threads/t1/pending/ID/approve -H 'Authorization: Bearer ana-token' -X POST
//! ```
//!
//! The approval also works after a restart. A second one gets 409, and so does one with `bo-token`.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "the example shows what happens")]

use agent_core::{
    Assistant, BoxError, Caller, Context, Decision, Identity, Message, Model, ModelError,
    ModelRequest, ModelResponse, Pending, Role, RunError, Subagent, ThreadStore, ToolCall, ToolExt,
    ToolResult, async_trait, error_chain, tool,
};
use agent_memory::Memories;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::{StatusCode, header::AUTHORIZATION, request::Parts};
use axum::response::{IntoResponse, Sse, sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, database, port] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a database file and a port, such as: chats.db 8080".into());
    };
    let listener = TcpListener::bind(("127.0.0.1", port.parse()?)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, service(Memories::sqlite(database))?).await?)
}

#[derive(Clone)]
struct App {
    agent: Assistant,
    store: Memories,
}

fn service(store: Memories) -> Result<Router, BoxError> {
    let agent = Assistant::builder("support")
        .prompt("You help customers with refunds.")
        .model(ToyModel)
        .tool(tool("refund", "Refunds an order.", refund).require_approval())
        .build()?;
    Ok(Router::new()
        .route("/threads/{thread}/messages", post(send))
        .route("/threads/{thread}/pending", get(pending))
        .route("/threads/{thread}/pending/{id}/approve", post(approve))
        .with_state(App { agent, store }))
}

/// Plays one turn, and streams its events. A client that hangs up stops the turn.
async fn send(
    State(app): State<App>,
    User(user): User,
    Path(thread): Path<String>,
    text: String,
) -> Result<impl IntoResponse, StatusCode> {
    let run = app.agent.run(Caller::from(user).thread(thread), text);
    let events = run.store(app.store).start().await.map_err(status)?;
    Ok(Sse::new(events.map(|event| sse::Event::default().json_data(event))))
}

/// What the conversation waits for, so that a page can show its buttons again after a reload.
async fn pending(
    State(app): State<App>,
    User(user): User,
    Path(thread): Path<String>,
) -> Result<Json<Vec<Pending>>, StatusCode> {
    let key = app.agent.thread_key(user, &thread).map_err(internal)?;
    Ok(Json(app.store.history(&key).await.map_err(internal)?.pending()))
}

async fn approve(
    State(app): State<App>,
    User(user): User,
    Path((thread, id)): Path<(String, String)>,
) -> Result<Json<Value>, StatusCode> {
    let run = app.agent.resume(Caller::from(user).thread(thread), [Decision::approve(id)]);
    // In a task of its own, so that a client that hangs up cannot cut a refund short.
    let task = tokio::spawn(run.store(app.store).into_future());
    let outcome = task.await.map_err(internal)?.map_err(status)?;
    Ok(Json(json!({"output": outcome.output(), "pending": outcome.pending()})))
}

fn status(failure: RunError) -> StatusCode {
    if failure.error.is_conflict() { StatusCode::CONFLICT } else { internal(failure) }
}

fn internal(error: impl std::error::Error + 'static) -> StatusCode {
    eprintln!("{}", error_chain(&error));
    StatusCode::INTERNAL_SERVER_ERROR
}

/// Whom the bearer token stands for. A real service would verify a JWT .
struct User(Identity);

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        match request.headers.get(AUTHORIZATION).map(|value| value.as_bytes()) {
            Some(b"Bearer ana-token") => Ok(Self(Identity::new("acme", "ana"))),
            Some(b"Bearer bo-token") => Ok(Self(Identity::new("globex", "bo"))),
            _ => Err(StatusCode::UNAUTHORIZED),
        }
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The order's number.
    number: u32,
}

/// The tenant comes from the run, so no model can name another.
async fn refund(order: Order, context: Context) -> ToolResult<String> {
    let shop = context.identity().tenant().ok_or("there is no shop")?;
    Ok(format!("Order {} at {shop} is refunded.", order.number))
}

/// Stands in for an `agent_models::ChatModel`. It refunds the first number that it is told.
struct ToyModel;

#[async_trait]
impl Model for ToyModel {
    fn name(&self) -> &str {
        "toy"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let last = request.messages.last();
        let text = last.map(|message| message.text()).unwrap_or_default();
        let number =
            text.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok());
        let reply = match (last.map(|message| message.role), number) {
            (Some(Role::Tool), _) => Message::assistant(&*text),
            (_, Some(number)) => {
                let call = ToolCall::new("call-1", "refund", json!({"number": number}).to_string());
                Message::assistant("That needs your approval.").with_calls([call])
            }
            (_, None) => Message::assistant("Which order should I refund?"),
        };
        if let Some(on_text) = request.on_text {
            reply.text().split_inclusive(' ').for_each(on_text);
        }
        Ok(ModelResponse::new(reply))
    }
}

#[cfg(test)]
#[tokio::test]
async fn only_its_owner_approves_a_refund_and_only_once() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let thread = format!("http://{}/threads/t1", listener.local_addr()?);
    let service = service(Memories::sqlite(folder.path().join("chats.db")))?;
    tokio::spawn(axum::serve(listener, service).into_future());

    let client = reqwest::Client::builder().no_proxy().build()?;
    let post = |path: &str, token| client.post(format!("{thread}/{path}")).bearer_auth(token);
    let events = post("messages", "ana-token").body("Refund order 7").send().await?;
    assert!(events.text().await?.contains(r#""type":"paused""#));

    let pending = client.get(format!("{thread}/pending")).bearer_auth("ana-token");
    let pending: Vec<Pending> = pending.send().await?.json().await?;
    let click = |token| post(&format!("pending/{}/approve", pending[0].id), token).send();
    assert_eq!(click("unknown").await?.status(), 401);
    assert_eq!(click("bo-token").await?.status(), 409);
    let reply: Value = click("ana-token").await?.json().await?;
    assert_eq!(reply["output"]["text"], "Order 7 at acme is refunded.");
    assert_eq!(click("ana-token").await?.status(), 409);
    Ok(())
}
