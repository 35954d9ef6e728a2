//! A server whose store goes away.

use std::sync::atomic::AtomicBool;

use agent_a2a::protocol::{TaskQuery, TaskState};
use agent_core::store::{InMemoryThreads, ThreadError};

use super::*;
use crate::faulty_store::{Faulty, Moment};
use crate::support::{assert_says, eventually};

const LEASE: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Outage {
    begins_at: Mutex<Option<Moment>>,
    is_on: AtomicBool,
}

impl Outage {
    async fn server(self: &Arc<Self>) -> RemoteAgent {
        let outage = Arc::clone(self);
        let store = Faulty(InMemoryThreads::new(), move |moment| {
            let begins = outage.begins_at.lock().unwrap().take_if(|it| *it == moment).is_some();
            let is_on = outage.is_on.fetch_or(begins, Ordering::SeqCst) || begins;
            if is_on { Err(ThreadError::Unavailable("it is restarting".into())) } else { Ok(()) }
        });
        connect(limited(json!({"lease_secs": LEASE.as_secs_f64()})).store(store)).await
    }

    /// Begins at this moment, and lasts longer than a run waits.
    async fn pass(&self, moment: Moment) {
        *self.begins_at.lock().unwrap() = Some(moment);
        eventually(|| self.is_on.load(Ordering::SeqCst)).await;
        tokio::time::sleep(LEASE * 2).await;
        self.is_on.store(false, Ordering::SeqCst);
    }
}

#[tokio::test]
async fn a_message_that_was_stored_as_an_outage_began_gets_its_result() {
    let outage = Arc::<Outage>::default();
    let agent = outage.server().await;
    let ((), reply) = tokio::join!(biased; outage.pass(Moment::AfterRows), agent.send("hello"));
    assert_eq!(reply.unwrap().text(), "hello");
}

#[tokio::test]
async fn a_message_that_an_outage_kept_from_being_stored_may_be_sent_again() {
    for moment in [Moment::BeforeRows, Moment::Other] {
        let outage = Arc::<Outage>::default();
        let agent = outage.server().await;
        let run = agent.run(agent_core::Identity::local(), "hello");
        let ((), failed) = tokio::join!(biased; outage.pass(moment), run.into_future());
        let failed = failed.unwrap_err();
        assert_says(agent_core::error_chain(&failed), &["could not be stored"]);
        let again = agent.retry(agent_core::Identity::local()).history(failed.history);
        assert_eq!(again.await.unwrap().text(), "hello");
        assert_eq!(agent.list_tasks(&TaskQuery::default()).await.unwrap().total_size, 1);
    }
}

#[tokio::test]
async fn a_stream_outlasts_an_outage_that_interrupts_its_run() {
    let outage = Arc::<Outage>::default();
    let updates = outage.server().await.stream("nap").await.unwrap();
    let ((), reply) = tokio::join!(biased; outage.pass(Moment::Other), updates.finish());
    let reply = reply.unwrap();
    assert_eq!((reply.state(), &*reply.text()), (TaskState::Completed, "rested"));
}

#[tokio::test]
async fn a_repeat_gets_its_task_or_a_passing_error_whichever_read_fails() {
    let countdown = Arc::new(AtomicUsize::new(0));
    let left = Arc::clone(&countdown);
    let store = Faulty(InMemoryThreads::new(), move |_| {
        match left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)) {
            Ok(1) => Err(ThreadError::Unavailable("it is restarting".into())),
            _ => Ok(()),
        }
    });
    let (url, params) = (start(puppet().store(store).caller("shop", "shop")).await, message("hi"));
    let send = async || -> Value {
        let request = post(&url, "SendMessage", params.clone()).header("x-end-user", "ana");
        request.bearer_auth("shop").send().await.unwrap().json().await.unwrap()
    };
    let first = send().await;
    for failing in 1..8 {
        countdown.store(failing, Ordering::SeqCst);
        let again = send().await;
        assert!(again == first || again["error"]["code"] == -32603, "{failing}: {again}");
    }
}
