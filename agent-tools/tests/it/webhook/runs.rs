use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, Run, Subagent};

use super::*;

#[tokio::test]
async fn a_call_that_needs_approval_is_sent_once_and_only_when_approved() {
    for approves in [true, false] {
        let api = api().await;
        let refund =
            Webhook::post("refund", api.url("/")).header("X-Key", "#{token}").require_approval();
        let model = ScriptedModel::new().call("refund", json!({})).say("Done.");
        let agent = Assistant::builder("desk")
            .prompt("Help.")
            .model(model)
            .tool(refund.build().unwrap())
            .build()
            .unwrap();
        let caller = Caller::local().secret("token", SECRET);

        let paused = agent.run(caller.clone(), "Refund me").await.unwrap();
        assert!(api.requests().await.is_empty());
        assert!(!serde_json::to_string(&paused.history).unwrap().contains("s3cret"));

        let pending = &paused.pending()[0];
        let decision = if approves { pending.approve() } else { pending.deny("no") };
        Run::resume(agent, caller, [decision]).history(paused.history).await.unwrap();
        assert_eq!(api.requests().await.len(), usize::from(approves));
    }
}

#[tokio::test]
async fn an_approval_shows_what_is_sent_and_lapses_when_that_changes() {
    let api = Api::answering(|request: &wiremock::Request| ok(json!(request.url.query()))).await;
    let open =
        Webhook::get("open", api.url("/?order=#{id}")).parameter("id", text()).save("order", "@");
    let refund = Webhook::post("refund", api.url("/#{order}?why=#{why}&cents=#{cents}"))
        .description("Refunds #{customer}.")
        .parameter("why", text())
        .parameter("cents", json!({ "type": "integer", "default": 500 }))
        .require_approval();
    let model = ScriptedModel::new()
        .call("open", json!({ "id": "A" }))
        .call("refund", json!({ "why": "for #{customer}" }))
        .say("Done.");
    let agent = Assistant::builder("desk")
        .prompt("Help.")
        .model(model)
        .tool(open.build().unwrap())
        .tool(refund.build().unwrap())
        .build()
        .unwrap();
    let caller = |name: &str| Caller::local().variable("customer", name);

    let paused = agent.run(caller("Ana"), "Refund me").await.unwrap();
    for part in [r#""why":"for Ana""#, r#""cents":500"#, r##""#{order}":"order=A""##] {
        assert_has(&paused.pending()[0], part);
    }
    let approval = paused.pending()[0].approve();
    let resumed = Run::resume(agent, caller("Bo"), [approval]).history(paused.history);
    assert_has(&resumed.await.unwrap().pending()[0], "for Bo");
    assert_eq!(api.requests().await.len(), 1);
}
