//! Writes the lines of pages as paragraphs and tables.

use super::Budget;
use super::columns::Columns;
use super::hyphens::{Hyphens, PARAGRAPH};
use super::lines::Line;
use super::rows::{Cell, Row, rows};
use super::tables::{Body, Grid, may_name_columns, names_by_default};
use crate::knowledge::formats::table::{self, Table};
use crate::knowledge::split::Passages;

/// How many rows a page's head or foot may have, between two parts of a table.
const MARGIN_ROWS: usize = 2;
/// How many rows are tried as the names of the same rows.
const MAX_FAILURES: usize = 3;
/// What looking at a row as part of a table costs of the budget, and each of its cells.
const ROW_COST: usize = 32;
const CELL_COST: usize = 4;

/// A table, as far as it is written.
struct Open {
    table: Table,
    names: Vec<String>,
    columns: Columns,
    is_right_to_left: bool,
    /// The font of its names, if its rows have another.
    name_font: Option<usize>,
}

/// A table, or the part of one that is on a page.
struct Part<'a> {
    open: Open,
    body: Body<'a>,
    grid: Grid,
    /// Whether a row of names comes before the body.
    has_names: bool,
}

enum Found<'a> {
    Table(Box<Part<'a>>),
    /// This many rows are no table.
    Text(usize),
}

pub(super) struct Layout {
    hyphens: Hyphens,
    budget: Budget,
    /// The table that the page before ended with.
    unfinished: Option<Open>,
    /// How many rows of the page have been looked at as parts of a table.
    looked_at: usize,
}

impl Layout {
    pub(super) fn new(hyphens: Hyphens, budget: Budget) -> Self {
        Self { hyphens, budget, unfinished: None, looked_at: 0 }
    }

    /// Writes one page. Fails only when the budget is spent.
    pub(super) fn write(&mut self, lines: &[Line], passages: &mut Passages) -> Result<(), String> {
        let (rows, mut before) = (rows(lines), self.unfinished.take());
        let (mut at, mut written, mut failures, mut head_rows) = (0, 0, 0, 0);
        self.looked_at = 0;
        while let Some(row) = rows.get(at) {
            before.take_if(|_| head_rows > MARGIN_ROWS);
            // The rest of a cell that the page break has cut is not the page's head.
            head_rows += usize::from(!before.as_ref().is_some_and(|open| open.columns.holds(row)));
            failures = if at < self.looked_at { failures } else { 0 };
            let part = match self.table_at(&rows, at, lines, &mut before)? {
                Found::Table(part) => *part,
                Found::Text(length) => {
                    failures += usize::from(may_name_columns(row));
                    at =
                        (at + length).max(if failures < MAX_FAILURES { 0 } else { self.looked_at });
                    continue;
                }
            };
            self.write_text(&lines[written..row.lines.start], passages);
            at += usize::from(part.has_names) + part.body.rows.len();
            written = rows[at - 1].lines.end;
            let open = self.write_table(part, passages)?;
            self.unfinished = (at + MARGIN_ROWS >= rows.len()).then_some(open);
        }
        self.write_text(&lines[written..], passages);
        Ok(())
    }

    /// What begins with row `at`. It may go on with the table `before`.
    fn table_at<'a>(
        &mut self,
        rows: &'a [Row<'a>],
        at: usize,
        lines: &[Line],
        before: &mut Option<Open>,
    ) -> Result<Found<'a>, String> {
        let row = &rows[at];
        if row.cells.len() < 2 {
            return Ok(Found::Text(1));
        }
        let mut named = None;
        if may_name_columns(row) {
            let body = self.body(rows, at + 1)?;
            named =
                body.under(row).and_then(|grid| Some((body.differs_from(row, &grid)?, body, grid)));
        }
        let names = named.as_ref().map(|(.., grid)| {
            let mut names = vec![String::new(); grid.columns.0.len() - row.cells.len()];
            names.extend(row.cells.iter().map(|cell| self.text(cell)));
            names
        });
        let repeats = before.as_ref().is_some_and(|open| Some(&open.names) == names.as_ref());
        let stands_out = repeats || named.as_ref().is_some_and(|(differs, ..)| *differs);

        if !stands_out && let Some(open) = before {
            let body = self.body(rows, at)?;
            if let Some(grid) = body.after(&open.columns) {
                // Over words alone, a row may be one more, or the names of another table.
                let is_data = body.rows.iter().any(Row::has_number)
                    || open.name_font.is_some_and(|font| Some(font) != last_font(row));
                return Ok(match before.take().filter(|_| is_data) {
                    Some(open) => {
                        Found::Table(Box::new(Part { open, body, grid, has_names: false }))
                    }
                    None => Found::Text(body.rows.len()),
                });
            }
        }
        let Some(((_, body, grid), names)) = named.zip(names) else { return Ok(Found::Text(1)) };
        let is_named = stands_out || names_by_default(row, rows[..at].last(), &body);
        if !(repeats || body.is_long() && is_named) {
            // Rows that share their columns with the one above have no names among them.
            return Ok(Found::Text(1 + body.rows.len()));
        }
        let open = Open {
            table: Table::default(),
            names,
            columns: Columns::default(),
            is_right_to_left: lines[row.lines.start].is_right_to_left,
            name_font: last_font(row)
                .filter(|font| body.rows.last().and_then(last_font) != Some(*font)),
        };
        *before = None;
        Ok(Found::Table(Box::new(Part { open, body, grid, has_names: true })))
    }

    fn body<'a>(&mut self, rows: &'a [Row<'a>], at: usize) -> Result<Body<'a>, String> {
        let body = Body::new(&rows[at..]);
        self.looked_at = self.looked_at.max(at + body.rows.len());
        self.budget
            .spend(body.rows.iter().map(|row| ROW_COST + CELL_COST * row.cells.len()).sum())?;
        Ok(body)
    }

    fn write_table(&mut self, part: Part, passages: &mut Passages) -> Result<Open, String> {
        let Part { mut open, body, grid, has_names } = part;
        self.budget.spend(CELL_COST * open.names.len() * body.rows.len())?;
        let row = |mut texts: Vec<String>| {
            if open.is_right_to_left {
                texts.reverse();
            }
            table::Row::new(texts.iter().map(String::as_str))
        };
        let mut names = has_names.then(|| row(open.names.clone())).flatten();
        if let Some(names) = &mut names {
            names.is_header = true;
        }
        let rows = body.cells(&grid).filter_map(|cells| {
            let mut texts = vec![String::new(); open.names.len()];
            cells.for_each(|(place, cell)| texts[place] = self.text(cell));
            row(texts)
        });
        open.table.write(names.into_iter().chain(rows), passages);
        Ok(Open { columns: grid.columns, ..open })
    }

    fn text(&self, cell: &Cell) -> String {
        let mut text = cell.first.text.clone();
        cell.wrapped.iter().for_each(|line| self.hyphens.append(&mut text, " ", &line.text));
        text
    }

    fn write_text(&self, lines: &[Line], passages: &mut Passages) {
        let mut text = String::new();
        for line in lines {
            let separator = if line.opens_paragraph { PARAGRAPH } else { "\n" };
            self.hyphens.append(&mut text, separator, &line.text());
        }
        passages.text(&text);
    }
}

fn last_font(row: &Row) -> Option<usize> {
    row.cells.last().map(|cell| cell.first.font)
}
