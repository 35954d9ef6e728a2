use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::live::Live;
use super::view::Chunk;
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
    pub(super) message: Arc<Message>,
    pub(super) live: Arc<Live>,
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

    /// Adds a chunk to the artifact with its id, which the first chunk starts.
    ///
    /// After a crash, chunks follow those that were stored, unless the first repeats the artifact's own first: that starts it anew.
    pub fn append_artifact(&self, chunk: Artifact, is_last: bool) {
        self.live.write(Chunk { artifact: chunk, append: true, last: is_last }, true);
    }

    /// Makes the answer a bare message and not a task, as suits a quick reply.
    ///
    /// Call it before the agent first waits for anything: by then the caller has been told of the task.
    pub fn reply_directly(&self) {
        self.live.is_direct.store(true, Ordering::Relaxed);
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("task", &self.live.id).finish_non_exhaustive()
    }
}
