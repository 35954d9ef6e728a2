//! One thread's rows.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::store::{Row, Rows};

/// The rows share one buffer for their bodies, since many small, long-lived allocations slow the allocator down.
#[derive(Default)]
pub(super) struct RowTable {
    /// Each row without its body, and where that is in `bodies`, in order of sequence number.
    rows: Vec<(Row, Range<usize>)>,
    bodies: String,
    /// The position and sequence number of each row that has a position.
    positions: BTreeSet<(u64, u64)>,
}

impl RowTable {
    /// Adds rows, and returns by how many bytes the buffer grew.
    pub(super) fn extend(&mut self, rows: &[Row]) -> usize {
        let capacity = self.bodies.capacity();
        self.rows.reserve(rows.len());
        self.bodies.reserve(rows.iter().map(|row| row.body.len()).sum());
        for row in rows {
            let start = self.bodies.len();
            self.bodies.push_str(&row.body);
            self.positions.extend(row.position.map(|position| (position, row.seq)));
            let header = Row { body: String::new(), attachments: row.attachments.clone(), ..*row };
            self.rows.push((header, start..self.bodies.len()));
        }
        self.bodies.capacity() - capacity
    }

    pub(super) fn read(&self, rows: Rows) -> Vec<Row> {
        match rows {
            Rows::After { seq, limit } => {
                let later = &self.rows[self.rows.partition_point(|(row, _)| row.seq <= seq)..];
                self.load(later.iter().take(limit as usize))
            }
            Rows::Numbered(seqs) => self.numbered(seqs),
            Rows::Positions(range) => self.at(range),
            Rows::LastPositions(count) => {
                let end = self.positions.last().map_or(0, |(last, _)| last.saturating_add(1));
                self.at(end.saturating_sub(count.into())..end)
            }
            Rows::FromSnapshot { before } => {
                let earlier = &self.rows[..self.rows.partition_point(|(row, _)| row.seq < before)];
                let snapshot = earlier.iter().rposition(|(row, _)| row.is_snapshot);
                self.load(&earlier[snapshot.unwrap_or(0)..])
            }
        }
    }

    /// Removes the rows whose sequence numbers match, and returns them.
    pub(super) fn remove(&mut self, is_removed: impl Fn(&u64) -> bool) -> Vec<Row> {
        let (removed, kept): (_, Vec<_>) =
            self.load(&self.rows).into_iter().partition(|row| is_removed(&row.seq));
        *self = Self::default();
        self.extend(&kept);
        removed
    }

    /// Every row, without its body.
    pub(super) fn into_headers(self) -> impl Iterator<Item = Row> {
        self.rows.into_iter().map(|(row, _)| row)
    }

    fn at(&self, positions: Range<u64>) -> Vec<Row> {
        let from_start = self.positions.range((positions.start, 0)..);
        let within = from_start.take_while(|(position, _)| *position < positions.end);
        self.numbered(within.map(|(_, seq)| *seq).collect::<BTreeSet<_>>())
    }

    fn numbered(&self, seqs: impl IntoIterator<Item = u64>) -> Vec<Row> {
        let index = |seq| self.rows.binary_search_by_key(&seq, |(row, _)| row.seq).ok();
        self.load(seqs.into_iter().filter_map(index).map(|index| &self.rows[index]))
    }

    fn load<'a>(&self, rows: impl IntoIterator<Item = &'a (Row, Range<usize>)>) -> Vec<Row> {
        let body = |range: &Range<usize>| self.bodies[range.clone()].to_owned();
        rows.into_iter().map(|(row, range)| Row { body: body(range), ..row.clone() }).collect()
    }
}
