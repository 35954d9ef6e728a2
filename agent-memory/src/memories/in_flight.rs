//! The writes that are under way, which an erasure waits for so that none lands after it.
//!
//! A database may still commit a write whose caller has stopped waiting, as a run does when its
//! conversation is erased. Such a write is finished in the background, so that its end is known.

use std::sync::{Arc, Mutex};

use agent_core::sync::lock;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::watch;

/// Its tenant, and a channel that closes when it ends.
type Write = (Option<Arc<str>>, watch::Sender<()>);

#[derive(Default)]
pub(super) struct InFlight(Mutex<Vec<Write>>);

impl InFlight {
    /// Runs a write, which goes on in the background if this future is dropped.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        tenant: Option<&str>,
        write: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (channel, unfinished) = watch::channel(());
        {
            let mut writes = lock(&self.0);
            writes.retain(|(_, channel)| !channel.is_closed());
            writes.push((tenant.map(Arc::from), channel));
        }
        let mut guard = FinishOnDrop(None);
        let write = async move {
            let _unfinished = unfinished;
            write.await
        };
        let result = guard.0.insert(Box::pin(write)).await;
        guard.0 = None;
        result
    }

    /// Waits for the writes that this tenant has begun so far.
    pub(super) async fn finished(&self, tenant: Option<&str>) {
        let writes = lock(&self.0).clone();
        for (owner, channel) in writes {
            if owner.as_deref() == tenant {
                channel.closed().await;
            }
        }
    }
}

struct FinishOnDrop<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Drop for FinishOnDrop<T> {
    fn drop(&mut self) {
        if let Some(write) = self.0.take().filter(|_| !std::thread::panicking())
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(write);
        }
    }
}
