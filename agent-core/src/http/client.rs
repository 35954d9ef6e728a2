//! Sending a request: credentials, the address policy and redirects.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Certificate, Method, StatusCode};
use url::Url;

use super::pool::Pools;
use super::response::Deadline;
use super::{AddressPolicy, Error, ErrorKind, Request, Response};
use crate::BoxError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// Sends [`Request`]s. Clones share their connections, and so do all default clients.
///
/// Redirects are followed within the request's origin only; any other comes back as its 3xx
/// response. A write is sent again to the place that it moved to, and becomes a GET only after
/// 302 or 303. No `Referer` is sent. The environment's proxy is used, except for loopback and
/// under an [`AddressPolicy`].
#[derive(Debug, Clone)]
pub struct Client(Transport);

#[derive(Debug, Clone)]
enum Transport {
    Own(Arc<Pools>),
    Given(reqwest::Client),
}

impl Default for Client {
    fn default() -> Self {
        static SHARED: LazyLock<Client> = LazyLock::new(|| Client::builder().with_roots(vec![]));
        SHARED.clone()
    }
}

/// Uses the host's own client, with its proxy, TLS and redirect settings. Build it with
/// `redirect(Policy::none())`: reqwest's default policy carries API keys to other origins.
impl From<reqwest::Client> for Client {
    fn from(client: reqwest::Client) -> Self {
        Self(Transport::Given(client))
    }
}

impl Client {
    /// Starts a client with settings and connections of its own.
    pub fn builder() -> ClientBuilder {
        ClientBuilder { connect_timeout: CONNECT_TIMEOUT, ca_files: Vec::new(), policy: None }
    }

    /// Sends the request and returns the response, of any status, once its headers have come.
    ///
    /// Nothing is repeated, with one exception: when a server answers 401 to a cached OAuth2
    /// token, the request goes once more with a new one. A write that a redirect turned into a
    /// GET may have had its effect, and is not repeated.
    pub async fn send(&self, request: &Request) -> Result<Response, Error> {
        let deadline = Deadline::after(request.timeout);
        let mut renewed = false;
        loop {
            let mut authorized = Cow::Borrowed(request);
            let mut cached = Vec::new();
            for credential in &request.credentials {
                let applying = credential.apply(self, authorized.to_mut());
                let applied = deadline.limit(applying).await.and_then(|applied| applied);
                cached.extend(applied.map_err(|kind| Error::unsent(&request.url, kind))?);
            }
            let response = self.follow(authorized, deadline).await?;
            if response.status() != StatusCode::UNAUTHORIZED || cached.is_empty() || renewed {
                return Ok(response);
            }
            for token in cached {
                token.discard().await;
            }
            if response.became_get.is_some() {
                return Ok(response);
            }
            renewed = true;
        }
    }

    /// The bare client that serves this URL, for libraries that take nothing else. It keeps the
    /// proxy rule, the CA files and the address policy, and follows no redirects. Use it for
    /// this URL's origin only, and on the runtime that asked for it.
    pub fn reqwest_for(&self, url: &Url) -> Result<reqwest::Client, Error> {
        let client = match &self.0 {
            _ if !matches!(url.scheme(), "http" | "https") => {
                Err(ErrorKind::InvalidRequest("the URL must start with http:// or https://".into()))
            }
            Transport::Given(client) => Ok(client.clone()),
            Transport::Own(pools) => match &pools.policy {
                Some(policy) if !policy.permits_url(url) => Err(ErrorKind::Forbidden),
                _ => pools.for_url(url).map_err(|e| ErrorKind::Setup(e.into())),
            },
        };
        client.map_err(|kind| Error::unsent(url, kind))
    }

    /// Sends a request whose credentials are already in place.
    pub(super) async fn follow(
        &self,
        mut request: Cow<'_, Request>,
        deadline: Deadline,
    ) -> Result<Response, Error> {
        let mut response = self.exchange(&request, deadline).await?;
        let mut became_get = None;
        for _ in 0..MAX_REDIRECTS {
            let Some(target) = redirect_target(&request, &response) else {
                break;
            };
            if leads_to_get(&request, &target, response.status()) {
                into_get(request.to_mut());
                became_get = Some(response.status());
            }
            request.to_mut().url = target;
            let next = self.exchange(&request, deadline).await;
            response = next.map_err(Error::after_sending)?;
        }
        let secrets = request.secrets.clone();
        Ok(Response::new(response, deadline, secrets, became_get))
    }

    async fn exchange(
        &self,
        request: &Request,
        deadline: Deadline,
    ) -> Result<reqwest::Response, Error> {
        let url = &request.url;
        let client = self.reqwest_for(url)?;
        let outgoing = request.to_reqwest(&client)?;
        let answered = deadline.limit(client.execute(outgoing)).await;
        answered
            .map_err(|kind| Error::sent(url, kind))?
            .map_err(|error| Error::transport(url, error))
    }
}

fn redirect_target(request: &Request, response: &reqwest::Response) -> Option<Url> {
    if !request.follows_redirects || !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
    let target = request.url.join(location).ok()?;
    (target.origin() == request.url.origin()).then_some(target)
}

/// Whether the redirect points to a write's result, and not to the place where the write belongs.
/// Browsers drop the body after a 301 too, which would lose the write.
fn leads_to_get(request: &Request, target: &Url, status: StatusCode) -> bool {
    let (from, to) = (request.url.path(), target.path());
    let differs_by_slash = from != to && from.trim_end_matches('/') == to.trim_end_matches('/');
    match status {
        StatusCode::FOUND => request.method == Method::POST && !differs_by_slash,
        StatusCode::SEE_OTHER => !request.method.is_safe(),
        _ => false,
    }
}

fn into_get(request: &mut Request) {
    request.method = Method::GET;
    request.body = None;
    request.headers.remove(CONTENT_TYPE);
    request.headers.remove(CONTENT_LENGTH);
}

/// Settings for a [`Client`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ClientBuilder {
    connect_timeout: Duration,
    ca_files: Vec<PathBuf>,
    policy: Option<AddressPolicy>,
}

impl ClientBuilder {
    /// How long connecting may take. The default is 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Trusts the certificates of a PEM file, beside the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_files.push(path.into());
        self
    }

    /// Restricts where requests may go, those for OAuth2 tokens included.
    pub fn address_policy(mut self, policy: AddressPolicy) -> Self {
        self.policy = Some(policy);
        self
    }

    /// Builds the client. It fails on a CA file that is unreadable or holds no certificate.
    pub fn build(self) -> Result<Client, Error> {
        let mut roots = Vec::new();
        for path in &self.ca_files {
            roots.extend(read_certificates(path).map_err(|source| {
                let path = path.clone();
                Error::local(ErrorKind::CaFile { path, source })
            })?);
        }
        Ok(self.with_roots(roots))
    }

    fn with_roots(self, extra_roots: Vec<Certificate>) -> Client {
        Client(Transport::Own(Arc::new(Pools {
            connect_timeout: self.connect_timeout,
            extra_roots,
            policy: self.policy,
            built: Mutex::default(),
        })))
    }
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>, BoxError> {
    let pem = std::fs::read(path)?;
    let (pem, ..) = encoding_rs::UTF_8.decode(&pem);
    let certificates = Certificate::from_pem_bundle(pem.as_bytes())?;
    if certificates.is_empty() {
        return Err("it holds no `-----BEGIN CERTIFICATE-----` block; save it as PEM".into());
    }
    Ok(certificates)
}
