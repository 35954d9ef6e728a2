//! One message of a conversation, in a form that is the same for every provider.

mod content;
mod openai;
mod output;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use content::{Content, Media, MediaKind, Part};
pub use openai::FormatError;
pub use output::Output;

/// This sentence is part of the stored formats: it is all that marks a saved result as interrupted.
const INTERRUPTED: &str =
    "The call was interrupted, outcome unknown. It may or may not have taken effect.";

/// Who speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Instructions from the application.
    System,
    /// OpenAI's newer name for [`Role::System`].
    Developer,
    /// The person, or the agent that delegated the task.
    User,
    /// The model.
    Assistant,
    /// The result of one tool call.
    Tool,
}

impl Role {
    /// Whether this is a system or a developer message.
    pub const fn is_system(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }

    /// The role's name in OpenAI's format.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Developer => "developer",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// One message. Text converts into a user's message.
///
/// ```
/// use agent_core::{Message, ToolCall};
///
/// let call = Message::assistant("").with_calls([ToolCall::new("c1", "weather", r#"{"city":"Oslo"}"#)]);
/// let result = Message::tool_result("c1", "4 °C");
/// assert_eq!(result.tool_call_id.as_ref(), Some(&call.tool_calls[0].id));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said.
    #[serde(default, skip_serializing_if = "Content::is_none")]
    pub content: Content,
    /// The tools that an assistant calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool result answers. Ids are unique only within one round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// Whether a tool result reports a failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// A participant's name, which the model sees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The key of the agent that wrote the message or called the tool. The model does not see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<Arc<str>>,
    /// A protected message is never summarised.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    /// Whether a reply stopped before its end: the run was stopped, or the model ran out of tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    /// Whether a tool result is the agent's answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_turn: bool,
    /// What a provider needs back unchanged, such as reasoning.
    #[serde(default, skip_serializing_if = "ProviderData::is_empty")]
    pub provider_data: ProviderData,
}

impl Message {
    /// A message with any role.
    pub fn new(role: Role, content: impl Into<Content>) -> Self {
        Self {
            role,
            content: content.into(),
            tool_calls: Vec::new(),
            tool_call_id: None,
            is_error: false,
            name: None,
            sender: None,
            protected: false,
            cut: false,
            ends_turn: false,
            provider_data: ProviderData::default(),
        }
    }

    /// Instructions from the application.
    pub fn system(content: impl Into<Content>) -> Self {
        Self::new(Role::System, content)
    }

    /// What a user says.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// What a model says.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }

    /// The result of the call with this id.
    pub fn tool_result(call_id: impl Into<String>, content: impl Into<Content>) -> Self {
        Self { tool_call_id: Some(call_id.into()), ..Self::new(Role::Tool, content) }
    }

    /// The failure of the call with this id.
    pub fn tool_error(call_id: impl Into<String>, content: impl Into<Content>) -> Self {
        Self { is_error: true, ..Self::tool_result(call_id, content) }
    }

    /// The result of a call that was cut off, and whose outcome is unknown.
    pub fn interrupted(call_id: impl Into<String>) -> Self {
        Self::tool_error(call_id, INTERRUPTED)
    }

    /// Whether this is the result of a call whose outcome is unknown.
    pub fn is_interrupted(&self) -> bool {
        self.is_error && self.text().starts_with(INTERRUPTED)
    }

    /// Adds tool calls.
    #[must_use]
    pub fn with_calls(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.tool_calls.extend(calls);
        self
    }

    /// Names the agent that sent the message.
    #[must_use]
    pub fn with_sender(mut self, agent: impl Into<Arc<str>>) -> Self {
        self.sender = Some(agent.into());
        self
    }

    /// Keeps the message from ever being summarised.
    #[must_use]
    pub fn protect(mut self) -> Self {
        self.protected = true;
        self
    }

    /// All of the message's text. See [`Content::text`].
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        self.content.text()
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

/// A model's request to run one tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Ties the call to its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be JSON.
    pub arguments: String,
    /// What a provider needs back unchanged, such as a thought signature.
    #[serde(default, skip_serializing_if = "ProviderData::is_empty")]
    pub provider_data: ProviderData,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refusal: Option<Box<str>>,
}

impl ToolCall {
    /// A call with its arguments as JSON text.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
            provider_data: ProviderData::default(),
            refusal: None,
        }
    }

    /// Marks the call as refused. [`Turn::push_calls`](crate::Turn::push_calls) then gives it this
    /// reason as its result, and it does not run.
    pub fn refuse(&mut self, reason: impl Into<String>) {
        self.refusal = Some(reason.into().into());
    }

    /// Whether it has been [refused](ToolCall::refuse).
    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }
}

/// Opaque data from providers. It is keyed by provider, so that each gets back only its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
#[expect(clippy::box_collection, reason = "almost always empty, and every message holds one")]
pub struct ProviderData(Option<Box<BTreeMap<String, Value>>>);

impl ProviderData {
    /// The key under which [`Message::from_openai`] keeps the fields that it does not know.
    pub const OPENAI: &str = "openai";

    /// Creates data for one provider.
    pub fn new(provider: impl Into<String>, data: Value) -> Self {
        Self(Some(Box::new([(provider.into(), data)].into())))
    }

    /// Whether there is no data.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Returns this provider's data.
    pub fn get(&self, provider: &str) -> Option<&Value> {
        self.0.as_ref()?.get(provider)
    }

    /// Sets this provider's data.
    pub fn insert(&mut self, provider: impl Into<String>, data: Value) {
        self.0.get_or_insert_default().insert(provider.into(), data);
    }

    /// Every provider with its data.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().flat_map(|all| all.iter()).map(|(provider, data)| (provider.as_str(), data))
    }
}

/// A message in a model's request, either borrowed from the history or made for the request. It is
/// two words wide and cheap to clone.
#[derive(Clone, Debug)]
pub enum MessageRef<'a> {
    /// The message as it is stored.
    Stored(&'a Message),
    /// A message made for the view, such as a summary.
    Made(Arc<Message>),
}

impl Deref for MessageRef<'_> {
    type Target = Message;

    fn deref(&self) -> &Message {
        match self {
            Self::Stored(message) => message,
            Self::Made(message) => message,
        }
    }
}

impl<'a> From<&'a Message> for MessageRef<'a> {
    fn from(message: &'a Message) -> Self {
        Self::Stored(message)
    }
}

impl From<Message> for MessageRef<'_> {
    fn from(message: Message) -> Self {
        Self::Made(Arc::new(message))
    }
}
