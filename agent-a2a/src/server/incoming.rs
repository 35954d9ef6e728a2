use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::entry::Entry;
use crate::protocol::{Artifact, Message};

/// The A2A side of a run that a [`Server`](super::Server) started, for agents that want more than text, data and files.
///
/// ```
/// use agent_a2a::protocol::{Artifact, Part};
/// use agent_a2a::server::Incoming;
///
/// fn attach_report(context: &agent_core::Context, pdf: Vec<u8>) -> Result<(), agent_core::BoxError> {
///     let report = Part::bytes(pdf, "application/pdf").named("report.pdf");
///     context.value::<Incoming>()?.add_artifact(Artifact::new("report", [report]));
///     Ok(())
/// }
/// ```
pub struct Incoming {
    pub(super) message: Message,
    pub(super) entry: Arc<Entry>,
    pub(super) is_direct: Arc<AtomicBool>,
}

impl Incoming {
    /// The message that started the task or, after a question, the one that answered it. Its ids are filled in.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Adds a whole artifact to the task, in place of any with its id. The run's own answer is the artifact `answer`.
    pub fn add_artifact(&self, artifact: Artifact) {
        self.entry.write(artifact, false, true);
    }

    /// Adds a chunk to the artifact with its id, which the first chunk starts.
    pub fn append_artifact(&self, chunk: Artifact, is_last: bool) {
        self.entry.write(chunk, true, is_last);
    }

    /// Makes the answer a bare message and not a task, as suits a quick reply.
    ///
    /// Call it before the agent first waits for anything: by then the caller has been told of the task.
    pub fn reply_directly(&self) {
        self.is_direct.store(true, Ordering::Relaxed);
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("task", &self.entry.id).finish_non_exhaustive()
    }
}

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
