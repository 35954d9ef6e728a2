//! Tasks: turns of a stored conversation that have an id, and that any process can find by it.
//!
//! This is what a server such as that of `agent-a2a` is built on. A task is a view of some of its
//! thread's [records](crate::log), and is erased with them.
//!
//! - The tasks of one thread run one at a time, in the order that their messages came.
//! - A task that asks a question does not block the others. Only a [`Submission`] with its id
//!   answers it.
//! - Nobody is there to approve a call or supply a result, so each is denied.
//! - A task whose process has died is continued with [`Run::take_up`](crate::Run::take_up), up to
//!   three times.
//!
//! ```
//! use agent_core::tasks::{Submission, TaskOwner, TaskState};
//! use agent_core::{Caller, Run, Threads};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::BoxError> {
//! # let store = agent_core::store::InMemoryThreads::new();
//! # let model = agent_core::testing::ScriptedModel::new().say("Hello.");
//! # let agent = agent_core::Assistant::builder("support").prompt("Help.").model(model).build()?;
//! let owner = TaskOwner { agent: "support".into(), caller: "shop".into(), end_user: None };
//! let request = Submission::new("task-1".into(), owner, "message-1".into(), "Hi".into());
//! Run::submit(agent, Caller::new("acme", "ana").thread("t1"), request).store(store.clone()).await?;
//!
//! let found = Threads::new(store).task("task-1").await?;
//! assert_eq!(found.map(|info| info.task.state), Some(TaskState::Completed));
//! # Ok(()) }
//! ```

use std::sync::{Arc, Mutex};

use crate::log::Record;
pub use crate::log::Submission;
pub use crate::run::{CANCEL_TIMEOUT, Canceller};
pub use crate::store::{TaskFilter, TaskInfo, TaskListing, TaskOwner, TaskRow, TaskState};
use crate::sync::lock;

/// The error with which an agent declines a task. The task's caller reads its reason, unlike that
/// of other errors.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(String);

impl Rejected {
    /// Creates a rejection with this reason.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

/// A two-way link to the run of one task. Give it to [`Run::outputs`](crate::Run::outputs).
///
/// What the task produces beside its answer goes in, and the task's records come out as the run makes them.
#[derive(Clone, Debug, Default)]
pub struct Outputs(Arc<Mutex<Link>>);

#[derive(Debug, Default)]
struct Link {
    values: Vec<String>,
    records: Vec<Record>,
}

impl Outputs {
    /// Adds JSON text, which the run's next write stores unchanged.
    pub fn push(&self, json: String) {
        lock(&self.0).values.push(json);
    }

    /// Takes the records that the run has made for its task, which saves reading them back.
    ///
    /// They are all stored once the run has succeeded. If there are none, the run has sent none to its store.
    pub fn take_records(&self) -> Vec<Record> {
        std::mem::take(&mut lock(&self.0).records)
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0).values)
    }

    pub(crate) fn copy_record(&self, record: &Record) {
        lock(&self.0).records.push(record.clone());
    }
}
