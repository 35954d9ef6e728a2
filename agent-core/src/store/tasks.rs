//! The index by which a store finds [tasks](crate::tasks) in its threads.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ThreadKey;

/// The owner of a task. It need not be the thread's user, since one service may call for many users.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskOwner {
    /// The name of the agent that the task was given to. Only processes that serve that agent may continue it.
    pub agent: Arc<str>,
    /// Who submitted the task, by any name that the application chooses.
    pub caller: Arc<str>,
    /// The person for whom the caller submitted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_user: Option<Arc<str>>,
}

impl TaskOwner {
    /// Whether this owner may reach a task of that owner. An owner with no end user reaches all of the caller's tasks.
    pub fn covers(&self, task: &Self) -> bool {
        (&self.agent, &self.caller) == (&task.agent, &task.caller)
            && (self.end_user.is_none() || self.end_user == task.end_user)
    }
}

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It has a message, and waits for its turn.
    Submitted,
    /// Its turn is under way, unless its process has died.
    Working,
    /// It waits for the answer to a question.
    Waiting,
    /// It has its answer.
    Completed,
    /// Its turn ended in an error.
    Failed,
    /// The agent or a guardrail declined it.
    Rejected,
    /// It was cancelled or given up.
    Cancelled,
}

impl TaskState {
    /// Whether it needs a run to go on.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Submitted | Self::Working)
    }

    /// Whether it has ended for good.
    pub fn has_ended(self) -> bool {
        !self.is_active() && self != Self::Waiting
    }
}

/// A task's entry in the index. What was said is in its thread's rows alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRow {
    /// Its id, which is unique in the store.
    pub id: String,
    /// Its owner, which never changes.
    pub owner: TaskOwner,
    /// Where it stands.
    pub state: TaskState,
    /// The time of its last record, to the microsecond.
    pub updated: Timestamp,
    /// The sequence numbers of its records, in order. There is at least one.
    pub records: Vec<u64>,
}

impl TaskRow {
    /// A sort key for a thread's active tasks. The working one is first, and the others follow in order of arrival.
    pub fn place_in_line(&self) -> impl Ord + use<> {
        place_in_line(self.state, &self.records)
    }
}

pub(crate) fn place_in_line(state: TaskState, records: &[u64]) -> impl Ord + use<> {
    (state != TaskState::Working, records.last().copied())
}

/// A task as a list shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskInfo {
    /// Its thread.
    pub key: ThreadKey,
    /// Its entry.
    pub task: TaskRow,
}

/// Selects some of an owner's tasks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskFilter {
    /// Only those that this owner [covers](TaskOwner::covers).
    pub owner: TaskOwner,
    /// Only those in threads of this name.
    pub thread: Option<String>,
    /// Only those in this state.
    pub state: Option<TaskState>,
    /// Only those that were updated at this time or later.
    pub since: Option<Timestamp>,
}

/// Which tasks to list. It is exhaustive, since a store must serve every case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskListing {
    /// The task with this id, if it exists.
    One(String),
    /// A page of those that match.
    Page {
        /// The filter that they must match.
        filter: TaskFilter,
        /// The time and id of the last task of the page before. Tasks come in descending order
        /// of that pair, with ids compared as bytes.
        before: Option<(Timestamp, String)>,
        /// The most to return.
        limit: u32,
    },
    /// The [active](TaskState::is_active) tasks of one thread, in any order.
    Active(ThreadKey),
    /// An agent's active tasks whose threads have no lease running, in any order.
    Unattended {
        /// As in [`TaskOwner::agent`].
        agent: String,
    },
    /// Some of an agent's tasks whose threads have no lease running, and were last updated before a time.
    Stale {
        /// As in [`TaskOwner::agent`].
        agent: String,
        /// The cut-off time.
        before: Timestamp,
        /// The most to return.
        limit: u32,
    },
}
