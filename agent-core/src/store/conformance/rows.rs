//! What is written can be read in each way.

use futures_util::future::try_join;

use super::{Fixture, NONE, Outcome, adding, lasting, removing, row, same, tick};
use crate::store::{Batch, Progress, Row, Rows};

fn at(seq: u64, position: u64) -> Row {
    Row { position: Some(position), ..row(seq) }
}

fn snapshot(seq: u64) -> Row {
    Row { is_snapshot: true, ..row(seq) }
}

pub(super) async fn rows_come_back_as_written(fixture: &Fixture<'_>) -> Outcome {
    let key = fixture.key("one");
    let with_body = |seq, body: &str| Row { body: body.to_owned(), ..row(seq) };
    let rows = [
        at(1, 0),
        snapshot(2),
        // A column of a JSON type would reorder, round or refuse these.
        with_body(3, r#"{"z": 1.10, "a": 123456789012345678901234567890, "nul": "\u0000"}"#),
        with_body(4, r#""'); DROP TABLE rows; -- \\ 東京 🦀""#),
        with_body(5, &format!(r#""{}""#, "long ".repeat(200_000))),
        at(1 << 40, 1 << 40),
    ];
    fixture.write(&key, adding(rows.clone())).await?;
    same(fixture.rows(&key).await?, rows)
}

pub(super) async fn rows_are_read_by_number(fixture: &Fixture<'_>) -> Outcome {
    let key = fixture.key("one");
    let after = |seq, limit| fixture.seqs(&key, Rows::After { seq, limit });
    same(after(0, 10).await?, NONE)?;
    fixture.write(&key, adding([1, 2, 9].map(row))).await?;
    fixture.write(&key, adding((10..2_000).map(row))).await?;
    same(after(0, 4).await?, [1, 2, 9, 10])?;
    same(after(2, 2).await?, [9, 10])?;
    same(after(5, 1).await?, [9])?;
    same(after(1_997, 10).await?, [1_998, 1_999])?;
    same(after(9, u32::MAX).await?, Vec::from_iter(10..2_000))?;
    same(after(0, 0).await?, NONE)?;
    same(fixture.seqs(&key, Rows::Numbered(vec![2, 3, 1_500, u64::MAX])).await?, [2, 1_500])?;
    same(after(u64::MAX, 10).await?, NONE)
}

pub(super) async fn rows_are_read_by_position(fixture: &Fixture<'_>) -> Outcome {
    let key = fixture.key("one");
    let read = |rows| fixture.seqs(&key, rows);
    same(read(Rows::LastPositions(5)).await?, NONE)?;
    fixture.write(&key, adding([row(1)])).await?;
    same(read(Rows::LastPositions(5)).await?, NONE)?;

    // Results come as their tools finish, and a note may be about an early message.
    let rows = [at(2, 0), at(3, 1), at(4, 5), at(5, 2), row(6), at(7, 4), at(8, 1)];
    fixture.write(&key, adding(rows)).await?;
    same(read(Rows::Positions(0..1)).await?, [2])?;
    same(read(Rows::Positions(1..5)).await?, [3, 5, 7, 8])?;
    same(read(Rows::Positions(0..u64::MAX)).await?, [2, 3, 4, 5, 7, 8])?;
    same(read(Rows::Positions(2..2)).await?, NONE)?;
    same(read(Rows::Positions(6..9)).await?, NONE)?;
    same(read(Rows::LastPositions(0)).await?, NONE)?;
    same(read(Rows::LastPositions(1)).await?, [4])?;
    same(read(Rows::LastPositions(3)).await?, [4, 7])?;
    same(read(Rows::LastPositions(5)).await?, [3, 4, 5, 7, 8])?;
    same(read(Rows::LastPositions(u32::MAX)).await?, [2, 3, 4, 5, 7, 8])
}

pub(super) async fn rows_are_read_from_a_snapshot(fixture: &Fixture<'_>) -> Outcome {
    let key = fixture.key("one");
    let before = |before| fixture.seqs(&key, Rows::FromSnapshot { before });
    same(before(u64::MAX).await?, NONE)?;
    let rows = [row(1), row(2), snapshot(3), row(4), snapshot(5), at(6, 0), row(7)];
    fixture.write(&key, adding(rows.clone())).await?;
    same(before(u64::MAX).await?, [5, 6, 7])?;
    same(before(7).await?, [5, 6])?;
    same(before(6).await?, [5])?;
    same(before(5).await?, [3, 4])?;
    same(before(3).await?, [1, 2])?;
    same(before(0).await?, NONE)?;
    let claimed = fixture.store.claim(&key, &lasting("run")).await?;
    same((claimed.last_seq, &claimed.rows[..]), (7, &rows[4..]))
}

pub(super) async fn a_removal_takes_its_rows_and_frees_no_number(fixture: &Fixture<'_>) -> Outcome {
    let (key, other) = (fixture.key("one"), fixture.key("other"));
    let rows = [snapshot(1), at(2, 0), row(3), at(4, 1), snapshot(5), at(6, 2)];
    fixture.write(&key, adding(rows.clone())).await?;
    fixture.write(&other, adding(rows.clone())).await?;

    fixture.write(&key, removing([3..4, 5..u64::MAX], adding([row(7)]))).await?;
    same(fixture.seqs(&key, Rows::FromSnapshot { before: u64::MAX }).await?, [1, 2, 4, 7])?;
    same(fixture.seqs(&key, Rows::LastPositions(1)).await?, [4])?;
    same(fixture.seqs(&key, Rows::Positions(2..3)).await?, NONE)?;

    fixture.write(&key, removing(Some(0..u64::MAX), Batch::default())).await?;
    same(fixture.info(&key).await?.last_seq, 7)?;
    let claimed = fixture.store.claim(&key, &lasting("run")).await?;
    same((claimed.last_seq, claimed.rows), (7, Vec::new()))?;
    same(fixture.rows(&other).await?, rows)
}

pub(super) async fn a_repeated_batch_changes_nothing(fixture: &Fixture<'_>) -> Outcome {
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    store.claim(&key, &lease).await?;
    let first = Batch { progress: Progress::Working, ..adding([1, 2].map(row)) };
    // The first sending may still be on its way when the second arrives.
    try_join(store.append(&key, &lease, &first), store.append(&key, &lease, &first)).await?;
    store.append(&key, &lease, &adding([1, 2, 3].map(row))).await?;
    same(fixture.rows(&key).await?, [1, 2, 3].map(row))?;

    // The second time, this removal's range covers the batch's own row.
    let rewind = Batch { release: true, ..removing(Some(2..u64::MAX), adding([row(4)])) };
    store.append(&key, &lease, &rewind).await?;
    let info = fixture.info(&key).await?;
    tick().await;
    store.append(&key, &lease, &first).await?;
    store.append(&key, &lease, &rewind).await?;
    same(fixture.rows(&key).await?, [1, 4].map(row))?;
    same(fixture.info(&key).await?, info)
}

pub(super) async fn a_reader_sees_whole_batches(fixture: &Fixture<'_>) -> Outcome {
    const SIZE: u64 = 20;
    let (store, key, lease) = (fixture.store, fixture.key("one"), lasting("run"));
    store.claim(&key, &lease).await?;
    store.append(&key, &lease, &adding((1..=SIZE).map(row))).await?;
    for first in (1..10).map(|round| round * SIZE + 1) {
        let batch = removing(Some(0..first), adding((first..first + SIZE).map(row)));
        let write = async { Ok(store.append(&key, &lease, &batch).await?) };
        let read = async {
            for _ in 0..5 {
                same(fixture.rows(&key).await?.len() as u64, SIZE)?;
            }
            Outcome::Ok(())
        };
        try_join(write, read).await?;
    }
    Ok(())
}
