//! Tasks: turns that have an id, take turns and are set aside while they wait.

use agent_core::tasks::{Submission, TaskOwner, TaskState};
use agent_core::testing::ScriptedModel;
use agent_core::*;
use serde_json::json;

use crate::support::*;

struct Desk {
    agent: Assistant,
    store: store::InMemoryThreads,
    threads: Threads,
    key: ThreadKey,
}

impl Desk {
    fn new(agent: AssistantBuilder) -> Self {
        let (agent, store) = (agent.can_ask(true).build().unwrap(), store::InMemoryThreads::new());
        let key = agent.thread_key(Identity::local(), "t").unwrap();
        Self { agent, threads: Threads::new(store.clone()), store, key }
    }

    async fn send(&self, task: &str, text: &str) -> Run {
        let owner = TaskOwner { agent: "desk".into(), caller: "shop".into(), end_user: None };
        let mut submission = Submission::new(task.into(), owner, text.into(), text.into());
        let known = self.threads.task(task).await.unwrap();
        submission.answers = known.and_then(|info| info.task.records.last().copied());
        Run::submit(self.agent.clone(), Caller::local().thread("t"), submission)
            .store(self.store.clone())
    }

    async fn state(&self, task: &str) -> Option<TaskState> {
        self.threads.task(task).await.unwrap().map(|info| info.task.state)
    }

    async fn id_of(&self, text: &str) -> u64 {
        let messages = self.threads.messages(&self.key, None, 99).await.unwrap();
        messages.iter().rfind(|stored| stored.message.text() == text).unwrap().id
    }
}

fn asking(model: ScriptedModel) -> ScriptedModel {
    model.call("ask_user", json!({"question": "Which colour?"}))
}

#[tokio::test]
async fn a_task_that_was_set_aside_goes_on_at_any_depth_and_repeats_nothing() {
    let (refunds, below) =
        (Counter::default(), asking(script().call("refund", json!({}))).say("Blue it is."));
    let clerk = assistant("clerk", &below).tool(refunds.tool("refund")).can_ask(true);
    let calls =
        [("refund", json!({})), ("clerk", json!({"task": "Order."})), ("refund", json!({}))];
    let model = script().calls(calls).say("At nine.").say("Plain.").say("Ordered.");
    let desk =
        assistant("desk", &model).tool(refunds.tool("refund")).delegate(clerk.build().unwrap());
    let desk = Desk::new(desk);

    assert_eq!(desk.send("a", "Order a shirt.").await.await.unwrap().text(), "Which colour?");
    assert_eq!(desk.send("b", "When do you open?").await.await.unwrap().text(), "At nine.");
    let plain = desk.agent.run(Caller::local().thread("t"), "No task.").store(desk.store.clone());
    assert_eq!(plain.await.unwrap().text(), "Plain.");
    assert_eq!(desk.state("a").await, Some(TaskState::Waiting));
    assert_eq!(desk.send("a", "Blue.").await.await.unwrap().text(), "Ordered.");

    assert_eq!((refunds.get(), desk.state("a").await), (3, Some(TaskState::Completed)));
    assert_eq!(below.requests()[2].messages.last().unwrap().text(), "Blue.");
    let seen = model.requests().pop().unwrap().messages;
    assert_valid(&seen);
    let [.., request, reply, result] = &seen[..] else { panic!() };
    assert_eq!([request.text(), result.text()], ["Order a shirt.", "Blue it is."]);
    assert!(matches!(&reply.tool_calls[..], [only] if only.name == "clerk"));
    let mut ids: Vec<_> = seen.iter().flat_map(|it| &it.tool_calls).map(|call| &call.id).collect();
    ids.sort_unstable();
    ids.dedup();
    assert_eq!(ids.len(), 4);
}

#[tokio::test]
async fn the_model_is_told_once_that_a_question_which_was_set_aside_is_cancelled() {
    for is_task in [true, false] {
        let model = asking(script()).say("One.").say("Two.").say("Three.");
        let desk = Desk::new(assistant("desk", &model));
        desk.send("a", "Order a shirt.").await.await.unwrap();
        desk.send("b", "First.").await.await.unwrap();
        desk.threads.cancel_task(&desk.threads.task("a").await.unwrap().unwrap()).await.unwrap();
        let plain =
            desk.agent.run(Caller::local().thread("t"), "Second.").store(desk.store.clone());
        if is_task { desk.send("c", "Second.").await } else { plain }.await.unwrap();
        desk.send("d", "Third.").await.await.unwrap();

        let seen = model.requests().pop().unwrap().messages;
        assert_valid(&seen);
        let texts = Vec::from_iter(seen.iter().map(|message| message.text()));
        let [.., notice, second, two, third] = &texts[..] else { panic!() };
        assert_eq!([second, two, third], ["Second.", "Two.", "Third."]);
        assert!(notice.contains("cancelled") && notice.contains("Which colour?"), "{notice}");
    }
}

#[tokio::test]
async fn enqueued_tasks_run_in_order_and_each_once() {
    let desk = Desk::new(assistant("desk", &script().say("One.").say("Two.")));
    let again = desk.send("a", "First.").await;
    desk.send("a", "First.").await.enqueue().await.unwrap();
    assert!(matches!(desk.send("b", "Second.").await.await.unwrap_err().error, Error::Busy));
    desk.send("b", "Second.").await.enqueue().await.unwrap();

    let [a, b] =
        [desk.threads.task("a").await, desk.threads.task("b").await].map(|it| it.unwrap().unwrap());
    let take_up = |info| {
        Run::take_up(desk.agent.clone(), Identity::new("x", "y"), info).store(desk.store.clone())
    };
    assert!(matches!(take_up(&b).await.unwrap_err().error, Error::Busy));
    assert_eq!(take_up(&a).await.unwrap().text(), "One.");
    assert!(matches!(take_up(&a).await.unwrap_err().error, Error::NotPending));
    assert_eq!(take_up(&b).await.unwrap().text(), "Two.");
    assert!(matches!(again.await.unwrap_err().error, Error::NotPending));
}

#[tokio::test]
async fn a_rewind_leaves_no_task_with_the_removed_text_and_a_fork_has_none() {
    let desk =
        Desk::new(assistant("desk", &asking(script().say("One.")).say("Three.").say("Four.")));
    for (task, text) in
        [("a", "First."), ("b", "Second."), ("c", "A confidence."), ("d", "Fourth.")]
    {
        desk.send(task, text).await.await.unwrap();
    }
    let fork = desk.threads.fork(&desk.key, None, "fork").await.unwrap();
    desk.threads.rewind(&fork, desk.id_of("A confidence.").await).await.unwrap();
    let b = desk.threads.task("b").await.unwrap().unwrap();
    assert_eq!((&b.key, b.task.state), (&desk.key, TaskState::Waiting));

    desk.threads.rewind(&desk.key, desk.id_of("A confidence.").await).await.unwrap();
    let states = [desk.state("a").await, desk.state("b").await, desk.state("d").await];
    assert_eq!(states, [Some(TaskState::Completed), Some(TaskState::Cancelled), None]);
    assert!(
        !json!(desk.threads.export(&desk.key).await.unwrap()).to_string().contains("confidence")
    );
}

#[tokio::test]
async fn eviction_takes_only_the_callers_own_oldest_finished_conversations() {
    let store = store::InMemoryThreads::new();
    let model = (0..11).fold(asking(script()), |model, _| model.say("Yes."));
    let agent = assistant("desk", &model).can_ask(true).build().unwrap();
    let owner =
        |caller: &str| TaskOwner { agent: "desk".into(), caller: caller.into(), end_user: None };
    let send = async |caller: &str, name: &str| {
        let submission =
            Submission::new(name.into(), owner(caller), "m".into(), "x".repeat(2000).into());
        let run = Run::submit(agent.clone(), Caller::local().thread(name), submission);
        run.store(store.clone()).await.unwrap()
    };
    send("bob", "asking").await;
    send("ann", "ann").await;
    for number in 0..10 {
        send("bob", &number.to_string()).await;
    }
    let names = || store.keys().into_iter().map(|key| key.thread).collect::<Vec<_>>();
    let evict = |max_bytes, keep| {
        let evicted = std::iter::from_fn(|| store.evict(&owner("bob"), max_bytes, keep));
        evicted.map(|key| key.thread).collect::<Vec<_>>()
    };
    assert_eq!(evict(store.bytes_used(&owner("bob")) / 2, "1"), ["0", "2", "3", "4", "5", "6"]);
    assert_eq!(names(), ["1", "7", "8", "9", "ann", "asking"]);
    let threads = Threads::new(store.clone());
    assert_eq!(threads.task("0").await.unwrap(), None);

    assert!(threads.cancel_task(&threads.task("asking").await.unwrap().unwrap()).await.unwrap());
    evict(0, "");
    assert_eq!((names(), store.bytes_used(&owner("bob"))), (vec!["ann".to_owned()], 0));
}

#[tokio::test]
async fn a_task_that_could_not_read_its_store_is_left_to_be_continued() {
    let is_away = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let prompt = move |_: Context| {
        let is_away = is_away.swap(false, std::sync::atomic::Ordering::SeqCst);
        let error: BoxError = Box::new(Error::Store("it is restarting".into()));
        async move { if is_away { Err(error) } else { Ok(String::new()) } }
    };
    let desk = Desk::new(assistant("desk", &script().say("One.")).prompt_with(prompt));
    desk.send("a", "First.").await.await.unwrap_err();
    let info = desk.threads.task("a").await.unwrap().unwrap();
    let again =
        Run::take_up(desk.agent.clone(), Identity::local(), &info).store(desk.store.clone());
    assert_eq!(again.await.unwrap().text(), "One.");
}

#[tokio::test(start_paused = true)]
async fn a_suspended_task_is_left_to_its_server_and_hides_no_other_turn() {
    let nap = |model: ScriptedModel| model.call("sleep", json!({"secs": 99}));
    let desk = Desk::new(assistant("desk", &nap(nap(script()))).tool(sleeper()));
    let plain = desk.agent.run(Caller::local().thread("plain"), "Go.").store(desk.store.clone());
    for run in [plain, desk.send("task", "Go.").await] {
        let deploy = CancellationToken::new();
        let running = tokio::spawn(run.suspend_on(&deploy).into_future());
        tokio::time::sleep(ms(100)).await;
        deploy.cancel();
        assert!(matches!(running.await.unwrap().unwrap_err().error, Error::Suspended));
    }
    for limit in [1, 9] {
        let found = desk.threads.interrupted(None, limit).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| &*it.key.thread)), ["plain"]);
    }
}

#[tokio::test]
async fn a_conversation_holds_a_thousand_unfinished_tasks_and_rejects_the_next() {
    let desk = Desk::new(assistant("desk", &script().say("Done.")));
    for task in 0..=1_000 {
        desk.send(&task.to_string(), "Hello.").await.enqueue().await.unwrap();
    }
    assert_eq!(desk.state("999").await, Some(TaskState::Submitted));
    assert_eq!(desk.state("1000").await, Some(TaskState::Rejected));

    let first = desk.threads.task("0").await.unwrap().unwrap();
    Run::take_up(desk.agent.clone(), Identity::local(), &first)
        .store(desk.store.clone())
        .await
        .unwrap();
    desk.send("later", "Hello.").await.enqueue().await.unwrap();
    assert_eq!(desk.state("later").await, Some(TaskState::Submitted));
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_conversation_is_erased_says_so() {
    let model = script().call("sleep", json!({"secs": 99}));
    let desk = Desk::new(assistant("desk", &model).tool(sleeper()));
    let running = tokio::spawn(desk.send("a", "Go.").await.into_future());
    tokio::time::sleep(ms(100)).await;
    desk.threads.delete(&desk.key).await.unwrap();
    let error = running.await.unwrap().unwrap_err().error;
    assert!(error.is_erased() && !error.is_taken_over() && !error.is_conflict(), "{error}");
}
