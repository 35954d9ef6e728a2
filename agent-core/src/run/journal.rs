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

use crate::{Error, History, Lease, Record, ThreadError, ThreadKey, ThreadStore};

const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(10);
const STORE_TIMEOUT: Duration = Duration::from_secs(60);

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
        deadline: Instant,
    ) -> Result<(Self, History), Error> {
        let (writes, queue) = mpsc::unbounded_channel();
        let (loaded, log) = oneshot::channel();
        let writer = Writer {
            store,
            key,
            lease: Lease::new(super::unique_id(), LEASE),
            deadline,
        };
        let mut journal = Self {
            writes,
            writer: tokio::spawn(writer.run(loaded, queue)),
            sent: 0,
        };
        match log.await {
            Ok(records) => {
                let history = History::from_iter(records);
                journal.sent = history.len();
                Ok((journal, history))
            }
            Err(_) => Err(journal.close().await.err().unwrap_or(Error::Cancelled)),
        }
    }

    /// Starts writing what the history has gained. The receiver fails if the write does.
    pub(super) fn write(&mut self, history: &History) -> oneshot::Receiver<()> {
        let messages = history[self.sent..].iter().cloned().map(Record::Message);
        let notes = history
            .notes()
            .take_changes()
            .into_iter()
            .map(|(key, value)| match value {
                Some(value) => Record::Note { key, value },
                None => Record::NoteRemoved(key),
            });
        let (done, written) = oneshot::channel();
        // A writer that has stopped drops `done`, and `close` says why it stopped.
        let _ = self.writes.send(Write {
            records: messages.chain(notes).collect(),
            done,
        });
        self.sent = history.len();
        written
    }

    /// Waits until everything is written and the thread is free.
    pub(super) async fn close(self) -> Result<(), Error> {
        drop(self.writes);
        Ok(self
            .writer
            .await
            .map_err(|crash| Error::Store(crash.into()))??)
    }
}

struct Writer {
    store: Arc<dyn ThreadStore>,
    key: ThreadKey,
    lease: Lease,
    deadline: Instant,
}

impl Writer {
    async fn run(
        self,
        loaded: oneshot::Sender<Vec<Record>>,
        queue: mpsc::UnboundedReceiver<Write>,
    ) -> Result<(), ThreadError> {
        let _ = loaded.send(in_time(self.store.claim(&self.key, &self.lease)).await?);
        let written = self.write_all(queue).await;
        // All is saved by now, and a lease that could not be given back lapses by itself.
        if let Err(error) = in_time(self.store.release(&self.key, &self.lease)).await {
            tracing::warn!(%error, "a thread could not be released, and stays busy until its lease lapses");
        }
        written
    }

    async fn write_all(
        &self,
        mut queue: mpsc::UnboundedReceiver<Write>,
    ) -> Result<(), ThreadError> {
        loop {
            match timeout(RENEW_EVERY, queue.recv()).await {
                Ok(Some(write)) => {
                    if !write.records.is_empty() {
                        self.append(&write.records).await?;
                    }
                    let _ = write.done.send(());
                }
                Ok(None) => return Ok(()),
                // A run that is held but never polled must not keep its thread for ever.
                Err(_) if Instant::now() > self.deadline => {}
                Err(_) => self.append(&[]).await?,
            }
        }
    }

    async fn append(&self, records: &[Record]) -> Result<(), ThreadError> {
        in_time(self.store.append(&self.key, &self.lease, records)).await
    }
}

async fn in_time<T>(
    operation: impl Future<Output = Result<T, ThreadError>>,
) -> Result<T, ThreadError> {
    let late =
        |_| ThreadError::Backend(format!("it did not answer within {STORE_TIMEOUT:?}").into());
    timeout(STORE_TIMEOUT, operation).await.map_err(late)?
}
