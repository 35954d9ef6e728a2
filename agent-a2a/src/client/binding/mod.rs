//! How a call travels over HTTP. Both bindings carry the same types.

mod json_rpc;
mod rest;
mod rest_v03;

use agent_core::http::{Request, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connection::Connection;
use crate::card::Binding;
use crate::protocol::{Message, RpcError, TaskQuery, Version};
use crate::trust::CheckedCard;

/// One thing to ask of an agent.
#[derive(Clone, Copy)]
pub(super) enum Call<'a> {
    Send { message: &'a Message, streams: bool },
    Get { id: &'a str, history_length: Option<usize> },
    Cancel { id: &'a str },
    Subscribe { id: &'a str },
    List(&'a TaskQuery),
    ExtendedCard,
}

impl Call<'_> {
    pub(super) fn streams(self) -> bool {
        matches!(self, Self::Send { streams: true, .. } | Self::Subscribe { .. })
    }
}

/// Why a body or an event holds no result.
pub(super) enum CallError {
    Answered(RpcError),
    Invalid(String),
}

impl From<serde_json::Error> for CallError {
    fn from(error: serde_json::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

pub(super) fn request(connection: &Connection, call: Call<'_>) -> Result<Request, CallError> {
    match connection.offered.binding {
        Binding::JsonRpc => json_rpc::request(connection, call),
        Binding::Rest => rest::request(connection, call),
    }
}

/// Reads a successful response's body, or one event.
pub(super) fn result<T: DeserializeOwned>(
    offered: &CheckedCard,
    json: &str,
) -> Result<T, CallError> {
    match offered.binding {
        Binding::JsonRpc => json_rpc::result(json),
        Binding::Rest => rest::result(offered.version, json),
    }
}

/// The A2A error in the body of a response that failed, if it has one.
pub(super) fn error(offered: &CheckedCard, status: StatusCode, body: &str) -> Option<RpcError> {
    match offered.binding {
        Binding::JsonRpc => json_rpc::error(body),
        Binding::Rest => rest::error(offered.version, status, body),
    }
}

#[derive(Serialize)]
struct SendParams<'a, M> {
    message: M,
    configuration: Configuration<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Configuration<'a> {
    /// The last message is wanted, since some agents put their answer nowhere else.
    history_length: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    return_immediately: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocking: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted_output_modes: Option<&'a [String]>,
}

impl<'a, M> SendParams<'a, M> {
    /// Without a stream, the agent is asked not to wait, so that the task's id is known at once.
    fn new(offered: &'a CheckedCard, message: M, streams: bool) -> Self {
        let is_current = offered.version == Version::V1;
        // Agents of 0.2 require the modes, and the earliest of them name no version.
        let may_be_0_2 = offered.version == Version::V02
            || !is_current && offered.card.json().get("protocolVersion").is_none();
        let configuration = Configuration {
            history_length: 1,
            return_immediately: (!streams && is_current).then_some(true),
            blocking: (!streams && !is_current).then_some(false),
            accepted_output_modes: may_be_0_2.then_some(&offered.card.output_modes[..]),
        };
        Self { message, configuration }
    }
}
