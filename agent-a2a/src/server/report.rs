use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::Identity;

use crate::protocol::TaskState;

pub(super) type Reporter = Arc<dyn Fn(&TaskReport<'_>) + Send + Sync>;

/// A task that has ended, for [a log or metrics](super::Server::on_task_end).
///
/// It holds nothing that was said, and prints as one line that is safe for a terminal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskReport<'a> {
    /// The task's id.
    pub task_id: &'a str,
    /// Its conversation, which is the run's thread.
    pub context_id: &'a str,
    /// The run's tenant and user.
    pub identity: &'a Identity,
    /// How it ended.
    pub state: TaskState,
    /// The time from its first message to its end.
    pub elapsed: Duration,
}

impl fmt::Display for TaskReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { task_id, context_id, identity, state, elapsed } = self;
        let (tenant, user) =
            (identity.tenant().unwrap_or_default(), identity.user().unwrap_or_default());
        let seconds = elapsed.as_secs_f64();
        write!(f, "task={task_id} state={state} seconds={seconds:.3} ")?;
        write!(f, "tenant={tenant:?} user={user:?} context={context_id:?}")
    }
}
