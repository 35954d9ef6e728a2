//! Brings over the conversations that version 1 kept in a store of a user's own.

use std::time::Duration;

use agent_core::store::{Lease, Rows, ThreadStore};

use super::Memories;
use crate::store::v1::Log;
use crate::store::{Kind, Namespace};
use crate::{Error, Selection};

const LEASE: Duration = Duration::from_secs(60);

impl Memories {
    /// Moves the selected conversations that release 0.1 kept as entries into the store's
    /// [`conversations`](crate::store::Store::conversations), and tells how many there were.
    ///
    /// Only a store of your own needs it, once for each tenant, after the old release has stopped.
    /// It can be interrupted and called again. Each thread's last activity becomes the time of the
    /// move, and their order is kept.
    ///
    /// Fails with [`Error::Upgrade`] if a conversation is damaged, or a new one has taken its name.
    pub async fn upgrade_conversations(&self, selection: &Selection) -> Result<usize, Error> {
        let mut logs = Vec::new();
        for namespace in self.namespaces(selection).await? {
            if namespace.kind() == Some(Kind::Log) {
                let mut updated = None;
                self.scan(&namespace, |entry| updated = updated.max(Some(entry.at))).await?;
                logs.push((updated, namespace));
            }
        }
        logs.sort_unstable();
        let mut moved = 0;
        for (_, namespace) in logs {
            let versions = self.store.versions(&namespace).await?;
            moved += usize::from(self.copy_log(&namespace, self.conversations()?).await?);
            self.store.commit(&namespace, &versions, &[]).await?;
        }
        self.store.scrub().await?;
        Ok(moved)
    }

    /// Writes an old log as a thread, unless it has no records.
    pub(super) async fn copy_log(
        &self,
        namespace: &Namespace,
        threads: &dyn ThreadStore,
    ) -> Result<bool, Error> {
        let (key, mut entries) = (namespace.thread_key(), Vec::new());
        self.scan(namespace, |entry| {
            entries.push((entry.id, entry.at.as_microsecond(), entry.text))
        })
        .await?;
        let Some(Log { batch, .. }) = Log::convert(&key, entries)? else { return Ok(false) };

        let first = threads.read(&key, Rows::After { seq: 0, limit: 1 }).await?;
        if first.is_empty() {
            // One holder for every attempt, so that the next need not wait out an interrupted one.
            let lease = Lease::new("upgrade", LEASE);
            if threads.claim(&key, &lease).await?.last_seq == 0 {
                threads.append(&key, &lease, &batch).await?;
                return Ok(true);
            }
        } else if batch.rows.starts_with(&first) {
            return Ok(true);
        }
        let source =
            "a new thread has its name; take that out of your conversation store first".into();
        Err(Error::Upgrade { key: Box::new(key), source })
    }
}
