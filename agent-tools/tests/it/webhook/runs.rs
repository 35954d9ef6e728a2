use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, Run, Subagent};

use super::*;

#[tokio::test]
async fn a_call_that_needs_approval_is_sent_once_and_only_when_approved() {
    for approves in [true, false] {
        let api = api().await;
        let refund = Webhook::post("refund", api.url("/"))
            .header("X-Key", "#{token}")
            .require_approval();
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
        assert!(
            !serde_json::to_string(&paused.history)
                .unwrap()
                .contains("s3cret")
        );

        let pending = &paused.pending()[0];
        let decision = if approves {
            pending.approve()
        } else {
            pending.deny("no")
        };
        Run::resume(agent, caller, [decision])
            .history(paused.history)
            .await
            .unwrap();
        assert_eq!(api.requests().await.len(), usize::from(approves));
    }
}
