//! Masks a model's traffic for a recording, which is kept outside the run.

use crate::hash::stable_hash;
use crate::model::SavedError;
use crate::{Context, ModelError, ModelRequest, ModelResponse};

impl Context {
    /// Describes a request as masked lines of text, leaving out what differs from run to run, such
    /// as the ids of calls.
    pub(crate) fn describe_request(&self, request: &ModelRequest<'_>) -> Vec<String> {
        let mut lines = vec![format!("agent {}", self.agent())];
        for tool in request.tools {
            lines.push(format!("tool {}: {}", tool.name, self.masked(&tool.description)));
        }
        for message in request.messages {
            let mask = if message.role.is_system() { Self::masked_prompt } else { Self::masked };
            let mut line = format!("{}: {}", message.role.as_str(), mask(self, &message.text()));
            for call in &message.tool_calls {
                let (name, arguments) =
                    (self.masked(&call.name), self.masked_json(&call.arguments));
                line += &format!(" {name}({arguments})");
            }
            for media in message.content.media() {
                line += &format!(" [{:016x}]", stable_hash(&media.url));
            }
            lines.push(line);
        }
        lines
    }

    /// Masks a prompt but keeps the run's date from the filters, so that a replay on another day
    /// can still find it.
    fn masked_prompt(&self, prompt: &str) -> String {
        let (prompt, date) = (self.redactor().redact(prompt), self.date());
        if date.is_empty() {
            return self.masked(&prompt);
        }
        prompt.split(&date).map(|piece| self.masked(piece)).collect::<Vec<_>>().join(&date)
    }

    pub(crate) fn masked_error(&self, error: &ModelError) -> SavedError {
        SavedError::new(error, self.masked(&error.to_string()))
    }

    fn masked_json(&self, json: &str) -> String {
        let mut json = json.to_owned();
        self.mask().json(&mut json);
        json
    }

    /// Masks what the run leaves in a reply, because a tool or the provider needs it unchanged.
    pub(crate) fn masked_response(
        &self,
        response: &ModelResponse,
        request: &ModelRequest<'_>,
    ) -> ModelResponse {
        let mut response = response.clone();
        self.mask().for_export().message(&mut response.message);
        for call in &mut response.message.tool_calls {
            // A real tool's name must stay as it is, or the call would fail on replay.
            if !request.tools.iter().any(|tool| tool.name == call.name) {
                call.name = self.masked(&call.name);
            }
        }
        response
    }
}
