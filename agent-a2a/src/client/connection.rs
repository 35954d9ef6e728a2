//! An approved interface, with the credentials and limits for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::Secret;
use agent_core::http::header::{ACCEPT, HeaderMap, HeaderValue};
use agent_core::http::{self, Credential, Method, Request, Response, Url};
use agent_core::secret::Redactor;
use agent_core::sync::lock;

use crate::Settings;
use crate::protocol::Version;
use crate::protocol::rpc::VERSION_HEADER;
use crate::trust::CheckedCard;

pub(super) const EVENT_STREAM: &str = "text/event-stream";

#[derive(Debug)]
pub(crate) struct Connection {
    pub(super) http: http::Client,
    pub(super) offered: Arc<CheckedCard>,
    credentials: Vec<Credential>,
    /// The headers of a call, and those of one that streams.
    headers: [HeaderMap; 2],
    pub(super) timeout: Duration,
    pub(super) task_timeout: Duration,
    pub(super) max_result_bytes: usize,
    /// Kept from call to call: building one costs a good part of a call.
    redactor: Mutex<(Vec<Secret>, Arc<Redactor>)>,
}

impl Connection {
    pub(super) fn new(
        http: http::Client,
        settings: &Settings,
        offered: Arc<CheckedCard>,
        credentials: Vec<Credential>,
        extensions: &[String],
    ) -> Self {
        let headers = ["application/json", EVENT_STREAM]
            .map(|accept| headers(offered.version, accept, extensions));
        Self {
            http,
            offered,
            credentials,
            headers,
            timeout: Duration::from_secs_f64(settings.request_timeout_secs),
            task_timeout: Duration::from_secs_f64(settings.task_timeout_secs),
            max_result_bytes: settings.max_result_bytes,
            redactor: Mutex::default(),
        }
    }

    /// Starts a request with this connection's headers and credentials.
    pub(super) fn request(&self, method: Method, url: Url, streams: bool) -> Request {
        let headers = self.headers[usize::from(streams)].clone();
        let mut request = Request::new(method, url).headers(headers).no_redirects();
        for credential in &self.credentials {
            request = request.credential(credential.clone());
        }
        request
    }

    pub(super) fn last_redactor(&self) -> Arc<Redactor> {
        Arc::clone(&lock(&self.redactor).1)
    }

    pub(super) fn redactor(&self, response: &Response) -> Arc<Redactor> {
        let mut kept = lock(&self.redactor);
        if kept.0 != response.secrets() {
            *kept = (response.secrets().to_vec(), Arc::new(response.redactor()));
        }
        Arc::clone(&kept.1)
    }
}

fn headers(version: Version, accept: &'static str, extensions: &[String]) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(8);
    headers.insert(ACCEPT, HeaderValue::from_static(accept));
    headers.insert(VERSION_HEADER, HeaderValue::from_static(version.as_str()));
    // The settings allow only visible ASCII in a URI.
    if let Ok(uris) = HeaderValue::try_from(extensions.join(","))
        && !uris.is_empty()
    {
        headers.insert(
            if version == Version::V1 { "a2a-extensions" } else { "x-a2a-extensions" },
            uris,
        );
    }
    headers
}
