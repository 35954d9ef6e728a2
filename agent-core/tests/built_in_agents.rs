//! Compiles the built-in agents as part of another crate, so that they can use only public API.

#[allow(
    dead_code,
    unused_imports,
    unreachable_pub,
    reason = "here they are not a library's exports"
)]
#[path = "../src/agents/mod.rs"]
mod agents;

// What the agents' `crate::` paths resolve to.
use agent_core::testing::ScriptedModel;
use agent_core::*;
use agents::{Assistant, Proxy};
use serde_json::{Value, json};

#[tokio::test]
async fn a_copy_of_the_assistant_is_wired_as_the_original_is() -> Result<(), BoxError> {
    let stock = tool("stock", "Counts the stock.", async |_: Value| Ok::<_, BoxError>("12 left"));
    let warehouse = Proxy::builder("warehouse").tool(stock).build()?;
    let billing = Assistant::builder("billing").prompt("Bill.").global(true);
    let billing = billing.model(ScriptedModel::new().say("Billed.")).build()?;
    let model =
        ScriptedModel::new().call("stock", json!({})).call("transfer_to_billing", json!({}));
    let desk =
        Assistant::builder("desk").prompt("Help.").model(model).delegate(warehouse).build()?;
    let registry = Registry::builder().agent(desk).agent(billing).build()?;

    let outcome =
        registry.get("desk").ok_or("no desk")?.run(Identity::local(), "Order one.").await?;

    assert_eq!(outcome.text(), "Billed.");
    assert!(outcome.history.iter().any(|message| message.text() == "12 left"));
    Ok(())
}

#[test]
fn a_registry_checks_a_copy_of_the_assistant_for_a_model() -> Result<(), BoxError> {
    let stock = tool("stock", "Counts the stock.", async |_: Value| Ok::<_, BoxError>("12 left"));
    let root = Proxy::builder("root").tool(stock).build()?;
    let desk =
        Assistant::builder("desk").prompt("Help.").parent(root).delegate("nobody").build()?;

    let faults = Registry::builder().agent(desk).build().err().unwrap_or_default();

    let found: Vec<_> = faults.iter().map(|fault| (fault.field.as_str(), fault.kind)).collect();
    assert_eq!(
        found,
        [("desk.delegates", FaultKind::UnknownAgent), ("desk.model", FaultKind::Invalid)]
    );
    Ok(())
}
