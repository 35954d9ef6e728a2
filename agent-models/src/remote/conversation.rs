//! A request's messages, put in the order that every provider demands.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use agent_core::{Message, MessageRef, Role, ToolCall};
use serde_json::{Map, Value};

use super::stable_hash;

/// System text first, and each call with a result and an id of its own.
pub(super) struct Conversation<'a> {
    pub(super) system: Vec<Cow<'a, str>>,
    pub(super) entries: Vec<Entry<'a>>,
}

pub(super) enum Entry<'a> {
    /// A user's message, or a tool result whose call is not there.
    User(&'a Message),
    Assistant(&'a Message, Vec<Call<'a>>),
}

pub(super) struct Call<'a> {
    pub(super) call: &'a ToolCall,
    /// The id for the wire, which the provider accepts and no other call has.
    pub(super) id: Cow<'a, str>,
    result: Option<&'a Message>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(messages: &'a [MessageRef<'a>], accepts_id: impl Fn(&str) -> bool) -> Self {
        let (mut system, mut entries) = (Vec::new(), Vec::new());
        let mut ids = Ids::default();
        let mut last_round = None;
        for message in messages.iter().map(|message| &**message) {
            let is_blank = || message.content.texts().all(|text| text.trim().is_empty());
            match message.role {
                Role::System | Role::Developer if is_blank() => {}
                Role::System | Role::Developer => system.push(message.text()),
                Role::Assistant if message.tool_calls.is_empty() && is_blank() => {}
                Role::Assistant => {
                    let calls = message.tool_calls.iter().map(|call| Call {
                        call,
                        id: ids.claim(&call.id, accepts_id(&call.id)),
                        result: None,
                    });
                    last_round = Some(entries.len());
                    entries.push(Entry::Assistant(message, calls.collect()));
                }
                Role::Tool => match last_round.and_then(|at| entries[at].answered_by(message)) {
                    Some(call) => call.result = Some(message),
                    None => entries.push(Entry::User(message)),
                },
                Role::User => entries.push(Entry::User(message)),
            }
        }
        Self { system, entries }
    }
}

impl<'a> Entry<'a> {
    fn answered_by(&mut self, result: &Message) -> Option<&mut Call<'a>> {
        let Self::Assistant(_, calls) = self else {
            return None;
        };
        let id = result.tool_call_id.as_deref().unwrap_or_default();
        let mut open = calls.iter_mut().filter(|call| call.result.is_none());
        open.find(|open| open.call.id == id)
    }
}

impl Call<'_> {
    pub(super) fn result(&self) -> Cow<'_, Message> {
        let interrupted = || Cow::Owned(Message::interrupted(&*self.id));
        self.result.map_or_else(interrupted, Cow::Borrowed)
    }

    /// `None` for anything but a JSON object, which servers refuse on this and every later turn.
    pub(super) fn arguments(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(&self.call.arguments).ok()
    }

    /// A model may invent a name that its provider then refuses to read.
    pub(super) fn name(&self) -> String {
        identifier(&self.call.name)
    }
}

/// The name with only the characters and length that providers allow.
pub(super) fn identifier(name: &str) -> String {
    let chars = name.chars().take(64);
    let name: String = chars
        .map(|c| if is_name_char(c) { c } else { '_' })
        .collect();
    if name.is_empty() { "_".into() } else { name }
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Hands out ids that depend only on the calls before, so a longer conversation keeps its
/// prefix, and with it the provider's cache.
#[derive(Default)]
struct Ids<'a> {
    taken: HashSet<Cow<'a, str>>,
    replaced: HashMap<&'a str, u64>,
}

impl<'a> Ids<'a> {
    fn claim(&mut self, original: &'a str, is_accepted: bool) -> Cow<'a, str> {
        let mut id = Cow::Borrowed(original);
        let mut is_accepted = is_accepted && !original.is_empty();
        while !(is_accepted && self.taken.insert(id.clone())) {
            let count = self.replaced.entry(original).or_default();
            *count += 1;
            // Nine letters and digits suit every provider.
            id = format!("{:09x}", stable_hash(&format!("{count} {original}")) >> 28).into();
            is_accepted = true;
        }
        id
    }
}
