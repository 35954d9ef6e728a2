//! A stored turn goes on from wherever its process died, with nothing lost or done twice.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::store::ThreadStatus;
use agent_core::tools::FunctionTool;
use agent_core::*;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Runs for a second, and gives what a kill would then leave on disk, once its lease has lapsed.
async fn killed(run: Run, store: &Store) -> Store {
    let running = tokio::spawn(run.store(store.clone()).into_future());
    sleep(Duration::from_secs(1)).await;
    let disk = store.after_crash().await;
    running.abort();
    sleep(Duration::from_secs(31)).await;
    disk
}

/// Notes the id of each try, and hangs on the first.
fn hanging(ids: &Arc<Mutex<Vec<String>>>) -> FunctionTool {
    let ids = Arc::clone(ids);
    tool("send", "", move |_: Nothing, context: Context| {
        let mut ids = ids.lock().unwrap();
        ids.push(context.render("#{run.call_id}").unwrap());
        let is_first = ids.len() == 1;
        async move {
            if is_first {
                std::future::pending::<()>().await;
            }
            Ok("Sent.")
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_new_message_after_a_crash_gets_an_account_of_every_depth() {
    let (store, refunds) = (Store::default(), Counter::default());
    let clerk = assistant("clerk", &script().call("refund", json!({"order": 7})).say("Refunded."))
        .tool(refunds.tool("refund").require_approval());
    let manager = assistant("manager", &script().call("clerk", task()).hang())
        .delegate(clerk.build().unwrap());
    let model = script().call("manager", task()).say("It was refunded.");
    let top = assistant("top", &model).delegate(manager.build().unwrap()).build().unwrap();
    let paused = top.run(ana(), "Refund 7.").store(store.clone()).await.unwrap();

    let disk = killed(top.resume(ana(), [paused.pending()[0].approve()]), &store).await;
    top.run(ana(), "Well?").store(disk).await.unwrap();
    let account = &results(&last_seen(&model))[0];
    assert!(
        account.contains(r#"clerk called refund({"order":7}), which succeeded: "refund ran""#),
        "{account}"
    );
    assert_eq!(refunds.get(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_goes_on_at_the_step_that_it_had_reached_with_its_variables() {
    let (store, payments) = (Store::default(), Counter::default());
    let payer = assistant("payer", &script().call("pay", json!({})).say("Paid."))
        .tool(payments.tool("pay"));
    let model = script().hang().say("Filed.");
    let filer = assistant("filer", &model).prompt("#{shop}: #{payer}");
    let pipeline = Pipeline::builder("p")
        .step(payer.build().unwrap())
        .step(filer.build().unwrap())
        .build()
        .unwrap();
    let disk = killed(pipeline.run(ana().variable("shop", "Berlin"), "Go."), &store).await;

    let threads = Threads::new(disk.clone());
    let [found] = &threads.interrupted(None, 10).await.unwrap()[..] else { panic!() };
    assert_eq!(
        (&found.key, &*found.agent, found.status()),
        (&key("p"), "p", ThreadStatus::Interrupted)
    );
    assert!(disk.history(&found.key).await.unwrap()[1].text().contains("payer called pay"));

    let done = pipeline.retry(ana()).store(disk).await.unwrap();
    assert_eq!((texts(&done.history), payments.get()), (vec!["Go.".into(), "Filed.".into()], 1));
    assert_eq!(last_seen(&model)[0].text(), "Berlin: Paid.");
    assert!(threads.interrupted(None, 10).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_failed_step_of_a_nested_pipeline_is_continued_from_a_saved_history() {
    let payments = Counter::default();
    let down = ModelError::new(ModelErrorKind::Server, "down");
    let payer = assistant("payer", &script().call("pay", json!({})).fail(down).say("Paid."))
        .tool(payments.tool("pay"));
    let inner = Pipeline::builder("inner").step(payer.build().unwrap()).build().unwrap();
    let first = assistant("first", &script().say("Checked.")).build().unwrap();
    let pipeline = Pipeline::builder("p").step(first).step(inner).build().unwrap();
    let failed = pipeline.run(local(), "Go.").await.unwrap_err();
    let done = pipeline.retry(local()).history(reloaded(&failed.history)).await.unwrap();
    assert_eq!((texts(&done.history), payments.get()), (vec!["Go.".into(), "Paid.".into()], 1));
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_is_repeated_under_its_id_only_if_it_was_and_is_idempotent() {
    for (was, is) in [(true, true), (true, false), (false, true), (false, false)] {
        let (ids, model) =
            (Arc::default(), script().call("send", json!({})).call("send", json!({})).say("Done."));
        let agent = |idempotent| match idempotent {
            true => assistant("a", &model).tool(hanging(&ids).assume_idempotent()).build().unwrap(),
            false => assistant("a", &model).tool(hanging(&ids)).build().unwrap(),
        };
        let disk = killed(agent(was).run(ana(), "Go."), &Store::default()).await;
        let history = agent(is).retry(ana()).store(disk).await.unwrap().history;

        let ids = ids.lock().unwrap();
        if was && is {
            assert!(matches!(&ids[..], [first, again, other] if first == again && first != other));
        } else {
            assert!(history[2].is_interrupted() && ids.len() == 2 && ids[0] != ids[1]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_custom_agent_repeats_no_model_call_and_no_work() {
    let (model, holds) = (script().say("Plan A.").hang().say("Booked."), Counter::default());
    let caller = ana().value(model.clone()).value(holds.clone());
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let context = turn.context();
            let ask = async |text: String| {
                let messages = [Message::user(text).into()];
                let reply = context.complete(
                    context.value::<testing::ScriptedModel>()?,
                    ModelRequest::new(&messages),
                );
                Ok::<_, BoxError>(reply.await?.message.text().into_owned())
            };
            let plan = ask(context.render("Plan for #{run.date}.")?).await?;
            context.once("hold", async { context.value::<Counter>().map(Counter::bump) }).await?;
            Ok(ask(plan).await?.into())
        })
    });
    let disk = killed(agent.run(caller.clone(), "Go."), &Store::default()).await;
    let done = agent.retry(caller.variable("run.date", "2031-05-06")).store(disk).await.unwrap();
    assert_eq!(
        (&*done.text(), holds.get(), &*last_seen(&model)[0].text()),
        ("Booked.", 1, "Plan A.")
    );
}

#[tokio::test(start_paused = true)]
async fn once_work_that_was_cut_off_is_awaited_again_only_if_it_is_idempotent() {
    for idempotent in [false, true] {
        let tries = Counter::default();
        let caller = ana().value(tries.clone()).value(idempotent);
        let agent = custom("a", |turn| {
            Box::pin(async move {
                let context = turn.context();
                let work = async {
                    context.value::<Counter>()?.bump();
                    sleep(Duration::from_secs(5)).await;
                    Ok("Held.".to_owned())
                };
                let held = match context.value::<bool>()? {
                    true => context.once_idempotent("hold", work).await,
                    false => context.once("hold", work).await,
                };
                Ok(held?.into())
            })
        });
        let disk = killed(agent.run(caller.clone(), "Go."), &Store::default()).await;
        match agent.retry(caller).store(disk).await {
            Ok(done) => assert_eq!((idempotent, &*done.text(), tries.get()), (true, "Held.", 2)),
            Err(failed) => assert!(
                !idempotent
                    && tries.get() == 1
                    && failed.error.public_message().contains("outcome unknown")
            ),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_ones_own_over_the_public_round_is_durable() {
    let (model, emails) =
        (script().call("email", json!({})).hang().say("Sent."), Counter::default());
    let (caller, agent) =
        (ana(), own_loop(&model, Toolbox::new([emails.tool("email")]).unwrap(), false));
    let disk = killed(agent.run(caller.clone(), "Go."), &Store::default()).await;
    let done = agent.retry(caller).store(disk).await.unwrap();
    assert_eq!(
        (texts(&done.history[2..]), emails.get()),
        (vec!["email ran".into(), "Sent.".into()], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_is_durable_before_a_model_reads_it() {
    let store = Store::default();
    store.state().write_delay = Duration::from_secs(2);
    let model = script().call("email", json!({})).hang();
    let agent = assistant("a", &model).tool(Counter::default().tool("email")).build().unwrap();
    tokio::spawn(agent.run(ana(), "Go.").store(store.clone()).into_future());
    while model.requests().len() < 2 {
        sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(
        results(&store.after_crash().await.history(&key("a")).await.unwrap()),
        ["email ran"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_is_tried_again_within_the_lease_and_is_made_once() {
    for (away, outlasts) in [(1, true), (60, false)] {
        let (store, model) = (Store::default(), script().call("email", json!({})).say("Sent."));
        let outage = store.clone();
        let email = tool("email", "", move |_: Nothing| {
            outage.state().away_until = Some(Instant::now() + Duration::from_secs(away));
            async { Ok("Mailed.") }
        });
        let run = assistant("a", &model).tool(email).build().unwrap().run(ana(), "Go.");
        let result = run.store(store.clone()).lease(Duration::from_secs(5)).await;
        assert_eq!(
            result.as_ref().err().map(|failed| failed.error.code()),
            (!outlasts).then_some("store")
        );
        assert_eq!(results(&store.history(&key("a")).await.unwrap()), ["Mailed."]);
    }
}

#[tokio::test(start_paused = true)]
async fn erasing_a_thread_stops_its_whole_tree_and_leaves_nothing() {
    let (store, posts) = (Store::default(), Counter::default());
    let steps = (0..20)
        .fold(script(), |it, _| it.call("post", json!({})).call("sleep", json!({"secs": 10})));
    let child =
        assistant("child", &steps).tool(posts.tool("post")).tool(sleeper()).build().unwrap();
    let top = assistant("top", &script().call("child", task())).delegate(child).build().unwrap();
    let running = tokio::spawn(top.run(ana(), "Go.").store(store.clone()).into_future());
    sleep(Duration::from_secs(1)).await;

    let (threads, start) = (Threads::new(store), Instant::now());
    assert!(threads.delete(&key("top")).await.unwrap());
    assert!(running.await.unwrap().unwrap_err().to_string().contains("erased"));
    assert!(posts.get() == 1 && start.elapsed() <= Duration::from_secs(1));
    assert_eq!(threads.info(&key("top")).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_suspended_turn_is_free_at_once_and_only_a_cancelled_one_is_undone() {
    for suspends in [true, false] {
        let (store, undone, token) =
            (Store::default(), Counter::default(), CancellationToken::new());
        let agent = custom("a", |turn| {
            Box::pin(async move {
                let undone = turn.context().value::<Counter>()?.clone();
                let guard = turn.context().on_cancel(async move { undone.bump() });
                sleep(Duration::from_secs(5)).await;
                guard.disarm();
                Ok("Done.".into())
            })
        });
        let caller = ana().value(undone.clone());
        let run = agent.run(caller.clone(), "Go.").store(store.clone());
        let running = tokio::spawn(
            if suspends { run.suspend_on(&token) } else { run.cancel_on(&token) }.into_future(),
        );
        sleep(Duration::from_secs(1)).await;
        token.cancel();
        let code = running.await.unwrap().unwrap_err().error.code();

        let found = Threads::new(store.clone()).interrupted(None, 10).await.unwrap().len();
        let continues = agent.retry(caller).store(store).await.is_ok();
        let expected =
            if suspends { ("suspended", 0, 1, true) } else { ("cancelled", 1, 0, false) };
        assert_eq!((code, undone.get(), found, continues), expected);
    }
}

#[tokio::test]
async fn calls_that_the_budget_refuses_read_as_not_run_and_run_when_the_turn_is_continued() {
    let emails = Counter::default();
    let model = script().calls([("email", json!({})), ("email", json!({}))]).say("Sent.");
    let agent = assistant("a", &model).tool(emails.tool("email")).build().unwrap();
    let failed =
        agent.run(local(), "Go.").budget(Budget::default().tool_calls(1)).await.unwrap_err();
    assert_eq!(results(&failed.history), ["The call was not run."; 2]);
    let done = agent.retry(local()).history(failed.history).await.unwrap();
    assert_eq!((results(&done.history), emails.get()), (vec!["email ran".into(); 2], 2));
}

#[tokio::test(start_paused = true)]
async fn what_the_user_saw_of_a_stopped_reply_is_stored_as_cut_with_its_usage() {
    struct Slow;
    #[async_trait]
    impl Model for Slow {
        fn name(&self) -> &str {
            "slow"
        }
        async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
            request.on_delta.unwrap()(Delta::Usage(Usage::new(40, 0)));
            for _ in 0..20 {
                request.on_text.unwrap()("word ");
                sleep(Duration::from_secs(1)).await;
            }
            unreachable!("the run is stopped first")
        }
    }
    let (store, agent) =
        (Store::default(), Assistant::builder("a").prompt("Talk.").model(Slow).build().unwrap());
    let stream = agent.run(ana(), "Go.").store(store.clone()).stream();
    tokio::time::timeout(Duration::from_millis(17_500), stream.finish()).await.unwrap_err();
    sleep(Duration::from_secs(1)).await;

    let history = store.history(&key("a")).await.unwrap();
    assert!(history[1].cut && history[1].text() == "word ".repeat(18));
    let usage = Threads::new(store.clone()).transcript(&key("a")).await.unwrap().usage;
    assert_eq!(usage["slow"].input_tokens, 40);

    let model = script().say("The whole reply.");
    assert_eq!(
        agent.retry(ana()).store(store).model(model.clone()).await.unwrap().text(),
        "The whole reply."
    );
    assert_eq!(last_seen(&model).last().unwrap().role, Role::User);
}

/// The bytes of log that this many approvals inside a delegate take.
async fn log_bytes(approvals: usize) -> usize {
    let (store, refund) = (Store::default(), Counter::default().tool("refund").require_approval());
    let steps =
        (0..approvals).fold(script(), |model, _| model.call("refund", json!({}))).say("Done.");
    let child = assistant("child", &steps).tool(refund).build().unwrap();
    let top = assistant("top", &script().call("child", task()).say("Done."))
        .delegate(child)
        .build()
        .unwrap();
    let mut outcome = top.run(ana(), "Go.").store(store.clone()).await.unwrap();
    while let [pending] = outcome.pending() {
        outcome = top.resume(ana(), [pending.approve()]).store(store.clone()).await.unwrap();
    }
    store.state().writes.iter().flat_map(|write| &write.2.rows).map(|row| row.body.len()).sum()
}

#[tokio::test]
async fn the_log_grows_linearly_with_approvals_inside_a_delegate() {
    let (few, many) = (log_bytes(10).await, log_bytes(60).await);
    assert!(many < few * 7, "{few} and {many} bytes");
}

#[tokio::test]
async fn a_step_is_two_writes() {
    let writes = async |steps| {
        let store = Store::default();
        let model = (0..steps).fold(script(), |it, _| it.call("email", json!({}))).say("Done.");
        let agent = assistant("a", &model).tool(Counter::default().tool("email")).build().unwrap();
        agent.run(ana(), "Go.").store(store.clone()).await.unwrap();
        store.state().writes.len()
    };
    assert_eq!((writes(0).await, writes(5).await), (2, 12));
}

/// Shows the last four messages, and every system message.
struct Recent;

#[async_trait]
impl ContextPolicy for Recent {
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
        let shown = |(index, it): &(usize, &Message)| {
            it.role.is_system() || index + 4 >= request.history.len()
        };
        Ok(View::new(
            request.history.iter().enumerate().filter(shown).map(|it| it.1.into()).collect(),
        ))
    }

    fn needs_earlier(&self, request: ViewRequest<'_>) -> bool {
        request.history.len() < 4
    }
}

#[tokio::test]
async fn a_turn_reads_only_the_end_of_a_long_conversation_unless_its_agent_wants_all() {
    let (store, model) =
        (Store::default(), (0..301).fold(script(), |it, n| it.say(format!("A{n}"))));
    let agent = assistant("a", &model).context(Recent).build().unwrap();
    agent.run(ana(), Message::system("Speak French.")).store(store.clone()).await.unwrap();
    let mut most = 0;
    for number in 1..=300 {
        store.state().rows_read = 0;
        let outcome = agent.run(ana(), format!("Q{number}")).store(store.clone()).await.unwrap();
        most = most.max(store.state().rows_read);
        assert_eq!(outcome.history.position(outcome.history.len() - 1), 2 * number + 1);
    }
    assert!(most < 100, "{most} rows");
    assert_eq!(texts(&last_seen(&model)), ["Speak French.", "A298", "Q299", "A299", "Q300"]);

    let counter =
        custom("a", |turn| Box::pin(async { Ok(turn.history().len().to_string().into()) }));
    assert_eq!(counter.run(ana(), "Count.").store(store).await.unwrap().text(), "603");
}

#[tokio::test]
async fn notes_of_a_turn_that_follows_a_failed_one_are_stored() {
    let mut lost = Vec::new();
    for calls in [1, 8] {
        let model = (0..calls).fold(script(), |model, _| model.call("look", json!({})));
        let model = model.fail(ModelError::new(ModelErrorKind::Server, "down"));
        let model = model.call("note", json!({})).say("Noted.");
        let note = tool("note", "", async |_: Nothing, context: Context| {
            context.notes().set("ticket", 7);
            Ok(context.save().await?)
        });
        let agent = assistant("a", &model).tool(Counter::default().tool("look")).tool(note);
        let (agent, store) = (agent.build().unwrap(), Store::default());
        agent.run(ana(), "One.").store(store.clone()).await.unwrap_err();
        agent.run(ana(), "Two.").store(store.clone()).await.unwrap();
        if store.history(&key("a")).await.unwrap().notes().get("ticket").is_none() {
            lost.push(calls);
        }
    }
    assert!(lost.is_empty(), "the note was lost after a failed turn of {lost:?} calls");
}

#[tokio::test(start_paused = true)]
async fn a_supplied_result_survives_any_crash() {
    let export = tool("export", "", async |_: Nothing, context: Context| {
        context.wait_for_result("export", &json!({"job": 1}))
    });
    let build = |model| assistant("a", &model).tool(export.clone()).build().unwrap();
    let (agent, store) = (build(script().call("export", json!({})).say("Done.")), Store::default());
    let paused = agent.run(ana(), "Go.").store(store.clone()).await.unwrap();
    let first = store.state().writes.len() + 1;
    agent.resume(ana(), [paused.pending()[0].supply("REPORT")]).store(store.clone()).await.unwrap();
    let last = store.state().writes.len();
    for cut in first..last {
        let crashed = store.after_writes(cut).await;
        sleep(ms(31_000)).await;
        let done = build(script().say("Done.")).retry(ana()).store(crashed).await.unwrap();
        assert!(results(&done.history)[0].ends_with("REPORT"), "after write {cut}");
    }
}
