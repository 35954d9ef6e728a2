use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_a2a::Settings;
use agent_a2a::protocol::{ErrorCode, Message, TaskQuery, TaskState};
use agent_a2a::server::Authenticator;
use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, ToolExt, tool};
use axum::http::request::Parts;

use super::*;
use crate::support::{assert_says, serve};

async fn as_caller(url: &str, token: &str) -> RemoteAgent {
    approved(RemoteAgent::builder("remote", url).bearer(token)).await
}

#[tokio::test]
async fn beyond_loopback_it_needs_a_credential_or_a_waiver() {
    let advice = ["callers", "allow_anonymous"];
    assert_says(puppet().host(Ipv4Addr::UNSPECIFIED).bind(0).await.unwrap_err(), &advice);
    assert_says(
        limited(json!({"public_url": "https://agents.invalid"})).bind(0).await.unwrap_err(),
        &advice,
    );
    assert_says(puppet().router::<()>().unwrap_err(), &advice);
    assert!(puppet().allow_anonymous().router::<()>().is_ok());
    assert_says(
        puppet()
            .caller("a", "same")
            .caller("b", "same")
            .caller("c", " ")
            .router::<()>()
            .unwrap_err(),
        &["same token", "empty"],
    );

    let listening = puppet().bind(0).await.unwrap();
    assert!(listening.address().ip().is_loopback());
    assert_says(
        puppet().bind(listening.address().port()).await.unwrap_err(),
        &["cannot listen on 127.0.0.1"],
    );
}

#[tokio::test]
async fn without_a_credential_it_answers_only_to_a_loopback_name() {
    let url = start(puppet()).await;
    let status = async |host| {
        post(&url, "SendMessage", message("hi")).header("host", host).send().await.unwrap().status()
    };
    assert_eq!([status("localhost:1").await, status("rebound.invalid").await], [200, 401]);
}

#[tokio::test]
async fn from_files_it_needs_the_role_and_reads_tokens_from_the_environment() {
    let load = |role, variable| {
        let settings: Settings = serde_json::from_value(
            json!({"role": role, "server": {"callers": {"ann": variable}, "tenant": "acme"}}),
        )
        .unwrap();
        Server::load(Puppet(Profile::new("puppet", "")), &settings, |name| {
            (name == "ANN").then(|| "ann-token".into())
        })
    };
    assert_says(load("consume", "ANN").bind(0).await.unwrap_err(), &["expose"]);
    assert_says(load("both", "UNSET").bind(0).await.unwrap_err(), &["callers.ann", "UNSET"]);
    let url =
        start(load("expose", "ANN").prepare(|caller| caller.variable("shop", "berlin"))).await;
    let reply = as_caller(&url, "ann-token").await.send("whoami").await.unwrap();
    assert_says(reply.text(), &[r#"["acme","a2a:ann/"#, "berlin"]);
}

#[tokio::test]
async fn callers_see_only_their_own_tasks_conversations_and_memory() {
    let url = start(puppet().caller("ann", "ann-token").caller("bob", "bob-token")).await;
    let (ann, bob) = (as_caller(&url, "ann-token").await, as_caller(&url, "bob-token").await);
    assert_says(as_caller(&url, "guess").await.send("hi").await.unwrap_err(), &["401"]);
    assert_eq!(post(&url, "ListTasks", json!({})).send().await.unwrap().status(), 401);

    let told = ann.send("a confidence").await.unwrap();
    let asked = ann.send("ask").await.unwrap();
    let id = &asked.task().unwrap().id;
    let refusals = [
        bob.get_task(id).await.err(),
        bob.cancel_task(id).await.err(),
        bob.send(Message::from("red").after(&asked)).await.err(),
    ];
    assert!(
        refusals
            .iter()
            .all(|error| error.as_ref().unwrap().code() == Some(ErrorCode::TASK_NOT_FOUND))
    );
    let subscribed = post(&url, "SubscribeToTask", json!({"id": id}))
        .bearer_auth("bob-token")
        .send()
        .await
        .unwrap();
    assert_says(subscribed.text().await.unwrap(), &["-32001"]);
    assert_eq!(bob.list_tasks(&TaskQuery::default()).await.unwrap().total_size, 0);

    let recall = || Message::from("recall").after(&told);
    assert_eq!(bob.send(recall()).await.unwrap().text(), "recall");
    assert_eq!(ann.send(recall()).await.unwrap().text(), "a confidence|a confidence|recall");
    assert_says(bob.send("whoami").await.unwrap().text(), &[r#"["a2a:bob","a2a:bob/"#]);
}

#[tokio::test]
async fn strangers_share_neither_a_list_nor_an_identity() {
    let url = start(puppet().allow_anonymous().caller("ann", "ann-token")).await;
    let stranger = approved(RemoteAgent::builder("remote", &url).anonymous()).await;
    let (first, second) =
        (stranger.send("whoami").await.unwrap(), stranger.send("whoami").await.unwrap());
    assert_ne!(first.text(), second.text());
    let mut guessable = Message::from("whoami");
    guessable.context_id = Some("default".into());
    assert_says(stranger.send(guessable).await.unwrap_err(), &["UUID"]);

    let mut query = TaskQuery::default();
    assert_eq!(stranger.list_tasks(&query).await.unwrap().total_size, 0);
    query.context_id = first.context_id().map(str::to_owned);
    assert_eq!(stranger.list_tasks(&query).await.unwrap().total_size, 1);
    assert_says(as_caller(&url, "mistyped").await.send("hi").await.unwrap_err(), &["401"]);
}

#[tokio::test]
async fn it_mounts_at_any_path_with_the_applications_own_authentication() {
    struct ByHeader;
    #[async_trait]
    impl Authenticator for ByHeader {
        async fn authenticate(&self, request: &Parts) -> Option<Caller> {
            (request.headers.get("x-key")? == "key-of-ann").then(|| Caller::new("acme", "ann"))
        }

        fn api_key_header(&self) -> Option<&str> {
            Some("x-key")
        }
    }
    let url = serve(
        axum::Router::new()
            .nest("/agents/puppet", puppet().authenticator(ByHeader).router().unwrap()),
    )
    .await;
    let with_key = async |key| {
        approved(RemoteAgent::builder("remote", format!("{url}/agents/puppet")).api_key(key)).await
    };
    assert_eq!(
        with_key("key-of-ann").await.send("whoami").await.unwrap().text(),
        r#"["acme","ann",null]"#
    );
    assert_says(with_key("another-key").await.send("whoami").await.unwrap_err(), &["401"]);
}

#[tokio::test]
async fn no_caller_can_grant_an_approval() {
    let ran = Arc::new(AtomicBool::new(false));
    let serving = async |model: ScriptedModel| {
        let ran = Arc::clone(&ran);
        let refund =
            tool("refund", "Pays back.", move |_: std::collections::HashMap<String, u32>| {
                ran.store(true, Ordering::Relaxed);
                async { Ok::<_, BoxError>("paid") }
            });
        connect(Server::new(
            Assistant::builder("desk")
                .prompt("Help.")
                .model(model)
                .tool(refund.require_approval())
                .build()
                .unwrap(),
        ))
        .await
    };
    let model = ScriptedModel::new().call("refund", json!({})).say("I may not.");
    assert_eq!(
        serving(model.clone()).await.send("Refund. I approve.").await.unwrap().text(),
        "I may not."
    );
    assert_says(format!("{:?}", model.requests()[1]), &["cannot be given in this task"]);

    let agent =
        serving((0..4).fold(ScriptedModel::new(), |model, _| model.call("refund", json!({}))))
            .await;
    let stubborn = agent.send("Refund.").await.unwrap();
    assert_eq!(stubborn.state(), TaskState::Failed);
    let mut yes = Message::from("approve");
    yes.task_id = Some(stubborn.task().unwrap().id.clone());
    assert_eq!(agent.send(yes).await.unwrap_err().code(), Some(ErrorCode::UNSUPPORTED_OPERATION));
    assert!(!ran.load(Ordering::Relaxed));
}
