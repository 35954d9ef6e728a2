//! The job that every measurement does: look up nine orders, one a step, and then answer.

use std::sync::Arc;

use agent_core::{
    Assistant, AssistantBuilder, Content, Message, Model, ModelError, ModelRequest, ModelResponse,
    Role, ToolCall, async_trait, tool,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Barrier;

pub(crate) const CALLS: usize = 9;
pub(crate) const STEPS: u32 = CALLS as u32 + 1;
pub(crate) const PROMPT: &str =
    "You help the customers of an online shop. Look up each order before you answer.";
pub(crate) const QUESTION: &str = "Where are my orders?";
pub(crate) const ANSWER: &str = "All of your orders have shipped.";
pub(crate) const TOOL: &str = "order_status";
pub(crate) const DESCRIPTION: &str = "Looks up one order.";

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Lookup {
    order: usize,
}

#[derive(Serialize)]
pub(crate) struct Order {
    order: usize,
    tracking: String,
}

impl Lookup {
    pub(crate) fn arguments(order: usize) -> Value {
        json!({"order": order})
    }

    /// An order of about this many bytes.
    pub(crate) fn find(&self, bytes: usize) -> Order {
        const LINE: &str = "Left the depot at noon. ";
        Order { order: self.order, tracking: LINE.repeat(bytes / LINE.len()) }
    }
}

pub(crate) fn assistant(model: impl Model, result_bytes: usize) -> AssistantBuilder {
    let lookup =
        tool(TOOL, DESCRIPTION, move |lookup: Lookup| async move { Ok(lookup.find(result_bytes)) });
    Assistant::builder("support").prompt(PROMPT).model(model).tool(lookup)
}

/// Plays the job from the request alone, so that any number of runs can share it.
#[derive(Default)]
pub(crate) struct Stateless {
    /// Where each run waits, twice, before its answer.
    pub(crate) gate: Option<Arc<Barrier>>,
}

#[async_trait]
impl Model for Stateless {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let order =
            request.messages.iter().rev().take_while(|message| message.role != Role::User).count()
                / 2;
        if order < CALLS {
            let call =
                ToolCall::new(format!("call_{order}"), TOOL, Lookup::arguments(order).to_string());
            return Ok(ModelResponse::new(Message::assistant(Content::None).with_calls([call])));
        }
        if let Some(gate) = &self.gate {
            gate.wait().await;
            gate.wait().await;
        }
        Ok(ModelResponse::new(Message::assistant(ANSWER)))
    }
}
