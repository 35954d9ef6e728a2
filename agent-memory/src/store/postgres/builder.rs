//! From a URL to a pool.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_core::{BoxError, Faults, Secret, error_chain};
use deadpool_postgres::Manager;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::PostgresStore;
use super::pool::Pool;

/// Sets up a [`PostgresStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PostgresBuilder {
    url: Secret,
    connections: usize,
    timeout: Duration,
}

impl PostgresBuilder {
    pub(super) fn new(url: &str) -> Self {
        Self { url: Secret::new(url.trim()), connections: 16, timeout: Duration::from_secs(30) }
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

    /// Checks the settings. It opens no connection.
    pub fn build(self) -> Result<PostgresStore, Faults> {
        let mut faults = Faults::default();
        if self.connections == 0 {
            faults.add("connections", "must be at least 1");
        }
        if self.timeout.is_zero() {
            faults.add("timeout", "must be more than zero");
        }
        let Some((manager, place)) = faults.check("url", manager(self.url.expose())) else {
            return Err(faults);
        };
        faults.finish()?;
        let connections =
            deadpool_postgres::Pool::builder(manager).max_size(self.connections).build();
        let connections = connections.map_err(|error| Faults::one("connections", error))?;
        Ok(PostgresStore(Arc::new(Pool::new(connections, place, self.timeout))))
    }
}

/// The source of connections, and a name for the database that is safe to show.
fn manager(url: &str) -> Result<(Manager, String), String> {
    let (url, tls) = TlsOptions::take_from(url);
    // The parser's own message can quote a piece of a password that was not percent-encoded.
    let mut config: Config = url.parse().ok().filter(|_| is_url(&url)).ok_or(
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
    let local = config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    let encrypted = match tls.mode.as_deref() {
        Some("disable") => false,
        Some("require" | "verify-ca" | "verify-full") => true,
        None | Some("allow" | "prefer") => !local || tls.root_certificates.is_some(),
        Some(_) => return Err("has an unknown sslmode; use verify-full or disable".to_owned()),
    };
    config.ssl_mode(if encrypted { SslMode::Require } else { SslMode::Disable });
    if !encrypted {
        return Ok((Manager::new(config, NoTls), place));
    }
    let tls = client_config(tls.root_certificates.as_deref()).map_err(|error| {
        format!("TLS could not be set up ({}); sslrootcert must name a PEM file of trusted certificates", error_chain(&*error))
    })?;
    Ok((Manager::new(config, MakeRustlsConnect::new(tls)), place))
}

/// Without percent-encoding, what follows an `@` in a password would be taken for the host.
fn is_url(url: &str) -> bool {
    let address = url.split('?').next().unwrap_or(url);
    (url.starts_with("postgres://") || url.starts_with("postgresql://"))
        && address.matches('@').count() <= 1
}

/// The options of libpq that tokio-postgres does not read.
#[derive(Default)]
struct TlsOptions {
    mode: Option<String>,
    root_certificates: Option<PathBuf>,
}

impl TlsOptions {
    fn take_from(url: &str) -> (String, Self) {
        let Some((address, query)) = url.rsplit_once('?') else {
            return (url.to_owned(), Self::default());
        };
        let (mut options, mut others) = (Self::default(), Vec::new());
        for pair in query.split('&') {
            match pair.split_once('=') {
                Some(("sslmode", mode)) => options.mode = Some(mode.to_owned()),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => {
                    options.root_certificates =
                        Some(percent_decode_str(path).decode_utf8_lossy().as_ref().into());
                }
                _ => others.push(pair),
            }
        }
        (format!("{address}?{}", others.join("&")), options)
    }
}

fn client_config(root_certificates: Option<&Path>) -> Result<ClientConfig, BoxError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let Some(path) = root_certificates else {
        return Ok(builder.with_platform_verifier()?.with_no_client_auth());
    };
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("the file holds no certificate".into());
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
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
