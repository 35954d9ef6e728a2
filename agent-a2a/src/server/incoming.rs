use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::live::LiveTask;
use super::view::Chunk;
use crate::protocol::{Artifact, Message};

/// The A2A message and task behind a run that a [`Server`](super::Server) started.
///
/// An agent or a tool uses it to read the message's ids and metadata, and to add artifacts.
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
    pub(super) message: Arc<Message>,
    pub(super) live: Arc<LiveTask>,
}

impl Incoming {
    /// The message that started the task or, after a question, the one that answered it. Its ids are filled in.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Adds a whole artifact to the task, in place of any with its id. The run's own answer is the artifact `answer`.
    pub fn add_artifact(&self, artifact: Artifact) {
        self.live.write(Chunk::whole(artifact), true);
    }

    /// Appends a chunk to the artifact with the same id. The first chunk creates the artifact.
    ///
    /// After a crash, new chunks follow those that were stored. But if the first of them equals the artifact's
    /// first chunk, the code is evidently running again, and the artifact starts over.
    pub fn append_artifact(&self, chunk: Artifact, is_last: bool) {
        self.live.write(Chunk { artifact: chunk, append: true, last: is_last }, true);
    }

    /// Sends the answer as a bare message in place of a task, which suits a quick reply.
    ///
    /// Call it before the agent's first `await`. After that, the caller has already been told of the task.
    pub fn reply_directly(&self) {
        self.live.is_direct.store(true, Ordering::Relaxed);
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("task", &self.live.id).finish_non_exhaustive()
    }
}
