//! The commands for remote agents, and `agents serve`.

use std::net::IpAddr;

use agent_a2a::{Error, RemoteAgent, Trust};
use agent_core::Subagent;
use agent_host::Project;
use futures_util::{StreamExt, stream};

use crate::args::Shared;
use crate::console::{self, DIM, PLAIN};
use crate::interrupt::Interrupts;
use crate::project::{asking_for_trust, load, load_for};
use crate::{Exit, Result, wrong_usage};

const DOWNLOADS_AT_ONCE: usize = 16;

/// Reading it takes trust if it is kept in a database.
async fn status(project: &Project, agent: &RemoteAgent) -> Result<Trust> {
    asking_for_trust(project, || async { Ok(agent.status_async().await?) }).await
}

pub(crate) async fn refresh(shared: &Shared, only: Option<&str>) -> Result {
    let project = load(shared)?;
    let agents = only.map_or_else(|| project.remotes(), |key| Ok(vec![project.remote(key)?]))?;
    let Some(first) = agents.first() else {
        console::note(DIM, "There are no remote agents: add a file with `transport: a2a-remote`.");
        return Ok(Exit::Done);
    };
    if !project.role().consumes() {
        return Err(Error::NotEnabled.into());
    }
    // A database that needs trust, or is down, is reported once and not for each agent.
    status(&project, first).await?;
    let mut downloads = stream::iter(&agents)
        .map(|agent| async { (&agent.profile().key, agent.refresh().await) })
        .buffered(DOWNLOADS_AT_ONCE);
    let mut exit = Exit::Done;
    while let Some((key, refreshed)) = downloads.next().await {
        match refreshed.as_ref().map(|status| status.pending()) {
            Ok(None) => console::result(PLAIN, format_args!("{key}: approved"))?,
            Ok(Some(reason)) => console::result(
                PLAIN,
                format_args!("{key}: pending ({reason}); review it with `agents approve {key}`"),
            )?,
            Err(error) => {
                console::error(format_args!("{key}: {error}"));
                if matches!(error, Error::Credentials { .. }) {
                    console::note(DIM, "A variable that is set is read only after `agents trust`.");
                }
                exit = Exit::Failed;
            }
        }
    }
    Ok(exit)
}

pub(crate) async fn approve(shared: &Shared, key: &str, yes: bool) -> Result {
    let project = load(shared)?;
    let agent = project.remote(key)?;
    let reviewed = status(&project, &agent).await?;
    console::result(PLAIN, &reviewed)?;
    // When approving is sure to fail, its error says why, and there is nothing to ask.
    let needs_answer =
        !yes && !reviewed.is_approved() && reviewed.card().is_some() && project.role().consumes();
    if needs_answer
        && !console::confirm(format_args!("Let {key} receive tasks and its credentials?"))
    {
        return Err(if console::is_interactive() {
            "not approved"
        } else {
            "not approved: review the card, and pass --yes"
        }
        .into());
    }
    agent.approve_async(&reviewed).await?;
    console::note(PLAIN, format_args!("{key} is approved, until its card or endpoint changes."));
    Ok(Exit::Done)
}

pub(crate) async fn revoke(shared: &Shared, key: &str) -> Result {
    let project = load(shared)?;
    let agent = project.remote(key)?;
    asking_for_trust(&project, || async { Ok(agent.revoke_async().await?) }).await?;
    console::note(
        PLAIN,
        format_args!("{key} is pending, and receives nothing until it is approved again."),
    );
    Ok(Exit::Done)
}

pub(crate) async fn exchanges(shared: &Shared) -> Result {
    let (project, user) = (load(shared)?, shared.identity());
    let mut exchanges = asking_for_trust(&project, || project.exchanges_async(&user)).await?;
    exchanges.retain(|exchange| {
        shared.thread.as_ref().is_none_or(|thread| exchange.conversation.thread == *thread)
    });
    if shared.json {
        console::json(&exchanges)?;
    } else if exchanges.is_empty() {
        console::note(DIM, "Nothing has been sent to a remote agent for this user.");
    } else {
        exchanges.iter().try_for_each(|exchange| console::result(PLAIN, exchange))?;
    }
    Ok(Exit::Done)
}

async fn warn_of_pending_agents(project: &Project) {
    for listing in project.list_async("").await.unwrap_or_default() {
        if let Some(reason) = listing.remote.as_ref().and_then(|status| status.pending()) {
            let key = &listing.profile.key;
            console::warn(format_args!(
                "calls to {key} will fail, since it is pending ({reason}): run `agents refresh {key}` and `agents approve {key}`"
            ));
        }
    }
}

pub(crate) async fn serve(shared: Shared, key: &str, port: u16, host: Option<IpAddr>) -> Result {
    if shared.user.is_some() || shared.thread.is_some() {
        wrong_usage(
            "each caller has users and threads of its own, so --user and --thread do not apply",
        );
    }
    let project = load_for(&shared, key)?;
    let adjust = |settings: &mut agent_a2a::ServerSettings| {
        settings.host = host.unwrap_or(settings.host);
        settings.tenant = shared.tenant.clone().or(settings.tenant.take());
    };
    let server = asking_for_trust(&project, || project.server(key, adjust)).await?;
    warn_of_pending_agents(&project).await;
    let server = server.on_task_end(|task| console::note(PLAIN, task));
    let listening = server.prepare(move |caller| shared.with_variables(caller)).bind(port).await?;
    let announce_and_serve = |stop: agent_core::CancellationToken| async {
        console::result(PLAIN, listening.url())?;
        console::note(
            DIM,
            format_args!("Serving {key} over A2A on {}. Ctrl-C stops it.", listening.address()),
        );
        listening.serve_until(stop.cancelled_owned()).await
    };
    Interrupts::listen()?.during(announce_and_serve).await?;
    Ok(Exit::Done)
}
