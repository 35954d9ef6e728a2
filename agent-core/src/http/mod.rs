//! The HTTP plumbing that webhooks, models and remote agents share.
//!
//! Every wait has a timeout, and every read has a size limit. Credentials stay on the origin that they were
//! meant for, and an [`Error`] names that origin but never a path, a query or a secret.
//!
//! ```no_run
//! use agent_core::http::{Client, Credential, Error, Request, Retry, Url};
//!
//! async fn order(url: Url, token: &str) -> Result<serde_json::Value, Error> {
//!     let client = Client::default();
//!     let request = Request::get(url).credential(Credential::bearer(token));
//!     let attempt = || async {
//!         let response = client.send(&request).await?.error_for_status().await?;
//!         response.json(1 << 20).await
//!     };
//!     Retry::new(2).run(attempt).await
//! }
//! ```

mod address;
mod client;
mod credential;
mod error;
mod events;
mod json;
mod oauth;
mod pool;
mod request;
mod response;
mod retry;

pub use address::{AddressPolicy, is_loopback};
pub use bytes::Bytes;
pub use client::{Client, ClientBuilder};
pub use credential::{Credential, CredentialProvider};
pub use error::{Error, ErrorKind};
pub use events::{Event, Events};
pub use json::{JSON_SPARE_BYTES, TooManyValues, check_json_size};
pub use oauth::OAuth2;
pub use request::Request;
pub use reqwest::{self, Method, StatusCode, header};
pub use response::Response;
pub use retry::{Retry, Retryable};
pub use url::Url;
