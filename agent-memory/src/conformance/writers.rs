//! Many writers at once.

use futures_util::future::{join_all, try_join_all};

use super::{Fixture, Outcome, same};
use crate::{Error, Scope};

const WRITERS: usize = 8;

pub(super) async fn one_of_many_wins_a_fact(fixture: &Fixture) -> Outcome {
    let (memories, alice) = (&fixture.memories, fixture.alice());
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

pub(super) async fn concurrent_writes_all_arrive(fixture: &Fixture) -> Outcome {
    let alice = &fixture.alice();
    let writer = |writer| async move {
        for turn in 0..5 {
            let text = format!("note w{writer}t{turn}");
            fixture.elsewhere().add(alice, Scope::Agent, [&*text, "note from everyone"]).await?;
            same(fixture.found(alice, &[Scope::Agent], &text[5..]).await?, [text])?;
        }
        Outcome::Ok(())
    };
    try_join_all((0..WRITERS).map(writer)).await?;
    same(fixture.found(alice, &[Scope::Agent], "note").await?.len(), WRITERS * 5 + 1)
}
