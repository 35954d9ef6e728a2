//! One step's request: what the model gets to see, and the call.

use std::sync::Arc;

use async_trait::async_trait;

use super::AssistantBuilder;
use crate::{
    AgentContext, BoxError, Error, Finish, History, Message, MessageRef, Model, ModelRequest,
    ModelResponse, Recalled, Role, ToolDefinition, Turn, ViewRequest, ViewServices,
};

/// Makes the requests of one turn.
pub(super) struct Window<'a> {
    agent: &'a AssistantBuilder,
    context: AgentContext,
    model: Arc<dyn Model>,
    recalled: Recalled,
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

    pub(super) async fn ask(
        &self,
        turn: &mut Turn<'_>,
        prompt: &Message,
        tools: &[Arc<ToolDefinition>],
        correction: &[Message],
    ) -> Result<ModelResponse, Error> {
        let policy = self.agent.policy.as_ref();
        while turn.history().has_earlier()
            && policy.is_none_or(|it| {
                it.needs_earlier(self.request(turn.history(), prompt, tools, correction))
            })
        {
            turn.load_earlier().await?;
        }
        let everything = self.request(turn.history(), prompt, tools, correction);
        let view = match policy {
            Some(policy) => policy.view(everything).await.map_err(Error::Policy)?,
            None => everything.whole(),
        };
        if !view.report.is_empty() {
            self.context.emit_trimmed(view.report);
        }
        // On some servers a schema keeps the model from calling tools, so it waits until the model has tried to answer.
        let has_tried = correction.iter().any(|message| message.role == Role::Assistant);
        let enforced = self.agent.output.as_ref().filter(|_| tools.is_empty() || has_tried);
        let request = ModelRequest {
            tools,
            temperature: self.agent.settings.temperature,
            output_schema: enforced.map(|output| output.json_schema()),
            ..ModelRequest::new(&view.messages)
        };
        self.context.step(&*self.model, request).await
    }

    fn request<'r>(
        &'r self,
        history: &'r History,
        prompt: &'r Message,
        tools: &'r [Arc<ToolDefinition>],
        trailing: &'r [Message],
    ) -> ViewRequest<'r> {
        ViewRequest {
            model: self.model.name(),
            recalled: &self.recalled,
            trailing,
            tools,
            services: self,
            ..ViewRequest::new(self.context.agent(), prompt, history)
        }
    }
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
            Finish::Complete => Ok(response.message.text().into_owned()),
            Finish::Length => Err(Error::CutShort.into()),
            Finish::Refusal => Err(Error::Refused.into()),
        }
    }

    async fn archive(&self, message: &Message) -> Result<Option<String>, BoxError> {
        match &self.agent.memory {
            Some(memory) => memory.archive(&self.context.thread_key(), message).await,
            None => Ok(None),
        }
    }
}
