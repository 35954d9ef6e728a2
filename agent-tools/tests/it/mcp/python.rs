//! The current Python SDK. It takes seconds to start, so each transport has one test that checks all in turn.

use super::questions::{a_question_is_answered_from_another_process, answer, booking};
use super::toolsets::{a_changed_list_is_offered, a_restarted_server_gets_a_new_session};
use super::*;

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn over_standard_input_and_output() {
    let server = over_stdio("python")
        .env("SHOP", "#{shop}")
        .env("KEY", "#{key}")
        .inherit_env("CARGO_PKG_NAME")
        .inherit_env("CARGO_MANIFEST_DIR");
    let (first, second) = tokio::join!(started(&server), started(&server));
    let tools = first.tools().await.unwrap();
    tools_work_and_see_only_the_listed_environment(&tools).await;
    a_question_is_asked_until_the_answer_fits(&first).await;
    a_question_is_answered_from_another_process([first, second.clone()], "2 for Ana").await;
    a_changed_list_is_offered(second).await;
    a_child_restarts_after_a_crash_and_ends_with_its_tools(tools).await;
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn over_streamable_http() {
    let (process, port, server) = over_http("python", 0).await;
    let toolset = started(&server).await;
    tokio::join!(headers_are_sent_and_tools_are_filtered_and_timed(server.clone()), async {
        a_question_is_asked_until_the_answer_fits(&toolset).await;
        a_changed_list_is_offered(toolset).await;
    });
    a_restarted_server_gets_a_new_session("python", "math_add", (process, port, server)).await;
}

async fn tools_work_and_see_only_the_listed_environment(tools: &[McpTool]) {
    assert_eq!(tools[0].definition().description, "Adds two numbers.");
    assert_eq!(use_tool(tools, "math_add", json!({ "a": 2, "b": 3 })).await.unwrap(), "5");
    assert_has(
        use_tool(tools, "math_add", json!({ "a": 2 })).await.unwrap_err(),
        "invalid arguments",
    );
    assert_has(use_tool(tools, "refuse", json!({})).await.unwrap_err(), "out of stock");
    let picture = tools.iter().find(|tool| tool.definition().name == "picture").unwrap();
    let picture = picture.invoke(json!({}), &context(Value::Null)).await.unwrap();
    assert_eq!(picture.content.media().next().unwrap().inline(), Some(("image/png", "iVBORw==")));

    let mut seen: Value =
        serde_json::from_str(&use_tool(tools, "environment", json!({})).await.unwrap()).unwrap();
    // Python sets this one itself.
    seen.as_object_mut().unwrap().remove("LC_CTYPE");
    // An inherited value is masked unless its name says that it describes the machine, as `_DIR` does.
    let folder = env!("CARGO_MANIFEST_DIR").replace("agent-tools", "[redacted]");
    assert_eq!(
        seen,
        json!({ "SHOP": "berlin", "KEY": "[redacted]", "CARGO_PKG_NAME": "[redacted]", "CARGO_MANIFEST_DIR": folder })
    );
}

async fn a_child_restarts_after_a_crash_and_ends_with_its_tools(tools: Vec<McpTool>) {
    assert_has(use_tool(&tools, "crash", json!({})).await.unwrap_err(), "may have taken effect");
    let id = use_tool(&tools, "process_id", json!({})).await.unwrap();

    let is_running = async || {
        let probe = Command::new("sh").args(["-c", "kill -0 $0", &id]).output().await;
        probe.unwrap().status.success()
    };
    assert!(is_running().await);
    drop(tools);
    let ended = async {
        while is_running().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), ended).await.unwrap();
}

async fn headers_are_sent_and_tools_are_filtered_and_timed(server: McpBuilder) {
    let server = server.header("Authorization", "Bearer #{key}");

    assert_has(connect(server.clone().tools(["ad"])).await.unwrap_err(), "math.add");
    let server =
        server.tools(["authorization", "hang"]).prefix("shop_").timeout(Duration::from_secs(3));
    let tools = connect(server).await.unwrap();
    assert_eq!(tools.len(), 2);
    assert_has(use_tool(&tools, "shop_hang", json!({})).await.unwrap_err(), "no answer within 3s");
    assert_eq!(
        use_tool(&tools, "shop_authorization", json!({})).await.unwrap(),
        "Bearer [redacted]"
    );
}

async fn a_question_is_asked_until_the_answer_fits(toolset: &McpToolset) {
    let model = booking("Ana");
    let agent = agent_with(toolset.clone(), &model);
    let paused = agent.run(Caller::local(), "Book").await.unwrap();
    assert_eq!(paused.text(), "test asks: Which seats for Ana?\n- seats (integer)");
    let again = answer(&agent, paused, "a few").await;
    assert_has(again.text(), "does not fit");
    assert_eq!(answer(&agent, again, "2").await.text(), "Done.");
    assert_eq!(last_read(&model), "2 for Ana");
}
