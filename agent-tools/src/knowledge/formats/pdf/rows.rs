//! Gathers lines into what may be rows of a table. A table is drawn cell by cell, so the lines of a
//! wrapped cell follow each other, and the next cell goes back up.

use std::ops::Range;

use super::lines::{LINE_GAP, Line};
use super::words::Span;

/// It bounds the work of each row, and the empty cells that a row is written with.
pub(super) const MAX_COLUMNS: usize = 64;
/// These are in the size of the font. Baselines that differ by less are level.
const LEVEL: f32 = 0.25;
const MAX_CELL_HEIGHT: f32 = 24.0;
const MAX_LEADING: f32 = 2.2;
/// For a line that nothing but its closeness ties to the cell above it.
const MAX_CLOSE_LEADING: f32 = 1.5;

/// From left to right.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) start: f32,
    pub(super) end: f32,
}

impl Extent {
    fn of(span: &Span) -> Self {
        Self { start: span.start, end: span.end }
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

pub(super) struct Cell<'a> {
    pub(super) first: &'a Span,
    pub(super) wrapped: Vec<&'a Span>,
    pub(super) extent: Extent,
}

impl Cell<'_> {
    fn last(&self) -> &Span {
        self.wrapped.last().unwrap_or(&self.first)
    }

    /// Whether it begins as a number does, whatever unit follows.
    pub(super) fn is_number(&self) -> bool {
        self.first
            .text
            .chars()
            .find(|letter| letter.is_alphanumeric())
            .is_some_and(char::is_numeric)
    }

    pub(super) fn is_year(&self) -> bool {
        self.first.text.parse().is_ok_and(|year: u16| (1900..2100).contains(&year))
    }
}

pub(super) struct Row<'a> {
    /// From left to right. Never empty.
    pub(super) cells: Vec<Cell<'a>>,
    /// Its place among the lines of the page.
    pub(super) lines: Range<usize>,
    /// Its highest and lowest baselines.
    top: f32,
    bottom: f32,
    size: f32,
}

impl<'a> Row<'a> {
    /// In the size of the font.
    pub(super) fn distance_below(&self, above: &Self) -> f32 {
        (above.bottom - self.top) / self.size.max(above.size)
    }

    pub(super) fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| cell.is_number() && !cell.is_year())
    }

    fn add(&mut self, span: &'a Span, wraps: bool) {
        let extent = Extent::of(span);
        match self.cells.last_mut().filter(|_| wraps) {
            Some(cell) => {
                cell.extent = cell.extent.union(extent);
                cell.wrapped.push(span);
            }
            None => self.cells.push(Cell { first: span, wrapped: Vec::new(), extent }),
        }
        (self.top, self.bottom) = (self.top.max(span.height), self.bottom.min(span.height));
    }

    /// Whether `span`, which is under the last cell, goes on with it, by the cells before that.
    fn has_room_for(&self, span: &Span, leading: f32, is_alone: bool) -> bool {
        let [.., before, cell] = &self.cells[..] else { return false };
        // A centred cell reaches as far below its neighbour as above it.
        let lowest =
            self.bottom.min(before.last().height - (cell.first.height - before.first.height));
        // A number does not wrap, so it is a row whose other cells are empty.
        let is_prose = cell.last().text.contains(char::is_alphabetic)
            && span.text.contains(char::is_alphabetic);
        // A paragraph under the row runs on under its other cells.
        let is_clear = self
            .cells
            .iter()
            .rev()
            .skip(1)
            .take(MAX_COLUMNS)
            .all(|other| !other.extent.overlaps(Extent::of(span)));
        is_clear
            && (span.height > lowest - LEVEL * span.size
                || is_alone && is_prose && leading <= MAX_CLOSE_LEADING)
    }
}

pub(super) fn rows(lines: &[Line]) -> Vec<Row<'_>> {
    let numbered = lines.iter().enumerate();
    let spans = Vec::from_iter(
        numbered.flat_map(|(at, line)| line.cells.iter().map(move |span| (at, span))),
    );
    let (held, mut rows) = (held(&spans), Vec::<Row>::new());
    // The bottom of the last row of several cells. What goes back above it is another part of the page.
    let mut ceiling = f32::INFINITY;
    for (at, &(line, span)) in spans.iter().enumerate() {
        let before = spans[..at].last().map(|(_, before)| *before);
        if let Some((row, before)) = rows.last_mut().zip(before) {
            let is_alone = lines[line].cells.len() == 1;
            let wraps = leading(before, span)
                .is_some_and(|leading| held[at] || row.has_room_for(span, leading, is_alone));
            let is_apart = (row.top..=span.height).contains(&ceiling);
            if wraps || line < row.lines.end || is_beside(before, span) && !is_apart {
                row.add(span, wraps);
                row.lines.end = line + 1;
                continue;
            }
            if row.cells.len() > 1 {
                ceiling = row.bottom;
            }
        }
        let (top, bottom, size) = (span.height, span.height, span.size);
        let cells = vec![Cell { first: span, wrapped: Vec::new(), extent: Extent::of(span) }];
        rows.push(Row { cells, lines: line..line + 1, top, bottom, size });
    }
    for row in &mut rows {
        row.cells.sort_by(|left, right| left.extent.start.total_cmp(&right.extent.start));
    }
    rows
}

/// How far `below` is under `above`, if they could be lines of one cell.
fn leading(above: &Span, below: &Span) -> Option<f32> {
    Some((above.height - below.height) / above.size).filter(|leading| {
        (LINE_GAP..MAX_LEADING).contains(leading) && Extent::of(above).overlaps(Extent::of(below))
    })
}

fn is_beside(left: &Span, right: &Span) -> bool {
    let rise = (right.height - left.height) / left.size;
    right.start >= left.end && (-LEVEL..MAX_CELL_HEIGHT).contains(&rise)
}

/// For each span, whether the cell to its right shows that it goes on with the span above it.
fn held(spans: &[(usize, &Span)]) -> Vec<bool> {
    let mut held = vec![false; spans.len()];
    // The cell to the right, the lowest baseline beside it, and the leading last seen.
    let mut beside: Option<(&Span, f32, Option<f32>)> = None;
    for at in (1..spans.len()).rev() {
        let (above, span) = (spans[at - 1].1, spans[at].1);
        beside = match (beside, leading(above, span)) {
            (Some((right, lowest, last)), Some(leading)) if above.end <= right.start => {
                let level = LEVEL * span.size;
                let is_centred = above.height - right.height < right.height - lowest + level
                    && last.is_some_and(|last| (last - leading).abs() < 0.1);
                held[at] = span.height < right.height - level || is_centred;
                held[at].then_some((right, lowest, Some(leading)))
            }
            _ => is_beside(above, span).then_some((span, above.height, None)),
        };
    }
    held
}
