//! Runs the agent for one message of a task, when its turn has come.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use agent_core::tasks::{TaskInfo, TaskListing, TaskState};
use agent_core::{Caller, Error, Event, EventKind, Identity, Run, error_chain};
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::Instrument;

use super::job::{Failure, Found, Job, Repeats};
use super::live::Permit;
use super::view::{ANSWER, Chunk, TaskView};
use super::watch::Backoff;
use super::{Incoming, Shared, stored};
use crate::client::until;
use crate::protocol::{self, Artifact, Message, Part};

/// Text that arrives within this time is sent as one chunk.
const FLUSH_DELAY: Duration = Duration::from_millis(10);
/// How long a task that could not be taken over is left alone.
const TAKEOVER_BACKOFF: Duration = Duration::from_secs(10);

/// What a request needs to know before it can answer.
pub(super) enum Admission {
    /// The message is stored, and the agent has run until it first had to wait.
    Started { is_direct: bool },
    /// The message is stored, and waits for its turn.
    Enqueued,
    /// No run began.
    Ended(Failure),
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    permit: Permit,
    identity: Identity,
    /// The task as it was before this worker's run.
    view: TaskView,
    /// Taken once the request knows that its message is stored.
    on_admission: Option<oneshot::Sender<Admission>>,
    was_enqueued: bool,
    draft: Draft,
}

/// The answer's text that subscribers have yet to get.
#[derive(Default)]
struct Draft {
    text: String,
    /// Whether it continues text that they have had.
    append: bool,
    flush_at: Option<Instant>,
}

impl Worker {
    fn new(shared: &Arc<Shared>, permit: Permit, identity: Identity, view: TaskView) -> Self {
        let (shared, draft) = (Arc::clone(shared), Draft::default());
        Self { shared, permit, identity, view, on_admission: None, was_enqueued: false, draft }
    }

    /// Starts work on a message. The work outlives its request, and its handle returns the task as the run left it.
    pub(super) fn start(
        shared: &Arc<Shared>,
        permit: Permit,
        caller: Caller,
        view: TaskView,
        job: Arc<Job>,
    ) -> (oneshot::Receiver<Admission>, JoinHandle<Found>) {
        let (on_admission, admission) = oneshot::channel();
        let mut worker = Self::new(shared, permit, caller.identity().clone(), view);
        worker.on_admission = Some(on_admission);
        let caller = worker.with_incoming(caller, Arc::clone(&job.message));
        let work = async move {
            let result = worker.submit(caller, &job).await;
            worker.conclude(result.err()).await
        };
        // Boxed, since spawning would copy this large future several times.
        (admission, tokio::spawn(Box::pin(work).in_current_span()))
    }

    /// Continues a task that no replica is running.
    pub(super) fn take_over(shared: &Arc<Shared>, permit: Permit, info: TaskInfo) {
        permit.register();
        let mut worker = Self::new(shared, permit, info.key.identity.clone(), TaskView::default());
        let stop = shared.stop.clone();
        tokio::spawn(async move {
            let error = worker.continue_from(&info).await.err();
            if matches!(error, Some(Error::Store(_) | Error::Invalid(_))) {
                stop.run_until_cancelled(tokio::time::sleep(TAKEOVER_BACKOFF)).await;
            }
            worker.conclude(error).await
        });
    }

    fn with_incoming(&self, caller: Caller, message: Arc<Message>) -> Caller {
        let live = Arc::clone(&self.permit.live);
        caller.thread(&live.context_id).value(Incoming { message, live })
    }

    async fn continue_from(&mut self, info: &TaskInfo) -> Result<(), Error> {
        let view = TaskView::read(&self.shared.threads, info, 0).await?.ok_or(Error::NotPending)?;
        let message = view.requests().next_back().ok_or(Error::NotPending)?.clone();
        self.view = view.clone();
        let interrupted =
            if info.task.state == TaskState::Working { view.first_chunks } else { Vec::new() };
        self.permit.live.restore(view.task.artifacts, interrupted);
        let caller = (self.shared.prepare)(info.key.identity.clone().into());
        let caller = self.with_incoming(caller, Arc::new(message));
        self.drive(Run::take_up(Arc::clone(&self.shared.agent), caller, info)).await
    }

    async fn submit(&mut self, caller: Caller, job: &Job) -> Result<(), Error> {
        let agent = Arc::clone(&self.shared.agent);
        let run = || {
            let submission = stored::pack(&job.message, job.owner.clone(), job.answers);
            Run::submit(Arc::clone(&agent), caller.clone(), submission)
        };
        // Its id is then random.
        let is_new = job.repeats == Repeats::Ignored;
        match self.drive(if is_new { run().assume_new_task() } else { run() }).await {
            // Boxed, to keep this rare path out of the size of every task's future.
            Err(Error::Busy) => Box::pin(self.wait_in_queue(run(), &caller, job)).await,
            result => result,
        }
    }

    async fn wait_in_queue(&mut self, run: Run, caller: &Caller, job: &Job) -> Result<(), Error> {
        let (agent, stop) = (Arc::clone(&self.shared.agent), self.shared.stop.clone());
        self.was_enqueued = true;
        let enqueued = stop.run_until_cancelled(run.store(self.shared.threads.store()).enqueue());
        enqueued.await.ok_or(Error::Suspended)??;
        let (info, view) =
            self.shared.read(&self.permit.live.id).await?.ok_or(Error::NotPending)?;
        if job.is_in(&view, false) != Ok(true) || info.task.state != TaskState::Submitted {
            return Err(Error::NotPending);
        }
        self.view = view;
        self.permit.register();
        self.notify(Admission::Enqueued);
        let (mut backoff, mut ahead) = (Backoff::default(), None);
        loop {
            ahead = self.task_ahead(&info, ahead).await?;
            if ahead.is_none() {
                match self.drive(Run::take_up(Arc::clone(&agent), caller.clone(), &info)).await {
                    Err(Error::Busy) => {}
                    result => return result,
                }
            }
            let running = ahead.as_ref().and_then(|id| self.shared.runs.find(id));
            tokio::select! {
                () = backoff.pause(running) => {}
                () = self.permit.live.cancel.cancelled() => return Err(Error::Cancelled),
                () = stop.cancelled() => return Err(Error::Suspended),
            }
        }
    }

    /// The id of the task just before this one in its conversation's queue, if it is not at the front.
    async fn task_ahead(
        &self,
        ours: &TaskInfo,
        last_seen: Option<String>,
    ) -> Result<Option<String>, Error> {
        let threads = &self.shared.threads;
        // Every task in the queue polls, so each lists the whole of it only when it has moved.
        let is_ahead = |TaskInfo { task, .. }| {
            task.state.is_active() && task.place_in_line() < ours.task.place_in_line()
        };
        if let Some(id) = last_seen
            && threads.task(&id).await?.is_some_and(is_ahead)
            && threads.task(&ours.task.id).await?.as_ref() == Some(ours)
        {
            return Ok(Some(id));
        }
        let mut queue = threads.tasks(&TaskListing::Active(ours.key.clone())).await?;
        queue.sort_unstable_by_key(|info| info.task.place_in_line());
        // If it has changed, it was cancelled or another replica has taken it up.
        let index = queue.iter().position(|info| info == ours).ok_or(Error::NotPending)?;
        Ok(index.checked_sub(1).map(|ahead| queue.swap_remove(ahead).task.id))
    }

    async fn drive(&mut self, run: Run) -> Result<(), Error> {
        let (shared, live) = (&self.shared, &self.permit.live);
        let mut run =
            run.store(shared.threads.store()).outputs(&live.outputs).cancel_on(&live.cancel);
        if shared.is_durable() {
            run = run.suspend_on(&shared.stop);
        }
        if let Some(seconds) = shared.settings.lease_secs {
            run = run.lease(Duration::from_secs_f64(seconds));
        }
        let (mut events, mut has_started) = (run.stream(), false);
        loop {
            let Some(event) = until(self.draft.flush_at, events.next()).await else {
                self.flush();
                continue;
            };
            match event {
                Some(Event { kind: EventKind::Started, .. }) if !has_started => {
                    has_started = true;
                    self.permit.register();
                    let is_direct = self.permit.live.is_direct.load(Ordering::Relaxed);
                    self.permit.live.announce_start();
                    self.notify(Admission::Started { is_direct });
                }
                Some(event) => self.on_event(event),
                None => return events.finish().await.map(drop).map_err(|failure| failure.error),
            }
        }
    }

    /// The caller sees the top agent's words, and nothing of its tools or delegates.
    fn on_event(&mut self, event: Event) {
        match event.kind {
            // The task goes on without the delegate, so nothing else would tell the operator.
            EventKind::Failed { code: "agent" | "model", cause, .. } if event.depth > 0 => {
                let (task, agent) = (&self.permit.live.id, &*event.agent);
                tracing::warn!(task, agent, error = cause, "a delegate failed");
            }
            _ if event.depth > 0 => {}
            EventKind::Text { text } => {
                self.draft.text.push_str(&text);
                self.draft.flush_at.get_or_insert_with(|| Instant::now() + FLUSH_DELAY);
            }
            // The end of an answer is read from the log, where it may have been changed.
            EventKind::Paused { .. } | EventKind::Failed { .. } => self.flush(),
            // What was said before these is not the answer, which will replace it.
            EventKind::ToolCall { .. } | EventKind::Retry { .. } | EventKind::Handoff { .. } => {
                self.flush();
                self.draft.append = false;
            }
            _ => {}
        }
    }

    fn flush(&mut self) {
        self.draft.flush_at = None;
        if !self.draft.text.is_empty() {
            let artifact =
                Artifact::new(ANSWER, [Part::text(std::mem::take(&mut self.draft.text))]);
            let append = std::mem::replace(&mut self.draft.append, true);
            self.permit.live.write(Chunk { artifact, append, last: false }, false);
        }
    }

    fn notify(&mut self, admission: Admission) {
        if let Some(on_admission) = self.on_admission.take() {
            // The caller may have gone.
            let _ = on_admission.send(admission);
        }
    }

    /// Reports the task if this worker saw it to its end, and returns it as it stands.
    async fn conclude(mut self, error: Option<Error>) -> Found {
        let records = self.permit.live.outputs.take_records();
        let Some(error) = error else {
            self.view.extend(records);
            if self.view.state().is_terminal() {
                self.shared.report(&self.identity, &self.view);
            }
            return Ok(Some(self.view));
        };
        log_failure(&self.permit.live.id, &error);
        let last_written = records.last().map(|record| (record.seq, record.at));
        let view = Box::pin(self.read_back(&error, last_written)).await;
        let (was_written, was_enqueued) = (last_written.is_some(), self.was_enqueued);
        self.notify(Admission::Ended(Failure { error, was_written, was_enqueued }));
        view
    }

    /// A run that failed may not have stored all its records, so the log decides how the task stands.
    async fn read_back(&self, error: &Error, last_written: Option<(u64, Timestamp)>) -> Found {
        let shared = &self.shared;
        let Some((info, view)) = shared.read(&self.permit.live.id).await? else {
            if self.on_admission.is_none() && !self.view.task.id.is_empty() {
                shared.report(&self.identity, &self.view);
            }
            return Ok(None);
        };
        // Said only now, since a conversation that is erased and begun again looks the same to a run.
        if error.is_taken_over() {
            let task = &info.task.id;
            tracing::warn!(task, "a task's lease lapsed, and another replica took it over");
        }
        if info.task.state.is_active() && !shared.is_durable() && shared.stop.is_cancelled() {
            return shared.cancel(&info).await;
        }
        // The number alone is not enough: a run that took the task over may have used it too.
        let wrote_ending = last_written == Some((view.seq, view.updated));
        let is_ours_to_report = match view.state() {
            // Otherwise it is for whoever asked for the cancellation.
            protocol::TaskState::Canceled => view.was_working && wrote_ending,
            state if matches!(error, Error::Store(_) | Error::Suspended) => {
                state.is_terminal() && wrote_ending
            }
            state => state.is_terminal() && !error.is_conflict(),
        };
        if is_ours_to_report {
            shared.report(&self.identity, &view);
        }
        Ok(Some(view))
    }
}

/// Logs an error for the operator, unless it is explained to the caller or is no fault.
fn log_failure(task: &str, error: &Error) {
    match error {
        Error::Agent { source, .. } if source.is::<super::Rejected>() => {}
        Error::Cancelled | Error::Suspended | Error::Blocked(_) | Error::Budget(_) => {}
        _ if error.is_conflict() || error.is_erased() || error.is_taken_over() => {}
        // The task has not failed: it is continued once the store is back.
        Error::Store(_) => {
            tracing::error!(task, error = error_chain(error), "a task was interrupted")
        }
        _ => tracing::error!(task, error = error_chain(error), "a task failed"),
    }
}
