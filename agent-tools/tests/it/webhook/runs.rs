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

fn desk(webhook: WebhookBuilder) -> Assistant {
    let model = ScriptedModel::new().call("refund", json!({})).say("Done.");
    Assistant::builder("desk")
        .prompt("Help.")
        .model(model)
        .tool(webhook.build().unwrap())
        .build()
        .unwrap()
}

#[tokio::test]
async fn an_approval_shows_and_binds_the_whole_request() {
    let api = api().await;
    let refund = Webhook::post("refund", api.url("/customers/#{customer}/refund"))
        .header("X-Key", "#{token}")
        .header("X-Shop", "#{shop}")
        .header("Idempotency-Key", "#{run.call_id}")
        .require_approval();
    let bare = || Caller::local().secret("token", SECRET);
    let first = || bare().variable("customer", "c7").variable("shop", "berlin");
    for (later, change) in [
        (first().variable("customer", "c8"), Some("/c8/")),
        (first().variable("shop", "paris"), Some("paris")),
        (bare(), None),
    ] {
        let agent = desk(refund.clone());
        let paused = agent.run(first(), "Refund me").await.unwrap();
        let request = paused.pending()[0].request.clone().unwrap();
        for part in ["POST http", "/customers/c7/refund", "x-shop: berlin", "x-key: [redacted]"] {
            assert_has(&request, part);
        }
        let resumed = agent
            .resume(later, [paused.pending()[0].approve()])
            .history(paused.history)
            .await
            .unwrap();
        if let Some(change) = change {
            assert_has(resumed.pending()[0].request.as_ref().unwrap(), change);
            assert!(api.requests().await.is_empty());
        } else {
            assert_eq!(api.target().await, "/customers/c7/refund");
            assert_has(
                request,
                &format!("idempotency-key: {}", api.header("idempotency-key").await.unwrap()),
            );
        }
    }
}

#[tokio::test]
async fn an_approval_is_not_used_up_by_a_missing_secret() {
    let api = api().await;
    let auth = agent_tools::Auth::Bearer { token: "#{token}".into() };
    let agent = desk(Webhook::post("refund", api.url("/")).auth(auth).require_approval());
    let caller = Caller::local().secret("token", SECRET);
    let paused = agent.run(caller.clone(), "Refund me").await.unwrap();
    let approval = paused.pending()[0].approve();
    let history =
        match agent.resume(Caller::local(), [approval.clone()]).history(paused.history).await {
            Ok(outcome) => outcome.history,
            Err(failed) => failed.history,
        };
    assert!(api.requests().await.is_empty());
    agent.resume(caller, [approval]).history(history).await.unwrap();
    assert_eq!(api.requests().await.len(), 1);
}

#[tokio::test]
async fn a_saved_session_token_is_not_shown() {
    let hook = Webhook::get("w", "https://shop.example")
        .header("X-Session", "#{session}")
        .header("X-Cart", "#{cart}");
    let context = context(Value::Null);
    context.save_variable("session", json!("s-123"));
    context.save_variable("cart", json!("c-9"));
    let shown = hook.build().unwrap().dry_run(json!({}), &context).await.unwrap();
    assert!(shown.contains("x-cart: c-9") && shown.contains("x-session: [redacted]"), "{shown}");
}

#[test]
fn only_a_get_without_approval_is_idempotent_unless_the_author_says() {
    for (settings, expected) in [
        (json!({}), true),
        (json!({ "require_approval": true }), false),
        (json!({ "idempotent": false }), false),
        (json!({ "method": "PUT" }), false),
        (json!({ "method": "POST", "idempotent": true }), true),
    ] {
        let mut settings = settings;
        settings["url"] = json!("https://shop.example");
        assert_eq!(hook(settings.clone()).idempotent(), expected, "{settings}");
    }
}

#[tokio::test]
async fn a_runs_trace_goes_in_the_headers() {
    let api = api().await;
    let tool = hook(json!({ "url": api.url("/") }));
    for parent in [Some("00-ab-cd-01"), None] {
        call_in(&tool, json!({}), &traced(parent)).await.unwrap();
        assert_eq!(api.header("traceparent").await.as_deref(), parent);
    }
}
