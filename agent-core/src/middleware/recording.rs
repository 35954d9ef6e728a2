//! Recording model calls, and playing them back in a test.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Middleware, ModelCall, NextModel};
use crate::{
    AgentContext, BoxError, Model, ModelError, ModelErrorKind, ModelRequest, ModelResponse, lock,
};

/// Model calls with their replies. Save it as JSON beside your test. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Call {
    /// The run's `run.date`.
    date: String,
    model: String,
    /// A line for the agent, one for each tool, and one for each message.
    request: Vec<String>,
    response: ModelResponse,
}

/// A request without what differs from run to run, such as the ids of calls.
fn describe(request: &ModelRequest<'_>, context: &AgentContext) -> Vec<String> {
    let tools =
        request.tools.iter().map(|tool| format!("tool {}: {}", tool.name, tool.description));
    let messages = request.messages.iter().map(|message| {
        let calls =
            message.tool_calls.iter().map(|call| format!(" {}({})", call.name, call.arguments));
        let media =
            message.content.media().map(|it| format!(" [{:016x}]", crate::stable_hash(&it.url)));
        format!(
            "{}: {}{}",
            message.role.as_str(),
            message.text(),
            calls.chain(media).collect::<String>()
        )
    });
    let lines = [format!("agent {}", context.agent())].into_iter().chain(tools).chain(messages);
    lines.map(|line| context.redactor().redact(&line).into_owned()).collect()
}

/// Records every model call in the tree. Clones share the recording.
///
/// ```
/// # use agent_core::{Assistant, Identity, Subagent, testing::ScriptedModel};
/// use agent_core::middleware::{Record, Replay};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::BoxError> {
/// # let agent = Assistant::builder("a").prompt("It is #{run.date}.").model(ScriptedModel::new().say("Hello.")).build()?;
/// let record = Record::new();
/// agent.run(Identity::local(), "Hi").middleware(record.clone()).await?;
/// let saved = serde_json::to_string_pretty(&record.recording())?;
///
/// // In a test, with no key and no network:
/// let replay = Replay::new(serde_json::from_str(&saved)?);
/// assert_eq!(agent.run(Identity::local(), "Hi").middleware(replay.clone()).await?.text(), "Hello.");
/// assert_eq!(replay.unused(), 0);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Record(Arc<Mutex<Recording>>);

impl Record {
    /// Starts an empty recording.
    pub fn new() -> Self {
        Self::default()
    }

    /// What has been recorded so far.
    pub fn recording(&self) -> Recording {
        lock(&self.0).clone()
    }
}

#[async_trait]
impl Middleware for Record {
    async fn model(
        &self,
        call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let response = next.run(call).await?;
        lock(&self.0).calls.push(Call {
            date: context.date(),
            model: call.model.name().to_owned(),
            request: describe(&call.request, context),
            response: response.clone(),
        });
        Ok(response)
    }
}

/// Answers every model call in the tree from a [`Recording`], and fails one that is not in it.
///
/// Requests must be the same as the recorded ones, apart from their order and today's date. Tools run
/// for real. Put it where [`Record`] was. Clones share what is left to play.
#[derive(Clone, Debug)]
pub struct Replay(Arc<Mutex<Vec<Call>>>);

impl Replay {
    /// Plays each call of the recording once.
    pub fn new(recording: Recording) -> Self {
        Self(Arc::new(Mutex::new(recording.calls)))
    }

    /// How many recorded calls have not been made.
    pub fn unused(&self) -> usize {
        lock(&self.0).len()
    }

    fn take(&self, request: &[String], today: &str) -> Result<Call, ModelError> {
        let mut calls = lock(&self.0);
        let shared_lines = |call: &Call| {
            let is_same = |(old, new): &(&String, &String)| {
                old.replace(&call.date, today) == new.replace(&call.date, today)
            };
            call.request.iter().zip(request).take_while(is_same).count()
        };
        let is_match = |call: &Call| {
            call.request.len() == request.len() && shared_lines(call) == request.len()
        };
        if let Some(place) = calls.iter().position(is_match) {
            return Ok(calls.remove(place));
        }
        let fault = match calls
            .iter()
            .rev()
            .map(|call| (shared_lines(call), call))
            .max_by_key(|it| it.0)
        {
            Some((same, nearest)) => {
                let line = |lines: &[String]| {
                    lines.get(same).map_or("nothing".into(), |it| format!("{it:?}"))
                };
                format!("it has {} where the nearest has {}", line(request), line(&nearest.request))
            }
            None => "every recorded call has been played".to_owned(),
        };
        Err(ModelError::new(
            ModelErrorKind::Other,
            format!("this request was not recorded: {fault}"),
        ))
    }
}

#[async_trait]
impl Middleware for Replay {
    async fn model(
        &self,
        call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        // It stands in for the model, so that budgets, usage and inner middleware work as they did.
        let recorded = self.take(&describe(&call.request, context), &context.date())?;
        next.run(ModelCall { model: &recorded, ..call }).await
    }
}

#[async_trait]
impl Model for Call {
    fn name(&self) -> &str {
        &self.model
    }

    async fn complete(&self, _: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        Ok(self.response.clone())
    }
}
