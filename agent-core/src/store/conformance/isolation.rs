//! No key reaches another's data.

use serde_json::json;

use super::attachments::{bringing, file, kept, showing};
use super::{Fixture, Outcome, adding, lasting, not_found, row, same};
use crate::store::{Batch, Listing, Row};
use crate::{Identity, ThreadKey};

/// Names that a store confuses if it folds, trims, cuts at a NUL, matches patterns or casts.
const NAMES: [&str; 15] = [
    "",
    "a",
    "A",
    "a ",
    "a\0",
    "a\0b",
    "%",
    "_",
    "é",
    "e\u{301}",
    "'\"\\",
    "東京🦀",
    "1",
    "01",
    "null",
];

fn identities(fixture: &Fixture<'_>) -> Vec<Identity> {
    let tenant = &fixture.tenant;
    let mut identities = vec![
        Identity::for_tenant(tenant),
        Identity::local().with_user(tenant),
        Identity::new("", tenant),
    ];
    identities.extend(NAMES.map(|name| Identity::new(tenant, name)));
    identities.extend(NAMES.map(|name| Identity::new(format!("{tenant}{name}"), "alice")));
    identities
}

fn keys(fixture: &Fixture<'_>) -> Vec<ThreadKey> {
    let bob = || Identity::new(&fixture.tenant, "bob");
    let of_user = |identity| fixture.key_of(identity, "shop", "one");
    let mut keys: Vec<_> = identities(fixture).into_iter().map(of_user).collect();
    keys.extend(NAMES.map(|name| fixture.key_of(bob(), name, "one")));
    keys.extend(NAMES.map(|name| fixture.key_of(bob(), "shop", name)));
    // Each of these pairs would be one key if its parts were joined.
    for mark in ["", ":", "/", "\0"] {
        keys.push(fixture.key_of(bob(), &format!("x{mark}y"), "z"));
        keys.push(fixture.key_of(bob(), "x", &format!("y{mark}z")));
    }
    keys
}

pub(super) async fn names_are_compared_whole(fixture: &Fixture<'_>) -> Outcome {
    let (store, keys) = (fixture.store, keys(fixture));
    let lease = |number: usize| lasting(&format!("run {number}"));
    let rows = |number: usize| [Row { body: number.to_string(), ..row(1) }];
    for (number, key) in keys.iter().enumerate() {
        if let Some(other) = store.list(&Listing::One(key.clone())).await?.first() {
            return Err(format!("{key:?} is taken for {:?}", other.key).into());
        }
        let claimed = store.claim(key, &lease(number)).await;
        same(claimed.map_err(|error| format!("{key:?} is new, yet: {error}"))?.last_seq, 0)?;
        let batch = Batch { agent: key.root.clone(), ..adding(rows(number)) };
        same(store.append(key, &lease(number), &batch).await?, [])?;
        store.signal(key, &number.to_string()).await?;
        store.set_metadata(key, &json!(number)).await?;
    }
    for (number, key) in keys.iter().enumerate() {
        same(fixture.rows(key).await?, rows(number))?;
        let signals = store.signals(key, &lease(number)).await?;
        same(Vec::from_iter(signals.into_iter().map(|signal| signal.body)), [number.to_string()])?;
        let info = fixture.info(key).await?;
        same((&info.key, &info.agent, info.metadata), (key, &key.root, json!(number)))?;

        let (identity, root) = (key.identity.clone(), key.root.clone());
        let listed =
            store.list(&Listing::OfUser { identity, root, before: None, limit: 99 }).await?;
        let mut listed: Vec<_> = listed.iter().map(|info| &info.key).collect();
        let mut left = Vec::from_iter(&keys[number..]);
        left.retain(|other| other.identity == key.identity && other.root == key.root);
        listed.sort();
        left.sort();
        same(listed, left)?;
        same(store.delete(key).await?, true)?;
    }
    Ok(())
}

pub(super) async fn attachments_belong_to_one_user(fixture: &Fixture<'_>) -> Outcome {
    let of_user = |identity| fixture.key_of(identity, "shop", "one");
    let keys: Vec<_> = identities(fixture).into_iter().map(of_user).collect();
    let batch = adding([showing(1, &[1])]);
    for key in &keys {
        same(kept(fixture, key).await?, [])?;
        not_found(fixture.write(key, batch.clone()).await)?;
        fixture.write(key, bringing(&[1], batch.clone())).await?;
    }
    for key in &keys {
        same(kept(fixture, key).await?, [file(1)])?;
        fixture.store.delete(key).await?;
        same(kept(fixture, key).await?, [])?;
    }
    Ok(())
}
