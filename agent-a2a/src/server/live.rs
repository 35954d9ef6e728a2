//! The tasks that run in this process: how many each caller has, and their output before it reaches the log.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use agent_core::CancellationToken;
use agent_core::sync::lock;
use agent_core::tasks::Outputs;
use tokio::sync::{Notify, broadcast};

use super::view::{Chunk, status_now};
use crate::protocol::{Artifact, RpcError, StatusUpdate, TaskState, Update};

/// A watcher that falls further behind gets whole artifacts in place of what it missed.
const BUFFERED_UPDATES: usize = 256;

pub(super) type Receiver = broadcast::Receiver<Arc<Update>>;

/// A task that this process runs, or is about to, until it ends or asks a question.
pub(super) struct LiveTask {
    pub(super) id: String,
    pub(super) context_id: String,
    pub(super) cancel: CancellationToken,
    /// Cancelled once the run has let go of the task.
    pub(super) done: CancellationToken,
    pub(super) outputs: Outputs,
    pub(super) is_direct: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    artifacts: Vec<Artifact>,
    /// The first chunk of each artifact of an interrupted run. If one comes again, its artifact starts over.
    interrupted: Vec<Artifact>,
    watchers: Watchers,
    is_over: bool,
}

/// Its channel is made for the first subscriber.
#[derive(Default)]
struct Watchers(Option<broadcast::Sender<Arc<Update>>>);

impl LiveTask {
    pub(super) fn new(id: String, context_id: String, cancel: CancellationToken) -> Self {
        let (done, outputs, is_direct, state) = Default::default();
        Self { id, context_id, cancel, done, outputs, is_direct, state }
    }

    /// Starts from the artifacts of earlier runs.
    pub(super) fn restore(&self, artifacts: Vec<Artifact>, interrupted: Vec<Artifact>) {
        let mut state = lock(&self.state);
        (state.artifacts, state.interrupted) = (artifacts, interrupted);
    }

    pub(super) fn announce_start(&self) {
        lock(&self.state).watchers.publish(|| {
            let (task_id, context_id) = (self.id.clone(), self.context_id.clone());
            let status = status_now(TaskState::Working);
            Update::Status(StatusUpdate { task_id, context_id, status })
        });
    }

    /// Sends a chunk to subscribers. If it `is_kept`, it is also added to the task's log.
    pub(super) fn write(&self, mut chunk: Chunk, is_kept: bool) {
        let mut state = lock(&self.state);
        if state.is_over {
            return;
        }
        chunk.append &= !state.interrupted.contains(&chunk.artifact);
        state.interrupted.retain(|first| first.artifact_id != chunk.artifact.artifact_id);
        let State { artifacts, watchers, .. } = &mut *state;
        chunk.add_to(artifacts, |chunk| {
            if is_kept {
                self.outputs.push(serde_json::to_string(chunk).unwrap_or_default());
            }
            watchers.publish(|| chunk.clone().into_update(&self.id, &self.context_id));
        });
    }

    pub(super) fn artifacts(&self) -> Vec<Artifact> {
        lock(&self.state).artifacts.clone()
    }

    /// The artifacts so far, and every later update of this run.
    pub(super) fn subscribe(&self) -> (Vec<Artifact>, Receiver) {
        let mut state = lock(&self.state);
        let channel = || broadcast::Sender::new(BUFFERED_UPDATES);
        let receiver = match state.is_over {
            true => broadcast::channel(1).1,
            false => state.watchers.0.get_or_insert_with(channel).subscribe(),
        };
        (state.artifacts.clone(), receiver)
    }

    fn finish(&self) {
        let mut state = lock(&self.state);
        (state.is_over, state.watchers) = (true, Watchers(None));
        self.done.cancel();
    }
}

impl Watchers {
    fn publish(&self, update: impl FnOnce() -> Update) {
        if let Some(watchers) = &self.0 {
            // Nobody need be watching any more.
            let _ = watchers.send(Arc::new(update()));
        }
    }
}

pub(super) struct Runs {
    table: Mutex<Table>,
    max_per_caller: usize,
    is_closed: AtomicBool,
    on_idle: Notify,
}

#[derive(Default)]
struct Table {
    by_task: HashMap<String, Arc<LiveTask>>,
    by_caller: HashMap<Arc<str>, usize>,
}

/// Permission to run one task, counted against its caller's limit. Dropping it ends the task's time in this process.
pub(super) struct Permit {
    runs: Arc<Runs>,
    caller: Arc<str>,
    pub(super) live: Arc<LiveTask>,
}

impl Runs {
    pub(super) fn new(max_per_caller: usize) -> Arc<Self> {
        let (table, is_closed, on_idle) = Default::default();
        Arc::new(Self { table, max_per_caller, is_closed, on_idle })
    }

    pub(super) fn admit(
        self: &Arc<Self>,
        caller: &Arc<str>,
        live: LiveTask,
    ) -> Result<Permit, RpcError> {
        let mut table = lock(&self.table);
        if self.is_closed() {
            return Err(RpcError::try_again("The agent is stopping."));
        }
        let count = table.by_caller.entry(Arc::clone(caller)).or_default();
        if *count >= self.max_per_caller {
            let cause = "The agent is running as many of your tasks as it may.";
            return Err(RpcError::try_again(cause));
        }
        *count += 1;
        Ok(Permit { runs: Arc::clone(self), caller: Arc::clone(caller), live: Arc::new(live) })
    }

    pub(super) fn find(&self, task_id: &str) -> Option<Arc<LiveTask>> {
        lock(&self.table).by_task.get(task_id).cloned()
    }

    /// Stops admitting tasks.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    /// Resolves once it is closed and every run has ended.
    pub(super) async fn idle(&self) {
        while !lock(&self.table).by_caller.is_empty() {
            self.on_idle.notified().await;
        }
    }
}

impl Permit {
    /// Makes this the run that is found by its task's id.
    pub(super) fn register(&self) {
        lock(&self.runs.table).by_task.insert(self.live.id.clone(), Arc::clone(&self.live));
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        {
            let Table { by_task, by_caller } = &mut *lock(&self.runs.table);
            if by_task.get(&self.live.id).is_some_and(|live| Arc::ptr_eq(live, &self.live)) {
                by_task.remove(&self.live.id);
            }
            match by_caller.get_mut(&self.caller) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = by_caller.remove(&self.caller),
            }
        }
        // The permit is freed first, so that a caller who learns of the end can send again at once.
        self.live.finish();
        if self.runs.is_closed() {
            self.runs.on_idle.notify_one();
        }
    }
}
