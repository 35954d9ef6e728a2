//! A response's finished items: which of them are the answer, and what is stored of the rest.

use serde_json::Value;

use crate::remote::media::is_blank;
use crate::remote::reply::{items, layout, text};

/// Whether an item is part of the answer. Commentary, which a model writes about its work before it answers,
/// is not.
pub(super) fn is_answer(item: &Value) -> bool {
    item["type"] == "message" && item["phase"] != "commentary"
}

/// An item's texts, and a refusal's words.
pub(super) fn texts(item: &Value) -> impl Iterator<Item = &str> {
    let parts = items(&item["content"]).iter();
    let parts = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
    item["content"].as_str().into_iter().chain(parts)
}

/// The layout to store with the message, so that its items can be sent back.
pub(super) fn layout_of(mut output: Vec<Value>) -> Vec<Value> {
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    output.retain(|item| !(item["type"] == "message" && texts(item).all(is_blank)));
    // Reasoning that nothing followed would be refused.
    while output.pop_if(|item| is_reasoning(item)).is_some() {}
    // So would reasoning that has no content, and refers to the server's own store.
    let is_bare = |item: &Value| {
        text(&item["encrypted_content"]).is_empty() && items(&item["content"]).is_empty()
    };
    if output.iter().any(|item| is_reasoning(item) && is_bare(item)) {
        output.retain(|item| !is_reasoning(item));
    }
    let is_linked = output.iter().any(is_reasoning);

    let stored = |mut item: Value| {
        let mut slot = match text(&item["type"]) {
            "function_call" => layout::call_slot(),
            _ if is_answer(&item) => layout::text_slot(texts(&item).map(str::len).sum()),
            "message" => return Some(item),
            // An item of a server's own tool goes back only as what followed some reasoning.
            _ if !is_linked || layout::is_slot(&item) => return None,
            kind => {
                // OpenAI writes these on reasoning, and has refused to read them.
                let is_reasoning = kind == "reasoning";
                item.as_object_mut()?.retain(|field, value| {
                    let is_empty =
                        value.is_null() || (field == "content" && items(value).is_empty());
                    !(is_reasoning && (is_empty || field == "status"))
                });
                return Some(item);
            }
        };
        for field in ["id", "phase"] {
            if item[field].is_string() {
                slot[field] = item[field].take();
            }
        }
        Some(slot)
    };
    output.into_iter().filter_map(stored).collect()
}
