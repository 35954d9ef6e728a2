//! One open stream of a task's events.

use std::time::Duration;

use agent_core::http::{Event, Events};
use futures_util::FutureExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::session::Session;
use crate::Error;
use crate::protocol::Update;

/// How long a finished stream is given to close, so that its connection can be used again.
const CLOSING: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct EventStream {
    events: Events,
    pub(super) is_subscription: bool,
    pub(super) first_event_at: Option<Instant>,
}

impl EventStream {
    pub(super) fn new(events: Events, is_subscription: bool) -> Self {
        Self { events, is_subscription, first_event_at: None }
    }

    /// The next event, which may be of no known kind. `None` means that the stream has closed, or that `deadline` has passed.
    pub(super) async fn next(
        &mut self,
        session: &Session,
        deadline: Option<Instant>,
    ) -> Option<Result<Option<Box<Update>>, Error>> {
        let update = match until(deadline, self.events.next()).await?? {
            Ok(event) if is_keep_alive(&event) => return Some(Ok(None)),
            Ok(event) => session.update(&event.data),
            Err(error) => Err(session.read_error(error)),
        };
        if update.is_ok() {
            self.first_event_at.get_or_insert_with(Instant::now);
        }
        Some(update)
    }

    pub(super) fn close(mut self) {
        if self.events.next().now_or_never().is_none() {
            tokio::spawn(async move { timeout(CLOSING, self.events.next()).await });
        }
    }
}

/// Some servers and proxies send their keep-alives as events, and not as comments.
fn is_keep_alive(event: &Event) -> bool {
    matches!(event.name.as_deref(), Some("ping" | "heartbeat" | "keepalive" | "keep-alive"))
}

/// Awaits `work`, or returns `None` at the deadline if there is one.
pub(crate) async fn until<T>(
    deadline: Option<Instant>,
    work: impl Future<Output = T>,
) -> Option<T> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}
