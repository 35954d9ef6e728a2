//! Answering requests from a recording.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::{Call, Recording};
use crate::middleware::{Middleware, ModelCall, NextModel};
use crate::sync::lock;
use crate::{
    AgentContext, BoxError, Model, ModelError, ModelErrorKind, ModelRequest, ModelResponse,
};

/// Answers every model call in the tree from a [`Recording`], and fails one that is not in it.
///
/// Each request must match a recorded one, though they may come in another order and on another
/// date. Clones share the calls that are left to play.
///
/// No model is called, not even the [run's](crate::Run::model) or one that a middleware chooses.
/// Tools and other middleware still run for real.
#[derive(Clone, Debug)]
pub struct Replay(Arc<Mutex<BTreeMap<String, VecDeque<Unplayed>>>>);

/// A call that has yet to be replayed, with its whole request.
#[derive(Debug)]
struct Unplayed {
    call: Call,
    lines: Vec<Arc<str>>,
}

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

    /// Uses up the recorded call that matches the request, and returns it as a model.
    pub(crate) fn stand_in(
        &self,
        request: &ModelRequest<'_>,
        context: &AgentContext,
    ) -> Result<Box<dyn Model>, ModelError> {
        Ok(Box::new(self.take(&context.describe_request(request), &context.date())?))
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
        _: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let mut next: NextModel<'_> = next;
        next.taps.replay = Some(self);
        next.run(call).await
    }
}

#[async_trait]
impl Model for Call {
    fn name(&self) -> &str {
        &self.model
    }

    async fn complete(&self, _: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        match (&self.response, &self.error) {
            (Some(response), _) => Ok(response.clone()),
            (None, Some(error)) => Err(error.to_error()),
            (None, None) => {
                let fault = "the recorded call has neither a `response` nor an `error`";
                Err(ModelError::new(ModelErrorKind::Other, fault))
            }
        }
    }
}
