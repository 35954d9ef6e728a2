//! Reading a response, never past a cap or a deadline.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use futures_util::TryFutureExt;
use mime::Mime;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap, LOCATION};
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use url::Url;

use super::retry::RetryHints;
use super::{Error, ErrorKind, Events, JSON_SPARE_BYTES, check_json_size};
use crate::Secret;
use crate::secret::Redactor;

/// Adding much more to the time could overflow.
const FOR_EVER: Duration = Duration::from_secs(30 * 365 * 86_400);
const ERROR_BODY_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy)]
pub(super) struct Deadline {
    at: Instant,
    allowed: Duration,
}

impl Deadline {
    pub(super) fn after(allowed: Duration) -> Self {
        Self { at: Instant::now() + allowed.min(FOR_EVER), allowed }
    }

    pub(super) fn limit<T>(
        self,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, ErrorKind>> {
        tokio::time::timeout_at(self.at, work).map_err(move |_| ErrorKind::Timeout(self.allowed))
    }
}

/// A response whose body is still to be read. Caps count bytes after decompression.
pub struct Response {
    inner: reqwest::Response,
    deadline: Deadline,
    secrets: Vec<Secret>,
    /// The status of the redirect that turned a write into a GET.
    pub(super) became_get: Option<StatusCode>,
}

impl Response {
    pub(super) fn new(
        inner: reqwest::Response,
        deadline: Deadline,
        secrets: Vec<Secret>,
        became_get: Option<StatusCode>,
    ) -> Self {
        Self { inner, deadline, secrets, became_get }
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// The content type in lower case and without parameters, such as `text/event-stream`.
    pub fn media_type(&self) -> Option<String> {
        let essence = crate::media_type::essence(self.headers().get(CONTENT_TYPE)?.to_str().ok()?);
        essence.contains('/').then_some(essence)
    }

    /// Where a redirect that was not followed leads.
    pub fn location(&self) -> Option<Url> {
        self.location_header().filter(|_| self.status().is_redirection())
    }

    /// The `Location` header as a whole URL, such as the address of the resource that a 201 has created.
    pub fn location_header(&self) -> Option<Url> {
        let location = str::from_utf8(self.headers().get(LOCATION)?.as_bytes()).ok()?;
        self.inner.url().join(location).ok()
    }

    /// If a 302 turned a write into a GET, the path that was fetched instead.
    ///
    /// A 302 does not say whether the write was done, since it may lead to a result or to a sign-in page.
    pub fn fetched_instead(&self) -> Option<&str> {
        (self.became_get == Some(StatusCode::FOUND)).then(|| self.inner.url().path())
    }

    /// The secrets that the request carried, fetched tokens included.
    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// A redactor for the secrets that the request carried.
    ///
    /// Errors and [`excerpt`](Self::excerpt) are masked already. Apply it to anything else that you read.
    pub fn redactor(&self) -> Redactor {
        self.secrets.iter().collect()
    }

    /// Turns any status but 2xx into [`ErrorKind::Status`], with the first 4 KiB of the body.
    pub async fn error_for_status(self) -> Result<Self, Error> {
        if self.status().is_success() {
            return Ok(self);
        }
        Err(self.into_error(ERROR_BODY_BYTES).await)
    }

    /// Turns the response into an [`ErrorKind::Status`], with an excerpt of up to `max_bytes`.
    pub async fn into_error(self, max_bytes: usize) -> Error {
        let (url, status) = (self.inner.url().clone(), self.status());
        let hints = RetryHints::from_headers(self.headers());
        let body = match self.location() {
            Some(target) => {
                let origin = target.origin().ascii_serialization();
                let note = format!("the redirect to {origin} was not followed; use the final URL");
                self.redactor().redact(&note).into_owned()
            }
            None => self.excerpt(max_bytes).await,
        };
        Error::sent(&url, ErrorKind::Status { status, body }).with_hints(hints)
    }

    /// Reads the whole body.
    ///
    /// # Errors
    ///
    /// Fails if the body is over `max_bytes`, the connection breaks, or time runs out.
    pub async fn bytes(mut self, max_bytes: usize) -> Result<Bytes, Error> {
        self.read_all(max_bytes).await
    }

    /// Reads the whole body as text in its declared charset, or else UTF-8. It fails as [`bytes`](Self::bytes) does.
    pub async fn text(mut self, max_bytes: usize) -> Result<String, Error> {
        let body = self.read_all(max_bytes).await?;
        Ok(self.decode(&body).into_owned())
    }

    /// Reads the whole body as JSON.
    ///
    /// # Errors
    ///
    /// Fails as [`bytes`](Self::bytes) does, and if the body does not parse or fails [`check_json_size`].
    pub async fn json<T: DeserializeOwned>(mut self, max_bytes: usize) -> Result<T, Error> {
        let body = self.read_all(max_bytes).await?;
        check_json_size(&body, JSON_SPARE_BYTES)
            .map_err(|dense| self.error(ErrorKind::InvalidBody(dense.to_string())))?;
        serde_json::from_str(&UTF_8.decode(&body).0).map_err(|error| {
            let fault = self.redactor().redact(&error.to_string()).into_owned();
            self.error(ErrorKind::InvalidBody(fault))
        })
    }

    /// Reads the start of the body as masked text, which ends in `…` if there was more.
    /// If the connection breaks, it returns what had arrived.
    pub async fn excerpt(mut self, max_bytes: usize) -> String {
        let mut body = Vec::new();
        let mut whole = false;
        while !whole && body.len() <= max_bytes {
            match self.chunk().await {
                Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                Ok(None) => whole = true,
                Err(_) => break,
            }
        }
        let mut text = self.decode(&body).into_owned();
        if whole {
            self.redactor().redact_string(&mut text);
        } else {
            // It may end in the first part of a secret, or of a character.
            text.truncate(text.trim_end_matches(char::REPLACEMENT_CHARACTER).len());
            text = self.redactor().redact_prefix(&mut text);
        }
        if max_bytes < text.len() || !whole {
            text.truncate(text.floor_char_boundary(max_bytes));
            text.push('…');
        }
        text
    }

    /// Reads the body as server-sent events. `idle` limits the silence between any two bytes, and
    /// replaces the request's timeout.
    pub fn events(self, max_event_bytes: usize, idle: Duration) -> Events {
        self.events_starting_within(max_event_bytes, idle, idle)
    }

    /// Like [`events`](Self::events), but until the first event begins, `first` limits the silence.
    pub fn events_starting_within(
        self,
        max_event_bytes: usize,
        first: Duration,
        idle: Duration,
    ) -> Events {
        Events::new(self.inner, max_event_bytes, first, idle)
    }

    async fn read_all(&mut self, limit: usize) -> Result<Bytes, Error> {
        let declared = self.inner.content_length().unwrap_or(0);
        let declared = usize::try_from(declared).unwrap_or(usize::MAX);
        if declared > limit {
            return Err(self.error(ErrorKind::TooLarge { limit }));
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if chunk.len() > limit - body.len() {
                return Err(self.error(ErrorKind::TooLarge { limit }));
            }
            if body.is_empty() {
                if chunk.len() == declared {
                    return Ok(chunk);
                }
                // A length is only a claim, so a failure to reserve it is no reason to stop.
                let _ = body.try_reserve_exact(declared);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let chunk = self.deadline.limit(self.inner.chunk()).await;
        chunk
            .map_err(|kind| self.error(kind))?
            .map_err(|error| Error::transport(self.inner.url(), error))
    }

    fn content_type(&self) -> Option<Mime> {
        self.headers().get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
    }

    fn decode<'a>(&self, body: &'a [u8]) -> Cow<'a, str> {
        let declared = self.content_type().and_then(|content_type| {
            Encoding::for_label(content_type.get_param(mime::CHARSET)?.as_str().as_bytes())
        });
        declared.unwrap_or(UTF_8).decode(body).0
    }

    fn error(&self, kind: ErrorKind) -> Error {
        Error::sent(self.inner.url(), kind)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response").field("status", &self.status()).finish_non_exhaustive()
    }
}
