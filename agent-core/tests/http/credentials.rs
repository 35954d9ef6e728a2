use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agent_core::BoxError;
use agent_core::http::{Credential, CredentialProvider, ErrorKind, OAuth2, Request, Url};
use futures_util::future::join_all;
use serde_json::{Value, json};
use wiremock::matchers::{header, path};
use wiremock::{Mock, MockServer};

use crate::servers::{answer_at, answering, at, raw, received, send, status};

/// Issues `token-1`, `token-2` and so on at `/token`.
async fn issuing(expires_in: Value) -> (MockServer, OAuth2) {
    let server = answering(status(200)).await;
    let issued = AtomicUsize::new(1);
    let issue = move |_: &wiremock::Request| {
        let token = format!("token-{}", issued.fetch_add(1, Ordering::Relaxed));
        status(200).set_body_json(json!({"access_token": token, "expires_in": expires_in}))
    };
    let endpoint = Mock::given(path("/token")).respond_with(issue);
    endpoint.mount(&server).await;
    let grant = OAuth2::new(at(&server, "/token"), "my id", "client+secret");
    (server, grant)
}

async fn tokens_used(server: &MockServer) -> Vec<String> {
    let requests = received(server).await.into_iter();
    let calls = requests.filter(|request| request.url.path() == "/api");
    let token =
        |call: wiremock::Request| call.headers["authorization"].to_str().unwrap()[7..].into();
    calls.map(token).collect()
}

#[tokio::test]
async fn each_credential_lands_in_its_place() {
    let server = answering(status(200)).await;
    let request = Request::get(at(&server, "/?a=b%20c&key=stale"))
        .header("cookie", "theme=dark")
        .credential(Credential::basic("ana", "pass:word"))
        .credential(Credential::header("X-Api-Key", "from-a-file\n"))
        .credential(Credential::query("key", "a&b=c d"))
        .credential(Credential::cookie("session", "abc"));
    send(request).await.unwrap();

    let seen = &received(&server).await[0];
    assert_eq!(seen.headers["authorization"], "Basic YW5hOnBhc3M6d29yZA==");
    assert_eq!(seen.headers["x-api-key"], "from-a-file");
    assert_eq!(seen.headers["cookie"], "theme=dark; session=abc");
    assert_eq!(seen.url.query(), Some("a=b%20c&key=a%26b%3Dc%20d"));
    assert!(seen.headers.contains_key("user-agent"));
}

#[tokio::test]
async fn a_value_that_would_add_a_header_or_cookie_is_refused_by_name() {
    let server = answering(status(200)).await;
    let request = || Request::get(at(&server, "/"));
    for request in [
        request().header("X-Key", "hunter2\r\nX-Other: 1"),
        request().credential(Credential::header("X-Key", "hunter2\nmore")),
        request().credential(Credential::cookie("X-Key", "hunter2; other=1")),
    ] {
        let error = send(request).await.unwrap_err();
        assert!(error.to_string().contains("X-Key"), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"));
        assert!(!error.may_have_been_sent());
    }
    assert!(received(&server).await.is_empty());
}

#[tokio::test]
async fn echoed_secrets_are_masked_in_errors() {
    let echo = "bad keys: hunter2, hunter%2F3, YW5hOmh1bnRlcjQ=, hunter4";
    let server = answering(status(500).set_body_string(echo)).await;
    let request = Request::get(at(&server, "/hunter2"))
        .conceal("hunter2".into())
        .credential(Credential::query("key", "hunter/3"))
        .credential(Credential::basic("ana", "hunter4"));
    let shown = format!("{request:?}");
    let response = send(request).await.unwrap();
    let shown = format!("{shown} {response:?}");
    let error = response.error_for_status().await.unwrap_err();

    let shown = format!("{shown} {error} {error:?}");
    assert!(shown.contains("HTTP 500 Internal Server Error: bad keys: [redacted]"));
    assert!(!shown.contains("hunter") && !shown.contains("YW5h"), "{shown}");
}

#[tokio::test]
async fn a_hang_up_shows_neither_path_nor_query() {
    let origin = raw([], Duration::ZERO).await;
    let url = origin.join("/hunter1?key=hunter2").unwrap();
    let error = send(Request::get(url)).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Interrupted(_)));
    assert!(error.may_have_been_sent());
    assert!(!format!("{error} {error:?}").contains("hunter"));
}

#[tokio::test]
async fn requests_that_start_together_share_one_token() {
    let (server, grant) = issuing(json!(3600)).await;
    let credential = Credential::oauth2(grant.scopes(["read", "write"]));
    let request = Request::get(at(&server, "/api")).credential(credential);
    let responses = join_all((0..5).map(|_| send(request.clone()))).await;

    assert_eq!(tokens_used(&server).await, ["token-1"; 5]);
    let grant = &received(&server).await[0];
    assert_eq!(grant.body, b"grant_type=client_credentials&scope=read+write");
    // "my+id:client%2Bsecret"
    let encoded = "Basic bXkraWQ6Y2xpZW50JTJCc2VjcmV0";
    assert_eq!(grant.headers["authorization"], encoded);
    let redactor = responses[0].as_ref().unwrap().redactor();
    assert_eq!(redactor.redact("token-1"), "[redacted]");
}

#[tokio::test]
async fn an_expired_token_is_replaced() {
    let (server, grant) = issuing(json!("0")).await;
    let credential = Credential::oauth2(grant.secret_in_body().parameter("audience", "shop"));
    let request = Request::get(at(&server, "/api")).credential(credential);
    send(request.clone()).await.unwrap();
    send(request).await.unwrap();

    assert_eq!(tokens_used(&server).await, ["token-1", "token-2"]);
    let form = String::from_utf8(received(&server).await.remove(0).body).unwrap();
    assert!(form.ends_with("&audience=shop&client_id=my+id&client_secret=client%2Bsecret"));
}

#[tokio::test]
async fn only_a_cached_token_is_renewed_on_401() {
    let (server, grant) = issuing(json!(3600)).await;
    let revoked = Mock::given(header("authorization", "Bearer token-1"));
    revoked.respond_with(status(401)).mount(&server).await;
    let request = Request::get(at(&server, "/api")).credential(Credential::oauth2(grant));

    assert_eq!(send(request.clone()).await.unwrap().status(), 401);
    assert_eq!(send(request).await.unwrap().status(), 200);
    assert_eq!(tokens_used(&server).await, ["token-1", "token-1", "token-2"]);
}

#[tokio::test]
async fn a_401_after_a_redirect_does_not_repeat_a_post() {
    let (server, grant) = issuing(json!(3600)).await;
    let done = status(303).insert_header("location", "/receipt");
    answer_at(&server, "/api", done).await;
    answer_at(&server, "/receipt", status(401)).await;
    let request = Request::post(at(&server, "/api")).credential(Credential::oauth2(grant));

    for _ in 0..3 {
        assert_eq!(send(request.clone()).await.unwrap().status(), 401);
    }
    assert_eq!(tokens_used(&server).await, ["token-1", "token-1", "token-2"]);
}

#[tokio::test]
async fn a_refused_grant_sends_nothing() {
    let server = answering(status(200)).await;
    let refusal = status(400).set_body_string("invalid_client: hunter2");
    answer_at(&server, "/token", refusal).await;
    let credential = Credential::oauth2(OAuth2::new(at(&server, "/token"), "id", "hunter2"));
    let request = Request::post(at(&server, "/api")).credential(credential);
    let error = send(request).await.unwrap_err();

    assert!(error.to_string().ends_with("invalid_client: [redacted]"));
    assert!(!error.may_have_been_sent());
    assert!(tokens_used(&server).await.is_empty());
}

#[tokio::test]
async fn the_host_can_provide_credentials() {
    struct ByPath;

    #[async_trait::async_trait]
    impl CredentialProvider for ByPath {
        async fn credential(&self, url: &Url) -> Result<Credential, BoxError> {
            Ok(Credential::bearer(format!("for{}", url.path())))
        }
    }

    let server = answering(status(200)).await;
    let request = Request::get(at(&server, "/api")).credential(Credential::provider(ByPath));
    let response = send(request).await.unwrap();
    assert_eq!(tokens_used(&server).await, ["for/api"]);
    assert_eq!(response.secrets(), ["for/api".into()]);
}
