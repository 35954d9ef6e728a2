//! An assistant's turn: call the model, run its tools, and repeat until it answers.

use std::borrow::Cow;
use std::sync::Arc;

use super::Compiled;
use super::window::Window;
use crate::agents::attachments::Attachments;
use crate::agents::wiring::{BoundAgentTool, Targets, TaskOptions};
use crate::{
    AgentContext, AgentRef, BoxError, Content, Error, Finish, Message, ModelError, ModelErrorKind,
    ModelResponse, Output, OutputSchema, Recalled, Reply, Role, ToolCall, Toolbox, Turn,
};

const WRITE_AGAIN: &str = "[Your last reply was cut off. Write it again, whole.]";
const SAY_SOMETHING: &str = "[Your reply was empty. Give your answer now.]";

/// What stays the same from step to step of one turn.
pub(super) struct ToolLoop<'a> {
    agent: &'a Compiled,
    context: AgentContext,
    prompt: Message,
    window: Window<'a>,
    tools: Cow<'a, Toolbox>,
    agent_tools: Vec<Arc<BoundAgentTool>>,
}

impl<'a> ToolLoop<'a> {
    pub(super) async fn prepare(agent: &'a Compiled, turn: &Turn<'_>) -> Result<Self, BoxError> {
        let (source, context) = (&agent.source, turn.context().clone());
        let mut prompt = agent.prompt.render(&context).map_err(Error::from)?;
        if let Some(computed) = &source.computed_prompt {
            add_section(&mut prompt, &computed.compute(&context).await?);
        }
        let model = context.model()?;
        let agent_tools = agent_tools(agent, turn)?;
        let mut tools = Cow::Borrowed(&agent.tools);
        for tool in &agent_tools {
            tools.to_mut().add(Arc::clone(tool))?;
        }
        if source.output.is_some() {
            context.stream_as_json();
        }

        let recalled = match &source.memory {
            None => Recalled::default(),
            Some(memory) => {
                match memory.recall(&context.thread_key(), &turn.request().text()).await {
                    Err(error) if source.settings.memory_optional => {
                        tracing::warn!(%error, "memories could not be looked up, and the turn goes on without them");
                        Recalled::default()
                    }
                    recalled => recalled.map_err(Error::Memory)?,
                }
            }
        };
        let window = Window::new(source, context.clone(), model, recalled);
        Ok(Self { agent, context, prompt: Message::system(prompt), window, tools, agent_tools })
    }

    pub(super) async fn run(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        // Feedback on the model's last reply. It is sent with the next request only, and is never
        // stored.
        let mut correction = Vec::new();
        if turn.history().last().is_some_and(|last| last.cut) {
            correction.push(Message::user(WRITE_AGAIN));
        }
        let max_retries = self.agent.source.output.as_ref().map_or(0, OutputSchema::max_retries);
        let (mut retries, mut was_empty) = (0, false);
        let (mut tools, mut prompt) = self.offer().await;
        loop {
            let (calls, results) = turn.last_round();
            if results.len() < calls.len() {
                turn.run_calls(&tools).await?;
                (tools, prompt) = self.offer().await;
            }
            if let Some(reply) = self.end_of_round(turn).await? {
                return Ok(reply);
            }
            turn.read_queued().await?;
            let ModelResponse { mut message, finish, .. } =
                self.window.complete(turn, &prompt, tools.definitions(), &correction).await?;
            correction.clear();

            if finish == Finish::Refusal {
                turn.push_cut(Message::assistant(message.content));
                return Err(Error::Refused.into());
            }
            if !message.tool_calls.is_empty() {
                self.refuse_second_handoff(&mut message.tool_calls);
                message.cut = finish == Finish::Length;
                turn.push_calls(message);
                continue;
            }
            if finish == Finish::Length {
                turn.push_cut(message);
                return Err(Error::CutShort.into());
            }
            if is_empty(&message.content) && self.agent.source.output.is_none() {
                match self.last_reply_text(turn) {
                    Some(words) => message = Message::assistant(words),
                    None if std::mem::replace(&mut was_empty, true) => {
                        let fault = "the model twice replied with nothing";
                        let error = ModelError::new(ModelErrorKind::BadReply, fault);
                        return Err(Error::Model(error).into());
                    }
                    None => {
                        correction.push(Message::user(SAY_SOMETHING));
                        continue;
                    }
                }
            }
            match self.read(&message.content) {
                Ok(output) => return Ok(turn.answer(output, message).await?.into()),
                Err(faults) if retries == max_retries => {
                    return Err(Error::output(message.text(), faults).into());
                }
                Err(faults) => {
                    retries += 1;
                    self.context.emit_retry(&faults);
                    let demand = format!(
                        "That reply does not fit the schema: {faults}\nReply again, with only the corrected JSON."
                    );
                    correction = vec![message, Message::user(demand)];
                }
            }
        }
    }

    /// The tools for the next step, and the prompt with any notice about them.
    async fn offer(&self) -> (Cow<'_, Toolbox>, Cow<'_, Message>) {
        let (mut tools, mut prompt) = (Cow::Borrowed(&*self.tools), Cow::Borrowed(&self.prompt));
        for toolset in &self.agent.source.toolsets {
            let offer = toolset.offer(&self.context).await;
            tools.to_mut().merge(&offer.tools);
            if let Some(notice) = offer.notice {
                prompt.to_mut().content.texts_mut().for_each(|text| add_section(text, &notice));
            }
        }
        (tools, prompt)
    }

    /// Reads some content as the answer, or says why it does not fit the output schema.
    fn read(&self, content: &Content) -> Result<Output, String> {
        match &self.agent.source.output {
            None => Ok(content.into()),
            Some(schema) => schema.read(&content.text()).map(Output::from_data),
        }
    }

    /// Returns the reply that ends the turn, if the last round had a handoff or a result that is
    /// the answer.
    async fn end_of_round(&self, turn: &mut Turn<'_>) -> Result<Option<Reply>, Error> {
        let (calls, results) = turn.last_round();
        let mut succeeded = calls.iter().zip(results).filter(|(_, result)| !result.is_error);
        if let Some(next) = succeeded.find_map(|(call, _)| self.handoff_by(call)) {
            return Ok(Some(Reply::Handoff(next)));
        }
        let mut answers = results.iter().filter(|result| result.ends_turn);
        let Some(output) = answers.find_map(|result| self.read(&result.content).ok()) else {
            return Ok(None);
        };
        Ok(Some(turn.answer(output.clone(), Message::assistant(output)).await?.into()))
    }

    /// The text of the agent's last reply. Some models give their answer beside their last call,
    /// and then have nothing to add.
    fn last_reply_text(&self, turn: &Turn<'_>) -> Option<String> {
        let earlier = turn.history()[turn.position()..].iter().rev();
        let mut own = earlier.take_while(|message| message.role != Role::User).filter(|message| {
            message.role == Role::Assistant
                && message.sender.as_deref() == Some(self.context.agent())
        });
        own.next().map(|last| last.text().into_owned()).filter(|text| !text.trim().is_empty())
    }

    fn refuse_second_handoff(&self, calls: &mut [ToolCall]) {
        let is_handoff =
            |call: &&mut ToolCall| !call.is_refused() && self.handoff_by(call).is_some();
        for call in calls.iter_mut().filter(is_handoff).skip(1) {
            call.refuse("the conversation was handed to another agent already");
        }
    }

    fn handoff_by(&self, call: &ToolCall) -> Option<AgentRef> {
        self.agent_tools.iter().find_map(|bound| bound.tool.handoff_target(&call.name))
    }
}

/// The agent's delegates and handoffs, as tools.
fn agent_tools(agent: &Compiled, turn: &Turn<'_>) -> Result<Vec<Arc<BoundAgentTool>>, Error> {
    let (profile, context) = (&agent.source.profile, turn.context());
    let resolve = |links: &[AgentRef]| {
        links.iter().map(|link| context.resolve(link)).collect::<Result<Vec<_>, _>>()
    };
    let (delegates, handoffs) = (resolve(&profile.delegates)?, resolve(&profile.handoffs)?);
    let attachments = match delegates.as_slice() {
        [] => Attachments::default(),
        _ => Attachments::up_to(turn.history(), turn.position()),
    };
    let answers_questions = agent.source.settings.answers_delegates;
    let targets = Targets { delegates, handoffs, globals: context.global_agents() };
    let tools = targets
        .tools(profile, TaskOptions { answers_questions, attachments: Some(&attachments) })?;
    let bind = |tool| {
        Arc::new(BoundAgentTool { tool, agent: context.clone(), attachments: attachments.clone() })
    };
    Ok(tools.into_iter().map(bind).collect())
}

fn add_section(prompt: &mut String, section: &str) {
    if !prompt.is_empty() {
        prompt.push_str("\n\n");
    }
    prompt.push_str(section);
}

fn is_empty(content: &Content) -> bool {
    content.texts().all(|text| text.trim().is_empty()) && content.media().next().is_none()
}
