//! The tool with which a model asks the user a question.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::agents::ASK_USER;
use crate::template::value_text;
use crate::{Context, Tool, ToolDefinition, ToolOutput, ToolResult};

pub(super) struct AskUser(ToolDefinition);

impl AskUser {
    pub(super) fn tool() -> Arc<dyn Tool> {
        let description =
            "Asks the user for something that you cannot go on without, and waits for the answer.";
        let parameters = json!({"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]});
        Arc::new(Self(ToolDefinition::new(ASK_USER, description, parameters)))
    }
}

#[async_trait]
impl Tool for AskUser {
    fn definition(&self) -> &ToolDefinition {
        &self.0
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        // These are the user's own words, which are never summarised.
        Ok(ToolOutput::from(context.ask_for_content(value_text(&arguments["question"]))?).protect())
    }

    fn read_only(&self) -> bool {
        true
    }
}
