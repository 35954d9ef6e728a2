//! The generated card. A caller that does not say which version it reads gets the fields of both 1.0 and 0.3.

use std::sync::Arc;

use agent_core::hash::sha256_hex;
use axum::extract::{OriginalUri, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::{Value, json};

use super::Shared;
use super::access::{self, Access};
use super::endpoint::requested_version;
use crate::card::JSON_RPC;
use crate::protocol::Version;
use crate::protocol::rpc::VERSION_HEADER;

pub(super) async fn serve(
    State(shared): State<Arc<Shared>>,
    OriginalUri(uri): OriginalUri,
    request: Parts,
) -> Response {
    let url = shared.settings.public_url.clone().unwrap_or_else(|| {
        let is_secure =
            request.headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let scheme = if is_secure { "https" } else { request.uri.scheme_str().unwrap_or("http") };
        let mounted_at =
            uri.path().strip_suffix(request.uri.path()).filter(|path| !path.is_empty());
        let authority = access::authority(&request).unwrap_or("localhost");
        format!("{scheme}://{authority}{}", mounted_at.unwrap_or("/"))
    });
    let asked_for = requested_version(&request).and_then(|version| Version::parse(&version));
    let with_legacy = shared.settings.legacy_card_fields && asked_for != Some(Version::V1);
    let card = describe(&shared, &url, with_legacy).to_string();
    let etag = format!("\"{}\"", sha256_hex(&card));
    let known = request.headers.get(IF_NONE_MATCH).and_then(|known| known.to_str().ok());
    let is_known = known.is_some_and(|known| known.contains(&etag));
    let modified = DateTimePrinter::new().timestamp_to_rfc9110_string(&shared.started);
    let headers = [
        (CONTENT_TYPE, "application/json".into()),
        // The card holds what the request's headers said, so no shared cache may keep it.
        (CACHE_CONTROL, "private, max-age=300".into()),
        (VARY, VERSION_HEADER.into()),
        (ETAG, etag),
        (LAST_MODIFIED, modified.unwrap_or_default()),
    ];
    if is_known {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, card).into_response()
    }
}

/// The card reveals only the agent's name and description, and not its prompt, tools or delegates.
fn describe(shared: &Shared, url: &str, with_legacy: bool) -> Value {
    let profile = shared.agent.profile();
    let description =
        if profile.description.is_empty() { &profile.name } else { &profile.description };
    let interface = |version: Version| json!({"url": url, "protocolBinding": JSON_RPC, "protocolVersion": version.as_str()});
    let mut card = json!({
        "name": profile.name,
        "description": description,
        "version": shared.settings.version,
        "supportedInterfaces": [interface(Version::V1), interface(Version::V03)],
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": shared.settings.input_modes,
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{"id": profile.key, "name": profile.name, "description": description, "tags": [profile.key]}],
    });
    if with_legacy {
        card["url"] = url.into();
        card["preferredTransport"] = JSON_RPC.into();
        card["protocolVersion"] = "0.3.0".into();
    }
    let schemes = schemes(&shared.access, with_legacy);
    if !schemes.is_empty() {
        let requirements = |scopes: Value| {
            let each = schemes.iter().map(move |(name, _)| json!({*name: scopes}));
            each.chain(shared.access.is_optional().then(|| json!({})))
        };
        card["securityRequirements"] =
            requirements(json!({"list": []})).map(|schemes| json!({"schemes": schemes})).collect();
        if with_legacy {
            card["security"] = requirements(json!([])).collect();
        }
        card["securitySchemes"] = schemes.into_iter().collect();
    }
    card
}

fn schemes(access: &Access, with_legacy: bool) -> Vec<(&'static str, Value)> {
    let scheme = |kind: &str, fields: Value, legacy: Value| {
        let mut scheme = if with_legacy { legacy } else { json!({}) };
        scheme[kind] = fields;
        scheme
    };
    let bearer = access.takes_bearer().then(|| {
        let legacy = json!({"type": "http", "scheme": "Bearer"});
        ("bearer", scheme("httpAuthSecurityScheme", json!({"scheme": "Bearer"}), legacy))
    });
    let api_key = access.api_key_header().map(|name| {
        let fields = json!({"location": "header", "name": name});
        let legacy = json!({"type": "apiKey", "in": "header", "name": name});
        ("apiKey", scheme("apiKeySecurityScheme", fields, legacy))
    });
    bearer.into_iter().chain(api_key).collect()
}
