//! The index of tasks, and how much each caller's conversations hold.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::ThreadKey;
use crate::store::{TaskFilter, TaskInfo, TaskOwner, TaskRow, TaskState};

#[derive(Default)]
pub(super) struct Tasks {
    by_id: HashMap<Arc<str>, Arc<TaskInfo>>,
    active: HashSet<Arc<str>>,
    /// By agent, and then by caller.
    accounts: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Account>>,
}

/// One caller's tasks, and the threads that they began.
#[derive(Default)]
pub(super) struct Account {
    tasks: BTreeMap<(Timestamp, Arc<str>), Arc<TaskInfo>>,
    /// The threads whose tasks have all ended, by their time of update, which is unique.
    pub(super) evictable: BTreeMap<Timestamp, Arc<ThreadKey>>,
    pub(super) bytes: usize,
}

impl Tasks {
    pub(super) fn get(&self, id: &str) -> Option<&Arc<TaskInfo>> {
        self.by_id.get(id)
    }

    /// Adds a task or updates it. Returns its id, and the state that it had.
    pub(super) fn upsert(
        &mut self,
        key: &ThreadKey,
        task: &TaskRow,
    ) -> (Arc<str>, Option<TaskState>) {
        let (id, info, earlier) = match self.remove(&task.id) {
            // Its owner and its thread never change, so they are not copied again.
            Some((id, mut info)) => {
                let known = &mut Arc::make_mut(&mut info).task;
                known.updated = task.updated;
                known.records.clone_from(&task.records);
                let earlier = std::mem::replace(&mut known.state, task.state);
                (id, info, Some(earlier))
            }
            None => (
                task.id.as_str().into(),
                Arc::new(TaskInfo { key: key.clone(), task: task.clone() }),
                None,
            ),
        };
        if task.state.is_active() {
            self.active.insert(Arc::clone(&id));
        }
        self.account_mut(&info.task.owner)
            .tasks
            .insert((task.updated, Arc::clone(&id)), Arc::clone(&info));
        self.by_id.insert(Arc::clone(&id), info);
        (id, earlier)
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<(Arc<str>, Arc<TaskInfo>)> {
        let (id, info) = self.by_id.remove_entry(id)?;
        if info.task.state.is_active() {
            self.active.remove(&id);
        }
        self.account_mut(&info.task.owner).tasks.remove(&(info.task.updated, Arc::clone(&id)));
        Some((id, info))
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
        let tasks =
            self.account(owner).into_iter().flat_map(|account| account.tasks.values().rev());
        (tasks.map(Arc::as_ref))
            .take_while(|info| since.is_none_or(|since| info.task.updated >= since))
            .filter(|info| owner.covers(&info.task.owner))
            .filter(|info| thread.as_ref().is_none_or(|thread| *thread == info.key.thread))
            .filter(|info| state.is_none_or(|state| state == info.task.state))
    }
}
