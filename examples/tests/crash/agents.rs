//! The trees that are killed. Their models decide from the request alone, so any process can go on.

use std::sync::Arc;

use agent_core::tools::FunctionTool;
use agent_core::*;
use serde_json::{Value, json};

use crate::boundary::bounded;

/// The tools that must never happen twice, and the one that may.
pub(crate) const EFFECTS: [&str; 6] = ["notify", "audit", "refund", "pay", "file", "hold"];
pub(crate) const IDEMPOTENT: &str = "reserve";

pub(crate) fn build(name: &str) -> Arc<dyn Subagent> {
    match name {
        "desk" => Arc::new(three_levels().unwrap()),
        _ => Arc::new(pipeline().unwrap()),
    }
}

/// A handoff, and then two levels of delegates with an approval at the bottom.
fn three_levels() -> Result<Assistant, Faults> {
    let clerk = assistant("clerk", &[&[IDEMPOTENT, "refund"]])
        .tool(effect(IDEMPOTENT).assume_idempotent())
        .tool(effect("refund").require_approval());
    let manager = assistant("manager", &[&["clerk"], &["audit"]])
        .delegate(clerk.build()?)
        .tool(effect("audit"));
    let billing = assistant("billing", &[&["manager"], &["notify"]])
        .delegate(manager.build()?)
        .tool(effect("notify"));
    assistant("desk", &[&["transfer_to_billing"]]).handoff(billing.build()?).build()
}

/// An assistant, a refiner, a proxy and a custom agent.
fn pipeline() -> Result<Pipeline, Faults> {
    let payer = assistant("payer", &[&["pay"]]).tool(effect("pay")).build()?;
    let writer = assistant("writer", &[]).build()?;
    let judge = assistant("judge", &[]).build()?;
    let ledger = Proxy::builder("ledger").tool(effect(IDEMPOTENT).assume_idempotent()).build()?;
    let filer = assistant("filer", &[&["file"]]).tool(effect("file")).build()?;
    Pipeline::builder("pipeline")
        .step(payer)
        .step(Refiner::builder("refiner", writer, judge).build()?)
        .step(Step::new(ledger).input(json!({"tool": IDEMPOTENT})))
        .step(Step::new(Own(Profile::new("own", ""), filer)).input("#{payer} #{refiner} #{ledger}"))
        .build()
}

async fn take_effect(name: &str, id: String) -> String {
    bounded(name, async { println!("@ effect {name} {id}") }).await;
    format!("{name}=done")
}

fn effect(name: &'static str) -> FunctionTool {
    tool(name, "", move |_: Value, context: Context| async move {
        Ok(take_effect(name, context.render("#{run.call_id}")?).await)
    })
}

fn assistant(key: &'static str, rounds: &'static [&'static [&'static str]]) -> AssistantBuilder {
    Assistant::builder(key).prompt("Work.").model(Plan { key, rounds })
}

/// Makes its rounds of calls, and then answers with what each gave.
struct Plan {
    key: &'static str,
    rounds: &'static [&'static [&'static str]],
}

#[async_trait]
impl Model for Plan {
    fn name(&self) -> &str {
        "plan"
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let own = || request.messages.iter().filter(|it| it.sender.as_deref() == Some(self.key));
        let message = match self.rounds.get(own().filter(|it| it.role == Role::Assistant).count()) {
            Some(tools) => {
                let call = |tool: &&str| ToolCall::new(*tool, *tool, r#"{"task": "Go."}"#);
                Message::assistant(Content::None).with_calls(tools.iter().map(call))
            }
            None if self.key == "judge" => Message::assistant(r#"{"accepted": true}"#),
            None => {
                let results = own().filter_map(|result| match result.tool_call_id.as_ref()? {
                    tool if result.is_interrupted() => Some(format!("{tool}=unknown")),
                    _ => Some(result.text().into_owned()),
                });
                Message::assistant(format!(
                    "{}({})",
                    self.key,
                    results.collect::<Vec<_>>().join(" ")
                ))
            }
        };
        bounded("a model call", async { println!("@ model {}", self.key) }).await;
        Ok(ModelResponse::new(message))
    }
}

/// Calls a model, does some work once, and delegates.
struct Own(Profile, Assistant);

#[async_trait]
impl Subagent for Own {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        let (context, request) = (turn.context(), turn.request());
        let (model, messages) = (Plan { key: "own", rounds: &[] }, [request.into()]);
        let plan = context.complete(&model, ModelRequest::new(&messages)).await?.message;
        let held = context.once("hold", async { Ok(take_effect("hold", "-".into()).await) }).await;
        let held = held.or_else(|error| {
            if error.is::<PublicError>() { Ok("hold=unknown".into()) } else { Err(error) }
        })?;
        let filed = context.delegate(self.1.clone(), plan.text().into_owned()).await?.text;
        Ok(format!("{} {held} {filed}", request.text()).into())
    }
}
