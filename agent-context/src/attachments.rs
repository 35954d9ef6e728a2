//! What stays of a message's content when its text is replaced.

use agent_core::{Content, Part};

/// The parts that are not text: media, and those in a syntax that we do not know.
pub(crate) fn attachments(content: &Content) -> impl Iterator<Item = &Part> {
    let parts = content.parts().iter();
    parts.filter(|part| !matches!(part, Part::Text { .. }))
}

pub(crate) fn with_attachments<'a>(
    text: String,
    attachments: impl IntoIterator<Item = &'a Part>,
) -> Content {
    let mut parts: Vec<_> = attachments.into_iter().cloned().collect();
    if parts.is_empty() {
        return Content::Text(text);
    }
    parts.insert(0, Part::text(text));
    Content::Parts(parts)
}
