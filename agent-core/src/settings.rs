//! Range checks for numeric settings. Pass their results to
//! [`Faults::check`](crate::Faults::check).
//!
//! ```
//! use agent_core::{Faults, settings};
//!
//! let mut faults = Faults::default();
//! assert!(faults.check("timeout_secs", settings::timeout(1.5)).is_some());
//! assert!(faults.check("lease_secs", settings::seconds(f64::NAN, 1.0..=60.0)).is_none());
//! assert_eq!(faults.to_string(), "lease_secs: must be from 1 to 60 seconds");
//! ```

use std::ops::RangeInclusive;
use std::time::Duration;

const DAY_SECS: f64 = 86_400.0;

/// A setting's value is outside its range. The message gives the range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be {0}")]
pub struct OutOfRange(String);

/// Converts a number of seconds that must lie in this range.
pub fn seconds(secs: f64, range: RangeInclusive<f64>) -> Result<Duration, OutOfRange> {
    Duration::try_from_secs_f64(secs)
        .ok()
        .filter(|_| range.contains(&secs))
        .ok_or_else(|| OutOfRange(format!("from {} to {} seconds", range.start(), range.end())))
}

/// Converts a number of seconds that must be above zero and at most `most`.
pub fn positive_seconds(secs: f64, most: f64) -> Result<Duration, OutOfRange> {
    seconds(secs, 0.0..=most)
        .ok()
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| OutOfRange(format!("above 0 and at most {most} seconds")))
}

/// Converts a time limit for one request, which must be above zero and at most a day.
pub fn timeout(secs: f64) -> Result<Duration, OutOfRange> {
    positive_seconds(secs, DAY_SECS)
}

/// Checks that a count lies in this range. End the range at `usize::MAX` for no upper bound.
pub fn within(value: usize, range: RangeInclusive<usize>) -> Result<usize, OutOfRange> {
    match (range.contains(&value), range.into_inner()) {
        (true, _) => Ok(value),
        (false, (least, usize::MAX)) => Err(OutOfRange(format!("at least {least}"))),
        (false, (least, most)) => Err(OutOfRange(format!("from {least} to {most}"))),
    }
}
