//! Finds the call that a server's question belongs to.
//!
//! Before protocol 2026-07-28 a question does not name its call, and one connection serves every user. The
//! call that asked cannot end while it waits, so the question is held back until all the other calls have
//! ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{ElicitRequestParams, ElicitResult};
use tokio::sync::{mpsc, oneshot, watch};

/// A question, and the channel for its answer.
pub(super) type Question = (ElicitRequestParams, oneshot::Sender<ElicitResult>);

#[derive(Default)]
pub(super) struct Router(watch::Sender<Calls>);

#[derive(Default)]
struct Calls {
    next_id: u64,
    /// The calls that may ask: those under way and not waiting for an answer.
    running: BTreeMap<u64, mpsc::UnboundedSender<Question>>,
    /// How many calls have been abandoned. Any of them may have been the one that asked.
    abandoned: u64,
    /// How many questions are being held.
    held: usize,
}

/// Registers a call as one that may ask, until this is dropped.
pub(super) struct Registration {
    router: Arc<Router>,
    id: u64,
    sender: mpsc::UnboundedSender<Question>,
    pub(super) questions: mpsc::UnboundedReceiver<Question>,
}

impl Router {
    pub(super) fn enter(self: &Arc<Self>) -> Registration {
        let ((sender, questions), mut id) = (mpsc::unbounded_channel(), 0);
        self.0.send_modify(|calls| {
            id = calls.next_id;
            calls.next_id += 1;
            calls.running.insert(id, sender.clone());
        });
        Registration { router: Arc::clone(self), id, sender, questions }
    }

    /// Routes a question to its call and waits for the answer. Returns `None` if the call cannot be
    /// identified, or has ended.
    pub(super) async fn ask(&self, question: ElicitRequestParams) -> Option<ElicitResult> {
        let hold = HeldQuestion::new(self);
        let (candidates, abandoned) = {
            let calls = self.0.borrow();
            (Vec::from_iter(calls.running.keys().copied()), calls.abandoned)
        };
        let left = |calls: &Calls| {
            Vec::from_iter(candidates.iter().copied().filter(|id| calls.running.contains_key(id)))
        };
        // With as many questions as calls, none of the calls will end.
        let is_settled =
            |calls: &Calls| calls.abandoned != abandoned || left(calls).len() <= calls.held;
        self.0.subscribe().wait_for(is_settled).await.ok()?;

        let mut asker = None;
        self.0.send_modify(|calls| {
            if let ([id], true) = (&left(calls)[..], calls.abandoned == abandoned) {
                asker = calls.running.remove(id);
            } else {
                // The call that asked is about to fail, which says nothing about the other questions.
                calls.abandoned += 1;
            }
        });
        drop(hold);
        let (reply, answer) = oneshot::channel();
        asker?.send((question, reply)).ok()?;
        answer.await.ok()
    }
}

impl Registration {
    /// Lets the call ask again, now that it has its answer.
    pub(super) fn resume(&self) {
        self.router.0.send_modify(|calls| _ = calls.running.insert(self.id, self.sender.clone()));
    }

    /// Records that the server has answered the call.
    pub(super) fn finish(&self) {
        self.router.0.send_modify(|calls| _ = calls.running.remove(&self.id));
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.router.0.send_if_modified(|calls| {
            let was_running = calls.running.remove(&self.id).is_some();
            calls.abandoned += u64::from(was_running);
            was_running
        });
    }
}

struct HeldQuestion<'a>(&'a Router);

impl<'a> HeldQuestion<'a> {
    fn new(router: &'a Router) -> Self {
        router.0.send_modify(|calls| calls.held += 1);
        Self(router)
    }
}

impl Drop for HeldQuestion<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|calls| calls.held -= 1);
    }
}
