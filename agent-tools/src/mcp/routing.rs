//! Finding the call that a server's question belongs to.
//!
//! Before protocol 2026-07-28 a question names no call, and one connection serves every user. The
//! call that asks cannot end while it waits, so the question is held until all others have ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{ElicitRequestParams, ElicitResult};
use tokio::sync::{mpsc, oneshot, watch};

/// A question, and the way back for its answer.
pub(super) type Asked = (ElicitRequestParams, oneshot::Sender<ElicitResult>);

#[derive(Default)]
pub(super) struct Router(watch::Sender<Calls>);

#[derive(Default)]
struct Calls {
    next_id: u64,
    /// The calls that may ask: those under way and not waiting for an answer.
    running: BTreeMap<u64, mpsc::UnboundedSender<Asked>>,
    /// How many calls have been given up. Any of them may have been the one that asked.
    abandoned: u64,
    /// How many questions are being held.
    held: usize,
}

/// A call's place among those that may ask.
pub(super) struct Ticket {
    router: Arc<Router>,
    id: u64,
    sender: mpsc::UnboundedSender<Asked>,
    pub(super) questions: mpsc::UnboundedReceiver<Asked>,
}

impl Router {
    pub(super) fn enter(self: &Arc<Self>) -> Ticket {
        let ((sender, questions), mut id) = (mpsc::unbounded_channel(), 0);
        self.0.send_modify(|calls| {
            id = calls.next_id;
            calls.next_id += 1;
            calls.running.insert(id, sender.clone());
        });
        Ticket { router: Arc::clone(self), id, sender, questions }
    }

    /// The answer, or `None` if there is no telling whom to ask, or the call has ended.
    pub(super) async fn ask(&self, question: ElicitRequestParams) -> Option<ElicitResult> {
        let hold = Hold::new(self);
        let (suspects, abandoned) = {
            let calls = self.0.borrow();
            (Vec::from_iter(calls.running.keys().copied()), calls.abandoned)
        };
        let left = |calls: &Calls| {
            Vec::from_iter(suspects.iter().copied().filter(|id| calls.running.contains_key(id)))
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

impl Ticket {
    /// Lets the call ask again, now that it has its answer.
    pub(super) fn resume(&self) {
        self.router.0.send_modify(|calls| _ = calls.running.insert(self.id, self.sender.clone()));
    }

    /// The server has ended the call.
    pub(super) fn finish(&self) {
        self.router.0.send_modify(|calls| _ = calls.running.remove(&self.id));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.router.0.send_if_modified(|calls| {
            let was_running = calls.running.remove(&self.id).is_some();
            calls.abandoned += u64::from(was_running);
            was_running
        });
    }
}

struct Hold<'a>(&'a Router);

impl<'a> Hold<'a> {
    fn new(router: &'a Router) -> Self {
        router.0.send_modify(|calls| calls.held += 1);
        Self(router)
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|calls| calls.held -= 1);
    }
}
