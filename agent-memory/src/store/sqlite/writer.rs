//! Commits the writes that are waiting as one transaction, so that they share one wait for the disk.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use agent_core::sync::lock;
use rusqlite::{Connection, Result as SqlResult};
use tokio::sync::oneshot;

use super::execute;
use super::pool::{BUSY_POLL, Pool};
use crate::Error;

/// Enough to make the disk's share small, and few enough that the first is answered soon.
const MAX_GROUP: usize = 256;
/// Other processes poll for the lock, and would never find it free between two groups.
const PAUSE_EVERY: Duration = Duration::from_millis(100);

/// The outer error is the database's. The inner is a refusal, which undoes only that one change.
pub(super) type Outcome<T, E> = SqlResult<Result<T, E>>;

pub(super) struct Writer {
    pool: Arc<Pool>,
    /// `Some` for as long as a thread is at work on it.
    queue: Mutex<Option<VecDeque<Box<dyn Write>>>>,
}

/// A [`Change`] of any type, so that different ones can wait in one queue.
trait Write: Send {
    fn is_awaited(&self) -> bool;
    fn needs_sync(&self) -> bool;
    /// Gives false if it refuses. It runs again if its group fails.
    fn apply(&mut self, connection: &Connection) -> SqlResult<bool>;
    fn answer(self: Box<Self>, committed: Result<(), Error>);
}

struct Change<F, T, E> {
    apply: F,
    needs_sync: bool,
    outcome: Option<Result<T, E>>,
    answer: oneshot::Sender<Result<T, E>>,
}

impl<F, T, E> Write for Change<F, T, E>
where
    F: Fn(&Connection) -> Outcome<T, E> + Send,
    T: Send,
    E: From<Error> + Send,
{
    fn is_awaited(&self) -> bool {
        !self.answer.is_closed()
    }

    fn needs_sync(&self) -> bool {
        self.needs_sync
    }

    fn apply(&mut self, connection: &Connection) -> SqlResult<bool> {
        Ok(self.outcome.insert((self.apply)(connection)?).is_ok())
    }

    fn answer(self: Box<Self>, committed: Result<(), Error>) {
        let failure = committed.err().map(|error| Err(error.into()));
        if let Some(outcome) = failure.or(self.outcome) {
            drop(self.answer.send(outcome));
        }
    }
}

impl Writer {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, queue: Mutex::default() }
    }

    /// Ends once the change is on disk. If it is dropped, the change is made whole or not at all.
    pub(super) async fn write<T: Send + 'static, E: From<Error> + Send + 'static>(
        self: &Arc<Self>,
        change: impl Fn(&Connection) -> Outcome<T, E> + Send + 'static,
    ) -> Result<T, E> {
        self.submit(change, true).await
    }

    /// Ends once every process can see the change, which a power cut may still undo.
    pub(super) async fn write_unsynced<T: Send + 'static, E: From<Error> + Send + 'static>(
        self: &Arc<Self>,
        change: impl Fn(&Connection) -> Outcome<T, E> + Send + 'static,
    ) -> Result<T, E> {
        self.submit(change, false).await
    }

    async fn submit<T: Send + 'static, E: From<Error> + Send + 'static>(
        self: &Arc<Self>,
        apply: impl Fn(&Connection) -> Outcome<T, E> + Send + 'static,
        needs_sync: bool,
    ) -> Result<T, E> {
        let (answer, answered) = oneshot::channel();
        let change = Change { apply, needs_sync, outcome: None, answer };
        if let Some(worker) = self.enqueue(Box::new(change)) {
            tokio::task::spawn_blocking(move || worker.work());
        }
        let stopped = |_| Error::store("its writer stopped, as when the runtime shuts down");
        answered.await.map_err(stopped)?
    }

    pub(super) fn is_busy(&self) -> bool {
        lock(&self.queue).is_some()
    }

    /// Returns a worker for the caller to start, unless one is running.
    fn enqueue(self: &Arc<Self>, write: Box<dyn Write>) -> Option<Worker> {
        let mut queue = lock(&self.queue);
        let worker = queue.is_none().then(|| Worker { writer: Arc::clone(self), finished: false });
        queue.get_or_insert_default().push_back(write);
        worker
    }

    fn next_group(&self) -> Option<Vec<Box<dyn Write>>> {
        let mut queue = lock(&self.queue);
        queue.take_if(|waiting| waiting.is_empty());
        let waiting = queue.as_mut()?;
        Some(waiting.drain(..waiting.len().min(MAX_GROUP)).collect())
    }

    fn commit(&self, mut group: Vec<Box<dyn Write>>) {
        group.retain(|write| write.is_awaited());
        if group.is_empty() {
            return;
        }
        let committed = self.pool.with_connection(|connection| transact(connection, &mut group));
        match (committed.as_ref().is_err_and(Error::is_transient), committed) {
            (_, Ok(())) => group.into_iter().for_each(|write| write.answer(Ok(()))),
            // None of them is at fault, and each would wait as long again by itself.
            (true, Err(Error::Unavailable { place, remedy, source })) => {
                let source = Arc::<dyn std::error::Error + Send + Sync>::from(source);
                for write in group {
                    let (place, source) = (place.clone(), Box::new(Arc::clone(&source)));
                    write.answer(Err(Error::Unavailable { place, remedy, source }));
                }
            }
            (_, Err(error)) if group.len() == 1 => group.remove(0).answer(Err(error)),
            // One may be too large for the disk, so each gets a transaction of its own.
            (_, Err(_)) => group.into_iter().for_each(|write| self.commit(vec![write])),
        }
    }
}

/// After an error the pool closes the connection, which undoes the whole group.
fn transact(connection: &Connection, group: &mut [Box<dyn Write>]) -> SqlResult<()> {
    // This pragma acts when it is prepared, so it cannot be cached.
    connection.execute_batch(match group.iter().any(|write| write.needs_sync()) {
        true => "PRAGMA synchronous = FULL",
        false => "PRAGMA synchronous = NORMAL",
    })?;
    execute(connection, "BEGIN IMMEDIATE", [])?;
    // A savepoint copies every page that changes, which would double the cost of a bulk write.
    if let [only] = group {
        let end = if only.apply(connection)? { "COMMIT" } else { "ROLLBACK" };
        return execute(connection, end, []).map(drop);
    }
    for write in group {
        execute(connection, "SAVEPOINT write", [])?;
        if !write.apply(connection)? {
            execute(connection, "ROLLBACK TO write", [])?;
        }
        execute(connection, "RELEASE write", [])?;
    }
    execute(connection, "COMMIT", []).map(drop)
}

/// Commits groups of writes until the queue is empty.
struct Worker {
    writer: Arc<Writer>,
    finished: bool,
}

impl Worker {
    fn work(mut self) {
        let mut paused = Instant::now();
        while let Some(group) = self.writer.next_group() {
            if paused.elapsed() > PAUSE_EVERY {
                thread::sleep(2 * BUSY_POLL);
                paused = Instant::now();
            }
            self.writer.commit(group);
        }
        self.finished = true;
    }
}

impl Drop for Worker {
    /// A runtime that is shutting down drops a worker unstarted. Those who wait for it get an error,
    /// and the next write starts another.
    fn drop(&mut self) {
        if !self.finished {
            lock(&self.writer.queue).take();
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").finish_non_exhaustive()
    }
}
