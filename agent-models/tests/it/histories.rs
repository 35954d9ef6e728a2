//! Histories in any order, as hiding, handoffs, failed turns and imports leave them.

use agent_core::{Media, Message, Part, ToolCall};
use agent_models::Dialect;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::openai::sent;
use crate::support::*;

/// A history, and the words in it that must reach the model.
fn history(random: &mut Rng) -> (Vec<Message>, Vec<String>) {
    let mut words = Vec::new();
    let message = |n| {
        let id = ["a", "b", ""][random.usize(..3)];
        let mut word = || {
            words.push(format!("word{n}x"));
            format!("word{n}x")
        };
        let image = Media::from_bytes("image/png", b"png").into();
        match random.u8(..11) {
            0 => Message::system(word()),
            1 => Message::user(word()),
            2 => Message::user(" "),
            3 => {
                let mut named = Message::user([Part::text(""), image]);
                named.name = Some(word());
                named
            }
            4 => Message::assistant(word()),
            5 => Message::assistant(""),
            6 => calling(&[id, "a"]),
            7 => Message::assistant(word()).with_calls([ToolCall::new(id, "look", "[]")]),
            8 => Message::tool_result(id, word()),
            9 => Message::tool_result(id, ""),
            _ => Message::tool_error(id, [Part::text(word()), image]),
        }
    };
    ((0..8).map(message).collect(), words)
}

/// The first letter of each message's role.
fn roles(body: &Value) -> String {
    let messages = body["messages"].as_array().unwrap().iter();
    messages.map(|m| &m["role"].as_str().unwrap()[..1]).collect()
}

#[tokio::test]
async fn any_history_is_sent_whole_in_turns_that_start_and_end_with_the_user() {
    let server = Server::replying([fine()]).await;
    for seed in 0..150 {
        let (messages, words) = history(&mut Rng::with_seed(seed));
        for (model, refused) in [
            (server.openai(), "uu aa ut"),
            (server.openai().dialect(Dialect::Mistral), "uu aa ut tu"),
            (server.anthropic(), "uu aa"),
        ] {
            ask(messages.clone()).plain(model).await.unwrap();
            let body = server.last_body().await;
            let (roles, text) = (roles(&body), body.to_string());
            let turns = roles.strip_prefix('s').unwrap_or(&roles);
            assert!(turns.starts_with('u') && !turns.ends_with('a'), "{text}");
            assert!(!refused.split(' ').any(|pair| turns.contains(pair)), "{text}");
            assert!(words.iter().all(|word| text.contains(word)), "{text}");
            for blank in [r#""text":"""#, r#""content":"""#, r#":" ""#] {
                assert!(!text.contains(blank), "{text}");
            }
        }
    }
}

#[tokio::test]
async fn a_request_with_only_a_prompt_gets_a_users_message() {
    let body = sent(Dialect::Gemini, ask([Message::system("Greet.")])).await;
    assert_eq!(roles(&body), "su");
}

#[tokio::test]
async fn arguments_go_back_as_written_unless_a_server_could_not_read_them() {
    let written = r#"{"z":123456789012345678901234567890,"a":"\u00e9"}"#;
    let calls = [written, r#"{"a":"\ud83d"}"#].map(|json| ToolCall::new("a", "look", json));
    let history = ask([Message::assistant("").with_calls(calls)]);
    let server = Server::replying([fine()]).await;
    history.plain(server.anthropic()).await.unwrap();
    let body = String::from_utf8(server.requests().await.remove(0).body).unwrap();
    assert!(body.contains(written) && !body.contains("ud83d"), "{body}");

    let calls = sent(Dialect::Generic, history).await["messages"][1]["tool_calls"].take();
    let arguments = [0, 1].map(|n| calls[n]["function"]["arguments"].clone());
    assert_eq!(arguments, [json!(written), json!("{}")]);
}
