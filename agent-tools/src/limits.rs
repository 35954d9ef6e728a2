//! Defaults and limits that several tools share.

use agent_core::http::Retry;

const MAX_RETRIES: u32 = 10;
const ERROR_BYTES: usize = 4096;

pub(crate) fn retry(retries: u32) -> Result<Retry, String> {
    if retries <= MAX_RETRIES {
        Ok(Retry::new(retries))
    } else {
        Err(format!("must be at most {MAX_RETRIES}"))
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

/// Cuts a server's error text. Mask secrets before calling this, since half a secret matches no mask.
pub(crate) fn shorten_error(text: &mut String) {
    if text.len() > ERROR_BYTES {
        text.truncate(text.floor_char_boundary(ERROR_BYTES));
        text.push('…');
    }
}
