//! After a wave, holds what is on disk against what the callers were told and the servers saw.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use agent_core::store::Lease;
use agent_core::{BoxError, History, Message, Role, ThreadStore};
use agent_memory::{Memories, Selection};

use crate::conversation::Account;
use crate::desk::Desk;
use crate::marks::{SECRET, Tag};
use crate::plan::{Service, TURNS};
use crate::wave::{Seen, Wave};

pub(crate) async fn stores(desk: &Desk, wave: &Wave, accounts: &[Account]) -> Result<(), BoxError> {
    // New connections see only what was committed.
    let database = desk.site.database()?;
    for account in accounts {
        let (first, key) = (account.first, account.first.key());
        let lease = Lease::new("audit", Duration::ZERO);
        match database.claim(&key, &lease).await {
            Ok(_) => conversation(wave, account, &database.history(&key).await?),
            Err(error) => wave.wrong(first, format_args!("the thread is not free: {error}")),
        }
        rows(wave, account, &database).await?;
        for exchange in desk.site.exchanges().exchanges(&key.identity)? {
            wave.inspect(first, "an exchange", &format!("{exchange:?}"));
            wave.saw(Seen::ExchangeStored);
        }
    }
    Ok(())
}

fn conversation(wave: &Wave, account: &Account, history: &History) {
    let first = account.first;
    if let Err(fault) = check_rounds(history) {
        wave.wrong(first, format_args!("{fault}: {history:?}"));
    }
    if !account.acknowledged.iter().all(|told| history.starts_with(told)) {
        wave.wrong(first, "a run returned messages that the store lacks");
    }
    let turns: Vec<_> = history.chunk_by(|_, next| next.role != Role::User).collect();
    if account.is_complete() && (turns.len() != TURNS || !history.pending().is_empty()) {
        wave.wrong(first, format_args!("it should have ended: {history:?}"));
    }
    for (number, turn) in turns.into_iter().enumerate() {
        let tag = first.at(number);
        if turn[0].text() == tag.question() {
            effects(wave, tag, turn);
        } else {
            wave.wrong(first, format_args!("turn {number} is {turn:?}"));
        }
    }
}

/// Each call has one result, before anything else is said. Only the last round may be open.
fn check_rounds(history: &[Message]) -> Result<(), &'static str> {
    let mut open = HashSet::new();
    for message in history {
        match &message.tool_call_id {
            Some(id) if open.remove(id) => {}
            Some(_) => return Err("a result answers no open call"),
            None if open.is_empty() => open.extend(message.tool_calls.iter().map(|call| &call.id)),
            None => return Err("a call has no result"),
        }
    }
    Ok(())
}

/// What the history says was done is what the servers did.
fn effects(wave: &Wave, tag: Tag, turn: &[Message]) {
    for service in Service::WITH_EFFECT {
        let arrived = wave.ledger().requests.get(&(tag, service)).copied();
        let mut calls = turn.iter().flat_map(|message| &message.tool_calls);
        let call = calls.find(|call| call.name == service.name());
        let result = call.and_then(|call| {
            turn.iter().find(|message| message.tool_call_id.as_ref() == Some(&call.id))
        });
        let succeeded = result.is_some_and(|result| !result.is_error);
        match arrived {
            Some(times @ 2..) => wave.wrong(tag, format_args!("{service:?} ran {times} times")),
            Some(_) if call.is_none() => {
                wave.wrong(tag, format_args!("{service:?} ran unrecorded"))
            }
            Some(_) if succeeded => wave.saw(Seen::Succeeded(service)),
            None if succeeded => wave.wrong(tag, format_args!("{service:?} is said to have run")),
            _ => {}
        }
        if succeeded
            && result.is_some_and(|result| result.text().contains("You sent Bearer [redacted]"))
        {
            wave.saw(Seen::EchoMasked(service));
        }
    }
}

/// All that is stored for the user is theirs, and each answered turn is remembered once.
async fn rows(wave: &Wave, account: &Account, database: &Memories) -> Result<(), BoxError> {
    let selection = Selection::user(&account.first.key().identity);
    let export = database.export(&selection).await?;
    wave.inspect(account.first, "the store", &serde_json::to_string(&export)?);
    for tag in &account.answered {
        for text in [tag.question(), tag.answer()] {
            let copies = export.memories.iter().filter(|it| it.entry.text == text);
            if let count @ (0 | 2..) = copies.count() {
                wave.wrong(*tag, format_args!("{count} memories say {text:?}"));
            }
        }
    }
    Ok(())
}

/// Reads the files themselves, free pages included. Closing one drops this process's locks on it,
/// so the database must not be in use.
pub(crate) fn no_secret_under(folder: &Path) -> Result<(), BoxError> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            no_secret_under(&path)?;
        } else if String::from_utf8_lossy(&std::fs::read(&path)?).contains(SECRET) {
            return Err(format!("{} holds a secret", path.display()).into());
        }
    }
    Ok(())
}
