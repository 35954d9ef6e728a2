//! A model that follows a script, for testing agents with no key and no server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;

use crate::sync::lock;
use crate::{
    Content, Message, Model, ModelError, ModelErrorKind, ModelRequest, ModelResponse, ToolCall,
    ToolDefinition,
};

/// A model that answers each request with the next step of its script. Clones share the script.
///
/// ```
/// use agent_core::testing::ScriptedModel;
/// use agent_core::{Assistant, Identity, Subagent};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::BoxError> {
/// let model = ScriptedModel::new().say("Hello!");
/// let agent = Assistant::builder("greeter").prompt("Be kind.").model(model.clone()).build()?;
/// agent.run(Identity::local(), "Hi").await?;
///
/// assert_eq!(model.requests()[0].messages[0].text(), "Be kind.");
/// model.finish()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    steps: VecDeque<Step>,
    requests: Vec<SeenRequest>,
    unexpected: usize,
    calls: usize,
}

#[derive(Debug)]
enum Step {
    Respond(Box<ModelResponse>),
    Fail(ModelError),
    Hang,
}

/// A request that a [`ScriptedModel`] was sent.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SeenRequest {
    /// What the model was shown, the prompt included.
    pub messages: Vec<Message>,
    /// The tools that it was offered.
    pub tools: Vec<Arc<ToolDefinition>>,
    /// The temperature, if one was set.
    pub temperature: Option<f64>,
    /// The schema that the provider was asked to enforce.
    pub output_schema: Option<Value>,
}

/// The error for a script that was not followed exactly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the scripted model got {unexpected_calls} unexpected call(s) and has {unused_steps} unused step(s)"
)]
#[non_exhaustive]
pub struct ScriptError {
    /// Requests that came after the last step.
    pub unexpected_calls: usize,
    /// Steps that no request reached.
    pub unused_steps: usize,
}

impl ScriptedModel {
    /// Creates a model with an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step that answers with text.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.respond(ModelResponse::new(Message::assistant(text.into())))
    }

    /// Adds a step that calls one tool.
    pub fn call(self, tool: &str, arguments: Value) -> Self {
        self.calls([(tool, arguments)])
    }

    /// Adds a step that calls several tools at once. Calls get the ids `call_0`, `call_1` and so
    /// on.
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let calls = calls.into_iter().map(|(tool, arguments)| {
            let mut script = lock(&self.0);
            script.calls += 1;
            ToolCall::new(format!("call_{}", script.calls - 1), tool, arguments.to_string())
        });
        let message = Message::assistant(Content::None).with_calls(calls);
        self.respond(ModelResponse::new(message))
    }

    /// Adds a step with any response: broken arguments, usage, a finish reason.
    pub fn respond(self, response: ModelResponse) -> Self {
        self.step(Step::Respond(Box::new(response)))
    }

    /// Adds a step that fails.
    pub fn fail(self, error: ModelError) -> Self {
        self.step(Step::Fail(error))
    }

    /// Adds a step that never answers.
    pub fn hang(self) -> Self {
        self.step(Step::Hang)
    }

    fn step(self, step: Step) -> Self {
        lock(&self.0).steps.push_back(step);
        self
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<SeenRequest> {
        lock(&self.0).requests.clone()
    }

    /// Checks that the script was followed exactly.
    ///
    /// # Errors
    ///
    /// Fails if a step was not used, or if a request came after the last step.
    pub fn finish(&self) -> Result<(), ScriptError> {
        let script = lock(&self.0);
        match (script.unexpected, script.steps.len()) {
            (0, 0) => Ok(()),
            (unexpected_calls, unused_steps) => Err(ScriptError { unexpected_calls, unused_steps }),
        }
    }

    fn next_step(&self, request: &ModelRequest<'_>) -> Step {
        let mut script = lock(&self.0);
        script.requests.push(SeenRequest {
            messages: request.messages.iter().map(|message| Message::clone(message)).collect(),
            tools: request.tools.to_vec(),
            temperature: request.temperature,
            output_schema: request.output_schema.cloned(),
        });
        script.steps.pop_front().unwrap_or_else(|| {
            script.unexpected += 1;
            let last = request.messages.last().map(|message| message.text()).unwrap_or_default();
            let fault = format!(
                "the script has no step for request {}, which ends with {last:?}",
                script.requests.len()
            );
            Step::Fail(ModelError::new(ModelErrorKind::Other, fault))
        })
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        match self.next_step(&request) {
            Step::Respond(response) => {
                if let Some(on_text) = request.on_text {
                    response.message.text().split_inclusive(' ').for_each(on_text);
                }
                Ok(*response)
            }
            Step::Fail(error) => Err(error),
            Step::Hang => std::future::pending().await,
        }
    }
}
