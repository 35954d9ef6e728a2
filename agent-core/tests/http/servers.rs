use std::time::Duration;

use agent_core::http::{Client, Error, Request, Response, Url};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use wiremock::matchers::{any, path};
use wiremock::{Mock, MockServer, ResponseTemplate};

pub(crate) async fn answering(response: ResponseTemplate) -> MockServer {
    let server = MockServer::start().await;
    let fallback = Mock::given(any()).respond_with(response).with_priority(9);
    fallback.mount(&server).await;
    server
}

pub(crate) async fn answer_at(server: &MockServer, route: &str, response: ResponseTemplate) {
    let mock = Mock::given(path(route)).respond_with(response);
    mock.mount(server).await;
}

pub(crate) fn status(code: u16) -> ResponseTemplate {
    ResponseTemplate::new(code)
}

pub(crate) fn at(server: &MockServer, route: &str) -> Url {
    format!("{}{route}", server.uri()).parse().unwrap()
}

pub(crate) async fn received(server: &MockServer) -> Vec<wiremock::Request> {
    server.received_requests().await.unwrap()
}

pub(crate) async fn send(request: Request) -> Result<Response, Error> {
    Client::default().send(&request).await
}

/// Answers one request with these bytes, pausing after each piece, and hangs up.
pub(crate) async fn raw(
    pieces: impl IntoIterator<Item = Vec<u8>, IntoIter: Send> + Send + 'static,
    pause: Duration,
) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            match socket.read_u8().await {
                Ok(byte) => request.push(byte),
                Err(_) => return,
            }
        }
        for piece in pieces {
            if socket.write_all(&piece).await.is_err() {
                return;
            }
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        }
    });
    url.parse().unwrap()
}

/// A 200 response whose body reaches the client in exactly these chunks.
pub(crate) async fn chunked(
    chunks: impl IntoIterator<Item = Vec<u8>, IntoIter: Send + 'static>,
    pause: Duration,
) -> Request {
    let head = b"HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    let frame =
        |chunk: Vec<u8>| [format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat();
    let frames = chunks.into_iter().chain([Vec::new()]).map(frame);
    Request::get(raw(std::iter::once(head.to_vec()).chain(frames), pause).await)
}
