//! Hooks that wrap a run's input, each model call, each tool call and the output.
//!
//! Set a [`Middleware`] on a run, a registry or an agent. It applies to every agent below that
//! point.

mod calls;
mod fallback;
mod guardrail;
mod prepare_step;
mod recording;
mod redact;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

pub use calls::{ModelCall, NextModel, NextTool, Purpose, ToolInvocation};
pub use fallback::{Fallback, WithFallback};
pub use guardrail::{InputGuardrail, OutputGuardrail};
pub use prepare_step::{PrepareStep, StepOptions};
pub(crate) use recording::Taps;
pub use recording::{Record, Recording, Replay};
pub use redact::Redact;

use crate::{AgentContext, BoxError, Context, Message, ModelResponse, Output, ToolResult};

/// Hooks into a run. Override the methods that you need: by default, each passes everything on
/// unchanged.
///
/// A run's middleware is outermost, then its registry's, then each agent's on the way down. Input
/// and requests go from the outside in, and replies, results and answers from the inside out. Work
/// that had finished does not pass through again when a turn is continued.
///
/// A [`Refusal`] from `input`, `model` or `output` stops the whole run with
/// [`Error::Blocked`](crate::Error::Blocked). Any error from `tool` is that call's result.
///
/// ```
/// use agent_core::middleware::{NextTool, ToolInvocation};
/// use agent_core::{Context, Middleware, ToolResult, async_trait};
///
/// /// Makes every tool in the tree that changes something wait for approval.
/// struct ApproveWrites;
///
/// #[async_trait]
/// impl Middleware for ApproveWrites {
///     async fn tool(&self, call: ToolInvocation<'_>, context: &Context, next: NextTool<'_>) -> ToolResult {
///         if !call.tool().read_only() {
///             context.approval(call.name(), call.arguments())?;
///         }
///         next.run(call).await
///     }
/// }
/// ```
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// Checks or changes what a user says, before it is stored, remembered or sent to a model.
    ///
    /// This also gets an answer to a question and the reason for a denial. A delegate's task is
    /// passed only to middleware that is set on that delegate.
    async fn input(&self, message: &mut Message, context: &AgentContext) -> Result<(), BoxError> {
        let _ = (message, context);
        Ok(())
    }

    /// Wraps each model call. It may change the model or the request, call `next` any number of
    /// times, or answer by itself. If the model fails, the error downcasts to a
    /// [`ModelError`](crate::ModelError).
    ///
    /// If the run has [a model of its own](crate::Run::model), that replaces any model that you
    /// choose here.
    async fn model(
        &self,
        call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let _ = context;
        next.run(call).await
    }

    /// Wraps each tool call, including delegations and handoffs. A call that pauses passes through
    /// again when it resumes.
    async fn tool(
        &self,
        call: ToolInvocation<'_>,
        context: &Context,
        next: NextTool<'_>,
    ) -> ToolResult {
        let _ = context;
        next.run(call).await
    }

    /// Checks or changes each agent's answer before it is stored.
    ///
    /// Its text has been streamed by then, unless you also [withhold](Middleware::withholds_text)
    /// or [filter](Middleware::text_filter) it.
    async fn output(&self, output: &mut Output, context: &AgentContext) -> Result<(), BoxError> {
        let _ = (output, context);
        Ok(())
    }

    /// Returns a filter that rewrites all text before anything else in the run sees it: messages,
    /// whole or streamed replies, arguments, results and saved values. If the filter would change a
    /// provider's signed reasoning, that reasoning is dropped.
    fn text_filter(&self) -> Option<Arc<dyn TextFilter>> {
        None
    }

    /// Whether to hold back a reply's text until it has passed `model` and, if it is an answer,
    /// `output`.
    ///
    /// If so, `output` also gets, as plain text, a reply that has more in it than its structured
    /// answer, and the reply and the faults of an [`Error::Output`](crate::Error::Output).
    fn withholds_text(&self) -> bool {
        false
    }
}

// Written without `async_trait`, which would put each hook's boxed future in a second box.
impl<M: Middleware + ?Sized> Middleware for Arc<M> {
    fn input<'s: 'f, 'm: 'f, 'c: 'f, 'f>(
        &'s self,
        message: &'m mut Message,
        context: &'c AgentContext,
    ) -> BoxFuture<'f, Result<(), BoxError>>
    where
        Self: 'f,
    {
        (**self).input(message, context)
    }

    fn model<'s: 'f, 'm: 'f, 'c: 'f, 'n: 'f, 'f>(
        &'s self,
        call: ModelCall<'m>,
        context: &'c AgentContext,
        next: NextModel<'n>,
    ) -> BoxFuture<'f, Result<ModelResponse, BoxError>>
    where
        Self: 'f,
    {
        (**self).model(call, context, next)
    }

    fn tool<'s: 'f, 't: 'f, 'c: 'f, 'n: 'f, 'f>(
        &'s self,
        call: ToolInvocation<'t>,
        context: &'c Context,
        next: NextTool<'n>,
    ) -> BoxFuture<'f, ToolResult>
    where
        Self: 'f,
    {
        (**self).tool(call, context, next)
    }

    fn output<'s: 'f, 'o: 'f, 'c: 'f, 'f>(
        &'s self,
        output: &'o mut Output,
        context: &'c AgentContext,
    ) -> BoxFuture<'f, Result<(), BoxError>>
    where
        Self: 'f,
    {
        (**self).output(output, context)
    }

    fn text_filter(&self) -> Option<Arc<dyn TextFilter>> {
        (**self).text_filter()
    }

    fn withholds_text(&self) -> bool {
        (**self).withholds_text()
    }
}

impl fmt::Debug for dyn Middleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Middleware")
    }
}

/// Rewrites text, whether it comes whole or in pieces. Applying it twice must be the same as
/// applying it once.
pub trait TextFilter: Send + Sync {
    /// Rewrites the text in place.
    fn apply(&self, text: &mut String);

    /// Returns how many bytes at the start of an unfinished text can be rewritten now, whatever
    /// follows. The rest is held back. By default everything is held back until the text ends.
    fn settled(&self, text: &str) -> usize {
        let _ = text;
        0
    }
}

/// A middleware's decision that the run may not go on. End users may read its message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// A short name for the application to branch on, such as `off_topic` or `quota`.
    pub code: String,
    /// What to tell the user.
    pub message: String,
}

impl Refusal {
    /// Creates a refusal with a code and a message for the user.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}
