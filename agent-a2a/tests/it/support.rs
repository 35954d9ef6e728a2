//! A scripted agent on loopback, which can also split, stall and cut its streams.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_a2a::{Client, RemoteAgent, RemoteAgentBuilder, Settings};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

pub(crate) const CARD: &str = "/.well-known/agent-card.json";
pub(crate) const STREAM: &str = "SendStreamingMessage";
pub(crate) const SUBSCRIBE: &str = "SubscribeToTask";
pub(crate) const SEND: &str = "SendMessage";
pub(crate) const GET: &str = "GetTask";
pub(crate) const CANCEL: &str = "CancelTask";

#[derive(Clone)]
pub(crate) enum Answer {
    Plain(u16, Vec<(&'static str, String)>, String),
    Stream(Vec<Piece>),
    /// Not even its headers come sooner.
    Late(Duration, Box<Answer>),
}

#[derive(Clone)]
pub(crate) enum Piece {
    Bytes(Vec<u8>),
    Wait(Duration),
    Cut,
    Forever(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// The JSON-RPC method, or else the path.
    pub(crate) key: String,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) params: Value,
    pub(crate) body: String,
}

#[derive(Default)]
struct Script {
    answers: HashMap<String, VecDeque<Answer>>,
    seen: Vec<Seen>,
}

#[derive(Clone)]
pub(crate) struct Mock {
    pub(crate) url: String,
    script: Arc<Mutex<Script>>,
}

impl Mock {
    /// Serves nothing yet.
    pub(crate) async fn bare() -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let url = serve(axum::Router::new().fallback(answer).with_state(Arc::clone(&script))).await;
        Self { url, script }
    }

    /// Serves a 1.0 card that offers streaming.
    pub(crate) async fn start() -> Self {
        Self::with_card(json!({})).await
    }

    pub(crate) async fn with_card(changes: Value) -> Self {
        let mock = Self::bare().await;
        mock.set_card(changes);
        mock
    }

    pub(crate) fn set_card(&self, changes: Value) {
        self.on(CARD, [document(&card(&self.url, changes))]);
    }

    /// Sets the answers to a method or path. The last one is repeated.
    pub(crate) fn on(&self, key: &str, answers: impl IntoIterator<Item = Answer>) -> &Self {
        self.script.lock().unwrap().answers.insert(key.into(), answers.into_iter().collect());
        self
    }

    pub(crate) fn all_seen(&self) -> Vec<Seen> {
        self.script.lock().unwrap().seen.clone()
    }

    pub(crate) fn seen(&self, key: &str) -> Vec<Seen> {
        self.all_seen().into_iter().filter(|seen| seen.key == key).collect()
    }

    /// Everything but requests for the card.
    pub(crate) fn calls(&self) -> Vec<String> {
        self.all_seen().into_iter().map(|seen| seen.key).filter(|key| key != CARD).collect()
    }

    pub(crate) async fn agent(&self) -> RemoteAgent {
        self.agent_with(json!({})).await
    }

    pub(crate) async fn agent_with(&self, settings: Value) -> RemoteAgent {
        approved(client(settings).agent("remote", &self.url).anonymous()).await
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let call: Value = serde_json::from_str(&body).unwrap_or_default();
    let key = call["method"].as_str().unwrap_or(uri.path()).to_owned();
    let mut answer = {
        let mut script = script.lock().unwrap();
        let answer = script.answers.get_mut(&key).and_then(|answers| match answers.len() {
            1 => answers.front().cloned(),
            _ => answers.pop_front(),
        });
        script.seen.push(Seen { key, uri, headers, params: call["params"].clone(), body });
        answer
    };
    if let Some(Answer::Late(wait, then)) = answer {
        tokio::time::sleep(wait).await;
        answer = Some(*then);
    }
    match answer {
        None | Some(Answer::Late(..)) => StatusCode::NOT_FOUND.into_response(),
        Some(Answer::Plain(status, headers, body)) => {
            let response = Response::builder().status(status);
            headers
                .into_iter()
                .fold(response, |to, (name, value)| to.header(name, value))
                .body(body.into())
                .unwrap()
        }
        Some(Answer::Stream(pieces)) => {
            let body = Body::from_stream(stream::iter(pieces).flat_map(Piece::play));
            ([("content-type", "text/event-stream")], body).into_response()
        }
    }
}

impl Piece {
    fn play(self) -> stream::BoxStream<'static, io::Result<Bytes>> {
        let after = |pause| stream::once(tokio::time::sleep(pause));
        match self {
            Self::Bytes(bytes) => stream::iter([Ok(bytes.into())]).boxed(),
            Self::Wait(pause) => after(pause).flat_map(|()| stream::empty()).boxed(),
            Self::Cut => after(Duration::from_millis(50))
                .map(|()| Err(io::ErrorKind::BrokenPipe.into()))
                .boxed(),
            Self::Forever(text) => stream::repeat(Bytes::from(text.repeat(500))).map(Ok).boxed(),
        }
    }
}

pub(crate) async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

pub(crate) fn client(settings: Value) -> Client {
    Client::new(serde_json::from_value::<Settings>(settings).unwrap()).unwrap()
}

pub(crate) async fn approved(builder: RemoteAgentBuilder) -> RemoteAgent {
    let agent = builder.build().unwrap();
    agent.approve(&agent.refresh().await.unwrap()).unwrap();
    agent
}

pub(crate) fn card(url: &str, changes: Value) -> Value {
    let mut card = json!({
        "name": "Mock",
        "description": "Answers by script.",
        "version": "1",
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": true},
    });
    card.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    card
}

pub(crate) fn document(json: &Value) -> Answer {
    Answer::Plain(200, vec![("content-type", "application/json".into())], json.to_string())
}

pub(crate) fn http(status: u16, body: &str) -> Answer {
    Answer::Plain(status, vec![], body.into())
}

pub(crate) fn result(result: Value) -> Answer {
    document(&json!({"jsonrpc": "2.0", "id": 1, "result": result}))
}

pub(crate) fn rpc_error(code: i64) -> Value {
    json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": "No."}})
}

pub(crate) fn raw(text: impl Into<String>) -> Piece {
    Piece::Bytes(text.into().into())
}

pub(crate) fn event(result: Value) -> Piece {
    raw(format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": 1, "result": result})))
}

pub(crate) fn events(results: impl IntoIterator<Item = Value>) -> Answer {
    Answer::Stream(results.into_iter().map(event).collect())
}

/// The task `t1`. `text` is its artifact if it is completed, and else its status message.
pub(crate) fn task(state: &str, text: &str) -> Value {
    let mut task =
        json!({"id": "t1", "contextId": "c1", "status": {"state": format!("TASK_STATE_{state}")}});
    match (state, text) {
        (_, "") => {}
        ("COMPLETED", _) => {
            task["artifacts"] = json!([{"artifactId": "out", "parts": [{"text": text}]}])
        }
        _ => {
            task["status"]["message"] =
                json!({"messageId": text, "role": "ROLE_AGENT", "parts": [{"text": text}]})
        }
    }
    task
}

pub(crate) fn snapshot(state: &str, text: &str) -> Value {
    json!({"task": task(state, text)})
}

pub(crate) fn status(state: &str, text: &str) -> Value {
    json!({"statusUpdate": {"taskId": "t1", "contextId": "c1", "status": task(state, text)["status"]}})
}

pub(crate) fn chunk(text: &str, append: bool) -> Value {
    let artifact = json!({"artifactId": "out", "parts": [{"text": text}]});
    json!({"artifactUpdate": {"taskId": "t1", "contextId": "c1", "artifact": artifact, "append": append}})
}

/// A stream that completes with this text.
pub(crate) fn completes(text: &str) -> Answer {
    events([snapshot("WORKING", ""), chunk(text, false), status("COMPLETED", "")])
}

#[track_caller]
pub(crate) fn assert_says(said: impl ToString, words: &[&str]) {
    let said = said.to_string();
    assert!(words.iter().all(|word| said.contains(word)), "expected {words:?} in: {said}");
}

/// Waits for something that happens in the background.
pub(crate) async fn eventually(happened: impl Fn() -> bool) {
    let waiting = async {
        while !happened() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), waiting).await.expect("it never happened");
}

/// Swaps one value somewhere in `json` for something odd.
pub(crate) fn mutate(json: &mut Value, random: &mut fastrand::Rng) {
    let children: Vec<&mut Value> = match json {
        Value::Array(items) if !items.is_empty() && random.u8(..5) > 0 => {
            items.iter_mut().collect()
        }
        Value::Object(members) if !members.is_empty() && random.u8(..8) > 0 => {
            members.values_mut().collect()
        }
        _ => {
            let odd = [
                json!(null),
                json!(""),
                json!("é\u{1b}"),
                json!(-1.5),
                json!(true),
                json!([[]]),
                json!({"a": {}}),
            ];
            *json = random.choice(odd).unwrap();
            return;
        }
    };
    mutate(random.choice(children).unwrap(), random);
}
