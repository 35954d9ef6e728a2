//! `agents tool`.

use agent_core::Pending;
use agent_core::terminal::OneLine;
use agent_host::Project;
use serde_json::{Value, json};

use crate::args::{Shared, ToolArgs};
use crate::console::{self, DIM, PLAIN};
use crate::project::{asking_for_trust, load_for};
use crate::{Exit, Result, render};

pub(crate) async fn tool(shared: &Shared, args: ToolArgs) -> Result {
    let project = load_for(shared, &args.agent)?;
    let Some(name) = &args.tool else {
        return list(shared, &project, &args.agent).await;
    };
    let tool = asking_for_trust(&project, || project.tool(&args.agent, name)).await?;
    if args.dry_run {
        console::result(PLAIN, tool.dry_run(shared.caller(), args.args).await?.trim_end())?;
        return Ok(Exit::Done);
    }
    let approves = |call: &Pending| {
        args.allow || {
            crate::run::show_for_approval(call);
            console::confirm("Allow?")
        }
    };
    let Some(output) = tool.call(shared.caller(), args.args, approves).await? else {
        console::note(DIM, "Nothing was sent. Pass --allow to approve the call.");
        return Ok(Exit::Paused);
    };
    if project.is_mock(&args.agent, name) {
        render::mark_mock(name);
    }
    console::result(PLAIN, output.text)?;
    for media in &output.media {
        let kind = media.inline().map_or("a link", |(media_type, _)| media_type);
        console::note(DIM, format_args!("A model would also get a file ({}).", OneLine(kind)));
    }
    Ok(Exit::Done)
}

async fn list(shared: &Shared, project: &Project, agent: &str) -> Result {
    let tools = asking_for_trust(project, || project.tools(agent)).await?;
    if shared.json {
        let rows = tools.iter().map(|tool| {
            json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
        });
        console::json(&Value::from_iter(rows))?;
        return Ok(Exit::Done);
    }
    if tools.is_empty() {
        console::note(DIM, format_args!("{agent} has no tools."));
    }
    let width = tools.iter().map(|tool| tool.name.len()).max().unwrap_or_default();
    for tool in &tools {
        let summary = render::shortened(tool.description.lines().next().unwrap_or_default());
        let mock = if project.is_mock(agent, &tool.name) { "(mock) " } else { "" };
        console::result(
            PLAIN,
            format!("{:width$}  {mock}{}", tool.name, OneLine(summary)).trim_end(),
        )?;
    }
    Ok(Exit::Done)
}
