//! The `context:` block.

use agent_context::{ContextSettings, Policy};
use agent_core::Faults;
use agent_core::testing::ScriptedModel;
use serde_json::{Value, json};

use crate::notation::{history, words};
use crate::running::{agent, ask};

pub(crate) fn build(json: Value) -> Result<Policy, Faults> {
    serde_json::from_value::<ContextSettings>(json)
        .unwrap()
        .build()
}

#[tokio::test]
async fn each_setting_reaches_the_request() {
    let everything = "S U1 A(x) T(x) A1 U2 A2 U";
    let costs = json!({"request": 0, "message": 100});
    for (settings, expected) in [
        (json!({}), everything),
        (json!({"mode": "tokens"}), everything),
        (json!({"max_messages": 4}), "S U2 A2 U"),
        (json!({"max_messages": 4, "keep": "rounds"}), "S A1 U2 A2 U"),
        (json!({"max_messages": 4, "cut_to": 0.5}), "S U"),
        (json!({"mode": "chars", "max_chars": 8}), "S U2 A2 U"),
        (json!({"max_chars": 8, "reserve": 3}), "S U"),
        (
            json!({"max_tokens": 450, "costs": costs, "cut_to": 1}),
            "S U2 A2 U",
        ),
        (json!({"hidden_senders": ["a"]}), "S U1 U2 A2 U"),
        (json!({"visible_senders": ["a"]}), "S U1 A(x) T(x) A1 U2 U"),
        (json!({"hide_tool_calls": true}), "S U1 [T(x)] A1 U2 A2 U"),
        (
            json!({"hide_tool_responses": true}),
            "S U1 A(x) T(x)* A1 U2 A2 U",
        ),
    ] {
        let model = ScriptedModel::new().say("A");
        let agent = agent("me", &model, build(settings.clone()).unwrap());
        ask(agent, history("U1 A(x)@a T(x) A1@a U2 A2@b"), "U").await;
        assert_eq!(words(&model.requests()[0].messages), expected, "{settings}");
    }
}

#[test]
fn every_fault_is_reported_at_once() {
    let fields = |json| {
        build(json)
            .unwrap_err()
            .into_iter()
            .map(|fault| fault.field)
            .collect::<Vec<_>>()
    };
    let wrong = json!({
        "mode": "tokens", "max_tokens": 10, "max_chars": 10, "reserve": 10, "cut_to": 80,
        "visible_senders": ["a"], "hidden_senders": ["a"], "compression_threshold": 5,
    });
    assert_eq!(
        fields(wrong),
        [
            "max_chars",
            "reserve",
            "cut_to",
            "hidden_senders.0",
            "compression_threshold"
        ]
    );
    assert_eq!(fields(json!({"max_messages": 0})), ["max_messages"]);
    assert_eq!(
        fields(json!({"max_messages": 9, "max_tokens": 9, "reserve": 1})),
        ["max_tokens", "reserve"]
    );
}

#[test]
fn an_unknown_key_is_refused() {
    let error = serde_json::from_value::<ContextSettings>(json!({"max_token": 1})).unwrap_err();
    assert!(error.to_string().contains("unknown field `max_token`"));
}
