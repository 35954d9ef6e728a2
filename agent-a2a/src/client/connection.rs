//! An approved interface, with the credentials and limits for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::http::header::{ACCEPT, HeaderMap, HeaderValue};
use agent_core::http::{self, Credential, Request, Response};
use agent_core::{Redactor, Secret};

use crate::protocol::Version;
use crate::protocol::rpc::VERSION_HEADER;
use crate::trust::Offered;
use crate::{Settings, lock};

#[derive(Debug)]
pub(crate) struct Connection {
    pub(super) http: http::Client,
    pub(super) offered: Arc<Offered>,
    credentials: Vec<Credential>,
    extensions: String,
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
        offered: Arc<Offered>,
        credentials: Vec<Credential>,
        extensions: &[String],
    ) -> Self {
        Self {
            http,
            offered,
            credentials,
            extensions: extensions.join(","),
            timeout: Duration::from_secs_f64(settings.request_timeout_secs),
            task_timeout: Duration::from_secs_f64(settings.task_timeout_secs),
            max_result_bytes: settings.max_result_bytes,
            redactor: Mutex::default(),
        }
    }

    pub(super) fn prepare(&self, request: Request, accept: &'static str) -> Request {
        let version = self.offered.version;
        let mut headers = HeaderMap::with_capacity(4);
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        headers.insert(VERSION_HEADER, HeaderValue::from_static(version.as_str()));
        let mut request = request.headers(headers).no_redirects();
        if !self.extensions.is_empty() {
            let name = if version == Version::V1 { "a2a-extensions" } else { "x-a2a-extensions" };
            request = request.header(name, &self.extensions);
        }
        self.credentials.iter().cloned().fold(request, Request::credential)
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
