//! From an author's templates and a model's arguments to the parts of a request.

mod headers;
mod parameters;
pub(crate) mod schema;
mod signature;
mod url;
mod values;

use agent_core::http::{Url, is_loopback};

pub(crate) use self::headers::Headers;
pub(crate) use self::parameters::{Parameters, Slot};
pub(crate) use self::signature::Signature;
pub(crate) use self::url::{UrlTemplate, encode_path};
pub(crate) use self::values::Values;
use crate::CallError;

/// What is wrong with one setting, and how to put it right.
pub(crate) type Problem = String;

/// Refuses a URL that would carry a secret over a network in the clear.
pub(crate) fn require_encryption(url: &Url, allow_http: bool) -> Result<(), CallError> {
    if url.scheme() == "https" || is_loopback(url) || allow_http {
        Ok(())
    } else {
        Err(CallError::Unencrypted)
    }
}
