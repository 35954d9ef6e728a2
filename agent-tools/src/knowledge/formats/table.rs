//! Tables of any format, as Markdown.

use crate::knowledge::split::{MAX_COLUMNS_BYTES, Passages};

/// A first row that is longer holds content, and not the names of columns.
const MAX_NAME_CHARS: usize = 200;
/// How many rows tell how wide a table is.
pub(super) const SAMPLE_ROWS: usize = 30;

/// A row of cells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Row {
    /// As in Markdown, without the bar at the end, and without empty cells there.
    line: String,
    pub(super) width: usize,
    /// How many cells have a letter in them, as names do.
    names: usize,
    /// How many cells hold text.
    filled: usize,
    opens_empty: bool,
    pub(super) has_long_cell: bool,
    /// Whether the document marks it as one that names columns.
    pub(super) is_header: bool,
}

impl Row {
    /// `None` if every cell is empty.
    pub(super) fn new<'a>(cells: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let (mut row, mut length) = (Self::default(), 0);
        for (place, cell) in (1..).zip(cells) {
            row.line.push_str("| ");
            for word in cell.split_whitespace() {
                for letter in word.chars() {
                    if letter == '|' {
                        row.line.push('\\');
                    }
                    row.line.push(letter);
                }
                row.line.push(' ');
                (row.width, length) = (place, row.line.len());
            }
            row.filled += usize::from(row.width == place);
            row.opens_empty |= row.width == 0;
            row.names += usize::from(cell.contains(char::is_alphabetic));
            row.has_long_cell |= cell.trim().chars().nth(MAX_NAME_CHARS).is_some();
        }
        row.line.truncate(length);
        (row.width > 0).then_some(row)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.line.len()
    }

    /// Whether a name leaves the cell after it empty, as one does that spans columns.
    fn has_span(&self, columns: usize) -> bool {
        usize::from(self.opens_empty) + self.filled < columns
    }

    fn markdown(&self) -> String {
        format!("{}|", self.line)
    }

    pub(super) fn text(&self) -> &str {
        self.line.trim_matches(['|', ' '])
    }
}

/// A table that may be written in several goes, each under the same column names.
#[derive(Debug, Default)]
pub(super) struct Table {
    columns: Option<String>,
}

impl Table {
    pub(super) fn has_columns(&self) -> bool {
        self.columns.is_some()
    }

    pub(super) fn write(&mut self, rows: impl IntoIterator<Item = Row>, passages: &mut Passages) {
        let mut rows = rows.into_iter();
        let sample = Vec::from_iter(rows.by_ref().take(SAMPLE_ROWS));
        let mut widths = Vec::from_iter(sample.iter().map(|row| row.width));
        widths.sort_unstable();
        let Some(usual_width) = widths.get(widths.len() / 2).copied() else {
            return;
        };
        let mut rows = sample.into_iter().chain(rows).peekable();
        if self.columns.is_none() {
            // A title may stand above the names.
            while let Some(row) = rows.next_if(|row| 2 * row.width <= usual_width) {
                passages.text(row.text());
            }
            let Some(first) = rows.next() else {
                return;
            };
            let mut columns = format!("{}\n{}|", first.markdown(), "| --- ".repeat(first.width));
            while let Some(more) = rows.next_if(|row| first.is_header && row.is_header) {
                columns.extend(["\n", &more.markdown()]);
            }
            // The first row may only group the columns, and leave their names to the second.
            // That one then names every column, or leaves the first to the name above it.
            let completes = |row: &Row| {
                first.names < usual_width && row.names >= usual_width
                    || first.has_span(row.width) && row.opens_empty
            };
            if let Some(names) = rows.next_if(|row| !first.is_header && completes(row)) {
                columns.extend(["\n", &names.markdown()]);
            }
            // What is too long to repeat is written once, and not with each later part.
            passages.text(&columns.split_off(columns.floor_char_boundary(MAX_COLUMNS_BYTES)));
            self.columns = Some(columns);
        }
        passages.table(self.columns.as_deref().unwrap_or_default(), rows.map(|row| row.markdown()));
    }
}
