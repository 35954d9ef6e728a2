//! Placing credentials by the card's schemes, and keeping them out of everything else.

use agent_a2a::protocol::Update;
use agent_a2a::{Error, RemoteAgent, RemoteAgentBuilder};
use agent_core::http::{Credential, CredentialProvider, Url};
use serde_json::{Value, json};

use crate::support::*;

const TOKEN: &str = "s3cr3t-token";

async fn demanding(schemes: Value, requirements: Value) -> Mock {
    let mock = Mock::with_card(json!({"securitySchemes": schemes, "security": requirements})).await;
    mock.on(STREAM, [completes("done")]);
    mock
}

fn key_in(place: &str) -> Value {
    json!({"type": "apiKey", "in": place, "name": "key"})
}

fn http_scheme(name: &str) -> Value {
    json!({"type": "http", "scheme": name})
}

fn builder(mock: &Mock) -> RemoteAgentBuilder {
    RemoteAgent::builder("remote", &mock.url)
}

async fn from_file(mock: &Mock, credentials: Value) -> RemoteAgent {
    let environment = |name: &str| match name {
        "KEY" => Some(TOKEN.into()),
        "USER" => Some("ann".into()),
        "PAIR" => Some("ann:pw:1".into()),
        _ => None,
    };
    let settings =
        serde_json::from_value(json!({"endpoint": mock.url, "credentials": credentials})).unwrap();
    approved(
        client(json!({"role": "consume"})).with_environment(environment).load("remote", settings),
    )
    .await
}

async fn request_of(agent: &RemoteAgent, mock: &Mock) -> Seen {
    agent.send("go").await.unwrap();
    mock.seen(STREAM).pop().unwrap()
}

#[tokio::test]
async fn a_variable_goes_where_its_scheme_says() {
    let places = [
        (http_scheme("Bearer"), json!("KEY"), "authorization", "Bearer s3cr3t-token"),
        (
            json!({"type": "openIdConnect", "openIdConnectUrl": ""}),
            json!("KEY"),
            "authorization",
            "Bearer s3cr3t-token",
        ),
        (http_scheme("basic"), json!("PAIR"), "authorization", "Basic YW5uOnB3OjE="),
        (
            http_scheme("basic"),
            json!({"username_env": "USER", "password_env": "USER"}),
            "authorization",
            "Basic YW5uOmFubg==",
        ),
        (key_in("header"), json!("KEY"), "key", TOKEN),
        (key_in("cookie"), json!("KEY"), "cookie", "key=s3cr3t-token"),
    ];
    for (scheme, variable, header, value) in places {
        let mock = demanding(json!({"s": scheme}), json!([{"s": []}])).await;
        assert_eq!(
            request_of(&from_file(&mock, json!({"s": variable})).await, &mock).await.headers
                [header],
            value
        );
    }
    let mock = demanding(json!({"s": key_in("query")}), json!([{"s": []}])).await;
    assert_eq!(
        request_of(&approved(builder(&mock).api_key(TOKEN)).await, &mock).await.uri.query(),
        Some("key=s3cr3t-token")
    );
}

#[tokio::test]
async fn one_requirement_is_enough_and_needs_all_of_its_schemes() {
    let schemes =
        json!({"a": http_scheme("basic"), "b": http_scheme("bearer"), "c": key_in("header")});
    let mock = demanding(schemes, json!([{"a": []}, {"b": [], "c": []}])).await;
    let seen =
        request_of(&approved(builder(&mock).bearer("first-token").api_key(TOKEN)).await, &mock)
            .await;
    assert_eq!(
        [&seen.headers["authorization"], &seen.headers["key"]],
        ["Bearer first-token", TOKEN]
    );

    let error = approved(builder(&mock).bearer(TOKEN)).await.send("go").await.unwrap_err();
    assert!(matches!(error, Error::Credentials { .. }));
    assert_says(error, &["`a` needs a user name", "`c` needs an API key"]);
    assert_says(approved(builder(&mock).anonymous()).await.send("go").await.unwrap_err(), &["`a`"]);
    assert_says(
        from_file(&mock, json!({"a": "UNSET"})).await.send("go").await.unwrap_err(),
        &["`a`", "UNSET", "not set"],
    );
    assert_eq!(mock.calls().len(), 1);
}

#[tokio::test]
async fn a_card_that_requires_nothing_still_gets_what_the_user_configured() {
    let mock = demanding(json!({"s": key_in("header")}), json!([{}, {"s": []}])).await;
    assert!(!request_of(&mock.agent().await, &mock).await.headers.contains_key("key"));
    assert_eq!(
        request_of(&from_file(&mock, json!({"s": "KEY"})).await, &mock).await.headers["key"],
        TOKEN
    );

    let mock = demanding(json!({}), json!([])).await;
    assert_says(
        from_file(&mock, json!({"s": "KEY"})).await.send("go").await.unwrap_err(),
        &["no scheme `s`", "bearer_env"],
    );
    let agent = from_file(
        &mock,
        json!({"s": {"bearer_env": "KEY"}, "t": {"header": "x-key", "key_env": "KEY"}}),
    )
    .await;
    let seen = request_of(&agent, &mock).await;
    assert_eq!(
        [&seen.headers["authorization"], &seen.headers["x-key"]],
        ["Bearer s3cr3t-token", TOKEN]
    );
}

#[tokio::test]
async fn client_credentials_get_one_token_with_the_required_scopes() {
    let issuer = Mock::bare().await;
    issuer.on("/token", [document(&json!({"access_token": "issued-token", "expires_in": 600}))]);
    let scheme = |url: &str| json!({"s": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": url}}}});
    let mock =
        demanding(scheme(&format!("{}/token", issuer.url)), json!([{"s": ["read", "write"]}]))
            .await;
    let agent =
        from_file(&mock, json!({"s": {"client_id_env": "USER", "client_secret_env": "KEY"}})).await;
    assert_says(agent.status().unwrap(), &[&issuer.url]);
    for _ in 0..2 {
        assert_eq!(request_of(&agent, &mock).await.headers["authorization"], "Bearer issued-token");
        agent.refresh().await.unwrap();
    }
    let [asked] = &issuer.all_seen()[..] else { panic!("{:?}", issuer.all_seen()) };
    assert_says(&asked.body, &["scope=read+write"]);

    let mock = demanding(scheme(&issuer.url.replace("http:", "ftp:")), json!([{"s": []}])).await;
    assert_says(
        approved(builder(&mock).oauth2("id", TOKEN)).await.send("go").await.unwrap_err(),
        &["token URL", "HTTPS"],
    );
}

#[tokio::test]
async fn the_hosts_provider_meets_a_scheme_that_this_crate_does_not_know() {
    struct Provider;
    #[async_trait::async_trait]
    impl CredentialProvider for Provider {
        async fn credential(&self, url: &Url) -> Result<Credential, agent_core::BoxError> {
            Ok(Credential::header("x-signed", format!("for {}", url.path())))
        }
    }
    let mock = demanding(json!({"s": http_scheme("negotiate")}), json!([{"s": []}])).await;
    let agent = approved(builder(&mock).credential(Credential::provider(Provider))).await;
    assert_eq!(request_of(&agent, &mock).await.headers["x-signed"], "for /");
}

#[tokio::test]
async fn an_echoed_credential_is_masked_everywhere() {
    let mock = Mock::start().await;
    let rpc = document(&json!({"error": {"code": -32603, "message": TOKEN, "data": [TOKEN]}}));
    let split = events([chunk("s3cr3t", false), chunk("-token", true), status("COMPLETED", "")]);
    let malformed = result(json!({"task": TOKEN}));
    mock.on(
        STREAM,
        [
            http(401, TOKEN),
            rpc,
            malformed,
            completes(TOKEN),
            split,
            events([status("FAILED", TOKEN)]),
        ],
    );
    let agent = approved(builder(&mock).bearer(TOKEN)).await;
    for _ in 0..6 {
        let shown = format!(
            "{:?} {agent:?}",
            agent.send("go").await.map_err(|error| (error.to_string(), error))
        );
        assert!(!shown.contains(TOKEN), "{shown}");
    }
    let mut in_two_parts = task("COMPLETED", "x");
    in_two_parts["artifacts"][0]["parts"] = json!([{"text": "s3cr3t"}, {"text": "-token"}]);
    mock.on(GET, [result(in_two_parts)]);
    assert_eq!(agent.get_task("t1").await.unwrap().artifacts[0].text(), "[redacted]");
    let parts =
        json!([{"text": "s3cr3t", "metadata": {"n": 1}}, {"text": "-token", "metadata": {"n": 2}}]);
    let mut in_an_artifact = snapshot("COMPLETED", "x");
    in_an_artifact["task"]["artifacts"][0]["parts"] = parts.clone();
    for reply in [in_an_artifact, json!({"message": {"parts": parts}})] {
        mock.on(STREAM, [result(reply)]);
        assert_eq!(agent.send("go").await.unwrap().text(), "[redacted]");
    }
}

/// The text of each update that has some, and the task as it stands at the end.
async fn streamed(mock: &Mock, updates: Vec<Value>) -> (Vec<String>, String) {
    let ends = [snapshot("WORKING", ""), status("COMPLETED", "")];
    mock.on(STREAM, [events([&ends[..1], &updates, &ends[1..]].concat())]);
    let agent = approved(builder(mock).bearer(TOKEN)).await;
    let (mut stream, mut texts) = (agent.stream("go").await.unwrap(), Vec::new());
    while let Some(update) = stream.next().await.unwrap() {
        texts.extend(match update {
            Update::Artifact(chunk) => Some(chunk.artifact.text()),
            Update::Status(update) => update.status.message.map(|message| message.text()),
            _ => None,
        });
    }
    (texts, format!("{:?}", stream.task()))
}

#[tokio::test]
async fn a_stream_masks_a_credential_wherever_its_chunks_split_it() {
    let (mock, text) = (Mock::start().await, format!("Use {TOKEN} now"));
    let in_status = |text: &str| {
        let mut update = status("WORKING", text);
        update["statusUpdate"]["status"]["message"]["messageId"] = json!("m");
        update
    };
    for size in 1..text.len() {
        let pieces = text.as_bytes().chunks(size).map(|piece| str::from_utf8(piece).unwrap());
        let chunks = pieces.clone().map(|piece| chunk(piece, true));
        let between_notes = chunks.clone().flat_map(|chunk| [chunk, status("WORKING", "")]);
        for updates in [chunks.collect(), between_notes.collect(), pieces.map(in_status).collect()]
        {
            let (texts, task) = streamed(&mock, updates).await;
            let shown = texts.concat();
            let start = shown.strip_prefix("Use ").and_then(|it| it.strip_suffix("[redacted] now"));
            assert!(start.is_some_and(|start| "s3c".starts_with(start)), "{size}: {texts:?}");
            assert!(!task.contains(TOKEN), "{size}: {task}");
        }
    }
    let again =
        vec![in_status("s3cr"), in_status("3t-"), snapshot("WORKING", "3t-"), in_status("token")];
    assert_eq!(streamed(&mock, again).await.0.concat(), "[redacted]");
    let growing = ["Use s3cr3t", "Use s3cr3t-tok", "Use s3cr3t-token"];
    let replaced = growing.map(|text| chunk(text, false));
    assert_eq!(streamed(&mock, replaced.into()).await.0.concat(), "Use [redacted]");
    assert_eq!(
        streamed(&mock, growing.map(in_status).into()).await.0,
        ["Use ", "Use ", "Use [redacted]"]
    );
}

#[tokio::test]
async fn a_stream_leaves_text_alone_that_only_begins_as_a_credential_does() {
    let pieces = ["It is s3cr", "3t", "ive, not s3cr3t-tok"];
    let chunks = pieces.map(|piece| chunk(piece, true));
    assert_eq!(streamed(&Mock::start().await, chunks.into()).await.0, pieces);
}

#[tokio::test]
async fn an_update_that_is_held_stops_no_other_and_comes_before_an_error() {
    let mock = Mock::start().await;
    let updates = vec![status("WORKING", "It is s3cr"), chunk("One", true), chunk("Two", true)];
    assert_eq!(streamed(&mock, updates).await.0, ["One", "Two", "It is s3cr"]);

    let said = json!({"message": {"parts": [{"text": "It is s3cr"}]}});
    mock.on(STREAM, [Answer::Stream(vec![event(said), Piece::Cut])]);
    let mut stream = approved(builder(&mock).bearer(TOKEN)).await.stream("go").await.unwrap();
    assert!(matches!(stream.next().await, Ok(Some(Update::Message(_)))));
    assert_says(stream.next().await.unwrap_err(), &["broke"]);
}

#[test]
fn a_rust_caller_must_pass_a_credential_or_say_that_there_is_none() {
    assert_says(
        RemoteAgent::builder("remote", "https://agents.invalid").build().unwrap_err(),
        &["anonymous()"],
    );
}

#[tokio::test]
async fn a_protected_card_is_asked_for_again_with_a_credential_that_was_written_out() {
    let credentials = |seen: Vec<Seen>| -> Vec<bool> {
        seen.iter().map(|seen| seen.headers.contains_key("authorization")).collect()
    };
    let (mock, elsewhere) = (Mock::bare().await, Mock::start().await);
    let moved =
        Answer::Plain(307, vec![("location", format!("{}{CARD}", elsewhere.url))], String::new());
    for status in [401, 403] {
        let echo = card(&mock.url, json!({"description": TOKEN}));
        mock.on(CARD, [http(status, ""), document(&echo)]);
        let agent = from_file(&mock, json!({"s": {"bearer_env": "KEY"}})).await;
        assert_eq!(agent.status().unwrap().card().unwrap().description, "[redacted]");
    }
    assert_eq!(credentials(mock.seen(CARD)), [false, true, false, true]);

    mock.on(CARD, [http(401, ""), moved]);
    approved(builder(&mock).bearer(TOKEN)).await;
    assert_eq!(credentials(elsewhere.all_seen()), [false]);

    // Only a card can say where these go.
    let mock = Mock::bare().await;
    mock.on(CARD, [http(401, "")]);
    let unplaced = builder(&mock).api_key(TOKEN).secret("s", TOKEN).oauth2("id", TOKEN);
    assert_says(
        unplaced.build().unwrap().refresh().await.unwrap_err(),
        &["needs a credential", "bearer_env"],
    );
    assert!(!format!("{:?}", mock.all_seen()).contains(TOKEN));
}

#[tokio::test]
async fn openid_discovery_finds_the_token_endpoint_and_the_request_has_the_users_scopes_and_fields()
{
    let issuer = Mock::bare().await;
    let describe = |endpoint: &str| {
        let methods = ["client_secret_post"];
        let configuration =
            json!({"token_endpoint": endpoint, "token_endpoint_auth_methods_supported": methods});
        issuer.on("/openid", [document(&configuration)]);
    };
    describe(&format!("{}/token", issuer.url));
    issuer
        .on("/token", [document(&json!({"access_token": "issued-token", "token_type": "bearer"}))]);
    let scheme =
        json!({"type": "openIdConnect", "openIdConnectUrl": format!("{}/openid", issuer.url)});
    let mock = demanding(json!({"s": scheme}), json!([{"s": ["openid"]}])).await;
    let written = json!({"client_id_env": "USER", "client_secret_env": "KEY", "scopes": ["read"], "fields": {"audience": "ops"}});
    let in_rust = || {
        builder(&mock).oauth2_scopes(["read"]).oauth2("ann", TOKEN).oauth2_field("audience", "ops")
    };
    for agent in [from_file(&mock, json!({"s": written})).await, approved(in_rust()).await] {
        for _ in 0..2 {
            assert_eq!(
                request_of(&agent, &mock).await.headers["authorization"],
                "Bearer issued-token"
            );
        }
        assert_says(
            issuer.seen("/token").pop().unwrap().body,
            &["scope=read&audience=ops&client_id=ann"],
        );
    }
    assert_eq!(issuer.calls(), ["/openid", "/token", "/openid", "/token"]);

    issuer.on("/token", [document(&json!({"access_token": "issued-token", "token_type": "DPoP"}))]);
    assert_says(approved(in_rust()).await.send("go").await.unwrap_err(), &["DPoP", "only bearer"]);
    describe(&issuer.url.replace("http:", "ftp:"));
    assert_says(
        approved(in_rust()).await.send("go").await.unwrap_err(),
        &["token_endpoint", "HTTPS"],
    );
    assert_eq!(mock.seen(STREAM).len(), 4);
}
