//! The server, driven by this crate's client, by raw requests and by the official clients.

mod access;
mod delegating;
mod official_clients;
mod operating;
mod outages;
mod protocol;
mod replicas;
mod tasks;
mod users;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_a2a::RemoteAgent;
use agent_a2a::protocol::{Artifact, Part};
use agent_a2a::server::{Incoming, Rejected, Server};
use agent_core::http::reqwest;
use agent_core::{BoxError, Output, Profile, Reply, Subagent, Turn, async_trait};
use serde_json::{Value, json};

use crate::support::approved;

/// Counts the runs of the word `hang`, and says which is the first to end.
struct Hang {
    runs: Arc<AtomicUsize>,
    ends_at: usize,
}

/// Behaves as the first word of its message says.
struct Puppet(Profile);

#[async_trait]
impl Subagent for Puppet {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        let (context, said) = (turn.context(), turn.request().text());
        let incoming = context.value::<Incoming>()?;
        let (word, rest) = said.split_once(' ').unwrap_or((&said, ""));
        let text = match word {
            "ask" => format!("answer: {}", context.ask("Which colour?")?),
            "ask-twice" => format!("{}, {}", context.ask("Colour?")?, context.ask("Size?")?),
            "ask-file" => return Ok(Output::from(&context.ask_for_content("A photo?")?).into()),
            "ask-whoami" => {
                context.ask("May I?").map(|_| context.identity().user().unwrap().to_owned())?
            }
            "toil" => {
                for step in 0..rest.parse::<u32>()? {
                    incoming.add_artifact(Artifact::new("step", [Part::text("done")]));
                    context.once(&step.to_string(), async { Ok::<_, BoxError>(()) }).await?;
                }
                context.ask("More?")?
            }
            "job" => context
                .wait_for_result("job", &json!({}))
                .map_or_else(|it| it.to_string(), |_| "supplied".into()),
            "nap" => {
                tokio::time::sleep(Duration::from_millis(700)).await;
                "rested".into()
            }
            "trace" => {
                context.trace_headers().into_iter().map(|it| it.1).collect::<Vec<_>>().join(" ")
            }
            "span" => {
                format!("in {}", tracing::Span::current().metadata().map_or("none", |it| it.name()))
            }
            "flaky" if incoming.message().text() != "flaky" => {
                return Err("before the answer is used".into());
            }
            "flaky" => context.ask("Sure?")?,
            "hang" => {
                let Hang { runs, ends_at } = context.value::<Hang>()?;
                let chunk = |text| Artifact::new("out", [Part::text(text)]);
                let begin = async {
                    incoming.append_artifact(chunk("begun, "), false);
                    Ok::<_, BoxError>(())
                };
                if rest == "once" {
                    context.once("begin", begin).await?
                } else {
                    begin.await?
                }
                if runs.fetch_add(1, Ordering::SeqCst) + 1 < *ends_at {
                    std::future::pending::<()>().await;
                }
                incoming.append_artifact(chunk("ended"), true);
                String::new()
            }
            "muse" => {
                if incoming.message().text() == "muse" {
                    context.emit_text("Let me ask.");
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                context.ask("Shall I?")?;
                String::new()
            }
            "fail" => return Err("the database at /srv/private is down".into()),
            "panic" => panic!("on purpose"),
            "reject" => return Err(Rejected::new("Not my job.").into()),
            "slow" => std::future::pending().await,
            "data" => return Ok(Output::from_data(json!({"count": 42})).into()),
            "whoami" => json!([
                context.identity().tenant(),
                context.identity().user(),
                context.render("#{shop}").ok()
            ])
            .to_string(),
            "recall" => {
                turn.history().iter().map(|message| message.text()).collect::<Vec<_>>().join("|")
            }
            "id" => incoming.message().message_id.clone(),
            "message" => {
                incoming.reply_directly();
                tokio::task::yield_now().await;
                rest.to_owned()
            }
            "stream" => {
                for chunk in ["one ", "twö ", "three 🙂"] {
                    context.emit_text(chunk);
                    // The server joins text that comes within 10 ms.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                "one twö three 🙂".into()
            }
            "flood" => {
                (0..1000).for_each(|number| {
                    incoming.append_artifact(Artifact::new("out", [Part::text("x")]), number == 999)
                });
                String::new()
            }
            "parts" => {
                let file = Part::bytes([0, 255, 254], "application/octet-stream").named("a.bin");
                let link = Part::url("https://files.example.invalid/a.txt", "text/plain");
                incoming
                    .add_artifact(Artifact::new("out", [file, link, Part::data(json!({"n": 1}))]));
                String::new()
            }
            _ => said.to_string(),
        };
        Ok(text.into())
    }
}

fn puppet() -> Server {
    Server::new(Puppet(Profile::new("puppet", "Does as it is told.")))
}

fn limited(settings: Value) -> Server {
    puppet().settings(serde_json::from_value(settings).unwrap())
}

async fn start(server: Server) -> String {
    let listening = server.bind(0).await.unwrap();
    let url = listening.url();
    tokio::spawn(listening.serve_until(std::future::pending()));
    url
}

async fn connect(server: Server) -> RemoteAgent {
    approved(RemoteAgent::builder("remote", start(server).await).anonymous()).await
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

fn post(url: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
    http()
        .post(url)
        .json(&json!({"jsonrpc": "2.0", "id": "r1", "method": method, "params": params}))
}

async fn call(url: &str, method: &str, params: Value) -> Value {
    post(url, method, params).send().await.unwrap().json().await.unwrap()
}

/// A server that keeps the line that it reports for each task.
fn logged(server: Server, lines: &Arc<Mutex<Vec<String>>>) -> Server {
    let lines = Arc::clone(lines);
    server.on_task_end(move |task| lines.lock().unwrap().push(task.to_string()))
}

fn message(text: &str) -> Value {
    json!({"message": {"messageId": fastrand::u64(..).to_string(), "role": "ROLE_USER", "parts": [{"text": text}]}})
}

/// The results in a stream, once it has ended.
async fn results(stream: reqwest::Response) -> Vec<Value> {
    let text = stream.text().await.unwrap();
    let events = text.lines().filter_map(|line| line.strip_prefix("data: "));
    events.map(|json| serde_json::from_str::<Value>(json).unwrap()["result"].take()).collect()
}
