//! A request that can be sent any number of times.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use url::{Url, form_urlencoded};

use super::credential::Placement;
use super::{Credential, Error, ErrorKind};
use crate::Secret;

const TIMEOUT: Duration = Duration::from_secs(30);

/// An HTTP request. Its methods chain, and if one is given an invalid value, sending the request fails.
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
    secrets: Vec<Secret>,
    fault: Option<String>,
}

impl Request {
    /// Starts a request with no headers and no body.
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: None,
            timeout: TIMEOUT,
            follows_redirects: true,
            credentials: Vec::new(),
            secrets: Vec::new(),
            fault: None,
        }
    }

    /// Starts a GET request.
    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// Starts a POST request.
    pub fn post(url: Url) -> Self {
        Self::new(Method::POST, url)
    }

    /// Sets a header, replacing any of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        match parse_header(name, value) {
            Ok((name, value)) => _ = self.headers.insert(name, value),
            Err(fault) => _ = self.fault.get_or_insert(fault),
        }
        self
    }

    /// Sets headers, replacing any of the same names.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        if self.headers.is_empty() {
            self.headers = headers;
        } else {
            self.headers.extend(headers);
        }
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

    /// Limits the time from sending to the end of the response's body. The default is 30 s.
    /// For an event stream, the limit applies only to the headers.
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

    /// Builds the request to send. Every credential must have been resolved.
    pub(super) fn to_reqwest(&self, client: &reqwest::Client) -> Result<reqwest::Request, Error> {
        let (url, headers) = self
            .with_credentials()
            .map_err(|fault| Error::unsent(&self.url, ErrorKind::InvalidRequest(fault)))?;
        // Only reqwest's builder turns a user and password in the URL into a header.
        let has_user = !url.username().is_empty() || url.password().is_some();
        let mut request = if has_user {
            let request = client.request(self.method.clone(), url).headers(headers).build();
            request.map_err(|error| Error::transport(&self.url, error))?
        } else {
            let mut request = reqwest::Request::new(self.method.clone(), url);
            *request.headers_mut() = headers;
            request
        };
        match &self.body {
            Some(body) if !body.is_empty() => *request.body_mut() = Some(body.clone().into()),
            // Some servers answer 411 without a length.
            _ if matches!(self.method, Method::POST | Method::PUT | Method::PATCH) => {
                request.headers_mut().entry(CONTENT_LENGTH).or_insert(0.into());
            }
            _ => {}
        }
        Ok(request)
    }

    fn with_credentials(&self) -> Result<(Url, HeaderMap), String> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let (mut url, mut headers) = (self.url.clone(), self.headers.clone());
        for credential in self.credentials.iter().filter_map(Credential::as_fixed) {
            match credential.placement.as_ref()? {
                Placement::Header(name, value) => _ = headers.insert(name, value.clone()),
                Placement::Query(name, value) => set_parameter(&mut url, name, value),
                Placement::Cookie(cookie) => add_cookie(&mut headers, cookie)?,
            }
        }
        Ok((url, headers))
    }

    /// The secrets that it carries, those of its resolved credentials included.
    pub(super) fn all_secrets(&self) -> Vec<Secret> {
        let mut secrets = self.secrets.clone();
        for credential in self.credentials.iter().filter_map(Credential::as_fixed) {
            secrets.extend_from_slice(&credential.secrets);
        }
        secrets
    }
}

pub(super) fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let header =
        HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
    Ok((header, header_value(name, value)?))
}

/// Every value is marked sensitive, since any of them may hold a secret.
pub(super) fn header_value(name: &str, value: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        format!("the value of header {name} holds a line break or a control character")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// Replaces any parameter of this name, which the target of a redirect may have.
fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let (prefix, pair) = (format!("{name}="), format!("{name}={value}"));
    let others = url.query().unwrap_or_default().split('&');
    let others = others.filter(|other| !other.is_empty() && !other.starts_with(&prefix));
    let query = others.chain([&*pair]).collect::<Vec<_>>().join("&");
    url.set_query(Some(&query));
}

fn add_cookie(headers: &mut HeaderMap, cookie: &str) -> Result<(), String> {
    let cookies = match headers.get(COOKIE) {
        Some(earlier) => format!("{}; {cookie}", String::from_utf8_lossy(earlier.as_bytes())),
        None => cookie.to_owned(),
    };
    headers.insert(COOKIE, header_value("cookie", &cookies)?);
    Ok(())
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("origin", &self.url.origin().ascii_serialization())
            .finish_non_exhaustive()
    }
}
