//! A request's messages, put in the order that every provider demands.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use agent_core::window::OpenCalls;
use agent_core::{Message, MessageRef, Role, ToolCall, ToolDefinition};
use serde_json::Value;
use serde_json::value::RawValue;

use super::aliases::Aliases;
use super::media::{is_blank, only_text};
use super::stable_hash;

/// Sent in place of a user message that is missing or blank, which providers refuse.
pub(super) const NO_MESSAGE: &str = "[No message.]";

static EMPTY_USER_MESSAGE: LazyLock<Message> = LazyLock::new(|| Message::user(NO_MESSAGE));
static INTERRUPTED: LazyLock<Message> = LazyLock::new(|| Message::interrupted(""));

/// A request's messages in a valid order. The entries start with a user's message, and end with a user's
/// message or with tool results. Every call has a result and a unique id.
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
    /// The arguments under their aliases, if the tool has any.
    aliased: Option<Box<RawValue>>,
    result: Option<&'a Message>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(
        messages: &'a [MessageRef<'a>],
        accepts_id: impl Fn(&str) -> bool,
        aliases: &BTreeMap<&str, &Aliases>,
    ) -> Self {
        let (mut system, mut entries) = (Vec::new(), Vec::new());
        let mut ids = Ids::default();
        let mut last_round = None;
        for message in messages.iter().map(|message| &**message) {
            let says_nothing = || is_blank(&only_text(message));
            match message.role {
                Role::System | Role::Developer if says_nothing() => {}
                Role::System | Role::Developer => system.push(only_text(message)),
                Role::Assistant if message.tool_calls.is_empty() && says_nothing() => {}
                Role::Assistant => {
                    let calls = message.tool_calls.iter().map(|call| Call {
                        call,
                        id: ids.claim(&call.id, accepts_id(&call.id)),
                        aliased: aliases.get(&*call.name).and_then(|all| all.hide(&call.arguments)),
                        result: None,
                    });
                    last_round = Some((entries.len(), OpenCalls::new(&message.tool_calls)));
                    entries.push(Entry::Assistant(message, calls.collect()));
                }
                Role::Tool => {
                    if let Some((round, open)) = &mut last_round
                        && let Some(call) = open.answer(message)
                        && let Entry::Assistant(_, calls) = &mut entries[*round]
                    {
                        calls[call].result = Some(message);
                    } else {
                        entries.push(Entry::User(message));
                    }
                }
                Role::User => entries.push(Entry::User(message)),
            }
        }
        // Gemini refuses an opening call, and chat templates any opening by the assistant.
        if !matches!(entries.first(), Some(Entry::User(_))) {
            entries.insert(0, Entry::User(&EMPTY_USER_MESSAGE));
        }
        // Claude and Mistral refuse to go on from an assistant's message.
        if matches!(entries.last(), Some(Entry::Assistant(_, calls)) if calls.is_empty()) {
            entries.push(Entry::User(&EMPTY_USER_MESSAGE));
        }
        Self { system, entries }
    }

    /// The entries to put a cache mark before, when a mark at the end would not do.
    ///
    /// Recalled memories come before the newest user message and are gone in the next turn, so that turn
    /// matches no cached prefix that includes them. One mark therefore goes before them, for the next turn to
    /// read. The other goes where the last turn put its mark.
    pub(super) fn cache_points(&self) -> Option<[usize; 2]> {
        let is_user = |at: usize| matches!(self.entries.get(at), Some(Entry::User(_)));
        let starts_turn = |at: &usize| is_user(*at) && !at.checked_sub(1).is_some_and(is_user);
        let mut turns = (0..self.entries.len()).rev().filter(starts_turn);
        let newest = turns.next()?;
        let points = [turns.next().unwrap_or(newest), newest];
        points.iter().any(|at| is_user(at + 1)).then_some(points)
    }
}

#[cfg(feature = "openai")]
impl<'a> Entry<'a> {
    pub(super) fn message(&self) -> &'a Message {
        match self {
            Self::User(message) | Self::Assistant(message, _) => message,
        }
    }
}

impl<'a> Call<'a> {
    pub(super) fn result(&self) -> &'a Message {
        self.result.unwrap_or_else(|| &INTERRUPTED)
    }

    /// The arguments, or `None` if they are not a JSON object. Servers would refuse anything else, in this
    /// turn and every later one.
    pub(super) fn arguments(&self) -> Option<&RawValue> {
        let text = &*self.call.arguments;
        let json: &RawValue = serde_json::from_str(text).ok()?;
        // Only a full parse finds half of a surrogate pair.
        let is_unicode = !text.contains("\\u") || serde_json::from_str::<Value>(text).is_ok();
        (is_unicode && json.get().starts_with('{')).then(|| self.aliased.as_deref().unwrap_or(json))
    }

    #[cfg(feature = "openai")]
    pub(super) fn arguments_text(&self) -> &str {
        self.arguments().map_or("{}", RawValue::get)
    }

    /// The tool's name, made valid. A model may invent a name that its provider then refuses to read.
    pub(super) fn name(&self) -> Cow<'a, str> {
        identifier(&self.call.name)
    }
}

/// The name with only the characters and length that providers allow.
pub(super) fn identifier(name: &str) -> Cow<'_, str> {
    match name {
        "" => "_".into(),
        _ if ToolDefinition::check_name(name).is_ok() => name.into(),
        _ => {
            let chars = name.chars().take(64);
            chars.map(|c| if is_name_char(c) { c } else { '_' }).collect()
        }
    }
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Assigns unique call ids. Each depends only on the earlier calls, so a growing conversation keeps its
/// prefix and the provider's cache still hits.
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
            id = format!("{:09x}", stable_hash(format!("{count} {original}")) >> 28).into();
            is_accepted = true;
        }
        id
    }
}
