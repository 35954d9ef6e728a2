//! Keeps track of a task that an agent passes on to another system.

use crate::AgentContext;
use crate::log::{Entry, RemoteTask};

/// Remote tasks.
impl AgentContext {
    /// The last state that was [set](Self::set_remote_task) in this turn, by this run or an earlier one.
    pub fn remote_task(&self) -> Option<RemoteTask> {
        self.tree.journal.lock().state.remote_task(self.scope.origin.turn).cloned()
    }

    /// Records how far the task has got that this turn passes on to another system. It is saved
    /// with the next checkpoint.
    ///
    /// If the turn does not finish, a model is told of that task in place of the turn's `once` work.
    pub fn set_remote_task(&self, task: RemoteTask) {
        if self.remote_task().as_ref() != Some(&task) {
            self.record(Entry::Remote { task });
        }
    }
}
