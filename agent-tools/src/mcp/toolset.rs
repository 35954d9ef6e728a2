//! A server's tools as they are at each step.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use agent_core::{Context, Faults, Offer, Toolbox, Toolset, async_trait};
use tokio::sync::watch;
use tokio::time::Instant;

use super::connection::Connection;
use super::session::Session;
use super::{McpError, McpTool};

/// How long a step waits for a server that is expected to be there, and for one that was not.
const PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// A failed attempt is followed by a rest in proportion to what it cost.
const REST_PER_ATTEMPT: u32 = 2;
const MAX_REST: Duration = Duration::from_secs(30);

/// The tools of an MCP server that may come, go and change. Give it to an assistant with `.toolset(..)`.
///
/// While the server is away the agent runs without them, and its model is told so. The server's
/// process or session ends when the last clone and the last tool are dropped.
#[derive(Clone)]
pub struct McpToolset {
    session: Arc<Session>,
    state: Arc<watch::Sender<State>>,
}

#[derive(Default)]
struct State {
    latest: Option<Listing>,
    /// While an attempt to list is under way: the time until which steps wait for it.
    attempt: Option<(Instant, tokio::task::AbortHandle)>,
}

enum Listing {
    Present { tools: Vec<McpTool>, toolbox: Toolbox, source: Weak<Connection> },
    Away { error: McpError, retry_at: Instant },
}

impl Drop for State {
    fn drop(&mut self) {
        self.attempt.iter().for_each(|(_, task)| task.abort());
    }
}

impl McpToolset {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self { session, state: Arc::default() }
    }

    /// The tools that the server has now. It connects if need be, and waits as long as a step would.
    pub async fn tools(&self) -> Result<Vec<McpTool>, McpError> {
        self.refresh().await;
        match &self.state.borrow().latest {
            Some(Listing::Present { tools, .. }) => Ok(tools.clone()),
            Some(Listing::Away { error, .. }) => Err(error.clone()),
            None => Err(self.session.server.error("it has not answered yet")),
        }
    }

    /// Listing is a task of its own, so that a slow server holds up a step for a short time only.
    async fn refresh(&self) {
        let mut until = None;
        self.state.send_if_modified(|state| {
            // A task is lost when its runtime ends.
            state.attempt.take_if(|(_, task)| task.is_finished());
            if let Some(patience) = state.patience().filter(|_| state.attempt.is_none()) {
                let task =
                    tokio::spawn(list(Arc::clone(&self.session), Arc::downgrade(&self.state)));
                state.attempt = Some((Instant::now() + patience, task.abort_handle()));
            }
            until = state.attempt.as_ref().map(|(until, _)| *until);
            false
        });
        if let Some(until) = until {
            let mut changes = self.state.subscribe();
            let _ =
                tokio::time::timeout_at(until, changes.wait_for(|state| state.attempt.is_none()))
                    .await;
        }
    }
}

impl State {
    /// How long to wait for a new listing, if one is due.
    fn patience(&self) -> Option<Duration> {
        let is_current = |source: Arc<Connection>| {
            source.is_open() && !source.tools_changed().load(Ordering::Relaxed)
        };
        match &self.latest {
            Some(Listing::Present { source, .. }) if source.upgrade().is_some_and(is_current) => {
                None
            }
            Some(Listing::Away { retry_at, .. }) => {
                (*retry_at <= Instant::now()).then_some(PATIENCE_AFTER_FAILURE)
            }
            _ => Some(PATIENCE),
        }
    }
}

async fn list(session: Arc<Session>, state: Weak<watch::Sender<State>>) {
    let start = Instant::now();
    let listing = match session.list().await {
        Ok((listed, source)) => {
            let (tools, missing) = McpTool::choose(listed, &session);
            let mut faults = Faults::default();
            let toolbox = Toolbox::gather(tools.iter().cloned(), &mut faults);
            for problem in missing.into_iter().chain(faults.iter().map(ToString::to_string)) {
                tracing::warn!("{}", session.server.error(problem));
            }
            Listing::Present { tools, toolbox, source: Arc::downgrade(&source) }
        }
        Err(error) => {
            let rest = (start.elapsed() * REST_PER_ATTEMPT).min(MAX_REST);
            Listing::Away { error, retry_at: Instant::now() + rest }
        }
    };
    let Some(state) = state.upgrade() else { return };
    state.send_modify(|state| {
        if let (Listing::Away { error, .. }, None | Some(Listing::Present { .. })) =
            (&listing, &state.latest)
        {
            tracing::warn!("{error}; its tools are away until it is back");
        }
        (state.latest, state.attempt) = (Some(listing), None);
    });
}

#[async_trait]
impl Toolset for McpToolset {
    async fn offer(&self, _: &Context) -> Offer {
        self.refresh().await;
        match &self.state.borrow().latest {
            Some(Listing::Present { toolbox, .. }) => Offer::new(toolbox.clone()),
            // The cause is for the operator, who has had a warning.
            _ => Offer::default().with_notice(format!(
                "The tools of the MCP server `{}` are unavailable for now. If a request needs them, say so.",
                self.session.server.settings.name
            )),
        }
    }
}

impl fmt::Debug for McpToolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpToolset").field(&self.session.server.settings.name).finish()
    }
}
