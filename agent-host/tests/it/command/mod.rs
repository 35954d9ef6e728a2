//! The `agents` command, as a real process.

mod apis;
mod conversations;
mod data;
mod examples;
mod looking;
#[cfg(feature = "postgres")]
mod machines;
mod memories;
mod reach;
mod remote;
mod replicas;
mod threads;
mod trimming;
#[cfg(feature = "mcp")]
mod trust;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

use crate::folder::Folder;

#[derive(Debug)]
struct Ended {
    code: i32,
    out: String,
    err: String,
}

impl Folder {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_agents"));
        command
            .args(args)
            .current_dir(self.project())
            .env("AGENTS_HOME", self.home())
            .kill_on_drop(true);
        command.env_remove("AGENTS_TRUST").env_remove("CLICOLOR_FORCE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn agents(&self, args: &[&str]) -> Ended {
        finish(&mut self.command(args), "").await
    }
}

async fn finish(command: &mut Command, input: impl AsRef<[u8]>) -> Ended {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // A command that fails early reads nothing.
    let write = async move { drop(stdin.write_all(input.as_ref()).await) };
    tokio::join!(write, wait(child)).1
}

async fn wait(child: tokio::process::Child) -> Ended {
    let output =
        tokio::time::timeout(std::time::Duration::from_secs(120), child.wait_with_output())
            .await
            .unwrap()
            .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended {
        code: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

impl Ended {
    /// Standard output, of a command that exited with this code.
    #[track_caller]
    fn exits(&self, code: i32) -> &str {
        assert_eq!(self.code, code, "{self:#?}");
        &self.out
    }

    #[track_caller]
    fn json(&self, code: i32) -> Value {
        serde_json::from_str(self.exits(code)).unwrap()
    }

    #[track_caller]
    fn prints(&self, words: &str) {
        assert!(self.exits(0).contains(words), "{words:?} is not in {self:#?}");
    }

    #[track_caller]
    fn fails(&self, code: i32, words: &str) {
        assert!(
            self.code == code && self.err.contains(words),
            "expected {code} and {words:?} in {self:#?}"
        );
    }
}

/// A server that speaks OpenAI's streamed chat API, and a profile for it. `reply` turns the messages into a delta.
async fn model_server(reply: fn(&[Value]) -> Value) -> (MockServer, String) {
    let server = MockServer::start().await;
    let respond = move |request: &Request| {
        let delta = reply(request.body_json::<Value>().unwrap()["messages"].as_array().unwrap());
        let delay = std::time::Duration::from_secs(if delta.is_null() { 600 } else { 0 });
        let chunks = [
            json!({"choices": [{"index": 0, "delta": delta}]}),
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}),
        ];
        let body: String = chunks
            .iter()
            .map(|chunk| format!("data: {chunk}\n\n"))
            .chain(["data: [DONE]\n\n".into()])
            .collect();
        ResponseTemplate::new(200).set_body_raw(body, "text/event-stream").set_delay(delay)
    };
    Mock::given(matchers::path("/v1/chat/completions")).respond_with(respond).mount(&server).await;
    let profile = format!(
        "[models.default]\nprovider = \"openai\"\nmodel = \"m\"\nbase_url = \"{}/v1\"\n",
        server.uri()
    );
    (server, profile)
}

fn tool_call(name: &str, arguments: &Value) -> Value {
    json!({"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": {"name": name, "arguments": arguments.to_string()}}]})
}
