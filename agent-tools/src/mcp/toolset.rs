//! Offers a server's current tools at each step.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use agent_core::tools::{Offer, Toolset};
use agent_core::{Context, Faults, Toolbox, async_trait};
use tokio::sync::watch;
use tokio::time::Instant;

use super::connection::Connection;
use super::session::Session;
use super::{McpError, McpTool};

/// How long a step waits for a server's tools: normally, and after the last attempt failed.
const STEP_WAIT: Duration = Duration::from_secs(20);
const STEP_WAIT_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// After a failed attempt, the next one waits this many times as long as the attempt took.
const BACKOFF_FACTOR: u32 = 2;
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// The tools of an MCP server, which may change or become unavailable. Give it to an assistant with
/// `.toolset(..)`.
///
/// While the server is down the agent runs without its tools, and the model is told so. The server's process
/// or session ends when the last clone and the last tool are dropped.
#[derive(Clone)]
pub struct McpToolset {
    session: Arc<Session>,
    state: Arc<watch::Sender<State>>,
}

#[derive(Default)]
struct State {
    latest: Option<Listing>,
    /// The task that is listing the tools, if there is one, and the time until which steps wait for it.
    attempt: Option<(Instant, tokio::task::AbortHandle)>,
}

enum Listing {
    Available { tools: Vec<McpTool>, toolbox: Toolbox, source: Weak<Connection> },
    Unavailable { error: McpError, retry_at: Instant },
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some((_, task)) = &self.attempt {
            task.abort();
        }
    }
}

impl McpToolset {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self { session, state: Arc::default() }
    }

    /// The tools that the server has now. It connects if need be, and waits as long as a step would.
    ///
    /// # Errors
    ///
    /// Fails if the server cannot be reached, or has not answered in that time.
    pub async fn tools(&self) -> Result<Vec<McpTool>, McpError> {
        self.refresh().await;
        match &self.state.borrow().latest {
            Some(Listing::Available { tools, .. }) => Ok(tools.clone()),
            Some(Listing::Unavailable { error, .. }) => Err(error.clone()),
            None => Err(self.session.server.error("it has not answered yet")),
        }
    }

    /// Lists the tools again if that is due. It runs as a separate task, so that a slow server delays a step
    /// only briefly.
    async fn refresh(&self) {
        let mut until = None;
        self.state.send_if_modified(|state| {
            // A task is lost when its runtime ends.
            state.attempt.take_if(|(_, task)| task.is_finished());
            if let Some(step_wait) = state.step_wait().filter(|_| state.attempt.is_none()) {
                let task =
                    tokio::spawn(list(Arc::clone(&self.session), Arc::downgrade(&self.state)));
                state.attempt = Some((Instant::now() + step_wait, task.abort_handle()));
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
    fn step_wait(&self) -> Option<Duration> {
        let is_current = |source: Arc<Connection>| {
            source.is_open() && !source.tools_changed().load(Ordering::Relaxed)
        };
        match &self.latest {
            Some(Listing::Available { source, .. }) if source.upgrade().is_some_and(is_current) => {
                None
            }
            Some(Listing::Unavailable { retry_at, .. }) => {
                (*retry_at <= Instant::now()).then_some(STEP_WAIT_AFTER_FAILURE)
            }
            _ => Some(STEP_WAIT),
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
            Listing::Available { tools, toolbox, source: Arc::downgrade(&source) }
        }
        Err(error) => {
            let backoff = (start.elapsed() * BACKOFF_FACTOR).min(MAX_BACKOFF);
            Listing::Unavailable { error, retry_at: Instant::now() + backoff }
        }
    };
    let Some(state) = state.upgrade() else { return };
    state.send_modify(|state| {
        if let (Listing::Unavailable { error, .. }, None | Some(Listing::Available { .. })) =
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
            Some(Listing::Available { toolbox, .. }) => Offer::new(toolbox.clone()),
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
