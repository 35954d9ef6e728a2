//! Reads of the index of tasks.

use std::sync::Arc;

use agent_core::store::{TaskFilter, TaskInfo, TaskListing, TaskOwner, ThreadError};
use tokio_postgres::Row;

use super::call::{Arguments, bytes, get, only, optional_string, string};
use super::pool::Pool;
use super::threads::names_in;
use crate::Error;
use crate::store::part;
use crate::store::sql::{ListedTask, names, since, state_name, task_cursor};

pub(super) async fn list(
    pool: &Arc<Pool>,
    listing: &TaskListing,
) -> Result<Vec<TaskInfo>, ThreadError> {
    let rows = match listing {
        TaskListing::One(id) => pool.call("task_one", &[&id.as_bytes()]).await?,
        TaskListing::Page { filter, before, limit } => {
            let (updated, id) = task_cursor(before.as_ref());
            let page: Arguments<'_> = &[&updated, &id.as_bytes(), &i64::from(*limit)];
            matching(pool, "tasks_page", filter, page).await?
        }
        TaskListing::Active(key) => pool.call("tasks_active", &[&bytes(&names(key)?)]).await?,
        TaskListing::Unattended { agent } => {
            pool.call("tasks_unattended", &[&agent.as_bytes()]).await?
        }
        TaskListing::Stale { agent, before, limit } => {
            let given: Arguments<'_> =
                &[&agent.as_bytes(), &before.as_microsecond(), &i64::from(*limit)];
            pool.call("tasks_stale", given).await?
        }
    };
    rows.iter().map(|row| Ok(listed(row)?.into_info()?)).collect()
}

pub(super) async fn count(pool: &Arc<Pool>, filter: &TaskFilter) -> Result<u64, ThreadError> {
    let rows = matching(pool, "tasks_count", filter, &[]).await?;
    Ok(rows.first().map_or(Ok(0), only::<i64>)?.cast_unsigned())
}

/// Calls a function whose first arguments are a filter.
async fn matching(
    pool: &Arc<Pool>,
    function: &str,
    filter: &TaskFilter,
    more: Arguments<'_>,
) -> Result<Vec<Row>, ThreadError> {
    let TaskOwner { agent, caller, end_user } = &filter.owner;
    let name = filter.thread.as_deref().map(|name| part(Some(name)));
    let [end_user, name] =
        [end_user.as_deref(), name.as_deref()].map(|text| text.map(str::as_bytes));
    let state = filter.state.map(state_name);
    let given: Arguments<'_> =
        &[&agent.as_bytes(), &caller.as_bytes(), &end_user, &name, &state, &since(filter)];
    Ok(pool.call(function, &[given, more].concat()).await?)
}

fn listed(row: &Row) -> Result<ListedTask, Error> {
    let (agent, caller) = (string(row, "agent")?.into(), string(row, "caller")?.into());
    let end_user = optional_string(row, "end_user")?.map(Into::into);
    Ok(ListedTask {
        names: names_in(row)?,
        id: string(row, "id")?,
        owner: TaskOwner { agent, caller, end_user },
        state: get(row, "state")?,
        updated: get(row, "updated")?,
        records: get(row, "records")?,
    })
}
