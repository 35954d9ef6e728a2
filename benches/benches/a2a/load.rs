//! Callers that each send a message, wait for its task and send the next.
//!
//! They write HTTP by hand, so that they take little of the machine from the server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::BoxError;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{QUESTION, TOKEN};

const CALLERS: usize = 32;

pub(crate) struct Round {
    pub(crate) elapsed: Duration,
    /// One for each task, in order.
    pub(crate) latencies: Vec<Duration>,
}

impl Round {
    pub(crate) fn tasks_a_second(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }

    pub(crate) fn percentile(&self, percent: usize) -> Duration {
        self.latencies[self.latencies.len() * percent / 100]
    }
}

pub(crate) async fn run(port: u16, text: &Arc<str>, length: Duration) -> Result<Round, BoxError> {
    let start = Instant::now();
    let callers =
        (0..CALLERS).map(|_| tokio::spawn(call_until(port, Arc::clone(text), start + length)));
    let mut latencies = Vec::new();
    for caller in Vec::from_iter(callers) {
        latencies.extend(caller.await??);
    }
    let elapsed = start.elapsed();
    latencies.sort_unstable();
    Ok(Round { elapsed, latencies })
}

async fn call_until(port: u16, text: Arc<str>, end: Instant) -> Result<Vec<Duration>, BoxError> {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).await?;
    socket.set_nodelay(true)?;
    let (mut latencies, mut response) = (Vec::new(), Vec::new());
    while Instant::now() < end {
        let id = fastrand::u128(..);
        let message = format!(
            r#"{{"messageId":"{id:032x}","role":"ROLE_USER","parts":[{{"text":"{text}"}}]}}"#
        );
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{{"message":{message}}}}}"#
        );
        let request = format!(
            "POST / HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {TOKEN}\r\na2a-version: 1.0\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let sent = Instant::now();
        socket.write_all(request.as_bytes()).await?;
        response.clear();
        while !is_whole(&response) {
            if socket.read_buf(&mut response).await? == 0 {
                return Err("the server closed the connection".into());
            }
        }
        latencies.push(sent.elapsed());
        // The text is in the history, and again in the artifact.
        let task = str::from_utf8(&response)?;
        if !task.contains("TASK_STATE_COMPLETED") || task.matches(QUESTION).count() != 2 {
            return Err(format!("this is no completed task: {task}").into());
        }
    }
    Ok(latencies)
}

fn is_whole(response: &[u8]) -> bool {
    let end = response.windows(4).position(|bytes| bytes == b"\r\n\r\n");
    end.is_some_and(|end| {
        let (head, body) = (String::from_utf8_lossy(&response[..end]), &response[end + 4..]);
        let mut headers = head.lines().filter_map(|line| line.split_once(": "));
        let length = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        length.is_none_or(|(_, length)| length.parse() == Ok(body.len()))
    })
}
