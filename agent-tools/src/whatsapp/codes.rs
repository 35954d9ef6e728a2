//! What each of the Cloud API's error codes means for the message.

use std::time::Duration;

/// What became of a message that the API did not accept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    /// Not sent, and the same request will fail again.
    Refused,
    /// Not sent, but it may go through later.
    Deferred,
    /// It may have been sent.
    Unknown,
}

/// The least time to wait after this code. WhatsApp sends no `Retry-After`, and the usual backoff is too
/// short.
pub(super) fn min_wait(code: i64) -> Option<Duration> {
    // One message to a recipient about every six seconds.
    (code == 131_056).then_some(Duration::from_secs(6))
}

/// The message's outcome, and the cause with its remedy. Returns `None` for an unknown code.
pub(super) fn explain(code: i64) -> Option<(Outcome, &'static str)> {
    use Outcome::{Deferred, Refused, Unknown};

    Some(match code {
        0 | 190 => {
            (Refused, "the access token is invalid or has expired; the operator must renew it")
        }
        3 | 10 | 200..=299 => {
            (Refused, "the access token lacks permission to send from this number")
        }
        100 | 131_008 | 131_009 => (Refused, "a value in the request is missing or invalid"),
        368 | 131_031 => (Refused, "the account is restricted for breaking WhatsApp's policy"),
        131_005 => (Refused, "the access token lacks permission, or it was withdrawn"),
        131_042 => (Refused, "the account has a problem with its payment method"),
        131_026 => {
            (Refused, "the recipient cannot be reached; check that the number uses WhatsApp")
        }
        131_030 => (Refused, "the recipient is not on this test number's allowed list"),
        131_048 => (Refused, "the sending number is restricted after spam reports"),
        131_049 => (Refused, "the recipient has had too many marketing messages; wait a day"),
        131_050 => (Refused, "the recipient has opted out of marketing messages"),
        132_000 => (Refused, "the number of values differs from that of the approved template"),
        132_001 => (Refused, "no approved template has this name and language"),
        132_005 => (Refused, "the message is too long with these values; shorten them"),
        132_012 => (Refused, "a value is not of the kind that the approved template expects"),
        132_015 => (Refused, "the template is paused for low quality"),
        132_016 => (Refused, "the template is disabled for good; the operator must make a new one"),
        132_018 => (Refused, "a value holds characters that templates do not allow"),
        4 | 80_007 | 130_429 => (Deferred, "the account is sending too fast"),
        131_056 => (Deferred, "too many messages went to this recipient in a short time"),
        2 | 131_016 | 131_057 => (Deferred, "the service is unavailable for now"),
        1 | 131_000 => (Unknown, "WhatsApp reported an internal error"),
        _ => return None,
    })
}
