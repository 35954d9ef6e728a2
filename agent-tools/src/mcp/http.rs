//! The requests of streamable HTTP. rmcp's own client parses a message before its size can be checked.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use agent_core::http::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use agent_core::http::{StatusCode, reqwest};
use futures_util::stream::{BoxStream, StreamExt};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_SESSION_ID, JSON_MIME_TYPE,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Response,
};
use rmcp_sse::{Sse, SseStream};

use super::message_limit::{MAX_BYTES, replacement};

/// For the events of one request together: its result, and the notices before it.
const MAX_STREAM_BYTES: usize = 4 * MAX_BYTES;

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub(super) struct HttpClient(pub(super) reqwest::Client);

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        mut headers: Headers,
    ) -> Result<Response, HttpError> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream, application/json"));
        let mut request = self.0.post(&*uri).headers(headers.into_iter().collect());
        if let Some(session) = &session {
            request = request.header(HEADER_SESSION_ID, &**session);
        }
        let response = request.json(&message).send().await?;
        let (status, headers) = (response.status(), response.headers());
        let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.to_owned());
        let (new_session, content_type) = (text(HEADER_SESSION_ID), text(CONTENT_TYPE.as_str()));
        let is = |wanted: &str| {
            content_type.as_ref().is_some_and(|kind| kind.to_lowercase().starts_with(wanted))
        };

        if !status.is_success() {
            let body = read(response).await.unwrap_or_default();
            let body = String::from_utf8_lossy(&body);
            if session.is_some() && is_lost_session(status, &body) {
                return Err(HttpError::SessionExpired);
            }
            return match (serde_json::from_str::<ServerJsonRpcMessage>(&body), &message) {
                (Ok(JsonRpcMessage::Error(error)), JsonRpcMessage::Request(request))
                    if error.id.as_ref() == Some(&request.id) =>
                {
                    Ok(Response::Json(JsonRpcMessage::Error(error), new_session))
                }
                _ => Err(unexpected(format!("HTTP {status}: {body}"))),
            };
        }
        if matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) {
            Ok(Response::Accepted)
        } else if is(EVENT_STREAM_MIME_TYPE) {
            Ok(Response::Sse(limited(events(response)), new_session))
        } else if !matches!(message, JsonRpcMessage::Request(_)) {
            Ok(Response::Accepted)
        } else if is(JSON_MIME_TYPE) {
            let parsed = serde_json::from_slice::<ServerJsonRpcMessage>(&read(response).await?);
            let parsed = parsed.map_err(|_| unexpected("its JSON is no MCP message".into()))?;
            Ok(Response::Json(parsed, new_session))
        } else {
            Err(HttpError::UnexpectedContentType(content_type))
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        self.0.get_stream(uri, session, last_event, token, headers).await.map(limited)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }
}

/// A server should say so with 404. Many say 400, and then only their words tell it from any other bad request.
fn is_lost_session(status: StatusCode, body: &str) -> bool {
    let names_session = |words: &str| body.to_lowercase().contains(words);
    status == StatusCode::NOT_FOUND
        || (status == StatusCode::BAD_REQUEST
            && ["session", "not initialized"].into_iter().any(names_session))
}

/// The body, or its replacement if it is over the limit.
async fn read(mut response: reqwest::Response) -> Result<Vec<u8>, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_BYTES {
            return Err(unexpected("it is over 16 MiB".into()));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(replacement(&body).map_or(body, String::into_bytes))
}

fn events(response: reqwest::Response) -> Events {
    let mut bytes = 0;
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        bytes += chunk.len();
        if bytes > MAX_STREAM_BYTES {
            return Err(io::Error::other("the answer is over 64 MiB"));
        }
        Ok(chunk)
    });
    SseStream::from_bytes_stream(chunks).boxed()
}

fn limited(events: Events) -> Events {
    let limit = |mut event: Sse| {
        event.data = event.data.map(|data| replacement(data.as_bytes()).unwrap_or(data));
        event
    };
    events.map(move |event| event.map(limit)).boxed()
}

fn unexpected(problem: String) -> HttpError {
    HttpError::UnexpectedServerResponse(problem.into())
}
