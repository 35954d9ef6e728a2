use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agent_core::http::{AddressPolicy, Client};
use agent_tools::CallError;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

/// A server that writes `answer` for each request, or hangs up if it is empty. It counts connections.
async fn raw_server(answer: &'static str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let connections = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&connections);
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            counter.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                while stream.read(&mut [0; 4096]).await.is_ok_and(|n| n > 0) && !answer.is_empty() {
                    stream.write_all(answer.as_bytes()).await.unwrap();
                }
            });
        }
    });
    (url, connections)
}

#[tokio::test]
async fn connections_are_reused_across_calls_and_tools() {
    let (url, connections) = raw_server("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").await;
    for _ in 0..5 {
        assert_eq!(call(&hook(json!({ "url": url })), json!({})).await.unwrap(), "{}");
    }
    assert_eq!(connections.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_key_in_the_url_is_in_no_error() {
    let (hangs_up, _) = raw_server("").await;
    let echoes = Api::answering(|request: &wiremock::Request| {
        ResponseTemplate::new(500).set_body_string(request.url.as_str())
    })
    .await;
    for base in [hangs_up, echoes.url("")] {
        let tool = hook(json!({ "url": base + "/?key=#{token}" }));
        // Not through `invoke`, which would mask once more.
        let error = tool.call(json!({}), &context(json!({}))).await.unwrap_err();
        let shown = format!("{error:?} {} {tool:?}", agent_core::error_chain(&*error));
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

#[tokio::test]
async fn redirects_stay_on_the_origin() {
    let other = api().await;
    let elsewhere = other.url("/");
    let api = Api::answering(move |request: &wiremock::Request| match request.url.path() {
        "/old" => ResponseTemplate::new(307).insert_header("location", "/new"),
        "/away" => ResponseTemplate::new(307).insert_header("location", elsewhere.as_str()),
        _ => ok(json!("moved")),
    })
    .await;
    let tool = |path| {
        hook(
            json!({ "method": "POST", "url": api.url(path), "headers": { "X-Api-Key": "#{token}" }, "body": { "a": 1 } }),
        )
    };
    assert_has(call(&tool("/old"), json!({})).await.unwrap(), "moved");
    assert_has(call(&tool("/away"), json!({})).await.unwrap_err(), "was not followed");
    assert!(other.requests().await.is_empty());
}

#[tokio::test]
async fn retries_are_opt_in_and_do_not_multiply() {
    for (status, retries, requests) in [(503, 0, 1), (503, 5, 6), (400, 5, 1)] {
        let api = Api::answering(ResponseTemplate::new(status)).await;
        let tool = Webhook::post("hook", api.url("/"))
            .retries(retries)
            .retry_wait(Duration::from_millis(1));
        assert_has(call(&tool.build().unwrap(), json!({})).await.unwrap_err(), &status.to_string());
        assert_eq!(api.requests().await.len(), requests);
    }
}

#[tokio::test]
async fn a_write_that_times_out_is_reported_as_uncertain() {
    let api = Api::answering(ok(json!(1)).set_delay(Duration::from_secs(30))).await;
    let tool = Webhook::post("hook", api.url("/")).timeout(Duration::from_millis(200));
    let error = tool.build().unwrap().call(json!({}), &context(json!({}))).await.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(CallError::UnknownOutcome(_))), "{error}");
}

#[tokio::test]
async fn an_address_policy_holds_for_every_spelling_and_for_token_endpoints() {
    let api = api().await;
    let port = api.0.address().port();
    let client = |policy| Client::builder().address_policy(policy).build().unwrap();
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let tool = Webhook::get("hook", format!("http://{host}:{port}/"))
            .client(client(AddressPolicy::public()));
        assert_has(call(&tool.build().unwrap(), json!({})).await.unwrap_err(), "address policy");
    }
    let one_host =
        client(AddressPolicy::new(|address| address.is_loopback()).only_hosts(["127.0.0.1"]));
    let grant = agent_tools::OAuth2Settings::new(
        format!("http://localhost:{port}/token"),
        "id",
        "#{token}",
    );
    let tool = Webhook::get("hook", api.url("/")).client(one_host);
    let with_grant = tool.clone().auth(agent_tools::Auth::OAuth2(grant)).build().unwrap();
    assert_has(call(&with_grant, json!({})).await.unwrap_err(), "address policy");
    assert!(api.requests().await.is_empty());
    assert!(call(&tool.build().unwrap(), json!({})).await.is_ok());
}

#[tokio::test]
async fn a_write_whose_answer_went_elsewhere_is_reported_as_uncertain() {
    let other = api().await;
    for (method, status, is_uncertain) in [
        ("POST", 504, true),
        ("POST", 502, true),
        ("POST", 303, true),
        ("POST", 307, false),
        ("POST", 503, false),
        ("GET", 504, false),
    ] {
        let response = ResponseTemplate::new(status).insert_header("location", other.url("/"));
        let api = Api::answering(response).await;
        let tool = hook(json!({ "method": method, "url": api.url("/") }));
        let error = call(&tool, json!({})).await.unwrap_err();
        assert_eq!(error.contains("may have taken effect"), is_uncertain, "{error}");
    }
}
