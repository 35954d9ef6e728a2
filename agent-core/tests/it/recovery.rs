//! What a failure leaves behind, and how to go on from it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::testing::ScriptedModel;
use agent_core::*;
use serde_json::json;

use crate::support::*;

fn overloaded() -> ModelError {
    ModelError::new(ModelErrorKind::Server, "overloaded")
}

fn mailer(then: impl FnOnce(ScriptedModel) -> ScriptedModel) -> AssistantBuilder {
    assistant("mailer", &then(script().call("email", json!({}))))
        .tool(Counter::default().tool("email"))
}

fn boss(child: Assistant) -> Assistant {
    assistant("boss", &script().call(&child.profile().key, json!({"task": "Go."})).say("Done."))
        .delegate(child)
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_failed_turn_is_retried_from_the_results_that_it_had() {
    let agent = mailer(|model| model.fail(overloaded()).say("Sent.")).build().unwrap();
    let failed = agent.run(local(), "Write to Ana.").await.unwrap_err();
    let done = agent.retry(local()).history(failed.history).await.unwrap();
    assert_eq!((&*done.text(), done.history.len()), ("Sent.", 4));
    assert!(
        agent
            .retry(local())
            .history(done.history)
            .await
            .unwrap_err()
            .to_string()
            .contains("no failed turn")
    );
}

#[tokio::test]
async fn a_resume_that_fails_before_its_decision_keeps_the_pause() {
    for nested in [false, true] {
        let (refunds, store) = (Counter::default(), Store::default());
        let agent = assistant("a", &script().call("refund", json!({})).say("Done."))
            .prompt_with(async |context| Ok(context.value::<&str>()?.to_string()))
            .tool(refunds.tool("refund").require_approval())
            .build()
            .unwrap();
        let agent = if nested { boss(agent) } else { agent };
        let caller = Caller::local().thread("t");
        let paused =
            agent.run(caller.clone().value("Berlin"), "Go.").store(store.clone()).await.unwrap();
        let resume = |caller: Caller| {
            agent.resume(caller, [paused.pending()[0].approve()]).store(store.clone())
        };

        let failed = resume(caller.clone()).await.unwrap_err();
        assert!(failed.to_string().contains("Caller::value"), "{failed}");
        assert_eq!(failed.history, paused.history);
        assert_eq!(
            (&*resume(caller.value("Berlin")).await.unwrap().text(), refunds.get()),
            ("Done.", 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_that_fails_or_is_stopped_says_which_calls_had_succeeded() {
    let failing = || mailer(|model| model.fail(overloaded())).build().unwrap();
    let went_on = boss(failing()).run(local(), "Go.").await.unwrap().history;

    let announced = Arc::new(Mutex::new(Vec::new()));
    let log = announced.clone();
    let stopped = boss(mailer(ScriptedModel::hang).build().unwrap())
        .run(local(), "Go.")
        .budget(Budget::default().time(Duration::from_secs(1)))
        .on_event(move |event| log.lock().unwrap().push(json!(event)["type"].clone()));
    let stopped = stopped.await.unwrap_err().history;
    assert!(announced.lock().unwrap().ends_with(&[
        json!("tool_result"),
        json!("tool_result"),
        json!("failed")
    ]));

    let pipeline = Pipeline::builder("p")
        .step(failing())
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap_err()
        .history;
    for message in [&went_on[2], &stopped[2], &pipeline[1]] {
        assert!(
            message.text().contains(r#"mailer called email({}), which succeeded: "email ran""#),
            "{message:?}"
        );
    }
    let succeeded = boss(mailer(|model| model.say("Sent.")).build().unwrap())
        .run(local(), "Go.")
        .await
        .unwrap();
    assert_eq!(results(&succeeded.history), ["Sent."]);
}

#[tokio::test]
async fn a_failed_memory_write_is_reported_after_the_turn_has_finished() {
    struct Full;
    #[async_trait]
    impl Memory for Full {
        async fn recall(&self, _: &ThreadKey, _: &str) -> Result<Recalled, BoxError> {
            Ok(Recalled::default())
        }
        async fn remember(&self, _: &ThreadKey, _: FinishedTurn<'_>) -> Result<(), BoxError> {
            Err("the disk is full".into())
        }
    }
    let failed = boss(mailer(|model| model.say("Sent.")).memory(Full).build().unwrap())
        .run(local(), "Go.")
        .await
        .unwrap_err();
    assert!(matches!(failed.error, Error::Memory(_)));
    assert_eq!([failed.history[2].text(), failed.history[3].text()], ["Sent.", "Done."]);
}

#[tokio::test]
async fn a_filtered_reply_is_no_answer_and_its_calls_do_not_run() {
    let mut filtered = ModelResponse::new(
        Message::assistant("The dose is 1").with_calls([ToolCall::new("1", "t", "{}")]),
    );
    (filtered.finish, filtered.refusal) = (Finish::Refusal, Some("medical advice".into()));
    let counter = Counter::default();
    let failed = assistant("a", &script().respond(filtered))
        .tool(counter.tool("t"))
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap_err();
    assert!(matches!(failed.error, Error::Refused) && counter.get() == 0);
    assert!(failed.to_string().ends_with("stopped it: medical advice"));
    assert_valid(&failed.history);
}

#[tokio::test]
async fn only_an_assistant_goes_on_from_messages_alone() {
    let payments = Counter::default();
    let proxy = Proxy::builder("api").tool(payments.tool("pay")).build().unwrap();
    let failed = proxy
        .run(local(), json!([{"tool": "pay"}, {"tool": "bad"}]).to_string())
        .await
        .unwrap_err();
    let again = proxy.retry(local()).history(failed.history.clone()).await.unwrap_err();
    assert_eq!(again.to_string(), failed.to_string());
    let refused = proxy.retry(local()).history(failed.history.into_messages()).await.unwrap_err();
    assert!(refused.to_string().contains("only an assistant") && payments.get() == 1);

    let agent = assistant("a", &script().say("Hello.")).build().unwrap();
    let done = agent.retry(local()).history(vec![Message::user("Hi")]).await.unwrap();
    assert_eq!(texts(&done.history), ["Hi", "Hello."]);
}

#[tokio::test]
async fn an_approval_is_not_used_up_by_a_call_that_fails_before_it_and_can_still_be_denied() {
    let tries = Counter::default();
    let flaky = tool("refund", "", move |_: Nothing, context: Context| {
        tries.bump();
        let first = tries.get() == 1;
        async move {
            if first { context.approval("refund", &json!({})) } else { Err("no such order".into()) }
        }
    });
    // Only so is it known that the failed try has done no harm.
    let flaky = flaky.assume_idempotent();
    let model = script().call("refund", json!({})).say("It failed.");
    let agent = boss(assistant("child", &model).tool(flaky).build().unwrap());
    let paused = agent.run(local(), "Go.").await.unwrap();
    let pending = paused.pending()[0].clone();

    let failed =
        agent.resume(local(), [pending.approve()]).history(paused.history).await.unwrap_err();
    assert!(failed.to_string().contains("still pending: no such order"), "{failed}");
    assert_eq!(failed.history.pending(), std::slice::from_ref(&pending));
    let done = agent.resume(local(), [pending.deny("")]).history(failed.history).await.unwrap();
    assert_eq!(results(&done.history), ["It failed."]);
}

#[tokio::test]
async fn a_question_from_an_agent_that_is_gone_does_not_block_the_conversation() {
    let asker = assistant("asker", &script().call("ask_user", json!({"question": "Size?"})))
        .can_ask(true)
        .build()
        .unwrap();
    let before = assistant("desk", &script().call("transfer_to_asker", json!({})))
        .handoff(asker)
        .build()
        .unwrap();
    let paused = before.run(local(), "Go.").await.unwrap();
    let after = assistant("desk", &script().say("Hello.")).build().unwrap();

    let denied =
        after.resume(local(), [paused.pending()[0].deny("")]).history(paused.history.clone());
    assert!(denied.await.unwrap_err().history.pending().is_empty());
    let failed = after.run(local(), "42").history(paused.history).await.unwrap_err();
    assert_eq!(after.run(local(), "42").history(failed.history).await.unwrap().text(), "Hello.");
}

#[tokio::test(start_paused = true)]
async fn a_dropped_run_leaves_its_store_as_a_cancelled_one_would() {
    let (store, caller, refunds) =
        (Store::default(), Caller::local().thread("t"), Counter::default());
    let child = assistant("child", &script().call("refund", json!({})).hang())
        .tool(refunds.tool("refund").require_approval());
    let agent = boss(child.build().unwrap());
    let paused = agent.run(caller.clone(), "Go.").store(store.clone()).await.unwrap();
    let resume =
        || agent.resume(caller.clone(), [paused.pending()[0].approve()]).store(store.clone());
    let stored = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        store.history(&agent.thread_key(local(), "t").unwrap()).await.unwrap()
    };

    drop(resume().start().await.unwrap());
    assert_eq!((stored().await, refunds.get()), (paused.history.clone(), 0));
    tokio::time::timeout(Duration::from_secs(1), resume()).await.unwrap_err();
    assert!(results(&stored().await)[0].contains("child called refund({}), which succeeded"));
}

#[tokio::test(start_paused = true)]
async fn a_handoff_holds_when_the_rest_of_its_round_is_given_up() {
    let billing = assistant("billing", &script().say("Billing here.")).build().unwrap();
    let model = script().calls([("transfer_to_billing", json!({})), ("sleep", json!({"secs": 9}))]);
    let desk = assistant("desk", &model).handoff(billing).tool(sleeper()).build().unwrap();
    let stopped = desk.run(local(), "Go.").budget(Budget::default().time(Duration::from_secs(1)));
    let next = desk.run(local(), "Never mind.").history(stopped.await.unwrap_err().history);
    assert_eq!(next.await.unwrap().text(), "Billing here.");
}
