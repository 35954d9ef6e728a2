//! A support agent that gives refunds to a billing agent.

use std::time::Duration;

use agent_core::{
    Assistant, Context, Faults, Message, Model, ModelError, ModelRequest, ModelResponse, Role,
    ToolCall, ToolExt, ToolResult, async_trait, tool,
};
use serde_json::json;

pub(crate) const ROOT: &str = "support";

pub(crate) fn support() -> Result<Assistant, Faults> {
    let billing = Assistant::builder("billing")
        .description("Refunds orders.")
        .prompt("You refund orders, and write a receipt.")
        .model(ToyModel { thinks_for: Duration::from_secs(2) })
        .tool(tool("refund", "Refunds an order.", refund).require_approval())
        .build()?;
    let model = ToyModel { thinks_for: Duration::ZERO };
    Assistant::builder(ROOT).prompt("You help customers.").model(model).delegate(billing).build()
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The order's number.
    number: u32,
}

/// The tenant comes from the run, so no model can name another.
async fn refund(order: Order, context: Context) -> ToolResult<String> {
    let shop = context.identity().tenant().ok_or("there is no shop")?;
    let receipt = format!("Order {} at {shop} is refunded.", order.number);
    println!("{receipt}");
    Ok(receipt)
}

/// Stands in for an `agent_models::ChatModel`. It passes the first number that it is told to its
/// one tool, and repeats the result.
struct ToyModel {
    thinks_for: Duration,
}

#[async_trait]
impl Model for ToyModel {
    fn name(&self) -> &str {
        "toy"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let mut unanswered =
            request.messages.iter().rev().take_while(|it| it.role != Role::Assistant);
        let text = request.messages.last().map(|message| message.text()).unwrap_or_default();
        let number =
            text.split(|c: char| !c.is_ascii_digit()).find_map(|it| it.parse::<u32>().ok());
        let reply = match (
            unanswered.find(|it| it.role == Role::Tool),
            number.zip(request.tools.first()),
        ) {
            (Some(result), _) => {
                tokio::time::sleep(self.thinks_for).await;
                Message::assistant(&*result.text())
            }
            (None, Some((number, tool))) => {
                let arguments = if tool.name == "refund" {
                    json!({"number": number})
                } else {
                    json!({"task": text})
                };
                Message::assistant("One moment. ").with_calls([ToolCall::new(
                    "call-1",
                    &tool.name,
                    arguments.to_string(),
                )])
            }
            (None, None) => Message::assistant("Which order should I refund?"),
        };
        if let Some(on_text) = request.on_text {
            reply.text().split_inclusive(' ').for_each(on_text);
        }
        Ok(ModelResponse::new(reply))
    }
}
