//! Cancelling a delegated task, whether or not a run is following it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::http::Retry;
use agent_core::tasks::{CANCEL_TIMEOUT, Canceller};
use agent_core::{BoxError, Identity, async_trait, error_chain};

use super::gate::Gate;
use super::recording;
use super::session::Session;
use crate::protocol::{ErrorCode, Task};
use crate::{Error, Exchange, Store};

/// It leaves time to record the exchange after the last try.
pub(super) const GUARD_TIMEOUT: Duration = CANCEL_TIMEOUT.saturating_add(Duration::from_secs(2));

/// Cancelling twice does no harm.
const RETRY: Retry = Retry::new(3)
    .backoff(Duration::from_millis(500), Duration::from_secs(2))
    .longest_retry_after(Duration::from_secs(5));

/// Cancels a task, and retries a transient failure. Gives `None` if the task has ended or is gone.
async fn cancel(session: &Session, id: &str) -> Result<Option<Task>, Error> {
    let is_over = |code| matches!(code, ErrorCode::TASK_NOT_CANCELABLE | ErrorCode::TASK_NOT_FOUND);
    match RETRY.run(|| async { session.clone().cancel(id).await }).await {
        Err(error) if error.code().is_some_and(is_over) => Ok(None),
        result => result.map(Some),
    }
}

/// Cancels the task that a run was following, and records that in its exchange.
pub(super) async fn cancel_followed(
    session: Session,
    id: String,
    store: Store,
    mut exchange: Exchange,
) {
    exchange.error.get_or_insert_with(|| "the run stopped".into());
    let in_time = async {
        Ok::<_, BoxError>(tokio::time::timeout(CANCEL_TIMEOUT, cancel(&session, &id)).await??)
    };
    match in_time.await {
        Ok(Some(task)) => exchange.observe(&task),
        Ok(None) => {}
        Err(error) => {
            let error = error_chain(&*error);
            tracing::warn!(
                agent = exchange.agent,
                task = id,
                error,
                "a remote task could not be canceled"
            );
        }
    }
    recording::update(&store, exchange).await;
}

/// Cancels a task that no run is following, once its turn has been given up.
pub(super) struct TaskCanceller {
    pub(super) agent: Arc<str>,
    pub(super) gate: Arc<Gate>,
}

#[async_trait]
impl Canceller for TaskCanceller {
    async fn cancel(&self, user: &Identity, id: &str) -> Result<(), BoxError> {
        let session = Session::new(self.gate.connection().await?);
        let Some(task) = cancel(&session, id).await? else { return Ok(()) };
        let store = &self.gate.client.store;
        let mut kept = store.exchanges_async(user).await.unwrap_or_default().into_iter();
        let latest = kept.find(|it| it.agent == *self.agent && it.task_id.as_deref() == Some(id));
        if let Some(mut exchange) = latest {
            exchange.observe(&task);
            recording::update(store, exchange).await;
        }
        Ok(())
    }
}

impl fmt::Debug for TaskCanceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskCanceller").field(&self.agent).finish()
    }
}
