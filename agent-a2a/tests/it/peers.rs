//! The client against servers on the three official SDKs. `.ci/services/a2a.sh` starts them.

use agent_a2a::card::TrustedKeys;
use agent_a2a::protocol::{Content, ErrorCode, Message, Reply, TaskQuery, TaskState, Update};
use agent_a2a::{Client, Error, RemoteAgent};
use agent_core::http::reqwest;
use agent_core::{Identity, Subagent};
use serde_json::json;

use crate::support::*;

const TOKEN: &str = "test-token";

fn url(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: source .ci/services/a2a.sh"))
}

/// The peer behind a card of our own, to choose the version and whether to stream.
async fn addressed(url: &str, version: &str, streaming: bool) -> RemoteAgent {
    let binding = if url.ends_with("/rest") { "HTTP+JSON" } else { "JSONRPC" };
    let interface = json!({"url": url, "protocolBinding": binding, "protocolVersion": version});
    let front = Mock::with_card(
        json!({"supportedInterfaces": [interface], "capabilities": {"streaming": streaming, "extendedAgentCard": true}}),
    )
    .await;
    approved(client(json!({"request_timeout_secs": 2})).agent("peer", &front.url).bearer(TOKEN))
        .await
}

fn outcome(reply: &Reply) -> (TaskState, String) {
    (reply.state(), reply.text())
}

async fn check_messages(agent: &RemoteAgent) {
    let done = |text: &str| (TaskState::Completed, text.to_owned());
    let send = async |text: &str| agent.send(text).await.unwrap();
    assert_eq!(outcome(&send("echo café").await), done("echo café"));
    assert_eq!(outcome(&send("stream").await), done("one twö three 🙂"));
    assert_eq!(outcome(&send("slow 0.2").await), done("done"));
    assert!(
        matches!(send("message hello").await, Reply::Message(message) if message.text() == "hello")
    );
    assert_eq!(outcome(&send("fail").await), (TaskState::Failed, "Failed on purpose.".into()));
    assert_eq!(outcome(&send("auth").await), (TaskState::AuthRequired, "Sign in first.".into()));

    let asked = send("ask").await;
    assert_eq!(outcome(&asked), (TaskState::InputRequired, "Which colour?".into()));
    let answered = agent.send(Message::from("blue").after(&asked)).await.unwrap();
    assert_eq!(outcome(&answered), done("answer: blue"));
    let next = agent.send(Message::from("more").after(&answered)).await.unwrap();
    assert_eq!((outcome(&next), next.context_id()), (done("more"), asked.context_id()));
    // Over HTTP+JSON, the Python SDK of 0.3 cuts a stream in place of giving an error.
    assert!(
        agent.submit(Message::from("too late").after(&asked)).await.unwrap_err().code().is_some()
    );
    agent.send(Message::from("too late").after(&asked)).await.unwrap_err();

    let reply = send("parts").await;
    let [file, link, data, ..] = reply.sections()[0] else { panic!("{reply:?}") };
    assert_eq!(
        (&file.content, file.filename.as_deref()),
        (&Content::Bytes(vec![0, 255, 254]), Some("a.bin"))
    );
    assert_eq!(link.content, Content::Url("https://files.example.invalid/a.txt".into()));
    assert!(matches!(&data.content, Content::Data(data) if data["n"].as_f64() == Some(1.0)));

    let id = agent
        .send(Message::new(reply.sections()[0][..2].to_vec()))
        .await
        .unwrap()
        .task()
        .unwrap()
        .id
        .clone();
    assert_eq!(agent.get_task(&id).await.unwrap().history[0].parts, reply.sections()[0][..2]);

    let paused = agent.run(Identity::local(), "ask").await.unwrap();
    assert_eq!(
        agent.run(Identity::local(), "red").history(paused.history).await.unwrap().text(),
        "answer: red"
    );
}

async fn check_tasks(agent: &RemoteAgent) {
    let begin = async |text: &str| agent.submit(text).await.unwrap().task().unwrap().id.clone();
    let id = begin("slow 0.5").await;
    assert_eq!(agent.subscribe(&id).await.unwrap().finish().await.unwrap().text(), "done");
    assert_eq!(agent.subscribe(&id).await.unwrap().finish().await.unwrap().text(), "done");
    assert_eq!(
        agent.cancel_task(&id).await.unwrap_err().code(),
        Some(ErrorCode::TASK_NOT_CANCELABLE)
    );

    let id = begin("slow").await;
    assert_eq!(agent.get_task(&id).await.unwrap().history[0].text(), "slow");
    assert_eq!(agent.cancel_task(&id).await.unwrap().status.state, TaskState::Canceled);
    assert!(agent.get_task("none").await.unwrap_err().code().is_some());
}

async fn check_streams(agent: &RemoteAgent) {
    let (mut updates, mut chunks) = (agent.stream("stream").await.unwrap(), 0);
    while let Some(update) = updates.next().await.unwrap() {
        chunks += usize::from(matches!(update, Update::Artifact(_)));
    }
    assert_eq!(chunks, 3);
    // The first is silent for longer than the request timeout.
    let (silent, crashed) = tokio::join!(agent.send("slow 3"), agent.send("crash"));
    assert_eq!(silent.unwrap().text(), "done");
    match crashed {
        Ok(reply) => assert_eq!(reply.state(), TaskState::Failed),
        Err(error) => assert!(error.task_id().is_some() || error.code().is_some(), "{error}"),
    }
}

/// With the peer's own card: its schemes, its signature and its extended card.
async fn check_card(url: &str) -> RemoteAgent {
    let builder = || RemoteAgent::builder("peer", url);
    assert_says(
        approved(builder().anonymous()).await.send("hi").await.unwrap_err(),
        &["`bearer`", "`key`"],
    );
    assert_says(
        approved(builder().bearer("wrong-token")).await.send("hi").await.unwrap_err(),
        &["401"],
    );
    let agent = approved(builder().api_key(TOKEN)).await;
    assert_eq!(agent.extended_card().await.unwrap().description, "Extended card.");
    assert_eq!(agent.get_task("none").await.unwrap_err().code(), Some(ErrorCode::TASK_NOT_FOUND));

    let jwks = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(format!("{url}/jwks.json"))
        .send()
        .await
        .unwrap();
    let checking =
        Client::default().with_keys(TrustedKeys::parse(&jwks.text().await.unwrap()).unwrap());
    let signed = approved(checking.agent("peer", url).bearer(TOKEN)).await;
    assert_says(signed.refresh().await.unwrap(), &["peer: approved", "trusted key \"peer\""]);
    assert_eq!(signed.send("hi").await.unwrap().text(), "hi");
    agent
}

async fn check(variable: &str, versions: &[&str]) {
    let url = url(variable);
    let agent = check_card(&url).await;
    let mut query = TaskQuery::default();
    query.context_id = agent.send("listed").await.unwrap().context_id().map(str::to_owned);
    match agent.list_tasks(&query).await {
        Ok(page) => assert_eq!(page.tasks.len(), 1),
        Err(error) => {
            assert!(matches!(error, Error::Unsupported(_)) && versions == ["0.3"], "{error}")
        }
    }
    futures_util::future::join_all(versions.iter().map(|version| check_version(&url, version)))
        .await;
}

async fn check_version(url: &str, version: &str) {
    for streaming in [true, false] {
        let agent = addressed(url, version, streaming).await;
        check_messages(&agent).await;
        check_tasks(&agent).await;
    }
    check_streams(&addressed(url, version, true).await).await;
}

#[tokio::test]
#[ignore = "needs the SDK's server"]
async fn python_1_over_http_and_json() {
    let url = format!("{}/rest", url("A2A_PY_V1_URL"));
    tokio::join!(check_version(&url, "1.0"), check_version(&url, "0.3"));
    let agent = addressed(&url, "1.0", true).await;
    let listed = agent.send("listed").await.unwrap();
    let query =
        TaskQuery::default().context_id(listed.context_id().unwrap()).status(TaskState::Completed);
    assert_eq!(
        agent.list_tasks(&query.include_artifacts(true)).await.unwrap().tasks[0].artifacts.len(),
        1
    );
    assert_eq!(agent.extended_card().await.unwrap().description, "Extended card.");
}

#[tokio::test]
#[ignore = "needs the SDK's server"]
async fn python_0_3_over_http_and_json() {
    check_version(&format!("{}/rest", url("A2A_PY_V03_URL")), "0.3").await;
}

#[tokio::test]
#[ignore = "needs the SDK's server"]
async fn python_1() {
    check("A2A_PY_V1_URL", &["1.0", "0.3"]).await;
}

#[tokio::test]
#[ignore = "needs the SDK's server"]
async fn python_0_3() {
    check("A2A_PY_V03_URL", &["0.3"]).await;
}

#[tokio::test]
#[ignore = "needs the SDK's server"]
async fn javascript() {
    check("A2A_JS_URL", &["1.0", "0.3"]).await;
}
