//! OpenAPI parameters, whose place in the request comes from the description and not from a placeholder.

use agent_core::template::JsonTemplate;
use serde::Deserialize;

use super::Encoding;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

#[derive(Debug, Clone)]
pub(crate) struct Placed {
    /// Its name in the request. In a path it stands as `{name}`.
    pub(crate) name: String,
    pub(crate) location: Location,
    pub(crate) encoding: Encoding,
    pub(crate) source: Source,
}

#[derive(Debug, Clone)]
#[cfg_attr(
    not(feature = "openapi"),
    expect(dead_code, reason = "only descriptions place parameters")
)]
pub(crate) enum Source {
    /// The model's argument of this name.
    Argument(String),
    /// The author's value.
    Bound(JsonTemplate),
}
