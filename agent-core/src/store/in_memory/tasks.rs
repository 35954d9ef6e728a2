//! The index of tasks, and how much each caller's conversations hold.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use jiff::Timestamp;

use crate::ThreadKey;
use crate::store::{TaskFilter, TaskInfo, TaskOwner, TaskRow, TaskState};

#[derive(Default)]
pub(super) struct Tasks {
    by_id: HashMap<Arc<str>, Arc<Task>>,
    active: HashSet<Arc<str>>,
    /// By agent, and then by caller.
    accounts: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Account>>,
}

/// A [`TaskInfo`] that shares its id and its key, so that it is quick to add and to evict.
#[derive(Clone)]
pub(super) struct Task {
    pub(super) id: Arc<str>,
    pub(super) key: Arc<ThreadKey>,
    pub(super) owner: TaskOwner,
    pub(super) state: TaskState,
    pub(super) updated: Timestamp,
    pub(super) records: Vec<u64>,
}

impl Task {
    pub(super) fn info(&self) -> TaskInfo {
        let Self { id, key, owner, state, updated, records } = self;
        let (id, owner, records) = (id.to_string(), owner.clone(), records.clone());
        let task = TaskRow { id, owner, state: *state, updated: *updated, records };
        TaskInfo { key: ThreadKey::clone(key), task }
    }

    /// Its key among its caller's tasks.
    fn place(&self) -> (Timestamp, Arc<str>) {
        (self.updated, Arc::clone(&self.id))
    }
}

/// One caller's tasks, and the threads that they began.
#[derive(Default)]
pub(super) struct Account {
    tasks: BTreeMap<(Timestamp, Arc<str>), Arc<Task>>,
    /// The threads whose tasks have all ended, by their time of update, which is unique.
    pub(super) evictable: BTreeMap<Timestamp, Arc<ThreadKey>>,
    pub(super) bytes: usize,
}

impl Tasks {
    pub(super) fn get(&self, id: &str) -> Option<&Task> {
        self.by_id.get(id).map(Arc::as_ref)
    }

    /// Adds a task or updates it. Returns its id, and the state that it had.
    pub(super) fn upsert(
        &mut self,
        key: &Arc<ThreadKey>,
        row: &TaskRow,
    ) -> (Arc<str>, Option<TaskState>) {
        let (state, updated, records) = (row.state, row.updated, row.records.clone());
        let known = self.remove(&row.id);
        let earlier = known.as_ref().map(|task| task.state);
        let task = match known {
            // Its owner and its thread never change.
            Some(mut known) => {
                let task = Arc::make_mut(&mut known);
                (task.state, task.updated, task.records) = (state, updated, records);
                known
            }
            None => {
                let (id, key, owner) = (row.id.as_str().into(), Arc::clone(key), row.owner.clone());
                Arc::new(Task { id, key, owner, state, updated, records })
            }
        };
        let id = Arc::clone(&task.id);
        if state.is_active() {
            self.active.insert(Arc::clone(&id));
        }
        self.account_mut(&task.owner).tasks.insert(task.place(), Arc::clone(&task));
        self.by_id.insert(Arc::clone(&id), task);
        (id, earlier)
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Arc<Task>> {
        let task = self.by_id.remove(id)?;
        if task.state.is_active() {
            self.active.remove(id);
        }
        self.account_mut(&task.owner).tasks.remove(&task.place());
        Some(task)
    }

    pub(super) fn account(&self, owner: &TaskOwner) -> Option<&Account> {
        self.accounts.get(&owner.agent)?.get(&owner.caller)
    }

    pub(super) fn account_mut(&mut self, owner: &TaskOwner) -> &mut Account {
        self.callers_of(&owner.agent).entry(Arc::clone(&owner.caller)).or_default()
    }

    fn callers_of(&mut self, agent: &Arc<str>) -> &mut BTreeMap<Arc<str>, Account> {
        self.accounts.entry(Arc::clone(agent)).or_default()
    }

    /// Stops counting a deleted thread, and forgets its caller if that has nothing left.
    pub(super) fn uncharge(&mut self, owner: &TaskOwner, updated: Timestamp, bytes: usize) {
        let account = self.account_mut(owner);
        account.evictable.remove(&updated);
        account.bytes -= bytes;
        if account.tasks.is_empty() && account.bytes == 0 {
            self.callers_of(&owner.agent).remove(&owner.caller);
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Task> {
        self.by_id.values().map(Arc::as_ref)
    }

    pub(super) fn active(&self) -> impl Iterator<Item = &Task> {
        self.active.iter().filter_map(|id| self.get(id))
    }

    /// The tasks that match, the latest first, from just below this time and id.
    pub(super) fn matching<'a>(
        &'a self,
        TaskFilter { owner, thread, state, since }: &'a TaskFilter,
        before: Option<&(Timestamp, String)>,
    ) -> impl Iterator<Item = &'a Task> {
        let end = before.map_or(Unbounded, |(at, id)| Excluded((*at, id.as_str().into())));
        let tasks = self.account(owner).map(|account| account.tasks.range((Unbounded, end)));
        (tasks.into_iter().flatten().rev().map(|(_, task)| &**task))
            .take_while(|task| since.is_none_or(|since| task.updated >= since))
            .filter(|task| owner.covers(&task.owner))
            .filter(|task| thread.as_ref().is_none_or(|thread| *thread == task.key.thread))
            .filter(|task| state.is_none_or(|state| state == task.state))
    }
}
