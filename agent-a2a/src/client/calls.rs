//! JSON-RPC calls over a connection. Nothing here is ever sent twice.

use std::sync::Arc;

use agent_core::Redactor;
use agent_core::http::{self, Events, Request, Response, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::connection::Connection;
use super::masking::Mask;
use crate::Error;
use crate::protocol::rpc::Method;
use crate::protocol::{
    ArtifactUpdate, Message, RpcError, StatusUpdate, Task, Update, Version, Wire,
};

const EVENT_STREAM: &str = "text/event-stream";
const EXCERPT_BYTES: usize = 1024;
/// JSON escapes, base64 and the framing of small parts make a result larger on the wire than it is.
const WIRE_FACTOR: usize = 4;
const WIRE_ALLOWANCE: usize = 64 * 1024;

/// What a call that may stream gave back.
pub(super) enum Opened {
    Stream(Events),
    Single(Box<Update>),
}

/// The calls made for one message or task.
#[derive(Debug)]
pub(super) struct Calls {
    pub(super) connection: Arc<Connection>,
    pub(super) redactor: Arc<Redactor>,
    /// Agents echo the message in the task's history, and that is no part of the result.
    echo_bytes: usize,
}

impl Calls {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        let redactor = connection.last_redactor();
        Self { connection, redactor, echo_bytes: 0 }
    }

    /// Sends a message, as a stream or else asking the agent not to wait for the task.
    pub(super) async fn send(
        &mut self,
        method: Method,
        message: &Message,
    ) -> Result<Opened, Error> {
        let offered = Arc::clone(&self.connection.offered);
        let (at_once, current) = (method == Method::Send, offered.version == Version::V1);
        let configuration = Configuration {
            history_length: 1,
            return_immediately: (at_once && current).then_some(true),
            blocking: (at_once && !current).then_some(false),
            accepted_output_modes: (offered.version == Version::V02)
                .then_some(&offered.card.output_modes),
        };
        self.echo_bytes = message.size();
        self.open(method, &SendParams { message: Wire(offered.version, message), configuration })
            .await
    }

    pub(super) async fn subscribe(&mut self, id: &str) -> Result<Opened, Error> {
        self.open(Method::Subscribe, &TaskParams { id, history_length: None }).await
    }

    pub(super) async fn task(
        &mut self,
        method: Method,
        id: &str,
        history_length: Option<usize>,
    ) -> Result<Task, Error> {
        let mut task: Task = self.call(method, &TaskParams { id, history_length }).await?;
        task.mask(&self.redactor);
        Ok(task)
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &mut self,
        method: Method,
        params: &impl Serialize,
    ) -> Result<T, Error> {
        let response = self.post(method, params).await?;
        let body = self.read(response).await?;
        self.result(&body)
    }

    /// The extended card as served.
    pub(super) async fn extended_card(&mut self) -> Result<String, Error> {
        let offered = Arc::clone(&self.connection.offered);
        if offered.version != Version::V02 {
            let card: Box<RawValue> =
                self.call(Method::ExtendedCard, &serde_json::Map::new()).await?;
            return Ok(card.get().to_owned());
        }
        let url: Url =
            offered.url.join("../agent/authenticatedExtendedCard").map_err(|e| self.invalid(e))?;
        let response = self.exchange(Request::get(url), "application/json").await?;
        self.read(response).await
    }

    async fn open(&mut self, method: Method, params: &impl Serialize) -> Result<Opened, Error> {
        let response = self.post(method, params).await?;
        if method.streams()
            && response.media_type().is_some_and(|media_type| media_type == EVENT_STREAM)
        {
            return Ok(Opened::Stream(response.events(self.wire_limit(), self.connection.timeout)));
        }
        let body = self.read(response).await?;
        let update = self
            .update(&body)?
            .ok_or_else(|| self.invalid("it is neither a task nor a message"))?;
        Ok(Opened::Single(Box::new(update)))
    }

    async fn post(&mut self, method: Method, params: &impl Serialize) -> Result<Response, Error> {
        let offered = &self.connection.offered;
        let params = Params { tenant: offered.tenant.as_deref(), params };
        let call = Call { jsonrpc: "2.0", id: 1, method: method.name(offered.version), params };
        let accept = if method.streams() { EVENT_STREAM } else { "application/json" };
        self.exchange(Request::post(offered.url.clone()).json(&call), accept).await
    }

    async fn exchange(
        &mut self,
        request: Request,
        accept: &'static str,
    ) -> Result<Response, Error> {
        let request = self.connection.prepare(request, accept);
        let response = self.connection.http.send(&request).await.map_err(Error::Http)?;
        self.redactor = self.connection.redactor(&response);
        if response.status().is_success() {
            return Ok(response);
        }
        let error = response.into_error(EXCERPT_BYTES).await;
        Err(match error.kind() {
            http::ErrorKind::Status { body, status }
                if !matches!(status.as_u16(), 401 | 403 | 429 | 502..=504) =>
            {
                match self.result::<serde::de::IgnoredAny>(body) {
                    Err(answered @ Error::Rpc(_)) => answered,
                    _ => Error::Http(error),
                }
            }
            _ => Error::Http(error),
        })
    }

    async fn read(&self, response: Response) -> Result<String, Error> {
        response.text(self.wire_limit()).await.map_err(|error| self.read_error(error))
    }

    pub(super) fn read_error(&self, error: http::Error) -> Error {
        Error::from_read(error, "max_result_bytes", self.connection.max_result_bytes)
    }

    fn wire_limit(&self) -> usize {
        let content = self.connection.max_result_bytes.saturating_add(self.echo_bytes);
        content.saturating_mul(WIRE_FACTOR).saturating_add(WIRE_ALLOWANCE)
    }

    /// Reads the result of a send, or one event. A kind of event that is newer than this crate is `None`.
    pub(super) fn update(&self, json: &str) -> Result<Option<Update>, Error> {
        let any: AnyUpdate = self.result(json)?;
        let mut update = match any.kind.as_deref() {
            Some("task") => Some(Update::Task(self.result(json)?)),
            Some("message") => Some(Update::Message(self.result(json)?)),
            Some("status-update") => Some(Update::Status(self.result(json)?)),
            Some("artifact-update") => Some(Update::Artifact(self.result(json)?)),
            _ => (any.task.map(|boxed| Update::Task(*boxed)))
                .or(any.message.map(|boxed| Update::Message(*boxed)))
                .or(any.status_update.map(|boxed| Update::Status(*boxed)))
                .or(any.artifact_update.map(|boxed| Update::Artifact(*boxed))),
        };
        update.mask(&self.redactor);
        Ok(update)
    }

    fn result<T: DeserializeOwned>(&self, json: &str) -> Result<T, Error> {
        match serde_json::from_str(json).map_err(|error| self.invalid(error))? {
            Answer { error: Some(mut error), .. } => {
                error.mask(&self.redactor);
                Err(error.into())
            }
            Answer { result, .. } => {
                result.ok_or_else(|| self.invalid("it has neither a result nor an error"))
            }
        }
    }

    pub(super) fn invalid(&self, fault: impl ToString) -> Error {
        let mut fault = self.redactor.redact(&fault.to_string()).into_owned();
        fault.truncate(fault.floor_char_boundary(EXCERPT_BYTES));
        Error::InvalidResponse(fault)
    }
}

#[derive(Serialize)]
struct Call<'a, P> {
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
    params: &'a P,
}

#[derive(Serialize)]
struct SendParams<'a> {
    message: Wire<'a, Message>,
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
    accepted_output_modes: Option<&'a Vec<String>>,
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

/// 1.0 wraps an event in a field named for its kind. 0.3 tags it with `kind`. Boxes keep it cheap to move.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyUpdate {
    kind: Option<String>,
    task: Option<Box<Task>>,
    message: Option<Box<Message>>,
    status_update: Option<Box<StatusUpdate>>,
    artifact_update: Option<Box<ArtifactUpdate>>,
}
