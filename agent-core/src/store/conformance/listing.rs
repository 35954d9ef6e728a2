//! What a list says of threads.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Fixture, Outcome, adding, lapsed, lasting, not_found, row, same, tick};
use crate::store::{Batch, Listing, Progress, ThreadInfo};
use crate::{Identity, ThreadKey};

fn names(page: &[ThreadInfo]) -> Vec<&str> {
    page.iter().map(|info| &*info.key.thread).collect()
}

pub(super) async fn a_listing_tells_where_a_thread_stands(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    store.claim(&key, &lease).await?;
    // No database's clock is a day off, unless it counts in the wrong unit.
    let day = Duration::from_secs(86_400);
    let (mut earlier, tomorrow) = (Timestamp::now() - day, Timestamp::now() + day);
    let steps = [Progress::Working, Progress::Paused, Progress::Failed, Progress::Idle];
    for (last_seq, progress) in (1..).zip(steps) {
        let agent = format!("agent {last_seq}");
        let batch = Batch { progress, agent: agent.clone(), ..adding([row(last_seq)]) };
        store.append(&key, &lease, &batch).await?;
        let info = fixture.info(&key).await?;
        let (updated, metadata) = (info.updated, Value::Null);
        same(earlier < updated && updated < tomorrow, true)?;
        same(updated.subsec_nanosecond() % 1_000, 0)?;
        let key = key.clone();
        same(
            &info,
            &ThreadInfo { key, agent, updated, progress, is_held: true, last_seq, metadata },
        )?;

        tick().await;
        store.claim(&info.key, &lease).await?;
        store.append(&info.key, &lease, &Batch::default()).await?;
        same(fixture.info(&info.key).await?, info)?;
        earlier = updated;
    }
    Ok(())
}

pub(super) async fn metadata_is_replaced_without_a_lease(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    not_found(store.set_metadata(&key, &json!("a title")).await)?;
    // An application may name a thread before its run has written a row.
    store.claim(&key, &lease).await?;
    store.set_metadata(&key, &json!({"pinned": true})).await?;
    store.append(&key, &lease, &adding([row(1)])).await?;
    let info = fixture.info(&key).await?;
    same(&info.metadata, &json!({"pinned": true}))?;
    for metadata in [json!({"title": "it's \0 東京", "tags": [1.5]}), json!("text"), Value::Null]
    {
        tick().await;
        store.set_metadata(&key, &metadata).await?;
        same(fixture.info(&key).await?, ThreadInfo { metadata, ..info.clone() })?;
    }
    Ok(())
}

pub(super) async fn a_users_threads_come_in_pages(fixture: &Fixture<'_>) -> Outcome {
    let ThreadKey { identity, root, .. } = fixture.key("");
    let page = async |before: Option<(Timestamp, &str)>, limit| {
        let before = before.map(|(updated, name)| (updated, name.to_owned()));
        let (identity, root) = (identity.clone(), root.clone());
        fixture.store.list(&Listing::OfUser { identity, root, before, limit }).await
    };
    same(page(None, 10).await?, [])?;
    for (name, seq) in [("c", 1), ("a", 1), ("e", 1), ("b", 1), ("a", 2), ("d", 1)] {
        fixture.write(&fixture.key(name), adding([row(seq)])).await?;
        tick().await;
    }
    fixture.store.claim(&fixture.key("without rows"), &lasting("run")).await?;

    let all = page(None, u32::MAX).await?;
    same(names(&all), ["d", "a", "b", "e", "c"])?;
    same(&all[0], &fixture.info(&all[0].key).await?)?;
    same(page(None, 0).await?, [])?;
    same(page(None, 2).await?, &all[..2])?;
    same(page(Some((all[1].updated, "a")), 2).await?, &all[2..4])?;
    same(page(Some((all[3].updated, "e")), 2).await?, &all[4..])?;
    same(page(Some((all[4].updated, "c")), 2).await?, [])?;
    // At the same time, names decide. As bytes, "Z" is below "b", though no dictionary has it so.
    same(names(&page(Some((all[2].updated, "c")), 1).await?), ["b"])?;
    same(names(&page(Some((all[2].updated, "Z")), 1).await?), ["e"])
}

pub(super) async fn abandoned_threads_come_in_pages(fixture: &Fixture<'_>) -> Outcome {
    let store = fixture.store;
    let threads = [
        ("crashed", Progress::Working, lapsed("run"), false),
        ("running", Progress::Working, lasting("run"), false),
        ("suspended", Progress::Working, lasting("run"), true),
        ("failed", Progress::Failed, lapsed("run"), false),
        ("paused", Progress::Paused, lapsed("run"), true),
        ("crashed later", Progress::Working, lapsed("run"), false),
        ("idle", Progress::Idle, lapsed("run"), true),
    ];
    let mut keys = Vec::new();
    for (name, progress, lease, release) in threads {
        let key = fixture.key_of(Identity::new(&fixture.tenant, name), name, name);
        store.claim(&key, &lease).await?;
        store.append(&key, &lease, &Batch { progress, release, ..adding([row(1)]) }).await?;
        keys.push(key);
        tick().await;
    }

    // The store may have others' threads too, so go back only as far as the first of these.
    let first = fixture.info(&keys[0]).await?.updated;
    let (mut found, mut before) = (Vec::new(), None);
    while before.is_none_or(|before| before > first) {
        let page = store.list(&Listing::Abandoned { before, limit: 2 }).await?;
        let Some(last) = page.last() else { break };
        same(page.len() <= 2 && before.is_none_or(|before| page[0].updated < before), true)?;
        same(page[0].updated >= last.updated, true)?;
        before = Some(last.updated);
        found.extend(page.into_iter().filter(|info| keys.contains(&info.key)));
    }
    same(names(&found), ["crashed later", "suspended", "crashed"])?;
    same(&found[2], &fixture.info(&keys[0]).await?)
}
