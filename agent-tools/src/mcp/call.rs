//! Makes one tool call, and relays any questions (elicitation) that the server asks during it.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agent_core::sync::lock;
use agent_core::{BoxError, Context, Note};
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ElicitRequestParams, ElicitResult,
    ErrorCode, InputRequest, InputRequiredResult, ServerResult,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;

use super::McpError;
use super::connection::Connection;
use super::question;
use super::routing::{Question, Registration};
use super::session::{Session, is_lost_session};

const MAX_QUESTIONS: usize = 16;
const MAX_WAITING_CALLS: usize = 256;
const MAX_WAIT: Duration = Duration::from_secs(3600);

type Response = Pin<Box<dyn Future<Output = Result<ServerResult, ServiceError>> + Send>>;

enum Incoming {
    Question(Question),
    Response(Result<Box<ServerResult>, ServiceError>),
}

/// A request that the server has not answered yet.
struct InFlight {
    connection: Arc<Connection>,
    response: Response,
    registration: Registration,
    /// The questions so far. `open` sends the answer to the last one, if it is still unanswered.
    questions: Vec<ElicitRequestParams>,
    open: Option<oneshot::Sender<ElicitResult>>,
}

/// The calls that wait at the server while their runs are paused, by call id.
///
/// A run that resumes in another process, or after the server has lost patience, calls the tool again.
#[derive(Default)]
pub(super) struct PausedCalls(Mutex<HashMap<String, (Instant, InFlight)>>);

impl PausedCalls {
    fn keep(&self, id: String, call: InFlight) {
        let mut calls = lock(&self.0);
        calls.retain(|_, (since, call)| since.elapsed() < MAX_WAIT && call.is_waiting());
        if calls.len() < MAX_WAITING_CALLS {
            calls.insert(id, (Instant::now(), call));
        }
    }

    fn take(&self, id: &str) -> Option<InFlight> {
        let (_, call) = lock(&self.0).remove(id)?;
        call.is_waiting().then_some(call)
    }
}

impl InFlight {
    fn start(connection: Arc<Connection>, params: CallToolRequestParams) -> Self {
        let (registration, sender) = (connection.router().enter(), Arc::clone(&connection));
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let response = Box::pin(async move { sender.request(request).await });
        Self { connection, response, registration, questions: Vec::new(), open: None }
    }

    fn is_waiting(&self) -> bool {
        self.connection.is_open() && self.open.as_ref().is_some_and(|open| !open.is_closed())
    }

    /// Waits for the server's next question, or for its response.
    async fn next(&mut self) -> Incoming {
        tokio::select! {
            Some(asked) = self.registration.questions.recv() => Incoming::Question(asked),
            response = &mut self.response => {
                self.registration.finish();
                Incoming::Response(response.map(Box::new))
            }
        }
    }
}

/// What a server of protocol 2026-07-28 has asked so far in one call. Such a server keeps no state between
/// questions.
#[derive(Default, Serialize, Deserialize)]
struct InputRounds(Vec<InputRequiredResult>);

impl Note for InputRounds {
    const KEY: &'static str = "mcp.rounds";
}

/// The answers in one attempt at a call, keyed by the question's JSON.
#[derive(Default)]
struct Answers {
    given: HashMap<String, Value>,
    /// The answers from before the call started over, which the caller need not give again.
    reusable: HashMap<String, Value>,
}

/// The server refused, as invalid, a request that carried its state.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct StateRefused(McpError);

impl Session {
    /// Calls a tool. A call that may have taken effect is never repeated, except to continue after a
    /// question.
    pub(super) async fn call(
        &self,
        mut params: CallToolRequestParams,
        context: &Context,
    ) -> Result<ServerResult, BoxError> {
        let (id, notes) = (context.call_id().unwrap_or_default(), context.notes());
        let mut rounds: InputRounds = notes.read(&id).unwrap_or_default();
        let (mut answered, mut may_start_over) = (0, !rounds.0.is_empty());
        let mut answers = Answers::default();
        let result = loop {
            // After a pause, earlier questions are asked again too, so that each finds its own answer.
            for round in &rounds.0[answered..] {
                params.input_responses = Some(self.answer_all(round, &mut answers, context)?)
                    .filter(|all| !all.is_empty());
                params.request_state.clone_from(&round.request_state);
            }
            answered = rounds.0.len();
            match self.exchange(&id, params.clone(), context).await {
                Ok(ServerResult::InputRequiredResult(_)) if answered == MAX_QUESTIONS => {
                    break Err(self.server.error("it keeps asking for more input").into());
                }
                Ok(ServerResult::InputRequiredResult(round)) => {
                    if round.input_requests.as_ref().is_none_or(BTreeMap::is_empty) {
                        tokio::time::sleep(Duration::from_millis(250)).await;
                    }
                    rounds.0.push(round);
                    notes.write(&id, &rounds);
                }
                // A server that has restarted since the pause cannot read its own state.
                Err(error) if error.is::<StateRefused>() && may_start_over => {
                    (params.input_responses, params.request_state) = (None, None);
                    (rounds, answered, may_start_over) = (InputRounds::default(), 0, false);
                    answers.reusable = std::mem::take(&mut answers.given);
                }
                result => break result,
            }
        };
        if !answers.given.is_empty() || !answers.reusable.is_empty() || answered > 0 {
            notes.clear::<InputRounds>(&id);
        }
        result
    }

    fn answer_all(
        &self,
        round: &InputRequiredResult,
        answers: &mut Answers,
        context: &Context,
    ) -> Result<BTreeMap<String, Value>, BoxError> {
        let mut responses = BTreeMap::new();
        for (key, request) in round.input_requests.iter().flatten() {
            let InputRequest::Elicitation(request) = request else {
                let problem = "it asks for sampling or roots, which are not supported";
                return Err(self.server.error(problem).into());
            };
            let question = serde_json::to_string(&request.params)?;
            let answer = match answers.reusable.remove(&question) {
                Some(answer) => answer,
                None => serde_json::to_value(self.ask(&request.params, context)?)?,
            };
            answers.given.insert(question, answer.clone());
            responses.insert(key.clone(), answer);
        }
        Ok(responses)
    }

    fn ask(
        &self,
        request: &ElicitRequestParams,
        context: &Context,
    ) -> Result<ElicitResult, BoxError> {
        question::ask(&self.server.settings.name, request, &self.redactor, context)
    }

    /// Sends one request and waits for its response. An older server may ask questions in between.
    async fn exchange(
        &self,
        id: &str,
        params: CallToolRequestParams,
        context: &Context,
    ) -> Result<ServerResult, BoxError> {
        let waiting = self.waiting.take(id);
        let mut may_reconnect = waiting.is_none();
        let mut call = match waiting {
            Some(call) => call,
            None => InFlight::start(self.connection().await?, params.clone()),
        };
        let mut answered = 0;
        loop {
            let answers: Result<Vec<_>, _> =
                call.questions[answered..].iter().map(|q| self.ask(q, context)).collect();
            let answer = match answers {
                Ok(mut answers) => answers.pop(),
                Err(pause) => {
                    self.waiting.keep(id.to_owned(), call);
                    return Err(pause);
                }
            };
            answered = call.questions.len();
            if let Some((answer, open)) = answer.zip(call.open.take()) {
                call.registration.resume();
                let _ = open.send(answer);
            }
            let next = tokio::time::timeout(self.server.timeout, call.next()).await;
            match next.map_err(|_| self.unknown_outcome(self.timeout_message()))? {
                Incoming::Question(_) if answered == MAX_QUESTIONS => {
                    return Err(self.unknown_outcome("it keeps asking questions").into());
                }
                Incoming::Question((question, open)) => {
                    call.questions.push(question);
                    (call.open, may_reconnect) = (Some(open), false);
                }
                Incoming::Response(Ok(result)) => return Ok(*result),
                // The server refused the request unread, so it is safe to send again.
                Incoming::Response(Err(error)) if may_reconnect && is_lost_session(&error) => {
                    call.connection.mark_broken();
                    (call, may_reconnect) =
                        (InFlight::start(self.connection().await?, params.clone()), false);
                }
                Incoming::Response(Err(ServiceError::McpError(refusal)))
                    if params.request_state.is_some()
                        && refusal.code == ErrorCode::INVALID_PARAMS =>
                {
                    let error = self.failure(&call.connection, ServiceError::McpError(refusal));
                    return Err(StateRefused(error).into());
                }
                Incoming::Response(Err(error)) => {
                    return Err(self.failure(&call.connection, error).into());
                }
            }
        }
    }
}
