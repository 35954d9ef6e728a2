//! Three parts of your own in one run: a tool, an agent that pauses, and a [memory store](store).

#![expect(clippy::print_stdout, reason = "the example shows what happens")]

mod store;

use std::sync::atomic::{AtomicU32, Ordering};

use agent_core::testing::ScriptedModel;
use agent_core::{
    Assistant, BoxError, Caller, Context, Identity, Profile, Reply, Subagent, Tool, ToolDefinition,
    ToolResult, Turn, async_trait,
};
use agent_memory::{Memories, MemorySettings, Scope};
use serde_json::{Value, json};

use crate::store::ListStore;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    agent_memory::conformance::check(ListStore::default()).await?;
    println!("The store passes the conformance suite.");
    dine(script()).await
}

async fn dine(model: ScriptedModel) -> Result<(), BoxError> {
    let memories = Memories::new(ListStore::default());
    let waiter = Assistant::builder("waiter")
        .prompt("You look after a restaurant's guests.")
        .model(model)
        .tool(Menu::new(&[("satay", "peanuts"), ("risotto", "milk")]))
        .delegate(Reservations::new())
        .memory(memories.for_agent(MemorySettings::default().store_to(Scope::Agent))?)
        .build()?;
    let ana = Identity::new("bistro", "ana");

    let monday = Caller::from(ana.clone()).thread("monday");
    let request = "A table for two, please. I am allergic to peanuts.";
    let paused = waiter.run(monday.clone(), request).store(memories.clone()).await?;
    let question = paused.pending().first().ok_or("nothing was asked")?;
    println!("{} asks: {question}", question.agent);
    let booked = waiter.resume(monday, [question.answer("Ana")]);
    println!("{}", booked.store(memories.clone()).await?.text());

    // A new conversation, which only memory links to the first.
    let advice = waiter.run(ana, "Am I allergic to the satay?").store(memories);
    println!("{}", advice.await?.text());
    Ok(())
}

/// A tool whose schema is known only at run time. With a fixed one, `agent_core::tool` is shorter.
struct Menu {
    definition: ToolDefinition,
    allergens: &'static [(&'static str, &'static str)],
}

impl Menu {
    fn new(allergens: &'static [(&str, &str)]) -> Self {
        let dishes: Vec<_> = allergens.iter().map(|(dish, _)| dish).collect();
        let schema = json!({"type": "object", "properties": {"dish": {"enum": dishes}}, "required": ["dish"]});
        let definition = ToolDefinition::new("allergens", "Lists a dish's allergens.", schema);
        Self { definition, allergens }
    }
}

#[async_trait]
impl Tool for Menu {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, arguments: Value, _: &Context) -> ToolResult {
        let found = self.allergens.iter().find(|(dish, _)| arguments["dish"] == *dish);
        Ok(found.ok_or("there is no such dish")?.1.into())
    }
}

/// An agent with no model, which holds a table and then asks whose it is.
struct Reservations {
    profile: Profile,
    next_table: AtomicU32,
}

impl Reservations {
    fn new() -> Self {
        Self {
            profile: Profile::new("reservations", "Books a table."),
            next_table: AtomicU32::new(1),
        }
    }
}

#[async_trait]
impl Subagent for Reservations {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        // After the pause this runs again from the top. Without `once` it would hold a second table.
        let hold = async { Ok(self.next_table.fetch_add(1, Ordering::Relaxed)) };
        let table = turn.context().once("hold", hold).await?;
        let name = turn.context().ask("Under what name?")?;
        Ok(format!("Table {table} is booked for {name}.").into())
    }
}

fn script() -> ScriptedModel {
    ScriptedModel::new()
        .call("reservations", json!({"task": "Book a table for two."}))
        .say("Your table is booked.")
        .call("allergens", json!({"dish": "satay"}))
        .say("Yes, the satay has peanuts.")
}

#[cfg(test)]
#[tokio::test]
async fn the_parts_work_together() -> Result<(), BoxError> {
    agent_memory::conformance::check(ListStore::default()).await?;

    let model = script();
    dine(model.clone()).await?;
    let requests = model.requests();
    assert_eq!(requests[1].messages[3].text(), "Table 1 is booked for Ana.");
    assert!(requests[2].messages[1].text().contains("allergic to peanuts"));
    assert_eq!(requests[3].messages[4].text(), "peanuts");
    Ok(model.finish()?)
}
