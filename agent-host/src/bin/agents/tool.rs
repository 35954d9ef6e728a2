//! `agents tool`.

use agent_core::Pending;
use agent_core::terminal::OneLine;

use crate::args::{Shared, ToolArgs};
use crate::console::{self, BOLD, DIM, PLAIN};
use crate::project::{asking_for_trust, load};
use crate::{Exit, Result};

pub(crate) async fn tool(shared: &Shared, args: ToolArgs) -> Result {
    let project = load(shared)?;
    let tool = asking_for_trust(&project, || project.tool(&args.agent, &args.tool)).await?;
    if args.dry_run {
        console::result(PLAIN, tool.dry_run(shared.caller(), args.args).await?.trim_end())?;
        return Ok(Exit::Done);
    }
    let approves = |call: &Pending| {
        args.allow || {
            console::note(BOLD, OneLine(call));
            console::confirm("Allow?")
        }
    };
    let Some(output) = tool.call(shared.caller(), args.args, approves).await? else {
        console::note(DIM, "Nothing was sent. Pass --allow to approve the call.");
        return Ok(Exit::Paused);
    };
    console::result(PLAIN, output.text)?;
    Ok(Exit::Done)
}
