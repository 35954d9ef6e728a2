//! An orchestrator splits a job among workers that run at the same time, and joins their answers.

use agent_core::testing::ScriptedModel;
use agent_core::{Assistant, BoxError, Identity, Model, Outcome, Subagent};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    review(examples::model_or(script())?).await?;
    Ok(())
}

async fn review(model: impl Model) -> Result<Outcome, BoxError> {
    // The workers have no model of their own, so they use their parent's.
    let worker = |key: &str, field: &str| {
        Assistant::builder(key)
            .parent("lead")
            .description(format!("Reviews a change for {field}."))
            .role("Code reviewer")
            .scope(format!("Only {field}. Answer in one sentence."))
            .build()
    };
    let lead = Assistant::builder("lead")
        .prompt("Have every reviewer look at the change at once. Then give one verdict.")
        .model(model)
        .delegate(worker("security", "security")?)
        .delegate(worker("speed", "performance")?)
        .build()?;

    let change = r#"for id in ids { db.query(format!("DELETE FROM carts WHERE id = {id}")) }"#;
    Ok(lead.run(Identity::local(), change).on_event(examples::show).await?)
}

fn script() -> ScriptedModel {
    let task =
        json!({"task": "Review a loop that deletes carts one by one, with SQL built by format!."});
    ScriptedModel::new()
        .calls([("security", task.clone()), ("speed", task)])
        .say("The id goes into the SQL unescaped, so bind it as a parameter.")
        .say("One query a cart is slow, so delete them in one statement.")
        .say("Not yet: use a single DELETE, with the ids bound as a parameter.")
}

#[cfg(test)]
#[tokio::test]
async fn both_workers_answer_before_the_verdict() -> Result<(), BoxError> {
    let model = script();
    let history = review(model.clone()).await?.history;
    assert!(history[2].text().contains("unescaped") && history[3].text().contains("slow"));
    Ok(model.finish()?)
}
