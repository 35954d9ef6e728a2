//! Finds the columns of a table by where its cells are, however those are aligned.

use super::rows::{Extent, MAX_COLUMNS, Row};

/// How far apart rows may be, in the size of the font, and beside the rows before them.
pub(super) const MAX_ROW_DISTANCE: f32 = 4.5;
pub(super) const MAX_DISTANCE_GROWTH: f32 = 1.8;
/// How many rows of one cell, such as the titles of sections, may follow each other.
const MAX_LONE_ROWS: usize = 2;

/// From left to right. They do not overlap.
#[derive(Clone, Default)]
pub(super) struct Columns(pub(super) Vec<Extent>);

impl Columns {
    pub(super) fn of(row: &Row) -> Self {
        Self(row.cells.iter().map(|cell| cell.extent).collect())
    }

    /// The rows from the first on that have columns in common, and those columns.
    pub(super) fn shared<'a, 'b>(rows: &'a [Row<'b>]) -> (&'a [Row<'b>], Self) {
        let (mut length, mut columns, mut pending) = (0, Self::default(), Self::default());
        let mut widest: Option<f32> = None;
        for (at, row) in rows.iter().enumerate() {
            if let Some(distance) = rows[..at].last().map(|above| row.distance_below(above)) {
                let limit = widest.map_or(MAX_ROW_DISTANCE, |widest| MAX_DISTANCE_GROWTH * widest);
                if !(0.0..limit.min(MAX_ROW_DISTANCE)).contains(&distance) {
                    break;
                }
                widest = Some(widest.unwrap_or(0.0).max(distance));
            }
            // Words alone after a title may be the names of another table.
            let opens_table = length > 0 && at > length && row.cells.len() > 1 && !row.has_number();
            if at - length > MAX_LONE_ROWS || opens_table || !pending.add(row) {
                break;
            }
            // A row of one cell counts only if the table goes on after it.
            if row.cells.len() > 1 {
                (length, columns) = (at + 1, pending.clone());
            }
        }
        (&rows[..length], columns)
    }

    /// Whether `row` is one cell, within one column.
    pub(super) fn holds(&self, row: &Row) -> bool {
        row.cells.len() == 1 && Self::of(row).places_within(self).is_some()
    }

    /// Fails if a cell covers two columns, or two cells are in one.
    fn add(&mut self, row: &Row) -> bool {
        let mut free = 0;
        for cell in &row.cells {
            let at = self.place(cell.extent);
            let covers = |at| self.0.get::<usize>(at).is_some_and(|it| it.overlaps(cell.extent));
            if at < free || covers(at + 1) || self.0.len() > MAX_COLUMNS {
                return false;
            }
            match covers(at) {
                true => self.0[at] = self.0[at].union(cell.extent),
                false => self.0.insert(at, cell.extent),
            }
            free = at + 1;
        }
        true
    }

    /// The first column that is not to the left of `extent`.
    pub(super) fn place(&self, extent: Extent) -> usize {
        self.0.partition_point(|column| column.end <= extent.start)
    }

    /// For each column, its place among `names`, unless there is doubt about any.
    pub(super) fn places_under(&self, names: &Self) -> Option<Vec<usize>> {
        // A name at the left of its column need not overlap numbers at the right.
        let in_order = self.0.len() == names.0.len()
            && self.0.iter().zip(names.0.iter().skip(1)).all(|(it, next)| it.end <= next.start)
            && names.0.iter().zip(self.0.iter().skip(1)).all(|(it, next)| it.end <= next.start);
        if in_order { Some((0..self.0.len()).collect()) } else { self.places_within(names) }
    }

    /// For each column, the one of `others` that it overlaps, if each has one to itself.
    pub(super) fn places_within(&self, others: &Self) -> Option<Vec<usize>> {
        let place = |column: &Extent| {
            let at = others.place(*column);
            let covers = |at| others.0.get::<usize>(at).is_some_and(|it| it.overlaps(*column));
            (covers(at) && !covers(at + 1)).then_some(at)
        };
        let places: Vec<usize> = self.0.iter().map(place).collect::<Option<_>>()?;
        places.is_sorted_by(|left, right| left < right).then_some(places)
    }
}
