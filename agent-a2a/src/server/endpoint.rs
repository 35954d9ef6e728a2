//! JSON-RPC over HTTP: from a request to a method's parameters, and from its answer to a response.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Json, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Shared;
use super::access::Refusal;
use super::methods::{Answer, Call};
use crate::protocol::rpc::{Method, VERSION_HEADER};
use crate::protocol::{ErrorCode, RpcError, Version, Wire};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// Every event of a stream repeats the id.
const MAX_ID_BYTES: usize = 1024;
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

pub(super) async fn answer(State(shared): State<Arc<Shared>>, head: Parts, body: Body) -> Response {
    shared.start_sweeping();
    let principal = match shared.access.admit(&head).await {
        Ok(principal) => principal,
        Err(Refusal::Unauthorized) => {
            let text = "Send a credential that this agent's card asks for. An agent that asks for none answers only at localhost.";
            return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], text)
                .into_response();
        }
        Err(Refusal::EndUser(fault)) => {
            let error = failure(&Value::Null, &ErrorCode::INVALID_REQUEST.saying(fault));
            return (StatusCode::BAD_REQUEST, Json(error)).into_response();
        }
    };
    let body = match read(&head, body, shared.settings.max_body_bytes).await {
        Ok(body) => body,
        Err((status, error)) => {
            return (status, Json(failure(&Value::Null, &error))).into_response();
        }
    };
    let Request { id, jsonrpc, method, params } = match parse(&body) {
        Ok(request) => request,
        Err(error) => return Json(failure(&Value::Null, &error)).into_response(),
    };
    let (method, version) = match route(&head, &jsonrpc, &method) {
        Ok(found) => found,
        Err(error) => return Json(failure(&id, &error)).into_response(),
    };
    let call = Call {
        shared: &shared,
        principal,
        headers: &head.headers,
        version,
        params: params.map_or("{}", RawValue::get),
    };
    match call.run(method).await {
        Ok(Answer::Task(task)) => Json(success(&id, Wire(version, &*task))).into_response(),
        Ok(Answer::Reply(reply)) => Json(success(&id, Wire(version, &*reply))).into_response(),
        Ok(Answer::Page(page)) => Json(success(&id, page)).into_response(),
        Ok(Answer::Stream(updates)) => {
            events(updates.map(move |update| event(success(&id, Wire(version, &*update)))))
        }
        // Clients of 0.3 read nothing but a stream here.
        Err(error) if version != Version::V1 && method.streams() => {
            events(stream::iter([event(failure(&id, &error))]))
        }
        Err(error) => Json(failure(&id, &error)).into_response(),
    }
}

async fn read(head: &Parts, body: Body, limit: usize) -> Result<Bytes, (StatusCode, RpcError)> {
    // Asking for JSON also keeps out web pages, which may post text and forms anywhere.
    let media_type =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|media_type| {
        ["application/json", "application/a2a+json"]
            .contains(&&*media_type.trim().to_ascii_lowercase())
    }) {
        return Err((
            StatusCode::OK,
            ErrorCode::CONTENT_TYPE_NOT_SUPPORTED.saying("Send `Content-Type: application/json`."),
        ));
    }
    let refuse = |status, reason: String| (status, ErrorCode::INVALID_REQUEST.saying(reason));
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(body)) if body.len() > MAX_VALUES && count_values(&body) > MAX_VALUES => Err(refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The request has over {MAX_VALUES} JSON values. Send such data as a file."),
        )),
        Ok(Ok(body)) => Ok(body),
        Ok(Err(_)) => Err(refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The request broke off, or is over the limit of {limit} bytes."),
        )),
        Err(_) => Err(refuse(
            StatusCode::REQUEST_TIMEOUT,
            format!("The request took over {BODY_TIMEOUT:?} to arrive."),
        )),
    }
}

/// The items and members of all the arrays and objects, without parsing them. Once it is parsed, a
/// small value takes up to eighty times its bytes, so bytes alone bound nothing.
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
    let json: &RawValue = serde_json::from_slice(body)
        .map_err(|error| ErrorCode::PARSE_ERROR.saying(error.to_string()))?;
    let request =
        serde_json::from_str::<Request>(json.get()).ok().filter(|_| json.get().starts_with('{'));
    let is_id = |id: &Value| {
        !(id.is_object() || id.is_array() || id.is_boolean())
            && id.to_string().len() <= MAX_ID_BYTES
    };
    let fault = "Send one JSON-RPC request, whose `id` is a number or a short string.";
    request
        .filter(|request| is_id(&request.id))
        .ok_or_else(|| ErrorCode::INVALID_REQUEST.saying(fault))
}

fn route(head: &Parts, jsonrpc: &Value, name: &Value) -> Result<(Method, Version), RpcError> {
    let Some(name) = name.as_str().filter(|_| jsonrpc == "2.0") else {
        return Err(ErrorCode::INVALID_REQUEST
            .saying("A request needs `\"jsonrpc\": \"2.0\"` and a `method`."));
    };
    let version = match requested_version(head) {
        Some(version) => served_version(&version),
        // No header means 0.3, but a method that only 1.0 has leaves no doubt.
        None if name.contains('/') => Some(Version::V03),
        None => Some(Version::V1),
    };
    let version = version.ok_or_else(|| {
        ErrorCode::VERSION_NOT_SUPPORTED.saying("This agent speaks A2A 1.0 and 0.3.")
    })?;
    match Method::named(name, version) {
        Some(method) => Ok((method, version)),
        None if name.to_ascii_lowercase().contains("pushnotificationconfig") => {
            Err(ErrorCode::PUSH_NOTIFICATION_NOT_SUPPORTED
                .saying("Stream, subscribe or poll instead."))
        }
        None => Err(ErrorCode::METHOD_NOT_FOUND
            .saying(format!("A2A {} has no such method.", version.as_str()))),
    }
}

/// The header, or else the query parameter of that name.
pub(super) fn requested_version(head: &Parts) -> Option<String> {
    let header = head
        .headers
        .get(VERSION_HEADER)
        .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
    let parameter = || {
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&head.uri).ok()?;
        pairs
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER))
            .map(|(_, value)| value)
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

fn event(json: impl Serialize) -> Event {
    Event::default().data(serde_json::to_string(&json).unwrap_or_default())
}

fn events(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let sse =
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    ([("x-accel-buffering", "no")], sse).into_response()
}
