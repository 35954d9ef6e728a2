//! A shop's support desk: webhooks, a knowledge base, a WhatsApp template, memory and a remote
//! agent, inside a small context window. Every server is started here, on loopback.

#![expect(clippy::print_stdout, reason = "the example shows the conversation")]

mod script;
mod servers;

use agent_a2a::RemoteAgent;
use agent_context::{Encoding, Limit, Trimmer};
use agent_core::{Assistant, BoxError, Caller, History, Model, Subagent};
use agent_memory::{LocalRetriever, Memories, MemorySettings, Scope};
use agent_tools::{KnowledgeBase, Webhook, WhatsAppTemplate};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    play(examples::model_or(script::model())?).await?;
    Ok(())
}

async fn support_agent(model: impl Model, memories: &Memories) -> Result<Assistant, BoxError> {
    let shop = servers::start_shop().await?;

    let order_status = Webhook::get("order-status", format!("{shop}/orders/#{{order_id}}"))
        .description("Looks up one order.")
        .header("Authorization", "Bearer #{shop_token}")
        .parameter("order_id", json!({"type": "string"}))
        .jmespath_query("{status: status, items: items[].name, carrier: delivery.carrier}")
        .build()?;
    let start_return = Webhook::post("start-return", format!("{shop}/returns"))
        .description("Starts the return of an order.")
        .header("Authorization", "Bearer #{shop_token}")
        .body_schema(json!({"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}))
        .require_approval()
        .build()?;
    let policies = KnowledgeBase::builder("policies", "Searches the shop's policies.")
        .document("policies.md", include_str!("policies.md"))
        .retriever(LocalRetriever::new())
        .passage_chars(200)
        .limit(1)
        .build()?;
    let return_label = WhatsAppTemplate::builder("return_label", "en_US")
        .description("Sends the customer the label of a return.")
        .parameter("return_id", json!({"type": "string"}))
        .body(["#{return_id}"])
        .mock()
        .build()?;

    // No task goes to a remote agent before its card is approved. An application shows the card to a person first.
    let courier = RemoteAgent::builder("courier", servers::start_courier().await?)
        .description("Knows where parcels are.")
        .anonymous()
        .build()?;
    courier.approve(&courier.refresh().await?)?;

    Ok(Assistant::builder("support")
        .prompt("You help the customers of our #{city} shop. Use your tools, and be brief.")
        .model(model)
        .tools([order_status, start_return])
        .tool(policies)
        .tool(return_label)
        .delegate(courier)
        .memory(
            memories.for_agent(
                MemorySettings::default().store_to(Scope::Agent).tools(false).limit(2),
            )?,
        )
        .context(Trimmer::new(Limit::Tokens(600)).counter(Encoding::O200kBase))
        .build()?)
}

/// Plays the customer's conversations, and gives the history of each.
async fn play(model: impl Model) -> Result<Vec<History>, BoxError> {
    let memories = Memories::in_memory();
    let agent = support_agent(model, &memories).await?;
    let customer = Caller::new("shoe-shop", "customer-17")
        .variable("city", "Berlin")
        .variable("whatsapp_to", "+15550100123")
        .secret("shop_token", servers::SHOP_TOKEN);

    let mut histories = Vec::new();
    for (thread, lines) in script::CUSTOMER {
        println!("\n=== {thread} ===");
        let (customer, mut history) = (customer.clone().thread(*thread), History::default());
        for line in *lines {
            println!("\ncustomer: {line}");
            let mut outcome = agent
                .run(customer.clone(), *line)
                .history(history)
                .on_event(examples::show)
                .await?;
            while let [pending, ..] = outcome.pending() {
                println!("  .. {pending}: approved");
                let run = agent.resume(customer.clone(), [pending.approve()]);
                outcome = run.history(outcome.history).on_event(examples::show).await?;
            }
            history = outcome.history;
        }
        histories.push(history);
    }
    Ok(histories)
}

#[cfg(test)]
#[tokio::test]
async fn every_tool_works_the_window_is_trimmed_and_memory_carries_over() -> Result<(), BoxError> {
    let model = script::model();
    let histories = play(model.clone()).await?;
    assert!(histories[0].iter().all(|message| !message.is_error));

    let requests = model.requests();
    let [.., end_of_first, second] = requests.as_slice() else { panic!("too few requests") };
    assert!(end_of_first.messages.len() < histories[0].len());
    assert!(second.messages[1].text().contains("size 43"));
    Ok(model.finish()?)
}
