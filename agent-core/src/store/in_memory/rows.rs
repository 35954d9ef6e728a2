//! One thread's rows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::store::{Row, Rows};

/// The rows share one buffer for their bodies, since many small, long-lived allocations slow the allocator down.
#[derive(Default)]
pub(super) struct RowTable {
    /// In order of sequence number.
    headers: Vec<Header>,
    bodies: String,
    /// The position and sequence number of each row that has a position.
    positions: BTreeSet<(u64, u64)>,
    /// By sequence number, for the few rows that have any.
    attachments: BTreeMap<u64, Vec<String>>,
}

struct Header {
    seq: u64,
    position: Option<u64>,
    is_snapshot: bool,
    /// Where the row's body is in `bodies`.
    body: Range<usize>,
}

impl RowTable {
    /// Adds rows, and returns by how many bytes the buffer grew.
    pub(super) fn extend(&mut self, rows: &[Row]) -> usize {
        let capacity = self.bodies.capacity();
        self.headers.reserve(rows.len());
        self.bodies.reserve(rows.iter().map(|row| row.body.len()).sum());
        for &Row { seq, position, is_snapshot, ref attachments, ref body } in rows {
            let start = self.bodies.len();
            self.bodies.push_str(body);
            self.headers.push(Header {
                seq,
                position,
                is_snapshot,
                body: start..self.bodies.len(),
            });
            self.positions.extend(position.map(|position| (position, seq)));
            if !attachments.is_empty() {
                self.attachments.insert(seq, attachments.clone());
            }
        }
        self.bodies.capacity() - capacity
    }

    pub(super) fn read(&self, rows: Rows) -> Vec<Row> {
        let headers = &self.headers;
        match rows {
            Rows::After { seq, limit } => {
                let later = &headers[headers.partition_point(|row| row.seq <= seq)..];
                self.load(later.iter().take(limit as usize))
            }
            Rows::Numbered(seqs) => self.numbered(seqs),
            Rows::Positions(range) => self.at(range),
            Rows::LastPositions(count) => {
                let end = self.positions.last().map_or(0, |(last, _)| last.saturating_add(1));
                self.at(end.saturating_sub(count.into())..end)
            }
            Rows::FromSnapshot { before } => {
                let earlier = &headers[..headers.partition_point(|row| row.seq < before)];
                let snapshot = earlier.iter().rposition(|row| row.is_snapshot);
                self.load(&earlier[snapshot.unwrap_or(0)..])
            }
        }
    }

    /// Removes the rows whose sequence numbers match, and returns the ids of their attachments.
    pub(super) fn remove(&mut self, is_removed: impl Fn(&u64) -> bool) -> Vec<String> {
        let (removed, kept): (Vec<_>, Vec<_>) =
            self.load(&self.headers).into_iter().partition(|row| is_removed(&row.seq));
        *self = Self::default();
        self.extend(&kept);
        removed.into_iter().flat_map(|row| row.attachments).collect()
    }

    /// The ids of the attachments of every row.
    pub(super) fn into_attachments(self) -> impl Iterator<Item = String> {
        self.attachments.into_values().flatten()
    }

    fn at(&self, positions: Range<u64>) -> Vec<Row> {
        let from_start = self.positions.range((positions.start, 0)..);
        let within = from_start.take_while(|(position, _)| *position < positions.end);
        self.numbered(within.map(|(_, seq)| *seq).collect::<BTreeSet<_>>())
    }

    fn numbered(&self, seqs: impl IntoIterator<Item = u64>) -> Vec<Row> {
        let index = |seq| self.headers.binary_search_by_key(&seq, |row| row.seq).ok();
        self.load(seqs.into_iter().filter_map(index).map(|index| &self.headers[index]))
    }

    fn load<'a>(&self, headers: impl IntoIterator<Item = &'a Header>) -> Vec<Row> {
        let row = |&Header { seq, position, is_snapshot, ref body }| Row {
            seq,
            position,
            is_snapshot,
            attachments: self.attachments.get(&seq).cloned().unwrap_or_default(),
            body: self.bodies[body.clone()].to_owned(),
        };
        headers.into_iter().map(row).collect()
    }
}
