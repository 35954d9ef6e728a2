mod auth;
mod bodies;
mod failures;
mod queries;
mod replies;
mod runs;
mod settings;
mod urls;

use agent_core::{Faults, Tool};
use agent_tools::{Webhook, WebhookBuilder, WebhookSettings};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

/// A webhook named `hook`, from the rest of its settings.
fn try_hook(mut settings: Value) -> Result<Webhook, Faults> {
    settings["name"] = json!("hook");
    WebhookBuilder::from(serde_json::from_value::<WebhookSettings>(settings).unwrap()).build()
}

fn hook(settings: Value) -> Webhook {
    try_hook(settings).unwrap()
}

fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

async fn api() -> Api {
    Api::answering(ok(json!({ "ok": true }))).await
}

fn text() -> Value {
    json!({ "type": "string" })
}
