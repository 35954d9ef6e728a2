//! Which messages the server accepts.

use crate::parts;
use crate::protocol::{Content, ErrorCode, Message, Part, RpcError, Sender};
use agent_core::media_type::essence;

const MAX_ID_BYTES: usize = 256;
/// A part takes far more memory than its few bytes in a request.
const MAX_PARTS: usize = 1000;

pub(super) fn check(message: &Message, input_modes: &[String]) -> Result<(), RpcError> {
    let invalid = |fault: String| Err(RpcError::invalid_params(fault));
    if message.message_id.is_empty() || message.role != Sender::User {
        return invalid("A message needs a `messageId`, and the `role` of a user.".into());
    }
    let mut ids = [&message.message_id].into_iter().chain(&message.context_id);
    if ids.any(|id| id.len() > MAX_ID_BYTES) {
        return invalid(format!("An id may have {MAX_ID_BYTES} bytes at most."));
    }
    if !(1..=MAX_PARTS).contains(&message.parts.len()) {
        return invalid(format!("A message needs from 1 to {MAX_PARTS} `parts`."));
    }
    let unsupported =
        |fault: String| Err(ErrorCode::CONTENT_TYPE_NOT_SUPPORTED.with_message(fault));
    message.parts.iter().try_for_each(|part| match part.content {
        Content::Unknown => invalid("A part needs text, data or a file.".into()),
        Content::Text(_) | Content::Data(_) => Ok(()),
        // The agent gets no more of such a link than its address.
        Content::Url(_) if part.media_type.is_none() => Ok(()),
        _ if !is_accepted(part, input_modes) => {
            unsupported(format!("A file's media type must be one of {input_modes:?}."))
        }
        Content::Bytes(ref bytes) if is_unreadable(bytes, part.media_type.as_deref().unwrap_or_default()) => unsupported(
            "A text file is not UTF-8, or holds a NUL byte. Save it as UTF-8, or name its encoding, as in `text/csv; charset=windows-1252`.".into(),
        ),
        _ => Ok(()),
    })
}

fn is_unreadable(file: &[u8], media_type: &str) -> bool {
    parts::is_text(media_type) && parts::decode(file, media_type).is_none()
}

fn is_accepted(file: &Part, input_modes: &[String]) -> bool {
    let media_type = essence(file.media_type.as_deref().unwrap_or_default());
    let family = format!("{}/*", media_type.split('/').next().unwrap_or_default());
    input_modes.iter().any(|mode| {
        [&*media_type, &family, "*/*"].iter().any(|name| mode.eq_ignore_ascii_case(name))
    })
}
