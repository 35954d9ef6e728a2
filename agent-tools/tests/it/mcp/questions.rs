//! A server's elicitation is a question to the caller.

use agent_core::Outcome;

use super::*;

pub(super) fn booking(name: &str) -> ScriptedModel {
    ScriptedModel::new().call("book", json!({ "name": name })).say("Done.")
}

pub(super) async fn answer(agent: &Assistant, paused: Outcome, text: &str) -> Outcome {
    // The pause survives being stored.
    let history: agent_core::History =
        serde_json::from_str(&serde_json::to_string(&paused.history).unwrap()).unwrap();
    agent.run(Caller::local(), text).history(history).await.unwrap()
}

pub(super) async fn a_question_is_answered_from_another_process(
    [first, second]: [McpToolset; 2],
    result: &str,
) {
    let model = booking("Ana");
    let paused = agent_with(first, &model).run(Caller::local(), "Book").await.unwrap();
    answer(&agent_with(second, &model), paused, r#"{"seats": 2}"#).await;
    assert_eq!(last_read(&model), result);
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn a_call_that_asks_in_the_middle_is_made_again_by_another_process() {
    let server = over_stdio("typescript");
    let toolsets = tokio::join!(started(&server), started(&server)).into();
    a_question_is_answered_from_another_process(toolsets, "attempt 1: accept 2 undefined").await;
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn choices_go_by_their_titles_and_other_words_accept_no_form() {
    let model = ScriptedModel::new().call("survey", json!({})).say("Done.");
    let agent = agent(&over_stdio("typescript"), &model).await;
    let paused = agent.run(Caller::local(), "Ask me").await.unwrap();
    assert_has(paused.text(), "- meal (Vegetarian | Fish, optional)");
    let again = answer(&agent, paused, "No, thanks").await;
    assert_has(again.text(), "names no field");
    answer(&agent, again, "meal: fish").await;
    assert_eq!(last_read(&model), r#"accept {"meal":"m2"}"#);
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn a_call_that_asks_in_the_middle_waits_and_runs_once() {
    let (_process, _, http) = over_http("typescript", 0).await;
    for server in [over_stdio("typescript"), http] {
        let model = booking("Ana").call("book", json!({ "name": "Bo" })).say("Done.");
        let agent = agent(&server, &model).await;
        let paused = agent.run(Caller::local(), "Book").await.unwrap();
        assert_has(paused.text(), "- side (window | aisle, optional)");
        answer(&agent, paused, "Seats: 2, side: Window").await;
        assert_eq!(last_read(&model), "attempt 1: accept 2 window");

        let paused = agent.run(Caller::local(), "Book").await.unwrap();
        agent
            .resume(Caller::local(), [paused.pending()[0].deny("")])
            .history(paused.history)
            .await
            .unwrap();
        assert_has(last_read(&model), "attempt 2: decline");
    }
}

#[tokio::test]
#[ignore = "needs the MCP SDKs of .ci/services/mcp.sh"]
async fn a_question_never_reaches_another_users_run() {
    let agent = agent(&over_stdio("typescript"), &ScriptedModel::new()).await;
    let run = |model: ScriptedModel| agent.run(Caller::local(), "Go").model(model).into_future();
    let napping = ScriptedModel::new().call("nap", json!({ "ms": 500 })).say("Done.");
    let (napped, ana) = tokio::join!(run(napping), run(booking("Ana")));
    assert_eq!(napped.unwrap().text(), "Done.");
    assert_has(ana.unwrap().text(), "seats for Ana");

    let (bo, cy) = tokio::join!(run(booking("Bo")), run(booking("Cy")));
    assert!(!bo.unwrap().text().contains("Cy") && !cy.unwrap().text().contains("Bo"));
}
