//! Questions, approvals and work that survive a pause.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::effects::{Paused, State};
use super::pause::Verdict;
use crate::{BoxError, Content, Context, Need, Pending, ToolOutput, ToolResult, lock};

/// Pausing.
///
/// Pass these methods' errors on with `?`: one of them is how the run pauses. On resuming, the tool
/// or agent is called again from the top and they give what they gave before. So do anything that
/// must not happen twice inside [`Context::once`], or after the last pause.
impl Context {
    /// Asks the top caller a question, and gives the text of the answer.
    pub fn ask(&self, question: impl Into<String>) -> Result<String, BoxError> {
        Ok(self.ask_for_content(question)?.text().into_owned())
    }

    /// Like [`Context::ask`], with any images or files that came with the answer.
    pub fn ask_for_content(&self, question: impl Into<String>) -> Result<Content, BoxError> {
        let mut text = question.into();
        self.redactor().redact_string(&mut text);
        match self.wait_for(format!("ask {text}"), Need::Question { text })? {
            Verdict::Answered(answer) => Ok(answer),
            Verdict::Denied(reason) => Err(refusal("the user declined to answer", &reason)),
            Verdict::Approved => Err("a question needs an answer, not an approval".into()),
        }
    }

    /// Succeeds once the top caller has approved this call with these very arguments.
    pub fn approval(&self, tool: &str, arguments: &Value) -> Result<(), BoxError> {
        let mut arguments = arguments.clone();
        self.redactor().redact_value(&mut arguments);
        match self.wait_for(
            format!("approve {tool} {arguments}"),
            Need::Approval { tool: tool.to_owned(), arguments },
        )? {
            Verdict::Approved => Ok(()),
            Verdict::Denied(reason) => Err(refusal("the user denied this call", &reason)),
            Verdict::Answered(_) => Err("a call needs an approval, not an answer".into()),
        }
    }

    /// Whether the last error was a pause. Code that retries on errors should return instead.
    ///
    /// From then on no new effect starts, and the run pauses whatever the tool or agent returns.
    pub fn is_pausing(&self) -> bool {
        self.effects.is_pausing()
    }

    fn wait_for(&self, key: String, need: Need) -> Result<Verdict, BoxError> {
        let pending = Pending { id: super::unique_id(), agent: self.agent().to_owned(), need };
        if let Some(prepared) = &self.tree.prepared {
            return lock(prepared)
                .pop_front()
                .ok_or_else(|| format!("outside a run, nobody can settle this: {pending}").into());
        }
        match self.effects.claim(&key) {
            Some((_, State::Settled(verdict))) => return Ok(verdict),
            Some((place, State::Waiting(asked))) => {
                if let Some(verdict) = self.tree.take_verdict(&asked.id) {
                    self.effects.set(place, State::Settled(verdict.clone()));
                    return Ok(verdict);
                }
            }
            _ if self.is_pausing() => {}
            _ => self.effects.set(self.effects.start(key), State::Waiting(pending.into())),
        }
        Err(self.effects.pause())
    }

    /// Awaits `work` the first time, and gives its saved result after a pause. Work that itself pauses is awaited again.
    ///
    /// `name` tells it from other work. Uses of one name, as in a loop, are told apart by their order.
    /// Secrets in the result are masked, since it may be saved.
    pub async fn once<T>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError>
    where
        T: Serialize + DeserializeOwned,
    {
        let key = format!("once {name}");
        match self.effects.claim(&key) {
            Some((_, earlier)) => earlier.replay(),
            None if self.is_pausing() => Err(self.effects.pause()),
            None => {
                let place = self.start_effect(key);
                match work.await {
                    Err(error) if error.is::<Paused>() => {
                        self.effects.forget(place);
                        Err(error)
                    }
                    result => self.finish_effect(place, result),
                }
            }
        }
    }

    /// Makes a call of one tool by another an effect, with a log of its own.
    pub(crate) async fn invoke_once<F>(
        &self,
        tool: &str,
        arguments: Value,
        call: impl FnOnce(Value, Self) -> F,
    ) -> ToolResult
    where
        F: Future<Output = ToolResult>,
    {
        if self.tree.prepared.is_some() {
            return call(arguments, self.clone()).await;
        }
        let key = self.redactor().redact(&format!("invoke {tool} {arguments}")).into_owned();
        let as_output = |(content, protected)| ToolOutput { content, protected };
        let (place, effects) = match self.effects.claim(&key) {
            Some((place, State::ToolPaused(effects))) => (place, effects),
            Some((_, earlier)) => return earlier.replay().map(as_output),
            None if self.is_pausing() => return Err(self.effects.pause()),
            None => (self.start_effect(key), Vec::new()),
        };
        self.effects.set(place, State::Started);
        let inner = self.with_effects(effects, self.call_id.as_deref());
        let result = call(arguments, inner.clone()).await;
        if let Some(effects) = inner.effects.take_if_pausing() {
            self.effects.set(place, State::ToolPaused(effects));
            return Err(self.effects.pause());
        }
        self.finish_effect(place, result.map(|output| (output.content, output.protected)))
            .map(as_output)
    }

    /// Logs something that is about to take effect, and gives its place.
    pub(super) fn start_effect(&self, key: String) -> usize {
        self.tree.mark_acted();
        self.effects.start(key)
    }

    /// Saves an effect's result, and gives what a replay of it would.
    pub(super) fn finish_effect<T>(
        &self,
        place: usize,
        result: Result<T, BoxError>,
    ) -> Result<T, BoxError>
    where
        T: Serialize + DeserializeOwned,
    {
        let redactor = self.redactor();
        let value = result.inspect_err(|error| {
            self.effects.set(place, State::Failed(redactor.redact(&error.to_string()).into()))
        })?;
        let json = serde_json::to_string(&value)?;
        if redactor.redact(&json) == json {
            self.effects.set(place, State::Finished(json));
            return Ok(value);
        }
        let mut masked = serde_json::to_value(value)?;
        redactor.redact_value(&mut masked);
        self.effects.set(place, State::Finished(masked.to_string()));
        serde_json::from_value(masked).map_err(|error| {
            format!("the result held a secret, and cannot be read without it: {error}").into()
        })
    }
}

fn refusal(what: &str, reason: &str) -> BoxError {
    if reason.is_empty() { what.into() } else { format!("{what}: {reason}").into() }
}
