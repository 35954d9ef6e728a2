//! Just enough HTTP/1.1 to break it at any byte, which a real server will not do.

use std::io;
use std::time::Duration;

use agent_core::CancellationToken;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::plan::Fault;

/// Lets the client read what was sent before its run is stopped.
const WAIT_BEFORE_CUE: Duration = Duration::from_millis(100);

type Stream = BufReader<TcpStream>;

#[derive(Default)]
pub(super) struct Request {
    pub(super) head: String,
    pub(super) body: String,
}

impl Request {
    pub(super) async fn read(stream: &mut Stream) -> io::Result<Self> {
        let mut request = Self::default();
        while !request.head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut request.head).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        stream.read_exact(&mut body).await?;
        request.body = String::from_utf8(body).unwrap();
        Ok(request)
    }

    /// Empty if there is none.
    pub(super) fn header(&self, name: &str) -> &str {
        let mut lines = self.head.lines();
        let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_default()
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub(super) struct Response {
    media_type: &'static str,
    bytes: Vec<u8>,
    body_length: usize,
    then: Then,
}

enum Then {
    KeepAlive,
    Cut,
    Stall(Option<CancellationToken>),
    StallAtMost(Duration),
}

impl Response {
    pub(super) fn json(body: &Value) -> Self {
        Self::new(200, "application/json", body.to_string().as_bytes())
    }

    pub(super) fn events(events: impl IntoIterator<Item = String>) -> Self {
        let events = events.into_iter().map(|data| format!("data: {data}\n\n"));
        Self::new(200, "text/event-stream", events.collect::<String>().as_bytes())
    }

    pub(super) fn error(status: u16, message: &str) -> Self {
        let body = json!({"error": {"message": message}}).to_string();
        Self::new(status, "application/json", body.as_bytes())
    }

    fn new(status: u16, media_type: &'static str, body: &[u8]) -> Self {
        let head = format!(
            "HTTP/1.1 {status} \r\ncontent-type: {media_type}\r\ncontent-length: {}\r\n{}\r\n",
            body.len(),
            if status == 429 { "retry-after: 0\r\n" } else { "" },
        );
        Self {
            media_type,
            bytes: [head.as_bytes(), body].concat(),
            body_length: body.len(),
            then: Then::KeepAlive,
        }
    }

    /// Errors and garbage quote `echo` too, as careless servers do.
    pub(super) fn spoil(self, fault: Fault, echo: &str, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        // The last bytes of a stream only say that it is over, so the break comes before those.
        let midway = self.bytes.len() - random.usize(self.body_length / 5..self.body_length);
        let mut garbage = format!("data: {{\"{echo}\": [").into_bytes();
        garbage.extend((0..64).map(|_| random.u8(..)).chain(*b"\n\n"));
        match fault {
            Fault::Stall => self.stop_at(0, Then::Stall(None)),
            Fault::StallMidway => self.stop_at(midway, Then::Stall(None)),
            Fault::Cut => self.stop_at(0, Then::Cut),
            Fault::CutMidway => self.stop_at(midway, Then::Cut),
            Fault::TooManyRequests => Self::error(429, echo),
            Fault::InternalError => Self::error(500, echo),
            Fault::GarbageBody => Self::new(200, self.media_type, &garbage),
            Fault::NotHttp => Self { bytes: garbage, then: Then::Cut, ..self },
            Fault::EchoSecret => self,
        }
    }

    pub(super) fn stall_and_cue(self, cue: CancellationToken) -> Self {
        let half = self.bytes.len() - self.body_length / 2;
        self.stop_at(half, Then::Stall(Some(cue)))
    }

    pub(super) fn stall_at_most(self, time: Duration) -> Self {
        match self.then {
            Then::Stall(_) => Self { then: Then::StallAtMost(time), ..self },
            _ => self,
        }
    }

    fn stop_at(mut self, length: usize, then: Then) -> Self {
        self.bytes.truncate(length);
        Self { then, ..self }
    }

    /// Fails if the connection is to be closed.
    pub(super) async fn write(self, stream: &mut Stream) -> io::Result<()> {
        stream.write_all(&self.bytes).await?;
        match self.then {
            Then::KeepAlive => return Ok(()),
            Then::Cut => {}
            Then::StallAtMost(time) => {
                tokio::time::timeout(time, stream.read_to_end(&mut Vec::new())).await??;
            }
            Then::Stall(cue) => {
                if let Some(cue) = cue {
                    tokio::time::sleep(WAIT_BEFORE_CUE).await;
                    cue.cancel();
                }
                stream.read_to_end(&mut Vec::new()).await?;
            }
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

/// Pieces short enough that no tag or secret fits in one.
pub(super) fn pieces(text: &str) -> Vec<String> {
    let characters: Vec<_> = text.chars().collect();
    characters.chunks(11).map(String::from_iter).collect()
}
