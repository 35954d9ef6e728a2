//! Reads a finish reason. One list serves every API, since gateways pass one provider's reasons through
//! another's API.

use agent_core::{Finish, ModelErrorKind};

use crate::remote::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::remote) enum FinishReason {
    Finished(Finish),
    /// The server wants the reply sent back, so that it can go on.
    Paused,
}

impl FinishReason {
    /// Returns `None` if no reason is given. An unknown reason is an error, since the reply may not be safe
    /// to act on.
    pub(in crate::remote) fn of(reason: &str) -> Result<Option<Self>, Failure> {
        let lowered = reason.to_ascii_lowercase();
        // Gemini adds a detail after a colon.
        let finish = match lowered.split(':').next().unwrap_or_default() {
            "" | "null" | "none" => return Ok(None),
            "pause_turn" | "compaction" => return Ok(Some(Self::Paused)),
            "stop" | "stop_sequence" | "end_turn" | "end" | "eos" | "eos_token" | "complete"
            | "completed" | "normal" | "tool_calls" | "tool_call" | "tool_use"
            | "function_call" => Finish::Complete,
            "length"
            | "max_tokens"
            | "model_length"
            | "model_context_window_exceeded"
            | "repetition" => Finish::Length,
            "content_filter"
            | "content_filtered"
            | "refusal"
            | "safety"
            | "sensitive"
            | "recitation"
            | "prohibited_content"
            | "blocklist"
            | "spii"
            | "guardrail_intervened" => Finish::Refusal,
            "error"
            | "abort"
            | "network_error"
            | "server_timeout"
            | "insufficient_system_resource"
            | "function_call_filter"
            | "malformed_function_call"
            | "schema_enforcement_failed" => {
                let message = format!("the server gave up on the reply ({lowered})");
                return Err(Failure::new(ModelErrorKind::Server, message).transient());
            }
            _ => {
                let message = format!("the reply stopped for an unknown reason ({reason})");
                return Err(Failure::new(ModelErrorKind::BadReply, message));
            }
        };
        Ok(Some(Self::Finished(finish)))
    }
}
