//! Hiding senders and tool traffic.

use agent_context::{History, Message, Part, Trimmer, Visibility};
use agent_core::ProviderData;
use serde_json::json;

use crate::notation::{last, message, trimmed};

const CHAT: &str = "S U A(x)@a T(x) A1@a A(y)@b T(y) A2@b A3 U2";

fn seen(visibility: Visibility) -> String {
    trimmed(&Trimmer::default().visibility(visibility), CHAT)
}

#[test]
fn a_hidden_sender_takes_its_results_along() {
    assert_eq!(seen(Visibility::default().hidden_senders(["a"])), "S U A(y) T(y) A2 A3 U2");
    assert_eq!(seen(Visibility::default().visible_senders(["a"])), "S U A(x) T(x) A1 A3 U2");
}

#[test]
fn hidden_responses_leave_a_placeholder() {
    assert_eq!(
        seen(Visibility::default().hide_tool_responses()),
        "S U A(x) T(x)* A1 A(y) T(y)* A2 A3 U2"
    );
}

#[test]
fn hidden_calls_leave_their_results_as_text() {
    assert_eq!(seen(Visibility::default().hide_tool_calls()), "S U [T(x)] A1 [T(y)] A2 A3 U2");
}

#[test]
fn hiding_both_leaves_the_talk() {
    assert_eq!(
        seen(Visibility::default().hide_tool_calls().hide_tool_responses()),
        "S U A1 A2 A3 U2"
    );
}

#[test]
fn what_is_hidden_takes_no_room() {
    let trimmer = last(5).visibility(Visibility::default().hidden_senders(["a", "b"]));
    assert_eq!(trimmed(&trimmer, CHAT), "S U A3 U2");
}

#[test]
fn a_name_stands_for_the_sender() {
    let reply =
        Message::from_openai(&json!({"role": "assistant", "name": "critic", "content": "No."}));
    let history = History::from_iter([message("U"), reply.unwrap()]);
    let trimmer = Trimmer::default().visibility(Visibility::default().hidden_senders(["critic"]));
    assert_eq!(trimmer.trim(&history).unwrap().len(), 1);
}

#[test]
fn reasoning_leaves_with_the_call_that_it_led_to() {
    let thought = ProviderData::new("anthropic", json!({"thinking": "I should look."}));
    let reasoning = Message::assistant([Part::Opaque(thought.clone())]);
    let mut silent = message("A(x)");
    silent.provider_data = thought.clone();
    let mut spoken = silent.clone();
    spoken.content = [Part::Opaque(thought), Part::text("Looking.")].into();
    let history = History::from_iter([
        message("U"),
        reasoning,
        silent,
        message("T(x)"),
        spoken,
        message("T(x)"),
    ]);

    let trimmer = Trimmer::default()
        .visibility(Visibility::default().hide_tool_calls().hide_tool_responses());
    let window = trimmer.trim(&history).unwrap();
    assert!(window.messages().eq(&[message("U"), Message::assistant([Part::text("Looking.")])]));
}
