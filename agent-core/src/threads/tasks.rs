//! Finding, reading and cancelling tasks, from any process.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::edit::Editing;
use super::reader::READ_TIMEOUT;
use super::{Reader, Threads};
use crate::log::Record;
use crate::run::{DEFAULT_LEASE, Request, in_time};
use crate::store::{Rows, TaskFilter, TaskInfo, TaskListing, TaskRow};
use crate::{ThreadError, ThreadKey, ThreadStore};

/// How often to look whether the run that holds a thread has read a signal.
const POLL_EVERY: Duration = Duration::from_millis(50);
const LIVE_RUN_STOPS_WITHIN: Duration = Duration::from_secs(1);

impl Threads {
    /// Finds the [task](crate::tasks) with this id, whoever its owner is.
    pub async fn task(&self, id: &str) -> Result<Option<TaskInfo>, ThreadError> {
        find(&*self.store, id).await
    }

    /// Lists the tasks that match, without reading their records.
    pub async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        in_time(READ_TIMEOUT, self.store.tasks(listing)).await
    }

    /// Counts the tasks that match.
    pub async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        in_time(READ_TIMEOUT, self.store.count_tasks(filter)).await
    }

    /// Reads a task's records above a sequence number: its messages, states, outputs and answer, with their files.
    pub async fn task_records(
        &self,
        info: &TaskInfo,
        after: u64,
    ) -> Result<Vec<Record>, ThreadError> {
        let seqs = info.task.records.iter().copied().filter(|seq| *seq > after).collect();
        let thread = self.reader(&info.key);
        thread.whole(&thread.rows(Rows::Numbered(seqs)).await?).await
    }

    /// Lists the tasks of one conversation that have not ended.
    pub async fn unfinished_tasks(&self, key: &ThreadKey) -> Result<Vec<TaskInfo>, ThreadError> {
        let mut tasks = Vec::new();
        for id in self.reader(key).state().await?.tasks.keys() {
            tasks.extend(self.task(id).await?);
        }
        Ok(tasks)
    }

    /// Cancels a task that is submitted, waiting, or running in any process, and waits until it has ended.
    ///
    /// That takes up to a second, or until the lease lapses if the thread's run has died. It returns `true` if this
    /// call wrote the ending itself, and `false` if the thread's run did or the task had ended already.
    pub async fn cancel_task(&self, info: &TaskInfo) -> Result<bool, ThreadError> {
        let (TaskInfo { key, task }, thread) = (info, self.reader(&info.key));
        let mut ending = pin!(thread.deliver(Request::CancelTask(task.id.clone())));
        let wrote_ending = match timeout(LIVE_RUN_STOPS_WITHIN, &mut ending).await {
            Ok(ended) => ended?,
            // The thread's run has died. Remote tasks must not work on until its lease lapses.
            Err(_) => {
                let cancel_early = async {
                    let tasks = self.remote_tasks(key, |it| it.remote_tasks_of(&task.id)).await;
                    self.cancel_remote_tasks(&key.identity, &tasks).await;
                };
                tokio::join!(ending, cancel_early).0?
            }
        };
        self.cancel_given_up_tasks(key).await;
        Ok(wrote_ending)
    }

    /// Settles every write to a conversation whose outcome is unknown: once this returns, it has taken effect or never will.
    ///
    /// It takes the thread for a moment, so it fails with [`ThreadError::Conflict`] while a run holds that.
    pub async fn fence(&self, key: &ThreadKey) -> Result<(), ThreadError> {
        Editing::begin(self.reader(key)).await?.commit(|_| ()).await
    }
}

async fn find(store: &dyn ThreadStore, id: &str) -> Result<Option<TaskInfo>, ThreadError> {
    Ok(in_time(READ_TIMEOUT, store.tasks(&TaskListing::One(id.to_owned()))).await?.pop())
}

impl Reader {
    /// A task's entry in the index.
    pub(crate) async fn task(&self, id: &str) -> Result<Option<TaskRow>, ThreadError> {
        Ok(find(&*self.store, id).await?.map(|info| info.task))
    }

    /// Whether the index shows that a request about a task has been carried out, or overtaken.
    pub(crate) async fn has_settled(&self, request: &Request) -> Result<bool, ThreadError> {
        Ok(match request {
            Request::CancelTask(id) => self.task(id).await?.is_none_or(|it| it.state.has_ended()),
            Request::Submit { submission, .. } => {
                let task = self.task(&submission.task).await?;
                match submission.answers {
                    None => task.is_some(),
                    Some(seq) => task.is_none_or(|task| task.records.last() != Some(&seq)),
                }
            }
            Request::Cancel | Request::Message(_) => false,
        })
    }

    /// Carries out a request about a task, or signals the run that holds the thread to do so.
    /// Returns whether this call carried it out itself.
    pub(crate) async fn deliver(&self, request: Request) -> Result<bool, ThreadError> {
        loop {
            match Editing::begin(self.clone()).await {
                Ok(editing) if self.has_settled(&request).await? => {
                    return editing.commit(|_| false).await;
                }
                Ok(editing) => return editing.commit(|log| log.obey(request)).await.map(|()| true),
                Err(ThreadError::Conflict) => {}
                Err(error) => return Err(error),
            }
            if self.signal(&request).await? && self.is_read(&request).await? {
                return Ok(false);
            }
        }
    }

    /// Waits until a request that was left as a signal has settled, or the thread is free.
    async fn is_read(&self, request: &Request) -> Result<bool, ThreadError> {
        let mut answered = Instant::now();
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            let looked = match self.has_settled(request).await {
                Ok(true) => return Ok(true),
                Ok(false) => self.info().await.map(|info| info.is_some_and(|info| info.is_held)),
                Err(error) => Err(error),
            };
            match looked {
                Ok(false) => return Ok(false),
                Ok(true) => answered = Instant::now(),
                // The signal is stored, so giving up would not take it back.
                Err(ThreadError::Unavailable(_)) if answered.elapsed() < DEFAULT_LEASE => {}
                Err(error) => return Err(error),
            }
        }
    }
}
