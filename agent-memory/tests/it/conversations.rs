//! Conversations and their memories, through runs.

use agent_core::store::{InMemoryThreads, ThreadStore};
use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, Subagent, Threads, error_chain};
use agent_memory::{Memories, MemorySettings, Scope, Selection, conformance};

use crate::support::{Watched, ana, found};

fn shop(memories: &Memories, store_to: Scope) -> Assistant {
    let mut settings = MemorySettings::default();
    settings.store_to = store_to;
    let model = ScriptedModel::new().say("Noted.").say("Noted too.");
    let shop = Assistant::builder("shop").prompt("Help.").model(model);
    shop.memory(memories.for_agent(settings).unwrap()).build().unwrap()
}

fn caller() -> Caller {
    Caller::from(ana().identity).thread(ana().thread)
}

async fn rewind_and_delete(
    store: impl ThreadStore + Clone,
    threads: Threads,
    memories: &Memories,
    scope: Scope,
) {
    let shop = shop(memories, scope);
    for text in ["I drink tea.", "I drink coffee."] {
        shop.run(caller(), text).store(store.clone()).await.unwrap();
    }
    assert_eq!(found(memories, "coffee").await[0], "I drink coffee.");
    let log = threads.export(&ana()).await.unwrap();
    let is_second = |record: &&_| serde_json::to_string(record).unwrap().contains("coffee");
    threads.rewind(&ana(), log.iter().find(is_second).unwrap().seq).await.unwrap();
    assert_eq!(found(memories, "drink coffee").await.first().unwrap(), "I drink tea.");
    assert_eq!(memories.export(&Selection::thread(&ana())).await.unwrap().memories.len(), 2);
    assert!(threads.delete(&ana()).await.unwrap());
    assert!(found(memories, "drink noted").await.is_empty());
}

#[tokio::test]
async fn memories_in_the_same_store_go_with_their_messages() {
    for scope in Scope::ALL {
        let memories = Memories::in_memory();
        rewind_and_delete(memories.clone(), Threads::new(memories.clone()), &memories, scope).await;
    }
}

#[tokio::test]
async fn so_do_memories_that_are_kept_elsewhere() {
    let (store, memories) = (InMemoryThreads::new(), Memories::in_memory());
    let memory = memories.for_agent(MemorySettings::default()).unwrap();
    let threads = Threads::new(store.clone()).memory(memory);
    rewind_and_delete(store, threads, &memories, Scope::Agent).await;
}

#[tokio::test]
async fn a_store_without_conversations_conforms_and_takes_no_run() {
    let store = Watched { has_no_conversations: true, ..Watched::default() };
    conformance::check(store.clone()).await.unwrap();
    let memories = Memories::new(store);
    let run = shop(&memories, Scope::Thread).run(caller(), "Hello.").store(memories);
    let message = error_chain(&run.await.unwrap_err());
    assert!(message.contains("keeps no conversations"), "{message}");
}
