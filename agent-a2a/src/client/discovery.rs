//! Downloading a card. A credential goes only to the endpoint's own origin.

use std::time::Duration;

use agent_core::http::header::{ETAG, LAST_MODIFIED};
use agent_core::http::{self, Credential, Request, Response, Retryable, StatusCode, Url};

use crate::card::{CARD_PATH, Card, OLD_CARD_PATH};
use crate::protocol::Version;
use crate::protocol::rpc::VERSION_HEADER;
use crate::trust::Download;
use crate::{Error, address};

const MAX_REDIRECTS: usize = 5;
const EXCERPT_BYTES: usize = 200;

pub(super) struct Discovery<'a> {
    pub(super) http: &'a http::Client,
    pub(super) endpoint: &'a Url,
    pub(super) credentials: &'a [Credential],
    pub(super) timeout: Duration,
    pub(super) max_bytes: usize,
    /// What the same endpoint served last time.
    pub(super) previous: Option<&'a Download>,
}

impl Discovery<'_> {
    pub(super) async fn download(&self) -> Result<Download, Error> {
        let (usual, others) = candidates(self.endpoint);
        let (mut url, mut source) = match self.download_from(usual.clone()).await {
            Err(Error::Http(error)) if is_absent(&error) => (&usual, error),
            result => return result,
        };
        for other in &others {
            match self.download_from(other.clone()).await {
                // These are guesses, and a site may answer anything with its home page.
                Ok(download) if Card::parse(&download.card).is_err() => {}
                Err(Error::Http(error)) if is_denied(&error) && !is_denied(&source) => {
                    (url, source) = (other, error)
                }
                Err(Error::Http(error)) if is_absent(&error) => {}
                result => return result,
            }
        }
        if is_denied(&source) {
            return Err(Error::CardProtected { url: address::shown(url), source });
        }
        let tried: Vec<_> = [&usual].into_iter().chain(&others).map(address::shown).collect();
        Err(Error::CardNotFound { tried: tried.join(" or "), source })
    }

    async fn download_from(&self, mut url: Url) -> Result<Download, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let previous = self.previous.filter(|previous| previous.url == url);
            let response =
                self.http.send(&self.request(&url, previous)).await.map_err(Error::Http)?;
            match (previous, response.location()) {
                (Some(previous), _) if response.status() == StatusCode::NOT_MODIFIED => {
                    return Ok(previous.clone());
                }
                (_, None) => return self.read(url, response).await,
                (_, Some(target)) => {
                    let checked = address::check(&target, Some(&url));
                    checked
                        .map_err(|fault| Error::Redirect { url: address::shown(&target), fault })?;
                    url = target;
                }
            }
        }
        Err(Error::Redirect { url: address::shown(&url), fault: "is one redirect too many" })
    }

    fn request(&self, url: &Url, previous: Option<&Download>) -> Request {
        // Some agents serve a card for each version, so the approval holds only if the same version is always asked for.
        let mut request = Request::get(url.clone())
            .header("accept", "application/json")
            .header(VERSION_HEADER, Version::V1.as_str())
            .timeout(self.timeout)
            .no_redirects();
        if url.origin() == self.endpoint.origin() {
            for credential in self.credentials {
                request = request.credential(credential.clone());
            }
        }
        match previous.map(|previous| (&previous.etag, &previous.last_modified)) {
            Some((Some(etag), _)) => request.header("if-none-match", etag),
            Some((None, Some(date))) => request.header("if-modified-since", date),
            _ => request,
        }
    }

    async fn read(&self, url: Url, response: Response) -> Result<Download, Error> {
        if !response.status().is_success() {
            return Err(Error::Http(response.into_error(EXCERPT_BYTES).await));
        }
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (etag, last_modified) = (header(ETAG), header(LAST_MODIFIED));
        let redactor = response.redactor();
        let card = response.text(self.max_bytes).await;
        let mut card =
            card.map_err(|error| Error::from_read(error, "max_card_bytes", self.max_bytes))?;
        redactor.redact_string(&mut card);
        Ok(Download { url, etag, last_modified, card })
    }
}

/// Where the card most likely is, and where else it may be.
fn candidates(endpoint: &Url) -> (Url, Vec<Url>) {
    let path = endpoint.path().trim_end_matches('/');
    if path.ends_with(".json") || path.contains("/.well-known/") {
        return (endpoint.clone(), Vec::new());
    }
    let below = |file: &str| {
        let mut url = endpoint.clone();
        url.set_path(&format!("{path}{file}"));
        url
    };
    let itself = (!path.is_empty()).then(|| endpoint.clone());
    (below(CARD_PATH), [below(OLD_CARD_PATH)].into_iter().chain(itself).collect())
}

fn is_denied(error: &http::Error) -> bool {
    matches!(error.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
}

/// Gateways answer 400, 403 or 405 as well as 404 for a path that they do not know.
fn is_absent(error: &http::Error) -> bool {
    error.status().is_some_and(|status| status.is_client_error()) && !error.is_transient()
}
