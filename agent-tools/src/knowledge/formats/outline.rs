//! Gathers the paragraphs, headings and tables of a marked-up document, tag by tag.

use std::mem::take;

use super::Budget;
use super::line::Line;
use super::table::{Row, Table};
use crate::knowledge::split::{MAX_HEADING_CHARS, Passages};

/// What a byte of text costs of the budget, since it is copied on its way to a passage.
pub(super) const TEXT_COST: usize = 2;
/// What opening a table costs of the budget.
const TABLE_COST: usize = 64;
/// A table within this many others is read as text.
const MAX_NESTED_TABLES: usize = 16;
/// HTML's own limit on the columns of one cell.
const MAX_SPAN: usize = 1_000;
/// A spreadsheet's limit. The text of further cells joins the last.
const MAX_COLUMNS: usize = 16_384;

pub(super) struct Outline<'a> {
    passages: &'a mut Passages,
    pub(super) budget: Budget,
    /// The finished paragraphs since the last heading or table.
    text: String,
    /// The paragraph that is being read.
    pub(super) line: Line,
    /// The tables that are open, the innermost last.
    tables: Vec<OpenTable>,
    /// How many more are open than `tables` holds.
    ignored_tables: usize,
}

#[derive(Default)]
struct OpenTable {
    table: Table,
    rows: Vec<Row>,
    cells: Vec<Cell>,
    /// The cells of the row before.
    above: Vec<Cell>,
    /// The place in `cells` of the one that is being read.
    current: Option<usize>,
    /// The places in `cells` before which a hidden cell stood.
    skipped: Vec<usize>,
    /// Those of the row before that left no gap, which may be hidden columns.
    skipped_above: Vec<usize>,
    is_header: bool,
}

#[derive(Clone, Default)]
struct Cell {
    text: String,
    /// How many further rows it covers.
    rows_below: usize,
}

impl OpenTable {
    /// Repeats the cells that reach down from above, so that each row can be read by itself.
    fn fill_from_above(&mut self) {
        while let Some(cell) = self.above.get(self.cells.len()).filter(|cell| cell.rows_below > 0) {
            self.cells.push(Cell { text: cell.text.clone(), rows_below: cell.rows_below - 1 });
        }
    }

    /// A hidden cell leaves a gap if its row would be short without it. Otherwise it is an extra.
    fn restore_skipped(&mut self) {
        let skipped = take(&mut self.skipped);
        if skipped == self.skipped_above || self.cells.len() + skipped.len() != self.above.len() {
            self.skipped_above = skipped;
            return;
        }
        self.skipped_above.clear();
        let mut skipped = skipped.into_iter().peekable();
        for (place, cell) in take(&mut self.cells).into_iter().enumerate() {
            while skipped.next_if_eq(&place).is_some() {
                self.cells.push(Cell::default());
            }
            self.cells.push(cell);
        }
        self.cells.resize(self.above.len(), Cell::default());
    }

    fn finish_cells(&mut self, budget: &mut Budget) -> Result<(), String> {
        let row = Row::new(self.cells.iter().map(|cell| &*cell.text));
        // A merged cell is repeated in each of its rows, which can make much of a small file.
        let text: usize = self.cells.iter().map(|cell| 4 + cell.text.len()).sum();
        budget.spend(text.max(row.as_ref().map_or(0, Row::bytes)))?;
        if let Some(mut row) = row {
            row.is_header = self.is_header;
            self.rows.push(row);
        }
        Ok(())
    }

    fn cell(&mut self) -> Option<&mut Cell> {
        self.cells.get_mut(self.current?)
    }
}

impl<'a> Outline<'a> {
    pub(super) fn new(passages: &'a mut Passages, budget: Budget) -> Self {
        let (text, line) = Default::default();
        Self { passages, budget, text, line, tables: Vec::new(), ignored_tables: 0 }
    }

    pub(super) fn end_paragraph(&mut self) {
        let line = self.line.take();
        self.add_paragraph(&line);
    }

    fn add_paragraph(&mut self, line: &str) {
        let line = line.trim_end().trim_start_matches([' ', '\n']);
        if !line.trim().is_empty() {
            match self.tables.last_mut().and_then(OpenTable::cell) {
                Some(cell) => cell.text.extend([line, " "]),
                None => self.text.extend([line, "\n\n"]),
            }
        }
    }

    /// Ends the paragraph as a heading. In a row of several cells it is only a cell's text.
    pub(super) fn end_heading(&mut self, level: u8) -> Result<(), String> {
        let line = self.line.take();
        let title = Vec::from_iter(line.split_whitespace().take(MAX_HEADING_CHARS)).join(" ");
        let in_data = self
            .tables
            .last()
            .is_some_and(|table| table.cells.len() > 1 || table.above.len() > 1 || table.is_header);
        if in_data || !(1..=MAX_HEADING_CHARS).contains(&title.chars().count()) {
            self.add_paragraph(&line);
            return Ok(());
        }
        self.flush()?;
        self.passages.heading(level, &title);
        Ok(())
    }

    pub(super) fn start_table(&mut self) -> Result<(), String> {
        self.end_paragraph();
        self.budget.spend(TABLE_COST)?;
        if self.tables.len() == MAX_NESTED_TABLES {
            self.ignored_tables += 1;
            return Ok(());
        }
        self.flush()?;
        self.tables.push(OpenTable::default());
        Ok(())
    }

    pub(super) fn end_table(&mut self) -> Result<(), String> {
        if self.ignored_tables > 0 {
            self.ignored_tables -= 1;
            return Ok(());
        }
        self.end_row()?;
        self.flush()?;
        self.tables.pop();
        Ok(())
    }

    pub(super) fn start_cell(&mut self, rows: usize) {
        self.end_paragraph();
        if let Some(table) = self.tables.last_mut().filter(|table| table.cells.len() < MAX_COLUMNS)
        {
            table.fill_from_above();
            table.current = Some(table.cells.len());
            table.cells.push(Cell { text: String::new(), rows_below: rows.saturating_sub(1) });
        }
    }

    pub(super) fn skip_cell(&mut self) {
        if let Some(table) = self.tables.last_mut() {
            table.fill_from_above();
            table.skipped.push(table.cells.len());
        }
    }

    /// Makes the cell that is being read cover this many columns.
    pub(super) fn span_columns(&mut self, columns: usize) -> Result<(), String> {
        let more = columns.clamp(1, MAX_SPAN) - 1;
        self.budget.spend(more * size_of::<Cell>())?;
        if let Some(table) = self.tables.last_mut() {
            let rows_below = table.cell().map_or(0, |cell| cell.rows_below);
            table.cells.extend(vec![Cell { text: String::new(), rows_below }; more]);
        }
        Ok(())
    }

    /// Makes the cell that is being read a part of the one above it.
    pub(super) fn merge_with_above(&mut self) {
        if let Some(table) = self.tables.last_mut()
            && let Some(text) = table
                .current
                .and_then(|at| table.above.get_mut(at))
                .map(|above| take(&mut above.text))
            && let Some(cell) = table.cell()
        {
            cell.text = text;
        }
    }

    /// Says whether the row that is being read names columns.
    pub(super) fn set_header(&mut self, is_header: bool) {
        if let Some(table) = self.tables.last_mut() {
            table.is_header = is_header;
        }
    }

    /// Forgets the row that has begun.
    pub(super) fn drop_row(&mut self) {
        if let Some(table) = self.tables.last_mut() {
            table.cells.clear();
            (table.current, table.is_header) = (None, false);
        }
    }

    pub(super) fn end_row(&mut self) -> Result<(), String> {
        self.end_paragraph();
        let Some(table) = self.tables.last_mut() else {
            return Ok(());
        };
        if table.cells.is_empty() {
            table.skipped.clear();
            return Ok(());
        }
        table.fill_from_above();
        table.restore_skipped();
        table.finish_cells(&mut self.budget)?;
        table.above = take(&mut table.cells);
        (table.current, table.is_header) = (None, false);
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<(), String> {
        self.end_paragraph();
        self.ignored_tables = 0;
        while !self.tables.is_empty() {
            self.end_table()?;
        }
        self.flush()
    }

    /// Writes all that has been read, so that what follows comes after it.
    fn flush(&mut self) -> Result<(), String> {
        self.passages.text(&take(&mut self.text));
        if let Some(open) = self.tables.last_mut() {
            open.finish_cells(&mut self.budget)?;
            open.cells.iter_mut().for_each(|cell| cell.text.clear());
            let rows = take(&mut open.rows);
            // A table may be no more than a frame around text, or the layout of a page.
            let has_names = open.table.has_columns() || rows.iter().any(|row| row.is_header);
            let opens_with_prose = rows.first().is_some_and(|row| row.has_long_cell);
            if !has_names && (opens_with_prose || rows.iter().all(|row| row.width == 1)) {
                self.passages.text(&Vec::from_iter(rows.iter().map(Row::text)).join("\n\n"));
            } else {
                open.table.write(rows, self.passages);
            }
        }
        Ok(())
    }
}
