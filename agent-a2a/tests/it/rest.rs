//! The HTTP+JSON binding. `peers.rs` runs it against the official SDKs.

use agent_a2a::protocol::{ErrorCode, TaskQuery};
use serde_json::json;

use crate::support::*;

async fn offering(tenant: &str) -> Mock {
    let mock = Mock::bare().await;
    let url = format!("{}/api/", mock.url);
    let interface = json!({"url": url, "protocolBinding": "HTTP+JSON", "tenant": tenant});
    mock.set_card(json!({"supportedInterfaces": [interface]}));
    mock
}

#[tokio::test]
async fn an_id_or_a_tenant_stays_one_segment_of_the_path() {
    let mock = offering("a/b").await;
    let agent = mock.agent().await;
    agent.cancel_task("../x?y#z:w").await.unwrap_err();
    agent.cancel_task("..").await.unwrap_err();
    agent.list_tasks(&TaskQuery::default().context_id("a&b").page_size(2)).await.unwrap_err();
    assert_eq!(mock.calls(), ["/api/a%2Fb/tasks/..%2Fx%3Fy%23z%3Aw:cancel", "/api/a%2Fb/tasks"]);
    assert_says(&mock.seen("/api/a%2Fb/tasks")[0].uri, &["contextId=a%26b", "pageSize=2"]);
}

#[tokio::test]
async fn an_error_has_the_code_of_json_rpc_in_a_response_and_in_a_stream() {
    let mock = offering("").await;
    let error = json!({"error": {"code": 400, "message": "No.", "details": [{"reason": "UNSUPPORTED_OPERATION"}]}});
    let as_event = Answer::Stream(vec![raw(format!("event: error\ndata: {error}\n\n"))]);
    mock.on("/api/message:stream", [http(400, &error.to_string()), as_event, http(404, "<html>")]);
    let agent = mock.agent().await;
    for code in
        [Some(ErrorCode::UNSUPPORTED_OPERATION), Some(ErrorCode::UNSUPPORTED_OPERATION), None]
    {
        assert_eq!(agent.send("go").await.unwrap_err().code(), code);
    }
}

#[tokio::test]
async fn json_rpc_is_used_where_a_card_offers_both() {
    let mock = Mock::bare().await;
    let both = ["HTTP+JSON", "JSONRPC"]
        .map(|binding| json!({"url": mock.url, "protocolBinding": binding}));
    mock.set_card(json!({"supportedInterfaces": both}));
    mock.on(STREAM, [completes("done")]);
    assert_eq!(mock.agent().await.send("go").await.unwrap().text(), "done");
}
