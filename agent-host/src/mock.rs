//! A stand-in for a model, so that a project runs with no key and no server.

use std::sync::Arc;

use agent_core::template::Template;
use agent_core::{
    Content, Faults, Message, Model, ModelError, ModelRequest, ModelResponse, Role, ToolCall,
    async_trait,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

const PLACEHOLDERS: [&str; 2] = ["input", "result"];
const NO_RULE: &str =
    "(This is a mock model, and none of its rules fits. Name a real model in agents.toml.)";

/// A stand-in that follows fixed rules and understands nothing.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MockSettings {
    #[serde(rename = "provider")]
    _provider: MockProvider,
    /// The first rule that fits the latest user message is followed.
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum MockProvider {
    Mock,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "MockRule")]
struct Rule {
    /// Text that the message or the name of an attached file must hold, in any case. Without it, every message fits.
    when: String,
    /// A tool to call first. The rule fits only agents that have it.
    call: Option<String>,
    /// The call's arguments. `#{input}` is the message.
    arguments: Map<String, Value>,
    /// The answer. `#{input}` is the message, and `#{result}`, the default, is the call's result.
    reply: Option<String>,
}

impl MockSettings {
    pub(crate) fn build(&self) -> Result<Arc<dyn Model>, Faults> {
        let mut faults = Faults::default();
        for (index, rule) in self.rules.iter().enumerate() {
            if rule.call.is_none() && rule.reply.is_none() {
                faults.add(format!("rules.{index}"), "does nothing: give it a `call` or a `reply`");
            }
        }
        faults.finish().map(|()| Arc::new(self.clone()) as _)
    }
}

#[async_trait]
impl Model for MockSettings {
    fn name(&self) -> &str {
        "mock"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let latest = request.messages.iter().rfind(|message| message.role == Role::User);
        let input = latest.map(|message| message.text()).unwrap_or_default();
        let files = latest.into_iter().flat_map(|message| message.content.media());
        let names = files.filter_map(|file| file.filename.as_deref());
        let in_lower_case =
            Vec::from_iter([&*input].into_iter().chain(names)).join("\n").to_lowercase();
        let is_offered = |name: &String| request.tools.iter().any(|tool| tool.name == *name);
        let rule = self.rules.iter().find(|rule| {
            in_lower_case.contains(&rule.when.to_lowercase()) && rule.call.iter().all(is_offered)
        });
        let Some(rule) = rule else {
            return Ok(ModelResponse::new(Message::assistant(NO_RULE)));
        };

        let last = request.messages.last().filter(|message| message.role == Role::Tool);
        let round = request.messages.iter().rfind(|message| !message.tool_calls.is_empty());
        let has_called = |tool: &str| {
            last.is_some()
                && round.is_some_and(|round| round.tool_calls.iter().any(|call| call.name == tool))
        };
        let result = last.map(|message| message.text()).unwrap_or_default();
        let fill = |text: &str| {
            let value = |name: &str| {
                Ok::<_, std::convert::Infallible>(Value::from(if name == "input" {
                    &*input
                } else {
                    &*result
                }))
            };
            let Ok(filled) =
                Template::parse_known(text, |name| PLACEHOLDERS.contains(&name)).render(value);
            filled
        };
        Ok(ModelResponse::new(match &rule.call {
            Some(tool) if !has_called(tool) => {
                let filled = |value: &Value| {
                    value.as_str().map_or_else(|| value.clone(), |text| fill(text).into())
                };
                let arguments: Value =
                    rule.arguments.iter().map(|(name, value)| (name, filled(value))).collect();
                let id = format!("mock_{}", request.messages.len());
                Message::assistant(Content::None).with_calls([ToolCall::new(
                    id,
                    tool,
                    arguments.to_string(),
                )])
            }
            // A rule's reply is written for a call that worked.
            _ if last.is_some_and(|message| message.is_error) => {
                Message::assistant(result.to_string())
            }
            _ => Message::assistant(fill(rule.reply.as_deref().unwrap_or("#{result}"))),
        }))
    }
}
