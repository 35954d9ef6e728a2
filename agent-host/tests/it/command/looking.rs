//! `init`, `check`, `list`, `graph` and `schema`.

use serde_json::json;

use crate::folder::{Folder, MOCK};

#[tokio::test]
async fn init_writes_a_project_that_runs_offline_and_says_that_it_is_a_mock() {
    let folder = Folder::empty();
    folder.agents(&["list"]).await.fails(1, "agents init");
    let written = folder.agents(&["init"]).await;
    assert!(written.code == 0 && written.err.contains("mock"), "{written:?}");
    assert_eq!(folder.agents(&["check"]).await.exits(0), "");
    for (text, words) in [
        ("Where is my order?", "2027-01-05"),
        ("Can I return it?", "30 days"),
        ("Hello", "real model"),
    ] {
        let ended = folder.agents(&["run", "support", text]).await;
        assert!(
            ended.exits(0).starts_with("(mock model)") && ended.out.contains(words),
            "{ended:?}"
        );
    }
    folder.agents(&["run", "support", "Cancel it"]).await.exits(3);

    folder.write("agents.toml", "# mine").agents(&["init"]).await.fails(1, "nothing was written");
    assert_eq!(std::fs::read_to_string(folder.project().join("agents.toml")).unwrap(), "# mine");
}

#[tokio::test]
async fn check_fails_on_errors_and_not_on_warnings() {
    let folder = Folder::new(MOCK);
    folder
        .agent("a", "color: red")
        .agents(&["check"])
        .await
        .prints(".agents/agents/a.md:2: warning: `color`");
    folder.agent("b", "\"tool\\e\": []");
    assert!(
        folder
            .agents(&["check"])
            .await
            .exits(1)
            .contains("b.md:2: error: `tool\\u001b` is not a key: did you mean `tools`?")
    );
    let found = folder.agents(&["check", "--json"]).await.json(1);
    assert_eq!((&found[1]["line"], &found[1]["severity"]), (&json!(2), &json!("error")));
    folder.agents(&["run", "b", "Hi"]).await.fails(1, "b.md:2: error");
}

#[tokio::test]
async fn list_graph_and_schema_describe_the_project() {
    let folder = Folder::new(MOCK);
    folder.agent("a", "description: Takes orders.\ndelegates: b").agent("b", "parent: a");
    let listed =
        folder.agents(&["list", "ORDERS", "--json", "--project", "../project"]).await.json(0);
    assert_eq!(listed, json!([{"name": "a", "state": "local", "description": "Takes orders."}]));
    assert_eq!(folder.agents(&["list"]).await.exits(0), "a  local     Takes orders.\nb  local\n");
    folder.agents(&["graph"]).await.prints("a0 -->|delegates| a1");
    assert_eq!(folder.agents(&["schema"]).await.json(0), agent_host::agent_schema());
    assert!(!folder.home().exists());
}
