//! The HTTP+JSON binding: each call has a path of its own, and its result is the whole body.

use agent_core::http::{Method, Request, StatusCode, Url};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Call, CallError, Connection, SendParams, rest_v03};
use crate::protocol::{ErrorCode, RpcError, Version};
use crate::trust::CheckedCard;

/// A colon is among these, since it starts a verb such as `:cancel`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn request(connection: &Connection, call: Call<'_>) -> Result<Request, CallError> {
    let get = |url| connection.request(Method::GET, url, call.streams());
    let post = |url| connection.request(Method::POST, url, call.streams());
    let offered = &connection.offered;
    let is_current = offered.version == Version::V1;
    let task = |id, verb| url(offered, &format!("tasks/{}{verb}", segment(id)?));
    Ok(match call {
        Call::Send { message, streams } => {
            let path = if streams { "message:stream" } else { "message:send" };
            let request = post(url(offered, path)?);
            if is_current {
                request.json(&SendParams::new(offered, message, streams))
            } else {
                request.json(&SendParams::new(offered, rest_v03::write(message), streams))
            }
        }
        Call::Get { id, history_length } => {
            get(with_query(task(id, "")?, json!({"historyLength": history_length})))
        }
        Call::Cancel { id } => post(task(id, ":cancel")?).json(&json!({})),
        Call::Subscribe { id } if is_current => post(task(id, ":subscribe")?).json(&json!({})),
        Call::Subscribe { id } => get(task(id, ":subscribe")?),
        Call::List(query) => get(with_query(url(offered, "tasks")?, json!(query))),
        Call::ExtendedCard => {
            get(url(offered, if is_current { "extendedAgentCard" } else { "card" })?)
        }
    })
}

fn url(offered: &CheckedCard, path: &str) -> Result<Url, CallError> {
    let prefix = match &offered.tenant {
        _ if offered.version != Version::V1 => "/v1".into(),
        Some(tenant) => format!("/{}", segment(tenant)?),
        None => String::new(),
    };
    let mut url = offered.url.clone();
    url.set_path(&format!("{}{prefix}/{path}", offered.url.path().trim_end_matches('/')));
    Ok(url)
}

/// A name as one segment of a path, which it cannot leave.
fn segment(name: &str) -> Result<String, CallError> {
    match name {
        "" | "." | ".." => Err(CallError::Invalid(format!("{name:?} cannot be an id in a path"))),
        _ => Ok(utf8_percent_encode(name, ESCAPED).to_string()),
    }
}

fn with_query(mut url: Url, fields: Value) -> Url {
    for (name, value) in fields.as_object().into_iter().flatten() {
        if !value.is_null() {
            url.query_pairs_mut().append_pair(name, &agent_core::template::value_text(value));
        }
    }
    url
}

pub(super) fn result<T: DeserializeOwned>(version: Version, json: &str) -> Result<T, CallError> {
    #[derive(Deserialize)]
    struct Failure {
        error: Option<Value>,
        code: Option<i64>,
    }
    // A stream has no status to fail with, so its error comes as an event.
    if let Failure { error: Some(_), .. } | Failure { code: Some(_), .. } =
        serde_json::from_str(json)?
    {
        let body = serde_json::from_str(json)?;
        let code = code(&body).unwrap_or(ErrorCode::INTERNAL_ERROR);
        return Err(CallError::Answered(described(&body, code)));
    }
    if version == Version::V1 {
        return Ok(serde_json::from_str(json)?);
    }
    let mut value = serde_json::from_str(json)?;
    rest_v03::upgrade(&mut value);
    Ok(serde_json::from_value(value)?)
}

pub(super) fn error(version: Version, status: StatusCode, body: &str) -> Option<RpcError> {
    let body: Value = serde_json::from_str(body).ok()?;
    // 0.3 leaves the form open, and its Python SDK gives only a message and a status.
    let by_status = || match status.as_u16() {
        _ if version == Version::V1 || !body["message"].is_string() => None,
        404 => Some(ErrorCode::TASK_NOT_FOUND),
        409 => Some(ErrorCode::TASK_NOT_CANCELABLE),
        415 => Some(ErrorCode::CONTENT_TYPE_NOT_SUPPORTED),
        422 => Some(ErrorCode::INVALID_PARAMS),
        501 => Some(ErrorCode::UNSUPPORTED_OPERATION),
        _ => None,
    };
    code(&body).or_else(by_status).map(|code| described(&body, code))
}

/// 1.0 names the error in a `google.rpc.ErrorInfo`. Some agents of 0.3 give JSON-RPC's number.
fn code(body: &Value) -> Option<ErrorCode> {
    let error = body.get("error").unwrap_or(body);
    let mut details = error["details"].as_array().into_iter().flatten();
    let named = details.find_map(|detail| ErrorCode::named(detail["reason"].as_str()?));
    named.or_else(|| error["code"].as_i64().filter(|code| *code < 0).map(ErrorCode))
}

fn described(body: &Value, code: ErrorCode) -> RpcError {
    let error = body.get("error").unwrap_or(body);
    let message = error["message"].as_str().or(error.as_str()).unwrap_or_default().to_owned();
    RpcError { code, message, data: error["details"].clone() }
}
