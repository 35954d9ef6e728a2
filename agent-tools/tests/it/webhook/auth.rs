use agent_core::http::{AddressPolicy, Client};
use agent_core::{Caller, Context};

use super::*;

#[tokio::test]
async fn each_kind_of_credential_reaches_its_place() {
    let api = api().await;
    let run = Context::new(Caller::local().secret("key", "k3y\n").secret("word", "pw"));
    for (auth, header, value) in [
        (json!({ "type": "bearer", "token": "#{key}" }), "authorization", "Bearer k3y"),
        (
            json!({ "type": "basic", "username": "ana", "password": "#{word}" }),
            "authorization",
            "Basic YW5hOnB3",
        ),
        (json!({ "type": "basic", "username": "#{word}" }), "authorization", "Basic cHc6"),
        (json!({ "type": "api_key", "header": "X-Key", "key": "#{key}" }), "x-key", "k3y"),
    ] {
        call_in(&hook(json!({ "url": api.url("/"), "auth": auth })), json!({}), &run)
            .await
            .unwrap();
        assert_eq!(api.header(header).await.unwrap(), value);
    }
    let auth = json!({ "type": "api_key", "query": "key", "key": "#{key}" });
    call_in(&hook(json!({ "url": api.url("/?a=1"), "auth": auth })), json!({}), &run)
        .await
        .unwrap();
    assert_eq!(api.target().await, "/?a=1&key=k3y");
}

#[tokio::test]
async fn the_api_sees_only_the_tools_own_credential() {
    let api = api().await;
    let run = Context::new(
        Caller::local().secret("authorization", "Bearer inbound").secret("own", "outbound"),
    );
    let tool =
        hook(json!({ "url": api.url("/"), "headers": { "Authorization": "Bearer #{own}" } }));
    call_in(&tool, json!({}), &run).await.unwrap();
    assert_eq!(api.header("authorization").await.unwrap(), "Bearer outbound");
    assert!(!format!("{:?}", api.last().await).contains("inbound"));
}

#[tokio::test]
async fn an_oauth2_token_is_kept_for_its_own_client_and_masked() {
    let issuer = Api::answering(|request: &wiremock::Request| {
        let form = String::from_utf8_lossy(&request.body);
        ok(json!({ "access_token": format!("fetched-{}", form.rsplit('=').next().unwrap()), "expires_in": 3600 }))
    })
    .await;
    let api = Api::answering(|request: &wiremock::Request| {
        ok(json!({ "you": request.headers["authorization"].to_str().unwrap() }))
    })
    .await;
    let tool = hook(json!({
        "url": api.url("/"),
        "save": { "you": "you" },
        "auth": { "type": "oauth2", "token_url": issuer.url("/"), "client_id": "app", "client_secret": "#{key}", "secret_in_body": true },
    }));
    for key in ["first", "second", "first"] {
        let run = Context::new(Caller::local().secret("key", key));
        assert_eq!(
            call_in(&tool, json!({}), &run).await.unwrap(),
            r#"{"you":"Bearer [redacted]"}"#
        );
        assert_eq!(run.render("#{you}").unwrap(), "Bearer [redacted]");
        assert_eq!(api.header("authorization").await.unwrap(), format!("Bearer fetched-{key}"));
    }
    assert_eq!(issuer.requests().await.len(), 2);
}

#[tokio::test]
async fn a_secret_echoed_with_unicode_escapes_is_masked() {
    let echo = r#"{"key":"t0p\u002Bs3cret\/k\u003cey"}"#;
    for status in [200, 401] {
        let api =
            Api::answering(ResponseTemplate::new(status).set_body_raw(echo, "application/json"))
                .await;
        let tool = hook(json!({ "url": api.url("/"), "headers": { "X-Key": "#{token}" } }));
        let (Ok(shown) | Err(shown)) = call(&tool, json!({})).await;
        assert_has(shown, r#"{"key":"[redacted]"}"#);
    }
}

#[tokio::test]
async fn a_url_that_is_a_secret_is_masked_even_in_part() {
    let api = Api::answering(
        ResponseTemplate::new(404).set_body_string("Cannot POST /services/T1/B2/s3cret"),
    )
    .await;
    let run = Context::new(Caller::local().secret("chat_url", api.url("/services/T1/B2/s3cret")));
    let tool = hook(json!({ "method": "POST", "url": "#{chat_url}" }));
    assert_has(call_in(&tool, json!({}), &run).await.unwrap_err(), "Cannot POST [redacted]");
    assert_eq!(tool.dry_run(json!({}), &run).await.unwrap(), "POST [redacted]\n");
}

#[tokio::test]
async fn secrets_cross_no_network_in_the_clear_unless_allowed() {
    // This client refuses every destination, so nothing can leave the machine.
    let closed = Client::builder()
        .address_policy(AddressPolicy::new(|_| false).only_hosts(["none.invalid"]));
    let tool = Webhook::get("hook", "http://shop.invalid/")
        .header("X-Key", "#{token}")
        .client(closed.build().unwrap());
    assert_has(call(&tool.clone().build().unwrap(), json!({})).await.unwrap_err(), "allow_http");
    assert_has(
        call(&tool.allow_http().build().unwrap(), json!({})).await.unwrap_err(),
        "address policy",
    );
}

#[tokio::test]
async fn a_dry_run_shows_the_request_without_its_secrets() {
    let api = api().await;
    let tool = hook(json!({
        "method": "POST",
        "url": api.url("/#{id}?key=#{token}"),
        "headers": { "X-Key": "#{token}" },
        "parameters": { "id": text() },
        "body": { "key": "#{token}" },
        "auth": { "type": "bearer", "token": "#{token}" },
        "require_approval": true,
    }));
    let run = context(json!({}));
    let expected = format!(
        "POST {}\nx-key: [redacted]\ncontent-type: application/json\nauthorization: Bearer [redacted]\n\n{{\"key\":\"[redacted]\"}}\n",
        api.url("/a%20b?key=[redacted]")
    );
    assert_eq!(tool.dry_run(json!({ "id": "a b" }), &run).await.unwrap(), expected);
    assert!(tool.dry_run(json!({}), &run).await.is_err());
    assert!(api.requests().await.is_empty());
}
