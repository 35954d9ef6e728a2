//! Following a task until it ends or pauses, through whatever happens to the connection.

use std::sync::Arc;
use std::time::Duration;

use agent_core::Redactor;
use agent_core::http::{ErrorKind, Events, Retry};
use futures_util::{FutureExt, Stream};
use tokio::time::{Instant, sleep};

use super::assembly::{Assembly, within};
use super::connection::{Calls, Connection, Opened};
use super::masking::Mask;
use crate::Error;
use crate::protocol::rpc::Method;
use crate::protocol::{ErrorCode, Message, Reply, Task, TaskStatus, Update};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For reading a task, which changes nothing.
const RETRY: Retry = Retry::new(5).backoff(Duration::from_millis(250), Duration::from_secs(4));
/// How long a finished stream is given to close, so that its connection can be used again.
const CLOSING: Duration = Duration::from_secs(1);

/// The updates of one task, until it ends or waits for its caller.
///
/// When the stream drops or falls silent, this subscribes again or polls. It never sends the message again, and it ends
/// without an error only once the agent has said where the task stands. Dropping it leaves the task running.
#[derive(Debug)]
#[must_use = "the task is followed only while this is read"]
pub struct Updates {
    calls: Calls,
    next: Step,
    assembly: Assembly,
    direct_answer: Option<Message>,
    /// The pause that the message answers. An agent may repeat it before going on, and that is no new question.
    answered: Answered,
    /// Whether events may have been missed, so that the result must be fetched whole.
    has_gap: bool,
    may_subscribe: bool,
    /// Whether the agent has said, in effect, that nothing is running this task.
    is_orphaned: bool,
    heard_anything: bool,
    changed_at: Instant,
    pause: Duration,
    deadline: Option<Instant>,
}

#[derive(Debug)]
enum Step {
    Take(Box<Update>),
    Read { events: Events, origin: Origin },
    Subscribe,
    Poll,
    Done,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Origin {
    Send,
    Subscription,
}

#[derive(Debug, PartialEq)]
enum Answered {
    Nothing,
    Unseen,
    Pause(Box<TaskStatus>),
}

impl Updates {
    fn new(connection: Arc<Connection>) -> Self {
        let now = Instant::now();
        Self {
            next: Step::Poll,
            assembly: Assembly::new(connection.max_result_bytes),
            direct_answer: None,
            answered: Answered::Nothing,
            has_gap: false,
            may_subscribe: connection.offered.card.streaming,
            is_orphaned: false,
            heard_anything: false,
            changed_at: now,
            pause: FIRST_PAUSE,
            deadline: now.checked_add(connection.task_timeout),
            calls: Calls::new(connection),
        }
    }

    pub(super) async fn of_message(
        connection: Arc<Connection>,
        message: &Message,
    ) -> Result<Self, Error> {
        let mut updates = Self::new(connection);
        if let Some(id) = &message.task_id {
            // A stream does not repeat what the task produced before its question.
            match updates.calls.task(Method::Get, id, Some(0)).await {
                Ok(task) => {
                    updates.answered = Answered::Pause(Box::new(task.status.clone()));
                    updates.assembly.replace(task)?;
                }
                Err(_) => {
                    (updates.answered, updates.assembly.task.id) = (Answered::Unseen, id.clone())
                }
            }
        }
        let method = if updates.may_subscribe {
            Method::Stream
        } else {
            Method::Send
        };
        updates.next = Step::from(updates.calls.send(method, message).await?, Origin::Send);
        Ok(updates)
    }

    pub(super) async fn of_task(connection: Arc<Connection>, id: &str) -> Result<Self, Error> {
        let mut updates = Self::new(connection);
        let task = updates.calls.task(Method::Get, id, Some(1)).await?;
        updates.next = Step::Take(Box::new(Update::Task(task)));
        Ok(updates)
    }

    /// For a run, which has a deadline of its own.
    pub(super) fn without_deadline(self) -> Self {
        Self {
            deadline: None,
            ..self
        }
    }

    pub(super) fn redactor(&self) -> &Redactor {
        &self.calls.redactor
    }

    /// The task as it stands, once the agent has named one.
    pub fn task(&self) -> Option<&Task> {
        Some(&self.assembly.task).filter(|task| !task.id.is_empty() && self.direct_answer.is_none())
    }

    /// The next update, or `None` once the task has ended or paused.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        let limit = self.calls.connection.task_timeout;
        let result = match self.deadline {
            Some(deadline) if Instant::now() >= deadline && !matches!(self.next, Step::Done) => {
                Err(Error::Timeout(limit))
            }
            Some(deadline) => tokio::time::timeout_at(deadline, self.advance())
                .await
                .unwrap_or(Err(Error::Timeout(limit))),
            None => self.advance().await,
        };
        result.map_err(|error| self.fail(error))
    }

    /// Waits for the task to end or pause, and returns it whole.
    pub async fn finish(mut self) -> Result<Reply, Error> {
        // A task that comes whole is the usual case without streaming, and needs no copy.
        if let Step::Take(update) = &mut self.next
            && let Update::Task(task) = &mut **update
            && task.status.state.is_terminal()
        {
            let task = std::mem::take(task);
            self.assembly
                .replace(task)
                .map_err(|error| self.fail(error))?;
            return Ok(Reply::Task(self.assembly.task));
        }
        while self.next().await?.is_some() {}
        // A secret may have come in two chunks.
        self.assembly.task.artifacts.mask(&self.calls.redactor);
        Ok(self
            .direct_answer
            .map_or(Reply::Task(self.assembly.task), Reply::Message))
    }

    /// The same updates as a [`Stream`], which ends after its first error.
    pub fn into_stream(self) -> impl Stream<Item = Result<Update, Error>> + Send + 'static {
        futures_util::stream::try_unfold(self, |mut updates| async {
            Ok(updates.next().await?.map(|update| (update, updates)))
        })
    }

    fn fail(&mut self, error: Error) -> Error {
        self.next = Step::Failed;
        match self.task() {
            Some(task) => Error::Interrupted {
                task_id: task.id.clone(),
                source: Box::new(error),
            },
            None => error,
        }
    }

    async fn advance(&mut self) -> Result<Option<Update>, Error> {
        loop {
            let update = match &mut self.next {
                Step::Done => return Ok(None),
                Step::Failed => {
                    return Err(self
                        .calls
                        .invalid("the updates have already ended in an error"));
                }
                Step::Take(_) => self.take(),
                Step::Read { events, origin } => {
                    let (event, origin) = (events.next().await, *origin);
                    let event =
                        event.map(|event| event.map_err(|error| self.calls.read_error(error)));
                    self.read(event.map(|event| self.calls.update(&event?.data)), origin)?
                }
                // Boxed, to keep these rare paths out of the size of every call's future.
                Step::Subscribe => Box::pin(self.subscribe()).await,
                Step::Poll => Box::pin(self.poll()).await?,
            };
            if let Some(update) = update
                && self.accept(&update)?
            {
                return Ok(Some(update));
            }
        }
    }

    fn take(&mut self) -> Option<Update> {
        let then = if self.may_subscribe && !self.heard_anything {
            Step::Subscribe
        } else {
            Step::Poll
        };
        match std::mem::replace(&mut self.next, then) {
            Step::Take(update) => Some(*update),
            _ => None,
        }
    }

    /// Handles a stream's next event, or its end.
    fn read(
        &mut self,
        event: Option<Result<Option<Update>, Error>>,
        origin: Origin,
    ) -> Result<Option<Update>, Error> {
        match (event, origin) {
            (Some(Ok(update)), _) => {
                self.is_orphaned = false;
                return Ok(update);
            }
            (Some(Err(Error::Rpc(error))), Origin::Subscription) => self.refused(error.code),
            (Some(Err(Error::Http(error))), _) if self.task().is_some() => {
                self.is_orphaned &= !matches!(error.kind(), ErrorKind::Timeout(_));
            }
            (Some(Err(error)), _) => return Err(error),
            (None, _) if self.task().is_none() => {
                return Err(self.calls.invalid(
                    "the stream ended before it named a task; the message was not sent again",
                ));
            }
            (None, _) => {}
        }
        self.has_gap = true;
        // Subscribing to a paused task may stay silent, where a poll settles the matter at once.
        let subscribes = origin == Origin::Send && !self.assembly.task.status.state.is_paused();
        self.next = if subscribes {
            Step::Subscribe
        } else {
            Step::Poll
        };
        Ok(None)
    }

    async fn subscribe(&mut self) -> Option<Update> {
        // Until an event comes, or the stream stays open in silence.
        (self.has_gap, self.is_orphaned) = (true, true);
        self.next = match self.calls.subscribe(&self.assembly.task.id).await {
            Ok(opened) => Step::from(opened, Origin::Subscription),
            Err(error) => {
                self.refused(error.code().unwrap_or(ErrorCode::INTERNAL_ERROR));
                Step::Poll
            }
        };
        None
    }

    /// "Not found" is believed only when reading the task agrees.
    fn refused(&mut self, code: ErrorCode) {
        self.is_orphaned = code == ErrorCode::TASK_NOT_FOUND;
        self.may_subscribe = !matches!(
            code,
            ErrorCode::UNSUPPORTED_OPERATION | ErrorCode::METHOD_NOT_FOUND
        );
    }

    async fn poll(&mut self) -> Result<Option<Update>, Error> {
        sleep(self.pause).await;
        self.pause = (self.pause * 3 / 2).min(LONGEST_PAUSE);
        let task = self.fetch().await?;
        let is_news =
            self.has_gap && task.status.state.is_at_rest() || self.assembly.differs_from(&task);
        let patience = self.calls.connection.timeout;
        let is_stalled = self.changed_at.elapsed() > patience;
        let asks_again = is_stalled && task.status.state.is_paused();
        if asks_again {
            self.answered = Answered::Nothing;
        } else if is_stalled && !is_news && self.is_orphaned {
            return Err(self.calls.invalid(format!(
                "the agent dropped the task's stream, and the task has not changed in {patience:?}"
            )));
        }
        if self.may_subscribe && !task.status.state.is_paused() {
            self.next = Step::Subscribe;
        }
        Ok((is_news || asks_again).then_some(Update::Task(task)))
    }

    async fn fetch(&mut self) -> Result<Task, Error> {
        let mut retried = 0;
        loop {
            match self
                .calls
                .task(Method::Get, &self.assembly.task.id, Some(1))
                .await
            {
                Ok(task) => return Ok(task),
                Err(error) => sleep(RETRY.wait_after(&error, retried).ok_or(error)?).await,
            }
            retried += 1;
        }
    }

    /// Takes in an update, and says whether the caller should see it.
    fn accept(&mut self, update: &Update) -> Result<bool, Error> {
        let is_first = !std::mem::replace(&mut self.heard_anything, true);
        match update {
            Update::Message(message) if is_first => {
                within(message.size(), self.calls.connection.max_result_bytes)?;
                self.direct_answer = Some(message.clone());
                self.end(Step::Done);
                return Ok(true);
            }
            Update::Task(task) if self.repeats_question(&task.status) => return Ok(false),
            Update::Task(task) => {
                if self.assembly.differs_from(task) {
                    self.changed_at = Instant::now();
                }
                if std::mem::take(&mut self.has_gap) {
                    self.assembly.task.artifacts.clear();
                }
                self.answered = Answered::Nothing;
            }
            Update::Status(_) => {
                (self.answered, self.changed_at) = (Answered::Nothing, Instant::now())
            }
            Update::Message(_) | Update::Artifact(_) => self.changed_at = Instant::now(),
        }
        if !self.has_gap {
            self.assembly.apply(update)?;
        }
        if self.task().is_none() {
            return Err(self.calls.invalid("it names no task"));
        }
        let status = match update {
            Update::Task(task) => &task.status,
            Update::Status(update) => &update.status,
            Update::Message(_) | Update::Artifact(_) => return Ok(!self.has_gap),
        };
        if !status.state.is_at_rest() {
            return Ok(true);
        }
        self.end(if self.has_gap { Step::Poll } else { Step::Done });
        Ok(!self.has_gap)
    }

    fn repeats_question(&mut self, status: &TaskStatus) -> bool {
        if self.answered == Answered::Unseen && status.state.is_paused() {
            self.answered = Answered::Pause(Box::new(status.clone()));
            self.assembly.task.status = status.clone();
        }
        status.state.is_paused()
            && matches!(&self.answered, Answered::Pause(answered) if **answered == *status)
    }

    fn end(&mut self, then: Step) {
        if let Step::Read { mut events, .. } = std::mem::replace(&mut self.next, then)
            && events.next().now_or_never().is_none()
        {
            tokio::spawn(async move { tokio::time::timeout(CLOSING, events.next()).await });
        }
    }
}

impl Step {
    fn from(opened: Opened, origin: Origin) -> Self {
        match opened {
            Opened::Stream(events) => Self::Read { events, origin },
            Opened::Single(update) => Self::Take(update),
        }
    }
}
