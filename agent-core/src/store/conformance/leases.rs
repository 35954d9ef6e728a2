//! One run at a time writes to a thread.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::{
    Fixture, Outcome, RACERS, adding, conflict, lapsed, lasting, not_found, releasing, removing,
    row, same,
};
use crate::store::{Batch, Claimed, Lease, Listing};

pub(super) async fn one_of_many_wins_a_claim(fixture: &Fixture<'_>) -> Outcome {
    let (store, key) = (fixture.store, fixture.key("one"));
    // The thread is new at first, and then by turns given back and left to lapse.
    for round in 1..=6 {
        let leases: Vec<_> = (0..RACERS).map(|run| lasting(&format!("{round}-{run}"))).collect();
        let claims = join_all(leases.iter().map(|lease| store.claim(&key, lease))).await;
        let (won, lost): (Vec<_>, Vec<_>) =
            leases.iter().zip(claims).partition(|(_, claim)| claim.is_ok());
        lost.into_iter().try_for_each(|(_, claim)| conflict(claim))?;
        same(won.len(), 1)?;
        let batch = Batch { release: round % 2 == 0, ..adding([row(round)]) };
        store.append(&key, &lapsed(&won[0].0.holder), &batch).await?;
    }
    Ok(())
}

pub(super) async fn only_the_last_claimant_writes(fixture: &Fixture<'_>) -> Outcome {
    let (store, key) = (fixture.store, fixture.key("one"));
    let (slow, next) = (lapsed("slow"), lasting("next"));
    same(store.claim(&key, &slow).await?, Claimed::default())?;
    store.append(&key, &slow, &adding([row(1)])).await?;
    conflict(store.append(&key, &next, &adding([row(2)])).await)?;

    same(store.claim(&key, &next).await?.rows, [row(1)])?;
    // A claim whose answer was lost is made again.
    same(store.claim(&key, &next).await?.last_seq, 1)?;
    conflict(store.append(&key, &slow, &removing(Some(1..2), adding([row(2)]))).await)?;
    conflict(store.append(&key, &slow, &releasing()).await)?;
    conflict(store.signals(&key, &slow).await)?;
    conflict(store.claim(&key, &slow).await)?;

    store.append(&key, &next, &releasing()).await?;
    conflict(store.append(&key, &slow, &adding([row(2)])).await)?;
    same(store.signals(&key, &next).await?, [])?;
    store.append(&key, &next, &adding([row(3)])).await?;
    same(fixture.rows(&key).await?, [row(1), row(3)])
}

pub(super) async fn an_append_renews_or_releases(fixture: &Fixture<'_>) -> Outcome {
    let (store, key) = (fixture.store, fixture.key("one"));
    store.claim(&key, &lapsed("run")).await?;
    store.append(&key, &lapsed("run"), &adding([row(1)])).await?;
    store.signals(&key, &lasting("run")).await?;
    same(fixture.info(&key).await?.is_held, false)?;

    store.append(&key, &lasting("run"), &Batch::default()).await?;
    same(fixture.info(&key).await?.is_held, true)?;
    conflict(store.claim(&key, &lasting("other")).await)?;

    store.append(&key, &lasting("run"), &Batch { release: true, ..adding([row(2)]) }).await?;
    same(fixture.info(&key).await?.is_held, false)?;
    same(store.claim(&key, &lasting("other")).await?.last_seq, 2)
}

pub(super) async fn a_lease_lasts_as_long_as_asked(fixture: &Fixture<'_>) -> Outcome {
    let store = fixture.store;
    let [short, long, endless] = ["short", "long", "endless"].map(|name| fixture.key(name));
    store.claim(&short, &Lease::new("run", Duration::from_millis(50))).await?;
    store.claim(&long, &Lease::new("run", Duration::from_secs(60))).await?;
    store.claim(&endless, &Lease::new("run", Duration::MAX)).await?;
    for _ in 0..30 {
        sleep(Duration::from_millis(100)).await;
        if store.claim(&short, &lasting("other")).await.is_ok() {
            break;
        }
    }
    store.claim(&short, &lasting("other")).await?;
    conflict(store.claim(&long, &lasting("other")).await)?;
    conflict(store.claim(&endless, &lasting("other")).await)
}

pub(super) async fn a_deleted_thread_takes_no_write(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    same(store.delete(&key).await?, false)?;
    not_found(store.append(&key, &lease, &adding([row(1)])).await)?;

    store.claim(&key, &lease).await?;
    store.append(&key, &lease, &adding([row(1)])).await?;
    store.signal(&key, "1").await?;
    store.set_metadata(&key, &json!("a title")).await?;
    same(store.delete(&key).await?, true)?;
    not_found(store.append(&key, &lease, &adding([row(2)])).await)?;
    not_found(store.signals(&key, &lease).await)?;
    same(fixture.rows(&key).await?, [])?;
    same(store.list(&Listing::One(key.clone())).await?, [])?;
    same(store.delete(&key).await?, false)?;

    same(store.claim(&key, &lasting("next")).await?, Claimed::default())?;
    conflict(store.append(&key, &lease, &adding([row(2)])).await)?;
    store.append(&key, &lasting("next"), &adding([row(1)])).await?;
    same(fixture.info(&key).await?.metadata, json!(null))
}

pub(super) async fn a_thread_without_rows_leaves_no_trace(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    store.claim(&key, &lease).await?;
    store.append(&key, &lease, &Batch::default()).await?;
    same(store.list(&Listing::One(key.clone())).await?, [])?;
    store.append(&key, &lease, &releasing()).await?;
    same(store.delete(&key).await?, false)?;

    // One that is claimed is there to be deleted, which stops its run.
    store.claim(&key, &lease).await?;
    same(store.delete(&key).await?, true)?;
    not_found(store.append(&key, &lease, &adding([row(1)])).await)
}
