//! Servers that are old, restart, go away and change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn sum() -> Value {
    json!({ "a": 2, "b": 3 })
}

fn offered(model: &ScriptedModel) -> Vec<String> {
    model.requests().pop().unwrap().tools.iter().map(|tool| tool.name.clone()).collect()
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn a_server_that_discovery_breaks_is_started_again() {
    let add = async |server| use_tool(&connect(server).await.unwrap(), "add", sum()).await.unwrap();
    // This is less than the ten seconds for which the client would wait for an answer to discovery.
    assert_eq!(add(over_stdio("python 1.9").timeout(Duration::from_millis(9_900))).await, "5");
    let (_process, _, http) = over_http("python 1.9", 0).await;
    assert_eq!(add(http).await, "5");
}

pub(super) async fn a_restarted_server_gets_a_new_session(
    name: &str,
    tool: &str,
    (mut process, port, server): (Child, u16, McpBuilder),
) {
    let tools = connect(server).await.unwrap();
    assert_eq!(use_tool(&tools, tool, sum()).await.unwrap(), "5");
    process.kill().await.unwrap();
    let _restarted = over_http(name, port).await;
    assert_eq!(use_tool(&tools, tool, sum()).await, Ok("5".into()), "{name}");
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn a_server_that_answers_a_lost_session_with_400_gets_a_new_one() {
    for name in ["python 1.12", "typescript"] {
        a_restarted_server_gets_a_new_session(name, "add", over_http(name, 0).await).await;
    }
}

#[tokio::test]
async fn an_agent_runs_while_its_server_is_away_and_gets_the_tools_back() {
    let is_up = Arc::new(AtomicBool::new(false));
    let switch = Arc::clone(&is_up);
    let api = Api::answering(move |request: &wiremock::Request| {
        let message: Value = request.body_json().unwrap_or_default();
        let result = match message["method"].as_str() {
            _ if !switch.load(Ordering::Relaxed) => return ResponseTemplate::new(503),
            Some("initialize") => json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": { "name": "s", "version": "1" } }),
            Some("tools/list") => json!({ "tools": [{ "name": "ping", "inputSchema": {} }] }),
            Some("notifications/initialized") => return ResponseTemplate::new(202),
            _ => return ResponseTemplate::new(500),
        };
        ResponseTemplate::new(200).set_body_json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    })
    .await;
    let model = (0..100).fold(ScriptedModel::new(), |model, _| model.say("Hello."));
    let agent = agent_with(toolset(&McpServer::http("shop", api.url("/mcp"))), &model);
    let prompt = || model.requests().pop().unwrap().messages[0].text().into_owned();

    assert_eq!(agent.run(Caller::local(), "Hello").await.unwrap().text(), "Hello.");
    assert_has(prompt(), "`shop` are unavailable");
    is_up.store(true, Ordering::Relaxed);
    while offered(&model).is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
        agent.run(Caller::local(), "Hello").await.unwrap();
    }
    assert_eq!((offered(&model), prompt()), (vec!["ping".into()], "Help.".into()));
}

#[tokio::test]
async fn an_http_error_keeps_its_meaning() {
    let api = Api::answering(|request: &wiremock::Request| {
        let message: Value = request.body_json().unwrap_or_default();
        let reply = |status, key: &str, value| {
            let body = json!({ "jsonrpc": "2.0", "id": message["id"], key: value });
            ResponseTemplate::new(status).insert_header("mcp-session-id", "s1").set_body_json(body)
        };
        let version = &message["params"]["protocolVersion"];
        match message["method"].as_str() {
            Some("initialize") if version == "2025-11-25" => {
                let server = json!({ "name": "s", "version": "1" });
                reply(
                    200,
                    "result",
                    json!({ "protocolVersion": version, "capabilities": {}, "serverInfo": server }),
                )
            }
            Some("notifications/initialized") => ResponseTemplate::new(202),
            Some("tools/list") => {
                reply(200, "result", json!({ "tools": [{ "name": "fail", "inputSchema": {} }] }))
            }
            Some("tools/call") => {
                let status =
                    serde_json::from_value(message["params"]["arguments"]["status"].clone());
                reply(
                    status.unwrap(),
                    "error",
                    json!({ "code": -32602, "message": "session_id is required" }),
                )
            }
            Some(_) => ResponseTemplate::new(400).set_body_string("What?"),
            None => ResponseTemplate::new(405),
        }
    })
    .await;
    let tools = connect(McpServer::http("shop", api.url("/mcp"))).await.unwrap();
    for (status, said) in [(400_u16, "session_id is required"), (403, "403")] {
        assert_has(use_tool(&tools, "fail", json!({ "status": status })).await.unwrap_err(), said);
    }
    let requests = api.requests().await;
    let is_call =
        |it: &&wiremock::Request| String::from_utf8_lossy(&it.body).contains("tools/call");
    assert_eq!(requests.iter().filter(is_call).count(), 2);
}

#[tokio::test]
async fn a_server_that_is_down_is_explained_in_plain_words() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let error = connect(McpServer::http("shop", format!("http://{closed}/mcp"))).await.unwrap_err();
    assert!(error.problem.contains("refused") && !error.problem.contains("::"), "{error}");
}

pub(super) async fn a_changed_list_is_offered(toolset: McpToolset) {
    let model = ScriptedModel::new().call("grow", json!({}));
    let model = (0..50).fold(model, |model, _| model.say("Done."));
    let agent = agent_with(toolset, &model);
    agent.run(Caller::local(), "Grow").await.unwrap();
    // The notice may travel apart from the result.
    while !offered(&model).contains(&"grown".into()) {
        tokio::time::sleep(Duration::from_millis(100)).await;
        agent.run(Caller::local(), "Hello").await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn the_typescript_sdks_changed_list_is_offered() {
    let (_process, _, http) = over_http("typescript", 0).await;
    for server in [over_stdio("typescript"), http] {
        a_changed_list_is_offered(started(&server).await).await;
    }
}
