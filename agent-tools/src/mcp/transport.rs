//! How to reach a server: a child process or an HTTP endpoint.

use std::error::Error;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use agent_core::http::header::HeaderMap;
use agent_core::http::{Client, Url, reqwest};
use agent_core::secret::Redactor;
use agent_core::template::Template;
use agent_core::{BoxError, Faults, Variables};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig as HttpConfig;

use super::McpSettings;
use super::connection::{Connection, Handshake};
use super::http::{HttpClient, HttpError};
use super::program::Program;
use crate::CallError;
use crate::request::{Headers, Parameters, UrlTemplate, Values, require_encryption};

/// One connection serves every run, so calls that hang must not keep the others waiting.
const MAX_CONCURRENT_REQUESTS: usize = 1024;

/// How to reach a server, before its placeholders are filled.
pub(super) enum Transport {
    Stdio(Program<Template>),
    Http(UrlTemplate, Headers, Client),
}

/// How to reach a server, with its placeholders filled, secrets included.
pub(super) enum Endpoint {
    Stdio(Program<OsString>),
    Http(Url, HeaderMap, Client),
}

impl Transport {
    pub(super) fn new(
        settings: &McpSettings,
        base: &Path,
        client: Client,
        faults: &mut Faults,
    ) -> Option<Self> {
        let for_program = [
            ("args", !settings.args.is_empty()),
            ("env", !settings.env.is_empty()),
            ("inherit_env", !settings.inherit_env.is_empty()),
            ("cwd", settings.cwd.is_some()),
        ];
        match (&settings.command, &settings.url) {
            (Some(command), None) => {
                if !settings.headers.is_empty() {
                    faults
                        .add("headers", "belongs with `url`: give a program its secrets in `env`");
                }
                Some(Self::Stdio(Program::new(command, settings, base, faults)))
            }
            (None, Some(url)) => {
                for (field, _) in for_program.iter().filter(|(_, is_set)| *is_set) {
                    faults.add(*field, "belongs with `command`: remove it");
                }
                let mut parameters = Parameters::default();
                let headers = Headers::new(&settings.headers, &mut parameters, faults);
                let url = faults.check("url", UrlTemplate::new(url, &mut parameters))?;
                Some(Self::Http(url, headers, client))
            }
            _ => {
                faults.add("", "give either `command`, to start a server, or `url`, to reach one");
                None
            }
        }
    }

    /// Fills the placeholders. Returns the endpoint, and a redactor for the secrets in it.
    pub(super) fn resolve(
        &self,
        settings: &McpSettings,
        variables: &Variables,
    ) -> Result<(Endpoint, Redactor), CallError> {
        let parameters = Parameters::default();
        let mut values = Values::new(&parameters, Default::default(), variables);
        let endpoint = match self {
            Self::Stdio(program) => {
                Endpoint::Stdio(program.resolve(&settings.inherit_env, &mut values)?)
            }
            Self::Http(url, headers, client) => {
                let (url, headers) = (url.render(&mut values)?, headers.render(&mut values)?);
                if !values.secrets.is_empty() {
                    require_encryption(&url, settings.allow_http)?;
                }
                Endpoint::Http(url, headers, client.clone())
            }
        };
        Ok((endpoint, values.secrets.iter().collect()))
    }
}

impl Endpoint {
    pub(super) async fn open(
        &self,
        handshake: Handshake,
        redactor: &Redactor,
    ) -> Result<Connection, BoxError> {
        match self {
            Self::Stdio(program) => program.start(handshake, redactor).await,
            Self::Http(url, headers, client) => {
                let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone()));
                let mut config = HttpConfig::with_uri(url.as_str())
                    .custom_headers(headers.collect())
                    .max_concurrent_requests(MAX_CONCURRENT_REQUESTS);
                // A new session may have other tools, so `Session` reconnects and rmcp does not.
                config.reinit_on_expired_session = false;
                let client = HttpClient(client.reqwest_for(url)?);
                Connection::open(
                    StreamableHttpClientTransport::with_client(client, config),
                    handshake,
                )
                .await
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdio(program) => program.fmt(f),
            Self::Http(url, ..) => url.fmt(f),
        }
    }
}

/// The HTTP client's own error, which the transport's does not give as its source.
pub(super) fn http_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a reqwest::Error> {
    match error.downcast_ref()? {
        HttpError::Client(cause) => Some(cause),
        _ => None,
    }
}
