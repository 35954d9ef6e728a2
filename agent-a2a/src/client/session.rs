//! Calls over a connection, in either binding. Nothing here is ever sent twice.

use std::sync::Arc;
use std::time::Duration;

use agent_core::http::header::CONTENT_TYPE;
use agent_core::http::{self, Events, JSON_SPARE_BYTES, Response, check_json_size};
use agent_core::secret::Redactor;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use super::binding::{self, Call, CallError};
use super::connection::{Connection, EVENT_STREAM};
use super::dialects::Normalize;
use super::masking::Mask;
use crate::Error;
use crate::card::Binding;
use crate::protocol::{
    ArtifactUpdate, Message, StatusUpdate, Task, TaskPage, TaskQuery, Update, Version,
};

const EXCERPT_BYTES: usize = 1024;
/// JSON escapes, base64 and the framing of small parts make a result larger on the wire than it is.
const WIRE_FACTOR: usize = 4;
const WIRE_ALLOWANCE: usize = 64 * 1024;

/// What a call that may stream gave back.
pub(super) enum CallResult {
    Stream(Events),
    Single(Box<Update>),
}

/// The calls made for one message or task.
#[derive(Clone, Debug)]
pub(super) struct Session {
    pub(super) connection: Arc<Connection>,
    pub(super) redactor: Arc<Redactor>,
    /// How long the task may take. A run has a deadline of its own instead.
    pub(super) task_timeout: Option<Duration>,
    trace_headers: Vec<(String, String)>,
    /// Agents echo the message in the task's history, and that is no part of the result.
    pub(super) echo_bytes: usize,
}

impl Session {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        Self { task_timeout: Some(connection.task_timeout), ..Self::in_run(connection, Vec::new()) }
    }

    pub(super) fn in_run(
        connection: Arc<Connection>,
        trace_headers: Vec<(String, String)>,
    ) -> Self {
        let redactor = connection.last_redactor();
        Self { connection, redactor, task_timeout: None, trace_headers, echo_bytes: 0 }
    }

    /// Sends a message, as a stream or else asking the agent not to wait for the task.
    pub(super) async fn send(
        &mut self,
        message: &Message,
        streams: bool,
    ) -> Result<CallResult, Error> {
        self.echo_bytes = message.size();
        let opened = self.open(Call::Send { message, streams }).await;
        opened.map_err(|error| match (&error, self.task_timeout) {
            (Error::Http(http), Some(limit))
                if matches!(http.kind(), http::ErrorKind::Timeout(after) if *after == limit) =>
            {
                Error::Timeout(limit)
            }
            _ => error,
        })
    }

    pub(super) async fn subscribe(&mut self, id: &str) -> Result<CallResult, Error> {
        self.open(Call::Subscribe { id }).await
    }

    pub(super) async fn get(
        &mut self,
        id: &str,
        history_length: Option<usize>,
    ) -> Result<Task, Error> {
        self.task(Call::Get { id, history_length }).await
    }

    pub(super) async fn cancel(&mut self, id: &str) -> Result<Task, Error> {
        self.task(Call::Cancel { id }).await
    }

    pub(super) async fn list(&mut self, query: &TaskQuery) -> Result<TaskPage, Error> {
        let mut page: TaskPage = self.call(Call::List(query)).await?;
        page.tasks.iter_mut().for_each(|task| self.sanitize(task));
        Ok(page)
    }

    /// The extended card as served.
    pub(super) async fn extended_card(&mut self) -> Result<String, Error> {
        let response = self.exchange(Call::ExtendedCard).await?;
        let offered = &self.connection.offered;
        let is_bare = offered.binding == Binding::Rest || offered.version == Version::V02;
        let card = |json: &str| match is_bare {
            true => Ok(json.to_owned()),
            false => self.result(json).map(|card: Box<RawValue>| card.get().to_owned()),
        };
        self.read(response, card).await
    }

    async fn task(&mut self, call: Call<'_>) -> Result<Task, Error> {
        let mut task: Task = self.call(call).await?;
        self.sanitize(&mut task);
        Ok(task)
    }

    async fn call<T: DeserializeOwned>(&mut self, call: Call<'_>) -> Result<T, Error> {
        let response = self.exchange(call).await?;
        self.read(response, |json| self.result(json)).await
    }

    async fn open(&mut self, call: Call<'_>) -> Result<CallResult, Error> {
        let response = self.exchange(call).await?;
        if call.streams() && response.media_type().is_some_and(|it| it == EVENT_STREAM) {
            let (first, idle) = (self.timeout(call), self.connection.timeout);
            let events = response.events_starting_within(self.wire_limit(), first, idle);
            return Ok(CallResult::Stream(events));
        }
        let update = self.read(response, |json| self.update(json)).await?;
        update
            .map(CallResult::Single)
            .ok_or_else(|| self.invalid("it is neither a task nor a message"))
    }

    /// An agent that answers without a task says nothing until it is done, so a message gets the task's time.
    fn timeout(&self, call: Call<'_>) -> Duration {
        match call {
            Call::Send { .. } => self.task_timeout.unwrap_or(Duration::MAX),
            _ => self.connection.timeout,
        }
    }

    async fn exchange(&mut self, call: Call<'_>) -> Result<Response, Error> {
        let mut request =
            binding::request(&self.connection, call).map_err(|fault| self.fault(fault))?;
        for (name, value) in &self.trace_headers {
            request = request.header(name, value);
        }
        let request = request.timeout(self.timeout(call));
        let response = self.connection.http.send(&request).await.map_err(Error::Http)?;
        self.redactor = self.connection.redactor(&response);
        if response.status().is_success() {
            return Ok(response);
        }
        let error = Box::pin(response.into_error(EXCERPT_BYTES)).await;
        if let http::ErrorKind::Status { body, status } = error.kind()
            && !matches!(status.as_u16(), 401 | 403 | 429 | 502..=504)
            && let Some(answered) = binding::error(&self.connection.offered, *status, body)
        {
            return Err(self.fault(CallError::Answered(answered)));
        }
        Err(Error::Http(error))
    }

    async fn read<T>(
        &self,
        response: Response,
        parse: impl FnOnce(&str) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let parse = |json: &str| {
            check_json_size(json.as_bytes(), JSON_SPARE_BYTES)
                .map_err(|dense| self.invalid(dense))?;
            parse(json)
        };
        // A bare media type means UTF-8, which is parsed without a copy.
        if response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().contains(&b';')) {
            parse(&response.text(self.wire_limit()).await.map_err(|it| self.read_error(it))?)
        } else {
            let body = response.bytes(self.wire_limit()).await.map_err(|it| self.read_error(it))?;
            parse(&encoding_rs::UTF_8.decode(&body).0)
        }
    }

    pub(super) fn read_error(&self, error: http::Error) -> Error {
        Error::from_read(error, "max_result_bytes", self.connection.max_result_bytes)
    }

    fn wire_limit(&self) -> usize {
        let content = self.connection.max_result_bytes.saturating_add(self.echo_bytes);
        content.saturating_mul(WIRE_FACTOR).saturating_add(WIRE_ALLOWANCE)
    }

    /// Reads the result of a send, or one event. A kind of event that is newer than this crate is `None`.
    pub(super) fn update(&self, json: &str) -> Result<Option<Box<Update>>, Error> {
        let any: AnyUpdate = self.result(json)?;
        let mut update = Box::new(match any.flat_kind() {
            Some("task") => Update::Task(self.result(json)?),
            Some("message") => Update::Message(self.result(json)?),
            Some("status-update") => Update::Status(self.result(json)?),
            Some("artifact-update") => Update::Artifact(self.result(json)?),
            _ => match (any.task, any.message, any.status_update, any.artifact_update) {
                (Some(task), ..) => Update::Task(*task),
                (_, Some(message), ..) => Update::Message(*message),
                (_, _, Some(update), _) => Update::Status(*update),
                (.., Some(update)) => Update::Artifact(*update),
                _ => return Ok(None),
            },
        });
        self.sanitize(&mut *update);
        Ok(Some(update))
    }

    fn sanitize(&self, received: &mut (impl Normalize + Mask)) {
        received.normalize();
        received.mask(&self.redactor);
    }

    fn result<T: DeserializeOwned>(&self, json: &str) -> Result<T, Error> {
        binding::result(&self.connection.offered, json).map_err(|fault| self.fault(fault))
    }

    fn fault(&self, fault: CallError) -> Error {
        match fault {
            CallError::Answered(mut error) => {
                error.mask(&self.redactor);
                error.into()
            }
            CallError::Invalid(fault) => self.invalid(fault),
        }
    }

    pub(super) fn invalid(&self, fault: impl ToString) -> Error {
        let mut fault = self.redactor.redact(&fault.to_string()).into_owned();
        fault.truncate(fault.floor_char_boundary(EXCERPT_BYTES));
        Error::InvalidResponse(fault)
    }
}

/// 1.0 wraps an event in a field named for its kind. 0.3 tags it with `kind`. Boxes keep it cheap to move.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyUpdate {
    task: Option<Box<Task>>,
    message: Option<Box<Message>>,
    status_update: Option<Box<StatusUpdate>>,
    artifact_update: Option<Box<ArtifactUpdate>>,
    kind: Option<String>,
    id: Option<IgnoredAny>,
    task_id: Option<IgnoredAny>,
    status: Option<Box<Value>>,
    artifact: Option<IgnoredAny>,
    parts: Option<IgnoredAny>,
}

impl AnyUpdate {
    /// The kind of an event that is not wrapped. Some agents leave the tag out, and then its fields tell.
    fn flat_kind(&self) -> Option<&str> {
        let has_state = self.status.as_ref().is_some_and(|status| status.get("state").is_some());
        match self {
            Self { kind: Some(kind), .. } => Some(kind),
            Self { artifact: Some(_), .. } => Some("artifact-update"),
            Self { task_id: Some(_), .. } if has_state => Some("status-update"),
            Self { id: Some(_), .. } if has_state => Some("task"),
            Self { parts: Some(_), .. } => Some("message"),
            _ => None,
        }
    }
}
