//! The steps of an assistant's turn: view, model, tools, and again.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;

use super::Compiled;
use crate::agents::wiring::{Targets, Wire};
use crate::run::last_round;
use crate::tool::Toolbox;
use crate::{
    AgentRef, BoxError, Context, Error, EventKind, Finish, History, Message, MessageRef, Model,
    ModelRequest, ModelResponse, Output, Recalled, Reply, ToolCall, Turn, ViewRequest,
    ViewServices,
};

/// What stays the same from step to step of one turn.
pub(super) struct ToolLoop<'a> {
    agent: &'a Compiled,
    context: Context,
    model: Arc<dyn Model>,
    prompt: Message,
    recalled: Recalled,
    tools: Cow<'a, Toolbox>,
    wires: Vec<Arc<Wire>>,
}

impl<'a> ToolLoop<'a> {
    pub(super) async fn prepare(agent: &'a Compiled, turn: &Turn<'_>) -> Result<Self, Error> {
        let (source, context) = (&agent.source, turn.context().clone());
        let prompt = Message::system(agent.prompt.render(&context)?);
        let model = context.model()?;

        let resolve = |links: &[AgentRef]| {
            links.iter().map(|link| context.resolve(link)).collect::<Result<_, _>>()
        };
        let (delegates, handoffs) =
            (resolve(&source.profile.delegates)?, resolve(&source.profile.handoffs)?);
        let targets = Targets { delegates, handoffs, globals: context.global_agents() };
        let wires: Vec<_> = targets
            .wire(&source.profile, source.settings.answers_delegates)?
            .into_iter()
            .map(Arc::new)
            .collect();
        let mut tools = Cow::Borrowed(&agent.tools);
        wires.iter().for_each(|wire| tools.to_mut().add_built_in(wire.clone()));

        let recalled = match &source.memory {
            Some(memory) => memory
                .recall(&context.thread_key(), &turn.request().text())
                .await
                .map_err(Error::Memory)?,
            None => Recalled::default(),
        };
        Ok(Self { agent, context, model, prompt, recalled, tools, wires })
    }

    pub(super) async fn run(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        // The last wrong reply and what is wrong with it. They are shown once, and never stored.
        let mut correction = Vec::new();
        let mut retries = 0;
        loop {
            if turn.has_open_calls() {
                turn.run_calls(&self.tools, self.agent.source.settings.concurrency).await?;
                if let Some(next) = self.chosen_handoff(turn.history()) {
                    return Ok(Reply::Handoff(next));
                }
            }
            let ModelResponse { message, finish, .. } =
                self.ask_model(turn.history(), &correction).await?;
            correction.clear();
            if finish == Finish::Refusal {
                turn.push_answer(Message::assistant(message.content));
                return Err(Error::Refused.into());
            }
            if !message.tool_calls.is_empty() {
                turn.push_calls(message, finish == Finish::Length, self.one_handoff())?;
                continue;
            }
            if finish == Finish::Length {
                turn.push_answer(message);
                return Err(Error::CutShort.into());
            }
            let output = match &self.agent.source.output {
                None => Output::from(&message.content),
                Some(schema) => match schema.read(&message.text()) {
                    Ok(data) => Output::from_data(data),
                    Err(faults) if retries == schema.retries => {
                        return Err(
                            Error::Output { reply: message.text().into_owned(), faults }.into()
                        );
                    }
                    Err(faults) => {
                        retries += 1;
                        let demand = format!(
                            "That reply does not fit the schema: {faults}\nReply again, with only the corrected JSON."
                        );
                        correction = vec![message, Message::user(demand)];
                        self.context.emit(|| EventKind::Retry { faults });
                        continue;
                    }
                },
            };
            turn.push_answer(message);
            return Ok(output.into());
        }
    }

    /// Refuses every handoff of a round but the first.
    fn one_handoff(&self) -> impl FnMut(&ToolCall) -> Result<(), String> {
        let mut handed_off = false;
        move |call| match self.handoff_by(call) {
            Some(_) if std::mem::replace(&mut handed_off, true) => {
                Err("the conversation was handed to another agent already".into())
            }
            _ => Ok(()),
        }
    }

    fn handoff_by(&self, call: &ToolCall) -> Option<AgentRef> {
        self.wires.iter().find_map(|wire| wire.takes_over(&call.name))
    }

    fn chosen_handoff(&self, history: &History) -> Option<AgentRef> {
        let (calls, results) = last_round(history);
        let mut succeeded = calls.iter().zip(results).filter(|(_, result)| !result.is_error);
        succeeded.find_map(|(call, _)| self.handoff_by(call))
    }

    async fn ask_model(
        &self,
        history: &History,
        correction: &[Message],
    ) -> Result<ModelResponse, Error> {
        let (source, tools) = (&self.agent.source, self.tools.definitions());
        let everything = ViewRequest {
            agent: self.context.agent(),
            model: self.model.name(),
            prompt: &self.prompt,
            recalled: &self.recalled,
            history,
            trailing: correction,
            tools,
            limit: None,
            services: self,
        };
        let view = match &source.policy {
            Some(policy) => policy.view(everything).await.map_err(Error::Policy)?,
            None => everything.whole(),
        };
        if !view.report.is_empty() {
            self.context.emit(|| EventKind::Trimmed(view.report));
        }
        // On some servers a schema keeps the model from calling tools, so it waits until the model has tried to answer.
        let enforced =
            source.output.as_ref().filter(|_| tools.is_empty() || !correction.is_empty());
        let request = ModelRequest {
            tools,
            temperature: source.settings.temperature,
            output_schema: enforced.map(|output| output.json_schema()),
            ..ModelRequest::new(&view.messages)
        };
        self.context.complete(&*self.model, request).await
    }
}

#[async_trait]
impl ViewServices for ToolLoop<'_> {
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
        match &self.agent.source.memory {
            Some(memory) => memory.archive(&self.context.thread_key(), message).await,
            None => Ok(None),
        }
    }
}
