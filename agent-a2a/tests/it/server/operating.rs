//! Running a server: its connections, health, log, traces and end.

use agent_a2a::protocol::TaskState;
use agent_core::Threads;
use agent_core::store::InMemoryThreads;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tracing::{Instrument, Metadata, span};

use super::*;
use crate::support::{assert_says, eventually, serve};

#[tokio::test]
async fn a_connection_that_stalls_in_its_headers_is_closed_and_a_long_task_is_not() {
    let url = start(limited(json!({"header_timeout_secs": 0.3}))).await;
    for sent in ["", "POST / HTTP/1.1\r\nHost: local"] {
        let mut socket = tokio::net::TcpStream::connect(&url["http://".len()..]).await.unwrap();
        socket.write_all(sent.as_bytes()).await.unwrap();
        let mut answer = Vec::new();
        let closed = tokio::time::timeout(Duration::from_secs(20), socket.read_to_end(&mut answer));
        closed.await.expect("it is still open").unwrap();
    }
    assert_says(call(&url, "SendMessage", message("nap")).await, &["rested"]);
}

#[tokio::test]
async fn a_server_that_is_stopping_lets_its_tasks_end_and_takes_no_more() {
    let listening = puppet().caller("ann", "ann").bind(0).await.unwrap();
    let (url, (stop, stopped)) = (listening.url(), tokio::sync::oneshot::channel());
    let serving = tokio::spawn(listening.serve_until(async { stopped.await.unwrap() }));
    let health = async || http().get(format!("{url}/healthz")).send().await.unwrap().status();
    assert_eq!(health().await, 200);

    let agent = approved(RemoteAgent::builder("remote", &url).bearer("ann")).await;
    let held = agent.submit("slow").await.unwrap();
    let napping = agent.stream("nap").await.unwrap();
    stop.send(()).unwrap();
    assert_eq!(napping.finish().await.unwrap().text(), "rested");
    assert_eq!(health().await, 503);
    assert_says(agent.send("hello").await.unwrap_err(), &["is stopping"]);
    agent.cancel_task(&held.task().unwrap().id).await.unwrap();
    tokio::time::timeout(Duration::from_secs(10), serving).await.unwrap().unwrap().unwrap();
}

#[tokio::test]
async fn each_task_is_reported_once_in_one_line_without_its_text() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let agent = connect(logged(puppet(), &lines)).await;
    let mut odd = agent_a2a::protocol::Message::from("private");
    odd.context_id = Some("a\n\u{1b}b".into());
    agent.send(odd).await.unwrap();
    let asked = agent.send("ask").await.unwrap();
    assert_eq!(
        agent.cancel_task(&asked.task().unwrap().id).await.unwrap().status.state,
        TaskState::Canceled
    );
    eventually(|| lines.lock().unwrap().len() == 2).await;

    let lines = lines.lock().unwrap();
    assert_says(&lines[0], &["state=completed", r#"tenant="a2a" user="a2a/a\n\u{1b}b""#]);
    assert_says(&lines[1], &["state=canceled", &asked.task().unwrap().id]);
    assert!(!lines.concat().contains(['\n', '\u{1b}']) && !lines.concat().contains("private"));
}

#[tokio::test]
async fn a_task_that_the_application_cancels_or_erases_or_that_expires_is_reported() {
    let (lines, store) = (Arc::default(), InMemoryThreads::new());
    let server = limited(json!({"expire_after_secs": 1})).store(store.clone());
    let (agent, threads) = (connect(logged(server, &lines)).await, Threads::new(store));
    let begin = async |text: &str| {
        let id = agent.submit(text).await.unwrap().task().unwrap().id.clone();
        threads.task(&id).await.unwrap().unwrap()
    };
    let tasks = [begin("slow").await, begin("slow").await, begin("ask").await];
    threads.cancel(&tasks[0].key).await.unwrap();
    threads.delete(&tasks[1].key).await.unwrap();
    eventually(|| lines.lock().unwrap().len() >= 3).await;

    let lines = lines.lock().unwrap().concat();
    for info in tasks {
        assert_eq!(lines.matches(&format!("task={} state=canceled", info.task.id)).count(), 1);
    }
}

#[tokio::test]
async fn a_trace_is_passed_on_only_if_it_is_asked_for_and_well_formed() {
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let (off, on) = (start(puppet()).await, start(puppet().trace_context()).await);
    let cases = [
        (&off, PARENT.to_owned(), "a=1", String::new()),
        (&on, PARENT.to_owned(), "a=1, b@c=x y", format!("{PARENT} a=1,b@c=x y")),
        (&on, PARENT.to_owned(), "no key", PARENT.to_owned()),
        (&on, format!("01{}-more", &PARENT[2..]), "", PARENT.to_owned()),
        (&on, format!("{PARENT}-more"), "a=1", String::new()),
        (&on, PARENT.to_uppercase(), "a=1", String::new()),
        (&on, PARENT.replace("b7ad6b7169203331", "0000000000000000"), "a=1", String::new()),
    ];
    for (url, parent, state, passed_on) in cases {
        let request = post(url, "SendMessage", message("trace"));
        let response =
            request.header("traceparent", parent).header("tracestate", state).send().await;
        let answer: Value = response.unwrap().json().await.unwrap();
        assert_eq!(answer["result"]["task"]["artifacts"][0]["parts"][0]["text"], passed_on);
    }
}

/// Knows only spans named `request`, and whether one is entered.
#[derive(Default)]
struct Requests {
    metadata: std::sync::OnceLock<&'static Metadata<'static>>,
    entered: Mutex<Vec<span::Id>>,
}

impl tracing::Subscriber for Requests {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.name() == "request"
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        self.metadata.get_or_init(|| span.metadata());
        span::Id::from_u64(1)
    }

    fn enter(&self, id: &span::Id) {
        self.entered.lock().unwrap().push(id.clone());
    }

    fn exit(&self, _: &span::Id) {
        self.entered.lock().unwrap().pop();
    }

    fn current_span(&self) -> tracing_core::span::Current {
        let current = self.entered.lock().unwrap().last().cloned().zip(self.metadata.get());
        current.map_or_else(tracing_core::span::Current::none, |(id, metadata)| {
            tracing_core::span::Current::new(id, metadata)
        })
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
}

#[tokio::test]
async fn a_run_is_inside_the_span_of_its_request() {
    let _on_this_thread = tracing::subscriber::set_default(Requests::default());
    let traced = |request: axum::extract::Request, next: axum::middleware::Next| {
        next.run(request).instrument(tracing::info_span!("request"))
    };
    let router =
        puppet().allow_anonymous().router().unwrap().layer(axum::middleware::from_fn(traced));
    assert_says(call(&serve(router).await, "SendMessage", message("span")).await, &["in request"]);
}
