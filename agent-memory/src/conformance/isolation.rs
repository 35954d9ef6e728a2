//! Who can see, move and erase what.

use std::time::Duration;

use agent_core::{Lease, Message, Record, ThreadKey, ThreadStore};

use super::{Bench, NOTHING, Outcome, TENANTS, same};
use crate::{Erased, NewMemory, Scope, Selection};

async fn converse(bench: &Bench, key: &ThreadKey, text: &str) -> Outcome {
    let lease = Lease::new("run", Duration::from_secs(60));
    bench.memories.claim(key, &lease).await?;
    bench.memories.append(key, &lease, &[Record::Message(Message::user(text))]).await?;
    Ok(bench.memories.release(key, &lease).await?)
}

pub(super) async fn names_are_compared_whole(bench: &Bench) -> Outcome {
    let users = ["john-doe", "john_doe", "John-Doe", "john-doe ", "john-doe\0", "%", "", "a:b"];
    let mut keys: Vec<ThreadKey> = users.iter().map(|user| bench.key(user, "c", "d")).collect();
    keys.extend(
        TENANTS.map(|suffix| ThreadKey::new(bench.tenant(suffix).with_user("b"), "c", "d")),
    );
    keys.extend([
        bench.key("a", "b:c", "d"),
        bench.key("a", "b", "c:d"),
        ThreadKey::new(bench.tenant(""), "c", "d"),
    ]);
    for (number, key) in keys.iter().enumerate() {
        bench
            .memories
            .set_fact(key, Scope::Thread, "fact", &format!("secret {number}"), None)
            .await?;
        converse(bench, key, &number.to_string()).await?;
    }
    for (number, key) in keys.iter().enumerate() {
        same(bench.found(key, &Scope::ALL, "secret").await?, [format!("secret {number}")])?;
        same(
            bench.memories.read(key).await?,
            [Record::Message(Message::user(number.to_string()))],
        )?;
        let export = bench.memories.export(&Selection::thread(key)).await?;
        same(export.memories.len(), 1)?;
        same(
            export.conversations.iter().map(|conversation| &conversation.key).collect::<Vec<_>>(),
            [key],
        )?;
    }
    Ok(())
}

pub(super) async fn scopes_share_what_they_should(bench: &Bench) -> Outcome {
    let alice = bench.alice();
    for scope in Scope::ALL {
        bench
            .memories
            .add(&alice, scope, [NewMemory::new(format!("{scope} note")).id("note")])
            .await?;
        same(bench.found(&alice, &[scope], "note").await?, [format!("{scope} note")])?;
    }
    same(bench.found(&alice, &[], "note").await?, NOTHING)?;
    let readers = [
        (alice, &["agent note", "tenant note", "thread note"][..]),
        (bench.key("alice", "shop", "two"), &["agent note", "tenant note"]),
        (bench.key("alice", "clinic", "one"), &["tenant note"]),
        (bench.key("bob", "shop", "one"), &["tenant note"]),
        (ThreadKey::new(bench.tenant(""), "shop", "one"), &["tenant note"]),
        (ThreadKey::new(bench.tenant("-corp").with_user("alice"), "shop", "one"), &[]),
    ];
    for (key, expected) in readers {
        same(bench.found(&key, &Scope::ALL, "note").await?, expected)?;
        for scope in Scope::ALL {
            let visible = expected.contains(&&*format!("{scope} note"));
            same(bench.memories.get(&key, scope, "note").await?.is_some(), visible)?;
        }
    }
    Ok(())
}

pub(super) async fn others_cannot_move_a_score(bench: &Bench) -> Outcome {
    let (alice, query) = (bench.alice(), "merger plans");
    bench
        .memories
        .add(&alice, Scope::Agent, ["the merger is off", "lunch plans", "holiday plans"])
        .await?;
    let before = bench.memories.search(&alice, &Scope::ALL, query, 10).await?;
    let flood = || (0..50).map(|number| format!("merger {number}"));
    bench.memories.add(&bench.key("bob", "shop", "one"), Scope::Agent, flood()).await?;
    bench
        .memories
        .add(&ThreadKey::new(bench.tenant("-corp"), "shop", "one"), Scope::Tenant, flood())
        .await?;
    same(before.len(), 3)?;
    same(bench.elsewhere().search(&alice, &Scope::ALL, query, 10).await?, before)
}

pub(super) async fn erasure_takes_all_that_is_selected_and_no_more(bench: &Bench) -> Outcome {
    let keys = [
        bench.alice(),
        bench.key("alice", "shop", "two"),
        bench.key("alice", "clinic", "one"),
        bench.key("bob", "shop", "one"),
        bench.key("bob", "clinic", "one"),
        ThreadKey::new(bench.tenant("-corp").with_user("alice"), "shop", "one"),
    ];
    for (number, key) in keys.iter().enumerate() {
        converse(bench, key, "hello").await?;
        for scope in Scope::ALL {
            let turns = (0..101)
                .map(|turn| NewMemory::new(format!("owner{number} {turn}")).thread(&key.thread));
            bench.memories.add(key, scope, turns).await?;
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
        let elsewhere = bench.elsewhere();
        let export = elsewhere.export(selection).await?;
        same((export.memories.len(), export.conversations.len()), (303, 1))?;
        same(elsewhere.erase(selection).await?, Erased { memories: 303, conversations: 1 })?;
        for (number, key) in keys.iter().enumerate() {
            let left = usize::from(number > erased);
            same(
                bench.found(key, &Scope::ALL, &format!("owner{number}")).await?.len(),
                303 * left,
            )?;
            same(bench.memories.read(key).await?.len(), left)?;
        }
    }
    Ok(())
}
