//! Two `agents serve` processes on one database.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agent_core::http::Credential;
use agent_host::agent_a2a::RemoteAgent;
use agent_host::agent_a2a::protocol::{ErrorCode, Message, Reply, TaskQuery, TaskState};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{finish, model_server, tool_call};
use crate::folder::Folder;

const TOKEN: &str = "a-token-that-is-long-enough";

/// Asks on "order", never answers the first "stall N", and otherwise repeats all that the user has said.
fn model(messages: &[Value]) -> Value {
    static STALLED: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    let last = messages.last().unwrap();
    let said = last["content"].as_str().unwrap_or_default().to_owned();
    let mut stalled = STALLED.lock().unwrap();
    if said.starts_with("stall") && !stalled.contains(&said) {
        stalled.push(said);
        return Value::Null;
    }
    if said == "order" {
        return tool_call("ask_user", &json!({"question": "Which colour?"}));
    }
    let of_user =
        messages.iter().filter(|it| it["role"] == "user").filter_map(|it| it["content"].as_str());
    let all = of_user.collect::<Vec<_>>().join("|");
    json!({"content": if last["role"] == "tool" { format!("ordered {said}") } else { all }})
}

struct Deployment {
    folder: Folder,
    database: String,
    /// It is random, so that no earlier test's tasks are in the database under it.
    caller: String,
    model: wiremock::MockServer,
}

struct Replica {
    process: Child,
    client: RemoteAgent,
}

impl Deployment {
    async fn new(databases: &str, database: String) -> Self {
        let ((model, profile), caller) = (model_server(model).await, fastrand::u64(..).to_string());
        let server =
            format!("callers.{caller} = \"TOKEN\"\nlease_secs = 2\nshutdown_grace_secs = 0.2");
        let folder = Folder::new(&format!(
            "{profile}{databases}\n[a2a]\nrole = \"expose\"\n[a2a.server]\n{server}"
        ));
        folder.agent("shop", "can_ask: true");
        Self { folder, database, caller, model }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.folder.command(args);
        command.env("AGENTS_TRUST", "1").env("TOKEN", TOKEN).env("DATABASE_URL", &self.database);
        command
    }

    async fn replica(&self) -> Replica {
        let mut process = self.command(&["serve", "shop", "--port", "0"]).spawn().unwrap();
        let url =
            BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await.unwrap();
        let Some(url) = url else { panic!("{:?}", process.wait_with_output().await) };
        let client = RemoteAgent::builder("shop", url).bearer(TOKEN);
        let client = client.credential(Credential::header("x-end-user", "ana")).build().unwrap();
        client.approve(&client.refresh().await.unwrap()).unwrap();
        Replica { process, client }
    }

    /// Begins a task, and waits until its model call hangs.
    async fn stall(&self, replica: &Replica, context: &str) -> (String, String) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let calls = async || self.model.received_requests().await.unwrap().len();
        let (before, text) =
            (calls().await, format!("stall {}", COUNT.fetch_add(1, Ordering::SeqCst)));
        let id = id_of(&replica.client.submit(message(context, &text)).await.unwrap());
        while calls().await == before {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        (id, text)
    }

    async fn erase(&self, args: &[&str]) {
        let (tenant, user) = (format!("a2a:{}", self.caller), format!("a2a:{}@ana", self.caller));
        finish(self.command(args).args(["--tenant", &tenant, "--user", &user]), "").await.exits(0);
    }
}

impl Replica {
    async fn send(&self, context: &str, text: &str) -> Reply {
        self.client.send(message(context, text)).await.unwrap()
    }

    async fn outcome(&self, id: &str) -> Reply {
        self.client.subscribe(id).await.unwrap().finish().await.unwrap()
    }

    async fn count(&self) -> usize {
        self.client.list_tasks(&TaskQuery::default()).await.unwrap().total_size
    }
}

fn message(context: &str, text: &str) -> Message {
    let mut message = Message::from(text);
    message.context_id = Some(context.into());
    message
}

fn id_of(reply: &Reply) -> String {
    reply.task().unwrap().id.clone()
}

async fn alternate_and_kill(deployment: Deployment) {
    let (mut one, other) = (deployment.replica().await, deployment.replica().await);
    one.send("c", "a").await;
    let asked = other.send("c", "order").await;
    assert_eq!(one.client.get_task(&id_of(&asked)).await.unwrap().status.text(), "Which colour?");
    assert_eq!(one.send("c", "b").await.text(), "a|order|b");

    let (cancelled, _) = deployment.stall(&one, "d").await;
    assert_eq!(
        other.client.cancel_task(&cancelled).await.unwrap().status.state,
        TaskState::Canceled
    );

    // The replica dies with one task running, and the answer to another in line behind it.
    let (running, text) = deployment.stall(&one, "c").await;
    one.client.submit(Message::from("blue").after(&asked)).await.unwrap();
    let following = other.client.subscribe(&running).await.unwrap();
    one.process.kill().await.unwrap();
    assert_eq!(following.finish().await.unwrap().text(), format!("a|order|b|{text}"));
    assert_eq!(other.outcome(&id_of(&asked)).await.text(), "ordered blue");

    #[cfg(unix)]
    {
        let one = deployment.replica().await;
        let (suspended, text) = deployment.stall(&one, "d").await;
        let pid = one.process.id().unwrap();
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -TERM {pid}")])
                .status()
                .await
                .unwrap()
                .success()
        );
        super::wait(one.process).await.exits(0);
        assert!(other.outcome(&suspended).await.text().ends_with(&text));
    }

    deployment.erase(&["threads", "delete", "shop", "--thread", "d"]).await;
    assert_eq!(other.count().await, 4);
    deployment.erase(&["memory", "forget", "shop"]).await;
    assert_eq!(other.count().await, 0);
    assert_eq!(
        other.client.get_task(&running).await.unwrap_err().code(),
        Some(ErrorCode::TASK_NOT_FOUND)
    );
    assert_eq!(other.send("c", "anew").await.text(), "anew");
    deployment.erase(&["memory", "forget", "shop"]).await;
}

#[tokio::test]
async fn two_servers_on_the_projects_own_file_share_their_tasks_and_outlive_each_other() {
    alternate_and_kill(Deployment::new("", String::new()).await).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a PostgreSQL server in $AGENT_MEMORY_POSTGRES_URL"]
async fn two_servers_on_one_postgres_share_their_tasks_and_outlive_each_other() {
    let url = std::env::var("AGENT_MEMORY_POSTGRES_URL").unwrap();
    let url = format!("{url}?schema=replicas_{}", fastrand::u32(..));
    alternate_and_kill(
        Deployment::new("[databases.default]\npostgres_env = \"DATABASE_URL\"", url).await,
    )
    .await;
}
