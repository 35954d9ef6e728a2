//! The index of tasks, and how much each caller's conversations hold.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::ThreadKey;
use crate::store::{TaskFilter, TaskInfo, TaskOwner, TaskRow};

#[derive(Default)]
pub(super) struct Tasks {
    by_id: HashMap<Arc<str>, Arc<TaskInfo>>,
    active: HashSet<Arc<str>>,
    /// By agent, and then by caller.
    callers: HashMap<String, HashMap<String, Account>>,
}

/// What one caller has.
#[derive(Default)]
pub(super) struct Account {
    tasks: BTreeMap<(Timestamp, Arc<str>), Arc<TaskInfo>>,
    /// The threads that its tasks began, by when they were updated, each with its size.
    threads: BTreeMap<Timestamp, (Arc<TaskInfo>, usize)>,
    bytes: usize,
}

impl Tasks {
    pub(super) fn get(&self, id: &str) -> Option<&Arc<TaskInfo>> {
        self.by_id.get(id)
    }

    /// Adds the task or replaces it. Gives it if it is new.
    pub(super) fn put(&mut self, key: &ThreadKey, task: &TaskRow) -> Option<Arc<TaskInfo>> {
        let known = self.remove(&task.id);
        let id = known.clone().unwrap_or_else(|| task.id.as_str().into());
        let info = Arc::new(TaskInfo { key: key.clone(), task: task.clone() });
        if task.state.is_active() {
            self.active.insert(Arc::clone(&id));
        }
        self.account(&task.owner).tasks.insert((task.updated, Arc::clone(&id)), Arc::clone(&info));
        self.by_id.insert(id, Arc::clone(&info));
        known.is_none().then_some(info)
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Arc<str>> {
        let (id, info) = self.by_id.remove_entry(id)?;
        if info.task.state.is_active() {
            self.active.remove(&id);
        }
        self.account(&info.task.owner).tasks.remove(&(info.task.updated, Arc::clone(&id)));
        Some(id)
    }

    pub(super) fn account(&mut self, TaskOwner { agent, caller, .. }: &TaskOwner) -> &mut Account {
        self.callers.entry(agent.clone()).or_default().entry(caller.clone()).or_default()
    }

    /// Forgets a caller who has nothing left.
    pub(super) fn tidy(&mut self, owner: &TaskOwner) {
        let account = self.account(owner);
        if account.tasks.is_empty() && account.threads.is_empty() {
            self.callers.get_mut(&owner.agent).map(|callers| callers.remove(&owner.caller));
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &TaskInfo> {
        self.by_id.values().map(Arc::as_ref)
    }

    pub(super) fn active(&self) -> impl Iterator<Item = &TaskInfo> {
        self.active.iter().filter_map(|id| self.get(id)).map(Arc::as_ref)
    }

    /// The tasks that match, the latest first.
    pub(super) fn matching<'a>(
        &'a self,
        TaskFilter { owner, thread, state, since }: &'a TaskFilter,
    ) -> impl Iterator<Item = &'a TaskInfo> {
        let account = self.callers.get(&owner.agent).and_then(|callers| callers.get(&owner.caller));
        let tasks = account.into_iter().flat_map(|account| account.tasks.values().rev());
        (tasks.map(Arc::as_ref))
            .take_while(|info| since.is_none_or(|since| info.task.updated >= since))
            .filter(|info| owner.covers(&info.task.owner))
            .filter(|info| thread.as_ref().is_none_or(|thread| *thread == info.key.thread))
            .filter(|info| state.is_none_or(|state| state == info.task.state))
    }
}

impl Account {
    /// Counts the thread that began with this task.
    pub(super) fn charge(&mut self, updated: Timestamp, first: Arc<TaskInfo>, bytes: usize) {
        self.threads.insert(updated, (first, bytes));
        self.bytes += bytes;
    }

    /// Stops counting the thread that was updated at this time. No two were at the same.
    pub(super) fn refund(&mut self, updated: Timestamp) {
        self.bytes -= self.threads.remove(&updated).map_or(0, |(_, bytes)| bytes);
    }

    /// Its threads, the least recently updated first, if together they are over the quota.
    pub(super) fn over(&self, quota: usize) -> impl Iterator<Item = &ThreadKey> {
        let is_over = self.bytes > quota;
        self.threads.values().take_while(move |_| is_over).map(|(first, _)| &first.key)
    }
}
