//! Finding, reading and cancelling tasks, from any process.

use std::time::Duration;

use tokio::time::Instant;

use super::edit::Editing;
use super::reader::READ_TIMEOUT;
use super::{Reader, Threads};
use crate::log::Record;
use crate::run::{DEFAULT_LEASE, Request, in_time};
use crate::store::{Rows, TaskFilter, TaskInfo, TaskListing, TaskRow};
use crate::{ThreadError, ThreadStore};

/// How often to look whether the run that holds a thread has read a signal.
const POLL_EVERY: Duration = Duration::from_millis(50);

impl Threads {
    /// The [task](crate::tasks) with this id, whoever its owner is.
    pub async fn task(&self, id: &str) -> Result<Option<TaskInfo>, ThreadError> {
        find(&*self.store, id).await
    }

    /// The tasks that match. No record is read.
    pub async fn tasks(&self, listing: &TaskListing) -> Result<Vec<TaskInfo>, ThreadError> {
        in_time(READ_TIMEOUT, self.store.tasks(listing)).await
    }

    /// How many tasks match.
    pub async fn count_tasks(&self, filter: &TaskFilter) -> Result<u64, ThreadError> {
        in_time(READ_TIMEOUT, self.store.count_tasks(filter)).await
    }

    /// A task's records above a sequence number, with their files: its messages, states, outputs and answer.
    pub async fn task_records(
        &self,
        info: &TaskInfo,
        after: u64,
    ) -> Result<Vec<Record>, ThreadError> {
        let seqs = info.task.records.iter().copied().filter(|seq| *seq > after).collect();
        let thread = self.reader(&info.key);
        thread.whole(&thread.rows(Rows::Numbered(seqs)).await?).await
    }

    /// Cancels a task, whether it is running in any process, waiting or submitted. Resolves once it has ended.
    ///
    /// That takes up to a second, or until the lease lapses if the thread's run has died.
    pub async fn cancel_task(&self, info: &TaskInfo) -> Result<(), ThreadError> {
        self.reader(&info.key).deliver(Request::CancelTask(info.task.id.clone())).await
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

    /// Has the thread's holder carry out a request about a task, or else holds the thread to do so.
    pub(crate) async fn deliver(&self, request: Request) -> Result<(), ThreadError> {
        loop {
            match Editing::begin(self.clone()).await {
                Err(ThreadError::Conflict) => {}
                Err(error) => return Err(error),
                Ok(editing) => {
                    let request = (!self.has_settled(&request).await?).then_some(request);
                    return editing
                        .commit(|log| request.into_iter().for_each(|it| log.obey(it)))
                        .await;
                }
            }
            if self.signal(&request).await? && self.is_read(&request).await? {
                return Ok(());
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
