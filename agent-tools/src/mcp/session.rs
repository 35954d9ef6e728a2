//! The way to a server that its tools share, across any number of connections.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use agent_core::{BoxError, Redactor, error_chain};
use rmcp::ServiceError;
use rmcp::model::{
    ClientRequest, ErrorData, ListToolsRequest, PaginatedRequestParams, ServerResult,
};
use tokio::sync::Mutex;

use super::call::Waiting;
use super::connection::{Connection, Handshake, innermost};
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
    pub(super) waiting: Waiting,
    /// The latest connection, and the handshake that made it.
    current: Mutex<Option<(Arc<Connection>, Handshake)>>,
}

impl Session {
    pub(super) fn new(server: Arc<Compiled>, endpoint: Endpoint, redactor: Redactor) -> Self {
        Self { server, redactor, endpoint, waiting: Waiting::default(), current: Mutex::default() }
    }

    /// Connects when first needed, and again after the server has gone.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        let connecting = self.limited(async {
            let mut current = self.current.lock().await;
            let mut handshake = match &*current {
                Some((connection, _)) if connection.is_open() => return Ok(Arc::clone(connection)),
                Some((_, handshake)) => *handshake,
                None => Handshake::Discover,
            };
            *current = None;
            let mut opened = self.endpoint.open(handshake, &self.redactor).await;
            if opened.is_err() {
                handshake = if handshake == Handshake::Discover {
                    Handshake::Initialize
                } else {
                    Handshake::Discover
                };
                opened = self.endpoint.open(handshake, &self.redactor).await;
            }
            Ok(Arc::clone(&current.insert((Arc::new(opened?), handshake)).0))
        });
        connecting.await.map_err(|problem| self.server.error(format!("cannot connect: {problem}")))
    }

    /// The server's tools, and the connection that listed them.
    pub(super) async fn list(&self) -> Result<(Vec<rmcp::model::Tool>, Arc<Connection>), McpError> {
        let mut connection = self.connection().await?;
        let mut listed = self.limited(async { Ok(list_pages(&connection).await) }).await;
        if matches!(&listed, Ok(Err(error)) if is_lost_session(error)) {
            connection.give_up();
            connection = self.connection().await?;
            listed = self.limited(async { Ok(list_pages(&connection).await) }).await;
        }
        match listed.and_then(|listed| listed.map_err(|error| self.describe(&error))) {
            Ok(tools) => Ok((tools, connection)),
            Err(problem) => {
                connection.give_up();
                Err(self.server.error(format!("cannot list its tools: {problem}")))
            }
        }
    }

    /// What the model is told of a call that got no result.
    pub(super) fn failure(&self, connection: &Connection, error: ServiceError) -> McpError {
        let problem = self.describe(&error);
        match &error {
            ServiceError::McpError(_) => self.server.error(problem),
            ServiceError::TransportSend(sent)
                if http_cause(&*sent.error).is_some_and(|e| e.is_connect()) =>
            {
                connection.give_up();
                self.server.error(format!("cannot connect: {problem}"))
            }
            _ => self.in_doubt(problem),
        }
    }

    pub(super) fn in_doubt(&self, problem: impl std::fmt::Display) -> McpError {
        self.server.error(format!("{problem}; the call may have taken effect"))
    }

    pub(super) fn silence(&self) -> String {
        format!("no answer within {:?} (`timeout_secs`)", self.server.timeout)
    }

    fn describe(&self, error: &ServiceError) -> String {
        self.quote(match error {
            ServiceError::McpError(refusal) => with_urls(refusal),
            ServiceError::TransportSend(sent) => innermost(&*sent.error),
            ServiceError::TransportClosed => "it closed the connection".to_owned(),
            other => error_chain(other),
        })
    }

    /// A server's words about a failure, masked and cut.
    fn quote(&self, mut text: String) -> String {
        self.redactor.redact_string(&mut text);
        limits::shorten_error(&mut text);
        text
    }

    /// Applies the timeout, and tells a failure without its secrets.
    async fn limited<T>(
        &self,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, String> {
        let done =
            tokio::time::timeout(self.server.timeout, work).await.map_err(|_| self.silence())?;
        done.map_err(|error| self.quote(error_chain(&*error)))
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
            // Some tool breaks the protocol's own schema, which must not cost the others.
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
