//! The requests of streamable HTTP. rmcp's own client parses a message before its size can be checked.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use agent_core::http::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use agent_core::http::{StatusCode, reqwest};
use futures_util::stream::{BoxStream, StreamExt};
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_SESSION_ID, JSON_MIME_TYPE,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Response,
};
use rmcp_sse::{Sse, SseStream};

use super::message_limit::{MAX_BYTES, replacement};

/// The limit for all the events of one request together, which are its result and the notifications before
/// it.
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
            return interpret_error(
                &message,
                session.is_some(),
                status,
                &String::from_utf8_lossy(&body),
            );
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

/// Interprets an HTTP error status as a JSON-RPC error, a lost session or a transport error.
fn interpret_error(
    message: &ClientJsonRpcMessage,
    has_session: bool,
    status: StatusCode,
    body: &str,
) -> Result<Response, HttpError> {
    let described = format!("HTTP {status}: {body}");
    let error = match serde_json::from_str(body) {
        Ok(ServerJsonRpcMessage::Error(error)) => Some(error),
        _ => None,
    };
    // For these the status says more than the body.
    let is_denied = matches!(status.as_u16(), 401 | 403 | 429);
    if let (JsonRpcMessage::Request(request), false) = (message, is_denied) {
        let answer = |error| {
            Ok(Response::Json(ServerJsonRpcMessage::error(error, Some(request.id.clone())), None))
        };
        // An old server refuses discovery in any form, and any error makes rmcp fall back on `initialize`.
        if matches!(request.request, ClientRequest::DiscoverRequest(_)) && status.is_client_error()
        {
            let unknown = || ErrorData::invalid_request(described, None);
            return answer(error.map_or_else(unknown, |error| error.error));
        }
        // The official SDKs begin transport errors with "Bad Request". That tells them from a tool's error
        // that mentions some other session.
        if let Some(error) = error.filter(|error| error.id.as_ref() == Some(&request.id)) {
            let is_from_transport =
                status == StatusCode::NOT_FOUND || error.error.message.starts_with("Bad Request");
            if !(has_session && is_from_transport && is_lost_session(status, body)) {
                return answer(error.error);
            }
        }
    }
    if has_session && is_lost_session(status, body) {
        return Err(HttpError::SessionExpired);
    }
    Err(unexpected(described))
}

/// Whether the server has forgotten the session. The protocol says to answer 404, but many servers answer
/// 400, and then only their wording shows the cause.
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
