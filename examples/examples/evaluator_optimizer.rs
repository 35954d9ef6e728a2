//! One agent drafts, another judges, and the draft is redone until it passes or the rounds run out.

use agent_core::testing::ScriptedModel;
use agent_core::{
    Assistant, BoxError, Field, Identity, Model, Outcome, OutputSchema, Refiner, Subagent,
};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    refine(examples::model_or(script())?).await?;
    Ok(())
}

async fn refine(model: impl Model) -> Result<Outcome, BoxError> {
    let writer =
        Assistant::builder("writer").prompt("You write error messages.").model(model).build()?;
    let verdict = OutputSchema::from_fields([
        Field::boolean("accepted").required(),
        Field::string("feedback"),
    ])?;
    let critic = writer
        .copy_as("critic")
        .prompt("Accept an error message only if it names the cause and the remedy.")
        .output(verdict)
        .build()?;
    let editor = Refiner::builder("editor", writer, critic).max_rounds(3).build()?;

    let task = "Write the message for an upload that is over the 10 MB limit.";
    Ok(editor.run(Identity::local(), task).on_event(examples::show).await?)
}

fn script() -> ScriptedModel {
    ScriptedModel::new()
        .say("Upload failed.")
        .say(r#"{"accepted": false, "feedback": "Say why, and what to do."}"#)
        .say("This file is over the 10 MB limit. Compress it or split it, and try again.")
        .say(r#"{"accepted": true}"#)
}

#[cfg(test)]
#[tokio::test]
async fn the_second_draft_is_accepted() -> Result<(), BoxError> {
    let model = script();
    assert!(refine(model.clone()).await?.text().starts_with("This file is over"));
    Ok(model.finish()?)
}
