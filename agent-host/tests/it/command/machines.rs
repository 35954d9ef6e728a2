//! Remote agents of projects that run on several machines, and share one PostgreSQL database.

use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, Identity, Subagent};
use agent_host::agent_a2a::{self, RemoteAgent};
use agent_host::agent_memory::Memories;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use super::data::{add_state_of_release_one, copy, fixture};
use super::remote::{DELEGATING, sent, serve_remote};
use super::{Ended, finish};
use crate::folder::Folder;

const DATABASE: &str = "[databases.default]\npostgres_env = \"DB\"\n";
const NONE: [&str; 0] = [];

/// The URL of a schema that no other test uses.
fn new_database() -> String {
    let url = std::env::var("AGENT_MEMORY_POSTGRES_URL").unwrap();
    format!("{url}?schema=machines_{}", fastrand::u32(..))
}

/// A copy of a project, with a path and a home of its own.
struct Machine {
    folder: Folder,
    database: String,
}

impl Machine {
    /// Its agent `top` delegates to `devops`, which has this `a2a` block.
    fn new(database: &str, top: &str, a2a: &str) -> Self {
        let folder = Folder::new(&format!("{DELEGATING}{DATABASE}"));
        folder.agent(top, "delegates: devops");
        let machine = Self { folder, database: database.to_owned() };
        machine.set_remote(a2a);
        machine
    }

    /// A machine with the folder in which release 0.1 kept an approval and an exchange.
    fn upgraded(database: &str) -> Self {
        let machine = Self::without_state(database);
        add_state_of_release_one(&machine.folder, "state");
        machine
    }

    /// Another copy of that project.
    fn without_state(database: &str) -> Self {
        let folder = Folder::empty();
        copy(&fixture("project"), &folder.project());
        let settings = std::fs::read_to_string(fixture("project/agents.toml")).unwrap();
        folder.write("agents.toml", settings + DATABASE);
        Self { folder, database: database.to_owned() }
    }

    fn set_remote(&self, a2a: &str) {
        self.folder.agent("devops", &format!("transport: a2a-remote\na2a: {{ {a2a} }}"));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.folder.command(&Vec::from_iter(line.split(' ')));
        command.env("AGENTS_TRUST", "1").env("DB", &self.database);
        command
    }

    async fn run(&self, line: &str) -> Ended {
        finish(&mut self.command(line), "").await
    }

    async fn approve(&self) {
        self.run("refresh").await.exits(0);
        self.run("approve devops --yes").await.exits(0);
    }

    async fn is_approved(&self) -> bool {
        self.run("list devops --json").await.json(0)[0]["state"] == "approved"
    }

    async fn sent_for(&self, user: &str) -> Vec<String> {
        sent(&self.run(&format!("exchanges --json {user}")).await)
    }

    async fn serve(&self) -> (Child, RemoteAgent) {
        let mut server = self.command("serve a --port 0").spawn().unwrap();
        let url = BufReader::new(server.stdout.as_mut().unwrap()).lines().next_line().await;
        let client = RemoteAgent::builder("a", url.unwrap().unwrap());
        let client = client.credential(agent_core::http::Credential::header("x-end-user", "ana"));
        let client = client.build().unwrap();
        client.approve(&client.refresh().await.unwrap()).unwrap();
        (server, client)
    }
}

const ANA: &str = "--user ana";
const SERVED_ANA: &str = "--tenant a2a --user a2a@ana";

async fn endpoint() -> String {
    format!("endpoint: '{}'", serve_remote().await)
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn copies_of_a_project_list_and_erase_each_others_exchanges() {
    let (database, remote) = (new_database(), endpoint().await);
    let [one, other] = [(); 2].map(|()| Machine::new(&database, "a", &remote));
    other.approve().await;
    for line in ["a First --thread t", "a Second --thread u", "devops Third --thread t"] {
        one.run(&format!("run {line} {ANA}")).await.prints("Done.");
    }
    one.run("run a Other --user ben").await.prints("Done.");
    assert_eq!(other.sent_for(ANA).await, ["Third", "Second", "First"]);
    other.run("exchanges --user ben").await.prints("< Done.");

    other.run("threads delete a --user ana --thread t").await.exits(0);
    assert_eq!(one.sent_for(ANA).await, ["Third", "Second"]);
    let forgotten = other.run("memory forget --user ana").await;
    assert_eq!(forgotten.exits(0), "Erased 0 memories, 2 conversations, 2 exchanges.\n");
    assert_eq!(forgotten.err, "");
    assert_eq!(one.sent_for(ANA).await, NONE);
    assert_eq!(one.sent_for("--user ben").await, ["Other"]);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn an_approval_and_a_revocation_reach_a_running_server_at_once() {
    let (database, remote) = (new_database(), endpoint().await);
    let [serving, other] = [(); 2].map(|()| Machine::new(&database, "a", &remote));
    let (_server, client) = serving.serve().await;
    let answer = async |text: &str| client.send(text).await.unwrap().text();

    assert!(answer("Early").await.contains("not approved"));
    other.approve().await;
    assert_eq!(answer("Deploy").await, "Done.");
    other.run("revoke devops").await.exits(0);
    assert!(answer("Late").await.contains("not approved"));
    assert_eq!(other.sent_for(SERVED_ANA).await, ["Deploy"]);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn an_expiry_erases_the_exchanges_that_another_machine_sent() {
    let (database, remote) = (new_database(), endpoint().await);
    let [sending, expiring] = [(); 2].map(|()| Machine::new(&database, "a", &remote));
    sending.approve().await;
    let (_server, client) = sending.serve().await;
    client.send("Deploy").await.unwrap();
    assert_eq!(sending.sent_for(SERVED_ANA).await, ["Deploy"]);

    let settings = format!("{DELEGATING}server.expire_after_secs = 1\n{DATABASE}");
    expiring.folder.write("agents.toml", settings);
    let _server = expiring.serve().await;
    let erased = async {
        while !sending.sent_for(SERVED_ANA).await.is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), erased).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn projects_on_one_database_keep_their_approvals_and_exchanges_apart() {
    let (database, remote) = (new_database(), endpoint().await);
    let ours = Machine::new(&database, "a", &remote);
    ours.approve().await;
    ours.run("run a Delegated --user ana --thread t").await.prints("Done.");

    for their_remote in
        [endpoint().await, format!("{remote}, credentials: {{ key: {{ bearer_env: DB }} }}")]
    {
        let theirs = Machine::new(&database, "b", &their_remote);
        assert!(!theirs.is_approved().await);
        theirs.approve().await;
        theirs.run("run b Theirs --user ana --thread t").await.exits(0);
        assert_eq!(theirs.sent_for(ANA).await, ["Theirs"]);
        assert_eq!(ours.sent_for(ANA).await, ["Delegated"]);
        theirs.run("memory forget --user ana").await.prints(" 1 exchange.");
        theirs.run("revoke devops").await.exits(0);
        assert!(ours.is_approved().await);
    }

    // What it filed under an earlier root, or for an earlier endpoint, is still the project's.
    ours.folder.agent("a", "name: renamed\ndelegates: devops");
    ours.set_remote(&endpoint().await);
    assert!(!ours.is_approved().await);
    ours.run("memory forget --user ana").await.prints(" 1 exchange.");
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn a_new_machine_erases_the_exchanges_of_a_remote_agent_that_has_been_edited() {
    let (database, remote) = (new_database(), endpoint().await);
    let old = Machine::new(&database, "a", &remote);
    old.approve().await;
    for edited in
        [endpoint().await, format!("{remote}, credentials: {{ key: {{ bearer_env: DB }} }}")]
    {
        for line in ["a First --thread t", "devops Second --thread t", "devops Third --thread u"] {
            old.run(&format!("run {line} {ANA}")).await.prints("Done.");
        }
        let new = Machine::new(&database, "a", &edited);
        new.run("threads delete devops --user ana --thread t").await.exits(0);
        assert_eq!(new.sent_for(ANA).await, ["Third", "First"]);
        new.run("memory forget --user ana").await.prints("2 conversations, 2 exchanges.");
        assert_eq!(old.sent_for(ANA).await, NONE);
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn an_old_exchange_moves_to_the_root_that_has_its_thread() {
    let database = new_database();
    let (upgraded, new) = (Machine::upgraded(&database), Machine::without_state(&database));
    for machine in [&upgraded, &new] {
        machine.folder.agent("top", "delegates: devops");
    }
    std::fs::remove_file(new.folder.project().join(".agents/agents/billing.md")).unwrap();
    new.run("run top Hi --user ana --thread t0").await.exits(0);
    assert_eq!(upgraded.sent_for(ANA).await, ["Status?"]);
    new.run("threads delete top --user ana --thread t0").await.exits(0);
    assert_eq!(upgraded.sent_for(ANA).await, NONE);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn what_the_first_release_kept_in_a_folder_moves_into_the_database() {
    let database = new_database();
    let (upgraded, new) = (Machine::upgraded(&database), Machine::without_state(&database));
    // Another project, which calls the very same agent.
    let stranger = Machine::new(&database, "b", "endpoint: 'http://127.0.0.1:47311'");
    assert!(!new.is_approved().await);
    assert!(upgraded.is_approved().await && new.is_approved().await);
    assert_eq!(new.sent_for(ANA).await, ["Status?"]);
    assert_eq!(stranger.sent_for(ANA).await, NONE);
    new.run("threads delete devops --user ana --thread t0").await.exits(0);
    assert_eq!(upgraded.sent_for(ANA).await, NONE);

    new.run("revoke devops").await.exits(0);
    let late = Machine::upgraded(&database);
    assert!(!late.is_approved().await && !upgraded.is_approved().await);
    new.run("memory forget --user ana").await.prints(" 1 exchange.");
    assert_eq!(late.sent_for(ANA).await, NONE);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn an_old_exchange_with_an_agent_that_was_removed_is_still_erased() {
    let database = new_database();
    let (upgraded, new) = (Machine::upgraded(&database), Machine::without_state(&database));
    for machine in [&upgraded, &new] {
        std::fs::remove_file(machine.folder.project().join(".agents/agents/devops.md")).unwrap();
    }
    assert_eq!(upgraded.sent_for(ANA).await, ["Status?"]);
    new.run("memory forget --user ana").await.prints(" 1 exchange.");
}

#[tokio::test]
async fn only_a_trusted_project_with_a_remote_agent_connects_for_it() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap().into_std().unwrap();
    let database = format!("postgres://app@{}/app", listener.local_addr().unwrap());
    let machine = Machine::new(&database, "a", &endpoint().await);
    let untrusted = async |line| finish(machine.command(line).env_remove("AGENTS_TRUST"), "").await;
    for line in ["list", "refresh", "approve devops --yes", "revoke devops", "exchanges"] {
        untrusted(line).await.fails(1, "not trusted to:\n  read the environment variable DB");
    }
    for line in ["check", "graph"] {
        untrusted(line).await.exits(0);
    }
    std::fs::remove_file(machine.folder.project().join(".agents/agents/devops.md")).unwrap();
    machine.folder.agent("a", "");
    assert_eq!(machine.run("list --json").await.json(0)[0]["state"], "local");
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_database_that_is_down_approves_nothing_and_loses_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let machine =
        Machine::upgraded(&format!("postgres://app@{}/app", listener.local_addr().unwrap()));
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    for line in ["list", "refresh", "approve devops --yes", "revoke devops", "exchanges"] {
        let ended = machine.run(line).await;
        ended.fails(1, "is not available");
        assert_eq!(ended.out, "");
    }
    copy(&fixture("project"), &machine.folder.project());
    assert!(machine.is_approved().await);
    assert_eq!(machine.sent_for(ANA).await, ["Status?"]);
}

#[tokio::test]
async fn a_database_that_the_application_gives_takes_the_place_of_the_named_one() {
    let (memories, ana) = (Memories::in_memory(), Identity::local().with_user("ana"));
    let [upgraded, new] = [Machine::upgraded(""), Machine::without_state("")];
    let load = |machine: &Machine| machine.folder.loader().database("default", memories.clone());
    // The move covers `devops`, which this agent does not reach.
    let partial = load(&upgraded).only("desk").load().unwrap();
    assert_eq!(partial.exchanges_async(&ana).await.unwrap().len(), 1);

    let project = load(&new).load().unwrap();
    assert_eq!(project.list_async("devops").await.unwrap()[0].state(), "approved");
    assert!(matches!(
        project.list("devops"),
        Err(agent_host::Error::Remote(agent_a2a::Error::NeedsAsync))
    ));
    assert_eq!(project.forget(None, &ana).await.unwrap().exchanges, 1);
}

#[tokio::test]
async fn what_an_applications_own_agent_sends_through_a_project_is_erased_with_that_project() {
    let (memories, ana) = (Memories::in_memory(), Identity::local().with_user("ana"));
    let remote = endpoint().await;
    let [ours, theirs] = ["a", "b"].map(|top| Machine::new("", top, &remote));
    let load = |machine: &Machine| {
        machine.folder.loader().database("default", memories.clone()).load().unwrap()
    };
    let devops = load(&ours).remote("devops").unwrap();
    devops.approve_async(&devops.refresh().await.unwrap()).await.unwrap();
    let model = ScriptedModel::new().call("devops", json!({"task": "Deploy"})).say("Sent.");
    let top = Assistant::builder("top").prompt("Help.").model(model).delegate(devops);
    top.build().unwrap().run(ana.clone(), "Go.").await.unwrap();

    assert_eq!(load(&theirs).exchanges_async(&ana).await.unwrap(), []);
    assert_eq!(load(&theirs).forget(None, &ana).await.unwrap().other_roots, ["a".into()].into());
    assert_eq!(load(&ours).exchanges_async(&ana).await.unwrap()[0].received, "Done.");
    assert_eq!(load(&ours).forget(None, &ana).await.unwrap().exchanges, 1);
}
