//! Recording a run's exchanges so that none outlives an erasure.
//!
//! An exchange is added once, when its message is sent or its task is picked up. Every later write is an
//! update, which does nothing to an exchange that has been erased.

use agent_core::{CancellationToken, Context};

use crate::{Error, Exchange, Store};

/// Adds an exchange, and erases it again if the run finds that its conversation was erased meanwhile.
pub(super) async fn add(store: &Store, context: &Context, exchange: Exchange) -> Result<(), Error> {
    let written = CancellationToken::new();
    let on_writing = written.clone().drop_guard();
    let (eraser, key) = (store.clone(), exchange.conversation.clone());
    context.on_erase(async move {
        written.cancelled().await;
        if let Err(error) = eraser.erase_conversation(&key).await {
            tracing::error!(%error, "exchanges of an erased conversation could not be erased");
        }
    });
    // A write may still land after its future is dropped. In a task of its own, its end is known.
    let store = store.clone();
    let writing = tokio::spawn(async move {
        let _on_writing = on_writing;
        store.add_exchange(exchange).await
    });
    writing.await.map_err(|stopped| Error::Database(stopped.into()))?
}

pub(super) async fn update(store: &Store, exchange: Exchange) {
    warn_if_failed(store.update_exchange(exchange).await);
}

/// Once a task has begun, its result matters more than its record.
pub(super) fn warn_if_failed(written: Result<(), Error>) {
    if let Err(error) = written {
        tracing::warn!(%error, "an exchange with a remote agent could not be recorded");
    }
}
