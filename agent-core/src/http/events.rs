//! Server-sent events, with a cap on their size and on silence.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};
use url::Url;

use super::{Error, ErrorKind, JSON_SPARE_BYTES, check_json_size};

/// Room for field names and line ends, which the cap on an event's data does not count.
const FRAMING_BYTES: usize = 4096;

/// One server-sent event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its `event` field.
    pub name: Option<String>,
    /// Its `data` lines, joined by line feeds. Never empty.
    pub data: String,
    /// Its `id` field.
    pub id: Option<String>,
}

/// A stream of [`Event`]s that ends after its first error. Keep-alives yield nothing.
///
/// An event of JSON that fails [`check_json_size`] is an error.
///
/// A server may close the connection early without an error, so your protocol must tell whether the
/// last event has arrived. Dropping the stream closes the connection.
pub struct Events(BoxStream<'static, Result<Event, Error>>);

impl Events {
    pub(super) fn new(
        response: reqwest::Response,
        limit: usize,
        first: Duration,
        idle: Duration,
    ) -> Self {
        let url = response.url().clone();
        let body = Body { response, limit, first: Some(first), idle, unfinished: 0, last_byte: 0 };
        let chunks = stream::try_unfold(body, |mut body| async move {
            Ok::<_, Error>(body.chunk().await?.map(|chunk| (chunk, body)))
        });
        let blocks = Box::pin(SseByteStream::new(chunks));
        let events = stream::try_unfold((blocks, url), move |(mut blocks, url)| async move {
            while let Some(block) = blocks.next().await {
                if let Some(event) = to_event(block, limit, &url)? {
                    return Ok(Some((event, (blocks, url))));
                }
            }
            Ok(None)
        });
        Self(events.fuse().boxed())
    }

    /// The next event, or `None` once the server has closed the stream. It is cancel-safe.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

fn to_event(
    block: Result<Sse, sse_stream::Error>,
    limit: usize,
    url: &Url,
) -> Result<Option<Event>, Error> {
    let invalid = |fault: String| Error::sent(url, ErrorKind::InvalidBody(fault));
    let block = block.map_err(|error| match error {
        sse_stream::Error::Body(error) => match error.downcast::<Error>() {
            Ok(error) => *error,
            Err(error) => invalid(error.to_string()),
        },
        error => invalid(error.to_string()),
    })?;
    match block.data {
        Some(data) if data.len() > limit => Err(Error::sent(url, ErrorKind::TooLarge { limit })),
        Some(data) if !data.is_empty() => {
            if data.trim_start().starts_with(['{', '[']) {
                check_json_size(data.as_bytes(), JSON_SPARE_BYTES)
                    .map_err(|dense| invalid(dense.to_string()))?;
            }
            Ok(Some(Event { name: block.event, data, id: block.id }))
        }
        _ => Ok(None),
    }
}

/// The bytes on their way to the parser, which has no cap of its own.
struct Body {
    response: reqwest::Response,
    limit: usize,
    /// Stands in for `idle` until an event's data begins.
    first: Option<Duration>,
    idle: Duration,
    /// Bytes since the last blank line: the most that the parser can be holding.
    unfinished: usize,
    last_byte: u8,
}

impl Body {
    async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let (limit, idle) = (self.limit, self.first.unwrap_or(self.idle));
        if self.unfinished > limit.saturating_add(FRAMING_BYTES) {
            let too_large = ErrorKind::TooLarge { limit };
            return Err(Error::sent(self.response.url(), too_large));
        }
        let chunk = tokio::time::timeout(idle, self.response.chunk())
            .await
            .map_err(|_| Error::sent(self.response.url(), ErrorKind::Timeout(idle)))?
            .map_err(|error| Error::transport(self.response.url(), error))?;
        Ok(chunk.inspect(|chunk| self.count(chunk)))
    }

    fn count(&mut self, chunk: &[u8]) {
        let (Some(&first), Some(&last)) = (chunk.first(), chunk.last()) else {
            return;
        };
        self.first.take_if(|_| memchr::memmem::find(chunk, b"data:").is_some());
        let is_blank_line = |pair: &[u8]| matches!(pair, b"\n\n" | b"\r\r" | b"\n\r");
        self.unfinished = match chunk.windows(2).rev().position(is_blank_line) {
            Some(bytes_after) => bytes_after,
            None if is_blank_line(&[self.last_byte, first]) => chunk.len() - 1,
            None => self.unfinished + chunk.len(),
        };
        self.last_byte = last;
    }
}
