//! A thread's rows, and the attachments that they refer to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use agent_core::store::{Attachment, Row, Rows};
use rusqlite::types::Type;
use rusqlite::{Connection, Result as SqlResult};

use super::{execute, row, rows, tasks, unsigned};
use crate::store::sql::{Names, ids_from_json, ids_json, signed};

macro_rules! records_where {
    ($condition:literal) => {
        concat!(
            "SELECT seq, position, is_snapshot, attachments, body FROM records WHERE thread = ?1 AND ",
            $condition
        )
    };
}

pub(super) fn read(connection: &Connection, thread: i64, wanted: Rows) -> SqlResult<Vec<Row>> {
    let mut found = match wanted {
        Rows::After { seq, limit } => {
            let sql = records_where!("seq > ? ORDER BY seq LIMIT ?");
            rows(connection, sql, (thread, signed(seq), limit), record)?
        }
        Rows::Numbered(seqs) => {
            let find =
                |seq| row(connection, records_where!("seq = ?"), [thread, signed(seq)], record);
            seqs.into_iter().filter_map(|seq| find(seq).transpose()).collect::<SqlResult<_>>()?
        }
        Rows::Positions(Range { start, end }) => {
            let sql = records_where!("position >= ? AND position < ?");
            rows(connection, sql, [thread, signed(start), signed(end)], record)?
        }
        Rows::LastPositions(count) => {
            let sql = records_where!(
                "position > (SELECT max(position) FROM records WHERE thread = ?1 AND position IS NOT NULL) - ?"
            );
            rows(connection, sql, (thread, count), record)?
        }
        Rows::FromSnapshot { before } => {
            let sql = records_where!(
                "seq < ?2 AND seq >= (SELECT coalesce(max(seq), 0) FROM records INDEXED BY snapshots
                                      WHERE thread = ?1 AND is_snapshot AND seq < ?2)"
            );
            rows(connection, sql, [thread, signed(before)], record)?
        }
    };
    // An ORDER BY would tempt SQLite to walk the whole thread in that order.
    found.sort_by_key(|row| row.seq);
    Ok(found)
}

/// Removes rows and adds others. It gives false if one refers to a file that is not to be had.
pub(super) fn change(
    connection: &Connection,
    thread: i64,
    [tenant, user, _, name]: &Names,
    remove: &[Range<u64>],
    add: &[Row],
    brought: &[Attachment],
) -> SqlResult<bool> {
    let mut changes = BTreeMap::<String, i64>::new();
    for range in remove {
        tasks::remove(connection, thread, name, range)?;
        let range = [thread, signed(range.start), signed(range.end)];
        let sql = "SELECT attachments FROM records
                   WHERE thread = ? AND seq >= ? AND seq < ? AND attachments IS NOT NULL";
        for id in rows(connection, sql, range, |row| ids(row, 0))?.into_iter().flatten() {
            *changes.entry(id).or_default() -= 1;
        }
        execute(
            connection,
            "DELETE FROM records WHERE thread = ? AND seq >= ? AND seq < ?",
            range,
        )?;
    }
    for Row { seq, position, is_snapshot, attachments, body } in add {
        let sql = "INSERT INTO records (thread, seq, position, is_snapshot, attachments, body)
                   VALUES (?, ?, ?, ?, ?, ?)";
        let (seq, position) = (signed(*seq), position.map(signed));
        execute(
            connection,
            sql,
            (thread, seq, position, is_snapshot, ids_json(attachments), body),
        )?;
        for id in attachments {
            *changes.entry(id.clone()).or_default() += 1;
        }
    }

    for (id, change) in &changes {
        let file = (tenant, user, id, change);
        let drop =
            "DELETE FROM attachments WHERE tenant = ? AND user = ? AND id = ? AND uses + ? = 0";
        let count =
            "UPDATE attachments SET uses = uses + ?4 WHERE tenant = ?1 AND user = ?2 AND id = ?3";
        if execute(connection, drop, file)? || execute(connection, count, file)? {
            continue;
        }
        let Some(Attachment { data, .. }) = brought.iter().find(|file| file.id == *id) else {
            return Ok(false);
        };
        let sql = "INSERT INTO attachments (tenant, user, id, uses, data) VALUES (?, ?, ?, ?, ?)";
        execute(connection, sql, (tenant, user, id, change, data))?;
    }
    Ok(true)
}

pub(super) fn attachments(
    connection: &Connection,
    [tenant, user]: &[String; 2],
    ids: Vec<String>,
) -> SqlResult<Vec<Attachment>> {
    let sql = "SELECT id, data FROM attachments WHERE tenant = ? AND user = ? AND id = ?";
    let file = |row: &rusqlite::Row<'_>| Ok(Attachment { id: row.get(0)?, data: row.get(1)? });
    let find = |id| row(connection, sql, (tenant, user, id), file).transpose();
    BTreeSet::from_iter(ids).into_iter().filter_map(find).collect()
}

fn record(row: &rusqlite::Row<'_>) -> SqlResult<Row> {
    Ok(Row {
        seq: unsigned(row, 0)?,
        position: row.get::<_, Option<i64>>(1)?.map(i64::cast_unsigned),
        is_snapshot: row.get(2)?,
        attachments: ids(row, 3)?,
        body: row.get(4)?,
    })
}

fn ids(row: &rusqlite::Row<'_>, column: usize) -> SqlResult<Vec<String>> {
    ids_from_json(row.get_ref(column)?.as_str_or_null()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}
