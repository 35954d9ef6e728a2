mod python;
mod questions;
mod results;
mod toolsets;

use std::process::Stdio;
use std::time::Duration;

use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, Subagent, Tool, ToolExt, Variables};
use agent_tools::{McpBuilder, McpServer, McpSettings, McpTool, McpToolset};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;
use wiremock::ResponseTemplate;

use crate::support::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/mcp_server.py");
const KEY: &str = "mcp-k3y-value";

fn python() -> String {
    std::env::var("MCP_PYTHON").expect("MCP_PYTHON, a Python that has the `mcp` package")
}

/// The command lines of servers on the official SDKs.
fn sdk(name: &str) -> [String; 2] {
    let set = |variable| {
        std::env::var(variable)
            .unwrap_or_else(|_| panic!("{variable}, as .ci/services/mcp.sh sets it"))
    };
    match name {
        "python" => [python(), SERVER.into()],
        "python 1.9" => [set("MCP_PYTHON_1_9"), SERVER.replace(".py", "_1.py")],
        "python 1.12" => [set("MCP_PYTHON_1_12"), SERVER.replace(".py", "_1.py")],
        _ => ["node".into(), set("MCP_NODE_FOLDER") + "/mcp_server.mjs"],
    }
}

fn over_stdio(name: &str) -> McpBuilder {
    let [program, script] = sdk(name);
    McpServer::stdio("test", program).args([script])
}

/// Starts a server on this port, or any for 0, and gives the port too.
async fn over_http(name: &str, port: u16) -> (Child, u16, McpBuilder) {
    let [program, script] = sdk(name);
    let mut process = Command::new(program);
    let process = process
        .args([&script, "http", &port.to_string()])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut process = process.kill_on_drop(true).spawn().unwrap();
    let port =
        BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    // The first releases redirect to the path with a slash.
    let slash = if name == "python 1.9" { "/" } else { "" };
    (
        process,
        port.parse().unwrap(),
        McpServer::http("test", format!("http://127.0.0.1:{port}/mcp{slash}")),
    )
}

fn agent_with(toolset: McpToolset, model: &ScriptedModel) -> Assistant {
    let agent = Assistant::builder("desk").prompt("Help.").model(model.clone());
    agent.toolset(toolset).build().unwrap()
}

fn variables() -> Variables {
    let mut variables = Variables::default();
    variables.set("shop", "berlin");
    variables.set_secret("key", KEY);
    variables
}

fn toolset(server: &McpBuilder) -> McpToolset {
    server.clone().build().unwrap().toolset(&variables()).unwrap()
}

/// A toolset whose server has started, which on a busy machine takes longer than a step waits.
async fn started(server: &McpBuilder) -> McpToolset {
    let (toolset, start) = (toolset(server), std::time::Instant::now());
    while let Err(error) = toolset.tools().await {
        assert!(start.elapsed() < Duration::from_secs(120), "{error}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    toolset
}

async fn agent(server: &McpBuilder, model: &ScriptedModel) -> Assistant {
    agent_with(started(server).await, model)
}

/// The text of the last message that the model has read.
fn last_read(model: &ScriptedModel) -> String {
    model.requests().pop().unwrap().messages.last().unwrap().text().into_owned()
}

async fn connect(server: McpBuilder) -> Result<Vec<McpTool>, agent_tools::McpError> {
    server.build().unwrap().connect(&variables()).await
}

async fn use_tool(tools: &[McpTool], name: &str, arguments: Value) -> Result<String, String> {
    call(tools.iter().find(|tool| tool.definition().name == name).unwrap(), arguments).await
}

/// The tools of a server that predates discovery, whose `ping` gives `result`.
async fn old_server(result: Value) -> (Api, Vec<McpTool>) {
    listing(json!([{ "name": "ping", "inputSchema": { "type": "object" } }]), result).await
}

async fn listing(tools: Value, result: Value) -> (Api, Vec<McpTool>) {
    let api = Api::answering(move |request: &wiremock::Request| {
        let message: Value = request.body_json().unwrap_or_default();
        let result = match message["method"].as_str() {
            Some("initialize") => json!({ "protocolVersion": "2025-03-26", "capabilities": { "tools": {} }, "serverInfo": { "name": "old", "version": "1" } }),
            Some("tools/list") => json!({ "tools": tools }),
            Some("tools/call") => result.clone(),
            Some("notifications/initialized") => return ResponseTemplate::new(202),
            _ => return ResponseTemplate::new(400),
        };
        ResponseTemplate::new(200).set_body_json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    })
    .await;
    let server = McpServer::http("old", api.url("/mcp")).header("X-Key", "#{key}");
    (api, connect(server).await.unwrap())
}

#[tokio::test]
async fn an_escaped_secret_is_masked_in_a_result() {
    let text = format!("{{ \"key\": \"{}\" }}", KEY.replace('-', r"\u002d"));
    let (_api, tools) = old_server(json!({ "content": [{ "type": "text", "text": text }] })).await;
    let result = use_tool(&tools, "ping", json!({})).await;
    assert_eq!(result.unwrap(), r#"{ "key": "[redacted]" }"#);
}

#[tokio::test]
async fn a_runs_trace_goes_in_the_calls_meta() {
    let (api, tools) = old_server(json!({ "content": [] })).await;
    for parent in [Some("00-ab-cd-01"), None] {
        call_in(&tools[0], json!({}), &traced(parent)).await.unwrap();
        assert_eq!(api.body().await["params"]["_meta"]["traceparent"].as_str(), parent);
    }
}

#[tokio::test]
async fn a_server_that_predates_discovery_is_reached_by_initialize() {
    let (_api, tools) =
        old_server(json!({ "content": [], "structuredContent": { "pong": 1 } })).await;
    assert_eq!(use_tool(&tools, "ping", json!({})).await.unwrap(), r#"{"pong":1}"#);
}

#[tokio::test]
async fn a_refusal_to_connect_is_short_and_shows_no_secret() {
    let page = format!("bad key {KEY} ").repeat(2000);
    let api = Api::answering(ResponseTemplate::new(500).set_body_string(page)).await;
    let error = connect(McpServer::http("shop", api.url("/mcp?key=#{key}"))).await.unwrap_err();
    assert_has(&error, "MCP server `shop`: cannot connect");
    assert!(!format!("{error:?}").contains(KEY));
    assert!(error.problem.len() < 4200);
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_that_does_not_serve_is_explained() {
    let shell = |script| McpServer::stdio("shop", "sh").args(["-c", script]).env("KEY", "#{key}");
    assert_has(
        connect(shell("echo no licence for $KEY >&2")).await.unwrap_err(),
        "no licence for [redacted]",
    );
    let silent = shell("read a; read b; read c").timeout(Duration::from_millis(200));
    assert_has(connect(silent).await.unwrap_err(), "no answer within");
    assert_has(
        connect(McpServer::stdio("shop", "no-such-program")).await.unwrap_err(),
        "cannot start no-such-program",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_relative_command_starts_from_the_base_folder() {
    let folder = tempfile::TempDir::new().unwrap();
    let up_to_root = "../".repeat(std::env::current_dir().unwrap().components().count());
    let relative = format!("{up_to_root}{}", folder.path().display());
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("serve")).unwrap();
    let server = McpServer::stdio("shop", "./serve").args(["-c", "echo * >&2"]).base_dir(relative);
    assert_has(connect(server).await.unwrap_err(), "\n  serve");
}

#[tokio::test]
async fn building_checks_the_settings_and_reaches_nothing() {
    let build =
        |yaml: &str| McpBuilder::from(serde_saphyr::from_str::<McpSettings>(yaml).unwrap()).build();
    let faults = build(
        "{ name: a b, command: npx -y server, args: ['#{'], headers: { A: b }, timeout_secs: -1 }",
    );
    assert_eq!(
        fields(faults.unwrap_err()),
        ["args.0", "command", "headers", "name", "timeout_secs"]
    );
    assert_has(build("{ name: a }").unwrap_err(), "either `command`");

    let api = Api::answering(ResponseTemplate::new(200)).await;
    assert!(McpServer::http("shop", api.url("/mcp")).build().is_ok());
    assert!(api.requests().await.is_empty());
}

#[cfg(unix)]
#[tokio::test]
async fn what_a_launcher_started_ends_with_it() {
    let folder = tempfile::TempDir::new().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().await.unwrap().success());
    let launcher = McpServer::stdio("shop", "sh")
        .args(["-c", "sleep 60 > pipe & wait"])
        .inherit_env("PATH")
        .base_dir(folder.path());

    // The pipe opens when `sleep` has started, and closes when it has ended.
    let mut pipe = tokio::select! {
        opened = spawn_blocking(|| std::fs::File::open(pipe)) => opened.unwrap().unwrap(),
        connected = connect(launcher) => panic!("{connected:?}"),
    };
    let closed = spawn_blocking(move || std::io::copy(&mut pipe, &mut std::io::sink()));
    tokio::time::timeout(Duration::from_secs(30), closed).await.unwrap().unwrap().unwrap();
}
