//! Commits the writes that are waiting as one transaction, so that they share one wait for the disk.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, slice, thread};

use rusqlite::{Connection, Result as SqlResult};
use tokio::sync::oneshot;

use super::execute;
use super::pool::{BUSY_POLL, Pool};
use crate::{Error, lock};

/// Enough to make the disk's share small, and few enough that the first is answered soon.
const MAX_GROUP: usize = 256;
/// Other processes poll for the lock, and would never find it free between two groups.
const PAUSE_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Writer {
    pool: Arc<Pool>,
    /// `Some` for as long as a thread is at work on it.
    queue: Mutex<Option<VecDeque<Write>>>,
}

/// Gives the versions that it drew, or `None` on a conflict. It runs again if its group fails.
type Change = dyn Fn(&Connection) -> SqlResult<Outcome> + Send;
type Outcome = Option<Vec<u64>>;

struct Write {
    change: Box<Change>,
    answer: oneshot::Sender<Result<Outcome, Error>>,
}

impl Writer {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, queue: Mutex::default() }
    }

    /// Ends once the change is on disk. If it is dropped, the change is made whole or not at all.
    pub(super) async fn write(
        self: &Arc<Self>,
        change: impl Fn(&Connection) -> SqlResult<Outcome> + Send + 'static,
    ) -> Result<Vec<u64>, Error> {
        let (answer, answered) = oneshot::channel();
        let change = Box::new(change);
        if let Some(shift) = self.enqueue(Write { change, answer }) {
            tokio::task::spawn_blocking(move || shift.work());
        }
        let outcome = answered
            .await
            .map_err(|_| Error::store("its writer stopped, as when the runtime shuts down"))?;
        outcome?.ok_or(Error::Conflict)
    }

    pub(super) fn is_busy(&self) -> bool {
        lock(&self.queue).is_some()
    }

    /// Gives the duty to work off the queue, unless a thread has it.
    fn enqueue(self: &Arc<Self>, write: Write) -> Option<Shift> {
        let mut queue = lock(&self.queue);
        let shift = queue.is_none().then(|| Shift { writer: Arc::clone(self), finished: false });
        queue.get_or_insert_default().push_back(write);
        shift
    }

    fn next_group(&self) -> Option<Vec<Write>> {
        let mut queue = lock(&self.queue);
        queue.take_if(|waiting| waiting.is_empty());
        let waiting = queue.as_mut()?;
        Some(waiting.drain(..waiting.len().min(MAX_GROUP)).collect())
    }

    fn commit(&self, mut group: Vec<Write>) {
        group.retain(|write| !write.answer.is_closed());
        if group.is_empty() {
            return;
        }
        match self.pool.lend(|connection| transact(connection, &group)) {
            Ok(outcomes) => {
                for (write, outcome) in group.into_iter().zip(outcomes) {
                    drop(write.answer.send(Ok(outcome)));
                }
            }
            // None of them is at fault, and each would wait as long again by itself.
            Err(Error::Unavailable { place, remedy, source }) => {
                let source = Arc::<dyn std::error::Error + Send + Sync>::from(source);
                for write in group {
                    drop(write.answer.send(Err(Error::Unavailable {
                        place: place.clone(),
                        remedy,
                        source: Box::new(Arc::clone(&source)),
                    })));
                }
            }
            // One may be too large for the disk, so each gets a transaction of its own.
            Err(_) => group.into_iter().for_each(|write| self.commit_alone(write)),
        }
    }

    fn commit_alone(&self, write: Write) {
        let outcomes = self.pool.lend(|connection| transact(connection, slice::from_ref(&write)));
        let outcome = outcomes.map(|mut outcomes| outcomes.pop().flatten());
        drop(write.answer.send(outcome));
    }
}

/// After an error the pool closes the connection, which undoes the whole group.
fn transact(connection: &Connection, group: &[Write]) -> SqlResult<Vec<Outcome>> {
    let apply = |write: &Write| {
        execute(connection, "SAVEPOINT write", [])?;
        let outcome = (write.change)(connection)?;
        if outcome.is_none() {
            execute(connection, "ROLLBACK TO write", [])?;
        }
        execute(connection, "RELEASE write", [])?;
        Ok(outcome)
    };
    execute(connection, "BEGIN IMMEDIATE", [])?;
    // A savepoint copies every page that changes, which would double the cost of a bulk write.
    if let [only] = group {
        let outcome = (only.change)(connection)?;
        execute(connection, if outcome.is_some() { "COMMIT" } else { "ROLLBACK" }, [])?;
        return Ok(vec![outcome]);
    }
    let outcomes = group.iter().map(apply).collect::<SqlResult<_>>()?;
    execute(connection, "COMMIT", [])?;
    Ok(outcomes)
}

/// One thread's turn at the queue.
struct Shift {
    writer: Arc<Writer>,
    finished: bool,
}

impl Shift {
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

impl Drop for Shift {
    /// A runtime that is shutting down drops a shift unstarted. Those who wait for it get an error,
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
