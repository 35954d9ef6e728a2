//! The JSON-RPC binding: every call is a POST to one address.

use agent_core::http::Request;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Call, Fault, SendParams};
use crate::protocol::rpc::Method;
use crate::protocol::{RpcError, Version, Wire};
use crate::trust::Offered;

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

pub(super) fn request(offered: &Offered, call: Call<'_>) -> Result<Request, Fault> {
    let about =
        |method, id, history_length| post(offered, method, TaskParams { id, history_length });
    Ok(match call {
        Call::Send { message, streams } => {
            let params = SendParams::new(offered, Wire(offered.version, message), streams);
            post(offered, if streams { Method::Stream } else { Method::Send }, params)
        }
        Call::Get { id, history_length } => about(Method::Get, id, history_length),
        Call::Cancel { id } => about(Method::Cancel, id, None),
        Call::Subscribe { id } => about(Method::Subscribe, id, None),
        Call::List(query) => post(offered, Method::List, query),
        Call::ExtendedCard if offered.version == Version::V02 => {
            let url = offered.url.join("../agent/authenticatedExtendedCard");
            Request::get(url.map_err(|error| Fault::Invalid(error.to_string()))?)
        }
        Call::ExtendedCard => post(offered, Method::ExtendedCard, serde_json::Map::new()),
    })
}

fn post(offered: &Offered, method: Method, params: impl Serialize) -> Request {
    let params = Params { tenant: offered.tenant.as_deref(), params };
    let envelope = Envelope { jsonrpc: "2.0", id: 1, method: method.name(offered.version), params };
    Request::post(offered.url.clone()).json(&envelope)
}

pub(super) fn result<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    match serde_json::from_str(json)? {
        Answer { error: Some(error), .. } => Err(Fault::Answered(error)),
        Answer { result: Some(result), .. } => Ok(result),
        Answer { .. } => Err(Fault::Invalid("it has neither a result nor an error".into())),
    }
}

pub(super) fn error(body: &str) -> Option<RpcError> {
    serde_json::from_str::<Answer<IgnoredAny>>(body).ok()?.error
}
