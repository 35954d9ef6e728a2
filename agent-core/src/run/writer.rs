//! Holds a thread for a run, and writes the run's records to it.
//!
//! The writing is done in a spawned task. That way, cancelling or dropping the run never cuts a
//! write in half, and the lease is renewed even while the run is not polled. When the run ends, the
//! task writes what is left and frees the thread.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::error::LostThread;
use super::journal::{Journal, Outbox, Request};
use super::stop::Reason;
use crate::store::{Batch, Lease, Signal, ThreadError};
use crate::threads::Reader;

pub(crate) const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const LOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// The least time that a write is given, however little of the lease is left. The store refuses a
/// write that comes too late.
const MIN_WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a run that writes nothing looks for signals, and checks that it still has its thread.
const POLL_EVERY: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(25);

/// A hold on a thread. Dropping it writes what is left and frees the thread.
pub(crate) struct Claim {
    journal: Arc<Journal>,
    loaded: Option<oneshot::Receiver<()>>,
    writer: JoinHandle<Result<(), ThreadError>>,
}

impl Claim {
    /// Starts claiming the thread. The lease is not renewed after `deadline`, so a run that is
    /// never polled or dropped cannot hold its thread for ever.
    pub(crate) fn new(
        thread: Reader,
        journal: &Arc<Journal>,
        outbox: Box<Outbox>,
        lease: Duration,
        deadline: Instant,
    ) -> Self {
        journal.lock().outbox = Some(outbox);
        let lease = Lease::new(super::unique_id(), lease);
        let writer = Writer {
            thread,
            journal: Arc::clone(journal),
            lease,
            deadline,
            renewed: Instant::now(),
        };
        let (on_loading, loaded) = oneshot::channel();
        let writer = tokio::spawn(writer.run(on_loading));
        Self { journal: Arc::clone(journal), loaded: Some(loaded), writer }
    }

    /// Waits until the journal has the thread's state. If this returns `false`, `close` returns the
    /// reason.
    pub(crate) async fn is_loaded(&mut self) -> bool {
        match self.loaded.take() {
            Some(loaded) => loaded.await.is_ok(),
            None => false,
        }
    }

    /// Waits until everything is written and the thread is free.
    pub(crate) async fn close(mut self) -> Result<(), ThreadError> {
        self.ask_to_close();
        (&mut self.writer).await.map_err(|crash| ThreadError::Backend(crash.into()))?
    }

    fn ask_to_close(&self) {
        let mut log = self.journal.lock();
        log.record_notes();
        if let Some(outbox) = &mut log.outbox {
            outbox.is_closing = true;
        }
        self.journal.wake.notify_one();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.ask_to_close();
    }
}

struct Writer {
    thread: Reader,
    journal: Arc<Journal>,
    lease: Lease,
    deadline: Instant,
    /// When the last write that renewed the lease was sent.
    renewed: Instant,
}

impl Writer {
    async fn run(mut self, on_loading: oneshot::Sender<()>) -> Result<(), ThreadError> {
        let Reader { store, key } = &self.thread;
        let claimed = in_time(LOAD_TIMEOUT, store.claim(key, &self.lease)).await?;
        let result = async {
            let (mut state, clock) = in_time(LOAD_TIMEOUT, self.thread.fold(&claimed.rows)).await?;
            state.seq = claimed.last_seq;
            self.journal.saved.store(state.seq, Ordering::Release);
            {
                let mut log = self.journal.lock();
                log.state = state;
                if let Some(outbox) = &mut log.outbox {
                    outbox.start_after(&claimed.rows, clock);
                }
            }
            self.receive(claimed.signals).await?;
            drop(claimed.rows);
            let _ = on_loading.send(());
            self.write_all().await
        };
        let Err(error) = result.await else { return Ok(()) };

        let is_erased = matches!(error, ThreadError::NotFound);
        self.journal.stop.halt(if is_erased { Reason::Erased } else { Reason::StoreLost });
        if error.is_lease_lost() {
            // This must not be reported as a conflict, which would invite the caller to try again.
            let fate = if is_erased { LostThread::Erased } else { LostThread::TakenOver };
            return Err(ThreadError::Backend(fate.into()));
        }
        let Reader { store, key } = &self.thread;
        let release = Batch { release: true, ..Batch::default() };
        if let Err(error) =
            in_time(MIN_WRITE_TIMEOUT, store.append(key, &self.lease, &release)).await
        {
            tracing::warn!(%error, "a thread could not be released, and stays busy until its lease lapses");
        }
        Err(error)
    }

    async fn write_all(&mut self) -> Result<(), ThreadError> {
        let renew_every = self.lease.duration / 3;
        loop {
            let is_asked =
                timeout(POLL_EVERY.min(renew_every), self.journal.wake.notified()).await.is_ok();
            let (batch, waiters) = {
                let mut log = self.journal.lock();
                if log.outbox.as_ref().is_some_and(|outbox| outbox.is_closing) {
                    log.cancel_if_asked();
                }
                log.record_outputs();
                log.take_batch()
            };
            let must_renew =
                self.renewed.elapsed() >= renew_every && Instant::now() <= self.deadline;
            let signals = if !batch.rows.is_empty() || batch.release || must_renew {
                self.append(&batch).await?
            } else if is_asked {
                Vec::new()
            } else {
                self.poll().await?
            };
            if let Some(row) = batch.rows.last() {
                self.journal.saved.store(row.seq, Ordering::Release);
            }
            let is_released = batch.release && signals.is_empty();
            if !signals.is_empty() {
                self.receive(signals).await?;
                let log = self.journal.lock();
                if log.must_cancel() {
                    self.journal.stop.halt(Reason::Cancelled);
                }
                if log.outbox.as_ref().is_some_and(|it| it.is_closing || !it.batch.rows.is_empty())
                {
                    self.journal.wake.notify_one();
                }
            }
            for waiter in waiters {
                _ = waiter.send(());
            }
            if is_released {
                return Ok(());
            }
        }
    }

    /// Reads the signals that other processes have left for this run.
    async fn receive(&self, signals: Vec<Signal>) -> Result<(), ThreadError> {
        for Signal { id, body } in signals {
            if self.journal.lock().has_read(id) {
                continue;
            }
            let mut request = serde_json::from_str(&body)
                .inspect_err(
                    |error| tracing::warn!(%error, "a signal for a thread could not be read"),
                )
                .ok();
            // If a message was sent twice, its task may already have run.
            if let Some(submit @ Request::Submit { .. }) = &request {
                match self.thread.has_settled(submit).await {
                    Ok(true) => request = None,
                    Ok(false) => {}
                    // The signal stays unread, and comes again.
                    Err(ThreadError::Unavailable(_)) => break,
                    Err(error) => return Err(error),
                }
            }
            self.journal.lock().read(id, request);
        }
        Ok(())
    }

    /// Writes a batch. While the store is unavailable, it retries until the lease runs out.
    async fn append(&mut self, batch: &Batch) -> Result<Vec<Signal>, ThreadError> {
        let Reader { store, key } = &self.thread;
        let mut pause = FIRST_RETRY;
        loop {
            let left = || self.lease.duration.saturating_sub(self.renewed.elapsed());
            let sent = Instant::now();
            let write = store.append(key, &self.lease, batch);
            match in_time(left().max(MIN_WRITE_TIMEOUT), write).await {
                Err(ThreadError::Unavailable(_)) if pause < left() => sleep(pause).await,
                result => return result.inspect(|_| self.renewed = sent),
            }
            pause = (pause * 2).min(POLL_EVERY);
        }
    }

    async fn poll(&self) -> Result<Vec<Signal>, ThreadError> {
        let signals = self.thread.store.signals(&self.thread.key, &self.lease);
        match in_time(self.lease.duration / 3, signals).await {
            Err(ThreadError::Unavailable(_)) => Ok(Vec::new()),
            result => result,
        }
    }
}

impl Drop for Writer {
    /// Releases all waiters, however the task ends.
    fn drop(&mut self) {
        if let Some(outbox) = &mut self.journal.lock().outbox {
            outbox.has_closed = true;
            outbox.waiters.clear();
        }
    }
}

/// Puts a time limit on a store's operation.
pub(crate) async fn in_time<T>(
    limit: Duration,
    operation: impl Future<Output = Result<T, ThreadError>>,
) -> Result<T, ThreadError> {
    let late = |_| ThreadError::Unavailable(format!("it did not answer within {limit:?}").into());
    timeout(limit, operation).await.map_err(late)?
}
