//! Following a task until it ends or pauses, through whatever happens to the connection.

use std::mem;
use std::time::Duration;

use agent_core::Redactor;
use agent_core::http::{ErrorKind, Retry, Retryable};
use futures_util::{FutureExt, Stream};
use tokio::time::{Instant, sleep};

use super::calls::{Calls, Opened};
use super::dialects::{is_in_pieces, may_lack_pieces};
use super::masking::Mask;
use super::reading::{Reading, until};
use super::tracker::{Tracker, Verdict};
use crate::Error;
use crate::protocol::{ErrorCode, Message, Reply, Task, Update};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For reading a task, which changes nothing.
const RETRY: Retry = Retry::new(5).backoff(Duration::from_millis(250), Duration::from_secs(4));
/// A crashed agent drops its stream and leaves the task working for ever. It gets this many request timeouts to show life.
const TIMEOUTS_AFTER_DROP: u32 = 4;
/// A stream that lasted this long had something running behind it.
const HELD: Duration = Duration::from_secs(1);

/// The updates of one task, until it ends or waits for its caller.
///
/// When the stream drops or falls silent, this subscribes again or polls. It never sends the message again, and it ends
/// without an error only once the agent has said where the task stands. Dropping it leaves the task running.
#[derive(Debug)]
#[must_use = "the task is followed only while this is read"]
pub struct Updates {
    calls: Calls,
    tracker: Tracker,
    next: Step,
    may_subscribe: bool,
    /// Whether the last stream that said anything was ended by the other side.
    was_dropped: bool,
    /// When the task last changed, or a stream of it last held.
    alive_at: Instant,
    pause: Duration,
    deadline: Option<Instant>,
}

#[derive(Debug)]
enum Step {
    Take(Box<Update>),
    Read(Reading),
    Subscribe,
    Poll,
    Done,
    Failed,
}

impl Updates {
    pub(super) fn new(calls: Calls) -> Self {
        let now = Instant::now();
        Self {
            tracker: Tracker::new(calls.connection.max_result_bytes),
            next: Step::Poll,
            may_subscribe: calls.connection.offered.card.streaming,
            was_dropped: false,
            alive_at: now,
            pause: FIRST_PAUSE,
            deadline: calls.task_timeout.and_then(|limit| now.checked_add(limit)),
            calls,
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
        let opened = self.calls.send(message, self.may_subscribe).await;
        self.next = Step::new(opened.map_err(|error| error.of_message(message))?, false);
        Ok(())
    }

    /// Follows a task that has begun. A question that `is_answered` is given time to make way for what follows.
    pub(super) async fn of_task(
        calls: Calls,
        id: &str,
        is_answered: impl FnOnce(&Task) -> bool,
    ) -> Result<Self, Error> {
        let mut updates = Self::new(calls);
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
        answer.mask(&self.calls.redactor);
        answer
    }

    pub(super) fn redactor(&self) -> &Redactor {
        &self.calls.redactor
    }

    /// The task as it stands, once the agent has named one.
    pub fn task(&self) -> Option<&Task> {
        self.tracker.task()
    }

    /// The next update, or `None` once the task has ended or paused.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        let result = match self.deadline.filter(|_| !matches!(self.next, Step::Done)) {
            // A timeout alone does not fire while an event is always ready, as it is for a slow reader.
            Some(deadline) if Instant::now() >= deadline => None,
            deadline => until(deadline, self.advance()).await,
        };
        result.unwrap_or_else(|| Err(self.late())).map_err(|error| self.fail(error))
    }

    /// Waits for the task to end or pause, and returns it whole.
    pub async fn finish(mut self) -> Result<Reply, Error> {
        if let Step::Take(update) = &mut self.next
            && let Update::Task(task) = &mut **update
            && task.status.state.is_terminal()
            && !may_lack_pieces(task)
            && !is_in_pieces(task)
        {
            self.tracker.take_in_last(mem::take(task)).map_err(|error| self.fail(error))?;
            return Ok(self.tracker.into_reply());
        }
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
            Reply::Task(task) => task.mask(&self.calls.redactor),
            Reply::Message(message) => message.mask(&self.calls.redactor),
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
        Error::Timeout(self.calls.connection.task_timeout)
    }

    fn fail(&mut self, error: Error) -> Error {
        self.next = Step::Failed;
        match self.task() {
            Some(task) => error.of_task(&task.id),
            None => error,
        }
    }

    async fn advance(&mut self) -> Result<Option<Update>, Error> {
        loop {
            let first_event_by = self.stalls_at();
            // More of a direct answer may follow, so its stream is read until it closes or falls silent.
            let next_piece_by = self
                .tracker
                .direct_answer()
                .map(|_| Instant::now() + self.calls.connection.timeout);
            let update = match &mut self.next {
                Step::Done => return Ok(None),
                Step::Failed => {
                    return Err(self.calls.invalid("the updates have already ended in an error"));
                }
                Step::Take(_) => self.take(),
                Step::Read(reading) => {
                    match until(next_piece_by, reading.next(&self.calls, first_event_by))
                        .await
                        .flatten()
                    {
                        Some(Ok(update)) => update,
                        ending => self.recover(ending.and_then(Result::err)).map(|()| None)?,
                    }
                }
                // Boxed, to keep these rare paths out of the size of every call's future.
                Step::Subscribe => Box::pin(self.subscribe()).map(|()| None).await,
                Step::Poll => Box::pin(self.poll()).await?,
            };
            let update = match update {
                Some(Update::Task(task)) if may_lack_pieces(&task) => {
                    let id = task.id.clone();
                    Update::Task(
                        Box::pin(self.with_all_pieces(task))
                            .await
                            .map_err(|error| error.of_task(&id))?,
                    )
                }
                Some(update) => update,
                None => continue,
            };
            match self.tracker.take_in(&update)? {
                Verdict::Skip => {}
                Verdict::Fetch => self.leave_stream(Step::Poll),
                Verdict::Show => return Ok(Some(update)),
                Verdict::Last => {
                    self.leave_stream(Step::Done);
                    return Ok(Some(update));
                }
            }
        }
    }

    fn take(&mut self) -> Option<Update> {
        let then =
            if self.may_subscribe && self.task().is_none() { Step::Subscribe } else { Step::Poll };
        let Step::Take(update) = mem::replace(&mut self.next, then) else { return None };
        if matches!(*update, Update::Message(_)) && !self.tracker.has_heard_anything() {
            self.next = Step::Done;
        }
        Some(*update)
    }

    /// Chooses how to go on after a stream that closed, or broke with `error`, before its task came to rest.
    fn recover(&mut self, error: Option<Error>) -> Result<(), Error> {
        let Step::Read(reading) = mem::replace(&mut self.next, Step::Poll) else {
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
                return Err(self
                    .calls
                    .invalid("the stream of a message to an ended task was empty"));
            }
            Some(Error::Rpc(error)) if reading.is_subscription => {
                self.note_refusal(Some(error.code));
                false
            }
            Some(error @ Error::Http(_)) if self.task().is_some() => is_silence(&error),
            Some(error) => return Err(error),
            None if self.task().is_some() => false,
            None => {
                return Err(self.calls.invalid(
                    "the stream ended before it named a task; the message was not sent again",
                ));
            }
        };
        if let Some(first_event_at) = reading.first_event_at {
            self.was_dropped = !fell_silent;
            if first_event_at.elapsed() >= HELD {
                self.alive_at = Instant::now();
            }
        }
        self.tracker.mark_gap();
        // Subscribing to a paused task may stay silent, where a poll settles the matter at once.
        if !reading.is_subscription && !self.tracker.is_paused() {
            self.next = Step::Subscribe;
        }
        Ok(())
    }

    async fn subscribe(&mut self) {
        self.tracker.mark_gap();
        self.next = match self.calls.subscribe(&self.task_id()).await {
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
            if self.alive_at.elapsed() > self.calls.connection.timeout {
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
        Ok((has_changed || state.is_at_rest()).then_some(Update::Task(task)))
    }

    /// When a task whose stream was dropped is given up, unless it shows life. Without subscriptions it has no way to.
    fn stalls_at(&self) -> Option<Instant> {
        let patience = (self.was_dropped && self.may_subscribe)
            .then(|| self.calls.connection.timeout.saturating_mul(TIMEOUTS_AFTER_DROP));
        self.alive_at.checked_add(patience?)
    }

    /// Reads the whole history only if its last two messages show that the answer came in pieces.
    async fn with_all_pieces(&mut self, task: Task) -> Result<Task, Error> {
        match self.fetch(&task.id, Some(2)).await {
            Ok(longer) if is_in_pieces(&longer) => self.fetch(&task.id, None).await,
            Err(error) if error.is_transient() || is_in_pieces(&task) => Err(error),
            _ => Ok(task),
        }
    }

    async fn fetch(&mut self, id: &str, history_length: Option<usize>) -> Result<Task, Error> {
        let mut retried = 0;
        loop {
            match self.calls.get(id, history_length).await {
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
        if let Step::Read(reading) = mem::replace(&mut self.next, then) {
            reading.close();
        }
    }
}

impl Step {
    fn new(opened: Opened, is_subscription: bool) -> Self {
        match opened {
            Opened::Stream(events) => Self::Read(Reading::new(events, is_subscription)),
            Opened::Single(update) => Self::Take(update),
        }
    }
}
