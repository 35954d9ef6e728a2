//! Runs the agent for one message of a task, when its turn has come.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use agent_core::tasks::{TaskInfo, TaskListing, TaskOwner, TaskState};
use agent_core::{Caller, Error, Event, EventKind, Run, error_chain};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::live::Place;
use super::view::{ANSWER, Chunk, View};
use super::watch::Backoff;
use super::{Incoming, Shared, stored};
use crate::protocol::{self, Artifact, Message, Part};

/// Text that comes within this time goes out as one chunk.
const BURST: Duration = Duration::from_millis(10);
/// How long a task that could not be taken over is left alone.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// A message that was admitted. It has its task's and its context's ids.
pub(super) struct Job {
    pub(super) message: Arc<Message>,
    pub(super) owner: TaskOwner,
    /// For an answer, the number of the record that asked.
    pub(super) answers: Option<u64>,
    /// Whether the task's id is random, so that no other request can have it.
    pub(super) is_unique: bool,
}

/// What a request needs to know before it can answer.
pub(super) enum Opening {
    /// The message is stored, and the agent has run until it first had to wait.
    Started { is_direct: bool },
    /// The message is stored, and waits for its turn.
    Enqueued,
    /// No run began, perhaps for this reason. The log tells whether the task has the message.
    Ended(Option<Error>),
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    place: Place,
    opened: Option<oneshot::Sender<Opening>>,
    /// Text of the answer that watchers have yet to get, and whether they have had any before it.
    draft: String,
    has_shown: bool,
    flush_at: Option<Instant>,
}

impl Worker {
    fn new(shared: &Arc<Shared>, place: Place, opened: Option<oneshot::Sender<Opening>>) -> Self {
        Self {
            shared: Arc::clone(shared),
            place,
            opened,
            draft: String::new(),
            has_shown: false,
            flush_at: None,
        }
    }

    /// Starts work on a message, which outlives its request. The handle gives the task as the run left it.
    pub(super) fn start(
        shared: &Arc<Shared>,
        place: Place,
        caller: Caller,
        job: Job,
    ) -> (oneshot::Receiver<Opening>, JoinHandle<Option<View>>) {
        let (opened, opening) = oneshot::channel();
        let mut worker = Self::new(shared, place, Some(opened));
        let caller = worker.with_incoming(caller, Arc::clone(&job.message));
        let work = async move {
            let result = worker.submit(caller, &job).await;
            worker.conclude(result).await
        };
        (opening, tokio::spawn(work.in_current_span()))
    }

    /// Goes on with a task that no replica attends to.
    pub(super) fn take_over(shared: &Arc<Shared>, place: Place, info: TaskInfo) {
        place.register();
        let mut worker = Self::new(shared, place, None);
        tokio::spawn(async move {
            let result = worker.continue_from(&info).await;
            if matches!(result, Err(Error::Store(_) | Error::Invalid(_))) {
                worker
                    .shared
                    .stop
                    .run_until_cancelled(tokio::time::sleep(REST_AFTER_FAILURE))
                    .await;
            }
            worker.conclude(result).await
        });
    }

    fn with_incoming(&self, caller: Caller, message: Arc<Message>) -> Caller {
        let live = Arc::clone(&self.place.live);
        caller.thread(&live.context_id).value(Incoming { message, live })
    }

    async fn continue_from(&mut self, info: &TaskInfo) -> Result<(), Error> {
        let view = View::read(&self.shared.threads, info, 0).await?.ok_or(Error::NotPending)?;
        let message = view.requests().next_back().ok_or(Error::NotPending)?.clone();
        let interrupted =
            if info.task.state == TaskState::Working { view.openings } else { Vec::new() };
        self.place.live.restore(view.task.artifacts, interrupted);
        let caller = (self.shared.prepare)(info.key.identity.clone().into());
        let caller = self.with_incoming(caller, Arc::new(message));
        self.play(Run::take_up(Arc::clone(&self.shared.agent), caller, info)).await
    }

    async fn submit(&mut self, caller: Caller, job: &Job) -> Result<(), Error> {
        let agent = Arc::clone(&self.shared.agent);
        let run = || {
            let submission = stored::pack(&job.message, job.owner.clone(), job.answers);
            Run::submit(Arc::clone(&agent), caller.clone(), submission)
        };
        match self.play(if job.is_unique { run().assume_new_task() } else { run() }).await {
            // Boxed, to keep this rare path out of the size of every task's future.
            Err(Error::Busy) => Box::pin(self.wait_in_line(run(), &caller, job)).await,
            result => result,
        }
    }

    async fn wait_in_line(&mut self, run: Run, caller: &Caller, job: &Job) -> Result<(), Error> {
        let (agent, stop) = (Arc::clone(&self.shared.agent), self.shared.stop.clone());
        let enqueued = stop.run_until_cancelled(run.store(self.shared.threads.store()).enqueue());
        enqueued.await.ok_or(Error::Suspended)??;
        let (info, view) = self.shared.read(&self.place.live.id).await?.ok_or(Error::NotPending)?;
        let is_ours =
            view.requests().next_back().is_some_and(|it| it.message_id == job.message.message_id);
        if !is_ours || info.task.state != TaskState::Submitted {
            return Err(Error::NotPending);
        }
        self.place.register();
        self.open(Opening::Enqueued);
        let mut backoff = Backoff::default();
        loop {
            let ahead = match self.task_ahead(&info).await? {
                None => {
                    match self.play(Run::take_up(Arc::clone(&agent), caller.clone(), &info)).await {
                        Err(Error::Busy) => None,
                        result => return result,
                    }
                }
                Some(ahead) => self.shared.runs.find(&ahead),
            };
            tokio::select! {
                () = backoff.pause(ahead) => {}
                () = self.place.live.cancel.cancelled() => return Err(Error::Cancelled),
                () = stop.cancelled() => return Err(Error::Suspended),
            }
        }
    }

    /// The id of the task just before this one in its conversation's line, if it is not at the front.
    async fn task_ahead(&self, ours: &TaskInfo) -> Result<Option<String>, Error> {
        let mut line = self.shared.threads.tasks(&TaskListing::Active(ours.key.clone())).await?;
        line.sort_unstable_by_key(|info| info.task.place_in_line());
        // If it has changed, it was cancelled or another replica has taken it up.
        let place = line.iter().position(|info| info == ours).ok_or(Error::NotPending)?;
        Ok(place.checked_sub(1).map(|ahead| line.swap_remove(ahead).task.id))
    }

    async fn play(&mut self, run: Run) -> Result<(), Error> {
        let (shared, live) = (&self.shared, &self.place.live);
        let mut run =
            run.store(shared.threads.store()).outputs(&live.outputs).cancel_on(&live.cancel);
        if shared.is_durable {
            run = run.suspend_on(&shared.stop);
        }
        if let Some(seconds) = shared.settings.lease_secs {
            run = run.lease(Duration::from_secs_f64(seconds));
        }
        let (mut events, mut has_started) = (run.stream(), false);
        loop {
            let event = match self.flush_at {
                None => events.next().await,
                Some(at) => match timeout_at(at, events.next()).await {
                    Ok(event) => event,
                    Err(_) => {
                        self.flush();
                        continue;
                    }
                },
            };
            match event {
                Some(Event { kind: EventKind::Started, .. }) if !has_started => {
                    has_started = true;
                    self.place.register();
                    let is_direct = self.place.live.is_direct.load(Ordering::Relaxed);
                    self.place.live.announce_start();
                    self.open(Opening::Started { is_direct });
                }
                Some(event) => self.note(event),
                None => return events.finish().await.map(drop).map_err(|failure| failure.error),
            }
        }
    }

    /// The caller sees the top agent's words, and nothing of its tools or delegates.
    fn note(&mut self, event: Event) {
        match event.kind {
            _ if event.depth > 0 => {}
            EventKind::Text { text } => {
                self.draft.push_str(&text);
                self.flush_at.get_or_insert_with(|| Instant::now() + BURST);
            }
            // The end of an answer is read from the log, where it may have been changed.
            EventKind::Paused { .. } | EventKind::Failed { .. } => self.flush(),
            // What was said before these is not the answer, which will replace it.
            EventKind::ToolCall { .. } | EventKind::Retry { .. } | EventKind::Handoff { .. } => {
                self.flush();
                self.has_shown = false;
            }
            _ => {}
        }
    }

    fn flush(&mut self) {
        self.flush_at = None;
        if !self.draft.is_empty() {
            let artifact = Artifact::new(ANSWER, [Part::text(std::mem::take(&mut self.draft))]);
            let append = std::mem::replace(&mut self.has_shown, true);
            self.place.live.write(Chunk { artifact, append, last: false }, false);
        }
    }

    fn open(&mut self, opening: Opening) {
        if let Some(opened) = self.opened.take() {
            // The caller may have gone.
            let _ = opened.send(opening);
        }
    }

    async fn conclude(mut self, result: Result<(), Error>) -> Option<View> {
        let (shared, id) = (Arc::clone(&self.shared), self.place.live.id.clone());
        let was_overtaken = result.as_ref().is_err_and(Error::is_conflict);
        let error = result.err();
        if let Some(error) = error.as_ref().filter(|error| is_fault(error)) {
            tracing::error!(task = id, error = error_chain(error), "a task failed");
        }
        let mut found = shared.read(&id).await.ok().flatten();
        let is_lost = !shared.is_durable && shared.stop.is_cancelled();
        if let Some((info, _)) =
            found.as_ref().filter(|(info, _)| is_lost && info.task.state.is_active())
        {
            Box::pin(shared.threads.cancel_task(info)).await.ok()?;
            found = shared.read(&id).await.ok().flatten();
        }
        // The request that cancels a task reports it.
        if let Some((info, view)) = &found
            && view.state().is_terminal()
            && !was_overtaken
            && (is_lost || view.state() != protocol::TaskState::Canceled)
        {
            shared.report(info, view);
        }
        self.open(Opening::Ended(error));
        found.map(|(_, view)| view)
    }
}

/// Whether the operator should hear of it. The caller is told the reason for the others.
fn is_fault(error: &Error) -> bool {
    match error {
        Error::Agent { source, .. } => !source.is::<super::Rejected>(),
        Error::Cancelled | Error::Suspended | Error::Blocked(_) | Error::Budget(_) => false,
        other => !other.is_conflict(),
    }
}
