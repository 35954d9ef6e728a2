//! Makes the tables of a new database, and upgrades those of version 1.

use std::time::Duration;

use agent_core::store::Lease;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_postgres::{Client, Row};

use super::call::{Arguments, bytes, call, column, get, query, string};
use super::pool::SqlResult;
use super::threads::{append_arguments, names_in};
use crate::Error;
use crate::store::namespace::thread_key;
use crate::store::sql::FORMAT;
use crate::store::v1::Log;

/// How many conversations are on their way at once, so that an upgrade does not wait out each trip.
const IN_FLIGHT: usize = 32;

/// Where the tables are, and their format.
pub(super) struct Tables {
    /// It is quoted.
    pub(super) schema: String,
    pub(super) version: i32,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Sql(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Other(#[from] Error),
}

/// Looks in the schema that is given, or else along the search path.
pub(super) async fn find(client: &Client, schema: Option<&str>) -> SqlResult<Option<Tables>> {
    let sql = "SELECT relnamespace::regnamespace::text FROM pg_class
               WHERE oid = to_regclass(concat(quote_ident($1) || '.', 'agent_memory_format'))";
    let Some(row) = query(client, sql, &[&schema]).await?.pop() else { return Ok(None) };
    let schema: String = row.try_get(0)?;
    let sql = format!("SELECT coalesce(max(version), 0) FROM {schema}.agent_memory_format");
    let version = client.query_typed_one(&sql, &[]).await?.try_get(0)?;
    Ok(Some(Tables { schema, version }))
}

/// Brings the tables to this format in one transaction, unless they are in another than version 1.
pub(super) async fn prepare(client: &Client, setting: Option<&str>) -> Result<Tables, Failure> {
    // Many servers may start at once. One that freezes here must not keep the others out for ever.
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '5min';
                 SET LOCAL standard_conforming_strings = on;
                 SELECT pg_advisory_xact_lock(hashtext('agent_memory_format'))";
    client.batch_execute(begin).await?;
    let (schema, is_new) = match find(client, setting).await? {
        None => (create_schema(client, setting).await?, true),
        Some(Tables { schema, version: 1 }) => (schema, false),
        Some(other) => return Ok(client.batch_execute("COMMIT").await.map(|()| other)?),
    };
    query(client, "SELECT set_config('search_path', $1, true)", &[&schema]).await?;
    let scripts = [
        if is_new { include_str!("sql/memories.sql") } else { include_str!("sql/from_v1.sql") },
        include_str!("sql/threads.sql"),
        include_str!("sql/memory_functions.sql"),
        include_str!("sql/thread_functions.sql"),
        include_str!("sql/task_functions.sql"),
        include_str!("sql/settings.sql"),
    ];
    client.batch_execute(&scripts.concat()).await?;

    let sql = r#"SELECT tenant, "user", root, thread AS name, namespace FROM agent_memory_partitions WHERE kind = 'log'"#;
    let logs = query(client, sql, &[]).await?;
    let moves = stream::iter(logs).map(|log| move_conversation(client, &schema, log));
    moves.buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;

    client.batch_execute(include_str!("sql/indexes.sql")).await?;
    let end = format!(
        "DELETE FROM agent_memory_partitions WHERE kind = 'log';
         UPDATE agent_memory_format SET version = {FORMAT}; COMMIT"
    );
    client.batch_execute(&end).await?;
    Ok(Tables { schema, version: FORMAT })
}

/// The quoted name of the schema for new tables. It is made only if it is missing, since even
/// `IF NOT EXISTS` needs the right to make one.
async fn create_schema(client: &Client, setting: Option<&str>) -> SqlResult<String> {
    let sql = "SELECT quote_ident(name), to_regnamespace(quote_ident(name)) IS NULL
               FROM coalesce($1, current_schema(), '') AS name WHERE name <> ''";
    // With no schema on the search path, making a table gives the error that says so.
    let Some(row) = query(client, sql, &[&setting]).await?.pop() else { return Ok(String::new()) };
    let (schema, is_missing): (String, bool) = (row.try_get(0)?, row.try_get(1)?);
    if is_missing {
        client.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
    }
    Ok(schema)
}

async fn move_conversation(client: &Client, schema: &str, log: Row) -> Result<(), Failure> {
    let (names, namespace) = (names_in(&log)?, get::<i64>(&log, "namespace")?);
    let sql = "WITH taken AS (DELETE FROM agent_memory_entries WHERE namespace = $1 RETURNING *)
               SELECT id, at, text FROM taken ORDER BY version";
    let entry = |row| Ok((string(row, "id")?, get(row, "at")?, string(row, "text")?));
    let rows = query(client, sql, &[&namespace]).await?;
    let entries = rows.iter().map(entry).collect::<Result<_, Error>>()?;
    let Some(Log { batch, updated, lease_end }) =
        Log::convert(&thread_key(names.clone()), entries)?
    else {
        return Ok(());
    };

    let sql = r#"INSERT INTO agent_memory_threads (tenant, "user", root, name, holder, lease_end)
                 VALUES ($1[1], $1[2], $1[3], $1[4], '', 0)"#;
    query(client, sql, &[&bytes(&names)]).await?;
    let lease = Lease::new("", Duration::ZERO);
    let arguments = append_arguments(&names, &lease, &batch);
    call(client, schema, "append", &column(&arguments, |value| &**value)).await?;
    let sql = r#"UPDATE agent_memory_threads SET updated = $2, lease_end = $3
                 WHERE (tenant, "user", root, name) = ($1[1], $1[2], $1[3], $1[4])"#;
    let times: Arguments<'_> = &[&bytes(&names), &updated, &lease_end];
    query(client, sql, times).await?;
    Ok(())
}
