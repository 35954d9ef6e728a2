//! Builds a connection pool from a URL.

use std::fmt;
use std::time::Duration;

use agent_core::{Faults, Secret};
use deadpool_postgres::Manager;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::PostgresStore;
use super::pool::Pool;
use super::tls::TlsOptions;

/// PostgreSQL would cut a longer name short.
const MAX_SCHEMA_BYTES: usize = 63;

/// Sets up a [`PostgresStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PostgresBuilder {
    url: Secret,
    connections: usize,
    timeout: Duration,
    schema: Option<String>,
}

impl PostgresBuilder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: Secret::new(url.trim()),
            connections: 16,
            timeout: Duration::from_secs(30),
            schema: None,
        }
    }

    /// The most connections to hold open: 16 by default.
    pub fn connections(mut self, connections: usize) -> Self {
        self.connections = connections;
        self
    }

    /// How long one operation may take, waiting and connecting included: 30 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The schema that holds the tables, which is made if it is missing. It takes the place of
    /// `schema=NAME` in the URL. With neither, the search path decides.
    pub fn schema(mut self, schema: impl Into<String>) -> Self {
        self.schema = Some(schema.into());
        self
    }

    /// Builds the store, and opens no connection. Fails if the URL or a setting is invalid, or a
    /// certificate file cannot be read.
    pub fn build(self) -> Result<PostgresStore, Faults> {
        let mut faults = Faults::default();
        if self.connections == 0 {
            faults.add("connections", "must be at least 1");
        }
        if self.timeout.is_zero() {
            faults.add("timeout", "must be more than zero");
        }
        let (url, Options { schema, tls }) = Options::take_from(self.url.expose());
        let schema = self.schema.or(schema);
        let is_bad =
            |name: &str| name.is_empty() || name.len() > MAX_SCHEMA_BYTES || name.contains('\0');
        if schema.as_deref().is_some_and(is_bad) {
            faults
                .add("schema", format!("must be 1 to {MAX_SCHEMA_BYTES} bytes long, with no NUL"));
        }
        let Some((manager, place)) = faults.check("url", manager(&url, &tls)) else {
            return Err(faults);
        };
        faults.finish()?;
        let connections =
            deadpool_postgres::Pool::builder(manager).max_size(self.connections).build();
        let connections = connections.map_err(|error| Faults::one("connections", error))?;
        Ok(PostgresStore::new(Pool::new(connections, place, self.timeout, schema)))
    }
}

/// The source of connections, and a name for the database that is safe to show.
fn manager(url: &str, tls: &TlsOptions) -> Result<(Manager, String), String> {
    // The parser's own message can quote a piece of a password that was not percent-encoded.
    let config: Config = url.parse().ok().filter(|_| is_url(url)).ok_or(
        "must look like postgres://user:password@host:5432/database, with only options that tokio-postgres knows; percent-encode any @ : / ? or % in the password",
    )?;
    let host = config
        .get_hosts()
        .first()
        .ok_or("names no host; add one, as in postgres://user@localhost/database")?;
    let place = format!(
        "the PostgreSQL database at {}:{}",
        HostName(host),
        config.get_ports().first().unwrap_or(&5432)
    );
    Ok((tls.manager(config)?, place))
}

/// Without percent-encoding, what follows an `@` in a password would be taken for the host.
fn is_url(url: &str) -> bool {
    let address = url.split('?').next().unwrap_or(url);
    (url.starts_with("postgres://") || url.starts_with("postgresql://"))
        && address.matches('@').count() <= 1
}

/// The options of a URL that tokio-postgres does not read.
#[derive(Default)]
struct Options {
    schema: Option<String>,
    tls: TlsOptions,
}

impl Options {
    fn take_from(url: &str) -> (String, Self) {
        let Some((address, query)) = url.rsplit_once('?') else {
            return (url.to_owned(), Self::default());
        };
        let (mut options, mut others) = (Self::default(), Vec::new());
        for pair in query.split('&') {
            let (option, value) = match pair.split_once('=') {
                Some(("schema", value)) => (&mut options.schema, value),
                Some(("sslmode", value)) => (&mut options.tls.mode, value),
                Some(("sslrootcert", value)) => (&mut options.tls.roots, value),
                Some(("sslcert", value)) => (&mut options.tls.certificate, value),
                Some(("sslkey", value)) => (&mut options.tls.key, value),
                _ => {
                    others.push(pair);
                    continue;
                }
            };
            *option = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        }
        (format!("{address}?{}", others.join("&")), options)
    }
}

struct HostName<'a>(&'a Host);

impl fmt::Display for HostName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Host::Tcp(name) => name.fmt(f),
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().fmt(f),
        }
    }
}
