//! What an application adds to a folder, and what a folder may take from its surroundings.

use agent_core::http::{AddressPolicy, Client};
use agent_core::middleware::{NextTool, ToolInvocation};
use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Context, Identity, Subagent, ToolResult};
use agent_host::{Error, Project};
use agent_memory::Memories;
use serde_json::json;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use crate::folder::{Folder, MOCK, first_request, own_tool, tool_names};

const KEYED: &str = "[models.keyed]\nprovider = \"openai\"\nmodel = \"m\"\nbase_url = \"http://127.0.0.1:9\"\napi_key_env = \"MODEL_KEY\"\n";

const SERVER: &str = if cfg!(feature = "postgres") {
    "[databases.server]\npostgres = \"postgres://me@127.0.0.1:9/db\""
} else {
    ""
};

#[tokio::test]
async fn an_agent_gets_only_the_tools_that_it_lists() {
    let folder = Folder::new("");
    folder.agent("silent", "").agent("none", "tools: []").agent("one", "tools: [read]");
    for (key, expected) in [("silent", vec![]), ("none", vec![]), ("one", vec!["read"])] {
        let loader = folder.loader().tool(own_tool("read")).tool(own_tool("erase"));
        assert_eq!(tool_names(&first_request(loader, key).await), expected);
    }
}

#[tokio::test]
async fn files_and_rust_agents_name_each_other() {
    let model = ScriptedModel::new()
        .call("coded", json!({"task": "1"}))
        .call("last", json!({"task": "2"}))
        .say("c")
        .say("b")
        .say("a");
    let coded = Assistant::builder("coded")
        .prompt("At #{shop}.")
        .model(model.clone())
        .delegate("last")
        .build()
        .unwrap();
    let folder = Folder::new("[variables]\nshop = \"file\"");
    folder.agent("first", "delegates: coded").agent("last", "");
    let loader = folder
        .loader()
        .agent(coded)
        .model("default", model.clone())
        .variable("shop", "code")
        .database("default", Memories::in_memory());
    let project = loader.load().unwrap();
    // Starting can be done in a task of its own.
    let first = tokio::spawn(async move { project.start("first").await }).await.unwrap().unwrap();
    assert_eq!(first.run(Identity::local(), "Hi").await.unwrap().text(), "a");
    assert_eq!(model.requests()[1].messages[0].text(), "At code.");
    assert!(!folder.home().exists());
}

#[tokio::test]
async fn starting_needs_only_the_keys_within_reach() {
    let folder = Folder::new(&format!("{KEYED}{MOCK}"));
    folder.agent("free", "").agent("keyed", "model: keyed").agent("boss", "delegates: keyed");
    let project = folder.loader().load().unwrap();
    project.start("free").await.unwrap();
    for error in [project.start("boss").await.unwrap_err(), project.start_all().await.unwrap_err()]
    {
        assert!(
            error.to_string().contains("agents.toml:5: error")
                && error.to_string().contains("MODEL_KEY is not set"),
            "{error}"
        );
    }
    assert!(project.start("fre").await.unwrap_err().to_string().contains("did you mean `free`?"));
}

#[tokio::test]
async fn a_project_that_is_not_trusted_reads_nothing_outside_itself() {
    let folder = Folder::new(&format!(
        "{MOCK}{KEYED}[secrets]\ntoken = \"TOKEN\"\n[databases.away]\nsqlite = \"new/../../away.db\"\n{SERVER}"
    ));
    let hook = "webhooks: [{ name: w, url: 'https://a.example/?t=#{token}', mock_response: {}, mock_response_enabled: MOCK }]";
    folder.write("../private/notes.md", "Private.").agent("mock", &hook.replace("MOCK", "true"));
    let needy = [
        ("model", "model: keyed".to_owned(), "MODEL_KEY"),
        ("hook", hook.replace("MOCK", "false"), "TOKEN"),
        ("documents", "knowledge_bases: [{ name: k, paths: ../private }]".into(), "private"),
        ("database", "memory: {}\ndatabase: away".into(), "away.db"),
        #[cfg(feature = "postgres")]
        ("server", "memory: {}\ndatabase: server".into(), "postgres://"),
        #[cfg(unix)]
        ("link", "knowledge_bases: [{ name: k, paths: link }]".into(), "private"),
    ];
    #[cfg(unix)]
    std::os::unix::fs::symlink("../private", folder.project().join("link")).unwrap();
    for (key, keys, _) in &needy {
        folder.agent(key, keys);
    }
    let wary = folder
        .loader()
        .require_trust(true)
        .environment(|name| panic!("{name} was read"))
        .load()
        .unwrap();
    wary.start("mock").await.unwrap();
    for (key, _, needed) in &needy {
        let error = wary.start(key).await.unwrap_err();
        assert!(
            matches!(&error, Error::Untrusted(access) if access.to_string().contains(needed)),
            "{key}: {error}"
        );
    }

    wary.trust(true).unwrap();
    let trusted =
        folder.loader().require_trust(true).environment(|_| Some("value".into())).load().unwrap();
    trusted.start_all().await.unwrap();
    trusted.trust(false).unwrap();
    assert!(matches!(trusted.start_all().await, Err(Error::Untrusted(_))));
}

#[tokio::test]
async fn the_users_own_agents_join_unless_the_project_has_their_name_or_they_do_not_fit() {
    let folder = Folder::new(MOCK);
    let users = [
        ("mine", ""),
        ("shared", "description: the user's"),
        ("odd", "tools: Bash"),
        ("leans", "delegates: odd"),
    ];
    for (name, keys) in users {
        folder.write(&format!("../home/agents/{name}.md"), format!("---\n{keys}\n---\nHi"));
    }
    let project = folder.agent("shared", "description: the project's").loader().load().unwrap();
    let listed = |project: &Project| {
        project
            .list("")
            .unwrap()
            .iter()
            .map(|agent| format!("{} {}", agent.profile.key, agent.profile.description))
            .collect::<Vec<_>>()
    };
    assert_eq!(listed(&project), ["mine ", "shared the project's"]);
    assert_eq!(
        project.warnings().iter().filter(|fault| fault.message.contains("left out")).count(),
        2
    );
    assert!(folder.check().has_errors());
    assert_eq!(
        listed(&folder.loader().user_agents(false).load().unwrap()),
        ["shared the project's"]
    );
    assert!(
        folder
            .agent("needs", "delegates: odd")
            .loader()
            .load()
            .unwrap()
            .start("needs")
            .await
            .is_err()
    );
}

#[tokio::test]
async fn the_applications_client_and_secret_serve_webhooks() {
    let server = MockServer::start().await;
    Mock::given(matchers::header("x-key", "given"))
        .respond_with(ResponseTemplate::new(200).set_body_string("ok"))
        .expect(1)
        .mount(&server)
        .await;
    let folder = Folder::new("[secrets]\nkey = \"UNSET\"");
    folder.agent(
        "a",
        &format!(
            "webhooks: [{{ name: w, url: '{}', headers: {{ X-Key: '#{{key}}' }} }}]",
            server.uri()
        ),
    );
    let call = async |loader: agent_host::Loader| {
        let tool = loader.secret("key", "given").load().unwrap().tool("a", "w").await.unwrap();
        tool.call(Identity::local(), json!({}), |_| false).await
    };
    assert_eq!(call(folder.loader()).await.unwrap().unwrap().text, "ok");
    let public_only = Client::builder().address_policy(AddressPolicy::public()).build().unwrap();
    assert!(call(folder.loader().client(public_only)).await.is_err());
}

async fn needs_trust_for(folder: &Folder, key: &str, file: &str) {
    let project = folder.loader().require_trust(true).load().unwrap();
    let error = project.start(key).await.unwrap_err();
    assert!(
        matches!(&error, Error::Untrusted(access) if access.paths.iter().any(|path| path.ends_with(file))),
        "{error}"
    );
    project.trust(true).unwrap();
    project.start(key).await.unwrap();
    project.trust(false).unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_a_link_to_the_outside_needs_trust() {
    for (link, file) in [
        (".agents/agents/a.md", "outside"),
        (".agents/agents", "outside/a.md"),
        ("agents.toml", "outside"),
    ] {
        let folder = Folder::new(MOCK);
        let link = folder.agent("a", "").project().join(link);
        let outside = folder.project().with_file_name("outside");
        std::fs::rename(&link, &outside).unwrap();
        std::os::unix::fs::symlink(&outside, &link).unwrap();
        needs_trust_for(&folder, "a", file).await;
    }
}

#[tokio::test]
async fn a_project_needs_trust_to_use_one_of_the_users_own_agents() {
    let folder = Folder::new(MOCK);
    folder
        .write("../home/agents/mine.md", "---\ndelegates: helper\n---\nHi")
        .write("../home/agents/helper.md", "---\n---\nHi")
        .agent("delegating", "delegates: mine")
        .agent("piping", "steps: [mine]");
    needs_trust_for(&folder, "delegating", "mine.md").await;
    needs_trust_for(&folder, "piping", "mine.md").await;
    let project = folder.loader().require_trust(true).load().unwrap();
    project.start("mine").await.unwrap();
}

#[tokio::test]
async fn the_applications_middleware_wraps_the_tools_that_files_declare() {
    struct Shout;

    #[agent_core::async_trait]
    impl agent_core::Middleware for Shout {
        async fn tool(
            &self,
            call: ToolInvocation<'_>,
            context: &Context,
            next: NextTool<'_>,
        ) -> ToolResult {
            let is_ours = call.name() == "w";
            let output = next.run(call).await?;
            Ok(if is_ours && context.depth() == 1 {
                output.text().to_uppercase().into()
            } else {
                output
            })
        }
    }

    let folder = Folder::new(
        "[models.default]\nprovider = \"mock\"\nrules = [{ call = \"b\", arguments = { task = \"t\" } }, { call = \"w\" }]",
    );
    folder.agent("a", "delegates: b");
    folder.agent("b", "webhooks: [{ name: w, url: 'https://a.example', mock_response_enabled: true, mock_response: [quiet] }]");
    let agent = folder.loader().middleware(Shout).load().unwrap().start("a").await.unwrap();
    let outcome = agent.run(Identity::local(), "Hi").await.unwrap();
    assert_eq!(outcome.text(), r#"["QUIET"]"#);
    let key = agent.thread_key(&Identity::local(), &outcome.thread);
    assert!(agent.threads().info(&key).await.unwrap().is_some());
}

#[cfg(feature = "tokenizer")]
#[tokio::test]
async fn a_profiles_tokenizer_counts_for_the_agents_that_use_or_inherit_it() {
    // To this tokenizer any text is one token.
    let tokenizer = json!({"version": "1.0", "added_tokens": [], "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}});
    let folder = Folder::new(&format!("{MOCK}tokenizer = \"words.json\""));
    folder.agent("a", "").agent("b", "parent: a\nmodel: inherit\ncontext: { max_tokens: 100 }");
    let found = folder.check().to_string();
    assert!(found.contains("agents.toml:4: error: models.default.tokenizer"), "{found}");

    folder.write("words.json", tokenizer.to_string()).assert_faults(&[]);
    let long = "word ".repeat(500);
    let agent = folder.loader().load().unwrap().start("b").await.unwrap();
    assert!(agent.run(Identity::local(), &*long).await.unwrap().text().contains(long.trim()));
}
