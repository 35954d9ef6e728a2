//! Approvals and questions, at any depth and across processes.

use agent_core::testing::ScriptedModel;
use agent_core::*;
use serde_json::json;

use crate::support::*;

fn guarded(key: &str, counter: &Counter, model: &ScriptedModel) -> Assistant {
    assistant(key, model).tool(counter.tool("refund").require_approval()).build().unwrap()
}

#[tokio::test]
async fn an_approval_reaches_the_top_from_the_greatest_depth_and_resumes_from_json() {
    let refunds = Counter::default();
    let mut agent = guarded(
        "level16",
        &refunds,
        &script().call("refund", json!({"order": 7})).say("Refunded."),
    );
    for level in (0..16).rev() {
        let model = script()
            .call(&format!("level{}", level + 1), task())
            .say(format!("Level {level} is done."));
        agent = assistant(&format!("level{level}"), &model)
            .delegate(agent)
            .budget(Budget::default().depth(16))
            .build()
            .unwrap();
    }
    let paused = agent.run(local(), "Refund 7.").await.unwrap();
    let [pending] = paused.pending() else { panic!("{paused:?}") };
    assert_eq!(pending.agent, "level16");
    assert_eq!(
        pending.need,
        Need::Approval { tool: "refund".into(), arguments: json!({"order": 7}) }
    );
    assert_eq!(refunds.get(), 0);

    let saved = reloaded(&paused.history);
    assert_eq!(saved.pending(), paused.pending());
    let done = agent.resume(local(), [pending.approve()]).history(saved).await.unwrap();
    assert_eq!((&*done.text(), refunds.get()), ("Level 0 is done.", 1));
    assert_eq!(results(&done.history), ["Level 1 is done."]);
    assert!(done.history.pending().is_empty());
}

#[tokio::test]
async fn a_call_that_finished_beside_a_pause_does_not_run_again() {
    let (emails, refunds) = (Counter::default(), Counter::default());
    let model = script()
        .calls([("email", json!({})), ("refund", json!({})), ("email", json!({}))])
        .say("Done.");
    let agent = assistant("a", &model)
        .tool(emails.tool("email"))
        .tool(refunds.tool("refund").require_approval())
        .build()
        .unwrap();
    let paused = agent.run(local(), "Go.").await.unwrap();
    let done = agent
        .resume(local(), [paused.pending()[0].approve()])
        .history(reloaded(&paused.history))
        .await
        .unwrap();
    assert_eq!((emails.get(), refunds.get()), (2, 1));
    assert_eq!(results(&done.history), ["email ran", "refund ran", "email ran"]);
}

#[tokio::test]
async fn two_pauses_with_the_same_call_id_each_get_their_own_decision_in_any_order() {
    let (left, right) = (Counter::default(), Counter::default());
    let models = [(); 2].map(|()| script().call("refund", json!({})).say("Over."));
    let agent =
        assistant("top", &script().calls([("left", task()), ("right", task())]).say("Both."))
            .delegate(guarded("left", &left, &models[0]))
            .delegate(guarded("right", &right, &models[1]))
            .build()
            .unwrap();
    let paused = agent.run(local(), "Go.").await.unwrap();
    let [first, second] = paused.pending() else { panic!("{paused:?}") };
    assert_ne!(first.id, second.id);

    let half = agent
        .resume(local(), [second.deny("too much")])
        .history(reloaded(&paused.history))
        .await
        .unwrap();
    assert_eq!(half.pending(), std::slice::from_ref(first));
    let done =
        agent.resume(local(), [first.approve()]).history(reloaded(&half.history)).await.unwrap();
    assert_eq!((&*done.text(), left.get(), right.get()), ("Both.", 1, 0));
    assert_eq!(results(&last_seen(&models[1])), ["Error: the user denied this call: too much"]);
}

#[tokio::test]
async fn a_wrong_resume_changes_nothing() {
    let refunds = Counter::default();
    let agent = guarded("a", &refunds, &script().call("refund", json!({})).say("Done."));
    let ana = || Caller::new("acme", "ana");
    let paused = agent.run(ana(), "Go.").await.unwrap();
    let pending = &paused.pending()[0];
    let other_agent = agent.copy_as("b").build().unwrap();
    let attempts = [
        (agent.resume(Caller::new("acme", "bo"), [pending.approve()]), true),
        (agent.resume(Identity::for_tenant("acme"), [pending.approve()]), true),
        (other_agent.resume(ana(), [pending.approve()]), true),
        (agent.resume(ana(), [pending.approve(), Decision::approve("unknown")]), true),
        (agent.resume(ana(), [pending.answer("yes")]), false),
        (agent.resume(ana(), [pending.deny(""), pending.approve()]), false),
        (agent.resume(ana(), []), false),
    ];
    for (attempt, is_conflict) in attempts {
        let failed = attempt.history(paused.history.clone()).await.unwrap_err();
        assert_eq!(failed.error.is_conflict(), is_conflict, "{failed}");
        assert_eq!(failed.history, paused.history);
    }
    assert_eq!(refunds.get(), 0);
}

#[tokio::test]
async fn a_message_never_settles_an_approval_and_enters_after_the_last_result() {
    let (refunds, model) = (Counter::default(), script().call("refund", json!({})).say("Done."));
    let agent = guarded("a", &refunds, &model);
    let paused = agent.run(local(), "Go.").await.unwrap();
    let id = paused.pending()[0].id.clone();
    let still = agent.run(local(), "approve").history(paused.history).await.unwrap();
    let [pending] = still.pending() else { panic!("{still:?}") };
    assert_eq!(
        (&pending.id, &pending.messages[..], refunds.get()),
        (&id, &["approve".into()][..], 0)
    );

    agent.resume(local(), [pending.approve()]).history(reloaded(&still.history)).await.unwrap();
    assert_eq!(texts(&last_seen(&model)[3..]), ["refund ran", "approve"]);
}

#[tokio::test]
async fn an_approval_covers_only_the_arguments_that_were_shown() {
    let (price, paid) = (Counter::default(), Counter::default());
    let counters = (price.clone(), paid.clone());
    let pay = tool("pay", "", move |_: Nothing, context: Context| {
        let (price, paid) = counters.clone();
        async move { context.approval("pay", &json!({"price": price.get()})).map(|()| paid.bump()) }
    });
    let agent = assistant("a", &script().call("pay", json!({}))).tool(pay).build().unwrap();
    let paused = agent.run(local(), "Go.").await.unwrap();
    price.bump();
    let again = agent
        .resume(local(), [paused.pending()[0].approve()])
        .history(paused.history)
        .await
        .unwrap();
    assert_eq!(
        (paid.get(), &*again.text()),
        (0, r#"a needs approval to call pay with {"price":1}"#)
    );
}

#[tokio::test]
async fn a_childs_question_goes_to_the_top_caller_whose_next_message_answers_it() {
    let child_model = script().call("ask_user", json!({"question": "Which size?"})).say("Ordered.");
    let child = assistant("child", &child_model).can_ask(true).build().unwrap();
    let agent = assistant("top", &script().call("child", task()).say("Done."))
        .delegate(child)
        .build()
        .unwrap();
    let paused = agent.run(local(), "Order shoes.").await.unwrap();
    assert_eq!(paused.text(), "Which size?");
    assert_eq!(
        agent.run(local(), "42").history(reloaded(&paused.history)).await.unwrap().text(),
        "Done."
    );
    assert_eq!(results(&last_seen(&child_model)), ["42"]);
}

#[tokio::test]
async fn a_parents_model_can_answer_a_question_but_never_an_approval() {
    let refunds = Counter::default();
    let child_model = script()
        .call("ask_user", json!({"question": "Which order?"}))
        .call("refund", json!({}))
        .say("Refunded.");
    let child =
        guarded("child", &refunds, &child_model).copy_as("child").can_ask(true).build().unwrap();
    let model = script().call("child", task()).say("Which order was it?");
    let agent = assistant("top", &model).delegate(child).answers_delegates(true).build().unwrap();

    let asked = agent.run(local(), "Refund it.").await.unwrap();
    let heard = &results(&asked.history)[0];
    assert!(heard.contains("Which order?"));
    let answer = |id: &str| json!({"question_id": id, "answer": "7"});
    let _ = model
        .call("child", answer("wrong"))
        .call("child", answer(heard.rsplit(' ').next().unwrap()))
        .say("Done.");
    let paused = agent.run(local(), "Number 7.").history(reloaded(&asked.history)).await.unwrap();
    assert!(results(&paused.history)[1].contains("no question"));
    assert!(!paused.pending()[0].is_question() && refunds.get() == 0);
    agent
        .resume(local(), [paused.pending()[0].approve()])
        .history(reloaded(&paused.history))
        .await
        .unwrap();
    assert_eq!(results(&last_seen(&child_model)), ["7", "refund ran"]);
}

#[tokio::test]
async fn a_pause_after_a_handoff_resumes_with_the_agent_that_took_over() {
    let refunds = Counter::default();
    let billing =
        guarded("billing", &refunds, &script().call("refund", json!({})).say("Refunded."));
    let agent = assistant("desk", &script().call("transfer_to_billing", json!({})))
        .handoff(billing)
        .build()
        .unwrap();
    let paused = agent.run(local(), "Refund.").await.unwrap();
    let done = agent
        .resume(local(), [paused.pending()[0].approve()])
        .history(reloaded(&paused.history))
        .await
        .unwrap();
    assert_eq!((&*done.text(), refunds.get()), ("Refunded.", 1));
}

#[tokio::test]
async fn a_new_task_is_not_taken_for_the_answer_to_an_open_question() {
    let child_model = script().call("ask_user", json!({"question": "Size?"})).say("Cancelled.");
    let child = assistant("child", &child_model).can_ask(true).build().unwrap();
    let model =
        script().call("child", task()).call("child", json!({"task": "Cancel 9."})).say("Done.");
    assistant("top", &model)
        .delegate(child)
        .answers_delegates(true)
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap();
    assert_eq!(last_seen(&child_model)[1..], [Message::user("Cancel 9.")]);
}

#[tokio::test]
async fn a_parents_model_answers_two_questions_one_after_the_other() {
    let child_model = script()
        .calls(["Size?", "Colour?"].map(|text| ("ask_user", json!({"question": text}))))
        .say("Ordered.");
    let child = assistant("child", &child_model).can_ask(true).build().unwrap();
    let model = script().call("child", task()).say("Done.");
    let agent = assistant("top", &model).delegate(child).answers_delegates(true).build().unwrap();
    let mut history = agent.run(local(), "Go.").await.unwrap().history;
    for answer in ["42", "Red"] {
        let heard = results(&history).pop().unwrap();
        let _ = model
            .clone()
            .call("child", json!({"question_id": heard.rsplit(' ').next(), "answer": answer}))
            .say("Done.");
        history = agent.run(local(), answer).history(history).await.unwrap().history;
    }
    assert_eq!(results(&last_seen(&child_model)), ["42", "Red"]);
}

#[tokio::test]
async fn an_answer_keeps_its_image() {
    let model = script().call("ask_user", json!({"question": "Photo?"})).say("Thanks.");
    let agent = assistant("a", &model).can_ask(true).build().unwrap();
    let photo = Content::from([Media::from_bytes("image/png", [1]).into()]);
    let paused = agent.run(local(), "It broke.").await.unwrap();
    let done =
        agent.run(local(), Message::user(photo.clone())).history(paused.history).await.unwrap();
    assert_eq!(done.history[2].content, photo);
}

#[tokio::test]
async fn any_arguments_and_answers_survive_saving() {
    let deep = format!("{}{}", "[".repeat(125), "]".repeat(125));
    let arguments = format!(r#"{{"sim": 89014103211118510720, "zero": -0, "deep": {deep}}}"#);
    let calls =
        [ToolCall::new("1", "child", task().to_string()), ToolCall::new("2", "refund", arguments)];
    let model =
        script().respond(ModelResponse::new(Message::assistant("").with_calls(calls))).say("Done.");
    let (refunds, child) =
        (Counter::default(), assistant("child", &script().say(deep)).build().unwrap());
    let agent = guarded("a", &refunds, &model).copy_as("a").delegate(child).build().unwrap();
    let paused = agent.run(local(), "Go.").await.unwrap();
    agent
        .resume(local(), [paused.pending()[0].approve()])
        .history(reloaded(&paused.history))
        .await
        .unwrap();
    assert_eq!(refunds.get(), 1);
}

#[tokio::test]
async fn a_message_pushed_on_a_paused_history_waits_with_it() {
    let counter = Counter::default();
    let model = script().calls([("refund", json!({})), ("email", json!({}))]).say("Done.");
    let agent =
        guarded("a", &counter, &model).copy_as("a").tool(counter.tool("email")).build().unwrap();
    let mut history = agent.run(local(), "Go.").await.unwrap().history;
    history.push(Message::system("An operator joined."));
    let done =
        agent.resume(local(), [history.pending()[0].approve()]).history(history).await.unwrap();
    assert_eq!(
        texts(&done.history[2..]),
        ["refund ran", "email ran", "An operator joined.", "Done."]
    );
}

#[tokio::test]
async fn a_tool_that_pauses_can_be_tested_alone() {
    let greet =
        tool("greet", "", |_: Nothing, context: Context| async move { context.ask("Name?") })
            .require_approval();
    let unsettled = greet.invoke(json!({}), &Context::new(local())).await.unwrap_err();
    assert!(unsettled.to_string().contains("needs approval"));
    assert_eq!(
        greet
            .invoke(json!({}), &Context::new(local()).approving().answering("Ana"))
            .await
            .unwrap()
            .text(),
        "Ana"
    );
}

#[tokio::test]
async fn continuing_from_a_store_without_naming_the_thread_says_so() {
    let agent = assistant("a", &script()).build().unwrap();
    for run in [agent.resume(local(), [Decision::approve("id")]), agent.retry(local())] {
        let failed = run.store(Store::default()).await.unwrap_err();
        assert!(failed.to_string().contains("`Caller::thread`"), "{failed}");
    }
}
