//! One connection to a server, and the handler for the requests and notifications that the server sends.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::BoxError;
use rmcp::model::{
    CancelledNotificationParam, ClientConfig, ClientRequest, ElicitRequestParams, ElicitResult,
    ElicitationCapability, FormElicitationCapability, Implementation, ProtocolVersion, RequestId,
    ServerResult, SubscriptionFilter, UrlElicitationCapability,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, Peer,
    PeerRequestOptions, RequestContext, RoleClient, RunningService,
};
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, ErrorData, ServiceError};
use tokio::task::AbortHandle;

use super::routing::Router;

/// How a connection begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Handshake {
    /// With `server/discover`, and then with `initialize` if the server answers that with an error.
    Discover,
    /// With `initialize` alone, for a server that `server/discover` breaks.
    Initialize,
}

impl Handshake {
    pub(super) fn other(self) -> Self {
        match self {
            Self::Discover => Self::Initialize,
            Self::Initialize => Self::Discover,
        }
    }
}

pub(super) struct Connection {
    service: RunningService<RoleClient, Handler>,
    is_broken: AtomicBool,
    listener: Option<AbortHandle>,
}

#[derive(Clone, Default)]
struct Handler {
    router: Arc<Router>,
    tools_changed: Arc<AtomicBool>,
}

impl ClientHandler for Handler {
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let answer = context.ct.run_until_cancelled(self.router.ask(request)).await;
        // An error stops the tool, where a refusal might let it go on without an answer.
        answer
            .flatten()
            .ok_or_else(|| ErrorData::internal_error("nobody can answer this now", None))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }

    fn get_info(&self) -> ClientConfig {
        let mut client = ClientConfig::default();
        client.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        // Only `initialize` uses this version. `server/discover` names its own.
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        let elicitation = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        client.capabilities.elicitation =
            Some(elicitation.with_url(UrlElicitationCapability::new()));
        client
    }
}

impl Connection {
    pub(super) async fn open<E, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        handshake: Handshake,
    ) -> Result<Self, BoxError>
    where
        E: Error + Send + Sync + 'static,
    {
        let lifecycle = match handshake {
            Handshake::Discover => ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::LATEST],
                legacy_version: None,
            },
            Handshake::Initialize => ClientLifecycleMode::Initialize,
        };
        let service = Handler::default().serve_with_lifecycle(transport, lifecycle).await;
        let service = service.map_err(handshake_error)?;
        let listener = listen(&service);
        Ok(Self { service, is_broken: AtomicBool::new(false), listener })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.is_broken.load(Ordering::Relaxed) && !self.service.is_transport_closed()
    }

    /// Marks the connection as broken, so that the next call makes a new one.
    pub(super) fn mark_broken(&self) {
        self.is_broken.store(true, Ordering::Relaxed);
    }

    pub(super) fn tools_changed(&self) -> &AtomicBool {
        &self.service.service().tools_changed
    }

    pub(super) fn router(&self) -> &Arc<Router> {
        &self.service.service().router
    }

    /// Sends a request, and tells the server if its answer is no longer wanted.
    pub(super) async fn request(
        &self,
        request: ClientRequest,
    ) -> Result<ServerResult, ServiceError> {
        let peer = self.service.peer();
        let sent = peer.send_request_with_option(request, PeerRequestOptions::no_options()).await?;
        let mut guard = CancelOnDrop { peer, id: Some(sent.id.clone()) };
        let answer = sent.await_response().await;
        guard.id = None;
        answer
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(listener) = &self.listener {
            listener.abort();
        }
    }
}

/// Subscribes to changes of the tool list. From protocol 2026-07-28 on, a server reports them only to
/// subscribers.
fn listen(service: &RunningService<RoleClient, Handler>) -> Option<AbortHandle> {
    let server = service.peer_info()?;
    let reports = server.capabilities.tools.as_ref()?.list_changed == Some(true);
    if !reports || server.protocol_version <= ProtocolVersion::LATEST_WITH_INITIALIZE {
        return None;
    }
    let (peer, changed) = (service.peer().clone(), Arc::clone(&service.service().tools_changed));
    let listening = tokio::spawn(async move {
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        while let Ok(mut subscription) = peer.listen(filter.clone()).await {
            while let Ok(Some(_)) = subscription.next().await {
                changed.store(true, Ordering::Relaxed);
            }
            // What changes until the next subscription would go unnoticed.
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
            changed.store(true, Ordering::Relaxed);
        }
    });
    Some(listening.abort_handle())
}

struct CancelOnDrop<'a> {
    peer: &'a Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            runtime.spawn(async move {
                peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await
            });
        }
    }
}

/// Explains why a handshake failed, without the names of rmcp's types.
fn handshake_error(error: ClientInitializeError) -> BoxError {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => handshake_error(*fallback),
        ClientInitializeError::TransportError { error, .. } => root_cause(&*error.error).into(),
        ClientInitializeError::ConnectionClosed(_) => "it closed the connection".into(),
        ClientInitializeError::ExpectedInitResponse(_)
        | ClientInitializeError::ExpectedInitResult(_) => {
            "it does not answer as an MCP server".into()
        }
        other => other.into(),
    }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let cause = super::transport::http_cause(error).map_or(error, |cause| cause);
    std::iter::successors(Some(cause), |&error| error.source()).last().unwrap_or(cause).to_string()
}
