//! The TLS options of a URL. A mode that is named means what it does to libpq:
//! <https://www.postgresql.org/docs/current/libpq-ssl.html>

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::{BoxError, error_chain};
use deadpool_postgres::{ConfigConnectImpl, Connect, Manager, ManagerConfig};
use futures_util::future::BoxFuture;
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::pool::SqlResult;
use super::verifier::Verifier;

/// `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.
#[derive(Default)]
pub(super) struct TlsOptions {
    pub(super) mode: Option<String>,
    pub(super) roots: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
}

/// What the server's certificate must be.
enum Check {
    Nothing,
    /// Signed by one in this file.
    Issuer(PathBuf),
    /// That, and for the host.
    IssuerAndName(PathBuf),
    /// Trusted by the system, and for the host.
    System,
}

impl TlsOptions {
    pub(super) fn manager(&self, config: Config) -> Result<Manager, String> {
        let is_socket = |host: &Host| !matches!(host, Host::Tcp(_));
        let is_local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let names_files = self.roots.is_some() || self.certificate.is_some();
        let attempts: &[_] = match self.mode.as_deref() {
            _ if config.get_hosts().iter().all(is_socket) => &[SslMode::Disable],
            None if is_local && !names_files => &[SslMode::Disable],
            Some("disable") => &[SslMode::Disable],
            Some("allow" | "prefer") if self.roots.as_deref() == Some("system") => {
                &[SslMode::Require]
            }
            Some("allow") => &[SslMode::Disable, SslMode::Require],
            Some("prefer") => &[SslMode::Prefer, SslMode::Disable],
            None | Some("require" | "verify-ca" | "verify-full") => &[SslMode::Require],
            Some(_) => return Err("has an unknown sslmode; use verify-full or disable".to_owned()),
        };
        if attempts == [SslMode::Disable] {
            return Ok(Manager::new(with_mode(&config, SslMode::Disable), NoTls));
        }
        let connector = ConfigConnectImpl { tls: MakeRustlsConnect::new(self.client_config()?) };
        Ok(Manager::from_connect(
            config,
            Attempts { connector, attempts },
            ManagerConfig::default(),
        ))
    }

    fn check(&self) -> Check {
        let mode = self.mode.as_deref();
        let file = match self.roots.as_deref() {
            Some("system") => return Check::System,
            Some(path) => Some(PathBuf::from(path)),
            None => mode
                .and(std::env::home_dir())
                .map(|home| home.join(".postgresql/root.crt"))
                .filter(|path| path.exists()),
        };
        match (mode, file) {
            (None | Some("verify-full"), Some(file)) => Check::IssuerAndName(file),
            (_, Some(file)) => Check::Issuer(file),
            // Anyone can get a certificate from a public authority, so only its name proves anything.
            (None | Some("verify-ca" | "verify-full"), None) => Check::System,
            (_, None) => Check::Nothing,
        }
    }

    fn client_config(&self) -> Result<ClientConfig, String> {
        let explain = |remedy: &str, error: BoxError| {
            format!("TLS could not be set up ({}); {remedy}", error_chain(&*error))
        };
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = trusting(self.check(), &provider).map_err(|error| {
            explain("sslrootcert must name a PEM file of trusted certificates", error)
        })?;
        match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => {
                let identity = identity(certificate, key, &provider).map_err(|error| {
                    explain(
                        "sslcert and sslkey must name PEM files, the key without a password",
                        error,
                    )
                })?;
                config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
            }
            (None, None) => {}
            _ => return Err("has only one of sslcert and sslkey; give both".to_owned()),
        }
        Ok(config)
    }
}

fn trusting(check: Check, provider: &Arc<CryptoProvider>) -> Result<ClientConfig, BoxError> {
    let builder = ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()?;
    let (roots, checks_name) = match check {
        Check::System => return Ok(builder.with_platform_verifier()?.with_no_client_auth()),
        Check::IssuerAndName(file) => (Some(certificates(file)?), true),
        Check::Issuer(file) => (Some(certificates(file)?), false),
        Check::Nothing => (None, false),
    };
    let verifier = Verifier::new(roots, checks_name, provider.signature_verification_algorithms)?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// Unlike `with_client_auth_cert`, this takes a certificate of X.509 version 1.
fn identity(
    certificate: &str,
    key: &str,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, BoxError> {
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_file(key)?)?;
    Ok(CertifiedKey::new(certificates(certificate)?, key))
}

fn certificates(file: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let certificates = CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?;
    if certificates.is_empty() {
        return Err("the file holds no certificate".into());
    }
    Ok(certificates)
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

fn with_mode(config: &Config, mode: SslMode) -> Config {
    let mut config = config.clone();
    config.ssl_mode(mode);
    config
}

/// Connects in the first way, or else in the second if there is one.
struct Attempts {
    connector: ConfigConnectImpl<MakeRustlsConnect>,
    attempts: &'static [SslMode],
}

impl Connect for Attempts {
    fn connect(&self, config: &Config) -> BoxFuture<'_, SqlResult<(Client, JoinHandle<()>)>> {
        let attempt = |mode: &SslMode| self.connector.connect(&with_mode(config, *mode));
        let (first, second) = (attempt(&self.attempts[0]), self.attempts.get(1).map(attempt));
        Box::pin(async {
            match (first.await, second) {
                (Err(error), Some(second)) => second.await.map_err(|_| error),
                (result, _) => result,
            }
        })
    }
}
