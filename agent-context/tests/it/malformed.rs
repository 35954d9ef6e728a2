//! The error for a malformed request names the message and the one cause that applies.

use agent_context::{Repair, Trimmer, Visibility};
use serde_json::{Value, json};

use crate::notation::last;

#[track_caller]
fn assert_refused(request: Value, expected: &str) {
    let hiding = last(9).visibility(Visibility::default().hide_tool_responses());
    for trimmer in [last(9), hiding] {
        let error = trimmer.trim_json(&request.to_string()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

fn said(role: &str, content: Value) -> Value {
    json!({"role": role, "content": content})
}

fn call() -> Value {
    json!([{"type": "tool_use", "id": "a", "name": "look"}])
}

#[test]
fn a_request_for_anthropic_is_not_blamed_on_openais_format() {
    for (message, cause) in [
        (said("human", json!("Hi")), r#"the role "human" is not user, assistant or system"#),
        (json!({"content": "Hi"}), "`role` is missing"),
        (json!(7), "expected an object"),
        (said("user", json!(7)), "`content` is not text"),
    ] {
        let expected = format!("messages[0]: {cause}");
        assert_refused(json!({"model": "claude-sonnet-4-5", "messages": [message]}), &expected);
        assert_refused(json!({"messages": [message], "system": "Be brief."}), &expected);
        assert_refused(json!([message, said("assistant", call())]), &expected);
    }
    let chat = [said("human", json!("Hi")), said("developer", json!("Hi"))];
    assert_refused(json!({"model": "claude-sonnet-4-5", "messages": chat}), "not an OpenAI chat");
}

#[test]
fn a_block_under_the_wrong_role_is_named() {
    assert_refused(
        json!([said("user", call())]),
        "messages[0]: a `tool_use` block belongs in a message with the role assistant, not user",
    );
    assert_refused(
        json!([said("assistant", json!([call()[0], {"type": "tool_result", "tool_use_id": "a"}]))]),
        "messages[0]: a `tool_result` block belongs in a message with the role user, not assistant",
    );
}

#[test]
fn the_field_at_fault_is_named() {
    for (role, block, cause) in [
        ("assistant", json!({"type": "tool_use", "name": "look"}), "a call has no `id`"),
        ("assistant", json!({"type": "tool_use", "id": "a"}), "a call has no `name`"),
        ("assistant", json!({"type": "text"}), "a text block has no `text`"),
        ("assistant", json!("Hi"), "`content` is not text or a list of blocks"),
        ("user", json!({"type": "tool_result", "content": "ok"}), "a result has no `tool_use_id`"),
    ] {
        let request = json!([said("assistant", call()), said(role, json!([block]))]);
        assert_refused(request, &format!("messages[1]: {cause}"));
    }
    for (item, cause) in [
        (json!(7), "expected an item"),
        (json!({"type": "function_call", "call_id": "a"}), "a call has no `name`"),
        (json!({"type": "function_call", "name": "look"}), "a call has no `call_id`"),
        (json!({"type": "function_call_output", "output": "ok"}), "a result has no `call_id`"),
    ] {
        let reply = json!({"type": "function_call", "call_id": "a", "name": "look"});
        let input = [reply, json!({"type": "function_call_output", "call_id": "a"}), item];
        assert_refused(json!({"input": input}), &format!("messages[2]: {cause}"));
    }
    assert_refused(json!({"messages": [], "system": 7}), "`system` is not text");
    assert_refused(json!({"messages": [], "tools": {}}), "`tools` is not a list");
    assert_refused(json!({"messages": "Hi"}), "not a list");
}

#[test]
fn a_chats_result_needs_an_id_if_its_call_has_one() {
    let reply = |id| {
        let function = json!({"name": "look", "arguments": "{}"});
        json!({"role": "assistant", "tool_calls": [{"id": id, "function": function}]})
    };
    let result = said("tool", json!("ok"));
    assert_refused(
        json!([result, reply("a"), result]),
        "messages[2]: a result has no `tool_call_id`",
    );

    let trimmed =
        Trimmer::default().trim_json(&json!([result, reply(""), result]).to_string()).unwrap();
    assert_eq!(trimmed.json, json!([reply(""), result]).to_string());
    assert_eq!(trimmed.repairs, [Repair::OrphanResult { index: 0 }]);
}
