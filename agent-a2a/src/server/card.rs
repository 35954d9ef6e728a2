//! The generated card. It has the fields of both 1.0 and 0.3, since a caller need not say which it reads.

use std::sync::Arc;

use axum::extract::{OriginalUri, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LAST_MODIFIED};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::{Value, json};

use super::{Shared, access};
use crate::card::JSON_RPC;
use crate::protocol::Version;
use crate::store::sha256;

pub(super) async fn serve(
    State(shared): State<Arc<Shared>>,
    OriginalUri(uri): OriginalUri,
    request: Parts,
) -> Response {
    let url = shared.settings.public_url.clone().unwrap_or_else(|| {
        let is_secure = request
            .headers
            .get("x-forwarded-proto")
            .is_some_and(|scheme| scheme == "https");
        let scheme = if is_secure {
            "https"
        } else {
            request.uri.scheme_str().unwrap_or("http")
        };
        let mounted_at = uri
            .path()
            .strip_suffix(request.uri.path())
            .filter(|path| !path.is_empty());
        format!(
            "{scheme}://{}{}",
            access::authority(&request).unwrap_or("localhost"),
            mounted_at.unwrap_or("/")
        )
    });
    let card = describe(&shared, &url).to_string();
    let etag = format!("\"{}\"", sha256(&card));
    let known = request
        .headers
        .get(IF_NONE_MATCH)
        .and_then(|known| known.to_str().ok());
    let is_known = known.is_some_and(|known| known.contains(&etag));
    let headers = [
        (CONTENT_TYPE, "application/json".into()),
        // The card holds what the request's headers said, so no shared cache may keep it.
        (CACHE_CONTROL, "private, max-age=300".into()),
        (ETAG, etag),
        (
            LAST_MODIFIED,
            DateTimePrinter::new()
                .timestamp_to_rfc9110_string(&shared.started)
                .unwrap_or_default(),
        ),
    ];
    if is_known {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, card).into_response()
    }
}

/// The agent's name and description are all that is told of it: not its prompt, tools or delegates.
fn describe(shared: &Shared, url: &str) -> Value {
    let profile = shared.agent.profile();
    let description = if profile.description.is_empty() {
        &profile.name
    } else {
        &profile.description
    };
    let interface = |version: Version| json!({"url": url, "protocolBinding": JSON_RPC, "protocolVersion": version.as_str()});
    let mut card = json!({
        "name": profile.name,
        "description": description,
        "version": shared.settings.version,
        "supportedInterfaces": [interface(Version::V1), interface(Version::V03)],
        "url": url,
        "preferredTransport": JSON_RPC,
        "protocolVersion": "0.3.0",
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": shared.settings.input_modes,
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{"id": profile.key, "name": profile.name, "description": description, "tags": [profile.key]}],
    });
    let schemes = shared.access.schemes();
    if !schemes.is_empty() {
        let requirements = |scopes: Value| {
            let each = schemes.iter().map(move |(name, _)| json!({*name: scopes}));
            each.chain(shared.access.is_optional().then(|| json!({})))
        };
        card["securityRequirements"] = requirements(json!({"list": []}))
            .map(|schemes| json!({"schemes": schemes}))
            .collect();
        card["security"] = requirements(json!([])).collect();
        card["securitySchemes"] = schemes.into_iter().collect();
    }
    card
}
