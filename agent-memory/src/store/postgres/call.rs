//! Calls one of the database's functions, and reads what it gives.
//!
//! A call is one round trip and one transaction. It leaves nothing behind in the session, not even
//! a prepared statement, so it works through any pooler.

use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Row};

use super::pool::SqlResult;
use crate::Error;

/// A value whose SQL type follows from its Rust type, so that the server need not be asked.
pub(super) trait Argument: ToSql + Send + Sync {
    fn sql_type(&self) -> Type;
}

pub(super) type Arguments<'a> = &'a [&'a (dyn Argument + 'a)];

macro_rules! arguments {
    ($($rust:ty => $one:ident, $many:ident;)*) => {$(
        arguments!($rust, $one);
        arguments!(Option<$rust>, $one);
        arguments!(Vec<$rust>, $many);
        arguments!(Vec<Option<$rust>>, $many);
    )*};
    ($rust:ty, $sql:ident) => {
        impl Argument for $rust {
            fn sql_type(&self) -> Type {
                Type::$sql
            }
        }
    };
}

arguments! {
    bool => BOOL, BOOL_ARRAY;
    i64 => INT8, INT8_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    String => TEXT, TEXT_ARRAY;
    &[u8] => BYTEA, BYTEA_ARRAY;
}

/// `schema` is quoted already.
pub(super) async fn call(
    client: &Client,
    schema: &str,
    function: &str,
    arguments: Arguments<'_>,
) -> SqlResult<Vec<Row>> {
    let places: Vec<_> = (1..=arguments.len()).map(|number| format!("${number}")).collect();
    let sql = format!("SELECT * FROM {schema}.agent_memory_{function}({})", places.join(", "));
    query(client, &sql, arguments).await
}

pub(super) async fn query(
    client: &Client,
    sql: &str,
    arguments: Arguments<'_>,
) -> SqlResult<Vec<Row>> {
    let typed = column(arguments, |value| (*value as &(dyn ToSql + Sync), value.sql_type()));
    client.query_typed(sql, &typed).await
}

pub(super) fn column<'a, T, U>(items: &'a [T], field: impl Fn(&'a T) -> U) -> Vec<U> {
    items.iter().map(field).collect()
}

pub(super) fn bytes(strings: &[String]) -> Vec<&[u8]> {
    column(strings, String::as_bytes)
}

pub(super) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T, Error> {
    row.try_get(column).map_err(Error::store)
}

/// What a function gave that gives one value.
pub(super) fn only<'a, T: FromSql<'a>>(row: &'a Row) -> Result<T, Error> {
    row.try_get(0).map_err(Error::store)
}

pub(super) fn unsigned(row: &Row, column: &str) -> Result<u64, Error> {
    get(row, column).map(i64::cast_unsigned)
}

pub(super) fn string(row: &Row, column: &str) -> Result<String, Error> {
    String::from_utf8(get(row, column)?).map_err(Error::store)
}

pub(super) fn optional_string(row: &Row, column: &str) -> Result<Option<String>, Error> {
    get::<Option<_>>(row, column)?.map(String::from_utf8).transpose().map_err(Error::store)
}
