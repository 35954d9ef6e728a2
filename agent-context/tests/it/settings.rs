//! The `context:` block.

use agent_context::{Compression, ContextSettings, JsonError, Policy, TrimError, Visibility};
use agent_core::testing::ScriptedModel;
use agent_core::{ContextPolicy, Faults, ViewRequest};
use serde_json::{Value, json};

use crate::notation::{history, last, message, words};
use crate::running::{agent, ask};

pub(crate) fn build(json: Value) -> Result<Policy, Faults> {
    serde_json::from_value::<ContextSettings>(json).unwrap().build()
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
        (json!({"max_tokens": 450, "costs": costs, "cut_to": 1}), "S U2 A2 U"),
        (json!({"hidden_senders": ["a"]}), "S U1 U2 A2 U"),
        (json!({"visible_senders": ["a"]}), "S U1 A(x) T(x) A1 U2 U"),
        (json!({"hide_tool_calls": true}), "S U1 [T(x)] A1 U2 A2 U"),
        (json!({"hide_tool_responses": true}), "S U1 A(x) T(x)* A1 U2 A2 U"),
    ] {
        let model = ScriptedModel::new().say("A");
        let agent = agent("me", &model, build(settings.clone()).unwrap());
        ask(agent, history("U1 A(x)@a T(x) A1@a U2 A2@b"), "U").await;
        assert_eq!(words(&model.requests()[0].messages), expected, "{settings}");
    }
}

#[test]
fn every_fault_is_reported_at_once() {
    let fields =
        |json| build(json).unwrap_err().into_iter().map(|fault| fault.field).collect::<Vec<_>>();
    let wrong = json!({
        "mode": "tokens", "max_tokens": 10, "max_chars": 10, "reserve": 10, "cut_to": 80,
        "visible_senders": ["a"], "hidden_senders": ["a"], "compression_threshold": 5,
    });
    assert_eq!(
        fields(wrong),
        ["max_chars", "reserve", "cut_to", "hidden_senders.0", "compression_threshold"]
    );
    assert_eq!(fields(json!({"max_messages": 0})), ["max_messages"]);
    assert_eq!(
        fields(json!({"max_messages": 9, "max_tokens": 9, "reserve": 1})),
        ["max_tokens", "reserve"]
    );
}

#[tokio::test]
async fn settings_made_in_code_have_the_same_faults() {
    let (history, prompt) = (history("U"), message("S"));
    let request = ViewRequest::new("me", &prompt, &history);
    let both = Visibility::default().visible_senders(["a"]).hidden_senders(["a"]);
    let mut wrong = json!({
        "max_messages": 9, "reserve": 1, "cut_to": 80, "visible_senders": ["a"], "hidden_senders": ["a"],
    });
    let faults = build(wrong.clone()).unwrap_err();
    wrong["compression_threshold"] = 5.into();
    let with_threshold = build(wrong).unwrap_err();
    assert_eq!(with_threshold.iter().count(), 4);

    for share in [80.0, 0.0, -1.0, f64::NAN] {
        let trimmer = last(9).reserve(1).cut_to(share).visibility(both.clone());
        let invalid = TrimError::Invalid(faults.clone());
        assert_eq!(trimmer.trim(&history).unwrap_err(), invalid);
        assert_eq!(trimmer.trim_slice(&history).unwrap_err(), invalid);
        assert!(matches!(trimmer.trim_json("[]"), Err(JsonError::Trim(error)) if error == invalid));
        assert_eq!(trimmer.view(request).await.unwrap_err().downcast_ref(), Some(&faults));

        let policy = Policy::new(trimmer).compression(Compression::default().threshold(5));
        assert_eq!(policy.view(request).await.unwrap_err().downcast_ref(), Some(&with_threshold));
    }
}

#[test]
fn an_unknown_key_is_refused() {
    let error = serde_json::from_value::<ContextSettings>(json!({"max_token": 1})).unwrap_err();
    assert!(error.to_string().contains("unknown field `max_token`"));
}
