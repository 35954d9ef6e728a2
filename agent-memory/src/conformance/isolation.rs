//! Who can see and move what.

use agent_core::ThreadKey;

use super::{Bench, NOTHING, Outcome, TENANTS, same};
use crate::{NewMemory, Scope, Selection};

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
    }
    for (number, key) in keys.iter().enumerate() {
        same(bench.found(key, &Scope::ALL, "secret").await?, [format!("secret {number}")])?;
        same(bench.memories.export(&Selection::thread(key)).await?.memories.len(), 1)?;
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
