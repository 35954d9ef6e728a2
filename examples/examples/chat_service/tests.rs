//! Two replicas on one database, each a process of its own.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value;

/// The environment variable that makes a test serve this database instead.
const DATABASE: &str = "CHAT_SERVICE_DATABASE";

struct Replica {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    address: String,
}

impl Replica {
    fn start(test: &str, database: &str) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .env(DATABASE, database)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap()).lines();
        let address =
            output.find_map(|line| Some(line.unwrap().split_once("Listening on ")?.1.to_owned()));
        Self { process, output, address: address.unwrap() }
    }

    fn request(&self, method: Method, path: &str, who: &str) -> RequestBuilder {
        let client = Client::builder().no_proxy().build().unwrap();
        client
            .request(method, format!("{}{path}", self.address))
            .bearer_auth(format!("{who}-token"))
    }

    async fn get(&self, path: &str, who: &str) -> Value {
        self.request(Method::GET, path, who).send().await.unwrap().json().await.unwrap()
    }

    /// Kills it, and gives what it had printed that was not read yet.
    fn kill(mut self) -> Vec<String> {
        self.process.kill().unwrap();
        self.output.by_ref().map(Result::unwrap).collect()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

async fn text(request: RequestBuilder) -> String {
    request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

async fn status(request: RequestBuilder) -> StatusCode {
    request.send().await.unwrap().status()
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    converse("tests::on_sqlite", folder.path().join("chats.db").to_str().unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL at AGENT_MEMORY_POSTGRES_URL"]
async fn on_postgresql() {
    converse("tests::on_postgresql", &std::env::var("AGENT_MEMORY_POSTGRES_URL").unwrap()).await;
}

async fn converse(test: &str, database: &str) {
    if let Ok(database) = std::env::var(DATABASE) {
        return super::serve(&database, 0).await.unwrap();
    }
    let (mut first, second) = (Replica::start(test, database), Replica::start(test, database));
    let name = format!("t{}", fastrand::u64(..));
    let (thread, staff) = (format!("/threads/{name}"), format!("/staff/ana/{name}/pending"));
    let messages = format!("{thread}/messages");
    let say = |replica: &Replica, text| replica.request(Method::POST, &messages, "ana").body(text);

    // The customer's words do not settle the approval, and staff read them on the other replica.
    assert!(text(say(&first, "Refund order 7")).await.contains(r#""type":"paused""#));
    let events = text(say(&second, "Any news?")).await;
    let last_id = events.lines().filter_map(|line| line.strip_prefix("id: ")).next_back().unwrap();
    let listed = &second.get("/threads", "ana").await[0];
    assert_eq!([&listed["title"], &listed["status"]], ["Refund order 7", "paused"]);
    assert_eq!(second.get(&messages, "bo").await, Value::Array(Vec::new()));
    let pending = &second.get(&staff, "sam").await[0];
    assert_eq!(pending["messages"][0], "Any news?");

    // The first replica dies after the refund, while the delegate writes its receipt.
    let approve = format!("{staff}/{}/approve", pending["id"].as_str().unwrap());
    assert_eq!(status(first.request(Method::POST, &approve, "ana")).await, 401);
    assert_eq!(status(first.request(Method::POST, &approve, "sam")).await, 200);
    assert_eq!(first.output.next().unwrap().unwrap(), "Order 7 at acme is refunded.");
    let reconnect = || {
        second
            .request(Method::GET, &format!("{thread}/events"), "ana")
            .header("last-event-id", last_id)
    };
    let (mut following, mut seen) = (reconnect().send().await.unwrap(), String::new());
    while !seen.contains("is refunded") {
        seen += &String::from_utf8_lossy(&following.chunk().await.unwrap().unwrap());
    }
    assert!(first.kill().is_empty() && !seen.contains("completed"));
    assert_eq!(status(second.request(Method::POST, &approve, "sam")).await, 409);

    let is_idle = async {
        while second.get("/threads", "ana").await[0]["status"] != "idle" {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), is_idle).await.unwrap();
    assert!(text(reconnect()).await.contains(r#""by":"sam""#));
    let page = second.get(&messages, "ana").await;
    assert_eq!(
        [&page[3]["content"], &page[4]["content"]],
        ["Any news?", "Order 7 at acme is refunded."]
    );

    let again =
        second.request(Method::POST, &format!("{messages}/{}/regenerate", page[4]["id"]), "ana");
    assert!(text(again).await.contains("is refunded"));
    let edit = || {
        second.request(Method::PUT, &format!("{messages}/{}", page[0]["id"]), "ana").body("Hello")
    };
    assert!(text(edit()).await.contains("Which order"));
    assert_eq!(status(edit()).await, 404);
    let page = second.get(&messages, "ana").await;
    assert!(
        page[0]["content"].as_str().unwrap().contains(r#"billing called refund({"number":7})"#)
    );

    assert_eq!(text(second.request(Method::DELETE, &thread, "ana")).await, "true");
    assert_eq!(second.kill(), [""; 0], "the second replica must not refund again");
}
