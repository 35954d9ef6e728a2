//! What every request and run of one server shares.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use agent_core::tasks::{TaskInfo, TaskOwner};
use agent_core::{CancellationToken, Identity, Subagent, ThreadError, Threads, error_chain};

use super::access::Access;
use super::live::{LiveTask, Permit, Runs};
use super::quota::Quota;
use super::report::{Reporter, TaskReport};
use super::view::TaskView;
use super::{Delete, Prepare, sweeper};
use crate::ServerSettings;
use crate::protocol::{RpcError, TaskState};

pub(super) struct Shared {
    pub(super) agent: Arc<dyn Subagent>,
    /// The name that its tasks are stored under. Servers with the same name and store are replicas.
    pub(super) name: Arc<str>,
    pub(super) settings: ServerSettings,
    pub(super) access: Access,
    pub(super) prepare: Prepare,
    pub(super) reporter: Reporter,
    pub(super) threads: Threads,
    /// Set only if the server was given no store.
    pub(super) quota: Option<Quota>,
    pub(super) expiry: Option<Duration>,
    pub(super) delete: Option<Delete>,
    pub(super) runs: Arc<Runs>,
    /// The tasks that are being cancelled, each with a token that tells when that is done.
    pub(super) cancels: Mutex<HashMap<String, CancellationToken>>,
    pub(super) started: jiff::Timestamp,
    /// Cancelled when the grace period is over.
    pub(super) stop: CancellationToken,
    pub(super) sweeping: Once,
}

impl Shared {
    pub(super) fn start_sweeping(self: &Arc<Self>) {
        self.sweeping.call_once(|| sweeper::start(self));
    }

    /// Whether the store outlives this server, so that another can continue its tasks.
    pub(super) fn is_durable(&self) -> bool {
        self.quota.is_none()
    }

    /// A permit to run this task, if its caller is within its limit.
    pub(super) fn admit(
        &self,
        caller: &Arc<str>,
        id: String,
        context_id: String,
    ) -> Result<Permit, RpcError> {
        let cancel =
            if self.is_durable() { CancellationToken::new() } else { self.stop.child_token() };
        self.runs.admit(caller, LiveTask::new(id, context_id, cancel))
    }

    /// Without a store, deletes the owner's oldest conversations but this one until it is within its quota.
    pub(super) async fn make_room(&self, owner: &TaskOwner, context_id: &str) {
        let Some(Quota { store, bytes }) = &self.quota else { return };
        while let Some(key) = store.evict(owner, *bytes, context_id) {
            if let Some(delete) = &self.delete
                && let Err(error) = delete(key).await
            {
                tracing::error!(error = error_chain(&*error), "an expiry failed");
            }
        }
    }

    /// The task with this id, whoever its owner is.
    pub(super) async fn read(&self, id: &str) -> Result<Option<(TaskInfo, TaskView)>, ThreadError> {
        let Some(info) = self.threads.task(id).await? else { return Ok(None) };
        Ok(TaskView::read(&self.threads, &info, 0).await?.map(|view| (info, view)))
    }

    /// Cancels a task, and returns it as it is then. It is reported here unless its own run wrote the ending.
    pub(super) async fn cancel(&self, info: &TaskInfo) -> Result<Option<TaskView>, ThreadError> {
        let wrote_ending = self.threads.cancel_task(info).await?;
        let view = self.read(&info.task.id).await?.map(|(_, view)| view);
        if let Some(view) = view.as_ref().filter(|view| view.state() == TaskState::Canceled)
            && (wrote_ending || !view.was_working)
        {
            self.report(&info.key.identity, view);
        }
        Ok(view)
    }

    /// Reports a task that has ended. One that was erased before its end counts as canceled just now.
    pub(super) fn report(&self, identity: &Identity, view: &TaskView) {
        let (state, ended) = match view.state() {
            state if state.is_terminal() => (state, view.updated),
            _ => (TaskState::Canceled, jiff::Timestamp::now()),
        };
        (self.reporter)(&TaskReport {
            task_id: &view.task.id,
            context_id: &view.task.context_id,
            identity,
            state,
            elapsed: ended.duration_since(view.began).unsigned_abs(),
        });
    }
}
