//! The index of tasks.

use std::ops::Range;

use agent_core::store::{TaskFilter, TaskListing, TaskOwner, TaskRow};
use rusqlite::{Connection, Result as SqlResult, ToSql, params};

use super::threads::{names_in, now};
use super::{execute, rows};
use crate::store::part;
use crate::store::sql::{
    ListedTask, TaskColumns, signed, since, state_name, task_cursor, user_names,
};

const COLUMNS: &str = "t.tenant, t.user, t.root, t.name, id, task.agent, caller, end_user, state, task.updated, records";
const MATCHES: &str = "task.agent = ?1 AND caller = ?2 AND (?3 IS NULL OR end_user = ?3)
                       AND (?5 IS NULL OR state = ?5) AND task.updated >= ?6";
const IS_ACTIVE: &str = "state IN ('submitted', 'working')";

pub(super) fn put(
    connection: &Connection,
    thread: i64,
    name: &str,
    task: &TaskRow,
) -> SqlResult<bool> {
    let sql = "INSERT INTO tasks (id, thread, name, agent, caller, end_user, state, updated, last_seq, records)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
               ON CONFLICT (id) DO UPDATE SET (state, updated, last_seq, records) = (?7, ?8, ?9, ?10) WHERE thread = ?2";
    let TaskOwner { agent, caller, end_user } = &task.owner;
    let TaskColumns { state, updated, last_seq, records } = task.into();
    let row =
        params![task.id, thread, name, agent, caller, end_user, state, updated, last_seq, records];
    execute(connection, sql, row)
}

/// Removes the tasks whose last record is among these.
pub(super) fn remove(
    connection: &Connection,
    thread: i64,
    name: &str,
    seqs: &Range<u64>,
) -> SqlResult<bool> {
    let sql = "DELETE FROM tasks WHERE name = ? AND thread = ? AND last_seq >= ? AND last_seq < ?";
    execute(connection, sql, (name, thread, signed(seqs.start), signed(seqs.end)))
}

pub(super) fn list(connection: &Connection, listing: &TaskListing) -> SqlResult<Vec<ListedTask>> {
    let select = |index: &str, condition: &str, parameters: &[&dyn ToSql]| {
        let sql = format!(
            "SELECT {COLUMNS} FROM tasks AS task {index} CROSS JOIN threads AS t USING (thread) WHERE {condition}"
        );
        rows(connection, &sql, parameters, listed)
    };
    match listing {
        TaskListing::One(id) => select("", "id = ?", params![id]),
        TaskListing::Page { filter, before, limit } => matching(filter, |index, matches, given| {
            let (at, id) = task_cursor(before.as_ref());
            let page = "(task.updated, id) < (?7, ?8) ORDER BY task.updated DESC, id DESC LIMIT ?9";
            select(
                index,
                &format!("{matches} AND {page}"),
                &[given, params![at, id, limit]].concat(),
            )
        }),
        TaskListing::Active(key) => {
            let [tenant, user] = user_names(&key.identity);
            let [root, name] = [&key.root, &key.thread].map(|name| part(Some(name)));
            let thread = "SELECT thread FROM threads WHERE tenant = ? AND user = ? AND root = ? AND name = ?";
            let condition = format!("{IS_ACTIVE} AND task.thread = ({thread})");
            select("INDEXED BY tasks_active", &condition, params![tenant, user, root, name])
        }
        TaskListing::Unattended { agent } => {
            let condition = format!("{IS_ACTIVE} AND task.agent = ? AND lease_end <= ?");
            select("INDEXED BY tasks_active", &condition, params![agent, now()])
        }
        TaskListing::Stale { agent, before, limit } => {
            let condition =
                "task.agent = ? AND task.updated < ? AND t.updated < ?2 AND lease_end <= ? LIMIT ?";
            let given = params![agent, before.as_microsecond(), now(), limit];
            select("INDEXED BY tasks_by_caller", condition, given)
        }
    }
}

pub(super) fn count(connection: &Connection, filter: &TaskFilter) -> SqlResult<i64> {
    matching(filter, |index, matches, given| {
        let sql = format!("SELECT count(*) FROM tasks AS task {index} WHERE {matches}");
        connection.prepare_cached(&sql)?.query_row(given, |row| row.get(0))
    })
}

/// Gives a query the index, the condition and the first six parameters for a filter.
fn matching<T>(filter: &TaskFilter, query: impl FnOnce(&str, &str, &[&dyn ToSql]) -> T) -> T {
    let TaskOwner { agent, caller, end_user } = &filter.owner;
    let name = filter.thread.as_deref().map(|name| part(Some(name)));
    let given = params![agent, caller, end_user, name, filter.state.map(state_name), since(filter)];
    match name {
        Some(_) => {
            query("INDEXED BY tasks_by_thread", &format!("{MATCHES} AND task.name = ?4"), given)
        }
        None => query("INDEXED BY tasks_by_caller", MATCHES, given),
    }
}

fn listed(row: &rusqlite::Row<'_>) -> SqlResult<ListedTask> {
    Ok(ListedTask {
        names: names_in(row)?,
        id: row.get(4)?,
        owner: TaskOwner { agent: row.get(5)?, caller: row.get(6)?, end_user: row.get(7)? },
        state: row.get(8)?,
        updated: row.get(9)?,
        records: row.get(10)?,
    })
}
