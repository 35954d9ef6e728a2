//! What the SQL stores share.

use agent_core::store::{
    Lease, Progress, TaskFilter, TaskInfo, TaskOwner, TaskRow, TaskState, ThreadError, ThreadInfo,
};
use agent_core::{Identity, ThreadKey};
use jiff::Timestamp;

use super::namespace::thread_key;
use super::{Kind, Namespace, Owner, part};
use crate::Error;

/// The version of the tables.
pub(super) const FORMAT: i32 = 2;

pub(super) fn vector_bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub(super) fn vector_values(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

/// SQL has no unsigned integers. No version is as high as the limit, so it stands for any beyond.
pub(super) fn signed(version: u64) -> i64 {
    i64::try_from(version).unwrap_or(i64::MAX)
}

/// The tenant, user, root agent and name of a thread, written as in a [`Namespace`].
pub(super) type Names = [String; 4];

pub(super) fn names(key: &ThreadKey) -> Result<Names, ThreadError> {
    let namespace = Namespace::new(key, Kind::Log).map_err(ThreadError::Invalid)?;
    let [tenant, user, _, root, thread] = namespace.parts().clone();
    Ok([tenant, user, root, thread])
}

pub(super) fn user_names(identity: &Identity) -> [String; 2] {
    [identity.tenant(), identity.user()].map(part)
}

/// The tenant, and the user unless it is every user.
pub(super) fn owner_names(owner: Owner<'_>) -> (String, Option<String>) {
    match owner {
        Owner::Tenant(tenant) => (part(tenant), None),
        Owner::User(identity) => (part(identity.tenant()), Some(part(identity.user()))),
    }
}

/// Where a page of a listing begins: below this time in microseconds, and this name.
pub(super) fn cursor(before: Option<&(Timestamp, String)>) -> (i64, String) {
    before.map_or((i64::MAX, String::new()), |(at, name)| (at.as_microsecond(), part(Some(name))))
}

/// A lease's length in microseconds, capped so that it can be added to any time.
pub(super) fn micros(lease: &Lease) -> i64 {
    lease.duration.as_micros().min(1 << 62) as i64
}

pub(super) const fn progress_name(progress: Progress) -> &'static str {
    match progress {
        Progress::Idle => "idle",
        Progress::Working => "working",
        Progress::Paused => "paused",
        Progress::Failed => "failed",
    }
}

/// The ids of a row's attachments as a JSON array, or `None` for the many rows that have none.
pub(super) fn ids_json(ids: &[String]) -> Option<String> {
    (!ids.is_empty()).then(|| serde_json::Value::from(ids).to_string())
}

pub(super) fn ids_from_json(json: Option<&str>) -> serde_json::Result<Vec<String>> {
    json.map_or(Ok(Vec::new()), serde_json::from_str)
}

/// A thread as its table has it.
pub(super) struct Listed {
    pub(super) names: Names,
    pub(super) agent: String,
    pub(super) updated: i64,
    pub(super) progress: String,
    pub(super) is_held: bool,
    pub(super) last_seq: u64,
    pub(super) metadata: String,
}

impl Listed {
    pub(super) fn into_info(self) -> Result<ThreadInfo, Error> {
        Ok(ThreadInfo {
            key: thread_key(self.names),
            agent: self.agent,
            updated: Timestamp::from_microsecond(self.updated).map_err(Error::store)?,
            progress: serde_json::from_value(self.progress.into()).map_err(Error::store)?,
            is_held: self.is_held,
            last_seq: self.last_seq,
            metadata: serde_json::from_str(&self.metadata).map_err(Error::store)?,
        })
    }
}

pub(super) const fn state_name(state: TaskState) -> &'static str {
    match state {
        TaskState::Submitted => "submitted",
        TaskState::Working => "working",
        TaskState::Waiting => "waiting",
        TaskState::Completed => "completed",
        TaskState::Failed => "failed",
        TaskState::Rejected => "rejected",
        TaskState::Cancelled => "cancelled",
    }
}

/// The earliest time that a filter lets through, in microseconds.
pub(super) fn since(filter: &TaskFilter) -> i64 {
    let rounded_up =
        |at: Timestamp| at.as_microsecond() + i64::from(at.subsec_nanosecond() % 1000 > 0);
    filter.since.map_or(i64::MIN, rounded_up)
}

/// Where a page of tasks begins: below this time in microseconds, and this id.
pub(super) fn task_cursor(before: Option<&(Timestamp, String)>) -> (i64, &str) {
    before.map_or((i64::MAX, ""), |(at, id)| (at.as_microsecond(), id))
}

/// The columns of a task that change.
pub(super) struct TaskColumns {
    pub(super) state: &'static str,
    pub(super) updated: i64,
    pub(super) last_seq: i64,
    pub(super) records: String,
}

impl From<&TaskRow> for TaskColumns {
    fn from(task: &TaskRow) -> Self {
        Self {
            state: state_name(task.state),
            updated: task.updated.as_microsecond(),
            last_seq: signed(task.records.last().copied().unwrap_or_default()),
            records: serde_json::Value::from(&task.records[..]).to_string(),
        }
    }
}

/// A task as its table has it, with its thread's names.
pub(super) struct ListedTask {
    pub(super) names: Names,
    pub(super) id: String,
    pub(super) owner: TaskOwner,
    pub(super) state: String,
    pub(super) updated: i64,
    pub(super) records: String,
}

impl ListedTask {
    pub(super) fn into_info(self) -> Result<TaskInfo, Error> {
        let task = TaskRow {
            id: self.id,
            owner: self.owner,
            state: serde_json::from_value(self.state.into()).map_err(Error::store)?,
            updated: Timestamp::from_microsecond(self.updated).map_err(Error::store)?,
            records: serde_json::from_str(&self.records).map_err(Error::store)?,
        };
        Ok(TaskInfo { key: thread_key(self.names), task })
    }
}
