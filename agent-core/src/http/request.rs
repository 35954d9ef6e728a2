//! A request that can be sent any number of times.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use url::{Url, form_urlencoded};

use super::{Credential, Error, ErrorKind};
use crate::Secret;

const TIMEOUT: Duration = Duration::from_secs(30);
const QUERY_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What to send. Its methods chain, and the first fault among them is reported on sending.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<Bytes>,
    pub(super) timeout: Duration,
    pub(super) follows_redirects: bool,
    pub(super) credentials: Vec<Credential>,
    /// Kept apart from the URL, so that they outlast a redirect.
    pub(super) query_keys: Vec<(String, Secret)>,
    pub(super) secrets: Vec<Secret>,
    fault: Option<String>,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: None,
            timeout: TIMEOUT,
            follows_redirects: true,
            credentials: Vec::new(),
            query_keys: Vec::new(),
            secrets: Vec::new(),
            fault: None,
        }
    }

    /// A GET request.
    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// A POST request.
    pub fn post(url: Url) -> Self {
        Self::new(Method::POST, url)
    }

    /// Sets a header, replacing any of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Err(fault) = self.set_header(name, value) {
            self.fault.get_or_insert(fault);
        }
        self
    }

    /// Sets headers, replacing any of the same names.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// Sets a JSON body, and the content type unless there is one.
    pub fn json(mut self, body: &(impl Serialize + ?Sized)) -> Self {
        match serde_json::to_vec(body) {
            Ok(body) => self.typed_body("application/json", body.into()),
            Err(error) => {
                let fault = format!("the body is not JSON: {error}");
                self.fault.get_or_insert(fault);
                self
            }
        }
    }

    /// Sets a URL-encoded form body, and the content type unless there is one.
    pub fn form(
        self,
        fields: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.typed_body("application/x-www-form-urlencoded", body.into())
    }

    /// Adds a credential. A request may carry several.
    pub fn credential(mut self, credential: Credential) -> Self {
        self.credentials.push(credential);
        self
    }

    /// Names a secret that is already in the URL, a header or the body, so that it is masked
    /// like a credential's when the server echoes it.
    pub fn conceal(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    /// The time from sending to the end of the body, 30 s by default. An event stream needs only
    /// its headers by then.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Returns every redirect as its 3xx response, even within the origin.
    pub fn no_redirects(mut self) -> Self {
        self.follows_redirects = false;
        self
    }

    fn typed_body(mut self, content_type: &'static str, body: Bytes) -> Self {
        let content_type = HeaderValue::from_static(content_type);
        self.headers.entry(CONTENT_TYPE).or_insert(content_type);
        self.body(body)
    }

    /// Every value is marked sensitive, since any of them may hold a secret.
    pub(super) fn set_header(&mut self, name: &str, value: &str) -> Result<(), String> {
        let header =
            HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
        let mut value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
            format!("the value of header {name} holds a line break or a control character")
        })?;
        value.set_sensitive(true);
        self.headers.insert(header, value);
        Ok(())
    }

    pub(super) fn to_reqwest(&self, client: &reqwest::Client) -> Result<reqwest::Request, Error> {
        if let Some(fault) = &self.fault {
            let kind = ErrorKind::InvalidRequest(fault.clone());
            return Err(Error::unsent(&self.url, kind));
        }
        let request =
            client.request(self.method.clone(), self.url_with_keys()).headers(self.headers.clone());
        let expects_body = matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        let request = match &self.body {
            Some(body) if !body.is_empty() => request.body(body.clone()),
            // Some servers answer 411 without it.
            _ if expects_body && !self.headers.contains_key(CONTENT_LENGTH) => {
                request.header(CONTENT_LENGTH, 0)
            }
            _ => request,
        };
        request.build().map_err(|e| Error::transport(&self.url, e))
    }

    fn url_with_keys(&self) -> Url {
        let mut url = self.url.clone();
        for (name, key) in &self.query_keys {
            let prefix = format!("{}=", utf8_percent_encode(name, QUERY_ESCAPED));
            let pair = format!("{prefix}{}", utf8_percent_encode(key.expose(), QUERY_ESCAPED));
            let others = url.query().unwrap_or_default().split('&');
            let others = others.filter(|other| !other.is_empty() && !other.starts_with(&prefix));
            let query = others.chain([&*pair]).collect::<Vec<_>>().join("&");
            url.set_query(Some(&query));
        }
        url
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("origin", &self.url.origin().ascii_serialization())
            .finish_non_exhaustive()
    }
}
