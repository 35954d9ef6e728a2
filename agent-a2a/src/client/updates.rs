//! Following a task until it ends or pauses, through whatever happens to the connection.

use std::mem;
use std::time::Duration;

use agent_core::http::{ErrorKind, Retry, Retryable};
use agent_core::secret::Redactor;
use futures_util::{FutureExt, Stream};
use tokio::time::{Instant, sleep};

use super::accumulator::check_size;
use super::dialects::{is_in_pieces, may_lack_pieces};
use super::event_stream::EventStream;
use super::hold_back::HoldBack;
use super::masking::Mask;
use super::session::{CallResult, Session};
use super::tracker::{Action, Tracker};
use super::until;
use crate::Error;
use crate::protocol::{ErrorCode, Message, Reply, Task, Update};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Only reading a task is retried, since that changes nothing.
const RETRY: Retry = Retry::new(5).backoff(Duration::from_millis(250), Duration::from_secs(4));
/// A crashed agent drops its stream and leaves the task working for ever. It gets this many request timeouts to make progress.
const TIMEOUTS_AFTER_DROP: u32 = 4;
/// A stream that lasted this long had something running behind it.
const STABLE_STREAM: Duration = Duration::from_secs(1);

/// The updates of one task, until it ends or waits for its caller.
///
/// When the stream drops or falls silent, this subscribes again or polls. It never sends the message again, and it ends
/// without an error only once the agent has said where the task stands. Dropping it leaves the task running.
#[derive(Debug)]
#[must_use = "the task is followed only while this is read"]
pub struct Updates {
    session: Session,
    tracker: Tracker,
    held: HoldBack,
    /// Given once the updates that were held have been.
    error: Option<Box<Error>>,
    next: Step,
    may_subscribe: bool,
    /// Whether the server closed the last stream that carried an event.
    was_dropped: bool,
    /// When the task last changed, or one of its streams last stayed open.
    alive_at: Instant,
    pause: Duration,
    deadline: Option<Instant>,
}

#[derive(Debug)]
enum Step {
    Take(Box<Update>),
    Read(EventStream),
    Subscribe,
    Poll,
    Done,
    Failed,
}

impl Updates {
    pub(super) fn new(session: Session) -> Self {
        Self::since(session, Instant::now())
    }

    fn since(session: Session, now: Instant) -> Self {
        Self {
            tracker: Tracker::new(session.connection.max_result_bytes),
            held: HoldBack::default(),
            error: None,
            next: Step::Poll,
            may_subscribe: session.connection.offered.card.streaming,
            was_dropped: false,
            alive_at: now,
            pause: FIRST_PAUSE,
            deadline: session.task_timeout.and_then(|limit| now.checked_add(limit)),
            session,
        }
    }

    /// Reads the task that the message answers, since a stream does not repeat what came before its question.
    pub(super) async fn prepare(&mut self, message: &Message) -> Result<(), Error> {
        let Some(id) = &message.task_id else { return Ok(()) };
        let prepared = match Box::pin(self.fetch(id, Some(1))).await {
            Err(error) if error.is_transient() || matches!(error, Error::TooLarge { .. }) => {
                Err(error)
            }
            task => self.tracker.answering(id, task.ok()),
        };
        prepared.map_err(|error| error.of_task(id))
    }

    pub(super) async fn send(&mut self, message: &Message) -> Result<(), Error> {
        let opened = self.session.send(message, self.may_subscribe).await;
        self.next = Step::new(opened.map_err(|error| error.of_message(message))?, false);
        Ok(())
    }

    /// Sends a message and waits for its result. A task that comes back finished needs no following.
    pub(super) async fn call(mut session: Session, message: &Message) -> Result<Reply, Error> {
        let (sent_at, streams) = (Instant::now(), session.connection.offered.card.streaming);
        let result = match session.send(message, streams).await? {
            CallResult::Single(update) => match *update {
                Update::Task(task)
                    if task.status.state.is_terminal()
                        && !may_lack_pieces(&task)
                        && !is_in_pieces(&task) =>
                {
                    check_size(&task, session.connection.max_result_bytes)
                        .map_err(|error| error.of_task(&task.id))?;
                    return Ok(Reply::Task(task));
                }
                other => CallResult::Single(other.into()),
            },
            stream => stream,
        };
        Box::pin(Self { next: Step::new(result, false), ..Self::since(session, sent_at) }.finish())
            .await
    }

    /// Follows a task that has begun. If it still shows a question that `is_answered`, it gets time to move on.
    pub(super) async fn of_task(
        session: Session,
        id: &str,
        is_answered: impl FnOnce(&Task) -> bool,
    ) -> Result<Self, Error> {
        let mut updates = Self::new(session);
        let task = updates.fetch(id, Some(1)).await?;
        if is_answered(&task) {
            updates.tracker.answering(id, Some(task))?;
        } else {
            updates.next = Step::Take(Box::new(Update::Task(task)));
        }
        Ok(updates)
    }

    /// The answer of an agent that began no task.
    pub(super) fn direct_answer(&self) -> Option<Message> {
        let mut answer = self.tracker.direct_answer().cloned();
        answer.mask(&self.session.redactor);
        answer
    }

    pub(super) fn redactor(&self) -> &Redactor {
        &self.session.redactor
    }

    /// The task as it stands, once the agent has named one.
    pub fn task(&self) -> Option<&Task> {
        self.tracker.task()
    }

    /// The next update, or `None` once the task has ended or paused.
    ///
    /// An update that ends as one of our credentials begins waits for the text that follows,
    /// so that the credential can be masked.
    ///
    /// # Errors
    ///
    /// Fails if the task cannot be followed any further, takes longer than `task_timeout_secs`, or gives too
    /// large a result. The task may still be running, and [`Error::task_id`] names it.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        if self.session.redactor.is_empty() {
            return self.receive().await;
        }
        while self.error.is_none() {
            if let Some(update) = self.held.pop() {
                return Ok(Some(update));
            }
            match self.receive().await {
                Ok(Some(update)) => {
                    if self.held.push(update, &self.session.redactor) {
                        self.tracker.mask(&self.session.redactor);
                    }
                }
                Ok(None) => break,
                Err(error) => self.error = Some(error.into()),
            }
        }
        match self.held.flush() {
            None => self.error.take().map_or(Ok(None), |error| Err(*error)),
            update => Ok(update),
        }
    }

    /// The next update as it comes, for a reader that holds back text itself.
    pub(super) async fn receive(&mut self) -> Result<Option<Update>, Error> {
        let result = match self.deadline.filter(|_| !matches!(self.next, Step::Done)) {
            // A timeout alone does not fire while an event is always ready, as it is for a slow reader.
            Some(deadline) if Instant::now() >= deadline => None,
            deadline => until(deadline, self.advance()).await,
        };
        let result = result.unwrap_or_else(|| Err(self.late()));
        Ok(result.map_err(|error| self.fail(error))?.map(|update| *update))
    }

    /// Waits for the task to end or pause, and returns it whole. It fails as [`next`](Self::next) does.
    pub async fn finish(mut self) -> Result<Reply, Error> {
        let (deadline, late) = (self.deadline, self.late());
        let following = async {
            while self.advance().await?.is_some() {}
            Ok(())
        };
        let followed = until(deadline, following).await.unwrap_or(Err(late));
        followed.map_err(|error| self.fail(error))?;
        let mut reply = self.tracker.into_reply();
        // A secret may have come in two chunks.
        match &mut reply {
            Reply::Task(task) => task.mask(&self.session.redactor),
            Reply::Message(message) => message.mask(&self.session.redactor),
        }
        Ok(reply)
    }

    /// The same updates as a [`Stream`], which ends after its first error.
    pub fn into_stream(self) -> impl Stream<Item = Result<Update, Error>> + Send + 'static {
        futures_util::stream::try_unfold(self, |mut updates| async {
            Ok(updates.next().await?.map(|update| (update, updates)))
        })
    }

    fn late(&self) -> Error {
        Error::Timeout(self.session.connection.task_timeout)
    }

    fn fail(&mut self, error: Error) -> Error {
        self.next = Step::Failed;
        match self.task() {
            Some(task) => error.of_task(&task.id),
            None => error,
        }
    }

    async fn advance(&mut self) -> Result<Option<Box<Update>>, Error> {
        loop {
            let first_event_by = self.stalls_at();
            // More of a direct answer may follow, so its stream is read until it closes or falls silent.
            let timeout = self.session.connection.timeout;
            let next_piece_by = self.tracker.direct_answer().map(|_| Instant::now() + timeout);
            let update = match &mut self.next {
                Step::Done => return Ok(None),
                Step::Failed => {
                    return Err(self.session.invalid("the updates have already ended in an error"));
                }
                Step::Take(_) => self.take(),
                Step::Read(stream) => {
                    let first_event_by = first_event_by.filter(|_| stream.first_event_at.is_none());
                    match stream.next(&self.session, next_piece_by.or(first_event_by)).await {
                        Some(Ok(update)) => update,
                        ending => self.recover(ending.and_then(Result::err)).map(|()| None)?,
                    }
                }
                // Boxed, to keep these rare paths out of the size of every call's future.
                Step::Subscribe => Box::pin(self.subscribe()).map(|()| None).await,
                Step::Poll => Box::pin(self.poll()).await?.map(Box::new),
            };
            let Some(mut update) = update else { continue };
            if let Update::Task(task) = &mut *update
                && may_lack_pieces(task)
            {
                Box::pin(self.add_missing_pieces(task))
                    .await
                    .map_err(|error| error.of_task(&task.id))?;
            }
            match self.tracker.apply(&update)? {
                Action::Skip => {}
                Action::Fetch => self.leave_stream(Step::Poll),
                Action::Show => return Ok(Some(update)),
                Action::Last => {
                    self.leave_stream(Step::Done);
                    return Ok(Some(update));
                }
            }
        }
    }

    fn take(&mut self) -> Option<Box<Update>> {
        let then =
            if self.may_subscribe && self.task().is_none() { Step::Subscribe } else { Step::Poll };
        let Step::Take(update) = mem::replace(&mut self.next, then) else { return None };
        if matches!(*update, Update::Message(_)) && !self.tracker.has_seen_update() {
            self.next = Step::Done;
        }
        Some(update)
    }

    /// Chooses how to go on after a stream that closed, or broke with `error`, before its task ended or paused.
    fn recover(&mut self, error: Option<Error>) -> Result<(), Error> {
        let Step::Read(stream) = mem::replace(&mut self.next, Step::Poll) else {
            return Ok(());
        };
        let is_silence = |error: &Error| matches!(error, Error::Http(it) if matches!(it.kind(), ErrorKind::Timeout(_)));
        if self.tracker.direct_answer().is_some() {
            self.next = Step::Done;
            return error.filter(|error| !is_silence(error)).map_or(Ok(()), Err);
        }
        let has_ended = self.task().is_some_and(|task| task.status.state.is_terminal());
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        let fell_silent = match error {
            Some(error) if is_late && is_silence(&error) => return Err(self.late()),
            // It had ended before the message was sent, so its result is no answer to that.
            None | Some(Error::Http(_)) if has_ended => {
                let fault = "the stream of a message to an ended task was empty";
                return Err(self.session.invalid(fault));
            }
            Some(Error::Rpc(error)) if stream.is_subscription => {
                self.note_refusal(Some(error.code));
                false
            }
            Some(error @ Error::Http(_)) if self.task().is_some() => is_silence(&error),
            Some(error) => return Err(error),
            None if self.task().is_some() => false,
            None => {
                let fault =
                    "the stream ended before it named a task; the message was not sent again";
                return Err(self.session.invalid(fault));
            }
        };
        if let Some(first_event_at) = stream.first_event_at {
            self.was_dropped = !fell_silent;
            if first_event_at.elapsed() >= STABLE_STREAM {
                self.alive_at = Instant::now();
            }
        }
        self.tracker.mark_gap();
        // Subscribing to a paused task may stay silent, where a poll settles the matter at once.
        if !stream.is_subscription && !self.tracker.is_paused() {
            self.next = Step::Subscribe;
        }
        Ok(())
    }

    async fn subscribe(&mut self) {
        self.tracker.mark_gap();
        self.next = match self.session.subscribe(&self.task_id()).await {
            Ok(opened) => Step::new(opened, true),
            Err(error) => {
                self.note_refusal(error.code());
                Step::Poll
            }
        };
    }

    /// No refusal is final, not even "not found": reading the task comes next, and decides.
    fn note_refusal(&mut self, code: Option<ErrorCode>) {
        self.may_subscribe =
            !matches!(code, Some(ErrorCode::UNSUPPORTED_OPERATION | ErrorCode::METHOD_NOT_FOUND));
    }

    async fn poll(&mut self) -> Result<Option<Update>, Error> {
        sleep(self.pause).await;
        self.pause = (self.pause * 3 / 2).min(LONGEST_PAUSE);
        let task = self.fetch(&self.task_id(), Some(1)).await?;
        let (state, has_changed) = (task.status.state, self.tracker.differs_from(&task));
        if state.is_paused() {
            if self.alive_at.elapsed() > self.session.connection.timeout {
                self.tracker.accept_any_pause();
            }
        } else if has_changed {
            self.alive_at = Instant::now();
        } else if let Some(limit) =
            self.stalls_at().filter(|limit| *limit <= Instant::now() && !state.is_terminal())
        {
            return Err(Error::Stalled(limit - self.alive_at));
        }
        if self.may_subscribe && !state.is_paused() {
            self.next = Step::Subscribe;
        }
        Ok((has_changed || state.has_stopped()).then_some(Update::Task(task)))
    }

    /// When to give up on a task that has made no progress since its stream was dropped. A task that is only polled is never given up.
    fn stalls_at(&self) -> Option<Instant> {
        let patience = (self.was_dropped && self.may_subscribe)
            .then(|| self.session.connection.timeout.saturating_mul(TIMEOUTS_AFTER_DROP));
        self.alive_at.checked_add(patience?)
    }

    /// Reads the whole history only if its last two messages show that the answer came in pieces.
    async fn add_missing_pieces(&mut self, task: &mut Task) -> Result<(), Error> {
        match self.fetch(&task.id, Some(2)).await {
            Ok(longer) if is_in_pieces(&longer) => *task = self.fetch(&task.id, None).await?,
            Err(error) if error.is_transient() || is_in_pieces(task) => return Err(error),
            _ => {}
        }
        Ok(())
    }

    async fn fetch(&mut self, id: &str, history_length: Option<usize>) -> Result<Task, Error> {
        let mut retried = 0;
        loop {
            match self.session.get(id, history_length).await {
                Ok(task) => return Ok(task),
                Err(error) => sleep(RETRY.wait_after(&error, retried).ok_or(error)?).await,
            }
            retried += 1;
        }
    }

    fn task_id(&self) -> String {
        self.task().map(|task| task.id.clone()).unwrap_or_default()
    }

    fn leave_stream(&mut self, then: Step) {
        if let Step::Read(stream) = mem::replace(&mut self.next, then) {
            stream.close();
        }
    }
}

impl Step {
    fn new(opened: CallResult, is_subscription: bool) -> Self {
        match opened {
            CallResult::Stream(events) => Self::Read(EventStream::new(events, is_subscription)),
            CallResult::Single(update) => Self::Take(update),
        }
    }
}
