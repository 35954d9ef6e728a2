//! Runs one model call through the middleware, charges it to the budget, and emits its events.

use std::hash::Hasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;
use tracing::Instrument;

use super::stop::Reason;
use super::trace;
use crate::hash::StableHasher;
use crate::log::{Entry, Phase};
use crate::middleware::{ModelCall, NextModel, Purpose, Taps};
use crate::sync::lock;
use crate::tools::no_such_tool;
use crate::{
    AgentContext, BoxError, Delta, Error, Finish, Message, MessageRef, Model, ModelError,
    ModelErrorKind, ModelRequest, ModelResponse, Refusal, ToolChoice, Usage,
};

/// Models.
impl AgentContext {
    /// Calls a model as one step of the run: within its budget, traced, and with its text streamed
    /// as events.
    ///
    /// The reply is recorded. If the turn is continued, the same request gets the recorded reply
    /// and the model is not called.
    ///
    /// # Errors
    ///
    /// Fails if the model or a middleware does, if the budget has run out, or if the run's store
    /// cannot be written.
    pub async fn complete(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        let key = format!("complete {:016x}", self.fingerprint(model, &request));
        if let Some(earlier) = self.scope.claim(&key)
            && let Some(Phase::Finished(json)) = self.phase(earlier)
            && let Ok(response) = serde_json::from_str::<ModelResponse>(&json)
        {
            return Ok(response);
        }
        let response = self.call_model(model, request, Purpose::Recorded).await?;
        if self.scope.frame != 0 {
            let value =
                serde_json::to_string(&response).map_err(|error| Error::Store(error.into()))?;
            self.record(Entry::Value { parent: self.scope.frame, key, value });
            self.save().await?;
        }
        Ok(response)
    }

    /// Like [`AgentContext::complete`], but does not record the reply. Add it to the history next,
    /// with [`Turn::push_calls`](crate::Turn::push_calls) or [`Turn::answer`](crate::Turn::answer).
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `complete`.
    pub async fn step(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        self.call_model(model, request, Purpose::Step).await
    }

    /// Calls a model for a side task, such as a summary or a check.
    ///
    /// The tokens count toward the budget, but the call does not count as a step. The reply is
    /// neither streamed nor recorded.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`AgentContext::complete`].
    pub async fn complete_aside(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        self.call_model(model, request, Purpose::Aside).await
    }

    /// Hashes a request so that its recorded reply can be found again. Today's date is left out,
    /// since the turn may be continued on another day.
    fn fingerprint(&self, model: &dyn Model, request: &ModelRequest<'_>) -> u64 {
        let (mut hasher, date) = (StableHasher::default(), self.date());
        hasher.write(model.name().as_bytes());
        for message in request.messages {
            hasher.write(message.role.as_str().as_bytes());
            let calls = message.tool_calls.iter().flat_map(|call| [&*call.name, &call.arguments]);
            let media = message.content.media().map(|media| media.url.as_str());
            for text in message.content.texts().chain(calls).chain(media) {
                text.split(&date).for_each(|piece| hasher.write(piece.as_bytes()));
                hasher.write(&[0xff]);
            }
        }
        // The order of a schema's fields depends on how serde_json was built.
        let tools: Vec<_> = request.tools.iter().map(|tool| &tool.name).collect();
        let choice = format!("{:?}", request.tool_choice);
        let mut options = json!([tools, choice, request.temperature, request.output_schema]);
        options.sort_all_objects();
        hasher.write(options.to_string().as_bytes());
        hasher.finish()
    }

    async fn call_model(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
        purpose: Purpose,
    ) -> Result<ModelResponse, Error> {
        let is_step = purpose != Purpose::Aside;
        if is_step {
            self.tree.spend_step()?;
        }
        // A model must not read a result that the store does not have yet.
        self.save().await?;

        let streamed = AtomicBool::new(false);
        let on_text = |text: &str| {
            streamed.fetch_or(!text.is_empty(), Ordering::Relaxed);
            self.emit_text(text);
        };
        let on_delta = |delta: Delta<'_>| self.emit_delta(delta);
        let request = if is_step && self.streams_deltas() {
            ModelRequest { on_text: Some(&on_text), on_delta: Some(&on_delta), ..request }
        } else {
            request
        };
        let model = self.run_model().unwrap_or(model);
        let result = match self.node.chain.middleware.as_slice() {
            [] => self.send(model, request, Taps::default()).await,
            chain => {
                let turn = self.scope.origin.turn;
                let step = self.tree.journal.lock().state.turn(turn).map_or(0, |turn| turn.steps);
                let call = ModelCall { model, request, purpose, step };
                let result = NextModel::start(chain, self, call).await;
                result.map_err(|error| self.middleware_error(error)).map(|mut response| {
                    self.mask().message(&mut response.message);
                    response
                })
            }
        };
        if is_step && self.is_streaming() {
            if let Ok(response) = &result
                && !streamed.into_inner()
            {
                self.emit_whole_reply(response, purpose);
            }
            self.end_deltas(result.is_ok());
        }
        self.emit_usage();
        if let Err(Error::Model(error)) = &result
            && is_step
            && error.kind() == ModelErrorKind::ContextOverflow
        {
            // The agent may cut its request and make the same step again.
            self.tree.refund_step();
        }
        result
    }

    /// Emits a reply that the model did not stream, unless it is an answer that the middleware has
    /// yet to check.
    fn emit_whole_reply(&self, response: &ModelResponse, purpose: Purpose) {
        let is_answer =
            response.message.tool_calls.is_empty() && response.finish == Finish::Complete;
        if self.streams_deltas() || (purpose == Purpose::Step && !is_answer) {
            self.emit_masked_text(response.message.text().into_owned());
        }
    }

    /// Converts a middleware's error to the run's. A refusal also stops the whole tree.
    pub(super) fn middleware_error(&self, error: BoxError) -> Error {
        let error = (error.downcast::<Error>().map(|error| *error))
            .or_else(|error| error.downcast::<ModelError>().map(|error| Error::Model(*error)))
            .or_else(|error| error.downcast::<Refusal>().map(|refusal| Error::Blocked(*refusal)))
            .unwrap_or_else(|error| Error::Middleware(self.redactor().redact_error(error)));
        match error {
            Error::Blocked(refusal) => self.tree.halt(Reason::Blocked(refusal)),
            other => other,
        }
    }

    /// The model that replaces every other in this run, if there is one.
    pub(crate) fn run_model(&self) -> Option<&dyn Model> {
        self.tree.options.model.as_deref()
    }

    /// Calls the model itself, at the end of the middleware chain, and enforces the request's tools
    /// and tool choice.
    pub(crate) async fn send(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
        taps: Taps<'_>,
    ) -> Result<ModelResponse, Error> {
        let mut response = match request.tool_choice {
            ToolChoice::Auto | ToolChoice::None => self.request(model, request, taps).await?,
            ToolChoice::Required | ToolChoice::Tool(_) => {
                Box::pin(self.force_tool_call(model, request, taps)).await?
            }
        };
        refuse_unoffered(&mut response.message, &request);
        Ok(response)
    }

    /// Asks for a tool call up to twice, since not every provider can force one.
    async fn force_tool_call(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
        taps: Taps<'_>,
    ) -> Result<ModelResponse, Error> {
        let obeys = |response: &ModelResponse| {
            let mut calls = response.message.tool_calls.iter();
            response.finish != Finish::Complete
                || calls.any(|call| is_offered(&call.name, &request))
        };
        // A reply without the call is discarded, so these requests are not streamed.
        let quiet = ModelRequest { on_text: None, on_delta: None, ..request };
        let response = self.request(model, quiet, taps).await?;
        if obeys(&response) {
            return Ok(response);
        }
        let tools = request.tools.iter().filter(|tool| is_offered(&tool.name, &request));
        let tools: Vec<_> = tools.cloned().collect();
        let names = tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>().join(" or ");
        let demand =
            MessageRef::from(Message::user(format!("[Do not answer yet. Call {names} now.]")));
        let messages: Vec<_> = request.messages.iter().cloned().chain([demand]).collect();
        let insistent = ModelRequest { messages: &messages, tools: &tools, ..quiet };
        let response = self.request(model, insistent, taps).await?;
        if obeys(&response) {
            return Ok(response);
        }
        let fault = format!("the model had to call {names}, and twice did not");
        Err(ModelError::new(ModelErrorKind::Other, fault).into())
    }

    async fn request(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
        taps: Taps<'_>,
    ) -> Result<ModelResponse, Error> {
        self.tree.check_usage()?;
        let recorded = taps.replay.map(|replay| replay.stand_in(&request, self)).transpose()?;
        let model = recorded.as_deref().unwrap_or(model);
        let meter = UsageMeter { context: self, model, usage: Mutex::default() };
        let on_delta = |delta: Delta<'_>| match delta {
            Delta::Usage(usage) => *lock(&meter.usage) = Some((None, usage)),
            other => {
                if let Some(on_delta) = request.on_delta {
                    on_delta(other);
                }
            }
        };
        let metered = ModelRequest { on_delta: request.on_delta.and(Some(&on_delta)), ..request };
        let span = trace::chat(self, model, &request);
        let mut result = model.complete(metered).instrument(span.clone()).await;
        if let Ok(response) = &mut result {
            *lock(&meter.usage) = Some((response.model.clone(), response.usage));
            self.mask().message(&mut response.message);
            response.refusal = response.refusal.as_deref().map(|it| self.masked(it));
            if response.finish == Finish::Refusal {
                lock(&self.tree.explanation).clone_from(&response.refusal);
            }
        }
        taps.record(model, &request, result.as_ref(), self);
        trace::record_reply(self, &span, &result);
        Ok(result?)
    }
}

/// Records a model call's known usage when dropped, so that a cancelled call is counted too.
struct UsageMeter<'a> {
    context: &'a AgentContext,
    model: &'a dyn Model,
    /// The usage, and the name of the model that answered if that was not `model`.
    usage: Mutex<Option<(Option<Arc<str>>, Usage)>>,
}

impl Drop for UsageMeter<'_> {
    fn drop(&mut self) {
        let Some((model, usage)) = lock(&self.usage).take() else { return };
        self.context.tree.note_unknown_cost(model.as_deref().unwrap_or(self.model.name()), usage);
        if usage == Usage::default() && !self.context.is_streaming() {
            return;
        }
        let model = model.unwrap_or_else(|| self.model.name().into());
        self.context.tree.add_usage(usage);
        self.context.queue_usage(&model, usage);
        if usage != Usage::default() {
            self.context.record(Entry::Usage { model, usage });
        }
    }
}

fn is_offered(tool: &str, request: &ModelRequest<'_>) -> bool {
    match request.tool_choice {
        ToolChoice::None => false,
        ToolChoice::Tool(required) if required != tool => false,
        _ => request.tools.iter().any(|offered| offered.name == tool),
    }
}

/// Refuses each call to a tool that the request did not offer. A model can name any tool, and one
/// that was withheld must not run.
fn refuse_unoffered(reply: &mut Message, request: &ModelRequest<'_>) {
    for call in reply.tool_calls.iter_mut().filter(|call| !is_offered(&call.name, request)) {
        let names = request.tools.iter().map(|tool| tool.name.as_str());
        call.refuse(no_such_tool(&call.name, names.filter(|name| is_offered(name, request))));
    }
}
