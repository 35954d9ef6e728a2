use std::process::Command;

use agent_core::http::{
    AddressPolicy, Client, Credential, ErrorKind, OAuth2, Request, Url, is_loopback, reqwest,
};
use tokio::net::TcpSocket;

use crate::servers::{answer_at, answering, at, received, send, status};

fn restricted(policy: AddressPolicy) -> Client {
    Client::builder().address_policy(policy).build().unwrap()
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let other = answering(status(200)).await;
    let target = at(&other, "/?token=hunter2");
    let server = answering(status(307).insert_header("location", target.as_str())).await;
    let request = Request::post(at(&server, "/")).credential(Credential::header("x-key", "key1"));
    let response = send(request).await.unwrap();

    assert_eq!(response.location(), Some(target));
    let error = response.error_for_status().await.unwrap_err().to_string();
    assert!(error.contains(&other.uri()) && !error.contains("hunter2"));
    assert!(received(&other).await.is_empty());
}

#[tokio::test]
async fn a_redirect_within_the_origin_keeps_credentials_and_sends_no_referer() {
    let server = answering(status(200)).await;
    answer_at(&server, "/a", status(307).insert_header("location", "/b")).await;
    answer_at(&server, "/b", status(303).insert_header("location", "/c")).await;
    let key = Credential::query("key", "key1");
    let request = Request::post(at(&server, "/a")).json(&1).credential(key);
    assert_eq!(send(request.clone()).await.unwrap().status(), 200);

    let seen = received(&server).await;
    let hops = seen.iter().map(|hop| (hop.method.as_str(), &*hop.body));
    assert!(hops.eq([("POST", &b"1"[..]), ("POST", b"1"), ("GET", b"")]));
    assert_eq!(seen[2].url.query(), Some("key=key1"));
    assert!(!seen[2].headers.contains_key("referer"));
    assert_eq!(send(request.no_redirects()).await.unwrap().status(), 307);
}

#[tokio::test]
async fn a_redirect_loop_ends() {
    let server = answering(status(302).insert_header("location", "/")).await;
    let response = send(Request::get(at(&server, "/"))).await.unwrap();
    assert_eq!(response.status(), 302);
    assert_eq!(received(&server).await.len(), 6);
}

#[tokio::test]
async fn the_policy_stops_every_spelling_of_a_forbidden_address() {
    let server = answering(status(200)).await;
    let client = restricted(AddressPolicy::public());
    let port = server.address().port();
    for host in ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "localhost"] {
        let request = Request::get(format!("http://{host}:{port}").parse().unwrap());
        let error = client.send(&request).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Forbidden), "{error}");
        assert!(!error.may_have_been_sent());
    }
    assert!(received(&server).await.is_empty());
}

#[tokio::test]
async fn the_policy_covers_the_token_endpoint() {
    let server = answering(status(200)).await;
    let client = restricted(AddressPolicy::new(|ip| ip.is_loopback()).only_hosts(["LocalHost"]));
    let mut by_name = at(&server, "/");
    by_name.set_host(Some("localhost")).unwrap();
    let request = Request::get(by_name);
    assert_eq!(client.send(&request).await.unwrap().status(), 200);

    let grant = OAuth2::new(at(&server, "/token"), "id", "secret");
    let request = request.credential(Credential::oauth2(grant));
    let error = client.send(&request).await.unwrap_err();
    assert!(error.to_string().contains("policy forbids"), "{error}");
    assert_eq!(received(&server).await.len(), 1);
}

#[test]
fn addresses_are_classified_without_connecting() {
    let is_public = |address: &str| AddressPolicy::public().permits(address.parse().unwrap());
    let reserved = "0.0.0.0 10.1.2.3 100.127.0.1 127.9.9.9 169.254.1.1 172.31.255.255 192.168.0.1 \
        198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 \
        2002:a00:1:: 2001::1 2001:db8::1 fd00::1 fe80::1 ff02::1";
    let public =
        "11.0.0.1 100.128.0.1 172.32.0.1 223.0.0.1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2a00::1";
    assert_eq!(reserved.split(' ').find(|address| is_public(address)), None);
    assert_eq!(public.split(' ').find(|address| !is_public(address)), None);
}

#[test]
fn hosts_are_classified_without_connecting() {
    let url = |host: &str| Url::parse(&format!("https://{host}")).unwrap();
    let policy = AddressPolicy::public().only_hosts(["*.Shop.example", "bücher.example"]);
    let permits = |host| policy.permits_url(&url(host));
    assert!(permits("api.shop.example.") && permits("BÜCHER.example"));
    assert!(!permits("myshop.example") && !permits("api.shop.example.other.example"));

    let loopback = |host| is_loopback(&url(host));
    assert!(loopback("localhost") && loopback("127.0.0.2") && loopback("[::1]"));
    assert!(!loopback("0.0.0.0") && !loopback("localhost.example"));
}

#[tokio::test]
async fn a_refused_connection_sent_nothing() {
    let bound_but_deaf = TcpSocket::new_v4().unwrap();
    bound_but_deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", bound_but_deaf.local_addr().unwrap());
    let error = send(Request::get(url.parse().unwrap())).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Connect(_)));
    assert!(!error.may_have_been_sent());
    assert!(error.to_string().starts_with(&url));
}

/// The environment is shared by all threads, so the test runs itself again in a child process.
#[tokio::test]
async fn the_environments_proxy_is_not_used_for_loopback() {
    if let Ok(url) = std::env::var("PROXY_TEST_TARGET") {
        let request = Request::get(url.parse().unwrap());
        let plain = Client::from(reqwest::Client::new());
        assert_eq!(plain.send(&request).await.unwrap().status(), 502);
        assert_eq!(send(request).await.unwrap().status(), 200);
        return;
    }
    let (server, proxy) = (answering(status(200)).await, answering(status(502)).await);
    let child = Command::new(std::env::current_exe().unwrap())
        .arg("the_environments_proxy_is_not_used_for_loopback")
        .env_clear()
        .envs([("PROXY_TEST_TARGET", server.uri()), ("HTTP_PROXY", proxy.uri())])
        .output()
        .unwrap();
    assert!(child.status.success(), "{child:?}");
    assert_eq!(received(&server).await.len(), 1);
    assert_eq!(received(&proxy).await.len(), 1);
}

#[test]
fn an_unusable_ca_file_is_named() {
    for (file, cause) in [("missing.pem", "os error"), ("Cargo.toml", "PEM")] {
        let error = Client::builder().ca_file(file).build().unwrap_err();
        let error = error.to_string();
        assert!(error.contains(file) && error.contains(cause), "{error}");
    }
}
