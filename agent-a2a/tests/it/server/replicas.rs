//! Servers that share a store.

use agent_a2a::protocol::{ErrorCode, Message, Reply, Task, TaskQuery, TaskState};
use agent_core::middleware::Redact;
use agent_core::store::InMemoryThreads;
use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, CancellationToken, Threads};

use super::*;
use crate::faulty_store::{Faulty, Moment};
use crate::support::{assert_says, eventually};

const TOKEN: &str = "shop-token";

/// A server with a runtime of its own. Dropping it stops all its work where it stands, as a crash does.
pub(super) struct Replica {
    url: String,
    pub(super) client: RemoteAgent,
    kill: CancellationToken,
    terminate: CancellationToken,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Replica {
    pub(super) async fn start(server: Server, store: &InMemoryThreads) -> Self {
        let settings = json!({"lease_secs": 1, "shutdown_grace_secs": 0.1});
        Self::start_with(server, store, settings).await
    }

    pub(super) async fn start_with(
        server: Server,
        store: &InMemoryThreads,
        settings: Value,
    ) -> Self {
        let server = server.settings(serde_json::from_value(settings).unwrap());
        let server = server.caller("shop", TOKEN).store(store.clone());
        let (kill, terminate) = (CancellationToken::new(), CancellationToken::new());
        let (killed, terminated) = (kill.clone(), terminate.clone().cancelled_owned());
        let (on_listening, url) = tokio::sync::oneshot::channel();
        let thread = std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let listening = runtime.block_on(server.bind(0)).unwrap();
            on_listening.send(listening.url()).unwrap();
            runtime.block_on(killed.run_until_cancelled(listening.serve_until(terminated)));
        });
        let url = url.await.unwrap();
        let client = approved(RemoteAgent::builder("remote", &url).bearer(TOKEN)).await;
        Self { url, client, kill, terminate, thread: Some(thread) }
    }

    fn terminate(mut self) {
        self.terminate.cancel();
        self.thread.take().unwrap().join().unwrap();
    }

    pub(super) async fn begin(&self, message: impl Into<Message>) -> Task {
        self.client.submit(message).await.unwrap().task().unwrap().clone()
    }

    pub(super) async fn outcome(&self, task: &Task) -> Reply {
        self.client.subscribe(&task.id).await.unwrap().finish().await.unwrap()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill.cancel();
        self.thread.take().map(|thread| thread.join());
    }
}

async fn pair(server: impl Fn() -> Server) -> (Replica, Replica, InMemoryThreads) {
    let store = InMemoryThreads::new();
    (Replica::start(server(), &store).await, Replica::start(server(), &store).await, store)
}

pub(super) fn in_context(text: &str) -> Message {
    let mut message = Message::from(text);
    message.context_id = Some("order-17".into());
    message
}

async fn assert_reported_once(lines: &Arc<Mutex<Vec<String>>>, tasks: &[&Task]) {
    eventually(|| lines.lock().unwrap().len() >= tasks.len()).await;
    let lines = lines.lock().unwrap().concat();
    assert!(tasks.iter().all(|task| lines.matches(&task.id).count() == 1), "{lines}");
}

fn hanging(runs: &Arc<AtomicUsize>, ends_at: usize) -> Server {
    let runs = Arc::clone(runs);
    puppet().prepare(move |caller| caller.value(Hang { runs: Arc::clone(&runs), ends_at }))
}

#[tokio::test]
async fn any_replica_gets_lists_answers_and_follows_a_task_even_after_a_restart() {
    let (one, other, store) = pair(puppet).await;
    one.client.send(in_context("hello")).await.unwrap();
    let asked = other.client.send(in_context("ask")).await.unwrap();
    let id = &asked.task().unwrap().id;
    assert_eq!(one.client.get_task(id).await.unwrap().status, asked.task().unwrap().status);
    assert_eq!(one.client.list_tasks(&TaskQuery::default()).await.unwrap().total_size, 2);

    drop(other);
    let restarted = Replica::start(puppet(), &store).await;
    let subscription = post(&one.url, "SubscribeToTask", json!({"id": id})).bearer_auth(TOKEN);
    let subscription = subscription.send().await.unwrap();
    let answered = restarted.client.send(Message::from("blue").after(&asked)).await.unwrap();
    assert_eq!(answered.text(), "answer: blue");
    assert_says(
        json!(results(subscription).await),
        &["INPUT_REQUIRED", "answer: blue", "COMPLETED"],
    );
    let recalled = one.client.send(in_context("recall")).await.unwrap();
    assert_eq!(recalled.text(), "hello|hello|ask|answer: blue|recall");
}

#[tokio::test]
async fn tasks_of_one_context_take_turns_and_any_replica_cancels_them() {
    let lines = Arc::default();
    let (one, other, _) = pair(|| logged(puppet(), &lines)).await;
    let asked = one.client.send(in_context("ask")).await.unwrap();
    let running = one.begin(in_context("slow")).await;
    let first = other.begin(in_context("first")).await;
    let dropped = other.begin(in_context("dropped")).await;
    let answered = one.begin(Message::from("blue").after(&asked)).await;
    let last = other.begin(in_context("recall")).await;
    for task in [&first, &answered, &last] {
        assert_eq!(one.client.get_task(&task.id).await.unwrap().status.state, TaskState::Submitted);
    }
    let late = other.client.send(Message::from("red").after(&asked)).await;
    assert_eq!(late.unwrap_err().code(), Some(ErrorCode::UNSUPPORTED_OPERATION));

    for (replica, task) in [(&one, &dropped), (&other, &running)] {
        let cancelled = replica.client.cancel_task(&task.id).await.unwrap();
        assert_eq!(cancelled.status.state, TaskState::Canceled);
    }
    let all = "ask|Which colour?|slow|first|first|ask|answer: blue|recall";
    assert_eq!(one.outcome(&last).await.text(), all);
    assert_reported_once(&lines, &[&running, &first, &dropped, &answered, &last]).await;
}

#[tokio::test]
async fn a_waiting_task_lists_its_queue_only_when_that_has_moved() {
    let listings = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&listings);
    let store = Faulty(InMemoryThreads::new(), move |moment| {
        counter.fetch_add(usize::from(moment == Moment::BeforeQueue), Ordering::SeqCst);
        Ok(())
    });
    let agent = connect(puppet().store(store)).await;
    let mut tasks = Vec::new();
    for text in ["slow"].into_iter().chain(["quick"; 20]) {
        tasks.push(agent.submit(in_context(text)).await.unwrap().task().unwrap().id.clone());
    }
    // Long enough for each to poll twice.
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(listings.load(Ordering::SeqCst), 20);

    let last = agent.subscribe(&tasks[20]).await.unwrap();
    agent.cancel_task(&tasks[0]).await.unwrap();
    assert_eq!(last.finish().await.unwrap().text(), "quick");
}

#[tokio::test]
async fn the_running_and_the_submitted_tasks_of_a_dead_replica_are_continued() {
    let runs = Arc::default();
    let store = InMemoryThreads::new();
    let dying = Replica::start(hanging(&runs, 2), &store).await;
    let hung = dying.begin(in_context("hang")).await;
    let behind = dying.begin(in_context("id")).await;
    drop(dying);

    let other = Replica::start(hanging(&runs, 2), &store).await;
    assert_eq!(other.outcome(&hung).await.text(), "begun, ended");
    assert_eq!(other.outcome(&behind).await.text(), behind.history[0].message_id);
    assert_eq!(runs.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn a_task_is_taken_over_three_times_and_a_shutdown_does_not_count() {
    let (runs, store) = (Arc::<AtomicUsize>::default(), InMemoryThreads::new());
    let lines = Arc::default();
    let start = async || Replica::start(logged(hanging(&runs, usize::MAX), &lines), &store).await;
    let stopping = start().await;
    let task = stopping.begin("hang").await;
    stopping.terminate();
    for run in 2..=5 {
        let _dying = start().await;
        eventually(|| runs.load(Ordering::SeqCst) == run).await;
    }
    let last = start().await;
    let ended = last.outcome(&task).await;
    assert_reported_once(&lines, &[&task]).await;
    assert_eq!((ended.state(), &*ended.text()), (TaskState::Failed, "It was interrupted 4 times."));
    assert_eq!(runs.load(Ordering::SeqCst), 5);
}

#[tokio::test]
async fn a_task_of_a_dead_replica_can_be_cancelled() {
    let (runs, lines) = Default::default();
    let (dying, other, _) = pair(|| logged(hanging(&runs, usize::MAX), &lines)).await;
    let task = dying.begin("hang").await;
    drop(dying);
    // The request is given up long before the lease lapses, and its effect stands.
    let cancel = post(&other.url, "CancelTask", json!({"id": task.id})).bearer_auth(TOKEN);
    assert!(cancel.timeout(Duration::from_millis(300)).send().await.unwrap_err().is_timeout());
    assert_eq!(other.outcome(&task).await.state(), TaskState::Canceled);
    assert_reported_once(&lines, &[&task]).await;
    assert_eq!(runs.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_named_callers_message_has_one_task_however_often_it_is_sent() {
    let model = ScriptedModel::new().call("ask_user", json!({"question": "Size?"}));
    let model = model.call("ask_user", json!({"question": "Colour?"}));
    let desk = Assistant::builder("desk").prompt("Help.").model(model.clone()).can_ask(true);
    let desk = desk.build().unwrap();
    let (one, other, _) = pair(|| Server::new(desk.clone())).await;
    let thrice = async |message: &Message| {
        let (a, b) =
            tokio::join!(one.client.send(message.clone()), other.client.send(message.clone()));
        let replies = [a.unwrap(), b.unwrap(), Reply::Task(one.begin(message.clone()).await)];
        assert!(replies.iter().all(|it| it.task().unwrap().id == replies[0].task().unwrap().id));
        replies.into_iter().next_back().unwrap()
    };
    let mut request = Message::from("A shirt.");
    let asked = thrice(&request).await;
    assert_eq!(asked.text(), "Size?");
    let answer = Message::from("Large.").after(&asked);
    one.client.send(answer.clone()).await.unwrap();
    assert_eq!(other.begin(answer.clone()).await.status.text(), "Colour?");
    let mut reused = answer;
    reused.parts = vec![Part::text("Blue.")];
    assert_says(one.client.send(reused).await.unwrap_err(), &["messageId"]);
    request.parts = vec![Part::text("Other words under the same id.")];
    assert_says(other.client.send(request).await.unwrap_err(), &["-32602", "messageId"]);
    assert_eq!(model.requests().len(), 2);
    assert_eq!(one.client.list_tasks(&TaskQuery::default()).await.unwrap().total_size, 1);
}

#[tokio::test]
async fn a_deleted_conversation_takes_its_tasks_with_it() {
    let (one, _, store) = pair(puppet).await;
    let done = one.client.send(in_context("a confidence")).await.unwrap();
    let waiting = one.client.send(in_context("ask")).await.unwrap();
    let running = one.client.stream(in_context("slow")).await.unwrap();
    assert!(Threads::new(store.clone()).delete(&store.keys()[0]).await.unwrap());

    for reply in [done, waiting] {
        let error = one.client.get_task(&reply.task().unwrap().id).await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::TASK_NOT_FOUND));
    }
    assert_eq!(running.finish().await.unwrap_err().code(), Some(ErrorCode::TASK_NOT_FOUND));
    assert_eq!(one.client.list_tasks(&TaskQuery::default()).await.unwrap().total_size, 0);
    assert_eq!(one.client.send(in_context("recall")).await.unwrap().text(), "recall");
}

#[tokio::test]
async fn a_conversation_expires_only_where_an_age_is_set() {
    let (kept, expiring) = (InMemoryThreads::new(), InMemoryThreads::new());
    connect(puppet().store(kept.clone())).await.send("hello").await.unwrap();
    let agent = connect(limited(json!({"expire_after_secs": 0.2})).store(expiring.clone())).await;
    let running = agent.submit("slow").await.unwrap();
    agent.submit("hello").await.unwrap();
    eventually(|| expiring.keys().len() == 1).await;
    assert_eq!(
        agent.get_task(&running.task().unwrap().id).await.unwrap().status.state,
        TaskState::Working
    );
    assert_eq!(kept.keys().len(), 1);
}

#[tokio::test]
async fn a_message_that_comes_while_its_conversation_expires_begins_a_new_one() {
    let (store, has_begun) = (InMemoryThreads::new(), CancellationToken::new());
    let (threads, on_beginning) = (Threads::new(store.clone()), has_begun.clone());
    let server = limited(json!({"expire_after_secs": 0.5})).store(store).expire_with(move |key| {
        let threads = threads.clone();
        on_beginning.cancel();
        async move {
            tokio::time::sleep(Duration::from_millis(200)).await;
            Ok(threads.delete(&key).await.map(drop)?)
        }
    });
    let agent = connect(server).await;
    agent.send(in_context("hello")).await.unwrap();
    has_begun.cancelled().await;
    assert_eq!(agent.send(in_context("recall")).await.unwrap().text(), "recall");
}

#[tokio::test]
async fn a_task_keeps_its_message_whole_unless_middleware_changes_it() {
    const CARD: &str = "4111 1111 1111 1111";
    let mut profile = Profile::new("puppet", "");
    profile.middleware.push(Arc::new(Redact::new(["4111[ 1]+"]).unwrap()));
    let store = InMemoryThreads::new();
    let agent = connect(Server::new(Puppet(profile)).store(store.clone())).await;
    let kept = async |text: &str| {
        let mut message = Message::new([
            Part::text("id"),
            Part::data(json!({"n": 1})),
            Part::bytes([0, 255], "image/png").named("a.png"),
            Part::bytes(text, "text/csv"),
        ]);
        message.metadata.insert("note".into(), text.into());
        let reply = agent.send(message.clone()).await.unwrap();
        (message, agent.get_task(&reply.task().unwrap().id).await.unwrap().history.remove(0))
    };
    let (sent, stored) = kept("a,b").await;
    assert_eq!((sent.parts, sent.metadata), (stored.parts, stored.metadata));

    let (_, stored) = kept(CARD).await;
    assert!(matches!(stored.parts[..], [_, _]) && stored.text().starts_with("id"));
    let threads = Threads::new(store.clone());
    for key in store.keys() {
        let records = json!(threads.export(&key).await.unwrap()).to_string();
        assert!(!records.contains(CARD) && !records.contains("NDExMSAx"), "{records}");
    }
}

#[tokio::test]
async fn many_tasks_on_a_long_conversation_each_hold_only_their_window() {
    struct Windowed(Profile, Arc<Mutex<Vec<usize>>>, AtomicUsize);
    #[async_trait]
    impl Subagent for Windowed {
        fn profile(&self) -> &Profile {
            &self.0
        }

        async fn respond(&self, turn: &mut Turn<'_>) -> Result<agent_core::Reply, BoxError> {
            assert_eq!(self.2.fetch_add(1, Ordering::SeqCst), 0, "two tasks run at once");
            self.1.lock().unwrap().push(turn.history().len());
            if turn.history().len() == 1 {
                (0..2000).for_each(|_| turn.push(agent_core::Message::user("earlier")));
            }
            tokio::task::yield_now().await;
            self.2.fetch_sub(1, Ordering::SeqCst);
            Ok(turn.history().position(turn.position()).to_string().into())
        }
    }
    let (mut profile, loaded) = (Profile::new("windowed", ""), Arc::<Mutex<Vec<_>>>::default());
    profile.reads_whole_history = false;
    let agent = connect(Server::new(Windowed(profile, Arc::clone(&loaded), 0.into()))).await;
    agent.send(in_context("fill")).await.unwrap();
    let replies =
        futures_util::future::join_all((0..30).map(|_| agent.send(in_context("go")))).await;
    let mut positions: Vec<usize> =
        replies.into_iter().map(|it| it.unwrap().text().parse().unwrap()).collect();
    positions.sort_unstable();
    assert_eq!(positions, Vec::from_iter((2002..2062).step_by(2)));
    assert!(loaded.lock().unwrap().iter().all(|messages| *messages < 100), "{loaded:?}");
}

#[tokio::test]
async fn a_callers_line_does_not_block_the_takeover_that_it_waits_for() {
    let (runs, store) = (Arc::default(), InMemoryThreads::new());
    let dying = Replica::start(hanging(&runs, 2), &store).await;
    let other =
        Replica::start_with(hanging(&runs, 2), &store, json!({"max_running_tasks": 1})).await;
    dying.begin(in_context("hang")).await;
    drop(dying);
    assert_eq!(other.client.send(in_context("next")).await.unwrap().text(), "next");
    assert_eq!(runs.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn another_tenants_server_neither_continues_nor_expires_a_task() {
    let (runs, store) = (Arc::<AtomicUsize>::default(), InMemoryThreads::new());
    let stopping = Replica::start(hanging(&runs, 2), &store).await;
    stopping.begin("hang").await;
    stopping.terminate();
    let settings = json!({"tenant": "globex", "expire_after_secs": 0.1});
    let other = Replica::start_with(hanging(&runs, 2), &store, settings).await;
    other.client.send("hello").await.unwrap();
    eventually(|| store.keys().iter().all(|key| key.identity.tenant() != Some("globex"))).await;
    assert_eq!((runs.load(Ordering::SeqCst), store.keys().len()), (1, 1));
}

#[tokio::test]
async fn chunks_of_work_that_had_finished_outlast_a_takeover() {
    let (runs, store) = (Arc::<AtomicUsize>::default(), InMemoryThreads::new());
    let stopping = Replica::start(hanging(&runs, 2), &store).await;
    let task = stopping.begin("hang once").await;
    eventually(|| runs.load(Ordering::SeqCst) == 1).await;
    stopping.terminate();
    let other = Replica::start(hanging(&runs, 2), &store).await;
    assert_eq!(other.outcome(&task).await.text(), "begun, ended");
}

#[tokio::test]
async fn a_message_that_was_redacted_is_known_when_it_comes_again() {
    let mut profile = Profile::new("puppet", "");
    profile.middleware.push(Arc::new(Redact::new(["4111[ 1]+"]).unwrap()));
    let replica = Replica::start(Server::new(Puppet(profile)), &InMemoryThreads::new()).await;
    let asked = replica.client.send("ask").await.unwrap();
    let answer = Message::from("4111 1111").after(&asked);
    replica.client.send(answer.clone()).await.unwrap();
    assert_eq!(replica.begin(answer).await.status.state, TaskState::Completed);

    let mut request = in_context("4111 1111");
    let first = replica.client.send(request.clone()).await.unwrap();
    assert_eq!(replica.begin(request.clone()).await.id, first.task().unwrap().id);

    // With no context or end user, the id alone could be another visitor's.
    request.context_id = None;
    request.parts = vec![Part::text("slow 4111 1111")];
    replica.begin(request.clone()).await;
    request.parts = vec![Part::text("Who was here before me?")];
    assert_says(replica.client.submit(request).await.unwrap_err(), &["-32602", "messageId"]);
}

#[tokio::test]
async fn a_repeat_gets_its_task_when_its_caller_is_at_the_limit() {
    let settings = json!({"max_running_tasks": 1});
    let replica = Replica::start_with(puppet(), &InMemoryThreads::new(), settings).await;
    let request = Message::from("slow");
    assert_eq!(replica.begin(request.clone()).await.id, replica.begin(request).await.id);
}

#[tokio::test]
async fn without_a_credential_every_answer_may_have_the_same_id() {
    let agent = connect(puppet()).await;
    let numbered = |mut message: Message| {
        message.message_id = "1".into();
        message
    };
    let asked = agent.send(numbered(in_context("ask-twice"))).await.unwrap();
    agent.send(numbered(Message::from("blue").after(&asked))).await.unwrap();
    agent.submit(in_context("nap")).await.unwrap();
    let done = agent.send(numbered(Message::from("large").after(&asked))).await.unwrap();
    assert_eq!(done.text(), "blue, large");
}

#[tokio::test]
async fn a_replica_that_stalls_past_its_lease_does_not_report_the_task_that_it_lost() {
    /// Blocks its replica's only thread, as a paused machine does, until it is told to go on.
    struct Stalling(Profile, Arc<std::sync::Barrier>);
    #[async_trait]
    impl Subagent for Stalling {
        fn profile(&self) -> &Profile {
            &self.0
        }

        async fn respond(&self, _: &mut Turn<'_>) -> Result<agent_core::Reply, BoxError> {
            tokio::time::sleep(Duration::from_millis(200)).await;
            self.1.wait();
            Ok("late".into())
        }
    }
    let (lines, store, go_on) =
        (Arc::default(), InMemoryThreads::new(), Arc::new(std::sync::Barrier::new(2)));
    let stalling = Server::new(Stalling(Profile::new("puppet", ""), Arc::clone(&go_on)));
    let stalling = Replica::start(logged(stalling, &lines), &store).await;
    let task = stalling.begin("hello").await;
    let other = Replica::start(logged(puppet(), &lines), &store).await;
    let ended = other.outcome(&task).await;
    go_on.wait();
    assert_eq!(ended.text(), "hello");
    stalling.terminate();
    assert_reported_once(&lines, &[&task]).await;
}

#[tokio::test]
async fn the_later_of_two_answers_is_told_what_the_task_needs_now() {
    let (store, gate) = (InMemoryThreads::new(), Arc::new(std::sync::Barrier::new(2)));
    let held = Arc::clone(&gate);
    // This one holds an answer, after it has read the question, until the other has had its own.
    let slow = puppet().prepare(move |caller| {
        held.wait();
        held.wait();
        caller
    });
    let (slow, quick) =
        (Replica::start(slow, &store).await, Replica::start(puppet(), &store).await);
    let asked = quick.client.send("ask-twice").await.unwrap();
    let answer = |text| Message::from(text).after(&asked);
    let pass = async || {
        let gate = Arc::clone(&gate);
        tokio::task::spawn_blocking(move || gate.wait()).await.unwrap();
    };
    let overtake = async {
        pass().await;
        let next = quick.client.send(answer("blue")).await;
        pass().await;
        next.unwrap().text()
    };
    let (late, next) = tokio::join!(slow.client.submit(answer("red")), overtake);
    assert_eq!(next, "Size?");
    assert_says(late.unwrap_err(), &["-32004", "now asks another"]);

    quick.client.send(answer("large")).await.unwrap();
    assert_says(quick.client.submit(answer("small")).await.unwrap_err(), &["Leave out `taskId`"]);
    let running = Reply::Task(quick.begin("slow").await);
    let early = quick.client.submit(Message::from("blue").after(&running)).await;
    assert_says(early.unwrap_err(), &["working", "Follow it"]);
}
