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

#[cfg(unix)]
#[tokio::test]
async fn a_result_of_tiny_objects_is_refused_before_it_is_parsed_and_costs_only_its_call() {
    let rows = r#"{"a":1},"#.repeat(150_000);
    let dense = format!(r#"{{"content":[],"structuredContent":{{"rows":[{rows}1]}}}}"#);
    let folder = tempfile::TempDir::new().unwrap();
    std::fs::write(folder.path().join("dense"), &dense).unwrap();
    std::fs::write(folder.path().join("plain"), r#"{"content":[]}"#).unwrap();
    let handshake = r#"{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}"#;
    let list = r#"{"tools":[{"name":"dense","inputSchema":{}},{"name":"plain","inputSchema":{}}]}"#;

    let script = format!(
        r#"while read -r line; do
            id=${{line#*\"id\":}}
            case $line in
                *'"initialize"'*) result='{handshake}' ;;
                *'"tools/list"'*) result='{list}' ;;
                *'"dense"'*) result=$(cat dense) ;;
                *'"plain"'*) result=$(cat plain) ;;
                *'"server/discover"'*) exit ;;
                *) continue ;;
            esac
            printf '{{"result":%s,"jsonrpc":"2.0","id":%s}}\n' "$result" "${{id%%[,\}}]*}}"
        done"#
    );
    let program = McpServer::stdio("test", "sh").args(["-c", &script]).inherit_env("PATH");
    let api = Api::answering(move |request: &wiremock::Request| {
        let message: Value = request.body_json().unwrap_or_default();
        let result = match message["method"].as_str() {
            Some("initialize") => handshake,
            Some("tools/list") => list,
            Some("tools/call") if message["params"]["name"] == "dense" => &dense,
            Some("tools/call") => r#"{"content":[]}"#,
            Some("notifications/initialized") => return ResponseTemplate::new(202),
            _ => return ResponseTemplate::new(405),
        };
        let body = format!(r#"{{"result":{result},"jsonrpc":"2.0","id":{}}}"#, message["id"]);
        let response = ResponseTemplate::new(200);
        match request.url.path() {
            "/json" => response.set_body_raw(body, "application/json"),
            _ => response.set_body_raw(format!("data: {body}\n\n"), "text/event-stream"),
        }
    })
    .await;
    let [json, events] = ["/json", "/events"].map(|path| McpServer::http("test", api.url(path)));
    for server in [program.base_dir(folder.path()), json, events] {
        let tools = connect(server).await.unwrap();
        assert_has(use_tool(&tools, "dense", json!({})).await.unwrap_err(), "so many small values");
        assert_eq!(use_tool(&tools, "plain", json!({})).await.unwrap(), "Done.");
    }
}
