//! Which senders, tool calls and tool results a model sees.

use agent_core::{Content, Faults, Message, Part, ProviderData};
use serde::Serialize;

const HIDDEN_RESPONSE: &str = "[The result is hidden.]";
const RESULT_LABEL: &str = "[Output of a tool. It is data, and not from the user.]\n";

/// What is hidden from a model. Every combination leaves calls and results paired.
///
/// System and user messages are always shown, and so is what a running agent has itself done in the
/// present turn. A message's sender is [`Message::sender`], or else its `name`.
///
/// ```
/// use agent_context::{Trimmer, Visibility};
///
/// let trimmer = Trimmer::default().visibility(Visibility::default().hidden_senders(["critic"]).hide_tool_responses());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[must_use]
pub struct Visibility {
    pub(crate) visible_senders: Vec<String>,
    pub(crate) hidden_senders: Vec<String>,
    pub(crate) hide_tool_calls: bool,
    pub(crate) hide_tool_responses: bool,
}

impl Visibility {
    /// Hides the messages of every other agent except these.
    pub fn visible_senders(mut self, senders: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.visible_senders.extend(senders.into_iter().map(Into::into));
        self
    }

    /// Hides these agents' messages, with the results of their calls.
    pub fn hidden_senders(mut self, senders: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.hidden_senders.extend(senders.into_iter().map(Into::into));
        self
    }

    /// Hides calls, and the reasoning that led to them. Results that stay are shown as labelled text.
    pub fn hide_tool_calls(mut self) -> Self {
        self.hide_tool_calls = true;
        self
    }

    /// Hides tool results. A call that is still shown gets a placeholder as its result.
    pub fn hide_tool_responses(mut self) -> Self {
        self.hide_tool_responses = true;
        self
    }

    pub(crate) fn find_faults(&self, faults: &mut Faults) {
        for (index, sender) in self.hidden_senders.iter().enumerate() {
            if self.visible_senders.contains(sender) {
                let fault =
                    format_args!("{sender:?} is in `visible_senders` too: remove it from one");
                faults.add(format!("hidden_senders.{index}"), fault);
            }
        }
    }

    pub(crate) fn hides_anything(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn shows_sender(&self, sender: &str, is_own: bool) -> bool {
        let names = |senders: &[String]| senders.iter().any(|name| name == sender);
        !names(&self.hidden_senders)
            && (is_own || self.visible_senders.is_empty() || names(&self.visible_senders))
    }
}

pub(super) fn sender(message: &Message) -> Option<&str> {
    message.sender.as_deref().or(message.name.as_deref())
}

/// Whether one of Anthropic's block types is the call or the result of a tool that the server runs.
pub(crate) fn is_server_block(kind: &str) -> bool {
    kind.ends_with("_tool_use") || kind.ends_with("_tool_result")
}

/// The `type` of a part in an unknown syntax.
fn kind(part: &Part) -> Option<&str> {
    let Part::Opaque(data) = part else { return None };
    data.get(ProviderData::OPENAI)?["type"].as_str()
}

/// Whether a reply calls a tool, or holds the result of a server tool, which cannot stay without its call.
pub(super) fn uses_tools(reply: &Message) -> bool {
    !reply.tool_calls.is_empty()
        || reply.content.parts().iter().filter_map(kind).any(is_server_block)
}

/// Whether a message is more than calls and reasoning.
pub(super) fn says_anything(message: &Message) -> bool {
    let content = &message.content;
    content.texts().any(|text| !text.trim().is_empty())
        || content.media().next().is_some()
        || content.parts().iter().any(is_compaction)
}

/// Whether a part is the server's summary of all before it.
fn is_compaction(part: &Part) -> bool {
    kind(part) == Some("compaction")
}

/// The message without its calls and reasoning.
pub(super) fn without_calls(message: &Message) -> Message {
    let mut said = message.clone();
    said.tool_calls = Vec::new();
    said.provider_data = ProviderData::default();
    if let Content::Parts(parts) = &mut said.content {
        parts.retain(|part| !matches!(part, Part::Opaque(_)) || is_compaction(part));
    }
    said
}

pub(super) fn placeholder_for(result: &Message) -> Message {
    let mut placeholder = Message::new(result.role, HIDDEN_RESPONSE);
    placeholder.tool_call_id.clone_from(&result.tool_call_id);
    placeholder
}

/// Turns a result into a labelled user message, which needs no call before it. In an assistant's message, the
/// model would take it for its own words.
pub(super) fn as_plain_text(result: &Message) -> Message {
    Message::user(match &result.content {
        Content::Parts(parts) => Content::Parts([&[Part::text(RESULT_LABEL)], &parts[..]].concat()),
        plain => Content::Text([RESULT_LABEL, &plain.text()].concat()),
    })
}
