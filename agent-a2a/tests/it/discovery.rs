//! Finding a card, and choosing an interface from it.

use agent_a2a::card::CardError;
use agent_a2a::protocol::Part;
use agent_a2a::{Error, RemoteAgent, Trust};
use serde_json::{Value, json};

use crate::support::*;

async fn discover(endpoint: &str) -> Result<Trust, Error> {
    RemoteAgent::builder("remote", endpoint).anonymous().build()?.refresh().await
}

fn redirect(to: &str) -> Answer {
    Answer::Plain(307, vec![("location", to.into())], String::new())
}

fn interface(url: &str, binding: &str, version: &str) -> Value {
    json!({"url": url, "protocolBinding": binding, "protocolVersion": version})
}

#[tokio::test]
async fn a_card_is_found_below_a_path_at_its_own_url_and_by_its_older_name() {
    let places = [
        ("", CARD, 1),
        ("/agents/x", "/agents/x/.well-known/agent-card.json", 1),
        ("/agents/x/", "/agents/x/.well-known/agent.json", 2),
        ("/cards/x.json?v=2", "/cards/x.json", 1),
        ("/v1/card", "/v1/card", 3),
    ];
    for (endpoint, path, requests) in places {
        let mock = Mock::bare().await;
        mock.on(CARD, [http(405, "")]).on(path, [document(&card(&mock.url, json!({})))]);
        assert_eq!(
            discover(&format!("{}{endpoint}", mock.url)).await.unwrap().card().unwrap().name,
            "Mock"
        );
        let seen = mock.all_seen();
        assert_eq!(seen.len(), requests, "{endpoint}");
        assert_eq!(seen[0].uri.query(), endpoint.split_once('?').map(|(_, query)| query));
        assert_eq!(seen[0].headers["a2a-version"], "1.0");
    }
    let mock = Mock::bare().await;
    assert_says(
        discover(&mock.url).await.unwrap_err(),
        &["no agent card", CARD, "agent.json", "404"],
    );
}

#[tokio::test]
async fn a_card_that_is_too_large_or_no_card_is_refused() {
    let mock = Mock::with_card(json!({"description": "x".repeat(65536)})).await;
    assert_says(discover(&mock.url).await.unwrap_err(), &["65536", "max_card_bytes"]);
    for body in ["<html>", "[]", "{}"] {
        mock.on(CARD, [http(200, body)]);
        assert!(matches!(
            discover(&mock.url).await,
            Err(Error::Card { source: CardError::Malformed(_), .. })
        ));
    }
    mock.on(CARD, [http(200, &format!("\u{feff}{}", card(&mock.url, json!({}))))]);
    discover(&mock.url).await.unwrap();
}

#[tokio::test]
async fn redirects_of_the_card_are_followed_only_to_safe_places() {
    let (mock, moved) = (Mock::bare().await, Mock::start().await);
    mock.on(
        CARD,
        [
            redirect(&format!("{}{CARD}", moved.url)),
            redirect(&moved.url.replace("http:", "ftp:")),
            redirect(CARD),
        ],
    );
    discover(&mock.url).await.unwrap();
    assert_says(discover(&mock.url).await.unwrap_err(), &["redirected", "HTTPS"]);
    assert_says(discover(&mock.url).await.unwrap_err(), &["one redirect too many"]);
}

#[tokio::test]
async fn a_call_is_never_redirected() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    mock.on(STREAM, [redirect(&other.url), redirect("/elsewhere")]);
    let agent = approved(RemoteAgent::builder("remote", &mock.url).bearer("s3cr3t-token")).await;
    for _ in 0..2 {
        assert_says(agent.send("go").await.unwrap_err(), &["307"]);
    }
    assert_eq!((mock.calls().len(), other.all_seen().len()), (2, 0));
}

#[tokio::test]
async fn an_unsafe_interface_refuses_the_card_unless_the_user_names_another() {
    let mock = Mock::bare().await;
    let unspecified = mock.url.replace("127.0.0.1", "0.0.0.0");
    let plain_spare = [
        interface(&mock.url, "JSONRPC", "1.0"),
        interface("http://agents.invalid", "HTTP+JSON", "1.0"),
    ];
    for interfaces in [json!([interface(&unspecified, "JSONRPC", "1.0")]), json!(plain_spare)] {
        mock.set_card(json!({"supportedInterfaces": interfaces}));
        assert_says(discover(&mock.url).await.unwrap_err(), &["HTTPS", "interface_url"]);

        mock.on(STREAM, [completes("done")]);
        let agent = approved(
            RemoteAgent::builder("remote", &mock.url).interface_url(&mock.url).anonymous(),
        )
        .await;
        assert_eq!(agent.send("go").await.unwrap().text(), "done");
    }
}

#[tokio::test]
async fn the_first_interface_that_is_spoken_is_used_with_its_tenant() {
    let mock = Mock::bare().await;
    let mut usable = interface(&format!("{}/rpc", mock.url), "JSONRPC", "1.0.1");
    usable["tenant"] = json!("acme");
    let others =
        [interface("grpc.invalid:443", "GRPC", "1.0"), interface(&mock.url, "JSONRPC", "2.0")];
    mock.set_card(json!({"supportedInterfaces": [others[0], others[1], usable]}));
    mock.on(GET, [result(task("COMPLETED", "done"))]);
    let agent =
        approved(RemoteAgent::builder("remote", &mock.url).extension("urn:x").anonymous()).await;
    agent.get_task("t1").await.unwrap();
    let seen = &mock.seen(GET)[0];
    assert_eq!((seen.uri.path(), &seen.params["tenant"]), ("/rpc", &json!("acme")));
    assert_eq!(seen.headers["a2a-extensions"], "urn:x");

    mock.set_card(json!({"supportedInterfaces": others}));
    assert_says(
        discover(&mock.url).await.unwrap_err(),
        &["no JSON-RPC or HTTP+JSON interface", "GRPC 1.0, JSONRPC 2.0"],
    );
}

#[tokio::test]
async fn an_agent_of_0_2_is_called_in_its_own_words() {
    let mock = Mock::bare().await;
    let url = format!("{}/a2a/v1", mock.url);
    let old = json!({"name": "Old", "url": url, "protocolVersion": "0.2.5", "defaultOutputModes": ["text"], "supportsAuthenticatedExtendedCard": true});
    let answer =
        json!({"kind": "message", "role": "agent", "parts": [{"kind": "text", "text": "hello"}]});
    mock.on("/.well-known/agent.json", [document(&old)]).on("message/send", [result(answer)]);
    mock.on("/agent/authenticatedExtendedCard", [document(&json!({"name": "Older"}))]);

    let agent = mock.agent().await;
    let parts = [Part::bytes([0, 255, 254], "image/png").named("a.png"), Part::data(json!({}))];
    assert_eq!(agent.send(agent_a2a::protocol::Message::new(parts)).await.unwrap().text(), "hello");
    let params = &mock.seen("message/send")[0].params;
    let file = json!({"kind": "file", "file": {"bytes": "AP/+", "name": "a.png", "mimeType": "image/png"}});
    assert_eq!(params["message"]["parts"], json!([file, {"kind": "data", "data": {}}]));
    assert_eq!(
        params["configuration"],
        json!({"historyLength": 1, "blocking": false, "acceptedOutputModes": ["text"]})
    );
    assert_eq!(agent.extended_card().await.unwrap().name, "Older");
}

#[tokio::test]
async fn an_interface_is_a_url_or_a_path_and_never_a_placeholder() {
    let mock = Mock::bare().await;
    let unfilled = format!("{}/${{PATH}}", mock.url);
    for url in ["{{BASE}}", "{{BASE}}/a2a", "$BASE", "<your-url>", "agents.invalid/a2a", &unfilled]
    {
        mock.set_card(json!({"supportedInterfaces": [interface(url, "JSONRPC", "1.0")]}));
        let refused = discover(&mock.url).await;
        assert!(
            matches!(refused, Err(Error::Card { source: CardError::UnsafeInterface { .. }, .. })),
            "{url}"
        );
    }
    mock.set_card(json!({"supportedInterfaces": [interface("/a2a", "JSONRPC", "1.0")]}));
    assert_eq!(discover(&mock.url).await.unwrap().interface().unwrap().0.path(), "/a2a");
}
