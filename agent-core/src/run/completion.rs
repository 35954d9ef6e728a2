//! A model call: out through the middleware, within the budget, and back as events and records.

use std::hash::Hasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tracing::Instrument;

use super::stop::Reason;
use super::trace;
use crate::log::{Entry, Phase};
use crate::middleware::{ModelCall, NextModel, Purpose};
use crate::{
    AgentContext, BoxError, Delta, Error, Finish, Message, MessageRef, Model, ModelError,
    ModelErrorKind, ModelRequest, ModelResponse, Refusal, StableHasher, ToolChoice, Usage, lock,
};

/// Models.
impl AgentContext {
    /// Calls a model as one step of the run: within its budget, traced, and with its text streamed as events.
    ///
    /// The reply is recorded. When the turn is continued, the same request gets it again with no call.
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

    /// Like [`AgentContext::complete`], for a reply that is recorded by going into the history next,
    /// through [`Turn::push_calls`](crate::Turn::push_calls) or [`Turn::answer`](crate::Turn::answer).
    pub async fn step(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        self.call_model(model, request, Purpose::Step).await
    }

    /// Calls a model for a summary, a check or the like. Its tokens count, but it is no step, and
    /// its reply is neither streamed nor recorded.
    pub async fn complete_aside(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        self.call_model(model, request, Purpose::Aside).await
    }

    /// Tells requests apart by their model and what they say, apart from today's date.
    fn fingerprint(&self, model: &dyn Model, request: &ModelRequest<'_>) -> u64 {
        let (mut hasher, date) = (StableHasher::default(), self.date());
        hasher.write(model.name().as_bytes());
        for message in request.messages {
            let calls = message.tool_calls.iter().flat_map(|call| [&*call.name, &call.arguments]);
            let media = message.content.media().map(|media| media.url.as_str());
            for text in message.content.texts().chain(calls).chain(media) {
                text.split(&date).for_each(|piece| hasher.write(piece.as_bytes()));
                hasher.write(&[0xff]);
            }
        }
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
        // No model reads a result that the store does not have.
        self.save().await?;

        let streamed = AtomicBool::new(false);
        let on_text = |text: &str| {
            streamed.fetch_or(!text.is_empty(), Ordering::Relaxed);
            self.emit_text(text);
        };
        let on_delta = |delta: Delta<'_>| self.emit_delta(delta);
        let request = if is_step && self.shows_pieces() {
            ModelRequest { on_text: Some(&on_text), on_delta: Some(&on_delta), ..request }
        } else {
            request
        };
        let result = match self.node.chain.middleware.as_slice() {
            [] => self.send(model, request).await,
            chain => {
                let turn = self.scope.origin.turn;
                let step = self.tree.journal.lock().state.turn(turn).map_or(0, |turn| turn.steps);
                let call = ModelCall { model, request, purpose, step };
                let result = NextModel::new(chain, self).run(call).await;
                result.map_err(|error| self.blame_middleware(error)).map(|mut response| {
                    self.mask().message(&mut response.message);
                    response
                })
            }
        };
        if is_step && self.is_streaming() {
            if let Ok(response) = &result
                && !streamed.into_inner()
            {
                self.show_whole(response, purpose);
            }
            self.end_pieces(result.is_ok());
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

    /// Shows a reply that did not come in pieces, unless it is an answer that has yet to be checked.
    fn show_whole(&self, response: &ModelResponse, purpose: Purpose) {
        let is_answer =
            response.message.tool_calls.is_empty() && response.finish == Finish::Complete;
        if self.shows_pieces() || (purpose == Purpose::Step && !is_answer) {
            self.show(response.message.text().into_owned());
        }
    }

    /// The error of a middleware as the run's. A refusal stops the whole tree.
    pub(super) fn blame_middleware(&self, error: BoxError) -> Error {
        let error = (error.downcast::<Error>().map(|error| *error))
            .or_else(|error| error.downcast::<ModelError>().map(|error| Error::Model(*error)))
            .or_else(|error| error.downcast::<Refusal>().map(|refusal| Error::Blocked(*refusal)))
            .unwrap_or_else(|error| Error::Middleware(self.redactor().redact_error(error)));
        match error {
            Error::Blocked(refusal) => self.tree.halt(Reason::Blocked(refusal)),
            other => other,
        }
    }

    /// The end of the middleware chain. It holds the model to the tools that the request offers or requires.
    pub(crate) async fn send(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        let model = self.tree.options.model.as_deref().unwrap_or(model);
        let mut response = match request.tool_choice {
            ToolChoice::Auto | ToolChoice::None => self.request(model, request).await?,
            ToolChoice::Required | ToolChoice::Tool(_) => {
                Box::pin(self.insist(model, request)).await?
            }
        };
        refuse_unoffered(&mut response.message, &request);
        Ok(response)
    }

    /// Gets a tool call from a model whose provider may not be able to force one.
    async fn insist(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelResponse, Error> {
        let obeys = |response: &ModelResponse| {
            let mut calls = response.message.tool_calls.iter();
            response.finish != Finish::Complete
                || calls.any(|call| is_offered(&call.name, &request))
        };
        // A reply that disobeys is thrown away, so none is shown as it comes.
        let quiet = ModelRequest { on_text: None, on_delta: None, ..request };
        let response = self.request(model, quiet).await?;
        if obeys(&response) {
            return Ok(response);
        }
        let tools = request.tools.iter().filter(|tool| is_offered(&tool.name, &request));
        let tools: Vec<_> = tools.cloned().collect();
        let names = tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>().join(" or ");
        let demand =
            MessageRef::from(Message::user(format!("[Do not answer yet. Call {names} now.]")));
        let messages: Vec<_> = request.messages.iter().cloned().chain([demand]).collect();
        let response = self
            .request(model, ModelRequest { messages: &messages, tools: &tools, ..quiet })
            .await?;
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
    ) -> Result<ModelResponse, Error> {
        self.tree.check_usage()?;
        let meter = Meter { context: self, model, usage: Mutex::default() };
        let on_delta = |delta: Delta<'_>| match delta {
            Delta::Usage(usage) => *lock(&meter.usage) = Some((None, usage)),
            other => request.on_delta.into_iter().for_each(|on_delta| on_delta(other)),
        };
        let metered = ModelRequest { on_delta: request.on_delta.and(Some(&on_delta)), ..request };
        let span = trace::chat(self, model, &request);
        let mut result = model.complete(metered).instrument(span.clone()).await;
        if let Ok(response) = &mut result {
            *lock(&meter.usage) = Some((response.model.clone(), response.usage));
            self.mask().message(&mut response.message);
            if response.finish == Finish::Refusal {
                *lock(&self.tree.explanation) =
                    response.refusal.as_deref().map(|it| self.masked(it));
            }
        }
        trace::record_reply(self, &span, &result);
        Ok(result?)
    }
}

/// Records what a call is known to have used, however it ends.
struct Meter<'a> {
    context: &'a AgentContext,
    model: &'a dyn Model,
    /// With the name of the model that answered, if it was another.
    usage: Mutex<Option<(Option<Arc<str>>, Usage)>>,
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let Some((model, usage)) = lock(&self.usage).take() else { return };
        if usage == Usage::default() && !self.context.is_streaming() {
            return;
        }
        let model = model.unwrap_or_else(|| self.model.name().into());
        self.context.tree.add_usage(&model, usage);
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

/// A model can name a tool that it was not offered, and one that was withheld must not run.
fn refuse_unoffered(reply: &mut Message, request: &ModelRequest<'_>) {
    for call in reply.tool_calls.iter_mut().filter(|call| !is_offered(&call.name, request)) {
        let names = request.tools.iter().map(|tool| tool.name.as_str());
        let names: Vec<_> = names.filter(|name| is_offered(name, request)).collect();
        call.refuse(format!("there is no tool named {:?}; the tools are {names:?}", call.name));
    }
}
