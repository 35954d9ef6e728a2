//! CSV, with the separator of any country's spreadsheets.

use csv::{ReaderBuilder, StringRecord};

use super::table::{Row, SAMPLE_ROWS, Table};
use crate::knowledge::split::Passages;

const SEPARATORS: [u8; 4] = *b"|\t;,";
/// How much of a file its separator is guessed from.
const SAMPLE_BYTES: usize = 1 << 20;
/// Twice the rows of a spreadsheet. Reading takes time for each row and memory for each cell.
const MAX_LINES: usize = 2_000_000;
const MAX_CELLS: usize = 10_000_000;

pub(super) fn read(text: &str, passages: &mut Passages) -> Result<(), String> {
    // Excel reads the separator from a first line such as "sep=;".
    let (separator, text) = match text.as_bytes() {
        [b's', b'e', b'p', b'=', separator, b'\n', ..] => (*separator, &text[6..]),
        _ => (separator(&text[..text.floor_char_boundary(SAMPLE_BYTES)]), text),
    };
    let count = |byte| memchr::memchr_iter(byte, text.as_bytes()).count();
    if count(b'\n') > MAX_LINES || count(b'\n') + count(separator) > MAX_CELLS {
        return Err(
            "has more than 2 million line breaks or 10 million separators: split it into several files".into(),
        );
    }
    let rows = records(text, separator).filter_map(|record| Row::new(&record));
    Table::default().write(rows, passages);
    Ok(())
}

/// For a single column it is NUL, which no text holds.
fn separator(text: &str) -> u8 {
    let regular = SEPARATORS.into_iter().filter_map(|by| Some((regularity(text, by)?, by)));
    regular.max_by_key(|(regularity, _)| *regularity).map_or(0, |(_, by)| by)
}

/// Valid text in rows of any length gives no error.
fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    builder.from_reader(text.as_bytes()).into_records().flatten()
}

/// How many of the first rows this separator cuts into the same number of cells, and that number.
fn regularity(text: &str, separator: u8) -> Option<(usize, usize)> {
    let mut widths =
        Vec::from_iter(records(text, separator).take(SAMPLE_ROWS).map(|row| row.len()));
    widths.sort_unstable();
    let runs = widths.chunk_by(usize::eq).map(|run| (run.len(), run[0]));
    // A comma in a few rows of a single column is no separator.
    runs.filter(|(rows, width)| *width > 1 && 2 * rows >= widths.len()).max()
}
