//! A model or tool call on its way through the middleware.

use std::error::Error as _;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Middleware, Taps};
use crate::model::SavedError;
use crate::sync::lock;
use crate::tools::CheckedTool;
use crate::{
    AgentContext, BoxError, Context, Error, Model, ModelRequest, ModelResponse, Tool, ToolResult,
    error_chain,
};

/// One call to a model. Change its fields before you pass it on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelCall<'a> {
    /// The model to ask.
    pub model: &'a dyn Model,
    /// The request. Its `tool_choice` is enforced, and a call to a tool that is not among its
    /// `tools` fails.
    pub request: ModelRequest<'a>,
    /// What the reply is for.
    pub purpose: Purpose,
    /// The number of the step within the agent's turn, from 0.
    pub step: u32,
}

/// What a model's reply is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// The reply goes into the conversation. If it is an answer, [`Middleware::output`] sees it
    /// next.
    Step,
    /// An agent asked for the reply with [`AgentContext::complete`], and it is recorded as it is.
    Recorded,
    /// The reply is for a side task, such as a summary or a check, and no user sees it.
    Aside,
}

/// The rest of the chain, which ends at the model.
#[derive(Clone, Copy, Debug)]
pub struct NextModel<'a> {
    rest: &'a [Arc<dyn Middleware>],
    context: &'a AgentContext,
    pub(super) taps: Taps<'a>,
    failure: &'a Mutex<Option<Failure>>,
}

/// How the [run's model](crate::Run::model) last failed during one pass through the chain.
#[derive(Debug)]
struct Failure {
    /// The address of the model that it was replacing.
    replaced: usize,
    error: SavedError,
    cause: Option<String>,
}

impl<'a> NextModel<'a> {
    /// Passes a call through the whole chain.
    pub(crate) async fn start(
        chain: &[Arc<dyn Middleware>],
        context: &AgentContext,
        call: ModelCall<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let failure = &Mutex::default();
        NextModel { rest: chain, context, taps: Taps::default(), failure }.run(call).await
    }

    /// Passes the call to the next middleware, or to the model if there is none.
    pub fn run(self, call: ModelCall<'a>) -> BoxFuture<'a, Result<ModelResponse, BoxError>> {
        match self.rest {
            // This calls the `Arc` impl, which is written so that it does not box the future a
            // second time.
            [next, rest @ ..] => next.model(call, self.context, Self { rest, ..self }),
            [] => Box::pin(async move {
                self.send(call).await.map_err(|error| match error {
                    Error::Model(error) => error.into(),
                    other => other.into(),
                })
            }),
        }
    }

    /// Asks the model that the chain chose, or the run's model in its place.
    async fn send(self, call: ModelCall<'_>) -> Result<ModelResponse, Error> {
        let Self { context, taps, .. } = self;
        let Some(model) = context.run_model().filter(|_| taps.replay.is_none()) else {
            return context.send(call.model, call.request, taps).await;
        };
        let replaced = std::ptr::from_ref(call.model).addr();
        // A middleware that turns to another model does not mean to ask the failed one again.
        if let Some(failure) = lock(self.failure).as_ref().filter(|it| it.replaced != replaced) {
            let backup = call.model.name();
            tracing::warn!(backup, "the run's model replaces the backup too, so none is asked");
            let mut error = failure.error.to_error();
            if let Some(cause) = &failure.cause {
                error = error.with_source(cause.clone());
            }
            taps.record(model, &call.request, Err(&error), context);
            return Err(error.into());
        }
        let result = context.send(model, call.request, taps).await;
        if let Err(Error::Model(error)) = &result {
            let (error, cause) =
                (SavedError::new(error, error.to_string()), error.source().map(error_chain));
            *lock(self.failure) = Some(Failure { replaced, error, cause });
        }
        result
    }
}

/// One call to a tool.
#[derive(Clone, Debug)]
pub struct ToolInvocation<'a> {
    pub(crate) tool: CheckedTool<'a>,
    pub(crate) arguments: Value,
    pub(crate) is_changed: bool,
}

impl<'a> ToolInvocation<'a> {
    pub(crate) fn new(tool: CheckedTool<'a>, arguments: Value) -> Self {
        Self { tool, arguments, is_changed: false }
    }

    /// The tool's name.
    pub fn name(&self) -> &'a str {
        self.tool.name()
    }

    /// The tool.
    pub fn tool(&self) -> &'a dyn Tool {
        self.tool.tool
    }

    /// The arguments. They are checked against the tool's schema at the end of the chain.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Gives mutable access to the arguments. The log then records the arguments that the tool
    /// really gets.
    pub fn arguments_mut(&mut self) -> &mut Value {
        self.is_changed = true;
        &mut self.arguments
    }
}

/// The rest of the chain, which ends at the tool.
#[derive(Clone, Copy, Debug)]
pub struct NextTool<'a> {
    rest: &'a [Arc<dyn Middleware>],
    context: &'a Context,
}

impl<'a> NextTool<'a> {
    pub(crate) fn new(rest: &'a [Arc<dyn Middleware>], context: &'a Context) -> Self {
        Self { rest, context }
    }

    /// Passes the call to the next middleware, or to the tool if there is none.
    pub fn run(self, call: ToolInvocation<'a>) -> BoxFuture<'a, ToolResult> {
        match self.rest {
            [next, rest @ ..] => next.tool(call, self.context, Self { rest, ..self }),
            [] => Box::pin(self.context.execute(call)),
        }
    }
}
