//! What the libraries can do is reachable from files.

use agent_core::testing::ScriptedModel;
use agent_core::{BudgetLimit, Caller, Error, Identity, Outcome, RunError, Subagent};
use agent_memory::Scope;
use serde_json::json;

use crate::folder::{Folder, MOCK, first_request, tool_names};

const HOOK: &str = "webhooks: [{ name: stock, url: https://shop.example/, mock_response_enabled: true, mock_response: { left: 3 } }]";

async fn run(
    folder: &Folder,
    model: &ScriptedModel,
    key: &str,
    text: &str,
) -> Result<Outcome, RunError> {
    let project = folder
        .loader()
        .model("default", model.clone())
        .load()
        .unwrap_or_else(|error| panic!("{error}"));
    project.start(key).await.unwrap().run(Caller::local().thread("t"), text).await
}

#[tokio::test]
async fn role_scope_instructions_and_temperature_reach_the_model() {
    let folder = Folder::new("");
    folder.file("a", "---\nrole: a clerk\nscope: bills\ninstructions: [First., Second.]\ntemperature: .5\ncan_ask: true\n---");
    let request = first_request(folder.loader(), "a").await;
    assert_eq!(
        request.messages[0].text(),
        "Role: a clerk\nScope: bills\n\nInstructions:\n1. First.\n2. Second."
    );
    assert_eq!((request.temperature, tool_names(&request)), (Some(0.5), vec!["ask_user"]));
}

#[tokio::test]
async fn only_inherit_takes_the_parents_model() {
    let folder = Folder::new(&format!(
        "{MOCK}[models.fast]\nprovider = \"mock\"\nrules = [{{ reply = \"fast\" }}]"
    ));
    folder
        .agent("top", "model: [absent, fast]")
        .agent("heir", "parent: top\nmodel: inherit")
        .agent("child", "parent: top");
    let project = folder.agent("orphan", "model: inherit").loader().load().unwrap();
    for (key, reply) in
        [("top", "fast"), ("heir", "fast"), ("child", "heard Hi"), ("orphan", "heard Hi")]
    {
        assert_eq!(
            project.start(key).await.unwrap().run(Identity::local(), "Hi").await.unwrap().text(),
            reply,
            "{key}"
        );
    }
}

#[tokio::test]
async fn delegates_handoffs_proxies_and_global_agents_are_wired() {
    let folder = Folder::new("");
    folder
        .agent("a", "delegates: [worker, shelf]\nhandoffs: billing")
        .agent("worker", "")
        .agent("billing", "");
    folder.agent("human", "global: true").agent("shelf", &format!("type: proxy\n{HOOK}"));
    let model = ScriptedModel::new()
        .call("worker", json!({"task": "Count."}))
        .say("Three.")
        .call("stock", json!({}));
    let model = model.call("transfer_to_human", json!({})).say("A person here.");
    assert_eq!(run(&folder, &model, "a", "Hi").await.unwrap().text(), "A person here.");

    let requests = model.requests();
    assert_eq!(
        tool_names(&requests[0]),
        ["worker", "stock", "transfer_to_billing", "transfer_to_human"]
    );
    assert_eq!(requests[3].messages.last().unwrap().text(), r#"{"left":3}"#);
    assert_eq!(requests[4].messages[0].text(), "You are human.");
}

#[tokio::test]
async fn a_refiner_stops_after_its_rounds() {
    let folder = Folder::new("");
    folder
        .agent("a", "optimizer: writer\nevaluator: judge\nmax_rounds: 1\nsettle_for_last: true")
        .agent("writer", "")
        .agent("judge", "");
    let model = ScriptedModel::new().say("Draft.").say(r#"{"accepted": false}"#);
    assert_eq!(run(&folder, &model, "a", "Write.").await.unwrap().text(), "Draft.");
    model.finish().unwrap();
}

#[tokio::test]
async fn the_budget_ends_a_run() {
    let folder = Folder::new("");
    folder.agent("a", &format!("budget: {{ steps: 1 }}\n{HOOK}"));
    let failed =
        run(&folder, &ScriptedModel::new().call("stock", json!({})), "a", "Hi").await.unwrap_err();
    assert!(matches!(failed.error, Error::Budget(BudgetLimit::Steps(1))), "{failed}");
}

#[tokio::test]
async fn the_context_block_limits_what_the_model_sees() {
    let folder = Folder::new("");
    folder.agent("a", "context: { max_messages: 1 }");
    let model = ScriptedModel::new().say("One.").say("Two.");
    run(&folder, &model, "a", "First.").await.unwrap();
    assert_eq!(run(&folder, &model, "a", "Second.").await.unwrap().history.len(), 4);
    assert_eq!(
        model.requests()[1].messages.iter().map(|message| message.text()).collect::<Vec<_>>(),
        ["You are a.", "Second."]
    );
}

#[tokio::test]
async fn agents_under_one_root_share_memory_only_within_a_database() {
    let folder = Folder::new(&format!("{MOCK}[databases.apart]\nsqlite = \"data/apart.db\""));
    let memory = "memory: { store_to: agent }";
    folder
        .agent("top", memory)
        .agent("near", &format!("parent: top\n{memory}"))
        .agent("far", &format!("parent: top\ndatabase: apart\n{memory}"));
    let (project, ana) = (folder.loader().load().unwrap(), Identity::new("acme", "ana"));
    let found = async |key| {
        let memory = project.memory(key).await.unwrap();
        memory
            .memories
            .search(&memory.key(&ana, ""), &[Scope::Agent], "rooibos", 9)
            .await
            .unwrap()
            .len()
    };
    project.start("top").await.unwrap().run(ana.clone(), "I drink rooibos.").await.unwrap();
    assert_eq!((found("near").await, found("far").await), (2, 0));

    project.start("far").await.unwrap().run(ana.clone(), "Rooibos again.").await.unwrap();
    assert!(folder.project().join("data/apart.db").exists());
    let erased = project.forget("near", &ana).await.unwrap();
    assert_eq!((erased.memories, erased.conversations), (4, 2));
    assert_eq!((found("top").await, found("far").await), (0, 0));
}

#[tokio::test]
async fn a_tool_that_is_called_by_itself_gives_the_cause_of_its_failure() {
    let folder = Folder::new(MOCK);
    folder.write("docs/scan.txt", b"\0").agent("a", "knowledge_bases: [{ name: k, paths: docs }]");
    let search = folder.loader().load().unwrap().tool("a", "k").await.unwrap();
    let error = search.call(Identity::local(), json!({"query": "x"}), |_| false).await.unwrap_err();
    assert!(error.to_string().contains("scan.txt"), "{error}");
}

#[tokio::test]
async fn the_embedder_serves_knowledge_bases() {
    use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::path};

    let server = MockServer::start().await;
    let embed = |request: &Request| {
        let input =
            request.body_json::<serde_json::Value>().unwrap()["input"].as_array().unwrap().clone();
        let vector = |text: &str| {
            if text.contains("Kettles") || text.contains("boiling") {
                [1.0, 0.0]
            } else {
                [0.0, 1.0]
            }
        };
        let data = input.iter().enumerate().map(
            |(index, text)| json!({"index": index, "embedding": vector(text.as_str().unwrap())}),
        );
        ResponseTemplate::new(200).set_body_json(json!({"data": data.collect::<Vec<_>>()}))
    };
    Mock::given(path("/embeddings")).respond_with(embed).mount(&server).await;
    let folder = Folder::new(&format!(
        "[embedder]\nprovider = \"openai\"\nmodel = \"e\"\nbase_url = \"{}\"",
        server.uri()
    ));
    folder
        .write("docs/a.txt", "Toasters.")
        .write("docs/b.txt", "Kettles.")
        .agent("a", "knowledge_bases: [{ name: k, paths: docs, limit: 1 }]");
    for _ in 0..2 {
        let search = folder.loader().load().unwrap().tool("a", "k").await.unwrap();
        let found = search.call(Identity::local(), json!({"query": "boiling"}), |_| false).await;
        let found = found.unwrap().unwrap().text;
        assert!(found.contains("Kettles."), "{found}");
    }
    let requests = server.received_requests().await.unwrap();
    let with_passage =
        requests.iter().filter(|it| String::from_utf8_lossy(&it.body).contains("Kettles"));
    assert_eq!(with_passage.count(), 1);
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn conversations_can_be_kept_in_postgres() {
    let url = std::env::var("AGENT_MEMORY_POSTGRES_URL").unwrap();
    let folder =
        Folder::new(&format!("{MOCK}[databases.default]\npostgres_env = \"DATABASE_URL\""));
    let project =
        folder.agent("a", "").loader().environment(move |_| Some(url.clone())).load().unwrap();
    let user = Identity::new("agent-host", fastrand::u64(..).to_string());
    project
        .start("a")
        .await
        .unwrap()
        .run(Caller::from(user.clone()).thread("t"), "Hi")
        .await
        .unwrap();
    assert_eq!(project.start("a").await.unwrap().history(&user, "t").await.unwrap().len(), 2);
    assert!(!folder.project().join(".agents/data/memory.sqlite").exists());
    assert_eq!(project.forget("a", &user).await.unwrap().conversations, 1);
}
