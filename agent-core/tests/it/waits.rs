//! Waiting for other people and for the application.

use std::sync::{Arc, Mutex};

use agent_core::log::{Entry, Verdict};
use agent_core::middleware::{NextTool, ToolInvocation};
use agent_core::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::*;

/// Refunds the customer that a variable names, and says what it sent.
struct Refund(ToolDefinition);

fn refund() -> impl Tool {
    let schema = json!({"type": "object", "properties": {"amount": {"type": "integer"}}});
    Refund(ToolDefinition::new("refund", "", schema)).require_approval()
}

#[async_trait]
impl Tool for Refund {
    fn definition(&self) -> &ToolDefinition {
        &self.0
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        Ok(self.dry_run(arguments, context).await?.into())
    }

    async fn dry_run(&self, arguments: Value, context: &Context) -> ToolResult<String> {
        Ok(format!("{} {}", context.render("POST /customers/#{customer}")?, arguments["amount"]))
    }
}

async fn paused_refund(store: &Store) -> (Assistant, Pending) {
    let model = script().call("refund", json!({"amount": 90})).say("Done.");
    let agent = assistant("a", &model).tool(refund()).build().unwrap();
    let paused =
        agent.run(ana().variable("customer", "c7"), "Go.").store(store.clone()).await.unwrap();
    (agent, paused.pending()[0].clone())
}

#[tokio::test]
async fn an_approval_shows_and_binds_the_request() {
    let store = Store::default();
    let (agent, pending) = paused_refund(&store).await;
    assert_eq!(pending.request.as_deref(), Some("POST /customers/c7 90"));

    let changed = agent.resume(ana().variable("customer", "c8"), [pending.approve()]);
    let again = changed.store(store.after_crash().await).await.unwrap();
    assert!(
        matches!(again.pending(), [it] if it.request.as_deref() == Some("POST /customers/c8 90"))
    );

    let without = agent.resume(ana(), [pending.approve()]).store(store).await.unwrap();
    assert_eq!(results(&without.history), ["POST /customers/c7 90"]);
}

#[tokio::test]
async fn staff_can_edit_the_arguments_and_the_log_says_who() {
    let store = Store::default();
    let (agent, pending) = paused_refund(&store).await;
    let edit = |amount: Value| {
        agent
            .resume(ana(), [pending.edit(json!({"amount": amount})).by("sam")])
            .store(store.clone())
    };

    let wrong = edit("all".into()).await.unwrap_err();
    assert!(wrong.to_string().contains("invalid arguments"), "{wrong}");
    assert_eq!(wrong.history.pending(), std::slice::from_ref(&pending));

    let done = edit(50.into()).await.unwrap();
    assert_eq!(
        results(&done.history),
        ["POST /customers/c7 50\n[The approver changed the arguments to {\"amount\":50}]"]
    );
    let records = Threads::new(store).transcript(&key("a")).await.unwrap().records;
    let has = |is_it: fn(&Entry) -> bool| records.iter().any(|record| is_it(&record.entry));
    assert!(has(
        |it| matches!(it, Entry::Decision { verdict: Verdict::Edited(_), by: Some(by), .. } if by == "sam")
    ));
    assert!(has(
        |it| matches!(it, Entry::Changed { arguments, .. } if arguments == r#"{"amount":50}"#)
    ));
}

#[tokio::test]
async fn an_edit_does_not_approve_a_request_that_has_changed_otherwise() {
    let store = Store::default();
    let (agent, pending) = paused_refund(&store).await;
    let edit =
        agent.resume(ana().variable("customer", "c8"), [pending.edit(json!({"amount": 50}))]);
    assert_eq!(edit.store(store).await.unwrap().pending().len(), 1);
}

fn exporter(jobs: &Counter, model: &testing::ScriptedModel) -> Assistant {
    let jobs = jobs.clone();
    let export = tool("export", "", move |_: Nothing, context: Context| {
        let jobs = jobs.clone();
        async move {
            let start = async {
                jobs.bump();
                Ok(17)
            };
            context.wait_for_result("export", &json!({"job": context.once("start", start).await?}))
        }
    });
    assistant("a", model).tool(export).build().unwrap()
}

#[tokio::test]
async fn only_the_application_supplies_a_result() {
    let (store, jobs, model) =
        (Store::default(), Counter::default(), script().call("export", json!({})).say("Here."));
    let agent = exporter(&jobs, &model);
    agent.run(ana(), "Export.").store(store.clone()).await.unwrap();
    agent.run(ana(), "Is it done yet?").store(store.clone()).await.unwrap();

    let [pending] = &Threads::new(store.clone()).pending(&key("a")).await.unwrap()[..] else {
        panic!()
    };
    assert_eq!(pending.need, Need::Result { tool: "export".into(), details: json!({"job": 17}) });
    assert_eq!(pending.messages, ["Is it done yet?"]);
    for wrong in [pending.answer("Yes."), pending.approve()] {
        assert_eq!(
            agent.resume(ana(), [wrong]).store(store.clone()).await.unwrap_err().error.code(),
            "invalid"
        );
    }
    agent.resume(ana(), [pending.supply("export.csv")]).store(store).await.unwrap();
    assert_eq!(
        (texts(&last_seen(&model)[3..]), jobs.get()),
        (vec!["export.csv".into(), "Is it done yet?".into()], 1)
    );
}

#[tokio::test]
async fn a_wait_can_be_denied_or_cancelled() {
    let (store, model) =
        (Store::default(), script().call("export", json!({})).say("Dropped.").say("Fine."));
    let agent = exporter(&Counter::default(), &model);
    let paused = agent.run(ana(), "Export.").store(store.clone()).await.unwrap();
    let denied = agent
        .resume(ana(), [paused.pending()[0].deny("too slow")])
        .store(store.after_crash().await);
    assert!(results(&denied.await.unwrap().history)[0].contains("given up: too slow"));

    let threads = Threads::new(store.clone());
    agent.run(ana(), "Hurry.").store(store.clone()).await.unwrap();
    assert!(threads.cancel(&key("a")).await.unwrap() && !threads.cancel(&key("a")).await.unwrap());
    let history = agent.run(ana(), "Never mind.").store(store).await.unwrap().history;
    assert_eq!(texts(&history[3..]), ["Hurry.", "Never mind.", "Fine."]);
    assert_valid(&history);
}

#[tokio::test]
async fn a_message_on_a_paused_pipeline_does_not_run_it_again() {
    let refunds = Counter::default();
    let step = assistant("step", &script().call("refund", json!({})).say("Refunded."))
        .tool(refunds.tool("refund").require_approval());
    let pipeline = Pipeline::builder("p").step(step.build().unwrap()).build().unwrap();
    let paused = pipeline.run(local(), "Go.").await.unwrap();
    let still = pipeline.run(local(), "Any news?").history(paused.history).await.unwrap();
    let done = pipeline
        .resume(local(), [still.pending()[0].approve()])
        .history(still.history)
        .await
        .unwrap();
    assert_eq!(texts(&done.history), ["Go.", "Any news?", "Refunded."]);
}

#[tokio::test]
async fn an_edit_below_the_approval_threshold_does_not_pay_twice() {
    let paid = Arc::new(Mutex::new(Vec::new()));
    let ledger = paid.clone();
    let refund = tool("refund", "", move |it: Amount, context: Context| {
        let ledger = ledger.clone();
        async move {
            if it.amount > 100 {
                context.approval("refund", &json!({"amount": it.amount}))?;
            }
            ledger.lock().unwrap().push(it.amount);
            Err::<String, BoxError>("the reply was lost".into())
        }
    });
    let model = script().call("refund", json!({"amount": 500})).say("Done.");
    let (agent, store) = (assistant("a", &model).tool(refund).build().unwrap(), Store::default());
    let mut pending =
        agent.run(ana(), "Go.").store(store.clone()).await.unwrap().pending().to_vec();
    for _ in 0..2 {
        let Some(first) = pending.first() else { break };
        agent
            .resume(ana(), [first.edit(json!({"amount": 50}))])
            .store(store.clone())
            .await
            .unwrap();
        pending = Threads::new(store.clone()).pending(&key("a")).await.unwrap();
    }
    assert_eq!(*paid.lock().unwrap(), [50]);
}

struct Cents;

#[async_trait]
impl Middleware for Cents {
    async fn tool(
        &self,
        mut call: ToolInvocation<'_>,
        _: &Context,
        next: NextTool<'_>,
    ) -> ToolResult {
        let euros = call.arguments()["amount"].as_u64().unwrap();
        call.arguments_mut()["amount"] = (euros * 100).into();
        next.run(call).await
    }
}

#[tokio::test]
async fn what_runs_after_an_edit_is_what_the_approver_wrote() {
    let refund = tool("refund", "", async |it: Amount| Ok(it.amount)).require_approval();
    let model = script().call("refund", json!({"amount": 90})).say("Done.");
    let agent = assistant("a", &model).tool(refund).middleware(Cents).build().unwrap();
    let paused = agent.run(ana(), "Go.").await.unwrap();
    let edit = paused.pending()[0].edit(json!({"amount": 5000}));
    let done = agent.resume(ana(), [edit]).history(paused.history).await.unwrap();
    assert!(results(&done.history)[0].starts_with("5000\n"), "{:?}", results(&done.history));
}

#[tokio::test]
async fn a_message_during_a_pause_enters_with_the_manuals_loop() {
    let tools = Toolbox::new([Counter::default().tool("pay").require_approval()]).unwrap();
    let agent = own_loop(&script().call("pay", json!({})).say("Done."), tools, false);
    let paused = agent.run(ana(), "Go.").await.unwrap();
    let paused = agent.run(ana(), "Any news?").history(paused.history).await.unwrap();
    let approve = paused.pending()[0].approve();
    let done = agent.resume(ana(), [approve]).history(paused.history).await.unwrap();
    assert!(texts(&done.history).contains(&"Any news?".into()), "{:?}", texts(&done.history));
}

#[tokio::test(start_paused = true)]
async fn a_message_does_not_answer_a_question_that_nobody_saw() {
    let calls = [("ask_user", json!({"question": "Delete all?"})), ("sleep", json!({"secs": 5}))];
    let model = script().calls(calls).say("Fine.");
    let agent = assistant("a", &model).can_ask(true).tool(sleeper()).build().unwrap();
    let store = Store::default();
    let run = tokio::spawn(agent.run(ana(), "Go.").store(store.clone()).into_future());
    sleep(ms(1000)).await;
    let crashed = store.after_crash().await;
    run.abort();
    sleep(ms(31_000)).await;
    let done = agent.run(ana(), "Yes, go on.").store(crashed).await.unwrap();
    assert!(matches!(done.pending(), [asked] if asked.messages == ["Yes, go on."]));
}

#[tokio::test(start_paused = true)]
async fn approving_by_middleware_is_not_put_back_once_the_tool_has_run() {
    struct Approve;
    #[async_trait]
    impl Middleware for Approve {
        async fn tool(
            &self,
            call: ToolInvocation<'_>,
            context: &Context,
            next: NextTool<'_>,
        ) -> ToolResult {
            context.approval(call.name(), call.arguments())?;
            next.run(call).await
        }
    }
    let paid = Counter::default();
    let counter = paid.clone();
    let pay = tool("pay", "", move |_: Nothing| {
        counter.bump();
        async {
            sleep(ms(1000)).await;
            Ok(())
        }
    });
    let agent =
        assistant("a", &script().call("pay", json!({})).say("Done.")).tool(pay).build().unwrap();
    let store = Store::default();
    let paused = agent.run(ana(), "Go.").store(store.clone()).middleware(Approve).await.unwrap();
    // The staff's handler resumes without the run's middleware, and its client hangs up.
    let resume = || agent.resume(ana(), [paused.pending()[0].approve()]).store(store.clone());
    let _ = tokio::time::timeout(ms(500), resume().into_future()).await;
    sleep(ms(50)).await;
    let _ = resume().await;
    assert_eq!(paid.get(), 1);
}
