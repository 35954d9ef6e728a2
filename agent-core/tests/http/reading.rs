use std::io::Write;
use std::iter;
use std::time::Duration;

use agent_core::http::{Credential, ErrorKind, Request, Response};
use flate2::write::GzEncoder;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use wiremock::ResponseTemplate;

use crate::servers::{answering, at, chunked, received, send, status};

async fn fetch(response: ResponseTemplate) -> Response {
    let server = answering(response).await;
    send(Request::get(at(&server, "/"))).await.unwrap()
}

#[tokio::test]
async fn the_cap_counts_decompressed_bytes() {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&[b'a'; 100_000]).unwrap();
    let small = status(200).set_body_bytes(gzip.finish().unwrap());
    let small = small.insert_header("content-encoding", "gzip");
    let plain = status(200).set_body_bytes([b'a'; 100_000]);

    for response in [small, plain] {
        let body = fetch(response.clone()).await.bytes(100_000).await.unwrap();
        assert_eq!(body, [b'a'; 100_000][..]);
        let error = fetch(response).await.bytes(99_999).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::TooLarge { limit: 99_999 }));
    }
}

#[tokio::test]
async fn text_is_read_in_its_declared_charset() {
    let latin = status(200).set_body_raw(*b"Jos\xe9", "Text/Plain; charset=\"ISO-8859-1\"");
    let response = fetch(latin).await;
    assert_eq!(response.media_type().unwrap(), "text/plain");
    assert_eq!(response.text(100).await.unwrap(), "José");
}

#[tokio::test]
async fn json_may_start_with_a_byte_order_mark() {
    let response = fetch(status(200).set_body_string("\u{feff}[1]")).await;
    assert_eq!(response.json::<Vec<u8>>(100).await.unwrap(), [1]);
}

#[tokio::test]
async fn an_excerpt_of_an_endless_body_never_shows_part_of_a_secret() {
    for max_bytes in 0..60 {
        let echoes = "é ZZZZZZZZZZZZZZZZZZZZ ".bytes().cycle().map(|byte| vec![byte]);
        let request = chunked(echoes.take(1000), Duration::ZERO).await;
        let request = request.credential(Credential::bearer("Z".repeat(20)));
        let excerpt = send(request).await.unwrap().excerpt(max_bytes).await;
        let shown = excerpt.strip_suffix('…').unwrap();
        assert!(shown.len() <= max_bytes);
        assert!("é [redacted] ".repeat(9).starts_with(shown), "{excerpt}");
    }
}

#[tokio::test]
async fn the_timeout_covers_a_body_that_trickles() {
    let trickle = chunked(iter::repeat(vec![b'a']), Duration::from_millis(10)).await;
    let response = send(trickle.timeout(Duration::from_secs(1))).await.unwrap();
    let error = response.bytes(usize::MAX).await.unwrap_err();
    assert!(error.to_string().ends_with("timed out after 1s"));
    assert!(error.may_have_been_sent());
}

#[tokio::test]
async fn an_empty_post_has_a_length_and_a_chosen_content_type_stands_alone() {
    let server = answering(status(204)).await;
    let post = Request::post(at(&server, "/")).timeout(Duration::MAX);
    send(post.clone()).await.unwrap();
    send(post.json(&1).header("Content-Type", "a/b")).await.unwrap();

    let seen = received(&server).await;
    assert_eq!(seen[0].headers["content-length"], "0");
    assert!(seen[1].headers.get_all("content-type").iter().eq(["a/b"]));
}

#[tokio::test]
async fn default_clients_share_a_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut only_connection = BufReader::new(listener.accept().await.unwrap().0).lines();
        while let Ok(Some(line)) = only_connection.next_line().await {
            if line.is_empty() {
                let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
                only_connection.get_mut().write_all(reply).await.unwrap();
            }
        }
    });
    for _ in 0..5 {
        let response = send(Request::get(url.parse().unwrap())).await.unwrap();
        assert_eq!(response.text(10).await.unwrap(), "ok");
        tokio::task::yield_now().await;
    }
}

#[test]
fn an_idle_runtime_does_not_hold_up_requests_on_another() {
    let runtimes = [(); 2].map(|()| {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().build().unwrap()
    });
    let server = runtimes[0].block_on(answering(status(204)));
    for runtime in &runtimes {
        let response = runtime.block_on(send(Request::get(at(&server, "/"))));
        assert_eq!(response.unwrap().status(), 204);
    }
}
