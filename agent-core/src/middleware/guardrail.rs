//! Checks on what a user says and what an agent answers.

use std::fmt;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Middleware, ModelCall, NextModel, Purpose};
use crate::agents::ASK_USER;
use crate::template::value_text;
use crate::{AgentContext, BoxError, Finish, Message, ModelResponse, Output};

type CheckFn =
    dyn Fn(String, AgentContext) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

struct Check(Box<CheckFn>);

impl Check {
    fn new<F>(check: impl Fn(String, AgentContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self(Box::new(move |text, context| Box::pin(check(text, context))))
    }

    async fn run(&self, text: &str, context: &AgentContext) -> Result<(), BoxError> {
        self.0(text.to_owned(), context.clone()).await
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check")
    }
}

/// Checks what a user says before it is stored, remembered or sent to a model.
///
/// ```
/// use agent_core::{Refusal, middleware::InputGuardrail};
///
/// let guardrail = InputGuardrail::new(async |text, _context| {
///     if text.contains("homework") { Err(Refusal::new("off_topic", "I only help with orders."))? }
///     Ok(())
/// });
/// ```
#[derive(Debug)]
pub struct InputGuardrail(Check);

impl InputGuardrail {
    /// Creates a guardrail that runs `check` on each message's text. Return a
    /// [`Refusal`](super::Refusal) to reject the message. Any other error rejects it too.
    ///
    /// An `async move |..|` closure that captures a value does not implement `Fn`. Write
    /// `move |text, _| { let words = words.clone(); async move { .. } }` instead.
    pub fn new<F>(check: impl Fn(String, AgentContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self(Check::new(check))
    }
}

#[async_trait]
impl Middleware for InputGuardrail {
    async fn input(&self, message: &mut Message, context: &AgentContext) -> Result<(), BoxError> {
        self.0.run(&message.text(), context).await
    }
}

/// Checks what any agent in the tree says before it is streamed, stored or remembered.
///
/// It checks each answer, each question that an agent's model or a remote agent asks, any text
/// beside tool calls or around a structured answer, and the replies that errors quote. A streamed
/// run therefore gets each reply's text whole, once it has passed.
///
/// It does not check what tools return or ask. A result that ends the turn is checked when it
/// becomes the answer, but by then it is in the events and the history, like any other result.
#[derive(Debug)]
pub struct OutputGuardrail(Check);

impl OutputGuardrail {
    /// Creates a guardrail that runs `check` on each reply's text. Return a
    /// [`Refusal`](super::Refusal) to reject the reply. Any other error rejects it too.
    ///
    /// To have a model judge it, use [`AgentContext::complete_aside`]. To capture a value in
    /// `check`, see [`InputGuardrail::new`].
    pub fn new<F>(check: impl Fn(String, AgentContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self(Check::new(check))
    }
}

#[async_trait]
impl Middleware for OutputGuardrail {
    async fn model(
        &self,
        call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let response = next.run(call).await?;
        let is_stored_as_it_is = match call.purpose {
            Purpose::Step => {
                !response.message.tool_calls.is_empty() || response.finish != Finish::Complete
            }
            Purpose::Recorded => true,
            Purpose::Aside => false,
        };
        let text = response.message.text();
        if is_stored_as_it_is && !text.is_empty() {
            self.0.run(&text, context).await?;
        }
        if let Some(reason) = response.refusal.as_ref().filter(|_| call.purpose != Purpose::Aside) {
            self.0.run(reason, context).await?;
        }
        for call in response.message.tool_calls.iter().filter(|call| call.name == ASK_USER) {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            self.0.run(&value_text(&arguments["question"]), context).await?;
        }
        Ok(response)
    }

    async fn output(&self, output: &mut Output, context: &AgentContext) -> Result<(), BoxError> {
        self.0.run(&output.text, context).await
    }

    fn withholds_text(&self) -> bool {
        true
    }
}
