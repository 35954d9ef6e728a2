//! An assistant's loop, and what a model's slips and a tool's failures do to it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use crate::support::*;

fn raw_calls(calls: &[(&str, &str, &str)]) -> ModelResponse {
    let calls = calls.iter().map(|(id, name, arguments)| ToolCall::new(*id, *name, *arguments));
    ModelResponse::new(Message::assistant(Content::None).with_calls(calls))
}

#[tokio::test]
async fn default_settings_run_a_tool_loop() {
    let (counter, model) = (
        Counter::default(),
        script().call("look", json!({})).call("look", json!({})).say("Found."),
    );
    let agent = assistant("finder", &model).tool(counter.tool("look")).build().unwrap();
    let outcome = agent.run(local(), "Find it.").await.unwrap();

    assert_eq!((&*outcome.text(), counter.get(), outcome.history.len()), ("Found.", 2, 6));
    assert!(outcome.history[1..].iter().all(|message| message.sender.as_deref() == Some("finder")));
    assert_eq!(model.requests()[0].temperature, None);
    assert_valid(&outcome.history);
    model.finish().unwrap();
}

#[tokio::test]
async fn the_script_reports_unexpected_calls_and_unused_steps() {
    let model = script().say("One.").say("Two.");
    let agent = assistant("a", &model).build().unwrap();
    agent.run(local(), "1").await.unwrap();
    assert_eq!(model.finish().unwrap_err().unused_steps, 1);
    agent.run(local(), "2").await.unwrap();
    assert!(agent.run(local(), "three").await.unwrap_err().to_string().contains("three"));
    assert_eq!(model.finish().unwrap_err().unexpected_calls, 1);
}

#[tokio::test]
async fn a_tool_sees_the_identity_variables_and_host_values() {
    struct Pool(u32);
    async fn whoami(_: Nothing, context: Context) -> ToolResult<serde_json::Value> {
        Ok(json!([
            context.identity().user(),
            context.render("#{shop.city}")?,
            context.value::<Pool>()?.0,
            context.thread()
        ]))
    }
    let model = script().call("whoami", json!({})).say("Done.");
    let agent = assistant("a", &model).tool(tool("whoami", "", whoami)).build().unwrap();
    let caller = Caller::new("acme", "ana")
        .thread("t")
        .variable("shop", json!({"city": "Oslo"}))
        .value(Pool(1))
        .value(Pool(7));
    assert_eq!(
        results(&agent.run(caller, "?").await.unwrap().history),
        [r#"["ana","Oslo",7,"t"]"#]
    );
}

#[tokio::test]
async fn arguments_are_checked_against_the_schema_before_the_tool_runs() {
    #[derive(Deserialize, JsonSchema)]
    struct Refund {
        #[schemars(range(max = 100))]
        amount: u32,
        #[schemars(email)]
        email: String,
    }
    let refund =
        tool("refund", "", |refund: Refund| async move { Ok((refund.amount, refund.email)) });
    let context = Context::new(local());
    let error = refund
        .invoke(json!({"amount": 101, "email": "nobody"}), &context)
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("/amount") && error.contains("/email"), "{error}");
    assert_eq!(
        refund.invoke(json!({"amount": 5, "email": "a@b.example"}), &context).await.unwrap().text(),
        r#"[5,"a@b.example"]"#
    );
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_failure_becomes_that_calls_result() {
    let counter = Counter::default();
    let model = script()
        .respond(raw_calls(&[
            ("1", "serch", "{}"),
            ("2", "search", r#"{"city":"#),
            ("3", "search", "[1]"),
            ("4", "parse", "{}"),
            ("5", "guarded", "{}"),
            ("6", "crash", "{}"),
            ("7", "sleep", r#"{"secs": 500}"#),
            ("8", "search", ""),
        ]))
        .say("Recovered.");
    let agent = assistant("a", &model)
        .tool(counter.tool("search"))
        .tool(tool("parse", "", |_: Nothing| async { Ok("x".parse::<u8>()?) }))
        .tool(tool("guarded", "", |_: Nothing| async {
            ToolResult::<()>::Err(ToolError::new("try later").with_source("db-7 is down").into())
        }))
        .tool(tool("crash", "", |_: Nothing| async { Ok(Vec::<u8>::new()[0]) }))
        .tool(sleeper())
        .build()
        .unwrap();
    assert_eq!(agent.run(local(), "Go.").await.unwrap().text(), "Recovered.");

    let seen = last_seen(&model);
    let expected = [
        r#"["search", "parse""#,
        "not valid JSON",
        "not a JSON object",
        "invalid digit",
        "try later",
        "crashed",
        "within 120s",
        "search ran",
    ];
    assert_eq!(results(&seen).len(), expected.len());
    for (result, expected) in results(&seen).iter().zip(expected) {
        assert!(
            result.contains(expected) && !result.contains("db-7") && !result.contains("index"),
            "{result}"
        );
    }
    assert_eq!(seen.iter().filter(|message| message.is_error).count(), 7);
    assert!(
        seen[2]
            .tool_calls
            .iter()
            .all(|call| serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments).is_ok())
    );
    assert_eq!(counter.get(), 1);
}

#[tokio::test]
async fn missing_and_repeated_call_ids_are_made_distinct() {
    let counter = Counter::default();
    let model = script()
        .respond(raw_calls(&[("", "t", "{}"), ("x", "t", "{}"), ("x", "t", "{}")]))
        .respond(raw_calls(&[("x", "t", "{}")]))
        .say("Done.");
    let outcome = assistant("a", &model)
        .tool(counter.tool("t"))
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap();
    let ids: std::collections::HashSet<_> =
        outcome.history[1].tool_calls.iter().map(|call| &call.id).collect();
    assert_eq!((ids.len(), counter.get()), (3, 4));
    assert_valid(&outcome.history);
}

#[tokio::test]
async fn what_the_output_limit_cut_is_never_taken_for_whole() {
    let cut = |mut response: ModelResponse| {
        response.finish = Finish::Length;
        response
    };
    let counter = Counter::default();
    let model = script()
        .respond(cut(raw_calls(&[("1", "t", "{}"), ("2", "t", "")])))
        .respond(cut(ModelResponse::new(Message::assistant("It is"))));
    let failed = assistant("a", &model)
        .tool(counter.tool("t"))
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap_err();
    assert!(matches!(failed.error, Error::CutShort));
    assert_eq!((counter.get(), &*failed.history.last().unwrap().text()), (1, "It is"));
    assert!(results(&failed.history)[1].contains("cut off"));
}

#[tokio::test(start_paused = true)]
async fn calls_run_at_once_under_a_cap_and_results_keep_call_order() {
    for (cap, expected_secs) in [(16, 3), (1, 6)] {
        let model =
            script().calls([3, 1, 2].map(|secs| ("sleep", json!({"secs": secs})))).say("Done.");
        let agent = assistant("a", &model).tool(sleeper()).concurrency(cap).build().unwrap();
        let start = Instant::now();
        let outcome = agent.run(local(), "Go.").await.unwrap();
        assert_eq!(start.elapsed(), Duration::from_secs(expected_secs));
        assert_eq!(results(&outcome.history), ["3", "1", "2"]);
    }
}

#[tokio::test]
async fn opaque_data_comes_back_on_the_same_call_after_saving() {
    let mut response = raw_calls(&[("1", "t", "{}")]);
    response.message.tool_calls[0]
        .provider_data
        .insert("gemini", json!({"thought_signature": "c2ln"}));
    let model = script().respond(response.clone()).say("Done.").say("Done.");
    let agent = assistant("a", &model).tool(Counter::default().tool("t")).build().unwrap();
    let first = agent.run(local(), "One.").await.unwrap();
    agent.run(local(), "Two.").history(reloaded(&first.history)).await.unwrap();
    assert_eq!(last_seen(&model)[2].tool_calls, response.message.tool_calls);
}

#[tokio::test]
async fn the_context_policy_runs_before_every_model_call_at_every_depth() {
    #[derive(Default)]
    struct Recorder(Mutex<Vec<String>>);
    #[async_trait]
    impl ContextPolicy for Recorder {
        async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
            self.0.lock().unwrap().push(request.agent.to_owned());
            Ok(View::new(vec![request.prompt.into()]))
        }
    }
    let (prompt, history) = (Message::system("Alone."), History::default());
    assert_eq!(
        Recorder::default()
            .view(ViewRequest::new("a", &prompt, &history))
            .await
            .unwrap()
            .messages
            .len(),
        1
    );

    let policy = Arc::new(Recorder::default());
    let child_model = (0..20).fold(script(), |model, _| model.call("t", json!({}))).say("Done.");
    let child = assistant("child", &child_model)
        .tool(Counter::default().tool("t"))
        .context(policy.clone())
        .build()
        .unwrap();
    let model = script().call("child", json!({"task": "Work."})).say("Done.");
    assistant("top", &model)
        .delegate(child)
        .context(policy.clone())
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap();

    assert_eq!(*policy.0.lock().unwrap(), [vec!["top"], vec!["child"; 21], vec!["top"]].concat());
    assert_eq!(last_seen(&child_model).len(), 1);
}

#[tokio::test]
async fn memory_is_looked_up_once_shown_before_the_question_and_given_only_the_turn() {
    #[derive(Default)]
    struct Diary(Mutex<Vec<String>>);
    #[async_trait]
    impl Memory for Diary {
        async fn recall(&self, key: &ThreadKey, query: &str) -> Result<Recalled, BoxError> {
            self.0.lock().unwrap().push(format!("recall {} {query}", key.root));
            Ok(Recalled::new("Data:", vec!["likes tea".into()]))
        }
        async fn remember(&self, _: &ThreadKey, turn: FinishedTurn<'_>) -> Result<(), BoxError> {
            self.0.lock().unwrap().push(format!(
                "remember {} from {}",
                turn.messages.len(),
                turn.position
            ));
            Ok(())
        }
        fn tools(&self) -> Vec<Arc<dyn Tool>> {
            vec![Arc::new(Counter::default().tool("recall"))]
        }
    }
    let (diary, model) =
        (Arc::new(Diary::default()), script().call("recall", json!({})).say("Tea."));
    let agent = assistant("a", &model).memory(diary.clone()).build().unwrap();
    let outcome = agent
        .run(local(), "Drink?")
        .history(vec![Message::user("Hi"), Message::assistant("Hello")])
        .await
        .unwrap();

    assert_eq!(*diary.0.lock().unwrap(), ["recall a Drink?", "remember 4 from 2"]);
    assert_eq!(last_seen(&model)[3], Message::user("Data:\nlikes tea"));
    assert!(outcome.history.iter().all(|message| !message.text().contains("likes tea")));
}
