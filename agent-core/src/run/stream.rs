//! A run seen as its events.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};

use crate::sync::lock;
use crate::{Event, EventKind, Outcome, Run, RunError};

/// A run's events, from every depth. It is `Send + 'static`, so a web handler can return it.
///
/// The run makes progress only while the stream is polled. Dropping the stream cancels the run.
#[must_use = "a stream does nothing unless it is polled"]
pub struct RunStream {
    queue: Arc<Mutex<Queue>>,
    state: State,
}

enum State {
    Running(BoxFuture<'static, Result<Outcome, RunError>>),
    Ended(Box<Result<Outcome, RunError>>),
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    /// Set while the reader waits, so that an event from a tool's spawned task can wake it.
    reader: Option<Waker>,
}

/// The run's end of the queue.
pub(super) struct EventSender(Arc<Mutex<Queue>>);

impl EventSender {
    pub(super) fn send(&self, event: Event) {
        let mut queue = lock(&self.0);
        queue.events.push_back(event);
        if let Some(reader) = queue.reader.take() {
            reader.wake();
        }
    }
}

impl RunStream {
    pub(super) fn new(mut run: Run) -> Self {
        let queue = Arc::<Mutex<Queue>>::default();
        run.options.stream = Some(EventSender(Arc::clone(&queue)));
        Self { queue, state: State::Running(run.into_future()) }
    }

    pub(super) async fn started(mut self) -> Result<Self, RunError> {
        let first = self.next().await;
        let refused = matches!(first, Some(Event { kind: EventKind::Failed { .. }, .. }));
        if let Some(event) = first {
            lock(&self.queue).events.push_front(event);
        }
        match self.state {
            State::Ended(result) if refused => {
                (*result).map(|outcome| Self { state: State::Ended(Box::new(Ok(outcome))), ..self })
            }
            _ => Ok(self),
        }
    }

    /// The next event, or `None` once the run has ended.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Drives the run to its end, discarding any remaining events, and returns its outcome.
    ///
    /// # Errors
    ///
    /// Returns the same error that awaiting the run would have.
    pub async fn finish(mut self) -> Result<Outcome, RunError> {
        while self.next().await.is_some() {}
        match self.state {
            State::Running(run) => run.await,
            State::Ended(result) => *result,
        }
    }
}

impl Stream for RunStream {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Event>> {
        {
            let mut queue = lock(&self.queue);
            queue.reader = None;
            if let Some(event) = queue.events.pop_front() {
                return Poll::Ready(Some(event));
            }
        }
        let State::Running(run) = &mut self.state else {
            return Poll::Ready(None);
        };
        if let Poll::Ready(result) = run.poll_unpin(task) {
            self.state = State::Ended(Box::new(result));
        }
        let mut queue = lock(&self.queue);
        match (queue.events.pop_front(), &self.state) {
            (None, State::Running(_)) => {
                queue.reader = Some(task.waker().clone());
                Poll::Pending
            }
            (event, _) => Poll::Ready(event),
        }
    }
}

impl fmt::Debug for RunStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunStream").finish_non_exhaustive()
    }
}
