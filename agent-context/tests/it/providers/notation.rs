//! Requests in short. Each word is an item, such as `U:q1`, `A:think,use.x`, `U:result.x` or `program.p`.

use agent_context::{Repair, Trimmer};
use serde_json::{Value, json};

/// A block is `kind.id`. Any other word is text.
fn block(word: &str) -> Value {
    let (kind, id) = word.split_once('.').unwrap_or((word, ""));
    let page = json!({"type": "web_search_result", "url": id, "encrypted_content": "c"});
    let citation = json!({"type": "web_search_result_location", "url": id, "encrypted_index": "i"});
    let call = |kind| json!({"type": kind, "id": id, "name": "f", "input": {}});
    let result = |kind, content| json!({"type": kind, "tool_use_id": id, "content": content});
    match kind {
        "use" => call("tool_use"),
        "server" => call("server_tool_use"),
        "mcp" => call("mcp_tool_use"),
        "inner" => {
            let mut call = call("tool_use");
            call["caller"] =
                json!({"type": "code_execution_20250825", "tool_id": &id[..id.len() - 1]});
            call
        }
        "result" => result("tool_result", json!("secret")),
        "ran" => result("code_execution_tool_result", json!({"stdout": "1"})),
        "served" => result("mcp_tool_result", json!([])),
        "found" => result("web_search_tool_result", json!([page])),
        "cite" => json!({"type": "text", "text": "quote", "citations": [citation]}),
        "think" => json!({"type": "thinking", "thinking": "Hm.", "signature": "s"}),
        "redacted" => json!({"type": "redacted_thinking", "data": "d"}),
        "summary" => json!({"type": "compaction", "content": id}),
        "failed" => json!({"type": "compaction", "content": null}),
        _ => json!({"type": "text", "text": word}),
    }
}

/// An item of Responses is `kind.id`. The id of an `inner` call is its caller's and one more letter.
fn item(word: &str) -> Value {
    let (kind, id) = word.split_once('.').unwrap_or((word, ""));
    let call = json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
    match kind {
        "call" => call,
        "inner" => {
            let mut call = call;
            call["caller"] = json!({"type": "program", "caller_id": &id[..id.len() - 1]});
            call
        }
        "output" => json!({"type": "function_call_output", "call_id": id, "output": "secret"}),
        "ask" => json!({"type": "mcp_approval_request", "id": id}),
        "approve" => json!({"type": "mcp_approval_response", "approval_request_id": id}),
        "approved" => json!({"type": "mcp_call", "id": "mcp", "approval_request_id": id}),
        _ => json!({"type": kind, "call_id": id}),
    }
}

pub(super) fn list(words: &str) -> Vec<Value> {
    let read = |word: &str| match word.split_once(':') {
        Some((role, blocks)) => {
            let role = if role == "U" { "user" } else { "assistant" };
            json!({"role": role, "content": blocks.split(',').map(block).collect::<Value>()})
        }
        None => item(word),
    };
    words.split_whitespace().map(read).collect()
}

/// A request to Anthropic with this type of thinking.
pub(super) fn request(words: &str, thinking: &str) -> Value {
    json!({"messages": list(words), "thinking": {"type": thinking}})
}

#[track_caller]
pub(super) fn trim(trimmer: &Trimmer, words: &str) -> (Vec<Value>, Vec<Repair>) {
    let trimmed = trimmer.trim_json(&json!(list(words)).to_string()).unwrap();
    (serde_json::from_str(&trimmed.json).unwrap(), trimmed.repairs)
}

#[track_caller]
pub(super) fn assert_window(trimmer: &Trimmer, words: &str, expected: &str) {
    assert_eq!(trim(trimmer, words), (list(expected), Vec::new()), "{words}");
}
