//! The W3C trace context of a request. It is a caller's text, so only what is well formed is passed on.

use axum::http::HeaderMap;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
const MAX_STATE_BYTES: usize = 512;
const MAX_STATE_MEMBERS: usize = 32;

/// The headers to send on, or `None` if the request has no valid `traceparent`.
pub(super) fn headers(request: &HeaderMap) -> Option<Vec<(String, String)>> {
    let [parent] = values(request, PARENT)?[..] else { return None };
    let parent = (PARENT.to_owned(), valid_parent(parent)?);
    let state = values(request, STATE).and_then(|lines| valid_state(&lines));
    Some([parent].into_iter().chain(state.map(|state| (STATE.to_owned(), state))).collect())
}

fn values<'a>(request: &'a HeaderMap, name: &str) -> Option<Vec<&'a str>> {
    request.get_all(name).iter().map(|value| value.to_str().ok()).collect()
}

/// A later version may add fields, and is passed on as the version that is known.
fn valid_parent(text: &str) -> Option<String> {
    let fields: Vec<_> = text.splitn(5, '-').collect();
    let [version, trace, span, flags, ref more @ ..] = fields[..] else { return None };
    let is_hex = |field: &str, length: usize| {
        field.len() == length && field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id =
        |field: &str, length| is_hex(field, length) && field.bytes().any(|byte| byte != b'0');
    let is_version = is_hex(version, 2) && version != "ff" && (version != "00" || more.is_empty());
    let is_valid = is_version && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2);
    is_valid.then(|| format!("00-{trace}-{span}-{flags}"))
}

fn valid_state(lines: &[&str]) -> Option<String> {
    let members = lines.iter().flat_map(|line| line.split(',')).map(str::trim);
    let members: Vec<_> = members.filter(|member| !member.is_empty()).collect();
    let is_member = |member: &&str| {
        member.split_once('=').is_some_and(|(key, value)| {
            let is_key = key.bytes().all(
                |it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/' | b'@'),
            );
            is_key && !key.is_empty() && !value.is_empty() && !value.contains(['=', '\t'])
        })
    };
    let is_valid =
        (1..=MAX_STATE_MEMBERS).contains(&members.len()) && members.iter().all(is_member);
    Some(members.join(",")).filter(|state| is_valid && state.len() <= MAX_STATE_BYTES)
}
