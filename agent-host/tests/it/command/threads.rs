//! `threads`, `run --continue` after a real crash, fallbacks and the run's own variables.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::{finish, model_server};
use crate::folder::{Folder, MOCK};

/// `desk` delegates to `billing`, which calls `refund`; then `desk`'s model is asked again.
const DELEGATING: &str = r##"
lease_secs = 1
[models.default]
provider = "mock"
rules = [{ call = "billing", arguments = { task = "#{input}" } }, { call = "refund" }]
"##;

async fn shop(delay: Duration) -> MockServer {
    let server = MockServer::start().await;
    let reply = ResponseTemplate::new(200).set_body_json(json!({"messages": [{"id": "R-1"}]}));
    Mock::given(matchers::path("/slow"))
        .respond_with(reply.clone().set_delay(delay))
        .up_to_n_times(1)
        .mount(&server)
        .await;
    Mock::given(matchers::any()).respond_with(reply).mount(&server).await;
    server
}

async fn paths(server: &MockServer) -> Vec<String> {
    server
        .received_requests()
        .await
        .unwrap()
        .iter()
        .map(|request| request.url.path().to_owned())
        .collect()
}

/// Starts a run, and kills it once the server has had this many requests.
async fn crash(folder: &Folder, args: &[&str], server: &MockServer, requests: usize) {
    let mut child = folder
        .command(args)
        .envs([("AGENTS_TRUST", "1"), ("TOKEN", "t0p-s3cret")])
        .spawn()
        .unwrap();
    while paths(server).await.len() < requests {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", super::wait(child).await);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    child.kill().await.unwrap();
}

#[tokio::test]
async fn a_killed_run_is_continued_and_its_delegates_post_is_not_repeated() {
    let check = async |method, calls: usize| {
        let server = shop(Duration::from_secs(600)).await;
        let folder = Folder::new(
            &DELEGATING
                .replace(r#"{ call = "refund" }"#, r#"{ call = "refund" }, { call = "slow" }"#),
        );
        let hook = |name, method| {
            format!(
                "webhooks: [{{ name: {name}, method: {method}, url: '{}/{name}', headers: {{ Key: '#{{run.call_id}}' }} }}]",
                server.uri()
            )
        };
        folder.agent("top", "steps: [desk, last]").agent("desk", "delegates: billing");
        folder.agent("billing", &hook("refund", "POST")).agent("last", &hook("slow", method));

        crash(&folder, &["run", "top", "Refund", "--thread", "t"], &server, 2).await;
        let continued = folder.agents(&["run", "top", "--thread", "t", "--continue"]).await;
        continued.prints(if calls == 2 { "R-1" } else { "outcome unknown" });
        assert_eq!(paths(&server).await, ["/refund", "/slow", "/slow"][..=calls]);
        let keys = Vec::from_iter(
            server
                .received_requests()
                .await
                .unwrap()
                .into_iter()
                .map(|it| it.headers["key"].clone()),
        );
        assert!(keys[0] != keys[1] && keys[1] == keys[calls]);
        assert_eq!(
            folder.agents(&["threads", "list", "top", "--json"]).await.json(0)[0]["status"],
            "idle"
        );
    };
    tokio::join!(check("GET", 2), check("POST", 1), check("POST, idempotent: true", 2));
}

#[tokio::test]
async fn a_whatsapp_send_that_was_killed_is_not_sent_again_in_a_new_turn() {
    let server = MockServer::start().await;
    Mock::given(matchers::any())
        .respond_with(ResponseTemplate::new(200).set_delay(Duration::from_secs(600)))
        .mount(&server)
        .await;
    let folder = Folder::new(&format!("{DELEGATING}[secrets]\nwhatsapp_token = \"TOKEN\""));
    let template = format!(
        "{{ name: refund, language: en, to: '+15555550100', phone_number_id: '1', base_url: '{}' }}",
        server.uri()
    );
    folder.agent("a", &format!("whatsapp_templates: [{template}]"));
    let run = ["run", "a", "Tell me", "--thread", "t"];
    crash(&folder, &run, &server, 1).await;
    while folder.agents(&["threads", "list", "a"]).await.exits(0).contains("running") {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    folder.agents(&["threads", "list", "a"]).await.prints("interrupted");
    finish(folder.command(&run).envs([("AGENTS_TRUST", "1"), ("TOKEN", "t0p-s3cret")]), "")
        .await
        .prints("not sent again");
    assert_eq!(paths(&server).await.len(), 1);
}

#[tokio::test]
async fn a_thread_that_a_living_run_holds_is_busy() {
    let server = shop(Duration::from_secs(600)).await;
    let folder = Folder::new(&DELEGATING.replace("lease_secs = 1", "lease_secs = 4"));
    folder.agent("a", &format!("webhooks: [{{ name: refund, url: '{}/slow' }}]", server.uri()));
    let _running = folder.command(&["run", "a", "Hi", "--thread", "t"]).spawn().unwrap();
    while paths(&server).await.is_empty() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    folder
        .agents(&["run", "a", "--thread", "t", "--continue"])
        .await
        .fails(1, "another run is using this thread");
    folder
        .agents(&["run", "a", "--thread", "other", "--continue"])
        .await
        .fails(1, "no such thread");
    folder.agents(&["run", "a", "--continue"]).await.fails(2, "--thread");
}

#[tokio::test]
async fn threads_are_listed_shown_at_every_depth_and_deleted_with_their_memories() {
    let server = shop(Duration::ZERO).await;
    let folder = Folder::new(&format!("{DELEGATING}[databases.other]\nsqlite = \"other.db\""));
    let hook = format!(
        "webhooks: [{{ name: refund, method: POST, url: '{}/#{{run.user}}', require_approval: true }}]",
        server.uri()
    );
    let memory = "memory: { store_to: agent, inject: false }\ndatabase: other";
    folder
        .agent("desk", &format!("delegates: billing\n{memory}"))
        .agent("billing", &format!("{hook}\n{memory}"));
    let agents = async |args: &[&str]| folder.agents(&[args, &["--user", "ana"]].concat()).await;

    let paused = agents(&["run", "desk", "Refund the kettle", "--thread", "t1"]).await;
    assert!(paused.exits(3).contains(&format!("| POST {}/ana", server.uri())), "{paused:?}");
    assert!(
        agents(&["run", "desk", "Any news?", "--thread", "t1"])
            .await
            .exits(3)
            .contains("The user wrote: Any news?")
    );
    // The mock answers the waiting message with a second refund.
    for code in [3, 0] {
        agents(&["run", "desk", "--thread", "t1", "--allow"]).await.exits(code);
    }
    agents(&["run", "desk", "Refund the toaster", "--thread", "t2"]).await.exits(3);

    let listed = agents(&["threads", "list", "desk", "--json"]).await.json(0);
    assert_eq!(
        (&listed[0]["thread"], &listed[0]["status"], &listed[1]["thread"]),
        (&json!("t2"), &json!("paused"), &json!("t1"))
    );
    assert_eq!(folder.agents(&["threads", "list", "desk", "--json"]).await.json(0), json!([]));
    let shown = agents(&["threads", "show", "desk", "--thread", "t1"]).await;
    for line in [
        "\nuser: Refund the kettle\n",
        "\n→ billing {",
        "\n  → refund {}\n",
        "\n  [approved]\n",
        "\n  ← {\"messages\"",
    ] {
        shown.prints(line);
    }
    let document = agents(&["threads", "show", "desk", "--thread", "t1", "--json"]).await.json(0);
    assert_eq!(
        (&document["turns"][1]["agent"], &document["turns"][1]["depth"]),
        (&json!("billing"), &json!(1))
    );

    let remembered = async || {
        let mut found = String::new();
        for agent in ["desk", "billing"] {
            found += agents(&["memory", "search", agent, "kettle"]).await.exits(0);
        }
        found.lines().filter(|line| line.contains("kettle")).count()
    };
    assert!(remembered().await >= 2);
    agents(&["threads", "delete", "desk", "--thread", "t1"]).await.exits(0);
    assert_eq!(remembered().await, 0);
    assert_eq!(agents(&["threads", "list", "desk"]).await.exits(0).lines().count(), 1);
    for command in ["show", "delete"] {
        agents(&["threads", command, "desk", "--thread", "t1"]).await.fails(1, "no such thread");
    }
}

#[tokio::test]
async fn a_failed_turn_is_continued_on_the_fallback() {
    let down = MockServer::start().await;
    Mock::given(matchers::any()).respond_with(ResponseTemplate::new(503)).mount(&down).await;
    let (_server, backup) = model_server(|_| json!({"content": "Here."})).await;
    let first = format!(
        "[models.default]\nprovider = \"openai\"\nmodel = \"down\"\nretries = 0\nbase_url = \"{}\"\n",
        down.uri()
    );
    let folder = Folder::new(&first);
    folder
        .agent("a", "")
        .agents(&["run", "a", "Hi", "--thread", "t"])
        .await
        .fails(1, "agents run a --thread t --continue");

    let backup = backup.replace("default", "backup")
        + "api_key_env = \"BACKUP_KEY\"\nprice = { input = 2, output = 10 }\n";
    folder.write("agents.toml", format!("{first}fallback = \"backup\"\n{backup}"));
    let again = ["run", "a", "--thread", "t", "--continue", "--json"];
    folder.agents(&again).await.fails(1, "BACKUP_KEY, for http://127.0.0.1");
    let report = finish(
        folder.command(&again).envs([("AGENTS_TRUST", "1"), ("BACKUP_KEY", "key-of-the-backup")]),
        "",
    )
    .await
    .json(0);
    assert_eq!(report["output"], "Here.");
    assert_eq!(report["usage"]["cost"].as_f64(), Some(0.000_034));
    let usage =
        &folder.agents(&["threads", "show", "a", "--thread", "t", "--json"]).await.json(0)["usage"];
    assert_eq!(usage["m"]["input_tokens"], 7);

    folder.write("agents.toml", format!("{first}fallback = \"bakup\"\n{backup}"));
    folder.assert_faults(&[("agents.toml:6: error", "did you mean `backup`?")]);
    folder.write(
        "agents.toml",
        format!("{first}fallback = \"backup\"\n{backup}fallback = \"default\""),
    );
    folder
        .assert_faults(&[("agents.toml:6: error", "circle"), ("agents.toml:13: error", "circle")]);
}

#[tokio::test]
async fn the_runs_variables_work_in_prompts_and_tools() {
    let (_server, profile) =
        model_server(|messages: &[Value]| json!({"content": messages[0]["content"]})).await;
    let folder = Folder::new(&profile);
    let hook = "webhooks: [{ name: w, url: 'https://a.example/#{run.user}?key=#{run.call_id}' }]";
    folder
        .file(
            "a",
            format!(
                "---\n{hook}\n---\n#{{run.tenant}} #{{run.user}} #{{run.thread}} #{{run.date}}"
            ),
        )
        .assert_faults(&[]);
    let said = folder
        .agents(&["run", "a", "Hi", "--tenant", "acme", "--user", "ana", "--thread", "t"])
        .await;
    let date = said.exits(0).trim().strip_prefix("acme ana t ").unwrap();
    assert_eq!(date.replace(|c: char| c.is_ascii_digit(), "0"), "0000-00-00");
    folder
        .agents(&["tool", "a", "w", "--dry-run", "--user", "ana"])
        .await
        .prints("https://a.example/ana?key=");

    folder.file("a", "---\n---\nOn #{run.today}, in #{run.call_id}.").write("agents.toml", MOCK);
    folder.assert_faults(&[("a.md:3: error", "only in a tool"), ("a.md:3: warning", "`run.date`")]);
}
