//! What release 0.1 stored opens whole. `fixtures/v1/README.md` says how its databases were made.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use agent_core::store::{Listing, ThreadError, ThreadStatus, ThreadStore};
use agent_core::testing::ScriptedModel;
use agent_core::{
    Assistant, AssistantBuilder, Caller, Subagent, ThreadKey, Threads, ToolExt, tool,
};
use agent_memory::store::{Namespace, Store};
use agent_memory::{Error, Memories, Scope, Selection, Timestamp, conformance};
use serde_json::{Value, json};

use crate::support::{key, lease};

/// A copy of a fixture.
pub(crate) trait Old {
    type Store: Store;
    /// What release 0.1 read from it.
    const CONTENT: &str;
    /// What its tables' names begin with.
    const PREFIX: &str;

    /// A store that has not touched it yet.
    fn store(&self) -> Self::Store;
    /// The path or URL.
    fn place(&self) -> String;
    async fn execute(&self, sql: &str);
    async fn number(&self, sql: &str) -> i64;
    async fn version(&self) -> i64;
    /// Whether some process has converted conversations, and has not yet committed them.
    async fn is_halfway(&self) -> bool;

    fn open(&self) -> Memories {
        Memories::new(self.store())
    }

    /// The fixture's lease ended at a time that may be to come, by this machine's clock.
    async fn end_lease_at(&self, end: Timestamp) {
        let (prefix, end) = (Self::PREFIX, end.as_microsecond());
        self.execute(&format!("UPDATE {prefix}entries SET at = {end} WHERE id = 'lease'")).await;
    }

    /// Gives every conversation to this many more users.
    async fn multiply(&self, users: usize);
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    id: u32,
}

fn assistant(key: &str, answer: &str) -> AssistantBuilder {
    Assistant::builder(key).prompt("Help.").model(ScriptedModel::new().say(answer))
}

fn caller(thread: &str) -> Caller {
    Caller::from(key("ana", thread).identity).thread(thread)
}

/// Every message is as release 0.1 read it. The call that was in flight may have gained a result.
pub(crate) async fn assert_has_threads(store: &impl ThreadStore, content: &str) {
    let content: Value = serde_json::from_str(content).unwrap();
    for thread in content["threads"].as_array().unwrap() {
        let key: ThreadKey = serde_json::from_value(thread["key"].clone()).unwrap();
        let mut messages = store.history(&key).await.unwrap().into_messages();
        messages.pop_if(|last| key.thread == "crashed" && last.is_error);
        assert_eq!(json!(messages), thread["messages"]);
    }
}

pub(crate) async fn everything_is_kept<O: Old>(old: &O) {
    let prefix = O::PREFIX;
    let last_activity = format!(
        "SELECT max(at) FROM {prefix}entries JOIN {prefix}namespaces AS n USING (namespace)
         WHERE kind = 'log' AND n.thread = '=paused'"
    );
    let last_activity = old.number(&last_activity).await;
    old.end_lease_at(Timestamp::now() + Duration::from_secs(600)).await;
    let memories = old.open();
    assert_has_threads(&memories, O::CONTENT).await;

    let export = memories.export(&Selection::user(&key("ana", "").identity)).await.unwrap();
    let content: Value = serde_json::from_str(O::CONTENT).unwrap();
    assert_eq!(json!(export.memories), content["memories"]);
    assert_eq!((export.format, export.conversations.len()), (2, 3));
    assert!(json!(export.conversations).to_string().contains("data:image/png;base64,YSBwaG90by"));
    let found = memories.search(&key("ana", "chat"), &Scope::ALL, "tea", 10).await.unwrap();
    assert_eq!(found.iter().filter(|hit| hit.id == "tea").count(), 3);
    let shared = Namespace::from_parts(["=acme", "", "tenant", "", ""].map(str::to_owned));
    assert_eq!(old.store().vectors(&shared, "model", 0, 9).await.unwrap()[0].values, [0.5, -1.0]);

    let ThreadKey { identity, root, .. } = key("ana", "");
    let listed = memories.list(&Listing::OfUser { identity, root, before: None, limit: 9 }).await;
    let listed = listed.unwrap();
    let states: Vec<_> = listed.iter().map(|info| (&*info.key.thread, info.status())).collect();
    let [running, paused, idle] = [ThreadStatus::Running, ThreadStatus::Paused, ThreadStatus::Idle];
    assert_eq!(states, [("crashed", running), ("paused", paused), ("chat", idle)]);
    assert_eq!((listed[1].updated.as_microsecond(), &*listed[1].agent), (last_activity, "shop"));
    let claim = memories.claim(&key("ana", "crashed"), &lease()).await;
    assert!(matches!(claim, Err(ThreadError::Conflict)));

    let logs = format!("SELECT count(*) FROM {prefix}entries");
    assert_eq!(old.number(&logs).await as usize, export.memories.len());
    conformance::check(old.store()).await.unwrap();
}

pub(crate) async fn conversations_go_on(old: &impl Old) {
    old.end_lease_at(Timestamp::UNIX_EPOCH).await;
    let (memories, calls) = (old.open(), Arc::new(AtomicUsize::new(0)));
    let counted = |name| {
        let calls = Arc::clone(&calls);
        tool(name, "", move |order: Order| {
            calls.fetch_add(1, SeqCst);
            async move { Ok(order.id) }
        })
    };
    let payments = assistant("payments", "Paid.").tool(counted("refund").require_approval());
    let billing = assistant("billing", "Done.").delegate(payments.build().unwrap());
    let shop = assistant("shop", "It is refunded.").delegate(billing.build().unwrap());
    let threads = Threads::new(memories.clone());
    let pending = threads.pending(&key("ana", "paused")).await.unwrap();
    let shop = shop.build().unwrap();
    let resumed = shop.resume(caller("paused"), [pending[0].approve()]).store(memories.clone());
    assert_eq!((&*resumed.await.unwrap().text(), calls.load(SeqCst)), ("It is refunded.", 1));

    // Neither the call that had finished nor the one in flight is made again.
    let crashed = threads.info(&key("ana", "crashed")).await.unwrap().unwrap();
    assert_eq!(crashed.status(), ThreadStatus::Interrupted);
    let shop = assistant("shop", "It may be on its way.").tools(["pack", "ship"].map(counted));
    let shop = shop.build().unwrap();
    let continued = shop.retry(caller("crashed")).store(memories.clone()).await.unwrap();
    assert_eq!((&*continued.text(), calls.load(SeqCst)), ("It may be on its way.", 1));

    let shop = assistant("shop", "You are welcome.").build().unwrap();
    shop.run(caller("chat"), "Thanks.").store(memories.clone()).await.unwrap();
    assert_eq!(memories.history(&key("ana", "chat")).await.unwrap().len(), 8);
}

pub(crate) async fn a_damaged_conversation_is_named_and_nothing_changes<O: Old>(old: &O) {
    let entries = format!("{}entries", O::PREFIX);
    let count = format!("SELECT count(*) FROM {entries}");
    let before = old.number(&count).await;
    old.execute(&format!("UPDATE {entries} SET text = 'x' WHERE version = 31")).await;
    let error = old.open().get(&key("ana", "chat"), Scope::Agent, "plan").await.unwrap_err();
    assert!(matches!(&error, Error::Upgrade { key, .. } if key.thread == "paused"), "{error:?}");
    assert_eq!((old.version().await, old.number(&count).await), (1, before));
}

/// Runs this test again in a process of its own, where [`upgrade_if_child`] takes over.
fn child(old: &impl Old) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    command.env("CHILD_DATABASE", old.place()).stdout(Stdio::null()).spawn().unwrap()
}

pub(crate) async fn upgrade_if_child(open: impl FnOnce(String) -> Memories) {
    if let Ok(place) = std::env::var("CHILD_DATABASE") {
        assert_eq!(open(place).history(&key("ana", "chat")).await.unwrap().len(), 6);
        std::process::exit(0);
    }
}

pub(crate) async fn a_killed_upgrade_is_done_once_by_two_that_race<O: Old>(old: &O) {
    const USERS: usize = 600;
    old.end_lease_at(Timestamp::UNIX_EPOCH).await;
    old.multiply(USERS).await;
    let count = format!("SELECT count(*) FROM {}entries", O::PREFIX);
    let before = old.number(&count).await;
    let mut killed = child(old);
    while !old.is_halfway().await {
        assert!(killed.try_wait().unwrap().is_none(), "it ended before it could be killed");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!((old.version().await, old.number(&count).await), (1, before));

    for mut racer in [child(old), child(old)] {
        assert!(racer.wait().unwrap().success());
    }
    let memories = old.open();
    assert_has_threads(&memories, O::CONTENT).await;
    let last_user = O::CONTENT.replace(r#""ana""#, &format!(r#""{USERS}""#));
    assert_has_threads(&memories, &last_user).await;
    let threads = old.number(&format!("SELECT count(*) FROM {}threads", O::PREFIX)).await;
    assert_eq!(threads as usize, 4 + 3 * USERS);
}
