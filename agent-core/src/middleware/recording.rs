//! Recording model calls, and playing them back in a test.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Middleware, ModelCall, NextModel};
use crate::sync::lock;
use crate::{
    AgentContext, BoxError, Model, ModelError, ModelErrorKind, ModelRequest, ModelResponse,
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
    agent: String,
    /// How many lines the request shares with the start of this agent's previous one. Leaving them
    /// out keeps a recording linear in the length of a conversation.
    shared: usize,
    /// The rest of the request's lines. There is one for the agent, each tool and each message.
    request: Vec<String>,
    response: ModelResponse,
}

#[derive(Debug, Default)]
struct Recorder {
    recording: Recording,
    /// Each agent's previous request.
    previous: HashMap<String, Vec<String>>,
}

/// A call that has yet to be replayed, with its whole request.
#[derive(Debug)]
struct Unplayed {
    call: Call,
    lines: Vec<Arc<str>>,
}

/// Describes a request as lines of text, leaving out what differs from run to run, such as the ids
/// of calls.
fn describe(request: &ModelRequest<'_>, context: &AgentContext) -> Vec<String> {
    let tools =
        request.tools.iter().map(|tool| format!("tool {}: {}", tool.name, tool.description));
    let messages = request.messages.iter().map(|message| {
        let calls =
            message.tool_calls.iter().map(|call| format!(" {}({})", call.name, call.arguments));
        let media = message
            .content
            .media()
            .map(|it| format!(" [{:016x}]", crate::hash::stable_hash(&it.url)));
        let extras: String = calls.chain(media).collect();
        format!("{}: {}{extras}", message.role.as_str(), message.text())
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
pub struct Record(Arc<Mutex<Recorder>>);

impl Record {
    /// Starts an empty recording.
    pub fn new() -> Self {
        Self::default()
    }

    /// What has been recorded so far.
    pub fn recording(&self) -> Recording {
        lock(&self.0).recording.clone()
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
        let (agent, lines) = (context.agent().to_owned(), describe(&call.request, context));
        let Recorder { recording, previous } = &mut *lock(&self.0);
        let previous = previous.entry(agent.clone()).or_default();
        let shared = previous.iter().zip(&lines).take_while(|(old, new)| old == new).count();
        *previous = lines;
        recording.calls.push(Call {
            date: context.date(),
            model: call.model.name().to_owned(),
            agent,
            shared,
            request: previous[shared..].to_vec(),
            response: response.clone(),
        });
        Ok(response)
    }
}

/// Answers every model call in the tree from a [`Recording`], and fails one that is not in it.
///
/// Each request must match a recorded one, though they may come in another order and on another
/// date. Tools still run for real. Add it at the same place in the chain as [`Record`] was. Clones
/// share the calls that are left to play.
#[derive(Clone, Debug)]
pub struct Replay(Arc<Mutex<BTreeMap<String, VecDeque<Unplayed>>>>);

/// The key that a call is filed under: its last line, without the day's date.
fn key_of(lines: &[impl AsRef<str>], date: &str) -> String {
    lines.last().map(|line| line.as_ref().replace(date, "")).unwrap_or_default()
}

impl Unplayed {
    /// How many lines at the start of a request are the same as this call's, apart from the date.
    fn same_lines(&self, request: &[String], today: &str) -> usize {
        let date = &self.call.date;
        let is_same = |(old, new): &(&Arc<str>, &String)| {
            ***old == ***new || old.replace(date, today) == new.replace(date, today)
        };
        self.lines.iter().zip(request).take_while(is_same).count()
    }
}

impl Replay {
    /// Plays each call of the recording once.
    pub fn new(recording: Recording) -> Self {
        let mut previous = HashMap::<String, Vec<Arc<str>>>::new();
        let mut unplayed = BTreeMap::<String, VecDeque<Unplayed>>::new();
        for mut call in recording.calls {
            let lines = previous.entry(call.agent.clone()).or_default();
            lines.truncate(call.shared);
            lines.extend(call.request.drain(..).map(Arc::from));
            let queue = unplayed.entry(key_of(lines, &call.date)).or_default();
            queue.push_back(Unplayed { call, lines: lines.clone() });
        }
        Self(Arc::new(Mutex::new(unplayed)))
    }

    /// How many recorded calls have not been made.
    pub fn unused(&self) -> usize {
        lock(&self.0).values().map(VecDeque::len).sum()
    }

    fn take(&self, request: &[String], today: &str) -> Result<Call, ModelError> {
        let mut calls = lock(&self.0);
        let is_match = |it: &Unplayed| {
            it.lines.len() == request.len() && it.same_lines(request, today) == request.len()
        };
        let take_match =
            |queue: &mut VecDeque<Unplayed>| queue.remove(queue.iter().position(is_match)?);
        let filed = calls.get_mut(&key_of(request, today)).and_then(take_match);
        // The key misses if the last line spells out the day of the recording or of the replay.
        if let Some(found) = filed.or_else(|| calls.values_mut().find_map(take_match)) {
            return Ok(found.call);
        }
        let candidates = calls.values().flatten().map(|it| (it.same_lines(request, today), it));
        let fault = match candidates.max_by_key(|(same, _)| *same) {
            Some((same, nearest)) => {
                let quote =
                    |line: Option<&str>| line.map_or("nothing".into(), |it| format!("{it:?}"));
                let new = quote(request.get(same).map(String::as_str));
                let old = quote(nearest.lines.get(same).map(|line| &**line));
                format!("it has {new} where the nearest has {old}")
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
        // The recorded call stands in for the model, so budgets, usage and inner middleware work as
        // they did.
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
