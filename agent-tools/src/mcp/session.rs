//! The connection that a server's tools share.

use std::sync::Arc;

use agent_core::{BoxError, Redactor, error_chain};
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult};
use tokio::sync::Mutex;

use super::transport::{Endpoint, Service};
use super::{Compiled, McpError};
use crate::limits;

pub(super) struct Session {
    pub(super) server: Arc<Compiled>,
    pub(super) redactor: Redactor,
    endpoint: Endpoint,
    service: Mutex<Option<Arc<Service>>>,
}

impl Session {
    pub(super) fn new(server: Arc<Compiled>, endpoint: Endpoint, redactor: Redactor) -> Self {
        let service = Mutex::default();
        Self { server, redactor, endpoint, service }
    }

    pub(super) async fn list(&self) -> Result<Vec<rmcp::model::Tool>, McpError> {
        let service = self.service().await?;
        let listed = self.limited(async { Ok(service.list_all_tools().await?) }).await;
        listed.map_err(|problem| self.server.error(format!("cannot list its tools: {problem}")))
    }

    /// A call that failed is never repeated: it may have had its effect.
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
    ) -> Result<CallToolResult, McpError> {
        let service = self.service().await?;
        let answered = self.limited(async {
            match service.call_tool(request).await {
                Ok(result) => Ok(Ok(result)),
                Err(ServiceError::McpError(refusal)) => Ok(Err(refusal)),
                Err(error) => Err(error.into()),
            }
        });
        match answered.await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(refusal)) => Err(self.server.error(self.quote(refusal.message.into_owned()))),
            Err(problem) => {
                Err(self.server.error(format!("{problem}; the call may have taken effect")))
            }
        }
    }

    /// Connects when first needed, and again after the server has gone.
    async fn service(&self) -> Result<Arc<Service>, McpError> {
        let connecting = self.limited(async {
            let mut current = self.service.lock().await;
            if let Some(service) = current.as_ref().filter(|service| !service.is_transport_closed())
            {
                return Ok(Arc::clone(service));
            }
            let service = Arc::new(self.endpoint.open(&self.redactor).await?);
            Ok(Arc::clone(current.insert(service)))
        });
        connecting.await.map_err(|problem| self.server.error(format!("cannot connect: {problem}")))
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
        let limit = self.server.timeout;
        match tokio::time::timeout(limit, work).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(self.quote(error_chain(&*error))),
            Err(_) => Err(format!("no answer within {limit:?} (`timeout_secs`)")),
        }
    }
}
