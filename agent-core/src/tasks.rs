//! Tasks: turns of a stored conversation that have an id, and that any process can find by it.
//!
//! This is what a server such as that of `agent-a2a` is built on. A task is a view of some of its
//! thread's [records](crate::log), and is erased with them.
//!
//! - The tasks of one thread take turns, in the order that their messages came.
//! - One that asks a question holds up no other. Only a [`Submission`] with its id answers it.
//! - Nobody is there to approve a call or supply a result, so each is denied.
//! - One whose process has died is continued with [`Run::take_up`](crate::Run::take_up), three times at most.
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

use crate::lock;
pub use crate::log::Submission;
pub use crate::store::{TaskFilter, TaskInfo, TaskListing, TaskOwner, TaskRow, TaskState};

/// The error with which an agent declines a task. The caller reads the reason, which is not so for other errors.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(String);

impl Rejected {
    /// Declines for this reason.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

/// Adds what a task produces beside its answer to its log. Give a clone to [`Run::outputs`](crate::Run::outputs).
#[derive(Clone, Debug, Default)]
pub struct Outputs(Arc<Mutex<Vec<String>>>);

impl Outputs {
    /// Adds JSON text, which is stored as it is with the run's next write.
    pub fn push(&self, json: String) {
        lock(&self.0).push(json);
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }
}
