//! The lines in a chat that are for the command, and not for the model.

use crate::args::Shared;
use crate::console::{self, PLAIN};
use crate::{Exit, Result, project, remote};

const HELP: &str = "\
/agents [WORD]           list the agents, with each remote one's card and state
/approve AGENT           show a remote agent's card, and approve it
/revoke AGENT            withdraw that approval
/refresh-agents [AGENT]  download the cards of remote agents again
/a2a                     show the cards, and recent remote tasks with their messages
/help                    show this list
/exit                    leave";

/// Does what the line says. `None` if it is a message, as is one that begins with a path such as `/etc/hosts`.
pub(super) async fn perform(shared: &Shared, line: &str) -> Option<Result> {
    let line = line.strip_prefix('/')?;
    let (command, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let argument = Some(rest.trim()).filter(|rest| !rest.is_empty());
    Some(match (command.to_lowercase().as_str(), argument) {
        ("agents", words) => list(shared, words.unwrap_or_default()).await,
        ("approve", Some(agent)) => {
            let (agent, yes) =
                agent.strip_suffix("--yes").map_or((agent, false), |a| (a.trim(), true));
            remote::approve(shared, agent, yes).await
        }
        ("revoke", Some(agent)) => remote::revoke(shared, agent).await,
        ("refresh-agents", agent) => remote::refresh(shared, agent).await,
        ("a2a", _) => cards_and_exchanges(shared).await,
        ("help", _) => crate::print(HELP),
        (word, None) if word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            Err(format!("`/{line}` is not a whole command, and was not sent:\n{HELP}").into())
        }
        _ => return None,
    })
}

/// On a terminal, each remote agent that has a card can be approved or revoked with one key.
async fn list(shared: &Shared, words: &str) -> Result {
    project::list(shared, words).await?;
    if !console::is_interactive() {
        return Ok(Exit::Done);
    }
    let project = project::load(shared)?;
    for agent in project.list_async(words).await? {
        let key = &agent.profile.key;
        let Some(shown) = agent.remote.filter(|remote| remote.card().is_some()) else { continue };
        let (letter, verb) = if shown.is_approved() { ("r", "revoke") } else { ("a", "approve") };
        if console::ask(format_args!("{key}: `{letter}` to {verb}, or Enter to leave it:"))
            == letter
        {
            if shown.is_approved() {
                remote::revoke(shared, key).await
            } else {
                remote::approve(shared, key, false).await
            }?;
        }
    }
    Ok(Exit::Done)
}

async fn cards_and_exchanges(shared: &Shared) -> Result {
    for agent in project::load(shared)?.list_async("").await? {
        if let Some(remote) = &agent.remote {
            console::result(PLAIN, format_args!("{}: {remote}", agent.profile.key))?;
        }
    }
    remote::exchanges(shared).await
}
