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
    assistant(
        "boss",
        &script()
            .call(&child.profile().key, json!({"task": "Go."}))
            .say("Done."),
    )
    .delegate(child)
    .build()
    .unwrap()
}

#[tokio::test]
async fn a_failed_turn_is_retried_from_the_results_that_it_had() {
    let agent = mailer(|model| model.fail(overloaded()).say("Sent."))
        .build()
        .unwrap();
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
        let model = script().call("refund", json!({})).say("Done.");
        let agent = assistant("a", &model)
            .prompt("#{shop}")
            .tool(refunds.tool("refund").require_approval())
            .build()
            .unwrap();
        let agent = if nested { boss(agent) } else { agent };
        let caller = Caller::local().thread("t");
        let paused = agent
            .run(caller.clone().variable("shop", 1), "Go.")
            .store(store.clone())
            .await
            .unwrap();
        let resume = |caller: Caller| {
            agent
                .resume(caller, [paused.pending()[0].approve()])
                .store(store.clone())
        };

        let failed = resume(caller.clone()).await.unwrap_err();
        assert!(matches!(failed.error, Error::Variable(_)));
        assert_eq!(failed.history, paused.history);
        assert_eq!(
            (
                &*resume(caller.variable("shop", 1)).await.unwrap().text(),
                refunds.get()
            ),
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
            message.text().contains("mailer called email (1x)"),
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
    let failed = boss(
        mailer(|model| model.say("Sent."))
            .memory(Full)
            .build()
            .unwrap(),
    )
    .run(local(), "Go.")
    .await
    .unwrap_err();
    assert!(matches!(failed.error, Error::Memory(_)));
    assert_eq!(
        [failed.history[2].text(), failed.history[3].text()],
        ["Sent.", "Done."]
    );
}

#[tokio::test]
async fn a_filtered_reply_is_no_answer_and_its_calls_do_not_run() {
    let mut filtered = ModelResponse::new(
        Message::assistant("The dose is 1").with_calls([ToolCall::new("1", "t", "{}")]),
    );
    filtered.finish = Finish::Refusal;
    let counter = Counter::default();
    let failed = assistant("a", &script().respond(filtered))
        .tool(counter.tool("t"))
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap_err();
    assert!(matches!(failed.error, Error::Refused) && counter.get() == 0);
    assert_valid(&failed.history);
}
