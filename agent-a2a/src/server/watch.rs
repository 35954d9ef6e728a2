//! A task's updates as they happen: from its run if that is in this process, and else from the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agent_core::{ThreadError, error_chain};
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::broadcast::error::RecvError;

use super::Shared;
use super::live::{LiveTask, Receiver};
use super::view::{ANSWER, Chunk, TaskView};
use crate::protocol::{Artifact, Part, TaskState, Update};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// The growing pauses between polls of the store.
#[derive(Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    /// Waits before the next poll. If the awaited run is in this process, its end cuts the wait short.
    pub(super) async fn pause(&mut self, run: Option<Arc<LiveTask>>) {
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        match run {
            Some(run) => _ = tokio::time::timeout(LONGEST_PAUSE, run.done.cancelled()).await,
            None => tokio::time::sleep(self.0).await,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StopAt {
    /// The task ends or pauses.
    Pause,
    End,
}

pub(super) struct Watcher {
    shared: Arc<Shared>,
    until: StopAt,
    pub(super) view: TaskView,
    run: Option<(Arc<LiveTask>, Receiver)>,
    /// The artifacts that a run has shown, until the log tells how it ended.
    shown: Option<Vec<Artifact>>,
    ready: VecDeque<Arc<Update>>,
    is_over: bool,
}

impl Watcher {
    /// Watches from where this view ends.
    pub(super) fn new(
        shared: &Arc<Shared>,
        view: TaskView,
        run: Option<(Arc<LiveTask>, Receiver)>,
        until: StopAt,
    ) -> Self {
        let (shared, ready) = (Arc::clone(shared), VecDeque::new());
        Self { shared, until, view, run, shown: None, ready, is_over: false }
    }

    /// The first update, and then the others. It ends early if the server stops or the task is erased.
    pub(super) fn after(mut self, first: Update) -> BoxStream<'static, Arc<Update>> {
        self.ready.push_front(Arc::new(first));
        stream::unfold(self, async |mut watcher| Some((watcher.next().await?, watcher))).boxed()
    }

    pub(super) async fn next(&mut self) -> Option<Arc<Update>> {
        let mut backoff = Backoff::default();
        while self.ready.is_empty() && !self.is_over {
            if self.run.is_some() {
                self.listen().await;
                continue;
            }
            self.is_over = self.shared.stop.is_cancelled();
            match self.catch_up().await {
                Ok(()) | Err(ThreadError::Unavailable(_)) => {}
                Err(error) => {
                    let task = &self.view.task.id;
                    tracing::error!(task, error = error_chain(&error), "a task could not be read");
                    self.is_over = true;
                }
            }
            if self.ready.is_empty() && !self.is_over {
                backoff.pause(self.shared.runs.find(&self.view.task.id)).await;
            }
        }
        self.ready.pop_front()
    }

    async fn listen(&mut self) {
        let Some((live, receiver)) = &mut self.run else { return };
        match receiver.recv().await {
            Ok(update) => self.ready.push_back(update),
            Err(RecvError::Lagged(_)) => {
                let artifacts;
                (artifacts, *receiver) = live.subscribe();
                for artifact in artifacts {
                    self.send(Chunk { artifact, append: false, last: false });
                }
            }
            Err(RecvError::Closed) => (self.shown, self.run) = (Some(live.artifacts()), None),
        }
    }

    async fn catch_up(&mut self) -> Result<(), ThreadError> {
        let threads = &self.shared.threads;
        let Some(info) = threads.task(&self.view.task.id).await? else {
            self.is_over = true;
            return Ok(());
        };
        if info.task.records.last() <= Some(&self.view.seq) {
            return Ok(());
        }
        for record in threads.task_records(&info, self.view.seq).await? {
            let mut chunks = Vec::new();
            let has_new_status = self.view.apply(record, |chunk| chunks.push(chunk.clone()));
            self.view.stamp();
            let state = self.view.state();
            let has_stopped = has_new_status && state.has_stopped();
            if let Some(shown) = self.shown.take_if(|_| has_stopped) {
                chunks = corrections(&shown, &self.view.task.artifacts, state);
            } else if self.shown.is_some() {
                continue;
            }
            chunks.into_iter().for_each(|chunk| self.send(chunk));
            self.ready.extend(has_new_status.then(|| Arc::new(self.view.status_update())));
            if has_stopped && (state.is_terminal() || self.until == StopAt::Pause) {
                self.is_over = true;
                break;
            }
        }
        Ok(())
    }

    fn send(&mut self, chunk: Chunk) {
        let task = &self.view.task;
        self.ready.push_back(Arc::new(chunk.into_update(&task.id, &task.context_id)));
    }
}

/// The chunks that turn the streamed artifacts into the stored ones.
fn corrections(shown: &[Artifact], stored: &[Artifact], state: TaskState) -> Vec<Chunk> {
    let changed = stored.iter().filter(|it| it.artifact_id != ANSWER && !shown.contains(it));
    let mut chunks: Vec<_> = changed.cloned().map(Chunk::whole).collect();
    let [draft, answer] = [shown, stored].map(|all| all.iter().find(|it| it.artifact_id == ANSWER));
    let ending = |text: &str, append| Chunk {
        append,
        ..Chunk::whole(Artifact::new(ANSWER, [Part::text(text)]))
    };
    chunks.extend(match (draft, answer) {
        (_, Some(answer)) => Some(match draft.and_then(|draft| rest_of(answer, draft)) {
            Some(rest) => ending(rest, true),
            None => Chunk::whole(answer.clone()),
        }),
        (Some(_), None) => (state == TaskState::Completed).then(|| ending("", false)),
        (None, None) => None,
    });
    chunks
}

/// What is left of an answer that is plain text and begins with this draft.
fn rest_of<'a>(answer: &'a Artifact, draft: &Artifact) -> Option<&'a str> {
    let ([whole], [start]) = (&answer.parts[..], &draft.parts[..]) else { return None };
    whole.as_text()?.strip_prefix(start.as_text()?)
}
