//! Keeps track of a task that an agent passes on to another system, and cancels it if its turn is given up.
//!
//! A [guard](crate::Context::on_cancel) covers only a task that this process is following. The log
//! covers one that waits for an answer, or whose process has died.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::driver::Driver;
use crate::log::{Entry, RemoteTask, RemoteTaskId};
use crate::sync::lock;
use crate::{AgentContext, BoxError, Error, Identity, Profile, ThreadKey, error_chain};

/// How long a [`Canceller`] gets. It allows a few tries, since nothing else will cancel the task.
pub const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// Cancels an agent's tasks in another system. Set it as the agent's [`Profile::canceller`].
#[async_trait]
pub trait Canceller: fmt::Debug + Send + Sync + 'static {
    /// Cancels the task with this id, which was begun for this user. It gets ten seconds, in
    /// which it should retry a transient failure.
    ///
    /// It may be called in any process, more than once, and for a task that has ended.
    async fn cancel(&self, user: &Identity, id: &str) -> Result<(), BoxError>;
}

/// Remote tasks.
impl AgentContext {
    /// The key of the run's conversation, for filing what must be erased with it.
    ///
    /// It has the root of the run's top agent, while [`thread_key`](crate::Context::thread_key) has this agent's.
    pub fn conversation_key(&self) -> ThreadKey {
        let top = self.node.lineage().last().unwrap_or(&self.node);
        ThreadKey::new(self.identity().clone(), top.root(), self.thread())
    }

    /// The last state that was [set](Self::set_remote_task) in this turn, by this run or an earlier one.
    pub fn remote_task(&self) -> Option<RemoteTask> {
        self.tree.journal.lock().state.remote_task(self.scope.origin.turn).cloned()
    }

    /// Records how far the task has got that this turn passes on to another system. It is saved
    /// with the next checkpoint.
    ///
    /// If the turn does not finish, a model is told of that task in place of the turn's `once` work.
    /// If the turn is given up while the task is open, the agent's [`Canceller`] is called.
    pub fn set_remote_task(&self, task: RemoteTask) {
        if self.remote_task().as_ref() != Some(&task) {
            self.record(Entry::Remote { task });
        }
    }
}

impl Driver {
    pub(super) fn has_tasks_to_cancel(&self) -> bool {
        self.state(|state| !state.to_cancel.is_empty())
    }

    /// Starts cancelling the remote tasks of turns that were given up, once that is saved.
    pub(super) async fn cancel_given_up_tasks(&self) -> Result<(), Error> {
        self.first.save().await?;
        self.start_cancelling(self.take_tasks_to_cancel());
        Ok(())
    }

    pub(super) fn take_tasks_to_cancel(&self) -> Vec<RemoteTaskId> {
        let mut log = self.first.tree.journal.lock();
        let tasks = log.state.to_cancel.clone();
        if !tasks.is_empty() {
            log.append_top(Entry::ToCancel { tasks: Vec::new() });
        }
        tasks
    }

    /// The run waits for this at its end, as it does for a guard's clean-up.
    pub(super) fn start_cancelling(&self, tasks: Vec<RemoteTaskId>) {
        if tasks.is_empty() {
            return;
        }
        let (agent, user) = (Arc::clone(&self.first.node.agent), self.first.identity().clone());
        let cancelling = async move {
            cancel_remote_tasks(std::slice::from_ref(agent.profile()), &user, &tasks).await;
        };
        lock(&self.first.tree.cleanups).push(tokio::spawn(cancelling));
    }
}

/// Cancels these tasks, each through its agent, which is one of `agents` or is reached from them.
pub(crate) async fn cancel_remote_tasks(
    agents: &[Profile],
    user: &Identity,
    tasks: &[RemoteTaskId],
) {
    let cancel = async |RemoteTaskId { agent, id }: &RemoteTaskId| -> Result<(), BoxError> {
        let profile = find(agents, agent).ok_or("its agent is not known here")?;
        let Some(canceller) = &profile.canceller else { return Ok(()) };
        tokio::time::timeout(CANCEL_TIMEOUT, canceller.cancel(user, id)).await?
    };
    let results = futures_util::future::join_all(tasks.iter().map(cancel)).await;
    for (task, result) in tasks.iter().zip(results) {
        if let Err(error) = result {
            let (agent, task, error) = (&*task.agent, &task.id, error_chain(&*error));
            tracing::warn!(agent, task, error, "a remote task could not be canceled");
        }
    }
}

/// The turn that began a task is gone, so every registry on the way is searched.
fn find<'a>(agents: &'a [Profile], key: &str) -> Option<&'a Profile> {
    let (mut unvisited, mut visited) = (Vec::from_iter(agents), HashSet::new());
    while let Some(profile) = unvisited.pop() {
        if *profile.key == *key {
            return Some(profile);
        }
        if visited.insert(&profile.key) {
            let registered = profile.registry.as_ref().and_then(|registry| registry.unbound(key));
            unvisited.extend(profile.held_agents().chain(registered).map(|agent| agent.profile()));
        }
    }
    None
}
