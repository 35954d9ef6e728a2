//! A file is kept for as long as a row refers to it.

use futures_util::future::join;

use super::{Fixture, Outcome, adding, lasting, not_found, removing, row, same};
use crate::ThreadKey;
use crate::store::{Attachment, Batch, Row};

/// A store takes an id on trust, so these need not be true hashes.
pub(super) fn file(number: u8) -> Attachment {
    Attachment { id: format!("{number:064x}"), data: format!("data:text/plain,{number}") }
}

pub(super) fn showing(seq: u64, files: &[u8]) -> Row {
    Row { attachments: files.iter().map(|number| file(*number).id).collect(), ..row(seq) }
}

pub(super) fn bringing(files: &[u8], batch: Batch) -> Batch {
    Batch { attachments: files.iter().copied().map(file).collect(), ..batch }
}

/// Those of the first three files that the key's user has.
pub(super) async fn kept(fixture: &Fixture<'_>, key: &ThreadKey) -> Outcome<Vec<Attachment>> {
    let ids = [1, 2, 3].map(|number| file(number).id);
    let mut found = fixture.store.attachments(&key.identity, &ids).await?;
    found.sort_by(|one, other| one.id.cmp(&other.id));
    Ok(found)
}

pub(super) async fn an_attachment_lasts_as_long_as_its_rows(fixture: &Fixture<'_>) -> Outcome {
    let (store, key) = (fixture.store, fixture.key("one"));
    let fork = fixture.key_of(key.identity.clone(), "another root", "fork");
    let large = Attachment { data: format!("data:,{}", "x".repeat(2 << 20)), ..file(2) };
    let rows = [showing(1, &[2, 1]), showing(2, &[1]), showing(3, &[2])];
    let batch =
        Batch { attachments: vec![file(1), large.clone(), file(3)], ..adding(rows.clone()) };
    fixture.write(&key, batch.clone()).await?;
    fixture.write(&key, batch).await?;
    same(fixture.rows(&key).await?, rows)?;
    same(kept(fixture, &key).await?, [file(1), large.clone()])?;
    same(store.attachments(&key.identity, &[file(1).id]).await?, [file(1)])?;
    same(store.attachments(&key.identity, &[]).await?, [])?;

    fixture.write(&fork, adding([showing(1, &[1])])).await?;
    fixture.write(&fork, bringing(&[1], adding([showing(2, &[1])]))).await?;
    fixture.write(&key, removing(Some(3..4), Batch::default())).await?;
    same(kept(fixture, &key).await?, [file(1), large])?;
    fixture.write(&key, removing(Some(1..2), Batch::default())).await?;
    same(kept(fixture, &key).await?, [file(1)])?;
    store.delete(&key).await?;
    same(kept(fixture, &key).await?, [file(1)])?;
    store.delete(&fork).await?;
    same(kept(fixture, &key).await?, [])
}

pub(super) async fn a_missing_attachment_fails_the_whole_batch(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    store.claim(&key, &lease).await?;
    store.append(&key, &lease, &bringing(&[1], adding([showing(1, &[1])]))).await?;
    store.signal(&key, "1").await?;
    let (info, signals) = (fixture.info(&key).await?, store.signals(&key, &lease).await?);

    let batch = removing(Some(1..2), bringing(&[2], adding([showing(2, &[2]), showing(3, &[3])])));
    let signals_read = signals.last().map_or(0, |signal| signal.id);
    not_found(store.append(&key, &lease, &Batch { signals_read, release: true, ..batch }).await)?;
    same(fixture.rows(&key).await?, [showing(1, &[1])])?;
    same(kept(fixture, &key).await?, [file(1)])?;
    same(store.signals(&key, &lease).await?, signals)?;
    same(fixture.info(&key).await?, info)
}

pub(super) async fn a_batch_may_remove_and_add_the_same_attachment(
    fixture: &Fixture<'_>,
) -> Outcome {
    let key = fixture.key("one");
    fixture.write(&key, bringing(&[1, 2], adding([showing(1, &[1, 2])]))).await?;
    fixture.write(&key, removing(Some(1..2), adding([showing(2, &[1])]))).await?;
    same(kept(fixture, &key).await?, [file(1)])
}

pub(super) async fn a_copy_races_a_deletion(fixture: &Fixture<'_>) -> Outcome {
    let (store, lease) = (fixture.store, lasting("run"));
    let (source, copy) = (fixture.key("source"), fixture.key("copy"));
    for brought in [&[][..], &[2, 1]].repeat(5) {
        fixture.write(&source, bringing(&[1, 2], adding([showing(1, &[1, 2])]))).await?;
        store.claim(&copy, &lease).await?;
        let batch = bringing(brought, adding([showing(1, &[2, 1])]));
        let (deleted, copied) =
            join(store.delete(&source), store.append(&copy, &lease, &batch)).await;
        same(deleted?, true)?;
        if copied.is_err() && brought.is_empty() {
            not_found(copied)?;
        } else {
            copied?;
            same(kept(fixture, &copy).await?, [file(1), file(2)])?;
        }
        store.delete(&copy).await?;
        same(kept(fixture, &copy).await?, [])?;
    }
    Ok(())
}
