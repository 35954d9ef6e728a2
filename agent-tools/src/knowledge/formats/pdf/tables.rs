//! Decides which rows make a table, and which row names its columns. A wrong name is worse than
//! none, so rows that leave doubt are no table.

use std::collections::HashSet;

use super::columns::{Columns, MAX_DISTANCE_GROWTH, MAX_ROW_DISTANCE};
use super::rows::{Cell, Extent, MAX_COLUMNS, Row};

/// The rows of several cells that a new table has under its names, at least.
const MIN_ROWS: usize = 2;
/// With fewer columns, rows that look alike are more often a list of terms than a table.
const MIN_PLAIN_COLUMNS: usize = 3;
/// Fewer numbers may have the same unit by chance.
const MIN_SERIES_ROWS: usize = 6;
/// A longer cell is prose, and not a name.
const MAX_NAME_LINES: usize = 5;
const MAX_NAME_LINE_CHARS: usize = 50;

/// Rows that have columns in common.
pub(super) struct Body<'a> {
    pub(super) rows: &'a [Row<'a>],
    columns: Columns,
}

/// Where the columns of a table are, and which of them each column of a body is.
pub(super) struct Grid {
    pub(super) columns: Columns,
    places: Vec<usize>,
}

impl<'a> Body<'a> {
    /// It begins with the first of `rows`.
    pub(super) fn new(rows: &'a [Row<'a>]) -> Self {
        let (rows, columns) = Columns::shared(rows);
        Self { rows, columns }
    }

    pub(super) fn is_long(&self) -> bool {
        self.rows.iter().filter(|row| row.cells.len() > 1).count() >= MIN_ROWS
    }

    /// The cells of each row, with their places in `grid`.
    pub(super) fn cells(
        &self,
        grid: &Grid,
    ) -> impl Iterator<Item = impl Iterator<Item = (usize, &Cell<'a>)>> {
        let placed = move |cell: &'a Cell<'a>| {
            (grid.places.get(self.columns.place(cell.extent)).copied().unwrap_or(0), cell)
        };
        self.rows.iter().map(move |row| row.cells.iter().map(placed))
    }

    /// The grid in which `names` stands over this body, if it could name its columns.
    pub(super) fn under(&self, names: &Row) -> Option<Grid> {
        let (top, next) = (self.rows.first()?, self.rows.get(1));
        let distance = top.distance_below(names);
        // A page's head may stand over the columns too, but further from them than their names.
        let is_apart =
            next.is_some_and(|next| distance > MAX_DISTANCE_GROWTH * next.distance_below(top));
        if !(0.0..MAX_ROW_DISTANCE).contains(&distance) || is_apart && may_name_columns(top) {
            return None;
        }
        let (mut columns, first) = (Columns::of(names), *self.columns.0.first()?);
        let places = self.columns.places_under(&columns).or_else(|| {
            // The column of the rows' own titles often has no name.
            columns.0.first().filter(|name| first.end <= name.start)?;
            columns.0.insert(0, first);
            self.columns.places_under(&columns)
        })?;
        Some(self.grid(columns, places))
    }

    /// The grid in which this body goes on with a table of the page before.
    pub(super) fn after(&self, before: &Columns) -> Option<Grid> {
        // Left and right pages may have different margins.
        let shift = self.columns.0.first()?.start - before.0.first()?.start;
        let shifted = |it: &Extent| Extent { start: it.start + shift, end: it.end + shift };
        let shifted = (before.0.len() == self.columns.0.len())
            .then(|| Columns(before.0.iter().map(shifted).collect()));
        [Some(before.clone()), shifted].into_iter().flatten().find_map(|columns| {
            let places = self.columns.places_within(&columns)?;
            // A page's head may have two parts that happen to be over columns.
            let is_enough = self.is_long() || places.len() >= MIN_PLAIN_COLUMNS;
            (is_enough && 2 * places.len() > columns.0.len()).then(|| self.grid(columns, places))
        })
    }

    fn grid(&self, mut columns: Columns, places: Vec<usize>) -> Grid {
        for (own, place) in self.columns.0.iter().zip(&places) {
            columns.0[*place] = columns.0[*place].union(*own);
        }
        Grid { columns, places }
    }

    /// Whether `names` differs from the rows as names do: over numbers, or in another font.
    /// `None` if it is one of them, by its numbers or by a value that comes again.
    pub(super) fn differs_from(&self, names: &Row, grid: &Grid) -> Option<bool> {
        let mut columns = vec![Vec::new(); grid.columns.0.len()];
        self.cells(grid).flatten().for_each(|(place, cell)| columns[place].push(cell));
        let (mut over_numbers, mut has_own_font) = (false, true);
        for (place, (name, cells)) in names.cells.iter().rev().zip(columns.iter().rev()).enumerate()
        {
            let most = |is: &dyn Fn(&Cell) -> bool| {
                2 * cells.iter().filter(|cell| is(cell)).count() > cells.len()
            };
            let has_numbers = most(&|cell| cell.is_number());
            let is_data = name.is_number()
                && (has_numbers && !name.is_year() || most(&|cell| cell.is_year()));
            if is_data
                || cells.iter().any(|cell| {
                    cell.first.text == name.first.text && cell.wrapped.len() == name.wrapped.len()
                })
            {
                return None;
            }
            // The first column may be bold all the way down, or hold the numbers of a list.
            let is_first = place + 1 == columns.len();
            over_numbers |= has_numbers && !is_first;
            has_own_font &= is_first || !most(&|cell| cell.first.font == name.first.font);
        }
        Some(match (&names.cells[..], &columns[..]) {
            ([left, right], [labels, values]) => names_pairs([left, right], [labels, values]),
            _ if self.may_be_facts() => has_own_font || names_facts(names, &columns),
            _ => over_numbers || has_own_font,
        })
    }

    /// Whether its columns could be labels and values by turns, as in a form. A label is a few
    /// words and comes once, and no value is without one.
    pub(super) fn may_be_facts(&self) -> bool {
        let mut seen = HashSet::new();
        let has_facts = |row: &'a Row<'a>| {
            let mut next = 0;
            row.cells.iter().all(|cell| {
                let place = self.columns.place(cell.extent);
                let follows = std::mem::replace(&mut next, place + 1) == place;
                if place.is_multiple_of(2) {
                    is_label(cell) && seen.insert((place, &cell.first.text))
                } else {
                    follows
                }
            })
        };
        self.columns.0.len().is_multiple_of(2) && self.rows.iter().all(has_facts)
    }
}

/// Two columns are more often a list of facts, terms or contents, whose first pair names nothing.
/// So names need one font that neither column has, or many numbers of one unit under them.
fn names_pairs([left, right]: [&Cell; 2], columns: [&[&Cell]; 2]) -> bool {
    let font = left.first.font;
    let lacks_font = |cells: &&[&Cell]| {
        2 * cells.iter().filter(|cell| cell.first.font == font).count() <= cells.len()
    };
    let is_page_number = right.first.text.chars().all(|letter| matches!(letter, 'i' | 'v' | 'x'));
    !is_page_number
        && (is_series(&columns[1..]) || right.first.font == font && columns.iter().all(lacks_font))
}

/// Several such lists may stand side by side. A row in the font of the rest names them only if it
/// has a name twice, or many numbers of one unit under it.
fn names_facts(names: &Row, columns: &[Vec<&Cell>]) -> bool {
    let values = Vec::from_iter(columns.iter().skip(1).step_by(2).map(Vec::as_slice));
    let labels = Vec::from_iter(names.cells.iter().step_by(2).map(|cell| &cell.first.text));
    names.cells.len() < columns.len()
        || labels.windows(2).any(|pair| pair[0] == pair[1])
        || is_series(&values)
        || values.chunks(1).any(is_series)
}

/// Whether these columns have many numbers, and each has numbers of one unit only.
fn is_series(columns: &[&[&Cell]]) -> bool {
    let unit = |cell: &Cell| cell.first.text.replace(|letter: char| !letter.is_alphabetic(), "");
    let has_one_unit = |cells: &&[&Cell]| {
        cells.iter().all(|cell| cell.is_number())
            && cells.windows(2).all(|pair| unit(pair[0]) == unit(pair[1]))
    };
    columns.iter().map(|cells| cells.len()).sum::<usize>() >= MIN_SERIES_ROWS
        && columns.iter().all(has_one_unit)
}

fn is_label(cell: &Cell) -> bool {
    !cell.is_number() && cell.first.text.contains(char::is_alphabetic) && is_short(cell)
}

fn is_short(cell: &Cell) -> bool {
    cell.wrapped.len() < MAX_NAME_LINES
        && cell.first.text.chars().nth(MAX_NAME_LINE_CHARS).is_none()
}

/// Whether the cells of a row could be names. Those of a list open with a bullet, a number or
/// a label.
pub(super) fn may_name_columns(row: &Row) -> bool {
    let has_years = row.cells.iter().filter(|cell| cell.is_year()).count() > 1;
    let is_name = |cell: &Cell| {
        let text = &cell.first.text;
        let is_word = text.contains(char::is_alphabetic) || matches!(&**text, "#" | "%" | "№");
        (is_word || has_years && cell.is_year()) && !text.ends_with(':') && is_short(cell)
    };
    (2..=MAX_COLUMNS).contains(&row.cells.len()) && row.cells.iter().all(is_name)
}

/// Whether a row that looks like those under it is still taken for their names.
pub(super) fn names_by_default(row: &Row, above: Option<&Row>, body: &Body) -> bool {
    let follows_row = above.is_some_and(|above| {
        above.cells.len() > 1 && (0.0..MAX_ROW_DISTANCE).contains(&row.distance_below(above))
    });
    let is_capital = |letter: char| letter.is_alphabetic() && !letter.is_lowercase();
    let has_capitals = row.cells.iter().all(|cell| cell.first.text.starts_with(is_capital));
    row.cells.len() >= MIN_PLAIN_COLUMNS && has_capitals && !follows_row && !body.may_be_facts()
}
