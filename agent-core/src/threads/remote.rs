//! Cancelling the remote tasks of turns that are given up from outside a run.

use super::Threads;
use super::edit::Editing;
use crate::log::{Entry, RemoteTaskId, State};
use crate::run::{Log, cancel_remote_tasks};
use crate::{Identity, Subagent, ThreadKey};

impl Threads {
    /// Makes `cancel`, `cancel_task`, `rewind` and `delete` cancel the remote tasks that they give
    /// up, through this agent or one that it reaches. [`Threads::of`] does this for its agent.
    ///
    /// With no agent, that is left to the conversation's next run.
    #[must_use]
    pub fn agent(mut self, agent: &dyn Subagent) -> Self {
        self.agents = self.agents.iter().chain([agent.profile()]).cloned().collect();
        self
    }

    /// The remote tasks that `select` picks. There are none if the log cannot be read, or nothing here could cancel them.
    pub(super) async fn remote_tasks(
        &self,
        key: &ThreadKey,
        select: impl FnOnce(State) -> Vec<RemoteTaskId>,
    ) -> Vec<RemoteTaskId> {
        if self.agents.is_empty() {
            return Vec::new();
        }
        self.reader(key).state().await.map(select).unwrap_or_default()
    }

    /// Returns the remote tasks that [`delete`](Self::delete) would cancel. Use it before you erase
    /// the conversation in another way, and [cancel them](Self::cancel_remote_tasks) afterwards.
    ///
    /// There are none if the log cannot be read, or if no [agent](Self::agent) was given.
    pub async fn open_remote_tasks(&self, key: &ThreadKey) -> Vec<RemoteTaskId> {
        self.remote_tasks(key, |state| state.all_remote_tasks()).await
    }

    /// Cancels these remote tasks of a user, all at once. A failure is logged as a warning.
    pub async fn cancel_remote_tasks(&self, user: &Identity, tasks: &[RemoteTaskId]) {
        cancel_remote_tasks(&self.agents, user, tasks).await;
    }

    /// Cancels the remote tasks whose turns were given up.
    pub(super) async fn cancel_given_up_tasks(&self, key: &ThreadKey) {
        let cancelled = self.remote_tasks(key, |state| state.to_cancel).await;
        if cancelled.is_empty() {
            return;
        }
        self.cancel_remote_tasks(&key.identity, &cancelled).await;
        let record = |log: &mut Log| {
            let mut tasks = log.state.to_cancel.clone();
            tasks.retain(|task| !cancelled.contains(task));
            if tasks != log.state.to_cancel {
                log.append_top(Entry::ToCancel { tasks });
            }
        };
        // If this cannot be recorded, a run cancels them once more, which does no harm.
        if let Ok(editing) = Editing::begin(self.reader(key)).await {
            _ = editing.commit(record).await;
        }
    }
}
