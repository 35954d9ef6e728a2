//! The state that a server's tools share. It outlives any one connection, and reconnects when needed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use agent_core::secret::Redactor;
use agent_core::{BoxError, error_chain};
use rmcp::ServiceError;
use rmcp::model::{
    ClientRequest, ErrorData, ListToolsRequest, PaginatedRequestParams, ServerResult,
};
use tokio::sync::Mutex;

use super::call::PausedCalls;
use super::connection::{Connection, Handshake, root_cause};
use super::http::HttpError;
use super::transport::{Endpoint, http_cause};
use super::{Compiled, McpError};
use crate::limits;

const MAX_PAGES: usize = 64;
/// The error by which a server says that the user must first open a URL.
const URL_ELICITATION_REQUIRED: i32 = -32042;

pub(super) struct Session {
    pub(super) server: Arc<Compiled>,
    pub(super) redactor: Redactor,
    pub(super) endpoint: Endpoint,
    pub(super) waiting: PausedCalls,
    /// The latest connection, and the handshake that made it.
    current: Mutex<Option<(Arc<Connection>, Handshake)>>,
}

impl Session {
    pub(super) fn new(server: Arc<Compiled>, endpoint: Endpoint, redactor: Redactor) -> Self {
        Self {
            server,
            redactor,
            endpoint,
            waiting: PausedCalls::default(),
            current: Mutex::default(),
        }
    }

    /// Connects when first needed, and again after the server has gone.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        let connecting = self.with_timeout(async {
            let mut current = self.current.lock().await;
            let mut handshake = match &*current {
                Some((connection, _)) if connection.is_open() => return Ok(Arc::clone(connection)),
                Some((_, handshake)) => *handshake,
                None => Handshake::Discover,
            };
            *current = None;
            let mut opened = self.endpoint.open(handshake, &self.redactor).await;
            if opened.is_err() {
                handshake = handshake.other();
                opened = self.endpoint.open(handshake, &self.redactor).await;
            }
            Ok(Arc::clone(&current.insert((Arc::new(opened?), handshake)).0))
        });
        connecting.await.map_err(|problem| self.server.error(format!("cannot connect: {problem}")))
    }

    /// The server's tools, and the connection that listed them.
    pub(super) async fn list(&self) -> Result<(Vec<rmcp::model::Tool>, Arc<Connection>), McpError> {
        let mut connection = self.connection().await?;
        let mut listed = self.with_timeout(async { Ok(list_pages(&connection).await) }).await;
        if matches!(&listed, Ok(Err(error)) if is_lost_session(error)) {
            connection.mark_broken();
            connection = self.connection().await?;
            listed = self.with_timeout(async { Ok(list_pages(&connection).await) }).await;
        }
        match listed.and_then(|listed| listed.map_err(|error| self.describe(&error))) {
            Ok(tools) => Ok((tools, connection)),
            Err(problem) => {
                connection.mark_broken();
                Err(self.server.error(format!("cannot list its tools: {problem}")))
            }
        }
    }

    /// The error that the model is given for a call that got no result.
    pub(super) fn failure(&self, connection: &Connection, error: ServiceError) -> McpError {
        let problem = self.describe(&error);
        match &error {
            ServiceError::McpError(_) => self.server.error(problem),
            ServiceError::TransportSend(sent)
                if http_cause(&*sent.error).is_some_and(|e| e.is_connect()) =>
            {
                connection.mark_broken();
                self.server.error(format!("cannot connect: {problem}"))
            }
            _ => self.unknown_outcome(problem),
        }
    }

    pub(super) fn unknown_outcome(&self, problem: impl std::fmt::Display) -> McpError {
        self.server.error(format!("{problem}; the call may have taken effect"))
    }

    pub(super) fn timeout_message(&self) -> String {
        format!("no answer within {:?} (`timeout_secs`)", self.server.timeout)
    }

    fn describe(&self, error: &ServiceError) -> String {
        self.sanitise(match error {
            ServiceError::McpError(refusal) => with_urls(refusal),
            ServiceError::TransportSend(sent) => root_cause(&*sent.error),
            ServiceError::TransportClosed => "it closed the connection".to_owned(),
            other => error_chain(other),
        })
    }

    /// Masks secrets in a server's error text, and cuts it to length.
    fn sanitise(&self, mut text: String) -> String {
        self.redactor.redact_string(&mut text);
        limits::shorten_error(&mut text);
        text
    }

    /// Runs `work` under the timeout, and masks secrets in its error.
    async fn with_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, String> {
        let done = tokio::time::timeout(self.server.timeout, work)
            .await
            .map_err(|_| self.timeout_message())?;
        done.map_err(|error| self.sanitise(error_chain(&*error)))
    }
}

async fn list_pages(connection: &Connection) -> Result<Vec<rmcp::model::Tool>, ServiceError> {
    connection.tools_changed().store(false, Ordering::Relaxed);
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let request =
            ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        cursor = match connection.request(ClientRequest::ListToolsRequest(request)).await? {
            ServerResult::ListToolsResult(page) => {
                tools.extend(page.tools);
                page.next_cursor
            }
            // One tool does not match the protocol's schema. Read the list leniently, so that the others
            // still work.
            ServerResult::CustomResult(page) => {
                let listed = page.0["tools"].as_array().ok_or(ServiceError::UnexpectedResponse)?;
                tools.extend(listed.iter().filter_map(|tool| {
                    let description = tool["description"].as_str().unwrap_or_default().to_owned();
                    let schema = tool["inputSchema"].as_object().cloned().unwrap_or_default();
                    Some(rmcp::model::Tool::new(
                        tool["name"].as_str()?.to_owned(),
                        description,
                        schema,
                    ))
                }));
                page.0["nextCursor"].as_str().map(str::to_owned)
            }
            _ => return Err(ServiceError::UnexpectedResponse),
        };
        if cursor.as_deref().is_none_or(str::is_empty) {
            return Ok(tools);
        }
    }
    Err(ServiceError::ListPaginationExceeded { max_pages: MAX_PAGES })
}

/// Whether the server no longer knows our session.
pub(super) fn is_lost_session(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(sent) = error else { return false };
    matches!(sent.error.downcast_ref(), Some(HttpError::SessionExpired))
}

fn with_urls(refusal: &ErrorData) -> String {
    let mut text = refusal.message.to_string();
    let data = refusal.data.as_ref().filter(|_| refusal.code.0 == URL_ELICITATION_REQUIRED);
    for needed in data.and_then(|data| data["elicitations"].as_array()).into_iter().flatten() {
        let [message, url] = ["message", "url"].map(|key| needed[key].as_str().unwrap_or_default());
        text += &format!("\nAsk the user to open {url} and then try again. {message}");
    }
    text
}
