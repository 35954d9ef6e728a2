//! What every request and run of one server shares.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use agent_core::tasks::TaskInfo;
use agent_core::{CancellationToken, Subagent, ThreadError, Threads};

use super::access::Access;
use super::live::{Live, Place, Runs};
use super::report::{Reporter, TaskReport};
use super::view::View;
use super::{Delete, Prepare, sweeper};
use crate::ServerSettings;
use crate::protocol::RpcError;

pub(super) struct Shared {
    pub(super) agent: Arc<dyn Subagent>,
    /// What its tasks are filed under. Servers that share it and a store are replicas.
    pub(super) name: String,
    pub(super) settings: ServerSettings,
    pub(super) access: Access,
    pub(super) prepare: Prepare,
    pub(super) reporter: Reporter,
    pub(super) threads: Threads,
    /// Whether the store outlives this server, so that another can continue its tasks.
    pub(super) is_durable: bool,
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

    /// A place for a run of this task, if its caller has one left.
    pub(super) fn admit(
        &self,
        caller: &str,
        id: String,
        context_id: String,
    ) -> Result<Place, RpcError> {
        let cancel =
            if self.is_durable { CancellationToken::new() } else { self.stop.child_token() };
        self.runs.admit(caller, Live::new(id, context_id, cancel))
    }

    /// The task with this id, whoever its owner is.
    pub(super) async fn read(&self, id: &str) -> Result<Option<(TaskInfo, View)>, ThreadError> {
        let Some(info) = self.threads.task(id).await? else { return Ok(None) };
        Ok(View::read(&self.threads, &info, 0).await?.map(|view| (info, view)))
    }

    pub(super) fn report(&self, TaskInfo { key, task }: &TaskInfo, view: &View) {
        (self.reporter)(&TaskReport {
            task_id: &task.id,
            context_id: &key.thread,
            identity: &key.identity,
            state: view.state(),
            elapsed: task.updated.duration_since(view.began.unwrap_or(task.updated)).unsigned_abs(),
        });
    }
}
