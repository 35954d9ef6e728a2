//! Every replica's background work: taking over the tasks of a dead replica, and expiring old conversations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use agent_core::store::{Batch, Lease};
use agent_core::tasks::{TaskInfo, TaskListing, TaskState};
use agent_core::{BoxError, ThreadError, ThreadKey, error_chain};
use jiff::Timestamp;
use tokio::time::sleep;

use super::Shared;
use super::view::TaskView;
use super::worker::Worker;
use crate::protocol::new_id;

/// Longer than a live replica takes to notice that its task's turn has come.
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const LONGEST_BETWEEN_EXPIRIES: Duration = Duration::from_secs(3600);
const EXPIRY_LEASE: Duration = Duration::from_secs(60);
const EXPIRIES_AT_ONCE: u32 = 500;

/// Starts both loops, which end with the server.
pub(super) fn start(shared: &Arc<Shared>) {
    tokio::spawn(take_over(Arc::downgrade(shared)));
    if let Some(age) = shared.expiry {
        tokio::spawn(expire(Arc::downgrade(shared), age));
    }
}

fn while_serving(shared: &Weak<Shared>) -> Option<Arc<Shared>> {
    shared.upgrade().filter(|shared| !shared.runs.is_closed() && !shared.stop.is_cancelled())
}

async fn take_over(server: Weak<Shared>) {
    let (mut seen, mut is_failing) = (BTreeMap::new(), false);
    while let Some(shared) = while_serving(&server) {
        let listing = TaskListing::Unattended { agent: shared.name.to_string() };
        let found = shared.threads.tasks(&listing).await;
        if let Some(error) = found.as_ref().err().filter(|_| !is_failing) {
            tracing::error!(error = error_chain(error), "interrupted tasks could not be listed");
        }
        is_failing = found.is_err();

        let mut tasks = found.unwrap_or_default();
        tasks.sort_unstable_by_key(|info| std::cmp::Reverse(info.task.place_in_line()));
        let next: BTreeMap<_, _> = tasks.into_iter().map(|info| (info.key.clone(), info)).collect();
        for (key, info) in &next {
            // A submitted task holds no lease, so it is orphaned only if its turn has been free for a while.
            if info.task.state == TaskState::Working || seen.get(key) == Some(info) {
                adopt(&shared, info);
            }
        }
        seen = next;
        drop(shared);
        sleep(SWEEP_EVERY).await;
    }
}

fn adopt(shared: &Arc<Shared>, info: &TaskInfo) {
    let TaskInfo { key, task } = info;
    // Counted apart from the caller's requests, which may hold all its permits while they wait for this very task.
    let apart = format!("{} taken over", task.owner.caller).into();
    if shared.runs.find(&task.id).is_none()
        && let Ok(permit) = shared.admit(&apart, task.id.clone(), key.thread.clone())
    {
        Worker::take_over(shared, permit, info.clone());
    }
}

async fn expire(server: Weak<Shared>, age: Duration) {
    while let Some(shared) = while_serving(&server) {
        if let Err(error) = delete_older(&shared, age).await {
            tracing::error!(error = error_chain(&*error), "old conversations could not be deleted");
        }
        drop(shared);
        sleep((age / 10).clamp(SWEEP_EVERY / 10, LONGEST_BETWEEN_EXPIRIES)).await;
    }
}

async fn delete_older(shared: &Shared, age: Duration) -> Result<(), BoxError> {
    let before = Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
    let agent = shared.name.to_string();
    let listing = TaskListing::Stale { agent, before, limit: EXPIRIES_AT_ONCE };
    loop {
        let stale = shared.threads.tasks(&listing).await?;
        let mut has_deleted = false;
        for key in BTreeSet::from_iter(stale.iter().map(|info| &info.key)) {
            match delete_if_idle(shared, key, before).await {
                Ok(is_gone) => has_deleted |= is_gone,
                Err(error) => tracing::error!(error = error_chain(&*error), "an expiry failed"),
            }
        }
        if !has_deleted || shared.runs.is_closed() {
            return Ok(());
        }
    }
}

/// Holds the thread meanwhile, so that a message which comes just now waits and then begins a new conversation.
async fn delete_if_idle(
    shared: &Shared,
    key: &ThreadKey,
    before: Timestamp,
) -> Result<bool, BoxError> {
    let (threads, lease) = (&shared.threads, Lease::new(new_id(), EXPIRY_LEASE));
    match threads.store().claim(key, &lease).await {
        Err(ThreadError::Conflict) => return Ok(false),
        Ok(_) => {}
        Err(error) => return Err(error.into()),
    }
    let is_idle = threads.info(key).await?.is_some_and(|info| info.updated < before);
    let deleted = if is_idle { delete(shared, key).await } else { Ok(()) };
    let mut release = Batch::default();
    release.release = true;
    let is_gone =
        matches!(threads.store().append(key, &lease, &release).await, Err(ThreadError::NotFound));
    deleted.map(|()| is_gone)
}

/// Deletes a conversation, and reports the tasks that this ends.
async fn delete(shared: &Shared, key: &ThreadKey) -> Result<(), BoxError> {
    let mut unfinished = Vec::new();
    // A log that cannot be read must still expire.
    for info in shared.threads.unfinished_tasks(key).await.unwrap_or_default() {
        unfinished.extend(TaskView::read(&shared.threads, &info, 0).await.unwrap_or_default());
    }
    match &shared.delete {
        Some(delete) => delete(key.clone()).await?,
        None => _ = shared.threads.delete(key).await?,
    }
    for view in &unfinished {
        shared.report(&key.identity, view);
    }
    Ok(())
}
