//! How a tool or an agent learns that the run is stopping, and cleans up.

use std::fmt;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::Context;
use crate::log::Entry;
use crate::sync::lock;

const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Time and cancellation.
impl Context {
    /// The instant at which the run's time budget runs out.
    pub fn deadline(&self) -> tokio::time::Instant {
        self.tree.deadline
    }

    /// Resolves when the run is cancelled or ends. Use it to stop a task that your tool has
    /// spawned.
    pub async fn cancelled(&self) {
        self.tree.stop().cancelled().await;
    }

    /// Returns a guard that runs `cleanup` if it is dropped before it is
    /// [disarmed](CancelGuard::disarm).
    ///
    /// That happens when the run is cancelled, runs out of budget or is dropped. The run waits up
    /// to two seconds for the clean-up, or the guard's own [`timeout`](CancelGuard::timeout).
    /// Afterwards the call or turn cannot be continued.
    ///
    /// The clean-up does not run if the run pauses, is suspended or loses its store, because a
    /// later run will continue the work.
    pub fn on_cancel(&self, cleanup: impl Future<Output = ()> + Send + 'static) -> CancelGuard {
        CancelGuard {
            context: self.clone(),
            cleanup: Some(Box::pin(cleanup)),
            timeout: CLEANUP_TIMEOUT,
        }
    }

    /// Runs `cleanup` at the end of the run if its stored conversation has been erased by then.
    ///
    /// Call this before you store a user's data elsewhere, since that write may land just after
    /// the erasure.
    pub fn on_erase(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        lock(&self.tree.erasures).push(Box::pin(cleanup));
    }
}

/// Undoes work elsewhere, such as a remote task, if it is dropped. See [`Context::on_cancel`].
#[must_use = "dropping the guard runs the clean-up at once"]
pub struct CancelGuard {
    context: Context,
    cleanup: Option<BoxFuture<'static, ()>>,
    timeout: Duration,
}

impl CancelGuard {
    /// Gives the clean-up this long in place of two seconds. A run that is cancelled may end that much later.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Drops the guard without running the clean-up. Call this when the work has finished.
    pub fn disarm(mut self) {
        self.cleanup = None;
    }
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        let context = &self.context;
        if context.tree.is_suspended()
            || context.is_pausing() && context.tree.check_running().is_ok()
        {
            return;
        }
        if let (Some(cleanup), Ok(runtime)) =
            (self.cleanup.take(), tokio::runtime::Handle::try_current())
        {
            context.record(Entry::Undone { frame: context.scope.frame });
            let timeout = self.timeout;
            let bounded =
                async move { tokio::time::timeout(timeout, cleanup).await.unwrap_or_default() };
            lock(&context.tree.cleanups).push(runtime.spawn(bounded));
        }
    }
}

impl fmt::Debug for CancelGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelGuard").finish_non_exhaustive()
    }
}
