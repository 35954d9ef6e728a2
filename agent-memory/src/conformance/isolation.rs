//! Who can see and move what.

use agent_core::ThreadKey;

use super::{Fixture, NOTHING, Outcome, TENANTS, same};
use crate::{NewMemory, Scope, Selection};

pub(super) async fn names_are_compared_whole(fixture: &Fixture) -> Outcome {
    let users = ["john-doe", "john_doe", "John-Doe", "john-doe ", "john-doe\0", "%", "", "a:b"];
    let mut keys: Vec<ThreadKey> = users.iter().map(|user| fixture.key(user, "c", "d")).collect();
    keys.extend(
        TENANTS.map(|suffix| ThreadKey::new(fixture.tenant(suffix).with_user("b"), "c", "d")),
    );
    keys.extend([
        fixture.key("a", "b:c", "d"),
        fixture.key("a", "b", "c:d"),
        ThreadKey::new(fixture.tenant(""), "c", "d"),
    ]);
    for (number, key) in keys.iter().enumerate() {
        fixture
            .memories
            .set_fact(key, Scope::Thread, "fact", &format!("secret {number}"), None)
            .await?;
    }
    for (number, key) in keys.iter().enumerate() {
        same(fixture.found(key, &Scope::ALL, "secret").await?, [format!("secret {number}")])?;
        same(fixture.memories.export(&Selection::thread(key)).await?.memories.len(), 1)?;
    }
    Ok(())
}

pub(super) async fn scopes_share_what_they_should(fixture: &Fixture) -> Outcome {
    let alice = fixture.alice();
    for scope in Scope::ALL {
        fixture
            .memories
            .add(&alice, scope, [NewMemory::new(format!("{scope} note")).id("note")])
            .await?;
        same(fixture.found(&alice, &[scope], "note").await?, [format!("{scope} note")])?;
    }
    same(fixture.found(&alice, &[], "note").await?, NOTHING)?;
    let readers = [
        (alice, &["agent note", "tenant note", "thread note"][..]),
        (fixture.key("alice", "shop", "two"), &["agent note", "tenant note"]),
        (fixture.key("alice", "clinic", "one"), &["tenant note"]),
        (fixture.key("bob", "shop", "one"), &["tenant note"]),
        (ThreadKey::new(fixture.tenant(""), "shop", "one"), &["tenant note"]),
        (ThreadKey::new(fixture.tenant("-corp").with_user("alice"), "shop", "one"), &[]),
    ];
    for (key, expected) in readers {
        same(fixture.found(&key, &Scope::ALL, "note").await?, expected)?;
        for scope in Scope::ALL {
            let visible = expected.contains(&&*format!("{scope} note"));
            same(fixture.memories.get(&key, scope, "note").await?.is_some(), visible)?;
        }
    }
    Ok(())
}

pub(super) async fn others_cannot_move_a_score(fixture: &Fixture) -> Outcome {
    let (alice, query) = (fixture.alice(), "merger plans");
    fixture
        .memories
        .add(&alice, Scope::Agent, ["the merger is off", "lunch plans", "holiday plans"])
        .await?;
    let before = fixture.memories.search(&alice, &Scope::ALL, query, 10).await?;
    let flood = || (0..50).map(|number| format!("merger {number}"));
    fixture.memories.add(&fixture.key("bob", "shop", "one"), Scope::Agent, flood()).await?;
    fixture
        .memories
        .add(&ThreadKey::new(fixture.tenant("-corp"), "shop", "one"), Scope::Tenant, flood())
        .await?;
    same(before.len(), 3)?;
    same(fixture.elsewhere().search(&alice, &Scope::ALL, query, 10).await?, before)
}
