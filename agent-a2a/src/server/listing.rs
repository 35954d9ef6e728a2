//! One page of a caller's tasks, most recently updated first.

use agent_core::tasks::{TaskFilter, TaskInfo, TaskListing, TaskOwner};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use super::Shared;
use super::methods::store_failed;
use super::view::{TaskView, stored_state, truncate_history};
use crate::protocol::{Artifact, Message, RpcError, TaskPage, TaskQuery};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;
const READS_AT_ONCE: usize = 4;

/// With no owner, nothing is found.
pub(super) async fn page(
    Shared { threads, settings, .. }: &Shared,
    owner: Option<TaskOwner>,
    query: &TaskQuery,
) -> Result<TaskPage, RpcError> {
    let invalid = |fault: &str| RpcError::invalid_params(fault);
    let page_size = Some(query.page_size.unwrap_or(DEFAULT_PAGE_SIZE))
        .filter(|size| (1..=MAX_PAGE_SIZE).contains(size));
    let page_size = page_size.ok_or_else(|| invalid("`pageSize` must be from 1 to 100."))?;
    let since = query.status_timestamp_after.as_deref().map(str::parse::<Timestamp>).transpose();
    let since = since.map_err(|_| invalid("`statusTimestampAfter` must be an RFC 3339 time."))?;
    let before = query.page_token.as_deref().map(|token| {
        read_token(token).ok_or_else(|| invalid("`pageToken` is not one of this agent's."))
    });
    let before = before.transpose()?;

    let mut page =
        TaskPage { tasks: Vec::new(), next_page_token: String::new(), page_size, total_size: 0 };
    let state = query.status.and_then(stored_state);
    let Some(owner) = owner.filter(|_| state.is_some() == query.status.is_some()) else {
        return Ok(page);
    };
    let filter = TaskFilter { owner, thread: query.context_id.clone(), state, since };
    let listing = TaskListing::Page { filter: filter.clone(), before, limit: page_size as u32 + 1 };
    let (found, total) = tokio::try_join!(threads.tasks(&listing), threads.count_tasks(&filter))
        .map_err(store_failed)?;
    page.total_size = total as usize;

    let read =
        |index: usize| TaskView::read(threads, &found[index], first_needed(&found[index], query));
    let mut views = stream::iter(0..found.len().min(page_size)).map(read).buffered(READS_AT_ONCE);
    let (mut count, mut bytes) = (0, 0);
    // A page of large tasks ends early.
    while bytes / 2 < settings.max_body_bytes
        && let Some(view) = views.next().await
    {
        count += 1;
        let Some(view) = view.map_err(store_failed)? else { continue };
        let mut task = truncate_history(view.task, query.history_length);
        task.artifacts.retain(|_| query.include_artifacts);
        bytes += task.history.iter().map(Message::size).sum::<usize>();
        bytes += task.artifacts.iter().map(Artifact::size).sum::<usize>();
        page.tasks.push(task);
    }
    if let Some(TaskInfo { task, .. }) = found[..count].last().filter(|_| found.len() > count) {
        page.next_page_token = format!("{}_{}", task.updated, task.id);
    }
    Ok(page)
}

/// The sequence number above which records are read. The last record of a task at rest has its whole status.
fn first_needed(TaskInfo { task, .. }: &TaskInfo, query: &TaskQuery) -> u64 {
    let is_bare = query.history_length == Some(0) && !query.include_artifacts;
    task.records.last().filter(|_| is_bare && !task.state.is_active()).map_or(0, |last| last - 1)
}

fn read_token(token: &str) -> Option<(Timestamp, String)> {
    let (at, id) = token.split_once('_')?;
    Some((at.parse().ok()?, id.to_owned()))
}
