//! Ollama drops old messages from a request that is too long, and does not say so. This finds the
//! overflow first, so that the agent makes the cut, keeps calls with their results, and reports it.

use std::sync::Mutex;

use agent_core::hash::stable_hash;
use agent_core::http::{Request, Url};
use agent_core::sync::lock;
use agent_core::{MessageRef, ModelError, ModelErrorKind, ModelRequest, ModelResponse, Role};
use serde_json::{Value, json};

use super::endpoint::Endpoint;

/// Half of the smallest window that Ollama gives a model by default.
const ALWAYS_FITS: usize = 1_024;

#[derive(Default)]
pub(super) struct Ollama {
    last: Mutex<Option<Sample>>,
}

/// What the last large request showed.
#[derive(Clone, Copy)]
struct Sample {
    /// The model's tokens for each of our rough ones.
    scale: f64,
    /// The hash of its last message, by which its conversation is known again.
    message: u64,
}

/// A large request that fits.
pub(super) struct Checked {
    size: usize,
    window: u64,
    last_message: u64,
}

fn hash(message: &MessageRef<'_>) -> u64 {
    stable_hash(&*message.text())
}

impl Ollama {
    /// Gives `None` if the request is too small to matter, or the server does not name its window.
    pub(super) async fn check(
        &self,
        endpoint: &Endpoint,
        request: &ModelRequest<'_>,
    ) -> Result<Option<Checked>, ModelError> {
        let messages = request.messages.iter().map(|message| message.rough_tokens());
        let size = messages.chain(request.tools.iter().map(|tool| tool.rough_tokens())).sum();
        if size <= ALWAYS_FITS {
            return Ok(None);
        }
        let Some(window) = window(endpoint).await else { return Ok(None) };
        // Another conversation may be in a language that takes more tokens.
        let scale = lock(&self.last).map_or(1.0, |Sample { scale, message }| {
            let is_same = request.messages.iter().any(|it| hash(it) == message);
            if is_same { scale } else { scale.max(1.0) }
        });
        // Only text can be checked exactly, so earlier turns' images go by the estimate.
        let turn = request.messages.iter().rposition(|message| message.role == Role::User);
        let mut earlier = request.messages[..turn.unwrap_or(0)].iter();
        let has_earlier_media = earlier.any(|message| message.content.media().next().is_some());
        if size as f64 * scale <= window as f64
            || (!has_earlier_media && text_fits(endpoint, request).await)
        {
            let last_message = request.messages.last().map_or(0, hash);
            return Ok(Some(Checked { size, window, last_message }));
        }
        let message = format!(
            "Ollama runs {} with a context of {window} tokens: raise it with OLLAMA_CONTEXT_LENGTH",
            endpoint.settings.model
        );
        Err(ModelError::new(ModelErrorKind::ContextOverflow, message).with_context_limit(window))
    }

    pub(super) fn observe(&self, checked: Checked, response: &mut ModelResponse) {
        response.context_limit = Some(checked.window);
        if response.usage.input_tokens > 0 {
            let scale = response.usage.input_tokens as f64 / checked.size as f64;
            *lock(&self.last) = Some(Sample { scale, message: checked.last_message });
        }
    }
}

/// The window depends on the server's settings and memory, so only a model that is loaded has one.
/// Any fault is left for the request itself to meet.
async fn window(endpoint: &Endpoint) -> Option<u64> {
    generate(endpoint, json!({})).await?;
    let loaded = endpoint.query(Request::get(native_url(endpoint, "ps")?)).await?;
    let is_ours = |it: &&Value| {
        let name = it["name"].as_str().unwrap_or_default();
        let spellings = [name, name.trim_end_matches(":latest")];
        spellings.iter().any(|it| it.eq_ignore_ascii_case(&endpoint.settings.model))
    };
    let ours = loaded["models"].as_array()?.iter().find(is_ours)?;
    ours["context_length"].as_u64().filter(|window| *window > 0)
}

/// Only the native API can be told to refuse what is too long. It does that at once, but reads a
/// text that fits as slowly as any prompt.
async fn text_fits(endpoint: &Endpoint, request: &ModelRequest<'_>) -> bool {
    let mut lines = Vec::from_iter(request.tools.iter().map(|tool| json!(**tool).to_string()));
    for message in request.messages {
        lines.push(format!("\n{}: {}", message.role.as_str(), message.text()));
        lines.extend(message.tool_calls.iter().map(|it| format!("{} {}", it.name, it.arguments)));
    }
    let (prompt, options) = (lines.join("\n"), json!({"num_predict": 1}));
    let body = json!({"prompt": prompt, "raw": true, "truncate": false, "options": options});
    generate(endpoint, body).await.is_some()
}

/// Without a prompt, this only loads the model.
async fn generate(endpoint: &Endpoint, mut body: Value) -> Option<Value> {
    (body["model"], body["stream"]) = (json!(endpoint.settings.model), json!(false));
    endpoint.query(Request::post(native_url(endpoint, "generate")?).json(&body)).await
}

fn native_url(endpoint: &Endpoint, route: &str) -> Option<Url> {
    let mut url = endpoint.base.clone();
    url.set_path(&format!("{}/api/{route}", endpoint.path().strip_suffix("/v1")?));
    Some(url)
}
