//! A command needs only the agents that it can reach.

use crate::folder::{Folder, MOCK};

#[tokio::test]
async fn a_faulty_file_stops_only_the_agents_that_reach_it() {
    let folder = Folder::new(MOCK);
    folder
        .agent("apart", "context: { hidden_senders: [tools] }")
        .agent("top", "delegates: middle")
        .agent("middle", "handoffs: tools");
    folder
        .agent("tools", "tools: [nothing]")
        .agent("model", "model: nothing")
        .file("garbled", "no front matter");

    let ran = folder.agents(&["run", "apart", "Hi"]).await;
    assert_eq!((ran.exits(0), &*ran.err), ("heard Hi\n", ""));
    let refused = folder.agents(&["run", "top", "Hi"]).await;
    refused.fails(1, "tools.md:2: error: tools: there is no tool `nothing`");
    assert!(!refused.err.contains("model.md"), "{refused:?}");
    folder.agents(&["run", "garbled", "Hi"]).await.fails(1, "front matter");
    folder.agents(&["run", "aprat", "Hi"]).await.fails(1, "did you mean `apart`?");
    assert_eq!(folder.agents(&["check", "--json"]).await.json(1).as_array().unwrap().len(), 3);
    let listed = folder.agents(&["list"]).await;
    listed.fails(0, "3 errors");
    assert_eq!(listed.out.lines().count(), 1);

    let project = folder.loader().load().unwrap();
    assert!(project.start("apart").await.is_ok() && project.start_all().await.is_err());
    assert!(project.start("top").await.unwrap_err().to_string().contains("no tool `nothing`"));
    folder.agent("human", "global: true\nmodel: nothing");
    folder.agents(&["run", "apart", "Hi"]).await.fails(1, "human.md:3");
}

#[tokio::test]
async fn an_agent_is_found_however_its_file_spells_its_key() {
    for keys in [
        "name: wanted",
        "name: 'wanted' # the key",
        "name:\n  wanted",
        "\"name\": \"w\\x61nted\"",
        "{ name: wanted }",
        "  name: wanted",
        "<<: { name: wanted }",
        "description: |\n  name: other\nname : wanted",
    ] {
        let folder = Folder::new(MOCK);
        folder.agent("file", keys).agent("a", "delegates: wanted");
        let project = folder.loader().only("a").load().unwrap();
        assert_eq!(project.list("").unwrap().len(), 2, "{keys}");
    }
    let folder = Folder::new(MOCK);
    folder.agent("a", "").agent("one", "name: a").agent("other", "name: a\n  b");
    folder.agents(&["run", "a", "Hi"]).await.fails(1, "has the key `a` too");
}
