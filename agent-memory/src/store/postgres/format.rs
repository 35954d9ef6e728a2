//! Makes the tables of a new database, and upgrades those of version 1.

use tokio_postgres::Client;

use super::call::query;
use super::pool::SqlResult;
use crate::Error;
use crate::store::sql::FORMAT;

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
        include_str!("sql/settings.sql"),
    ];
    client.batch_execute(&scripts.concat()).await?;

    client.batch_execute(include_str!("sql/indexes.sql")).await?;
    let end = format!("UPDATE agent_memory_format SET version = {FORMAT}; COMMIT");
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
