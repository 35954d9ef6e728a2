//! Retries with exponential backoff and jitter, which respect the server's `Retry-After`.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

/// An error that knows whether trying again may help.
pub trait Retryable {
    /// Whether the same attempt may succeed later.
    fn is_transient(&self) -> bool;

    /// The least wait that the server asked for.
    fn retry_after(&self) -> Option<Duration> {
        None
    }
}

/// A policy for retrying after a transient failure. The default makes no retries.
///
/// The waits start at 0.5 s and double up to 8 s, each shortened by up to half at random. If the server
/// names a wait, that is kept in full and lengthened at random, so that callers who were refused
/// together do not come back together. If it names over 120 s, there is no retry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Retry {
    retries: u32,
    first_wait: Duration,
    longest_wait: Duration,
    longest_retry_after: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Retry {
    /// Allows up to `retries` more attempts after the first.
    pub const fn new(retries: u32) -> Self {
        Self {
            retries,
            first_wait: Duration::from_millis(500),
            longest_wait: Duration::from_secs(8),
            longest_retry_after: Duration::from_secs(120),
        }
    }

    /// Sets the first wait, and the longest that doubling may reach.
    pub const fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.first_wait = first;
        self.longest_wait = longest;
        self
    }

    /// Sets the longest wait that a server may ask for.
    pub const fn longest_retry_after(mut self, longest: Duration) -> Self {
        self.longest_retry_after = longest;
        self
    }

    /// Runs `attempt` until it succeeds, fails for good or has no retries left, and returns its
    /// last result. Dropping the future ends any wait.
    pub async fn run<T, E, F>(self, mut attempt: impl FnMut() -> F) -> Result<T, E>
    where
        E: Retryable,
        F: Future<Output = Result<T, E>>,
    {
        let mut retried = 0;
        loop {
            let wait = match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => self.wait_after(&error, retried).ok_or(error)?,
            };
            retried += 1;
            tracing::debug!(retry = retried, ?wait, "waiting to try again");
            tokio::time::sleep(wait).await;
        }
    }

    /// Returns how long to wait after `error` when `retried` retries have been made, or `None` to give up.
    /// Use it in loops that cannot be written as [`run`](Self::run).
    pub fn wait_after(&self, error: &impl Retryable, retried: u32) -> Option<Duration> {
        if retried >= self.retries || !error.is_transient() {
            return None;
        }
        let doubled = self.first_wait.saturating_mul(2u32.saturating_pow(retried));
        let half = doubled.min(self.longest_wait) / 2;
        let least = match error.retry_after() {
            Some(asked) if asked > self.longest_retry_after => return None,
            Some(asked) => asked,
            None => half,
        };
        Some(least.saturating_add(half.max(least / 4).mul_f64(fastrand::f64())))
    }
}

/// What a response's headers say about trying again.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RetryHints {
    pub(super) should_retry: Option<bool>,
    pub(super) wait: Option<Duration>,
}

impl RetryHints {
    pub(super) fn from_headers(headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name)?.to_str().ok();
        let number = |name, per_second: f64| {
            let amount = header(name)?.parse::<f64>().ok().filter(|n| *n >= 0.0)?;
            Some(Duration::try_from_secs_f64(amount / per_second).unwrap_or(Duration::MAX))
        };
        let until_date = || {
            let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
            date.duration_since(SystemTime::now()).ok()
        };
        Self {
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
            wait: number("retry-after-ms", 1000.0)
                .or_else(|| number("retry-after", 1.0))
                .or_else(until_date),
        }
    }
}
