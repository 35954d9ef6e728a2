//! Recording model calls, and playing them back in a test.

mod replay;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use replay::Replay;

use super::{Middleware, ModelCall, NextModel};
use crate::model::SavedError;
use crate::sync::lock;
use crate::{AgentContext, BoxError, Model, ModelError, ModelRequest, ModelResponse};

/// Requests to models, each with its reply or its error. Save it as JSON beside your test.
///
/// The run's secrets and the matches of its text filters are masked in it. If a model passed a
/// secret to a tool, the tool therefore gets `[redacted]` on replay.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    response: Option<ModelResponse>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<SavedError>,
}

#[derive(Debug, Default)]
struct Recorder {
    recording: Recording,
    /// Each agent's previous request.
    previous: HashMap<String, Vec<String>>,
}

/// Records every model call in the tree. Clones share the recording.
///
/// Wherever it is in the chain, it records what each model was really sent and what it gave back,
/// errors included.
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

    fn add(
        &self,
        model: &dyn Model,
        request: &ModelRequest<'_>,
        result: Result<&ModelResponse, &ModelError>,
        context: &AgentContext,
    ) {
        let (agent, lines) = (context.agent().to_owned(), context.describe_request(request));
        let response = result.ok().map(|response| context.masked_response(response, request));
        let error = result.err().map(|error| context.masked_error(error));
        let Recorder { recording, previous } = &mut *lock(&self.0);
        let previous = previous.entry(agent.clone()).or_default();
        let shared = previous.iter().zip(&lines).take_while(|(old, new)| old == new).count();
        *previous = lines;
        recording.calls.push(Call {
            date: context.date(),
            model: model.name().to_owned(),
            agent,
            shared,
            request: previous[shared..].to_vec(),
            response,
            error,
        });
    }
}

#[async_trait]
impl Middleware for Record {
    async fn model(
        &self,
        call: ModelCall<'_>,
        _: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let others = next.taps.records.iter().filter(|other| !Arc::ptr_eq(&other.0, &self.0));
        let records: Vec<_> = others.copied().chain([self]).collect();
        let mut next: NextModel<'_> = next;
        next.taps.records = &records;
        next.run(call).await
    }
}

/// What [`Record`] and [`Replay`] hand down the chain. They act on each request at its end, where
/// no middleware can swap the model any more, and the budget has allowed the request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Taps<'a> {
    pub(crate) replay: Option<&'a Replay>,
    records: &'a [&'a Record],
}

impl Taps<'_> {
    pub(crate) fn record(
        self,
        model: &dyn Model,
        request: &ModelRequest<'_>,
        result: Result<&ModelResponse, &ModelError>,
        context: &AgentContext,
    ) {
        for record in self.records {
            record.add(model, request, result, context);
        }
    }
}
