//! A limit on the memory that one message from a server may take.
//!
//! rmcp limits only a message's bytes, and a few megabytes of tiny objects parse into gigabytes.

use agent_core::http::{JSON_SPARE_BYTES, check_json_size};
use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

/// The same as rmcp's limit on a line.
pub(super) const MAX_BYTES: usize = 16 << 20;
const MAX_ID_BYTES: usize = 256;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    method: Option<IgnoredAny>,
}

/// If a message is over the limit, returns what to parse in its place. That is an error for a response, and
/// empty text for anything else.
pub(super) fn replacement(message: &[u8]) -> Option<String> {
    let problem = match check_json_size(message, JSON_SPARE_BYTES) {
        Err(dense) => dense.to_string(),
        Ok(()) if message.len() > MAX_BYTES => "it is over 16 MiB".to_owned(),
        Ok(()) => return None,
    };
    Some(match serde_json::from_slice(message) {
        Ok(Envelope { id, method: None }) if id.get().len() <= MAX_ID_BYTES => {
            let message =
                format!("it answered, but the answer is unusable: {problem}; ask for less");
            let error = json!({ "code": ErrorCode::INTERNAL_ERROR, "message": message });
            format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
        }
        _ => String::new(),
    })
}
