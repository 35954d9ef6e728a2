//! Searches give the same results on every store, and in every process.

use jiff::Timestamp;

use super::{Fixture, NOTHING, Outcome, same};
use crate::store::Namespace;
use crate::{Memories, NewMemory, Scope};

pub(super) async fn any_text_is_found(fixture: &Fixture) -> Outcome {
    let alice = fixture.alice();
    let cases = [
        ("ticket POL-358 is open", "POL-358"),
        ("I don't drive", "don't"),
        ("it moves 3 GB/s", "GB/s"),
        ("我喜欢喝咖啡", "咖啡"),
        ("Frau Müller", "muller"),
        ("Пароль изменён", "пароль"),
        ("배포가 끝났다", "배포"),
        ("ฉันชอบกาแฟ", "กาแฟ"),
        ("before\0nul", "nul"),
    ];
    fixture.memories.add(&alice, Scope::Agent, cases.map(|(text, _)| text)).await?;
    for (text, query) in cases {
        same(fixture.found(&alice, &Scope::ALL, query).await?, [text])?;
    }
    for query in ["", "\"", "NOT", "*", "' OR 1=1 --", "%", "\0", "the"] {
        same(fixture.found(&alice, &Scope::ALL, query).await?, NOTHING)?;
    }
    Ok(())
}

/// Plays the same writes here and on the reference store, and compares after each.
pub(super) async fn a_kept_index_ranks_as_a_new_one(fixture: &Fixture) -> Outcome {
    const WORDS: [&str; 7] = ["tea", "train", "Paris", "dog", "yesterday", "invoice?", "Ana"];
    let (alice, writer, reference) = (fixture.alice(), fixture.elsewhere(), Memories::in_memory());
    for step in 0..60_usize {
        let (id, word) =
            ((step * step % 37).to_string(), |stride: usize| WORDS[step / stride % WORDS.len()]);
        let memory = NewMemory::new([word(1), word(2), word(5)].join(" "))
            .id(&id)
            .thread(word(20))
            .speaker(["Ana", "Ben"][step % 2])
            .at(Timestamp::UNIX_EPOCH);
        for memories in [&writer, &reference] {
            match step % 4 {
                3 => drop(memories.remove(&alice, Scope::Agent, &id).await?),
                _ => drop(memories.add(&alice, Scope::Agent, [memory.clone()]).await?),
            }
        }
        let query = format!("when {} {}", word(1), word(3));
        let fresh = reference.clone().with_index_cap(usize::MAX);
        same(
            fixture.memories.search(&alice, &Scope::ALL, &query, 8).await?,
            fresh.search(&alice, &Scope::ALL, &query, 8).await?,
        )?;
    }
    Ok(())
}

/// Enough is written that a store with pages keeps an index, and some of that is then changed.
pub(super) async fn a_stored_index_ranks_as_one_made_from_the_text(fixture: &Fixture) -> Outcome {
    const WORDS: [&str; 5] = ["tea", "train", "trainers", "invoice?", "Ana"];
    let (alice, reference) = (fixture.alice(), Memories::in_memory());
    let turn = |number: usize, padding: usize| {
        let text = [WORDS[number % 5], WORDS[number % 3], &" ".repeat(padding)].join(" ");
        let memory = NewMemory::new(text).id((number % 40).to_string()).thread(WORDS[number % 2]);
        memory.speaker(["Ana", "Ben"][number / 2 % 2]).at(Timestamp::UNIX_EPOCH)
    };
    for numbers in [0..40, 47..49, 90..91] {
        let turns = |padding| numbers.clone().map(move |number| turn(number, padding));
        fixture.memories.add(&alice, Scope::Agent, turns(2 << 10)).await?;
        reference.add(&alice, Scope::Agent, turns(0)).await?;
        let ranking = async |memories: &Memories| {
            let hits = memories.search(&alice, &Scope::ALL, "Ana's trainer", 8).await?;
            Outcome::Ok(Vec::from_iter(hits.into_iter().map(|hit| (hit.id, hit.score))))
        };
        let expected = ranking(&reference).await?;
        same(ranking(&fixture.memories).await?, &expected[..])?;
        same(ranking(&fixture.elsewhere()).await?, expected)?;
    }
    let head = fixture.store.head(&Namespace::new(&alice, Scope::Agent)?).await?;
    same(head.revision > 0, fixture.store.pages().is_some())
}
