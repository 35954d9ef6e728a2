//! Lends connections, makes the tables on first use, and explains failures.

use std::fmt;
use std::time::Duration;

use agent_core::BoxError;
use deadpool_postgres::{Object, PoolError, Transaction};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_postgres::IsolationLevel;
use tokio_postgres::error::SqlState;

use crate::Error;
use crate::store::sql::FORMAT;

const CHECK_SERVER: &str = "check that the server is running and reachable, then try again";
const CHECK_CONNECTION: &str = "check the address, and that the server is running; any other host than this one needs TLS with a trusted certificate (name your CA's with sslrootcert=FILE, or set sslmode=disable)";
const CHECK_ACCOUNT: &str =
    "check the user, password and database in the URL, and that the user may create tables";

pub(super) type SqlResult<T> = Result<T, tokio_postgres::Error>;

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    place: String,
    pub(super) timeout: Duration,
    tables: OnceCell<()>,
}

/// A connection in use. If its work is cut short it is closed, since it may never answer again.
struct Loan(Option<Object>);

impl Drop for Loan {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Pool {
    pub(super) fn new(
        connections: deadpool_postgres::Pool,
        place: String,
        timeout: Duration,
    ) -> Self {
        Self { connections, place, timeout, tables: OnceCell::new() }
    }

    pub(super) async fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut Object) -> SqlResult<T>,
    ) -> Result<T, Error> {
        let operation = async {
            let connection = self.connections.get().await.map_err(|error| match error {
                PoolError::Backend(error) => self.explain(error, CHECK_CONNECTION),
                other => Error::store(other),
            })?;
            let mut loan = Loan(None);
            let connection = loan.0.insert(connection);
            self.tables.get_or_try_init(|| self.check_tables(connection)).await?;
            let result =
                work(connection).await.map_err(|error| self.explain(error, CHECK_SERVER))?;
            drop(loan.0.take());
            Ok(result)
        };
        let late = |_| {
            self.unavailable(CHECK_SERVER, format!("it did not answer within {:?}", self.timeout))
        };
        timeout(self.timeout, operation).await.map_err(late)?
    }

    async fn check_tables(&self, connection: &mut Object) -> Result<(), Error> {
        match format(connection).await.map_err(|error| self.explain(error, CHECK_SERVER))? {
            FORMAT => Ok(()),
            _ => Err(Error::Format { place: self.place.clone() }),
        }
    }

    fn explain(&self, error: tokio_postgres::Error, if_unanswered: &'static str) -> Error {
        let Some(state) = error.code() else {
            return self.unavailable(if_unanswered, error);
        };
        // By class: https://www.postgresql.org/docs/current/errcodes-appendix.html
        match state.code().get(..2) {
            _ if *state == SqlState::DISK_FULL => {
                Error::DiskFull { place: self.place.clone(), source: error.into() }
            }
            _ if *state == SqlState::INSUFFICIENT_PRIVILEGE => {
                self.unavailable(CHECK_ACCOUNT, error)
            }
            _ if *state == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => {
                self.unavailable(CHECK_SERVER, error)
            }
            Some("28" | "3D" | "3F") => self.unavailable(CHECK_ACCOUNT, error),
            Some("08" | "53" | "57") => self.unavailable(CHECK_SERVER, error),
            _ => Error::store(error),
        }
    }

    fn unavailable(&self, remedy: &'static str, source: impl Into<BoxError>) -> Error {
        Error::Unavailable { place: self.place.clone(), remedy, source: source.into() }
    }
}

/// Writers queue on a lock and must then see what the last one did, whatever the server's default.
pub(super) async fn begin(connection: &mut Object) -> SqlResult<Transaction<'_>> {
    connection.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start().await
}

/// The version of the tables, which are made if there are none.
async fn format(connection: &mut Object) -> SqlResult<i32> {
    let transaction = begin(connection).await?;
    // Many servers may start at once against an empty database.
    transaction
        .batch_execute("SELECT pg_advisory_xact_lock(hashtext('agent_memory_format'))")
        .await?;
    let sql = "SELECT 1 FROM pg_tables WHERE schemaname = ANY (current_schemas(false)) AND tablename = 'agent_memory_format'";
    if transaction.query(sql, &[]).await?.is_empty() {
        transaction.batch_execute(include_str!("schema.sql")).await?;
        transaction.execute("INSERT INTO agent_memory_format VALUES ($1)", &[&FORMAT]).await?;
    }
    let version =
        transaction.query_one("SELECT version FROM agent_memory_format", &[]).await?.try_get(0)?;
    transaction.commit().await?;
    Ok(version)
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}
