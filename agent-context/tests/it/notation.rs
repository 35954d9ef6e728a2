//! Histories in short: `S U A(x,y) T(x) T(y) A@critic U2`. Each message's text is its own word.

use std::collections::HashSet;

use agent_context::{Content, History, Limit, Message, Role, ToolCall, TrimError, Trimmer};

pub(crate) fn history(words: &str) -> History {
    words.split_whitespace().map(message).collect()
}

pub(crate) fn message(word: &str) -> Message {
    if let Some((word, sender)) = word.split_once('@') {
        return message(word).with_sender(sender);
    }
    let ids = word.split(['(', ')']).nth(1);
    match (&word[..1], ids) {
        ("S", _) => Message::system(word),
        ("D", _) => Message::new(Role::Developer, word),
        ("U", _) => Message::user(word),
        ("A", None) => Message::assistant(word),
        ("A", Some(ids)) => Message::assistant(Content::None)
            .with_calls(ids.split(',').map(|id| ToolCall::new(id, "look", "{}"))),
        ("T", Some(id)) => Message::tool_result(id, word),
        _ => panic!("{word} is no message"),
    }
}

/// Messages in the same notation. A result that is not as it was stored ends in `*`, and one shown as text is `[T(x)]`.
pub(crate) fn words<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    let word = |message: &Message| {
        let text = message.text();
        let ids: Vec<_> = message.tool_calls.iter().map(|call| call.id.as_str()).collect();
        match (&message.tool_call_id, text.split_once('\n')) {
            (Some(id), _) if !text.starts_with("T(") => format!("T({id})*"),
            (None, Some((_label, result))) => format!("[{result}]"),
            _ if !ids.is_empty() => format!("A({})", ids.join(",")),
            _ => text.into_owned(),
        }
    };
    messages.into_iter().map(word).collect::<Vec<_>>().join(" ")
}

pub(crate) fn trimmed(trimmer: &Trimmer, history_words: &str) -> String {
    words(trimmer.trim(&history(history_words)).unwrap().messages())
}

pub(crate) fn last(count: usize) -> Trimmer {
    Trimmer::new(Limit::Messages(count))
}

/// The limit that the error asks for.
#[track_caller]
pub(crate) fn needed(error: TrimError) -> usize {
    match error {
        TrimError::TooLarge(error) => error.needed,
        other => panic!("{other}"),
    }
}

/// The characters that a limit counts.
pub(crate) fn chars<'a>(messages: impl IntoIterator<Item = &'a Message>) -> usize {
    let texts = messages.into_iter().flat_map(|message| {
        let calls =
            message.tool_calls.iter().flat_map(|call| [call.name.as_str(), &call.arguments]);
        message.content.texts().chain(message.name.as_deref()).chain(calls)
    });
    texts.map(|text| text.chars().count()).sum()
}

/// Panics unless every call is followed at once by its result, and every result follows its call.
#[track_caller]
pub(crate) fn assert_paired<'a>(messages: impl IntoIterator<Item = &'a Message>) {
    let mut open: Vec<&str> = Vec::new();
    for message in messages {
        if message.role == Role::Tool {
            let id = message.tool_call_id.as_deref().unwrap_or_default();
            let call = open.iter().position(|open| *open == id);
            open.remove(call.expect("a result has no call"));
        } else {
            assert!(open.is_empty(), "calls have no results: {open:?}");
            open = message.tool_calls.iter().map(|call| call.id.as_str()).collect();
        }
    }
    assert!(open.is_empty(), "calls have no results: {open:?}");
}

pub(crate) fn is_distinct<T: Eq + std::hash::Hash>(items: &[T]) -> bool {
    items.iter().collect::<HashSet<_>>().len() == items.len()
}

/// The history as another process would load it.
pub(crate) fn reloaded(history: &History) -> History {
    serde_json::from_str(&serde_json::to_string(history).unwrap()).unwrap()
}
