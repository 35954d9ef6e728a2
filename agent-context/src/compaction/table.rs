//! Reads a tool's output as a table, if it is one.

const MAX_TITLE_BYTES: usize = 60;
/// A title or a rule may come before the header.
const MAX_LINES_BEFORE: usize = 2;

/// What divides the cells of a row.
#[derive(Clone, Copy)]
enum Divider {
    Mark(char),
    /// Two or more spaces, as in the aligned columns of a command's output.
    Gap,
}

pub(super) struct Table<'a> {
    divider: Divider,
    pub(super) names: Vec<&'a str>,
    /// Every line except the header and horizontal rules.
    pub(super) lines: Vec<&'a str>,
}

impl<'a> Table<'a> {
    /// Finds a header for which at least half of the text's lines are rows.
    pub(super) fn find(text: &'a str) -> Option<Self> {
        let mut lines: Vec<_> =
            text.lines().filter(|line| line.contains(char::is_alphanumeric)).collect();
        let is_title = |cell: &&str| {
            cell.len() <= MAX_TITLE_BYTES
                && cell.starts_with(char::is_alphabetic)
                && !cell.contains([':', '='])
        };
        let mut candidates = lines.iter().take(1 + MAX_LINES_BEFORE).enumerate();
        let (header, divider, names) = candidates.find_map(|(at, line)| {
            let dividers =
                ['\t', '|', ';', ','].map(Divider::Mark).into_iter().chain([Divider::Gap]);
            dividers.into_iter().find_map(|divider| {
                let names = divider.cells(line);
                let rows =
                    lines[at + 1..].iter().filter(|row| divider.cells(row).len() == names.len());
                let is_table = names.len() > 1
                    && names.iter().all(is_title)
                    && 2 * rows.count() >= lines.len();
                is_table.then_some((at, divider, names))
            })
        })?;
        lines.remove(header);
        Some(Self { divider, names, lines })
    }

    /// The line's cells, if it has one for each name.
    pub(super) fn row(&self, line: &'a str) -> Option<Vec<&'a str>> {
        Some(self.divider.cells(line)).filter(|cells| cells.len() == self.names.len())
    }
}

impl Divider {
    fn cells(self, line: &str) -> Vec<&str> {
        let Self::Mark(mark) = self else {
            return line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        };
        let mut is_quoted = false;
        let splits = |c| {
            is_quoted ^= c == '"';
            c == mark && !is_quoted
        };
        let cells = line.trim().trim_matches('|').split(splits);
        cells.map(|cell| cell.trim().trim_matches('"')).collect()
    }
}
