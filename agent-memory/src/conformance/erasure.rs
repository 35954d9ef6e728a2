//! What an erasure, a rewind and a deletion take, and what they leave.

use agent_core::ThreadKey;
use agent_core::store::{Attachment, Batch, Claimed, Removal, Row, ThreadError, ThreadStore};
use jiff::Timestamp;

use super::{Fixture, Outcome, lease, same};
use crate::store::{Kind, Namespace};
use crate::{Erased, NewMemory, Scope, Selection};

pub(super) async fn erasure_takes_all_that_is_selected_and_no_more(fixture: &Fixture) -> Outcome {
    let keys = [
        fixture.alice(),
        fixture.key("alice", "shop", "two"),
        fixture.key("alice", "clinic", "one"),
        fixture.key("bob", "shop", "one"),
        fixture.key("bob", "clinic", "one"),
        ThreadKey::new(fixture.tenant("-corp").with_user("alice"), "shop", "one"),
    ];
    let mut conversations = 0;
    for (number, key) in keys.iter().enumerate() {
        conversations = fixture.converse(key).await?;
        for scope in Scope::ALL {
            let turns = (0..101)
                .map(|turn| NewMemory::new(format!("owner{number} {turn}")).thread(&key.thread));
            fixture.memories.add(key, scope, turns).await?;
        }
    }
    // Each selection takes what is left of one more key.
    let selections = [
        Selection::thread(&keys[0]),
        Selection::user(&keys[1].identity).under("shop"),
        Selection::user(&keys[2].identity),
        Selection::tenant(&keys[3].identity).under("shop"),
        Selection::tenant(&keys[4].identity),
    ];
    for (erased, selection) in selections.iter().enumerate() {
        let elsewhere = fixture.elsewhere();
        let export = elsewhere.export(selection).await?;
        same(export.memories.len(), 303)?;
        let exported = export.conversations.iter().map(|conversation| &conversation.key);
        same(Vec::from_iter(exported), vec![&keys[erased]; conversations])?;
        same(elsewhere.erase(selection).await?, Erased { memories: 303, conversations })?;
        for (number, key) in keys.iter().enumerate() {
            let left = usize::from(number > erased);
            same(
                fixture.found(key, &Scope::ALL, &format!("owner{number}")).await?.len(),
                303 * left,
            )?;
            same(fixture.conversations(key).await?, left * conversations)?;
        }
    }
    Ok(())
}

/// Alice's thread, and those that differ from it in one part.
fn neighbours(fixture: &Fixture) -> [ThreadKey; 6] {
    [
        fixture.alice(),
        fixture.key("alice", "shop", "two"),
        fixture.key("alice", "clinic", "one"),
        fixture.key("bob", "shop", "one"),
        fixture.key("", "shop", "one"),
        ThreadKey::new(fixture.tenant(""), "shop", "one"),
    ]
}

/// Gives each thread a memory of each kind at each of the microseconds 1, 2 and 3.
async fn remember(fixture: &Fixture, keys: &[ThreadKey]) -> Outcome {
    for key in keys {
        for kind in Kind::OF_MEMORIES {
            let mut turns = Vec::new();
            for micros in 1..=3 {
                let at = Timestamp::from_microsecond(micros)?;
                turns.push(NewMemory::new("tea").thread(&key.thread).at(at));
            }
            fixture.memories.add_for_run(key, kind, turns).await?;
        }
    }
    Ok(())
}

/// How many memories each thread has.
async fn counts(fixture: &Fixture, keys: &[ThreadKey]) -> Outcome<Vec<usize>> {
    let mut counts = vec![0; keys.len()];
    for (key, count) in keys.iter().zip(&mut counts) {
        for kind in Kind::OF_MEMORIES {
            let (namespace, selection) = (Namespace::new(key, kind)?, Selection::thread(key));
            let (_, entries) = fixture.memories.latest(&namespace, 100).await?;
            let origin = selection.origin(kind.scope());
            *count += entries.iter().filter(|entry| origin.matches(entry)).count();
        }
    }
    Ok(counts)
}

pub(super) async fn memories_are_erased_from_a_time_on(fixture: &Fixture) -> Outcome {
    let (memories, keys) = (&fixture.memories, neighbours(fixture));
    remember(fixture, &keys).await?;
    memories.set_fact(&keys[0], Scope::Thread, "topic", "green tea", None).await?;
    memories.set_fact(&keys[0], Scope::Agent, "plan", "green plan", None).await?;
    same(fixture.found(&keys[0], &Scope::ALL, "green").await?.len(), 2)?;

    // A memory that was said in the same microsecond may have been said later.
    same(memories.erase_since(&keys[0], Timestamp::from_nanosecond(2_500)?).await?, 9)?;
    same(memories.erase_since(&keys[5], Timestamp::from_microsecond(3)?).await?, 4)?;
    same(counts(fixture, &keys).await?, [4, 12, 12, 12, 12, 8])?;
    same(fixture.found(&keys[0], &Scope::ALL, "green").await?, ["green plan"])
}

pub(super) async fn a_rewind_or_deletion_takes_its_memories(fixture: &Fixture) -> Outcome {
    let (memories, keys) = (&fixture.memories, neighbours(fixture));
    remember(fixture, &keys).await?;
    fixture.converse(&keys[0]).await?;
    let mut rewind = Batch::default();
    let since = Timestamp::from_microsecond(3)?;
    rewind.removal = Some(Removal { seqs: Vec::from_iter(Some(1..2)), since });

    let refused = memories.append(&keys[0], &lease("intruder"), &rewind).await;
    same(matches!(refused, Err(ThreadError::Conflict)), true)?;
    same(counts(fixture, &keys).await?, [12; 6])?;
    memories.append(&keys[0], &lease("run"), &rewind).await?;
    same(counts(fixture, &keys).await?, [8, 12, 12, 12, 12, 12])?;
    same(memories.delete(&keys[0]).await?, true)?;
    same(memories.delete(&keys[4]).await?, false)?;
    same(counts(fixture, &keys).await?, [0, 12, 12, 12, 0, 12])
}

pub(super) async fn a_run_remembers_nothing_once_its_thread_is_gone(fixture: &Fixture) -> Outcome {
    let (memories, elsewhere, alice) = (&fixture.memories, fixture.elsewhere(), fixture.alice());
    let remember = async |text| {
        let turn = vec![NewMemory::new(text).thread(&alice.thread)];
        memories.add_for_run(&alice, Scope::Agent.into(), turn).await.is_ok()
    };
    fixture.converse(&alice).await?;
    same(remember("green tea").await, true)?;
    elsewhere.erase(&Selection::user(&alice.identity)).await?;
    same(remember("black tea").await, false)?;
    let delegate = ThreadKey { root: "delegate".into(), ..alice.clone() };
    let by_delegate = memories.add_for_run(&delegate, Scope::Agent.into(), vec!["red tea".into()]);
    same(by_delegate.await.is_ok(), false)?;
    elsewhere.claim(&alice, &lease("next")).await?;
    same(remember("white tea").await, false)?;
    same(fixture.found(&alice, &Scope::ALL, "tea").await?.len(), 0)?;

    // The run has learnt of it and ended. The next may keep its conversation somewhere else.
    same(memories.signals(&alice, &lease("run")).await.is_ok(), false)?;
    same(remember("mint tea").await, true)
}

pub(super) async fn an_export_has_metadata_and_unread_signals(fixture: &Fixture) -> Outcome {
    let (memories, alice) = (&fixture.memories, fixture.alice());
    fixture.converse(&alice).await?;
    memories.set_metadata(&alice, &"a title".into()).await?;
    memories.signal(&alice, r#""a message""#).await?;
    let exported = memories.export(&Selection::user(&alice.identity)).await?.conversations;
    let conversation = exported.first().ok_or("the conversation is missing")?;
    same(&conversation.metadata, "a title")?;
    same(&conversation.signals, &["a message"])?;
    same(serde_json::to_string(&conversation.records)?.contains("Hello."), true)?;
    let unknown = Selection::thread(&fixture.key("alice", "shop", "unknown"));
    same(memories.export(&unknown).await?.conversations.len(), 0)
}

pub(super) async fn nothing_of_a_thread_outlasts_it(fixture: &Fixture) -> Outcome {
    let (memories, [alice, starting, ..]) = (&fixture.memories, neighbours(fixture));
    let (ids, mut batch) = (vec!["0".repeat(64)], Batch::default());
    batch.attachments.push(Attachment { id: ids[0].clone(), data: "data:,tea".to_owned() });
    batch.rows.push(Row {
        seq: 1,
        attachments: ids.clone(),
        body: "{}".to_owned(),
        ..Row::default()
    });
    memories.claim(&alice, &lease("run")).await?;
    memories.append(&alice, &lease("run"), &batch).await?;
    memories.signal(&alice, "{}").await?;
    memories.claim(&starting, &lease("run")).await?;

    memories.erase(&Selection::user(&alice.identity)).await?;
    same(memories.attachments(&alice.identity, &ids).await?, [])?;
    for key in [alice, starting] {
        let refused = memories.append(&key, &lease("run"), &batch).await;
        same(matches!(refused, Err(ThreadError::NotFound)), true)?;
        same(memories.claim(&key, &lease("next")).await?, Claimed::default())?;
    }
    Ok(())
}
