//! One kept task, and those who watch it.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use agent_core::{CancellationToken, Identity};
use futures_util::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use tokio::sync::broadcast::{self, error::RecvError};

use super::access::Owner;
use super::conversation::{Branch, Conversation};
use super::report::{Reporter, TaskReport};
use super::weight::weigh;
use crate::lock;
use crate::protocol::{
    Artifact, ArtifactUpdate, ErrorCode, Message, Part, RpcError, Sender, StatusUpdate, Task,
    TaskState, TaskStatus, Update, new_id,
};

/// A watcher that falls further behind gets the whole task in place of what it missed.
const BUFFERED_UPDATES: usize = 256;

pub(super) struct Entry {
    pub(super) id: String,
    pub(super) context_id: String,
    pub(super) owner: Owner,
    /// Whom its run is for.
    pub(super) identity: OnceLock<Identity>,
    began: Instant,
    report: Reporter,
    pub(super) stop: CancellationToken,
    pub(super) conversation: Arc<Mutex<Conversation>>,
    state: Mutex<State>,
}

struct State {
    task: Task,
    updated: Timestamp,
    bytes: usize,
    /// Gone once the task has ended.
    watchers: Option<broadcast::Sender<Arc<Update>>>,
    paused: Option<Branch>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    /// The task ends or pauses.
    Rest,
    End,
}

/// What listing and eviction go by.
pub(super) struct Summary {
    pub(super) state: TaskState,
    pub(super) updated: Timestamp,
    pub(super) bytes: usize,
}

impl Entry {
    pub(super) fn new(
        owner: Owner,
        report: Reporter,
        context_id: String,
        conversation: Arc<Mutex<Conversation>>,
        message: &mut Message,
    ) -> Self {
        let (id, updated) = (new_id(), Timestamp::now());
        let status = status(TaskState::Submitted, None, updated);
        let task =
            Task { id: id.clone(), context_id: context_id.clone(), status, ..Task::default() };
        let watchers = Some(broadcast::Sender::new(BUFFERED_UPDATES));
        let mut state = State { task, updated, bytes: 0, watchers, paused: None };
        state.record(message);
        Self {
            id,
            context_id,
            owner,
            identity: OnceLock::new(),
            began: Instant::now(),
            report,
            stop: CancellationToken::new(),
            conversation,
            state: Mutex::new(state),
        }
    }

    /// Takes the answer to the task's question. Of two answers at once, one is refused.
    pub(super) fn resume(&self, message: &mut Message) -> Result<Branch, RpcError> {
        if message.context_id.as_ref().is_some_and(|id| *id != self.context_id) {
            return Err(
                ErrorCode::INVALID_PARAMS.saying("The `contextId` is not that of the task.")
            );
        }
        let mut state = lock(&self.state);
        let Some(branch) = state.paused.take() else {
            let fault = format!(
                "The task is {}, and takes no message. Leave out `taskId` to start another.",
                state.task.status.state
            );
            return Err(ErrorCode::UNSUPPORTED_OPERATION.saying(fault));
        };
        state.bytes = weigh(&state.task);
        state.record(message);
        state.set_status(TaskState::Working, None);
        Ok(branch)
    }

    pub(super) fn start(&self) {
        let mut state = lock(&self.state);
        if state.task.status.state == TaskState::Submitted {
            state.set_status(TaskState::Working, None);
        }
    }

    pub(super) fn pause(&self, question: String, branch: Branch) {
        let bytes = weigh(&branch.history);
        let mut state = lock(&self.state);
        if state.set_status(TaskState::InputRequired, Some(question)) {
            state.bytes += bytes;
            state.paused = Some(branch);
        }
    }

    /// Ends the task, unless it has ended already.
    pub(super) fn end(&self, outcome: TaskState, reason: Option<String>) -> bool {
        let was_open = lock(&self.state).set_status(outcome, reason);
        if was_open {
            (self.report)(&TaskReport {
                task_id: &self.id,
                context_id: &self.context_id,
                identity: self.identity.get().unwrap_or(&self.owner.caller),
                state: outcome,
                elapsed: self.began.elapsed(),
            });
        }
        was_open
    }

    pub(super) fn cancel(&self) -> bool {
        let was_open = self.end(TaskState::Canceled, None);
        self.stop.cancel();
        was_open
    }

    pub(super) fn write(&self, artifact: Artifact, append: bool, last_chunk: bool) {
        let mut state = lock(&self.state);
        if state.watchers.is_none() {
            return;
        }
        state.bytes += artifact.size();
        let artifacts = &mut state.task.artifacts;
        let held = artifacts.iter_mut().rfind(|held| held.artifact_id == artifact.artifact_id);
        let append = append && held.is_some();
        match held {
            Some(held) if append => Part::append(&mut held.parts, &artifact.parts),
            Some(held) => held.clone_from(&artifact),
            None => artifacts.push(artifact.clone()),
        }
        let (task_id, context_id) = (self.id.clone(), self.context_id.clone());
        state.publish(Update::Artifact(ArtifactUpdate {
            task_id,
            context_id,
            artifact,
            append,
            last_chunk,
        }));
    }

    /// Whether the task has artifacts, and none with this id.
    pub(super) fn has_only_artifacts_besides(&self, id: &str) -> bool {
        let artifacts = &lock(&self.state).task.artifacts;
        !artifacts.is_empty() && artifacts.iter().all(|artifact| artifact.artifact_id != id)
    }

    pub(super) fn summary(&self) -> Summary {
        let state = lock(&self.state);
        Summary { state: state.task.status.state, updated: state.updated, bytes: state.bytes }
    }

    /// The task, with its last `history` messages or all of them.
    pub(super) fn snapshot(&self, history: Option<usize>) -> Task {
        lock(&self.state).snapshot(history)
    }

    /// The task as it stands and then every update, or `None` if it has ended.
    pub(super) fn watch(
        self: &Arc<Self>,
        until: Until,
        history: Option<usize>,
    ) -> Option<BoxStream<'static, Arc<Update>>> {
        let (first, receiver) = self.subscribe(history);
        let later = stream::unfold(
            (Arc::clone(self), Some(receiver?)),
            move |(entry, receiver)| async move {
                let mut receiver = receiver?;
                let (update, receiver) = match receiver.recv().await {
                    Ok(update) => (update, Some(receiver)),
                    Err(RecvError::Lagged(_)) => entry.subscribe(history),
                    Err(RecvError::Closed) => return None,
                };
                let has_paused = match &*update {
                    Update::Status(StatusUpdate { status, .. })
                    | Update::Task(Task { status, .. }) => status.state.is_paused(),
                    Update::Artifact(_) | Update::Message(_) => false,
                };
                Some((update, (entry, receiver.filter(|_| !(has_paused && until == Until::Rest)))))
            },
        );
        Some(stream::iter([first]).chain(later).boxed())
    }

    fn subscribe(
        &self,
        history: Option<usize>,
    ) -> (Arc<Update>, Option<broadcast::Receiver<Arc<Update>>>) {
        let state = lock(&self.state);
        (
            Arc::new(Update::Task(state.snapshot(history))),
            state.watchers.as_ref().map(broadcast::Sender::subscribe),
        )
    }
}

impl State {
    fn snapshot(&self, history: Option<usize>) -> Task {
        let Task { id, context_id, status, artifacts, history: all, .. } = &self.task;
        let history = all[history.map_or(0, |most| all.len().saturating_sub(most))..].to_vec();
        Task {
            id: id.clone(),
            context_id: context_id.clone(),
            status: status.clone(),
            artifacts: artifacts.clone(),
            history,
            ..Task::default()
        }
    }

    /// Adds a message to the history, with the task's ids filled in.
    fn record(&mut self, message: &mut Message) {
        (message.task_id, message.context_id) =
            (Some(self.task.id.clone()), Some(self.task.context_id.clone()));
        self.bytes += weigh(message);
        self.task.history.push(message.clone());
    }

    fn set_status(&mut self, state: TaskState, text: Option<String>) -> bool {
        if self.watchers.is_none() {
            return false;
        }
        let mut message =
            text.map(|text| Message { role: Sender::Agent, ..Message::new([Part::text(text)]) });
        message.iter_mut().for_each(|message| self.record(message));
        self.updated = Timestamp::now();
        self.task.status = status(state, message, self.updated);
        let Task { id, context_id, status, .. } = &self.task;
        self.publish(Update::Status(StatusUpdate {
            task_id: id.clone(),
            context_id: context_id.clone(),
            status: status.clone(),
        }));
        if state.is_terminal() {
            (self.watchers, self.paused, self.bytes) = (None, None, weigh(&self.task));
        }
        true
    }

    fn publish(&self, update: Update) {
        if let Some(watchers) = &self.watchers {
            // Nobody need be watching.
            let _ = watchers.send(Arc::new(update));
        }
    }
}

fn status(state: TaskState, message: Option<Message>, at: Timestamp) -> TaskStatus {
    TaskStatus { state, message, timestamp: Some(format!("{at:.6}")) }
}
