//! What the A2A client adds to a bare reqwest POST, and how reading a stream grows with its size.
//!
//! The agent is a canned one on loopback, in a thread of its own. Times are the calling thread's CPU time, which has
//! the whole client in it, connection task included, and none of the server.

use std::hint::black_box;
use std::time::Duration;

use agent_a2a::protocol::TaskState;
use agent_a2a::{Client, RemoteAgent, Settings, Store};
use agent_core::{BoxError, Identity, Subagent};
use benches::{median, print_table, timed};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::canned::{self, Answer};
use crate::{QUESTION, TOKEN};

const ROUNDS: usize = 41;

pub(crate) fn measure() -> Result<(), BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let folder = std::env::temp_dir().join(format!("a2a-bench-{}", std::process::id()));
    let mut settings = Settings::default();
    settings.max_result_bytes = 1 << 30;
    let bench = Bench {
        runtime,
        in_memory: Client::new(settings)?,
        bare: reqwest::Client::builder().no_proxy().build()?,
    };
    let measured = bench.calls(&Store::folder(&folder));
    measured.and(std::fs::remove_dir_all(folder).map_err(Into::into))?;
    bench.streams()
}

struct Bench {
    runtime: Runtime,
    in_memory: Client,
    bare: reqwest::Client,
}

impl Bench {
    fn calls(&self, folder: &Store) -> Result<(), BoxError> {
        let on_disk = self.in_memory.clone().with_store(folder.clone());
        let cases = [
            ("send, 100 B result", Answer::task(100), &self.in_memory),
            ("the same, approval in a folder", Answer::task(100), &on_disk),
            ("send, 10 kB result", Answer::task(10_000), &self.in_memory),
            ("send, 200 kB result", Answer::task(200_000), &self.in_memory),
            ("stream, 3 chunks", Answer::stream(3, 32), &self.in_memory),
        ];
        let mut rows = Vec::new();
        for (name, answer, client) in cases {
            let (url, agent) = self.start(client, &answer)?;
            let ours = async || send(&agent, &answer).await;
            rows.push(self.compare(name, &url, &answer, ours)?);
        }
        let answer = Answer::task(100);
        let (url, agent) = self.start(&self.in_memory, &answer)?;
        let run = async || {
            black_box(agent.run(Identity::local(), QUESTION).await?);
            Ok(())
        };
        rows.push(self.compare("a whole run, 100 B result", &url, &answer, run)?);
        print_table(
            &["Call", "Ours", "Bare POST, JSON parsed", "Ratio", "Bare POST, bytes only", "Ratio"],
            &rows,
        );
        Ok(())
    }

    fn compare(
        &self,
        name: &str,
        url: &str,
        answer: &Answer,
        ours: impl AsyncFn() -> Result<(), BoxError>,
    ) -> Result<Vec<String>, BoxError> {
        let calls = (4_000_000 / answer.body.len()).clamp(10, 200) as u32;
        let mut samples = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            samples[0].push(self.each(calls, &ours)?);
            samples[1].push(self.each(calls, &async || self.post(url, answer, true).await)?);
            samples[2].push(self.each(calls, &async || self.post(url, answer, false).await)?);
        }
        let [ours, parsed, bytes] = samples.map(median);
        let ratio = |peer| format!("{:.2}x", ours.div_duration_f64(peer));
        Ok(vec![
            name.into(),
            format!("{ours:.1?}"),
            format!("{parsed:.1?}"),
            ratio(parsed),
            format!("{bytes:.1?}"),
            ratio(bytes),
        ])
    }

    fn streams(&self) -> Result<(), BoxError> {
        let many = [1_000, 10_000, 100_000].map(|chunks| (chunks, 32));
        let large = [100_000, 1_000_000, 10_000_000].map(|bytes| (1, bytes));
        let mut rows = Vec::new();
        for (chunks, bytes) in many.into_iter().chain(large) {
            let answer = Answer::stream(chunks, bytes);
            let (_, agent) = self.start(&self.in_memory, &answer)?;
            let samples: Result<Vec<_>, _> =
                (0..9).map(|_| self.each(1, &async || send(&agent, &answer).await)).collect();
            let (time, size) = (median(samples?), answer.body.len() as f64);
            rows.push(vec![
                format!("{chunks} x {bytes} B"),
                format!("{:.2} MB", size / 1e6),
                format!("{time:.2?}"),
                format!("{:.2} ns", time.as_secs_f64() * 1e9 / size),
            ]);
        }
        print_table(&["Chunks", "On the wire", "Time", "A byte"], &rows);
        Ok(())
    }

    fn start(&self, client: &Client, answer: &Answer) -> Result<(String, RemoteAgent), BoxError> {
        let url = canned::serve(answer.clone())?;
        let agent = client.agent("canned", &url).bearer(TOKEN).build()?;
        agent.approve(&self.runtime.block_on(agent.refresh())?)?;
        Ok((url, agent))
    }

    /// The time of one call, out of `calls` in a row.
    fn each(
        &self,
        calls: u32,
        call: &impl AsyncFn() -> Result<(), BoxError>,
    ) -> Result<Duration, BoxError> {
        let all = async {
            for _ in 0..calls {
                call().await?;
            }
            Ok::<_, BoxError>(())
        };
        let (result, time) = timed(|| self.runtime.block_on(all));
        result.map(|()| time / calls)
    }

    /// The same call written by hand: no timeout, cap, approval or masking.
    async fn post(&self, url: &str, answer: &Answer, parses: bool) -> Result<(), BoxError> {
        let method = if answer.streams { "SendStreamingMessage" } else { "SendMessage" };
        let message =
            json!({"messageId": canned::ID, "role": "ROLE_USER", "parts": [{"text": QUESTION}]});
        let call =
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}});
        let request =
            self.bare.post(url).bearer_auth(TOKEN).header("a2a-version", "1.0").json(&call);
        let body = request.send().await?.error_for_status()?.bytes().await?;
        if parses && answer.streams {
            for json in
                str::from_utf8(&body)?.lines().filter_map(|line| line.strip_prefix("data: "))
            {
                black_box(serde_json::from_str::<Value>(json)?);
            }
        } else if parses {
            black_box(serde_json::from_slice::<Value>(&body)?);
        }
        Ok(())
    }
}

async fn send(agent: &RemoteAgent, answer: &Answer) -> Result<(), BoxError> {
    let reply = agent.send(QUESTION).await?;
    let text = reply.task().and_then(|task| task.artifacts.first()?.parts.first()?.as_text());
    if reply.state() != TaskState::Completed || text.map(str::len) != Some(answer.text_bytes) {
        return Err("the result is not the one that was served".into());
    }
    Ok(())
}
