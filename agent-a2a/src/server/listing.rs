//! One page of a caller's tasks, most recently updated first.

use std::sync::Arc;

use jiff::Timestamp;

use super::entry::Entry;
use crate::protocol::{ErrorCode, RpcError, Task, TaskPage, TaskQuery};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 100;

pub(super) fn page(entries: Vec<Arc<Entry>>, query: &TaskQuery) -> Result<TaskPage, RpcError> {
    let invalid = |fault: &str| ErrorCode::INVALID_PARAMS.saying(fault);
    let page_size = Some(query.page_size.unwrap_or(USUAL_PAGE))
        .filter(|size| (1..=LARGEST_PAGE).contains(size));
    let page_size = page_size.ok_or_else(|| invalid("`pageSize` must be from 1 to 100."))?;
    let since = query.status_timestamp_after.as_deref().map(str::parse::<Timestamp>).transpose();
    let since = since.map_err(|_| invalid("`statusTimestampAfter` must be an RFC 3339 time."))?;
    let last_seen = query.page_token.as_deref().map(|token| {
        read_token(token).ok_or_else(|| invalid("`pageToken` is not one of this agent's."))
    });
    let last_seen = last_seen.transpose()?;

    let entries = entries
        .into_iter()
        .filter(|entry| query.context_id.as_ref().is_none_or(|id| *id == entry.context_id));
    let mut matching: Vec<_> = entries
        .map(|entry| (entry.summary(), entry))
        .filter(|(summary, _)| query.status.is_none_or(|state| state == summary.state))
        .filter(|(summary, _)| since.is_none_or(|since| summary.updated >= since))
        .map(|(summary, entry)| (summary.updated, entry))
        .collect();
    matching.sort_unstable_by(|(a, first), (b, second)| (b, &second.id).cmp(&(a, &first.id)));

    let rest = &matching[matching
        .partition_point(|(at, entry)| last_seen.is_some_and(|seen| (*at, &*entry.id) >= seen))..];
    let page = &rest[..page_size.min(rest.len())];
    let show = |(_, entry): &(_, Arc<Entry>)| match entry.snapshot(query.history_length) {
        task if query.include_artifacts => task,
        task => Task { artifacts: Vec::new(), ..task },
    };
    let last = page.last().filter(|_| rest.len() > page.len());
    Ok(TaskPage {
        tasks: page.iter().map(show).collect(),
        next_page_token: last.map(|(at, entry)| format!("{at}_{}", entry.id)).unwrap_or_default(),
        page_size,
        total_size: matching.len(),
    })
}

fn read_token(token: &str) -> Option<(Timestamp, &str)> {
    let (at, id) = token.split_once('_')?;
    Some((at.parse().ok()?, id))
}
