//! What the model gets from servers that are loose with the protocol.

use super::*;

#[tokio::test]
async fn structured_content_is_shown_unless_the_text_repeats_it() {
    let text = |text: &str| json!({ "type": "text", "text": text });
    for (content, structured, expected) in [
        (json!([text("Found 2.")]), json!({ "ids": [1, 2] }), "Found 2.\n{\"ids\":[1,2]}"),
        (json!([text("{ \"id\": 1 }")]), json!({ "id": 1 }), "{ \"id\": 1 }"),
        (json!([text("a"), text("b")]), json!({ "result": ["a", "b"] }), "a\nb"),
        (json!([]), json!({ "result": [] }), "{\"result\":[]}"),
    ] {
        let (_api, tools) =
            old_server(json!({ "content": content, "structuredContent": structured })).await;
        assert_eq!(use_tool(&tools, "ping", json!({})).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_block_that_cannot_be_used_costs_only_itself() {
    let content = json!([
        { "type": "hologram" },
        { "type": "text", "text": "Here." },
        { "type": "image", "mimeType": "image/png", "data": "not base64!" },
        { "type": "image", "mimeType": "image/png", "data": "iVBO\nRw==" },
    ]);
    let (_api, tools) = old_server(json!({ "content": content })).await;
    let output = tools[0].invoke(json!({}), &context(Value::Null)).await.unwrap();
    assert_has(output.text(), "unknown kind, not shown.\nHere.\nBinary content (image/png");
    assert_eq!(
        Vec::from_iter(output.content.media().map(|media| &*media.url)),
        ["data:image/png;base64,iVBORw=="]
    );
}

#[tokio::test]
async fn a_tool_with_a_loose_definition_is_left_to_its_server() {
    let loose = json!({ "properties": { "a": { "type": "int", "required": true } } });
    let strict = json!({ "type": "object", "required": ["a"] });
    let listed = json!([
        { "name": "a.b", "inputSchema": loose },
        { "name": "a_b", "inputSchema": strict },
        { "name": "bare" },
        { "description": "It has no name." },
    ]);
    let (_api, tools) = listing(listed, json!({ "content": [] })).await;
    assert_eq!(
        Vec::from_iter(tools.iter().map(|tool| &*tool.definition().name)),
        ["a_b_2", "a_b", "bare"]
    );
    Assistant::builder("desk")
        .prompt("Help.")
        .model(ScriptedModel::new())
        .tools(tools.clone())
        .build()
        .unwrap();
    assert_eq!(use_tool(&tools, "a_b_2", json!({})).await.unwrap(), "Done.");
    assert_has(use_tool(&tools, "a_b", json!({})).await.unwrap_err(), "invalid arguments");
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn the_typescript_sdks_patterns_results_and_sign_in_urls_work() {
    let tools = connect(over_stdio("typescript")).await.unwrap();
    assert_eq!(use_tool(&tools, "tag", json!({ "name": "a-b.c" })).await.unwrap(), "tagged a-b.c");
    assert!(use_tool(&tools, "tag", json!({ "name": "a b" })).await.is_err());
    assert_eq!(
        use_tool(&tools, "orders", json!({})).await.unwrap(),
        "Found 2 orders.\n{\"orders\":[\"A-1\",\"A-2\"]}"
    );
    assert_has(
        use_tool(&tools, "private", json!({})).await.unwrap_err(),
        "https://shop.example/sign-in?state=7",
    );
}

#[tokio::test]
async fn an_approval_shows_the_server_and_the_call() {
    let (api, _) = old_server(json!({ "content": [] })).await;
    let model = ScriptedModel::new().call("ping", json!({ "a": 1 })).say("Done.");
    let agent = agent(&McpServer::http("old", api.url("/mcp")).require_approval(), &model).await;
    let paused = agent.run(Caller::local(), "Ping").await.unwrap();
    let shown = format!("tools/call ping at {}\n\n{{\"a\":1}}\n", api.url("/mcp"));
    assert_eq!(paused.pending()[0].request, Some(shown));
    agent
        .resume(Caller::local(), [paused.pending()[0].approve()])
        .history(paused.history)
        .await
        .unwrap();
    assert_eq!(api.body().await["params"]["arguments"], json!({ "a": 1 }));
}
