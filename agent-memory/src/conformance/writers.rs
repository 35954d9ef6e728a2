//! Many writers at once.

use std::time::Duration;

use agent_core::{Lease, Message, Record, ThreadError, ThreadStore};
use futures_util::future::{join_all, try_join_all};

use super::{Bench, Outcome, same};
use crate::{Error, Scope, Selection};

const WRITERS: usize = 8;
const MINUTE: Duration = Duration::from_secs(60);

fn said(text: &str) -> Record {
    Record::Message(Message::user(text))
}

fn refused<T>(result: Result<T, ThreadError>) -> Outcome {
    same(matches!(result, Err(ThreadError::Conflict)), true)
}

pub(super) async fn one_of_many_wins_a_fact(bench: &Bench) -> Outcome {
    let (memories, alice) = (&bench.memories, bench.alice());
    let mut version = None;
    for _ in 0..3 {
        let texts: Vec<String> = (0..WRITERS).map(|writer| format!("plan {writer}")).collect();
        let results = join_all(
            texts.iter().map(|text| memories.set_fact(&alice, Scope::Agent, "plan", text, version)),
        )
        .await;
        same(
            results.iter().filter(|result| matches!(result, Err(Error::Conflict))).count(),
            WRITERS - 1,
        )?;
        let winner =
            results.into_iter().zip(texts).find_map(|(result, text)| Some((result.ok()?, text)));
        let fact =
            memories.get(&alice, Scope::Agent, "plan").await?.ok_or("the fact is missing")?;
        version = Some(fact.version);
        same(Some((fact.version, fact.text)), winner)?;
    }
    Ok(())
}

pub(super) async fn concurrent_writes_all_arrive(bench: &Bench) -> Outcome {
    let alice = &bench.alice();
    let writer = |writer| async move {
        for turn in 0..5 {
            let text = format!("note w{writer}t{turn}");
            bench.elsewhere().add(alice, Scope::Agent, [&*text, "note from everyone"]).await?;
            same(bench.found(alice, &[Scope::Agent], &text[5..]).await?, [text])?;
        }
        Outcome::Ok(())
    };
    try_join_all((0..WRITERS).map(writer)).await?;
    same(bench.found(alice, &[Scope::Agent], "note").await?.len(), WRITERS * 5 + 1)
}

pub(super) async fn one_run_holds_a_thread(bench: &Bench) -> Outcome {
    let (threads, alice) = (&bench.memories, bench.alice());
    let leases: Vec<Lease> = (0..WRITERS).map(|run| Lease::new(run.to_string(), MINUTE)).collect();
    let claims = join_all(leases.iter().map(|lease| threads.claim(&alice, lease))).await;
    let winners: Vec<&Lease> = leases
        .iter()
        .zip(&claims)
        .filter(|(_, claim)| claim.is_ok())
        .map(|(lease, _)| lease)
        .collect();
    same(winners.len(), 1)?;
    claims.into_iter().filter(Result::is_err).try_for_each(refused)?;

    let (holder, other) = (winners[0], Lease::new("other", MINUTE));
    let records = [said("one"), said("one"), said("two")];
    threads.append(&alice, holder, &records[..2]).await?;
    threads.append(&alice, holder, &records[2..]).await?;
    refused(threads.append(&alice, &other, &[said("intruder")]).await)?;
    threads.release(&alice, &other).await?;
    refused(threads.claim(&alice, &other).await)?;
    threads.release(&alice, holder).await?;
    refused(threads.append(&alice, holder, &[said("late")]).await)?;
    same(threads.claim(&alice, &other).await?, records)
}

pub(super) async fn a_lapsed_or_erased_lease_cannot_write(bench: &Bench) -> Outcome {
    let (threads, alice) = (&bench.memories, bench.alice());
    let (crashed, next) =
        (Lease::new("crashed", Duration::ZERO), Lease::new("next", Duration::ZERO));
    threads.claim(&alice, &crashed).await?;
    threads.append(&alice, &crashed, &[said("kept")]).await?;
    same(threads.claim(&alice, &next).await?, [said("kept")])?;
    refused(threads.append(&alice, &crashed, &[said("late")]).await)?;

    let renewed = Lease::new("next", MINUTE);
    threads.append(&alice, &renewed, &[]).await?;
    refused(threads.claim(&alice, &crashed).await)?;
    threads.erase(&Selection::thread(&alice)).await?;
    refused(threads.append(&alice, &renewed, &[said("late")]).await)?;
    same(threads.read(&alice).await?, [])
}
