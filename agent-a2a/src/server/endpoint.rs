//! JSON-RPC over HTTP: from a request to a method's parameters, and from its answer to a response.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agent_core::media_type::essence;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Query, State};
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Shared;
use super::access::Refusal;
use super::methods::{Call, Outcome, no_push_notifications};
use crate::protocol::rpc::{Method, VERSION_HEADER};
use crate::protocol::{ErrorCode, RpcError, Version, Versioned};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// Every event of a stream repeats the id.
const MAX_ID_BYTES: usize = 1024;
const RESPONSE_CAPACITY: usize = 1000;
const MAX_VALUES: usize = 100_000;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(default)]
    id: Value,
    #[serde(default)]
    jsonrpc: Value,
    #[serde(default)]
    method: Value,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct Success<'a, T> {
    jsonrpc: &'static str,
    id: &'a Value,
    result: T,
}

pub(super) async fn answer(
    State(shared): State<Arc<Shared>>,
    request: axum::extract::Request,
) -> Response {
    let (head, body) = request.into_parts();
    shared.start_sweeping();
    let principal = match shared.access.admit(&head).await {
        Ok(principal) => principal,
        Err(Refusal::Unauthorized) => {
            let text = "Send a credential that this agent's card asks for. An agent that asks for none answers only at localhost.";
            return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], text)
                .into_response();
        }
        Err(Refusal::EndUser(fault)) => {
            let error = failure(&Value::Null, &ErrorCode::INVALID_REQUEST.with_message(fault));
            return (StatusCode::BAD_REQUEST, respond(error)).into_response();
        }
    };
    let body = match read(&head, body, shared.settings.max_body_bytes).await {
        Ok(body) => body,
        Err((status, error)) => {
            return (status, respond(failure(&Value::Null, &error))).into_response();
        }
    };
    let Request { id, jsonrpc, method, params } = match parse(&body) {
        Ok(request) => request,
        Err(error) => return respond(failure(&Value::Null, &error)),
    };
    let (method, version) = match route(&head, &jsonrpc, &method) {
        Ok(found) => found,
        Err(error) => return respond(failure(&id, &error)),
    };
    let params = params.map_or("{}", RawValue::get);
    let call = Call { shared: &shared, principal, headers: &head.headers, version, params };
    match call.run(method).await {
        Ok(Outcome::Task(task)) => respond(success(&id, Versioned(version, &*task))),
        Ok(Outcome::Reply(reply)) => respond(success(&id, Versioned(version, &*reply))),
        Ok(Outcome::Page(page)) => respond(success(&id, page)),
        Ok(Outcome::Stream(updates)) => {
            events(updates.map(move |update| event(success(&id, Versioned(version, &*update)))))
        }
        // Clients of 0.3 read nothing but a stream here.
        Err(error) if version != Version::V1 && method.streams() => {
            events(stream::iter([event(failure(&id, &error))]))
        }
        Err(error) => respond(failure(&id, &error)),
    }
}

async fn read(head: &Parts, body: Body, limit: usize) -> Result<Bytes, (StatusCode, RpcError)> {
    // Asking for JSON also keeps out web pages, which may post text and forms anywhere.
    let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let is = |name| media_type.is_some_and(|it| essence(it) == name);
    if !is("application/json") && !is("application/a2a+json") {
        let fault = "Send `Content-Type: application/json`.";
        return Err((StatusCode::OK, ErrorCode::CONTENT_TYPE_NOT_SUPPORTED.with_message(fault)));
    }
    let (status, fault) = match timeout(BODY_TIMEOUT, to_bytes(body, limit)).await {
        Ok(Ok(body)) if body.len() <= MAX_VALUES || count_values(&body) <= MAX_VALUES => {
            return Ok(body);
        }
        Ok(Ok(_)) => (413, format!("has over {MAX_VALUES} JSON values. Send such data as a file")),
        Ok(Err(_)) => (413, format!("broke off, or is over the limit of {limit} bytes")),
        Err(_) => (408, format!("took over {BODY_TIMEOUT:?} to arrive")),
    };
    let error = ErrorCode::INVALID_REQUEST.with_message(format!("The request {fault}."));
    Err((StatusCode::from_u16(status).unwrap_or_default(), error))
}

/// Counts the values in all arrays and objects without parsing them. A parsed value can take
/// eighty times its bytes, so a limit on bytes does not bound the memory.
fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut is_quoted, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b',' | b'[' | b'{' if !is_quoted => count += 1,
            _ => {}
        }
    }
    count
}

fn parse(body: &[u8]) -> Result<Request<'_>, RpcError> {
    let is_id = |id: &Value| {
        id.is_null() || (id.is_number() || id.is_string()) && id.to_string().len() <= MAX_ID_BYTES
    };
    let fault = "Send one JSON-RPC request, whose `id` is a number or a short string.";
    match serde_json::from_slice::<Request>(body) {
        // Serde would also read an array as a struct.
        Ok(request) if body.trim_ascii_start().starts_with(b"{") && is_id(&request.id) => {
            Ok(request)
        }
        _ => Err(match serde_json::from_slice::<&RawValue>(body) {
            Ok(_) => ErrorCode::INVALID_REQUEST.with_message(fault),
            Err(error) => ErrorCode::PARSE_ERROR.with_message(error.to_string()),
        }),
    }
}

fn route(head: &Parts, jsonrpc: &Value, name: &Value) -> Result<(Method, Version), RpcError> {
    let Some(name) = name.as_str().filter(|_| jsonrpc == "2.0") else {
        return Err(ErrorCode::INVALID_REQUEST
            .with_message("A request needs `\"jsonrpc\": \"2.0\"` and a `method`."));
    };
    let version = match requested_version(head) {
        Some(version) => served_version(&version),
        // No header means 0.3, but a method that only 1.0 has leaves no doubt.
        None if name.contains('/') => Some(Version::V03),
        None => Some(Version::V1),
    };
    let version = version.ok_or_else(|| {
        ErrorCode::VERSION_NOT_SUPPORTED.with_message("This agent speaks A2A 1.0 and 0.3.")
    })?;
    match Method::named(name, version) {
        Some(method) => Ok((method, version)),
        None if name.to_ascii_lowercase().contains("pushnotificationconfig") => {
            Err(no_push_notifications())
        }
        None => Err(ErrorCode::METHOD_NOT_FOUND
            .with_message(format!("A2A {} has no such method.", version.as_str()))),
    }
}

/// The header, or else the query parameter of that name.
pub(super) fn requested_version(head: &Parts) -> Option<String> {
    let header = head.headers.get(VERSION_HEADER);
    let header = header.map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
    let parameter = || {
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&head.uri).ok()?;
        Some(pairs.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER))?.1)
    };
    header.filter(|it| !it.is_empty()).or_else(parameter).filter(|it| !it.is_empty())
}

/// A server must have the very version that is asked for. Only the patch number does not count.
fn served_version(text: &str) -> Option<Version> {
    let minor = text.trim().split('.').nth(1);
    Version::parse(text)
        .filter(|version| *version != Version::V1 || matches!(minor, None | Some("0")))
}

fn success<T>(id: &Value, result: T) -> Success<'_, T> {
    Success { jsonrpc: "2.0", id, result }
}

fn failure(id: &Value, RpcError { code, message, data }: &RpcError) -> Value {
    let mut error = json!({"code": code.0, "message": message});
    // JSON-RPC's own codes, from -32600 down, have no reason in A2A.
    if let Some((reason, _)) = code.known().filter(|_| code.0 > ErrorCode::INVALID_REQUEST.0) {
        error["data"] = json!([{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "a2a-protocol.org"}]);
    } else if !data.is_null() {
        error["data"] = data.clone();
    }
    json!({"jsonrpc": "2.0", "id": id, "error": error})
}

/// Unlike `axum::Json`, this rarely has to grow its buffer.
fn respond(json: impl Serialize) -> Response {
    let mut body = Vec::with_capacity(RESPONSE_CAPACITY);
    // Nothing in a response can fail to serialise.
    _ = serde_json::to_writer(&mut body, &json);
    let json = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    (json, Body::from(body)).into_response()
}

fn event(json: impl Serialize) -> Event {
    Event::default().data(serde_json::to_string(&json).unwrap_or_default())
}

fn events(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let sse =
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    ([("x-accel-buffering", "no")], sse).into_response()
}
