//! Thinking that has gone stale.
//!
//! Recent models tie a thinking block to all that came before it, and refuse the block once
//! trimming, compression or recalled memories have changed any of that. Older models take it
//! anyway and are better off with it, so nothing is dropped until the server objects.

use serde_json::json;

use super::Body;
use super::messages::{Block, Marked};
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
    pub(super) fn apply(self, body: &mut Body<'_>) -> Option<Self> {
        let is_thinking = |marked: &Marked<'_>| match marked.block {
            Block::Opaque(block) => {
                matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking"))
            }
            _ => false,
        };
        let contents = body.messages.iter_mut().map(|turn| &mut turn.content);
        let mut with_thinking = contents.filter(|blocks| blocks.iter().any(is_thinking)).peekable();
        with_thinking.peek()?;
        let options = &mut body.options;
        match self {
            Self::Replay => {}
            Self::ServerDrops => {
                if !options["thinking"].is_object() {
                    options["thinking"] = json!({ "type": "adaptive" });
                }
                options["thinking"]["block_binding"] =
                    json!({ "prefix_mismatch_behavior": "drop_block" });
            }
            Self::Omit => {
                with_thinking.for_each(|blocks| blocks.retain(|block| !is_thinking(block)));
                // With a fixed budget, the last calls must come with their thinking.
                if options["thinking"]["type"] == "enabled" {
                    options.as_object_mut()?.remove("thinking");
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
