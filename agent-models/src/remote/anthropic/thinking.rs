//! Thinking that has gone stale.
//!
//! Recent models tie a thinking block to all that came before it, and refuse the block once
//! trimming, compression or recalled memories have changed any of that. Older models take it
//! anyway and are better off with it, so nothing is dropped until the server objects.

use serde_json::{Value, json};

use crate::remote::failure::Failure;

pub(super) const BETA: &str = "thinking-binding-controls-2026-08-01";

/// What a request does about it. Each refusal leads to a later one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stale {
    /// Sends every block.
    Replay,
    /// Sends every block, and asks the server to drop those that no longer fit.
    ServerDrops,
    /// Sends none.
    Omit,
}

impl Stale {
    /// Changes the body to suit. It gives `None`, and changes nothing, when there is no thinking.
    pub(super) fn apply(self, body: &mut Value) -> Option<Self> {
        let is_thinking = |block: &Value| {
            matches!(
                block["type"].as_str(),
                Some("thinking" | "redacted_thinking")
            )
        };
        let messages = body.get_mut("messages")?.as_array_mut()?.iter_mut();
        let contents = messages.filter_map(|message| message.get_mut("content")?.as_array_mut());
        let mut with_thinking = contents
            .filter(|blocks| blocks.iter().any(is_thinking))
            .peekable();
        with_thinking.peek()?;
        match self {
            Self::Replay => {}
            Self::ServerDrops => {
                if !body["thinking"].is_object() {
                    body["thinking"] = json!({ "type": "adaptive" });
                }
                body["thinking"]["block_binding"] =
                    json!({ "prefix_mismatch_behavior": "drop_block" });
            }
            Self::Omit => {
                with_thinking.for_each(|blocks| blocks.retain(|block| !is_thinking(block)));
                // With a fixed budget, the last calls must come with their thinking.
                if body["thinking"]["type"] == "enabled" {
                    body.as_object_mut()?.remove("thinking");
                }
            }
        }
        Some(self)
    }

    /// What to try after this failure, if it is about thinking.
    pub(super) fn after(self, failure: &Failure) -> Option<Self> {
        let says = |words| failure.status == Some(400) && failure.message.contains(words);
        match self {
            Self::Replay if says("prefix_mismatch_behavior") => Some(Self::ServerDrops),
            Self::Replay if says("thinking") && (says("signature") || says("block")) => {
                Some(Self::Omit)
            }
            // A gateway may not pass the beta on.
            Self::ServerDrops if says("thinking") || says("block_binding") || says("beta") => {
                Some(Self::Omit)
            }
            _ => None,
        }
    }
}
