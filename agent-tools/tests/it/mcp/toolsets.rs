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
    let (_process, _, http) = over_http("python 1.9", 0).await;
    for server in [over_stdio("python 1.9"), http] {
        assert_eq!(use_tool(&connect(server).await.unwrap(), "add", sum()).await.unwrap(), "5");
    }
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn a_restarted_server_gets_a_new_session() {
    for (name, tool) in [("python 1.12", "add"), ("typescript", "add"), ("python", "math_add")] {
        let (mut process, port, server) = over_http(name, 0).await;
        let tools = connect(server.timeout(Duration::from_secs(20))).await.unwrap();
        assert_eq!(use_tool(&tools, tool, sum()).await.unwrap(), "5");
        process.kill().await.unwrap();
        let _restarted = over_http(name, port).await;
        assert_eq!(use_tool(&tools, tool, sum()).await, Ok("5".into()), "{name}");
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
async fn a_server_that_is_down_is_explained_in_plain_words() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let error = connect(McpServer::http("shop", format!("http://{closed}/mcp"))).await.unwrap_err();
    assert!(error.problem.contains("refused") && !error.problem.contains("::"), "{error}");
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn a_changed_list_is_offered() {
    for name in ["python", "typescript"] {
        let (_process, _, http) = over_http(name, 0).await;
        for server in [over_stdio(name), http] {
            let model = (0..50)
                .fold(ScriptedModel::new().call("grow", json!({})), |model, _| model.say("Done."));
            let agent = agent(&server, &model).await;
            // The notice may travel apart from the result.
            while model.requests().is_empty() || !offered(&model).contains(&"grown".into()) {
                agent
                    .run(Caller::local(), "Grow")
                    .await
                    .unwrap_or_else(|error| panic!("{name}: {error}"));
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
