//! The search, summary and recall tools.

use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Caller, Context, Memory, Message, ToolExt, ToolResult};
use agent_memory::{AgentMemory, Memories, MemorySettings, NewMemory, Scope, Selection};
use serde_json::{Value, json};

use crate::support::{ana, holding, key};

async fn invoke(
    memory: &AgentMemory,
    (user, thread): (&str, &str),
    verb: &str,
    arguments: Value,
) -> ToolResult<String> {
    let agent =
        Assistant::builder("shop").model(ScriptedModel::new()).prompt("Help.").build().unwrap();
    let context = Context::for_agent(agent, Caller::new("acme", user).thread(thread)).unwrap();
    let tools = memory.tools();
    let tool = tools
        .iter()
        .find(|tool| tool.definition().name == format!("{verb}_conversation_memory"))
        .unwrap();
    let output = tool.invoke(arguments, &context).await?;
    assert!(output.protected && tool.idempotent());
    Ok(output.text().into_owned())
}

async fn ask(memory: &AgentMemory, verb: &str, arguments: Value) -> String {
    invoke(memory, ("ana", "one"), verb, arguments).await.unwrap()
}

fn field(answer: &str, name: &str) -> Vec<String> {
    let memories = answer.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    memories.map(|memory| memory[name].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn tools_reach_only_the_runs_identity_and_search_scopes() {
    let memories = Memories::in_memory();
    for scope in Scope::ALL {
        memories
            .set_fact(&ana(), scope, &scope.to_string(), &format!("secret of {scope}"), None)
            .await
            .unwrap();
    }
    let memory = memories.for_agent(MemorySettings::default().search([Scope::Agent])).unwrap();
    let calls = [
        ("search", json!({"query": "secret"})),
        ("summarize", json!({})),
        ("summarize", json!({"topic": "secret"})),
        ("recall", json!({"id": "agent"})),
    ];
    for (verb, arguments) in calls {
        assert_eq!(
            field(&ask(&memory, verb, arguments.clone()).await, "text"),
            ["secret of agent"]
        );
        assert!(
            !invoke(&memory, ("bob", "one"), verb, arguments).await.unwrap().contains("secret")
        );
    }
    for arguments in [json!({"id": "thread"}), json!({"id": "tenant", "scope": "tenant"})] {
        assert!(ask(&memory, "recall", arguments).await.starts_with("No memory has that id"));
    }
    invoke(&memory, ("bob", "one"), "search", json!({"query": "secret", "user": "ana"}))
        .await
        .unwrap_err();
}

#[tokio::test]
async fn compressed_text_comes_back_whole_whatever_the_other_settings() {
    let memories = Memories::in_memory();
    let memory = memories
        .for_agent(MemorySettings::default().store(false).inject(false).search([]))
        .unwrap();
    let text = format!(
        "{}the code is walrus-42\n{}",
        "línea de código\n".repeat(700),
        "the code ran\n".repeat(700)
    );
    let message = Message::tool_result("call", &*text);
    let hint = memory.archive(&ana(), &message).await.unwrap().unwrap();
    assert_eq!(memory.archive(&ana(), &message).await.unwrap().unwrap(), hint);
    assert!(hint.contains("search_conversation_memory"));
    let id = hint.split('"').nth(1).unwrap();

    let found = ask(&memory, "search", json!({"query": "walrus code"})).await;
    assert!(found.contains("walrus-42") && found.contains(id) && found.len() < 2_000);
    assert_eq!(field(&found, "part"), ["excerpt from page 2 of 3"]);
    assert_eq!(field(&ask(&memory, "search", json!({"query": id})).await, "part"), ["page 1 of 3"]);
    let mut whole = String::new();
    for page in 1..=3 {
        whole += &field(&ask(&memory, "recall", json!({"id": id, "page": page})).await, "text")[0];
    }
    assert_eq!(whole, text);
    assert_eq!(
        ask(&memory, "recall", json!({"id": id, "page": 4})).await,
        "There is no such page: the last is 3."
    );

    let other_thread = invoke(&memory, ("ana", "two"), "recall", json!({"id": id})).await.unwrap();
    assert!(other_thread.starts_with("No memory"));
    assert_eq!(memories.erase(&Selection::thread(&ana())).await.unwrap().memories, 1);
}

#[tokio::test]
async fn nothing_is_archived_without_tools() {
    for settings in
        [MemorySettings::default().tools(false), MemorySettings::default().enabled(false)]
    {
        let memory = Memories::in_memory().for_agent(settings).unwrap();
        assert_eq!(
            memory
                .archive(&key("ana", "one"), &Message::tool_result("call", "long"))
                .await
                .unwrap(),
            None
        );
    }
}

#[tokio::test]
async fn a_summary_counts_memories_and_lists_the_latest_in_order() {
    let memories = holding((0..30).map(|number| NewMemory::new(number.to_string()))).await;
    let memory = memories.for_agent(MemorySettings::default().store_to(Scope::Agent)).unwrap();
    let summary = ask(&memory, "summarize", json!({})).await;
    assert!(summary.contains("30 memories in agent scope"));
    assert_eq!(
        field(&summary, "text"),
        (20..30).map(|number| number.to_string()).collect::<Vec<_>>()
    );
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn the_model_is_not_told_where_the_database_is() {
    let folder = tempfile::tempdir().unwrap();
    let memory = Memories::sqlite(folder.path()).for_agent(MemorySettings::default()).unwrap();
    let error =
        invoke(&memory, ("ana", "one"), "search", json!({"query": "tea"})).await.unwrap_err();
    assert_eq!(error.to_string(), "memory cannot be read just now");
}
