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
/// It follows a redirect only within the request's origin, and returns any other as its 3xx response.
/// A redirected write is sent again to the new address, and becomes a GET only after 302 or 303.
/// It sends no `Referer`. It uses the environment's proxy, except for loopback and under an [`AddressPolicy`].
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

/// Uses the application's own client, with its proxy, TLS and redirect settings. Build it with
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

    /// Sends the request, and returns the response as soon as its headers have arrived, whatever its status.
    ///
    /// The request is repeated in one case only: if the server answers 401 to a cached OAuth2 token, it is sent once
    /// more with a new token. Even that is skipped if a redirect turned a write into a GET, since the write may have been done.
    ///
    /// # Errors
    ///
    /// Fails if the request is invalid or forbidden, a credential cannot be obtained, the connection fails, or time runs out.
    pub async fn send(&self, request: &Request) -> Result<Response, Error> {
        let deadline = Deadline::after(request.timeout);
        if request.credentials.iter().all(|credential| credential.as_fixed().is_some()) {
            self.follow(request, deadline).await
        } else {
            // Boxed, to keep this path out of the size of every request's future.
            Box::pin(self.send_with_tokens(request, deadline)).await
        }
    }

    async fn send_with_tokens(
        &self,
        request: &Request,
        deadline: Deadline,
    ) -> Result<Response, Error> {
        let mut renewed = false;
        loop {
            let (mut resolved, mut cached) = (request.clone(), Vec::new());
            for credential in &mut resolved.credentials {
                let token = deadline.limit(credential.resolve(self, &request.url)).await;
                let token = token.and_then(|token| token.map_err(ErrorKind::Credential));
                cached.extend(token.map_err(|kind| Error::unsent(&request.url, kind))?);
            }
            let response = self.follow(&resolved, deadline).await?;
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

    /// Returns the underlying reqwest client for this URL, for libraries that accept nothing else.
    ///
    /// It has the same proxy rule, CA files and address policy, and follows no redirects.
    /// Use it only for this URL's origin, and only on the current runtime.
    ///
    /// # Errors
    ///
    /// Fails if the URL is not HTTP or is forbidden, or if TLS cannot be set up.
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

    /// Sends a request whose credentials are resolved, and follows its redirects.
    pub(super) async fn follow(
        &self,
        request: &Request,
        deadline: Deadline,
    ) -> Result<Response, Error> {
        let (mut request, mut redirects, mut became_get) = (Cow::Borrowed(request), 0, None);
        loop {
            let exchanged = self.exchange(&request, deadline).await;
            let response =
                exchanged.map_err(|it| if redirects > 0 { it.after_sending() } else { it })?;
            let Some(target) =
                redirect_target(&request, &response).filter(|_| redirects < MAX_REDIRECTS)
            else {
                return Ok(Response::new(response, deadline, request.all_secrets(), became_get));
            };
            if leads_to_get(&request, &target, response.status()) {
                into_get(request.to_mut());
                became_get = Some(response.status());
            }
            (request.to_mut().url, redirects) = (target, redirects + 1);
        }
    }

    async fn exchange(
        &self,
        request: &Request,
        deadline: Deadline,
    ) -> Result<reqwest::Response, Error> {
        let url = &request.url;
        let client = self.reqwest_for(url)?;
        match deadline.limit(client.execute(request.to_reqwest(&client)?)).await {
            Ok(answered) => answered.map_err(|error| Error::transport(url, error)),
            Err(kind) => Err(Error::sent(url, kind)),
        }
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
    /// Sets how long connecting may take. The default is 10 s.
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

    /// Builds the client.
    ///
    /// # Errors
    ///
    /// Fails if a CA file is unreadable or holds no certificate.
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
