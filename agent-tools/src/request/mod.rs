//! Builds the parts of a request from an author's templates and a model's arguments.

mod approval;
mod headers;
mod parameters;
mod placed;
pub(crate) mod schema;
mod signature;
pub(crate) mod style;
mod url;
mod values;

use std::borrow::Cow;

use agent_core::http::{Url, is_loopback};
use agent_core::secret::Redactor;
use agent_core::{Context, Secret};

pub(crate) use self::approval::Approval;
pub(crate) use self::headers::Headers;
pub(crate) use self::parameters::{Parameters, Slot};
pub(crate) use self::placed::{Location, Placed, Source};
pub(crate) use self::signature::Signature;
pub(crate) use self::style::{Encoding, Style};
pub(crate) use self::url::{UrlTemplate, encode_path};
pub(crate) use self::values::Values;
use crate::CallError;

/// The text that replaces a secret wherever a request is shown.
pub(crate) const MASK: &str = "[redacted]";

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

/// A redactor for the run's secrets and these ones. Usually they are among the run's already, and nothing is
/// copied.
pub(crate) fn redactor_for<'a>(secrets: &[Secret], context: &'a Context) -> Cow<'a, Redactor> {
    let mut redactor = Cow::Borrowed(context.redactor());
    for secret in secrets {
        if redactor.redact(secret.expose()) != MASK {
            redactor.to_mut().add(secret);
        }
    }
    redactor
}
