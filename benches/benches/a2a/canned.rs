//! An agent that gives every call the same answer.

use agent_core::BoxError;
use axum::body::Bytes;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use serde_json::{Value, json};

pub(crate) const ID: &str = "053ee057-d88f-49e6-b782-30cce9f4be53";

#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) body: Bytes,
    pub(crate) streams: bool,
    pub(crate) text_bytes: usize,
}

impl Answer {
    /// A completed task, shaped as the official SDKs shape it.
    pub(crate) fn task(text_bytes: usize) -> Self {
        let mut task = task("COMPLETED");
        task["artifacts"] = json!([artifact(text_bytes)]);
        Self { body: response(json!({"task": task})).into(), streams: false, text_bytes }
    }

    pub(crate) fn stream(chunks: usize, chunk_bytes: usize) -> Self {
        let chunk = |_| json!({"artifactUpdate": {"taskId": ID, "contextId": ID, "artifact": artifact(chunk_bytes), "append": true}});
        let end = json!({"statusUpdate": {"taskId": ID, "contextId": ID, "status": task("COMPLETED")["status"]}});
        let events = [json!({"task": task("WORKING")})]
            .into_iter()
            .chain((0..chunks).map(chunk))
            .chain([end]);
        let body: String =
            events.map(|event| format!("data: {}\r\n\r\n", response(event))).collect();
        Self { body: body.into(), streams: true, text_bytes: chunks * chunk_bytes }
    }
}

fn response(result: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string()
}

fn task(state: &str) -> Value {
    let status =
        json!({"state": format!("TASK_STATE_{state}"), "timestamp": "2027-01-02T06:51:37.710435Z"});
    let asked = json!({"messageId": ID, "taskId": ID, "contextId": ID, "role": "ROLE_USER", "parts": [{"text": super::QUESTION}]});
    json!({"id": ID, "contextId": ID, "status": status, "history": [asked]})
}

/// Words of random letters, with a line break now and then.
fn artifact(bytes: usize) -> Value {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    let character = |_| match random.u16(..300) {
        0 => '\n',
        1..50 => ' ',
        _ => random.lowercase(),
    };
    json!({"artifactId": "out", "parts": [{"text": (0..bytes).map(character).collect::<String>()}]})
}

/// Serves until the process ends, and gives its URL.
pub(crate) fn serve(answer: Answer) -> Result<String, BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    let card = json!({"name": "Canned", "supportedInterfaces": [interface], "capabilities": {"streaming": answer.streams}});
    let media_type = if answer.streams { "text/event-stream" } else { "application/json" };
    let router = axum::Router::new()
        .route("/.well-known/agent-card.json", get(async move || card.to_string()))
        .route("/", post(async move |_: Bytes| ([("content-type", media_type)], answer.body)));
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
    Ok(url)
}
