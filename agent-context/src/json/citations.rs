//! Removes the citations of web searches that are not in the window, since Anthropic refuses those.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use super::cursor::Fields;
use super::outline::offset;

/// The addresses that the searches in these messages found.
pub(super) fn sources<'a>(messages: impl Iterator<Item = &'a str>) -> HashSet<Cow<'a, str>> {
    let blocks = messages.flat_map(Fields::of).flat_map(|message| message.blocks());
    let searches = blocks.filter(|(_, block)| block.is("web_search_tool_result"));
    searches
        .flat_map(|(_, search)| search.blocks())
        .filter_map(|(_, page)| page.text("url"))
        .collect()
}

/// The message without its citations of `lost` sources, or `None` if it has none. Other blocks are copied.
pub(super) fn without(message: &str, lost: &HashSet<Cow<'_, str>>) -> Option<String> {
    let is_lost = |citation: &Value| {
        citation["type"] == "web_search_result_location"
            && citation["url"].as_str().is_some_and(|url| lost.contains(url))
    };
    let (mut written, mut copied) = (String::new(), 0);
    for (json, _) in
        Fields::of(message).ok()?.blocks().filter(|(_, block)| block.get("citations").is_some())
    {
        let mut block: Value = serde_json::from_str(json).ok()?;
        let Some(citations) =
            block["citations"].as_array_mut().filter(|all| all.iter().any(is_lost))
        else {
            continue;
        };
        citations.retain(|citation| !is_lost(citation));
        if citations.is_empty() {
            block.as_object_mut()?.remove("citations");
        }
        written.push_str(&message[copied..offset(message, json)]);
        written.push_str(&block.to_string());
        copied = offset(message, json) + json.len();
    }
    (copied > 0).then(|| written + &message[copied..])
}
