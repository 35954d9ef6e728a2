//! The trimmer by itself, on the messages of another library: async-openai.

#![expect(clippy::print_stdout, reason = "the example shows what happens")]

use std::borrow::Cow;
use std::error::Error;

use agent_context::{Limit, Message, Role, Trimmable, Trimmer};
use async_openai::types::chat::ChatCompletionRequestMessage as ChatMessage;
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let chat = chat()?;
    for tokens in [200, 60] {
        println!("Within {tokens} tokens:");
        for message in fit(&chat, Limit::Tokens(tokens))? {
            println!("  {}", json!(message));
        }
    }
    Ok(())
}

/// The messages to send.
fn fit(chat: &[ChatMessage], limit: Limit) -> Result<Vec<ChatMessage>, Box<dyn Error>> {
    let chat: Vec<_> = chat.iter().map(Borrowed).collect();
    let window = Trimmer::new(limit).trim_slice(&chat)?;
    // `map`, not `indices`: a call that was never answered gets a result, which is not in `chat`.
    let messages =
        window.map(|kept| Ok(kept.0.clone()), |made| serde_json::from_value(made.to_openai()));
    Ok(messages.collect::<Result<_, _>>()?)
}

/// The trait and the message both belong to other crates, so the orphan rule asks for a wrapper.
struct Borrowed<'a>(&'a ChatMessage);

impl Trimmable for Borrowed<'_> {
    fn role(&self) -> Role {
        match self.0 {
            ChatMessage::System(_) => Role::System,
            ChatMessage::Developer(_) => Role::Developer,
            ChatMessage::User(_) => Role::User,
            ChatMessage::Assistant(_) => Role::Assistant,
            ChatMessage::Tool(_) | ChatMessage::Function(_) => Role::Tool,
        }
    }

    fn to_message(&self) -> Cow<'_, Message> {
        let json = json!(self.0);
        // What cannot be read is charged as its JSON, which errs high.
        let as_text = |_| Message::new(self.role(), json.to_string());
        Cow::Owned(Message::from_openai(&json).unwrap_or_else(as_text))
    }
}

fn chat() -> serde_json::Result<Vec<ChatMessage>> {
    let track = |id: &str, order: u32| {
        let function = json!({"name": "track", "arguments": json!({"order": order}).to_string()});
        json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]})
    };
    serde_json::from_value(json!([
        {"role": "system", "content": "You track parcels."},
        {"role": "user", "content": "Where is order 41?"},
        track("a", 41),
        {"role": "tool", "tool_call_id": "a", "content": "Delivered on Monday, to the neighbour at number 12."},
        {"role": "assistant", "content": "Your neighbour at number 12 has had it since Monday."},
        {"role": "user", "content": "And order 42?"},
        track("b", 42),
    ]))
}

#[cfg(test)]
#[test]
fn the_old_turn_goes_and_the_open_call_gets_a_result() -> Result<(), Box<dyn Error>> {
    let chat = chat()?;
    let window = fit(&chat, Limit::Tokens(60))?;
    assert_eq!(window[..3], [0, 5, 6].map(|index| chat[index].clone()));
    assert!(matches!(&window[3..], [ChatMessage::Tool(result)] if result.tool_call_id == "b"));
    Ok(())
}
