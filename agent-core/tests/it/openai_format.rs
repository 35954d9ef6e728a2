//! OpenAI's chat format goes in and comes out unchanged.

use agent_core::*;
use serde_json::{Value, json};

fn samples() -> Vec<Value> {
    let call = |call: Value| json!({"role": "assistant", "content": null, "tool_calls": [call]});
    vec![
        json!({"role": "developer", "content": "Be brief.", "name": "ops", "x": {"y": [1, null]}}),
        json!({"role": "assistant", "tool_calls": [], "refusal": null, "name": null}),
        json!({"role": "tool", "tool_call_id": "c", "content": ""}),
        call(
            json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": "{ \"a\" : 1.10 "}}),
        ),
        call(json!({"type": "function", "function": {"name": "f", "arguments": "{}"}})),
        call(
            json!({"id": "", "function": {"name": "f", "arguments": ""}, "extra_content": {"google": {"thought_signature": "s"}}}),
        ),
        call(json!({"id": "c", "type": "function", "function": {"name": "f"}})),
        call(
            json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": {"a": 1}}}),
        ),
        call(json!({"id": "c", "type": "custom", "custom": {"name": "f", "input": "free text"}})),
        json!({"role": "user", "content": [
            {"type": "text", "text": "Look.", "cache_control": {"type": "ephemeral"}},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA==", "detail": "low"}},
            {"type": "image_url", "image_url": "https://example.com/a.png"},
            {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}},
            {"type": "file", "file": {"file_data": "data:application/pdf;base64,AA==", "filename": "a.pdf"}},
            {"type": "file", "file": {"file_id": "file-1"}},
            {"type": "hologram"},
        ]}),
    ]
}

fn assert_unchanged(json: &Value, message: &Message) {
    assert_eq!(&message.to_openai(), json);
    let saved: Message = serde_json::from_str(&serde_json::to_string(message).unwrap()).unwrap();
    assert_eq!(&saved, message);
}

#[test]
fn messages_come_back_unchanged_also_after_saving() {
    for json in samples() {
        assert_unchanged(&json, &Message::from_openai(&json).unwrap());
    }
}

#[test]
fn text_and_media_are_understood() {
    let message = Message::from_openai(samples().last().unwrap()).unwrap();
    let kinds: Vec<_> = message.content.media().map(|media| media.kind).collect();
    assert_eq!(kinds, [MediaKind::Image, MediaKind::Image, MediaKind::Audio, MediaKind::File]);
    assert_eq!(message.text(), "Look.");
    assert_eq!(message.content.media().next().unwrap().inline(), Some(("image/png", "AA==")));

    let built = Message::assistant(Content::None).with_calls([ToolCall::new("c", "f", "{}")]);
    assert_eq!(
        built.to_openai()["tool_calls"],
        json!([{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}])
    );
    assert_eq!(Message::from_openai(&built.to_openai()).unwrap(), built);
}

#[test]
fn what_is_not_a_message_is_refused_by_cause() {
    let cases = [
        (json!("hi"), "an object"),
        (json!({"role": "bot"}), "\"bot\""),
        (json!({"role": "user", "content": 1}), "`content`"),
    ];
    for (json, cause) in cases {
        assert!(Message::from_openai(&json).unwrap_err().to_string().contains(cause));
    }
}

fn damage(json: &mut Value, random: &mut fastrand::Rng) {
    match json {
        Value::Object(fields) if !fields.is_empty() && random.u8(..8) > 0 => {
            let key = random.choice(fields.keys().cloned().collect::<Vec<_>>()).unwrap();
            if random.u8(..4) == 0 {
                drop(fields.remove(&key))
            } else {
                damage(&mut fields[&key], random)
            }
        }
        Value::Array(items) if !items.is_empty() && random.u8(..8) > 0 => {
            damage(random.choice(items).unwrap(), random)
        }
        _ => {
            *json = random
                .choice([
                    json!(null),
                    json!(""),
                    json!("x;base64,"),
                    json!(1),
                    json!([]),
                    json!({}),
                ])
                .unwrap()
        }
    }
}

#[test]
fn damaged_messages_are_refused_or_come_back_unchanged() {
    let (mut random, samples, mut accepted) = (fastrand::Rng::with_seed(2), samples(), 0);
    for _ in 0..10_000 {
        let mut json = random.choice(&samples).unwrap().clone();
        (0..random.u8(1..4)).for_each(|_| damage(&mut json, &mut random));
        if let Ok(message) = Message::from_openai(&json) {
            assert_unchanged(&json, &message);
            accepted += 1;
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn anthropic_tool_blocks_are_refused_because_they_would_not_be_paired() {
    let call = json!({"type": "tool_use", "id": "c", "name": "look", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": "found"});
    for (role, block) in [("assistant", call), ("user", result)] {
        let error = Message::from_openai(&json!({"role": role, "content": [block]})).unwrap_err();
        assert!(error.to_string().contains("Anthropic's format"), "{error}");
    }
}
