//! Builds and sends the request of one step, and cuts it and sends it again if the model's context
//! overflows.

mod fit;
mod limit;
mod too_long;

use std::sync::Arc;

use async_trait::async_trait;

use super::AssistantBuilder;
use crate::window::TooLong;
use crate::{
    AgentContext, BoxError, Error, Finish, History, Message, MessageRef, Model, ModelError,
    ModelErrorKind, ModelRequest, ModelResponse, Recalled, Role, ToolDefinition, Turn, View,
    ViewRequest, ViewServices,
};
use limit::Limit;
use too_long::TooLongMessages;

/// With a limit that halves each time, this is enough for a request a thousand times too large.
const MAX_TRIES: usize = 12;

/// Makes the requests of one turn.
pub(super) struct Window<'a> {
    agent: &'a AssistantBuilder,
    context: AgentContext,
    model: Arc<dyn Model>,
    recalled: Recalled,
}

/// What a step sends beside the conversation.
#[derive(Clone, Copy)]
struct Step<'a> {
    prompt: &'a Message,
    tools: &'a [Arc<ToolDefinition>],
    correction: &'a [Message],
}

impl<'a> Window<'a> {
    pub(super) fn new(
        agent: &'a AssistantBuilder,
        context: AgentContext,
        model: Arc<dyn Model>,
        recalled: Recalled,
    ) -> Self {
        Self { agent, context, model, recalled }
    }

    pub(super) async fn complete(
        &self,
        turn: &mut Turn<'_>,
        prompt: &Message,
        tools: &[Arc<ToolDefinition>],
        correction: &[Message],
    ) -> Result<ModelResponse, Error> {
        let (agent, step) = (self.context.agent(), Step { prompt, tools, correction });
        let too_long = TooLongMessages::load(turn.history(), agent);
        let mut limit = Limit::load(turn.history(), self.model.name());
        let result = self.send_until_accepted(turn, step, &too_long, &mut limit).await;
        match &result {
            Ok(_) => {}
            Err(Error::Model(error)) if error.kind() == ModelErrorKind::ContextOverflow => {
                limit.forget_guesses(turn.history(), error);
            }
            Err(Error::Policy(error)) if error.source().is_some_and(|it| it.is::<TooLong>()) => {}
            Err(_) => return result,
        }
        // If there is a correction, the user's message already fitted in an earlier request.
        let is_to_blame = result.is_err()
            && correction.is_empty()
            && turn.history().last().is_some_and(|last| fit::is_large(last, prompt, tools));
        too_long.record(turn.history(), agent, is_to_blame);
        result
    }

    async fn send_until_accepted(
        &self,
        turn: &mut Turn<'_>,
        step: Step<'_>,
        too_long: &TooLongMessages,
        limit: &mut Limit,
    ) -> Result<ModelResponse, Error> {
        let (policy, tools) = (self.agent.policy.as_ref(), step.tools);
        // The last overflow, with the rough size of the request that caused it.
        let mut refused: Option<(ModelError, usize)> = None;
        let mut tries = 0;
        loop {
            let too_long = too_long.indices(turn.history());
            let request = self.request(turn.history(), &too_long, step, limit);
            if turn.history().has_earlier() && self.needs_earlier(request, limit) {
                turn.load_earlier().await?;
                continue;
            }
            let mut view = match policy {
                Some(policy) => policy.view(request).await.map_err(Error::Policy)?,
                None => request.whole(),
            };
            let fitted = fit::fit(&mut view, request, limit);
            tries += 1;
            let is_last = !fitted.fits || tries >= MAX_TRIES;

            if let Some((error, _)) =
                refused.take_if(|(_, size)| is_last && fit::size(&view, tools) >= *size)
            {
                return Err(too_long_error(error));
            }
            if refused.as_ref().is_some_and(|(_, size)| fit::size(&view, tools) >= *size) {
                // The policy's count is lower than ours, so it has cut nothing.
                limit.lower(request.history, &view, fit::size(&view, tools));
                continue;
            }
            let error = match self.send(&view, step).await {
                Err(Error::Model(error)) if error.kind() == ModelErrorKind::ContextOverflow => {
                    error
                }
                result => {
                    fitted.save_cut(request);
                    // A fallback model counts in its own way.
                    if let Some(response) = result.as_ref().ok().filter(|it| it.model.is_none()) {
                        let tokens = response.usage.input_tokens;
                        if let Some(policy) = policy {
                            policy.observe(request, &view, tokens);
                        }
                        if let Some(window) = response.context_limit {
                            limit.set_window(request.history, window);
                        }
                        limit.observe(request.history, &view, tools, tokens);
                    }
                    return result;
                }
            };
            if is_last {
                return Err(too_long_error(error));
            }
            tracing::warn!(%error, "the model's context overflowed, so the request is cut and sent again");
            if let Some(policy) = policy
                && let Some(tokens) = error.input_tokens()
                && !error.is_per_minute()
            {
                policy.observe(request, &view, tokens);
            }
            let size = fit::size(&view, tools);
            limit.learn(request.history, &error, &view, size);
            refused = Some((error, size));
        }
    }

    fn needs_earlier(&self, request: ViewRequest<'_>, limit: &Limit) -> bool {
        match &self.agent.policy {
            Some(policy) => policy.needs_earlier(request),
            None => fit::needs_earlier(request, limit),
        }
    }

    async fn send(&self, view: &View<'_>, step: Step<'_>) -> Result<ModelResponse, Error> {
        if !view.report.is_empty() {
            self.context.emit_trimmed(view.report.clone());
        }
        // On some servers a schema stops the model from calling tools, so it is sent only once the
        // model has tried to answer.
        let has_tried = step.correction.iter().any(|message| message.role == Role::Assistant);
        let enforced = self.agent.output.as_ref().filter(|_| step.tools.is_empty() || has_tried);
        let mut request = ModelRequest::new(&view.messages);
        request.tools = step.tools;
        request.temperature = self.agent.settings.temperature;
        request.output_schema = enforced.map(|output| output.json_schema());
        self.context.step(&*self.model, request).await
    }

    fn request<'r>(
        &'r self,
        history: &'r History,
        too_long: &'r [usize],
        step: Step<'r>,
        limit: &Limit,
    ) -> ViewRequest<'r> {
        let mut request = ViewRequest::new(self.context.agent(), step.prompt, history);
        request.model = self.model.name();
        request.too_long = too_long;
        request.recalled = &self.recalled;
        request.trailing = step.correction;
        request.tools = step.tools;
        request.limit = limit.of_model();
        request.services = self;
        request
    }
}

fn too_long_error(overflow: ModelError) -> Error {
    let message = "the message is too long for the model, even with all earlier messages left out: \
                   shorten it, or the agent's prompt and tools";
    let mut error =
        ModelError::new(overflow.kind(), message).with_per_minute(overflow.is_per_minute());
    if let Some(status) = overflow.status() {
        error = error.with_status(status);
    }
    if let Some(tokens) = overflow.context_limit() {
        error = error.with_context_limit(tokens);
    }
    if let Some(tokens) = overflow.input_tokens() {
        error = error.with_input_tokens(tokens);
    }
    error.with_source(overflow).into()
}

#[async_trait]
impl ViewServices for Window<'_> {
    async fn complete(
        &self,
        model: Option<&dyn Model>,
        messages: &[Message],
    ) -> Result<String, BoxError> {
        let messages: Vec<_> = messages.iter().map(MessageRef::from).collect();
        let response = self
            .context
            .complete_aside(model.unwrap_or(&*self.model), ModelRequest::new(&messages))
            .await?;
        match response.finish {
            Finish::Length => Err(Error::CutShort.into()),
            Finish::Refusal => Err(Error::Refused.into()),
            _ => Ok(response.message.text().into_owned()),
        }
    }

    async fn archive(&self, message: &Message) -> Result<Option<String>, BoxError> {
        match &self.agent.memory {
            Some(memory) => memory.archive(&self.context.thread_key(), message).await,
            None => Ok(None),
        }
    }
}
