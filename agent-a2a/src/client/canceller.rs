//! Cancels a delegated task that no run is following, once its turn has been given up.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::http::Retry;
use agent_core::tasks::Canceller;
use agent_core::{BoxError, Identity, async_trait};

use super::gate::Gate;
use super::recording;
use super::session::Session;
use crate::protocol::ErrorCode;

/// Cancelling twice does no harm.
const RETRY: Retry = Retry::new(3)
    .backoff(Duration::from_millis(500), Duration::from_secs(2))
    .longest_retry_after(Duration::from_secs(5));

pub(super) struct TaskCanceller {
    pub(super) agent: Arc<str>,
    pub(super) gate: Arc<Gate>,
}

#[async_trait]
impl Canceller for TaskCanceller {
    async fn cancel(&self, user: &Identity, id: &str) -> Result<(), BoxError> {
        let cancel = || async { Session::new(self.gate.connection().await?).cancel(id).await };
        let task = match RETRY.run(cancel).await {
            Ok(task) => task,
            Err(error) => {
                let is_over = [ErrorCode::TASK_NOT_CANCELABLE, ErrorCode::TASK_NOT_FOUND];
                let is_over = error.code().is_some_and(|code| is_over.contains(&code));
                return if is_over { Ok(()) } else { Err(error.into()) };
            }
        };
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
