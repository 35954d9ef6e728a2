//! Numeric settings that several tools share.

use std::ops::RangeInclusive;
use std::time::Duration;

use agent_core::http::Retry;

const MAX_RETRIES: u32 = 10;
const ERROR_BYTES: usize = 4096;
const MAX_SECS: f64 = 86_400.0;

pub(crate) fn duration(secs: f64) -> Result<Duration, String> {
    if secs > 0.0 && secs <= MAX_SECS {
        Ok(Duration::from_secs_f64(secs))
    } else {
        Err(format!("must be above 0 and at most {MAX_SECS} seconds"))
    }
}

pub(crate) fn retry(retries: u32) -> Result<Retry, String> {
    if retries <= MAX_RETRIES {
        Ok(Retry::new(retries))
    } else {
        Err(format!("must be at most {MAX_RETRIES}"))
    }
}

pub(crate) fn within(value: usize, range: RangeInclusive<usize>) -> Result<usize, String> {
    match (range.contains(&value), range.into_inner()) {
        (true, _) => Ok(value),
        (false, (least, usize::MAX)) => Err(format!("must be at least {least}")),
        (false, (least, most)) => Err(format!("must be from {least} to {most}")),
    }
}

pub(crate) const fn default_timeout_secs() -> f64 {
    30.0
}

pub(crate) const fn default_result_chars() -> usize {
    200_000
}

/// Cuts a result to `max_chars`, and says so at its end.
pub(crate) fn shorten(text: &mut String, max_chars: usize) {
    if text.len() > max_chars
        && let Some((end, _)) = text.char_indices().nth(max_chars)
    {
        let left_out = text[end..].chars().count();
        *text = format!(
            "{}\n[Cut here: {left_out} more characters are not shown. Ask for less at a time.]",
            &text[..end]
        );
    }
}

/// Cuts what a server said about a failure. Mask it first.
pub(crate) fn shorten_error(text: &mut String) {
    if text.len() > ERROR_BYTES {
        text.truncate(text.floor_char_boundary(ERROR_BYTES));
        text.push('…');
    }
}
