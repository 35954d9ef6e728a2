//! Middleware on a tree with a delegate and a handoff: redaction, a guardrail, a model for each
//! tenant, a fallback and a quota.
//!
//! ```sh
//! cargo run --example guarded_desk
//! ```

#![expect(clippy::print_stdout, reason = "the example shows what happens")]

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use agent_core::middleware::{Fallback, InputGuardrail, ModelCall, NextModel, Redact};
use agent_core::testing::ScriptedModel;
use agent_core::{
    AgentContext, Assistant, BoxError, Caller, Event, Message, Middleware, Model, ModelError,
    ModelErrorKind, ModelResponse, Refusal, Registry, Subagent, Usage, async_trait,
};
use agent_memory::{Memories, MemorySettings};
use serde_json::json;

const CARD_NUMBER: &str = r"\d(?:[ -]?\d){12,18}";

/// Sends a tenant's calls to its own model, which has its own key.
struct ModelByTenant(HashMap<&'static str, Arc<dyn Model>>);

#[async_trait]
impl Middleware for ModelByTenant {
    async fn model(
        &self,
        mut call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let own = context.identity().tenant().and_then(|tenant| self.0.get(tenant));
        call.model = own.map_or(call.model, |model| &**model);
        next.run(call).await
    }
}

/// Counts down the tenant's tokens, which come with the caller. Replicas would keep them in a database.
struct Quota;

#[async_trait]
impl Middleware for Quota {
    async fn model(
        &self,
        call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let left = context.value::<Arc<AtomicI64>>()?;
        if left.load(Relaxed) <= 0 {
            return Err(Refusal::new("quota", "This month's quota is used up.").into());
        }
        let response = next.run(call).await?;
        left.fetch_sub(response.usage.total_tokens().try_into()?, Relaxed);
        Ok(response)
    }
}

/// The desk, and the models behind it: the tenant's own, and the backup.
fn desk(store: &Memories) -> Result<(Arc<dyn Subagent>, [ScriptedModel; 2]), BoxError> {
    let reply =
        |text: &str| ModelResponse::new(Message::assistant(text)).with_usage(Usage::new(500, 20));
    let acme = ScriptedModel::new()
        .call("orders", json!({"task": "Find the order paid with card 4111 1111 1111 1111."}))
        .fail(ModelError::new(ModelErrorKind::RateLimited, "too many requests"))
        .call("transfer_to_billing", json!({}))
        .respond(reply("I have refunded order 7 to card 4111 1111 1111 1111 just now."));
    let backup = ScriptedModel::new().respond(reply("It is order 7."));

    let memory = store.for_agent(MemorySettings::default())?;
    let agent = |key, prompt| {
        Assistant::builder(key).prompt(prompt).model(backup.clone()).memory(memory.clone())
    };
    let orders = agent("orders", "You find orders.").parent("desk").build()?;
    let billing = agent("billing", "You give refunds.").parent("desk").build()?;
    let on_topic = InputGuardrail::new(async |text, _| match text.contains("homework") {
        true => Err(Refusal::new("off_topic", "I can only help with your orders.").into()),
        false => Ok(()),
    });
    let registry = Registry::builder()
        .agent(agent("desk", "You help customers.").delegate(orders).handoff(billing).build()?)
        .store(store.clone())
        .middleware(Redact::new([CARD_NUMBER])?)
        .middleware(on_topic)
        .middleware(Quota)
        .middleware(ModelByTenant([("acme", Arc::new(acme.clone()) as _)].into()))
        .middleware(Fallback::to(backup.clone()))
        .build()?;
    Ok((registry.get("desk").ok_or("no such agent")?, [acme, backup]))
}

/// Plays the conversation, and gives each reply or refusal.
async fn converse(
    desk: &Arc<dyn Subagent>,
    listener: impl Fn(&Event) + Clone + Send + Sync + 'static,
) -> Vec<String> {
    let ana = Caller::new("acme", "ana").thread("t1").value(Arc::new(AtomicI64::new(1000)));
    let mut replies = Vec::new();
    for text in
        ["Do my homework.", "Refund what I paid with 4111-1111-1111-1111.", "And my other order?"]
    {
        println!("> {text}");
        replies.push(match desk.run(ana.clone(), text).on_event(listener.clone()).await {
            Ok(outcome) => outcome.text().into_owned(),
            Err(failed) => failed.error.public_message(),
        });
    }
    replies
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    converse(&desk(&Memories::in_memory())?.0, examples::show).await;
    Ok(())
}

#[cfg(test)]
#[tokio::test]
async fn a_card_number_reaches_no_model_event_store_or_memory() -> Result<(), BoxError> {
    let (store, events) = (Memories::in_memory(), Arc::<std::sync::Mutex<Vec<Event>>>::default());
    let ((desk, models), log) = (desk(&store)?, Arc::clone(&events));
    let replies = converse(&desk, move |event| log.lock().unwrap().push(event.clone())).await;
    let refunded = "I have refunded order 7 to card [redacted] just now.";
    assert_eq!(
        replies,
        ["I can only help with your orders.", refunded, "This month's quota is used up."]
    );

    let export = store
        .export(&agent_memory::Selection::user(&agent_core::Identity::new("acme", "ana")))
        .await?;
    assert!(!export.memories.is_empty() && !export.conversations.is_empty());
    let requests = models.each_ref().map(ScriptedModel::requests);
    let everything = format!("{requests:?} {:?} {}", events.lock().unwrap(), json!(export));
    // The scripted model streams word by word, so the number comes in four pieces.
    assert!(["4111 ", "4111-", "1111 ", "homework"].iter().all(|text| !everything.contains(text)));
    Ok(models.iter().try_for_each(ScriptedModel::finish)?)
}
