//! The agent that the official conformance kit (`a2aproject/a2a-tck`) expects: it acts by the prefix of each `messageId`.
//!
//! `cargo run -p agent-a2a --features server --example a2a_conformance -- 9999`

use std::time::Duration;

use agent_a2a::ServerSettings;
use agent_a2a::protocol::{Artifact, Part};
use agent_a2a::server::{Incoming, Rejected, Server};
use agent_core::{BoxError, Profile, Reply, Subagent, Turn, async_trait};
use serde_json::json;

/// Long enough for the kit to subscribe to the task while it runs.
const LONG_TASK: Duration = Duration::from_secs(4);

struct Conformance(Profile);

#[async_trait]
impl Subagent for Conformance {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        let incoming = turn.context().value::<Incoming>()?;
        let is = |prefix| incoming.message().message_id.starts_with(prefix);
        let artifact = |part| Artifact::new("output", [part]);
        // Questions that were answered before are replayed, so this asks until one is new.
        if is("tck-input-required") {
            loop {
                turn.context().ask("What next?")?;
            }
        }
        let part = if is("tck-reject-task") {
            return Err(Rejected::new("rejected").into());
        } else if is("tck-message-response") {
            incoming.reply_directly();
            Part::text("Direct message response")
        } else if is("test-resubscribe-message-id") || is("tck-delayed-complete") {
            tokio::time::sleep(LONG_TASK).await;
            Part::text("Done")
        } else if is("tck-stream-artifact-chunked") {
            incoming.append_artifact(artifact(Part::text("chunk-1 ")), false);
            Part::text("chunk-2")
        } else if is("tck-artifact-file-url") {
            Part::url("https://example.com/output.txt", "text/plain").named("output.txt")
        } else if is("tck-artifact-file") || is("tck-stream-artifact-file") {
            Part::bytes("File content", "text/plain").named("output.txt")
        } else if is("tck-artifact-data") {
            Part::data(json!({"key": "value", "count": 42}))
        } else {
            let texts = [
                ("tck-artifact-text", "Generated text content"),
                ("tck-stream-artifact-text", "Streamed text content"),
                ("tck-stream-001", "Stream hello from TCK"),
                ("tck-stream-003", "Stream task lifecycle"),
                ("tck-stream-ordering-001", "Ordered output"),
            ];
            let text = texts.into_iter().find(|(prefix, _)| is(prefix));
            Part::text(text.map_or("Hello from TCK", |(_, text)| text))
        };
        incoming.append_artifact(artifact(part), true);
        Ok("".into())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let port = std::env::args().nth(1).ok_or("usage: a2a_conformance PORT")?.parse()?;
    let agent = Conformance(Profile::new("conformance", "Acts as the A2A conformance kit asks."));
    // The kit asks for no version, and some of its releases allow no field that 1.0 does not have.
    let mut settings = ServerSettings::default();
    settings.legacy_card_fields = false;
    Ok(Server::new(agent)
        .settings(settings)
        .bind(port)
        .await?
        .serve_until(std::future::pending())
        .await?)
}
