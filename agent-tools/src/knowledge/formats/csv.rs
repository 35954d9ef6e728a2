//! CSV, with the separator of any country's spreadsheets.

use std::borrow::Cow;
use std::cmp::Reverse;

use csv::{ReaderBuilder, StringRecord};

use super::table::{Row, SAMPLE_ROWS, Table};
use crate::knowledge::split::Passages;

/// The later wins a tie, since it is the rarer in text.
const SEPARATORS: [u8; 4] = *b",;|\t";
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
    let text = escape_unclosed_quotes(text, separator);
    let rows = records(&text, separator).filter_map(|record| Row::new(&record));
    Table::default().write(rows, passages);
    Ok(())
}

/// For a single column it is NUL, which no text holds.
fn separator(text: &str) -> u8 {
    let fits = SEPARATORS.into_iter().filter_map(|by| Some((fit(text, by)?, by)));
    fits.max_by_key(|(fit, _)| *fit).map_or(0, |(_, by)| by)
}

/// Valid text in rows of any length gives no error.
fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    builder.from_reader(text.as_bytes()).into_records().flatten()
}

/// How well a separator cuts the first rows. The fields are in the order of their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// Whether it is alone in the first row, and cuts every row as it does that one.
    fits_names: bool,
    /// The rows that it does not cut, or in whose cells it leaves another separator.
    doubtful_rows: Reverse<usize>,
    /// The rows that it cuts into `width` cells.
    regular_rows: usize,
    width: usize,
}

fn fit(text: &str, separator: u8) -> Option<Fit> {
    let text = escape_unclosed_quotes(text, separator);
    let rows = Vec::from_iter(records(&text, separator).take(SAMPLE_ROWS));
    let mut widths = Vec::from_iter(rows.iter().map(StringRecord::len));
    widths.sort_unstable();
    let runs = widths.chunk_by(usize::eq).map(|run| (run.len(), run[0]));
    // A comma in a few rows of a single column is no separator.
    let (regular_rows, width) =
        runs.filter(|(count, width)| *width > 1 && 2 * count >= rows.len()).max()?;
    let holds_separator = |cell: &str| {
        cell.bytes().any(|byte| byte != separator && SEPARATORS[1..].contains(&byte))
            || separator != b',' && !cell.split_whitespace().all(has_only_punctuation)
    };
    // A cell of several lines was in quotes, so it may hold anything.
    let is_doubtful = |cell: &str| !cell.contains('\n') && holds_separator(cell);
    let doubtful = rows.iter().filter(|row| row.len() == 1 || row.iter().any(is_doubtful));
    let names = rows.first()?;
    let is_alone = !names.as_slice().bytes().any(|byte| SEPARATORS.contains(&byte));
    // A comma that is spaced in the first row, and not in the others, is that of a title.
    let is_spaced = |row: &StringRecord| row.iter().skip(1).all(|cell| cell.starts_with(' '));
    let is_title = separator == b',' && is_spaced(names) && !rows.iter().all(is_spaced);
    let fits_names = regular_rows == rows.len() && is_alone && !is_title;
    Some(Fit { fits_names, doubtful_rows: Reverse(doubtful.count()), regular_rows, width })
}

/// Whether any comma in a word is one of prose or of a number, as in "Meier," and "4,20".
fn has_only_punctuation(word: &str) -> bool {
    word.trim_end_matches(',').split_once(',').is_none_or(|(before, after)| {
        !before.contains(char::is_alphabetic)
            && after.starts_with(char::is_numeric)
            && !after.contains(',')
    })
}

/// A quote that opens a cell and is not closed would swallow the rows below it. A space before it
/// makes it a part of the cell's text.
fn escape_unclosed_quotes(text: &str, separator: u8) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [separator, b'\n'].contains(byte));
    let next_quote = |from: usize| Some(from + memchr::memchr(b'"', &bytes[from..])?);
    let (mut escaped, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(open) = next_quote(at) {
        at = open + 1;
        if !is_edge(bytes[..open].last()) {
            continue;
        }
        let mut close = next_quote(at);
        while let Some(doubled) = close.filter(|close| bytes.get(close + 1) == Some(&b'"')) {
            close = next_quote(doubled + 2);
        }
        // On a later line, only a quote at the end of a cell can be the one that closes.
        let ends_cell = |close| is_edge(bytes[close + 1..].iter().find(|byte| **byte != b' '));
        match close.filter(|close| ends_cell(*close) || !bytes[open..*close].contains(&b'\n')) {
            Some(close) => at = close + 1,
            None => {
                escaped.extend([&text[copied..open], " "]);
                copied = open;
            }
        }
    }
    if escaped.is_empty() { text.into() } else { (escaped + &text[copied..]).into() }
}
