//! A project's data follows its folder, and its trust does not.

use std::fs;
use std::path::Path;

use agent_core::{Identity, ThreadKey};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::finish;
use super::remote::sent;
use crate::folder::{Folder, MOCK};

const NOTES: &str = "{\"text\": \"Her cat is grey\"}\n";
const REMEMBERS: &str = "memory: { store_to: agent }";

pub(super) fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in from.read_dir().unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::copy(from, to).unwrap();
    }
}

impl Folder {
    async fn remember(&self, agent: &str, user: &str) {
        let add = ["memory", "add", agent, "-", "--user", user];
        finish(self.command(&add).env("AGENTS_TRUST", "1"), NOTES).await.prints("1 added");
    }

    async fn recalls(&self, agent: &str, user: &str) -> bool {
        let search = ["memory", "search", agent, "cat", "--user", user];
        finish(self.command(&search).env("AGENTS_TRUST", "1"), "").await.exits(0).contains("grey")
    }
}

#[tokio::test]
async fn data_moves_with_the_folder_and_is_ignored_by_git() {
    let folder = Folder::new(MOCK);
    folder.agent("a", REMEMBERS);
    for command in ["check", "list", "graph"] {
        folder.agents(&[command]).await.exits(0);
    }
    assert!(!folder.project().join(".agents/data").exists());
    folder.remember("a", "ana").await;
    folder.agents(&["run", "a", "Hi", "--user", "ana", "--thread", "t"]).await.exits(0);
    assert_eq!(
        fs::read_to_string(folder.project().join(".agents/data/.gitignore")).unwrap(),
        "*\n"
    );

    fs::rename(folder.project(), folder.project().with_file_name("moved")).unwrap();
    fs::create_dir(folder.project()).unwrap();
    let moved = ["--project", "../moved", "--user", "ana"];
    folder.agents(&[&["run", "a", "Again", "--thread", "t"][..], &moved].concat()).await.exits(0);
    folder
        .agents(&[&["memory", "forget"][..], &moved].concat())
        .await
        .prints("5 memories, 1 conversation,");
}

#[tokio::test]
async fn a_copy_or_a_new_project_at_the_same_path_has_no_trust() {
    let folder = Folder::new(&format!("{MOCK}[databases.default]\nsqlite = \"../shared.db\""));
    folder.agent("a", "").agents(&["trust"]).await.exits(0);
    folder.agents(&["run", "a", "Hi"]).await.exits(0);

    let original = folder.project().with_file_name("original");
    fs::rename(folder.project(), &original).unwrap();
    copy(&original, &folder.project());
    folder.agents(&["run", "a", "Hi"]).await.fails(1, "not trusted");
    fs::remove_dir_all(folder.project()).unwrap();
    fs::rename(&original, folder.project()).unwrap();
    folder.agents(&["run", "a", "Hi"]).await.exits(0);
    fs::remove_dir_all(folder.project().join(".agents/data")).unwrap();
    folder.agents(&["run", "a", "Hi"]).await.fails(1, "not trusted");
}

#[cfg(unix)]
#[tokio::test]
async fn a_data_folder_that_leads_outside_needs_trust() {
    let folder = Folder::new(MOCK);
    let outside = folder.agent("a", "").project().with_file_name("outside");
    fs::create_dir(&outside).unwrap();
    std::os::unix::fs::symlink(&outside, folder.project().join(".agents/data")).unwrap();
    folder.agents(&["run", "a", "Hi"]).await.fails(1, "outside/memory.sqlite, outside its folder");
    assert_eq!(outside.read_dir().unwrap().count(), 0);
    folder.agents(&["trust"]).await.exits(0);
    for _ in 0..2 {
        folder.agents(&["run", "a", "Hi"]).await.exits(0);
    }
}

#[tokio::test]
async fn forgetting_covers_every_root_that_the_project_has_had_and_no_other_projects() {
    let shared = tempfile::tempdir().unwrap();
    let database =
        format!("[databases.default]\nsqlite = {}", json!(shared.path().join("shared.db")));
    for settings in [MOCK.to_owned(), format!("{MOCK}{database}")] {
        let (ours, theirs) = (Folder::new(&settings), Folder::new(&settings));
        theirs.agent("other", REMEMBERS).remember("other", "ana").await;
        for (agent, user) in [("old", "ana"), ("old", "ben"), ("apart", "ana")] {
            ours.agent(agent, REMEMBERS).remember(agent, user).await;
        }
        ours.agent("old", &format!("name: new\n{REMEMBERS}")).agent("apart", "model: nothing");
        ours.agents(&["trust"]).await.exits(0);
        ours.agents(&["memory", "forget", "other", "--user", "ana"])
            .await
            .fails(1, "no agent `other`");
        ours.agents(&["memory", "forget", "new", "--user", "ana"]).await.prints("2 memories");

        ours.agent("old", REMEMBERS);
        assert!(!ours.recalls("old", "ana").await && ours.recalls("old", "ben").await);
        assert!(theirs.recalls("other", "ana").await);
    }
}

#[tokio::test]
async fn a_new_machine_tells_of_data_under_a_root_that_it_does_not_know_and_can_be_told_of_it() {
    let shared = tempfile::tempdir().unwrap();
    let settings =
        format!("{MOCK}[databases.default]\nsqlite = {}", json!(shared.path().join("shared.db")));
    let (old, new) = (Folder::new(&settings), Folder::new(&settings));
    old.agent("old", REMEMBERS).remember("old", "ana").await;
    old.agent("talks", "").agents(&["trust"]).await.exits(0);
    old.agents(&["run", "talks", "Hi", "--user", "ana"]).await.exits(0);
    new.agent("new", REMEMBERS).agents(&["trust"]).await.exits(0);
    let forget = async |user| new.agents(&["memory", "forget", "--user", user, "--json"]).await;

    let ended = forget("ana").await;
    assert_eq!(ended.json(0)["other_roots"], json!(["old", "talks"]));
    assert!(
        ended.err.contains("\"old\"") && ended.err.contains("`earlier_roots`"),
        "{}",
        ended.err
    );
    assert_eq!(forget("ben").await.err, "");

    new.write("agents.toml", format!("earlier_roots = [\"old\", \"talks\"]\n{settings}"));
    let ended = forget("ana").await;
    assert_eq!((&ended.json(0)["other_roots"], &*ended.err), (&json!([]), ""));
    assert!(!old.recalls("old", "ana").await);
}

/// Puts what release 0.1 wrote for a project of `tests/data/v1` where that release would have kept it for this folder.
pub(super) fn add_state_of_release_one(folder: &Folder, state: &str) {
    let path = folder.project().canonicalize().unwrap();
    let id = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, path.as_os_str().as_encoded_bytes());
    copy(&fixture(state), &folder.home().join(format!("projects/project-{}", id.simple())));
}

pub(super) fn fixture(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/v1").join(name)
}

#[tokio::test]
async fn what_the_first_release_kept_is_taken_over_whole() {
    let folder = Folder::empty();
    copy(&fixture("project"), &folder.project());
    add_state_of_release_one(&folder, "state");
    let call = async |agent| {
        finish(
            folder.command(&["tool", agent, "w", "--dry-run"]).env("SHOP_TOKEN", "t0p-s3cret"),
            "",
        )
        .await
    };

    assert!(folder.recalls("desk", "ana").await);
    call("billing").await.prints("[redacted]");
    assert_eq!(folder.agents(&["list", "devops", "--json"]).await.json(0)[0]["state"], "approved");
    folder.agent("added", "webhooks: [{ name: w, url: 'https://elsewhere.example/#{token}' }]");
    call("added").await.fails(1, "not trusted");

    fs::rename(folder.project(), folder.project().with_file_name("moved")).unwrap();
    fs::create_dir(folder.project()).unwrap();
    let forget = ["memory", "forget", "--user", "ana", "--project", "../moved"];
    folder.agents(&forget).await.prints("3 memories, 2 conversations, 1 exchange");
}

#[tokio::test]
async fn an_exchange_of_the_first_release_goes_with_a_thread_that_reaches_its_agent() {
    let folder = Folder::empty();
    copy(&fixture("project"), &folder.project());
    add_state_of_release_one(&folder, "state");
    folder.agent("top", "delegates: devops");
    // That release filed this exchange as it would have for a delegate of `top`.
    folder.agents(&["run", "top", "Hi", "--user", "ana", "--thread", "t0"]).await.exits(0);
    let threads = folder.loader().load().unwrap().threads().await.unwrap();
    let ana = Identity::local().with_user("ana");
    assert!(threads.delete(&ThreadKey::new(ana, "devops", "t0")).await.unwrap());

    let delete = async |agent| {
        folder.agents(&["threads", "delete", agent, "--user", "ana", "--thread", "t0"]).await;
        sent(&folder.agents(&["exchanges", "--user", "ana", "--json"]).await)
    };
    assert_eq!(delete("billing").await, ["Status?"]);
    assert_eq!(delete("top").await, [""; 0]);
}

#[tokio::test]
async fn a_new_project_takes_over_nothing_from_a_deleted_one() {
    let folder = Folder::empty();
    add_state_of_release_one(&folder, "state");
    folder.agents(&["init"]).await.exits(0);
    copy(&fixture("project"), &folder.project());
    assert!(!folder.recalls("desk", "ana").await);
    folder.agents(&["tool", "billing", "w"]).await.fails(1, "not trusted");
    assert_eq!(folder.agents(&["list", "devops", "--json"]).await.json(0)[0]["state"], "pending");
}

#[tokio::test]
async fn a_whatsapp_approval_from_the_first_release_sends_only_what_it_showed() {
    for (recipient, code, sends) in [("+15555550100", 0, 1), ("+15555550199", 3, 0)] {
        let server = MockServer::start().await;
        let accepted = json!({"messages": [{"id": "wamid.1"}]});
        Mock::given(matchers::path("/v25.0/1055/messages"))
            .respond_with(ResponseTemplate::new(200).set_body_json(accepted))
            .mount(&server)
            .await;
        let folder = Folder::empty();
        copy(&fixture("whatsapp"), &folder.project());
        add_state_of_release_one(&folder, "whatsapp-state");
        let desk = fs::read_to_string(fixture("whatsapp/.agents/agents/desk.md")).unwrap();
        folder.file("desk", desk.replace("https://graph.example", &server.uri()));

        let to = format!("whatsapp_to={recipient}");
        let mut allow =
            folder.command(&["run", "desk", "--thread", "t", "--var", "name=Ana", "--var", &to]);
        allow.arg("--allow=abfc661b85f94200987accdb28a8fd4b");
        allow.envs([("AGENTS_TRUST", "1"), ("WHATSAPP_TOKEN", "t0p-s3cret")]);
        finish(&mut allow, "").await.exits(code);
        finish(&mut allow, "").await.fails(1, "no such call is pending");

        let requests = server.received_requests().await.unwrap();
        assert_eq!(requests.len(), sends);
        for message in requests.iter().map(|request| request.body_json::<Value>().unwrap()) {
            let values =
                ["Ana", "A-1001", "Monday"].map(|text| json!({"type": "text", "text": text}));
            assert_eq!(message["to"], recipient);
            assert_eq!(message["template"]["components"][0]["parameters"], json!(values));
        }
    }
}
