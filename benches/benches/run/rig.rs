//! The same ten steps in rig.

use std::convert::Infallible;
use std::time::Duration;

use agent_core::BoxError;
use agent_core::schema::schema_of;
use benches::timed;
use rig_agent::prelude::{AgentBuilder, Tool};
use rig_agent::tool::ToolContext;
use rig_core::test_utils::{MockCompletionModel, MockTurn};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::workload::{ANSWER, CALLS, DESCRIPTION, Lookup, Order, PROMPT, QUESTION, TOOL};

struct OrderStatus {
    result_bytes: usize,
    /// Made beforehand, so that rig does not pay for it on each step.
    parameters: Value,
}

impl Tool for OrderStatus {
    const NAME: &'static str = TOOL;
    type Args = Lookup;
    type Output = Order;
    type Error = Infallible;

    fn description(&self) -> String {
        DESCRIPTION.to_owned()
    }

    fn parameters(&self) -> Value {
        self.parameters.clone()
    }

    async fn call(&self, _: &mut ToolContext, lookup: Lookup) -> Result<Order, Infallible> {
        Ok(lookup.find(self.result_bytes))
    }
}

pub(crate) fn time(runtime: &Runtime, result_bytes: usize) -> Result<Duration, BoxError> {
    let calls = (0..CALLS)
        .map(|order| MockTurn::tool_call(format!("call_{order}"), TOOL, Lookup::arguments(order)));
    let model = MockCompletionModel::from_turns(calls.chain([MockTurn::text(ANSWER)]));
    let tool = OrderStatus { result_bytes, parameters: schema_of::<Lookup>() };
    let agent = AgentBuilder::new(model.clone()).preamble(PROMPT).tool(tool).build();
    let (answer, time) =
        timed(|| runtime.block_on(agent.prompt(QUESTION).max_turns(CALLS + 1).into_future()));
    answer?;
    assert_eq!(model.request_count(), CALLS + 1);
    Ok(time)
}
