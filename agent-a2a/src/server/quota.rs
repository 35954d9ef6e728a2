//! How much memory each caller may take on a server without a store.

use agent_core::ThreadKey;
use agent_core::store::InMemoryThreads;
use agent_core::tasks::TaskOwner;

use crate::protocol::RpcError;

pub(super) struct Quota {
    pub(super) store: InMemoryThreads,
    pub(super) bytes: usize,
}

impl Quota {
    /// Refuses a message if its owner is over the quota. A small conversation that has begun may go
    /// on until twice the quota is in use, so that neither new nor large ones block it.
    pub(super) fn check(
        &self,
        owner: &TaskOwner,
        thread: impl Fn() -> Option<ThreadKey>,
    ) -> Result<(), RpcError> {
        let used = self.store.bytes_used(owner);
        let is_small = |key| self.store.bytes_of(&key).is_some_and(|it| it <= self.bytes / 4);
        if used <= self.bytes || used / 2 <= self.bytes && thread().is_some_and(is_small) {
            return Ok(());
        }
        Err(RpcError::try_again("The agent has no memory left for this conversation."))
    }
}
