//! What others leave for the run that holds a thread.

use futures_util::future::{try_join, try_join_all};

use super::{Fixture, Outcome, RACERS, adding, conflict, lapsed, lasting, releasing, row, same};
use crate::store::{Batch, Signal};

fn bodies(signals: &[Signal]) -> Vec<&str> {
    signals.iter().map(|signal| &*signal.body).collect()
}

fn reading(signals: &[Signal], batch: Batch) -> Batch {
    Batch { signals_read: signals.last().map_or(0, |signal| signal.id), ..batch }
}

pub(super) async fn signals_stay_until_they_are_read(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    store.claim(&key, &lease).await?;
    let sent = [r#"{"z": "it's 東京", "a": "\u0000"}"#, "2", "2"];
    for body in sent {
        same(store.signal(&key, body).await?, true)?;
    }
    let signals = store.signals(&key, &lease).await?;
    same(bodies(&signals), sent)?;
    same(signals[0].id > 0 && signals.is_sorted_by(|one, next| one.id < next.id), true)?;
    same(&store.append(&key, &lease, &adding([row(1)])).await?, &signals)?;
    let unread = store.append(&key, &lapsed("run"), &reading(&signals[..1], adding([]))).await?;
    same(unread, &signals[1..])?;

    let next = lasting("next");
    same(store.claim(&key, &next).await?.signals, &signals[1..])?;
    same(store.append(&key, &next, &reading(&signals, adding([]))).await?, [])?;
    // With none left, a new signal must not take an id that counts as read.
    store.signal(&key, "4").await?;
    same(bodies(&store.append(&key, &next, &reading(&signals, adding([]))).await?), ["4"])
}

pub(super) async fn a_signal_needs_a_running_lease(fixture: &Fixture<'_>) -> Outcome {
    let (store, key) = (fixture.store, fixture.key("one"));
    same(store.signal(&key, "1").await?, false)?;
    same(store.delete(&key).await?, false)?;
    store.claim(&key, &lapsed("run")).await?;
    same(store.signal(&key, "2").await?, false)?;
    store.append(&key, &lasting("run"), &Batch { release: true, ..adding([row(1)]) }).await?;
    same(store.signal(&key, "3").await?, false)?;
    same(store.claim(&key, &lasting("next")).await?.signals, [])
}

pub(super) async fn an_unread_signal_keeps_the_lease(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    store.claim(&key, &lease).await?;
    store.signal(&key, "1").await?;
    same(bodies(&store.append(&key, &lease, &releasing()).await?), ["1"])?;
    store.append(&key, &lapsed("run"), &Batch::default()).await?;
    let signals = store.append(&key, &lease, &Batch { release: true, ..adding([row(1)]) }).await?;
    same(bodies(&signals), ["1"])?;
    same(fixture.rows(&key).await?, [row(1)])?;
    conflict(store.claim(&key, &lasting("next")).await)?;

    same(store.append(&key, &lease, &reading(&signals, releasing())).await?, [])?;
    same(store.claim(&key, &lasting("next")).await?.signals, [])
}

pub(super) async fn no_signal_is_lost_to_a_release(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    fixture.write(&key, adding([row(1)])).await?;
    for _ in 0..10 {
        store.claim(&key, &lease).await?;
        let senders = try_join_all((0..RACERS).map(|_| store.signal(&key, "1")));
        let holder = async {
            let (mut batch, mut received) = (releasing(), 0);
            for _ in 0..=RACERS {
                let unread = store.append(&key, &lease, &batch).await?;
                if unread.is_empty() {
                    break;
                }
                received += unread.len();
                batch = reading(&unread, batch);
            }
            Ok(received)
        };
        let (taken, received) = try_join(senders, holder).await?;
        same(received, taken.into_iter().filter(|taken| *taken).count())?;
    }
    Ok(())
}
