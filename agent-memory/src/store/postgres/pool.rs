//! Lends connections, has the tables made on first use, and explains failures.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_core::BoxError;
use agent_core::store::ThreadError;
use deadpool_postgres::{Object, PoolError};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row};

use super::call::{Arguments, call};
use super::format::{self, Tables};
use crate::Error;
use crate::store::sql::FORMAT;

const CHECK_SERVER: &str = "check that the server is running and reachable, then try again";
const CHECK_CONNECTION: &str = "check the address, and that the server is running; any other host than this one needs TLS with a trusted certificate (name your CA's with sslrootcert=FILE, or set sslmode=disable)";
const CHECK_CERTIFICATE: &str = "its certificate was not accepted; name your CA's with sslrootcert=FILE, add sslmode=verify-ca if the certificate is for another host name, or set sslmode=require to encrypt without checking";
const CHECK_ACCOUNT: &str = "check the user, password and database in the URL, that the user may create tables and functions, and sslcert and sslkey if the server asks for a certificate";
const CHECK_OPTIONS: &str =
    "a pooler such as PgBouncer refuses options=; choose the schema with schema=NAME instead";

pub(super) type SqlResult<T> = Result<T, tokio_postgres::Error>;

/// Why a function gave no rows.
pub(super) enum Failure {
    /// It did not find a thread or an attachment.
    NotFound,
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for ThreadError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotFound => Self::NotFound,
            Failure::Other(error) => error.into(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        ThreadError::from(failure).into()
    }
}

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    place: String,
    timeout: Duration,
    /// The schema that was asked for, if any.
    setting: Option<String>,
    /// The quoted name of the schema, once its tables are known to be in this format.
    schema: OnceLock<String>,
    /// Held while the tables are made or upgraded.
    preparing: Mutex<()>,
}

/// A connection in use. If its work is cut short it is closed, since it may never answer again.
struct Checkout(Option<Object>);

impl Drop for Checkout {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Pool {
    pub(super) fn new(
        connections: deadpool_postgres::Pool,
        place: String,
        timeout: Duration,
        setting: Option<String>,
    ) -> Self {
        let (schema, preparing) = Default::default();
        Self { connections, place, timeout, setting, schema, preparing }
    }

    pub(super) async fn call(
        self: &Arc<Self>,
        function: &str,
        arguments: Arguments<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let schema = self.schema().await?;
        let work = async |client: &Client| loop {
            let error = match call(client, schema, function, arguments).await {
                Ok(rows) => return Ok(Ok(rows)),
                Err(error) => error,
            };
            match error.code().map(SqlState::code) {
                Some("AM404") => return Ok(Err(Failure::NotFound)),
                Some("AM409") => return Ok(Err(Error::Conflict.into())),
                _ if is_contention(&error) => {}
                _ => return Err(error),
            }
        };
        self.in_time(self.with_connection(work)).await?
    }

    async fn schema(self: &Arc<Self>) -> Result<&str, Error> {
        if let Some(schema) = self.schema.get() {
            return Ok(schema);
        }
        let find = async |client: &Client| format::find(client, self.setting.as_deref()).await;
        let Tables { schema, version } = match self.in_time(self.with_connection(find)).await? {
            Some(tables) if tables.version >= FORMAT => tables,
            // An upgrade takes as long as it takes, and goes on if this caller stops waiting.
            _ => tokio::spawn(Arc::clone(self).prepare()).await.map_err(Error::store)??,
        };
        if version != FORMAT {
            return Err(Error::Format { place: self.place.clone() });
        }
        Ok(self.schema.get_or_init(|| schema))
    }

    async fn prepare(self: Arc<Self>) -> Result<Tables, Error> {
        let _alone = self.preparing.lock().await;
        // It is never given back, so a transaction that fails ends with it.
        let client = Object::take(self.in_time(self.connect()).await?);
        loop {
            match format::prepare(&client, self.setting.as_deref()).await {
                Err(format::Failure::Sql(error)) if is_contention(&error) => {
                    client.batch_execute("ROLLBACK").await.map_err(|error| self.explain(error))?;
                }
                Err(format::Failure::Sql(error)) => return Err(self.explain(error)),
                Err(format::Failure::Other(error)) => return Err(error),
                Ok(tables) => return Ok(tables),
            }
        }
    }

    async fn connect(&self) -> Result<Object, Error> {
        self.connections.get().await.map_err(|error| match error {
            PoolError::Backend(error) if is_about_certificate(&error) => {
                Error::lasting(self.place.clone(), CHECK_CERTIFICATE, error)
            }
            PoolError::Backend(error) if error.code().is_none() => {
                self.unavailable(CHECK_CONNECTION, error)
            }
            PoolError::Backend(error) => self.explain(error),
            other => Error::store(other),
        })
    }

    async fn with_connection<T>(
        &self,
        work: impl AsyncFnOnce(&Client) -> SqlResult<T>,
    ) -> Result<T, Error> {
        let mut checkout = Checkout(None);
        let connection = checkout.0.insert(self.connect().await?);
        let result = work(connection).await.map_err(|error| self.explain(error))?;
        drop(checkout.0.take());
        Ok(result)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let late = |_| {
            self.unavailable(CHECK_SERVER, format!("it did not answer within {:?}", self.timeout))
        };
        timeout(self.timeout, work).await.map_err(late)?
    }

    fn explain(&self, error: tokio_postgres::Error) -> Error {
        let place = self.place.clone();
        let Some(answer) = error.as_db_error() else {
            return self.unavailable(CHECK_SERVER, error);
        };
        // By code or class: https://www.postgresql.org/docs/current/errcodes-appendix.html
        let (state, message) = (answer.code().clone(), answer.message());
        match state.code().get(..2) {
            _ if state == SqlState::DISK_FULL => Error::DiskFull { place, source: error.into() },
            // PgBouncer has one code for all of its errors.
            Some("08") if message.contains("unsupported startup parameter") => {
                Error::lasting(place, CHECK_OPTIONS, error)
            }
            Some("08") if message.contains("authentication failed") => {
                Error::lasting(place, CHECK_ACCOUNT, error)
            }
            _ if state == SqlState::INSUFFICIENT_PRIVILEGE => {
                Error::lasting(place, CHECK_ACCOUNT, error)
            }
            Some("28" | "3D" | "3F") => Error::lasting(place, CHECK_ACCOUNT, error),
            // Class 25 has the server that turned read-only in a failover, and 55 a lock's timeout.
            Some("08" | "25" | "53" | "55" | "57") => self.unavailable(CHECK_SERVER, error),
            _ => Error::store(error),
        }
    }

    fn unavailable(&self, remedy: &'static str, source: impl Into<BoxError>) -> Error {
        Error::Unavailable { place: self.place.clone(), remedy, source: source.into() }
    }
}

/// The server undid the transaction for the sake of another, as it does when its default level of
/// isolation is strict. The other goes ahead, so trying again at once makes progress.
fn is_contention(error: &tokio_postgres::Error) -> bool {
    matches!(
        error.code(),
        Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED)
    )
}

fn is_about_certificate(error: &tokio_postgres::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    let cause = cause.and_then(std::io::Error::get_ref).and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}
