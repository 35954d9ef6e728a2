//! One budget and one cancellation for the whole tree.

use std::time::Duration;

use agent_core::*;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

/// Calls the first tool on offer, for ever.
struct Insistent;

#[async_trait]
impl Model for Insistent {
    fn name(&self) -> &str {
        "insistent"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let call = ToolCall::new("call_0", &request.tools[0].name, r#"{"task": "Again."}"#);
        let mut response = ModelResponse::new(Message::assistant(Content::None).with_calls([call]));
        response.usage = Usage::new(9, 1);
        Ok(response)
    }
}

fn insistent(key: &str) -> AssistantBuilder {
    Assistant::builder(key).prompt("Go on.").model(Insistent)
}

#[tokio::test]
async fn a_childs_endless_loop_ends_the_whole_run_at_each_limit() {
    let default = Budget::default();
    let cases = [
        (default, BudgetLimit::Steps(50), 500),
        (default.tool_calls(5), BudgetLimit::ToolCalls(5), 60),
        (default.tokens(35), BudgetLimit::Tokens(35), 40),
    ];
    for (budget, limit, tokens) in cases {
        let child = insistent("child").tool(Counter::default().tool("t")).build().unwrap();
        let failed = insistent("top")
            .delegate(child)
            .budget(budget)
            .build()
            .unwrap()
            .run(local(), "Go.")
            .await
            .unwrap_err();
        assert!(matches!(failed.error, Error::Budget(reached) if reached == limit), "{failed}");
        assert_eq!(failed.usage.total_tokens(), tokens);
        assert!(results(&failed.history)[0].contains("interrupted"));
        assert_valid(&failed.history);
    }
}

#[tokio::test]
async fn endless_delegation_and_handoffs_are_bounded() {
    let registry = Registry::builder()
        .agent(insistent("deep").delegate("deep").build().unwrap())
        .agent(insistent("ping").handoff("pong").build().unwrap())
        .agent(insistent("pong").handoff("ping").build().unwrap())
        .build()
        .unwrap();
    let deep = registry
        .get("deep")
        .unwrap()
        .run(local(), "Go.")
        .budget(Budget::default().depth(16))
        .await
        .unwrap_err();
    assert!(matches!(deep.error, Error::Budget(BudgetLimit::Depth(16))));
    let ping = registry.get("ping").unwrap().run(local(), "Go.").await.unwrap_err();
    assert!(matches!(ping.error, Error::Budget(BudgetLimit::Steps(50))));
}

#[tokio::test(start_paused = true)]
async fn time_runs_out_inside_a_child() {
    let child = assistant("child", &script().hang()).build().unwrap();
    let agent = insistent("top").delegate(child).build().unwrap();
    let start = Instant::now();
    let failed = agent
        .run(local(), "Go.")
        .budget(Budget::default().time(Duration::from_secs(7)))
        .await
        .unwrap_err();
    assert!(matches!(failed.error, Error::Budget(BudgetLimit::Time(_))));
    assert_eq!(start.elapsed(), Duration::from_secs(7));
    assert_valid(&failed.history);
}

#[tokio::test(start_paused = true)]
async fn cancelling_keeps_finished_results_and_the_history_can_be_continued() {
    let model = script()
        .calls([("sleep", json!({"secs": 100})), ("sleep", json!({"secs": 1}))])
        .say("Fresh start.");
    let agent = assistant("a", &model).tool(sleeper()).build().unwrap();
    let (token, start) = (CancellationToken::new(), Instant::now());
    let (failed, ()) =
        tokio::join!(agent.run(local(), "Go.").cancel_on(&token).into_future(), async {
            sleep(Duration::from_secs(2)).await;
            token.cancel();
        });
    let failed = failed.unwrap_err();
    assert!(matches!(failed.error, Error::Cancelled));
    assert_eq!(start.elapsed(), Duration::from_secs(2));
    assert!(
        matches!(&results(&failed.history)[..], [first, second] if first.contains("interrupted") && second == "1")
    );

    assert_eq!(
        agent.run(local(), "Never mind.").history(failed.history).await.unwrap().text(),
        "Fresh start."
    );
    assert_valid(&last_seen(&model));
}

#[tokio::test]
async fn a_finished_run_does_not_cancel_the_callers_token() {
    let token = CancellationToken::new();
    assistant("a", &script().say("Done."))
        .build()
        .unwrap()
        .run(local(), "Go.")
        .cancel_on(&token)
        .await
        .unwrap();
    assert!(!token.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_cleans_up_and_leaves_no_task_behind() {
    let (undone, store) = (Counter::default(), Store::default());
    let counter = undone.clone();
    let remote = tool("remote", "", move |_: Nothing, context: Context| {
        let counter = counter.clone();
        async move {
            let _guard = context.on_cancel(async move { counter.bump() });
            tokio::spawn(async move { context.cancelled().await });
            std::future::pending::<ToolResult<()>>().await
        }
    });
    let child = insistent("child").tool(remote).build().unwrap();
    let agent = insistent("top").delegate(child).build().unwrap();
    timeout(
        Duration::from_secs(1),
        agent.run(Caller::local().thread("t"), "Go.").store(store.clone()),
    )
    .await
    .unwrap_err();

    sleep(Duration::from_millis(1)).await;
    assert_eq!((undone.get(), Handle::current().metrics().num_alive_tasks()), (1, 0));
    let next = agent
        .run(Caller::local().thread("t"), "Again.")
        .store(store)
        .model(script().say("Here."))
        .await
        .unwrap();
    assert_valid(&next.history);
}
