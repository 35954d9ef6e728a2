//! The JSON-RPC binding: every call is a POST to one address.

use agent_core::http::{self, Request};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Call, CallError, Connection, SendParams};
use crate::protocol::rpc::Method;
use crate::protocol::{RpcError, Version, Versioned};

#[derive(Serialize)]
struct Envelope<'a, P> {
    jsonrpc: &'static str,
    id: u8,
    method: &'static str,
    params: Params<'a, P>,
}

#[derive(Serialize)]
struct Params<'a, P> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<&'a str>,
    #[serde(flatten)]
    params: P,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TaskParams<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    history_length: Option<usize>,
}

#[derive(Deserialize)]
struct Answer<T> {
    result: Option<T>,
    error: Option<RpcError>,
}

pub(super) fn request(connection: &Connection, call: Call<'_>) -> Result<Request, CallError> {
    let offered = &connection.offered;
    let about =
        |method, id, history_length| post(connection, method, TaskParams { id, history_length });
    Ok(match call {
        Call::Send { message, streams } => {
            let params = SendParams::new(offered, Versioned(offered.version, message), streams);
            post(connection, if streams { Method::Stream } else { Method::Send }, params)
        }
        Call::Get { id, history_length } => about(Method::Get, id, history_length),
        Call::Cancel { id } => about(Method::Cancel, id, None),
        Call::Subscribe { id } => about(Method::Subscribe, id, None),
        Call::List(query) => post(connection, Method::List, query),
        Call::ExtendedCard if offered.version == Version::V02 => {
            let url = offered.url.join("../agent/authenticatedExtendedCard");
            let url = url.map_err(|error| CallError::Invalid(error.to_string()))?;
            connection.request(http::Method::GET, url, false)
        }
        Call::ExtendedCard => post(connection, Method::ExtendedCard, serde_json::Map::new()),
    })
}

fn post(connection: &Connection, method: Method, params: impl Serialize) -> Request {
    let offered = &connection.offered;
    let params = Params { tenant: offered.tenant.as_deref(), params };
    let envelope = Envelope { jsonrpc: "2.0", id: 1, method: method.name(offered.version), params };
    connection.request(http::Method::POST, offered.url.clone(), method.streams()).json(&envelope)
}

pub(super) fn result<T: DeserializeOwned>(json: &str) -> Result<T, CallError> {
    match serde_json::from_str(json)? {
        Answer { error: Some(error), .. } => Err(CallError::Answered(error)),
        Answer { result: Some(result), .. } => Ok(result),
        Answer { .. } => Err(CallError::Invalid("it has neither a result nor an error".into())),
    }
}

pub(super) fn error(body: &str) -> Option<RpcError> {
    serde_json::from_str::<Answer<IgnoredAny>>(body).ok()?.error
}
