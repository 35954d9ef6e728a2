//! Fits tool names that come from a server or a description to the length that models accept.

const MAX_NAME_BYTES: usize = 64;

/// The name with this suffix, cut so that the two together are not too long.
pub(crate) fn fit_name(name: &str, suffix: &str) -> String {
    format!("{}{suffix}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())])
}

/// The first of `stem`, `stem_2`, `stem_3` and so on that `claim` accepts. After 9 the numbers continue from
/// the tool's `position`, so that many tools with one stem do not take quadratic time.
pub(crate) fn unique_name(
    stem: &str,
    position: usize,
    claim: impl FnMut(&String) -> bool,
) -> String {
    let numbered = (2..10).chain(position..).map(|number| fit_name(stem, &format!("_{number}")));
    [fit_name(stem, "")].into_iter().chain(numbered).find(claim).unwrap_or_default()
}
