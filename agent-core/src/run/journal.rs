//! Writes a run's conversation to its [`ThreadStore`].
//!
//! The writing is done by a task of its own, so that cancelling or dropping the run never cuts a
//! write in half, and the lease is renewed however the run is polled. The task ends with the run:
//! it writes what it was sent and frees the thread.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::tree::Tree;
use crate::{Error, History, Lease, Record, ThreadError, ThreadKey, ThreadStore};

const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// A write that takes longer could outlast the lease.
const WRITE_TIMEOUT: Duration = LEASE.saturating_sub(RENEW_EVERY);
const LOAD_TIMEOUT: Duration = Duration::from_secs(60);

/// In the first write to every log, so that its format is known whatever store keeps it.
const VERSION_NOTE: &str = "run.log_version";
const LOG_VERSION: u32 = 1;

/// Whether the history came from a store.
pub(super) fn is_stored(history: &History) -> bool {
    history.notes().get(VERSION_NOTE).is_some()
}

pub(super) struct Journal {
    writes: mpsc::UnboundedSender<Write>,
    writer: JoinHandle<Result<(), ThreadError>>,
    /// How many of the history's messages the writer has been sent.
    sent: usize,
}

struct Write {
    records: Vec<Record>,
    done: oneshot::Sender<()>,
}

impl Journal {
    /// Claims the thread and loads its history.
    pub(super) async fn open(
        store: Arc<dyn ThreadStore>,
        key: ThreadKey,
        tree: &Tree,
    ) -> Result<(Self, History), Error> {
        let (writes, queue) = mpsc::unbounded_channel();
        let (loaded, log) = oneshot::channel();
        let writer = Writer {
            store,
            key,
            lease: Lease::new(super::unique_id(), LEASE),
            deadline: tree.deadline,
            stop: tree.options.stop.clone(),
        };
        let mut journal = Self { writes, writer: tokio::spawn(writer.run(loaded, queue)), sent: 0 };
        match log.await {
            Ok(records) => {
                let history = History::from_iter(records);
                journal.sent = history.len();
                if let Some(version) =
                    history.notes().get(VERSION_NOTE).filter(|version| *version != LOG_VERSION)
                {
                    journal.close().await?;
                    let fault = format!(
                        "this conversation has format version {version}, and this release reads version {LOG_VERSION}: upgrade to open it"
                    );
                    return Err(Error::Store(fault.into()));
                }
                Ok((journal, history))
            }
            Err(_) => Err(journal.close().await.err().unwrap_or(Error::Cancelled)),
        }
    }

    /// Starts writing what the history has gained. The receiver fails if the write does.
    pub(super) fn write(&mut self, history: &History) -> oneshot::Receiver<()> {
        if !history.is_empty() {
            history.notes().set(VERSION_NOTE, LOG_VERSION);
        }
        let messages = history[self.sent..].iter().cloned().map(Record::Message);
        let notes = history.notes().take_changes().into_iter().map(|(key, value)| match value {
            Some(value) => Record::Note { key, value },
            None => Record::NoteRemoved(key),
        });
        let (done, written) = oneshot::channel();
        // A writer that has stopped drops `done`, and `close` says why it stopped.
        let _ = self.writes.send(Write { records: messages.chain(notes).collect(), done });
        self.sent = history.len();
        written
    }

    /// Waits until everything is written and the thread is free.
    pub(super) async fn close(self) -> Result<(), Error> {
        drop(self.writes);
        Ok(self.writer.await.map_err(|crash| Error::Store(crash.into()))??)
    }
}

struct Writer {
    store: Arc<dyn ThreadStore>,
    key: ThreadKey,
    lease: Lease,
    deadline: Instant,
    /// Stops the run, which must not go on without its thread.
    stop: CancellationToken,
}

impl Writer {
    async fn run(
        self,
        loaded: oneshot::Sender<Vec<Record>>,
        queue: mpsc::UnboundedReceiver<Write>,
    ) -> Result<(), ThreadError> {
        let _ = loaded.send(in_time(LOAD_TIMEOUT, self.store.claim(&self.key, &self.lease)).await?);
        let written = self.write_all(queue).await.map_err(|error| {
            self.stop.cancel();
            match error {
                // Unlike a thread that was busy from the start, this is no invitation to try again.
                ThreadError::Conflict => ThreadError::Backend(
                    "the run lost its thread, which was erased or taken over".into(),
                ),
                backend => backend,
            }
        });
        // All is saved by now, and a lease that could not be given back lapses by itself.
        if let Err(error) = in_time(WRITE_TIMEOUT, self.store.release(&self.key, &self.lease)).await
        {
            tracing::warn!(%error, "a thread could not be released, and stays busy until its lease lapses");
        }
        written
    }

    async fn write_all(
        &self,
        mut queue: mpsc::UnboundedReceiver<Write>,
    ) -> Result<(), ThreadError> {
        let mut renewed = Instant::now();
        loop {
            match timeout(RENEW_EVERY, queue.recv()).await {
                Ok(Some(write)) => {
                    if !write.records.is_empty() {
                        self.append(&write.records).await?;
                        renewed = Instant::now();
                    }
                    let _ = write.done.send(());
                }
                Ok(None) => return Ok(()),
                // A run that is held but never polled must not keep its thread for ever.
                Err(_) if Instant::now() > self.deadline => {}
                Err(_) => match self.append(&[]).await {
                    Ok(()) => renewed = Instant::now(),
                    // There is time for another try before the lease lapses.
                    Err(ThreadError::Backend(_)) if renewed.elapsed() + RENEW_EVERY < LEASE => {}
                    Err(error) => return Err(error),
                },
            }
        }
    }

    async fn append(&self, records: &[Record]) -> Result<(), ThreadError> {
        in_time(WRITE_TIMEOUT, self.store.append(&self.key, &self.lease, records)).await
    }
}

async fn in_time<T>(
    limit: Duration,
    operation: impl Future<Output = Result<T, ThreadError>>,
) -> Result<T, ThreadError> {
    let late = |_| ThreadError::Backend(format!("it did not answer within {limit:?}").into());
    timeout(limit, operation).await.map_err(late)?
}
