//! Makes words, lines, paragraphs and tables of glyphs, by the gaps between them. Gaps are measured
//! in the size of the font.

use std::mem::take;

use crate::knowledge::formats::table::{Row, Table};
use crate::knowledge::split::Passages;

const WORD_GAP: f32 = 0.15;
const CELL_GAP: f32 = 1.0;
/// A glyph that is raised by less is an index or a footnote's mark.
const LINE_GAP: f32 = 0.6;
const PARAGRAPH_GAP: f32 = 1.7;
const MIN_TABLE_ROWS: usize = 3;
/// How many lines a page's head or foot may have, between two parts of a table.
const MARGIN_LINES: usize = 2;
/// No page is this wide, and a line is held glyph by glyph.
const MAX_LINE_GLYPHS: usize = 10_000;

/// Marks a gap that is wide enough to part two cells.
const WIDE: &str = "\t";
/// Marks a narrower one before a new string, which parts cells if the next line has it too.
const NARROW: &str = "\u{b}";

pub(super) struct Glyph {
    pub(super) text: String,
    pub(super) start: f32,
    pub(super) end: f32,
    pub(super) height: f32,
    pub(super) size: f32,
    /// Whether it is the first that its operator draws.
    pub(super) opens_string: bool,
    /// Whether its font gives no widths, so that gaps are guesses.
    pub(super) has_guessed_width: bool,
}

pub(super) struct Line {
    /// Its text, cut at wide gaps.
    pub(super) cells: Vec<String>,
    opens_paragraph: bool,
}

struct MarkedLine {
    /// With a mark at each of the gaps.
    text: String,
    gaps: Vec<(f32, f32)>,
    opens_paragraph: bool,
}

impl MarkedLine {
    fn has_columns_of(&self, other: &Self) -> bool {
        let overlap =
            |(ours, theirs): (&(f32, f32), &(f32, f32))| ours.0 < theirs.1 && theirs.0 < ours.1;
        self.gaps.len() == other.gaps.len() && self.gaps.iter().zip(&other.gaps).all(overlap)
    }

    fn cut(&self, is_row: bool) -> Line {
        let text = self.text.replace(NARROW, if is_row { WIDE } else { " " });
        let cells = text.split(WIDE).map(|cell| Vec::from_iter(cell.split_whitespace()).join(" "));
        let cells = cells.filter(|cell| !cell.is_empty()).collect();
        Line { cells, opens_paragraph: self.opens_paragraph }
    }
}

/// Gathers glyphs into lines, in the order in which they are drawn.
#[derive(Default)]
pub(super) struct Lines {
    done: Vec<MarkedLine>,
    glyphs: Vec<Glyph>,
    opens_paragraph: bool,
}

impl Lines {
    pub(super) fn add(&mut self, glyph: Glyph) {
        if let Some(last) = self.glyphs.last() {
            let gap = (glyph.height - last.height).abs() / glyph.size.max(last.size);
            if gap > LINE_GAP || self.glyphs.len() == MAX_LINE_GLYPHS {
                self.end_line();
                self.opens_paragraph = gap > PARAGRAPH_GAP;
            }
        }
        self.glyphs.push(glyph);
    }

    pub(super) fn finish(mut self) -> Vec<Line> {
        self.end_line();
        let alike = self.done.chunk_by(MarkedLine::has_columns_of);
        alike.flat_map(|lines| lines.iter().map(|line| line.cut(lines.len() > 1))).collect()
    }

    fn end_line(&mut self) {
        let mut glyphs = take(&mut self.glyphs);
        let has_right_to_left = glyphs.iter().any(|glyph| is_right_to_left(&glyph.text));
        if has_right_to_left {
            glyphs.sort_by(|left, right| left.start.total_cmp(&right.start));
        }
        let (mut pieces, mut gaps, mut end) = (Vec::new(), Vec::new(), None);
        for glyph in &glyphs {
            let gap = end.map_or(0.0, |end: f32| (glyph.start - end) / glyph.size);
            // An accent is drawn back over its letter, so only a long way back parts two words.
            let back =
                if glyph.opens_string && glyph.has_guessed_width { -WORD_GAP } else { -CELL_GAP };
            if gap > CELL_GAP || (gap > WORD_GAP && glyph.opens_string && !glyph.has_guessed_width)
            {
                pieces.push(if gap > CELL_GAP { WIDE } else { NARROW });
                gaps.extend(end.map(|end| (end, glyph.start)));
            } else if gap > WORD_GAP || gap < back {
                pieces.push(" ");
            }
            pieces.push(&glyph.text);
            end =
                Some(end.filter(|_| gap >= back).map_or(glyph.end, |end: f32| end.max(glyph.end)));
        }
        if has_right_to_left {
            into_reading_order(&mut pieces);
        }
        let text = pieces.concat();
        if !text.trim().is_empty() {
            self.done.push(MarkedLine { text, gaps, opens_paragraph: self.opens_paragraph });
        }
    }
}

/// Hebrew and Arabic letters, but not their digits.
fn is_right_to_left(text: &str) -> bool {
    let in_script = |letter| matches!(letter, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
    text.chars().any(|letter| in_script(letter) && !letter.is_numeric())
}

/// A page has glyphs from left to right, whichever way they are read.
fn into_reading_order(pieces: &mut [&str]) {
    let count = |is: fn(&str) -> bool| pieces.iter().filter(|piece| is(piece)).count();
    // The line runs the way of most of its letters, and stretches of the other kind against it.
    let is_reversed = count(is_right_to_left)
        > count(|piece| piece.contains(|letter: char| letter.is_ascii_alphabetic()));
    if is_reversed {
        pieces.reverse();
    }
    let runs = |piece: &str, reversed: bool| {
        let is_text = is_right_to_left(piece) || piece.contains(char::is_alphanumeric);
        is_text && is_right_to_left(piece) == reversed
    };
    let against = |piece: &str| runs(piece, !is_reversed);
    for run in pieces.split_mut(|piece| runs(piece, is_reversed) || [WIDE, NARROW].contains(piece))
    {
        let (first, last) = (
            run.iter().position(|piece| against(piece)),
            run.iter().rposition(|piece| against(piece)),
        );
        if let (Some(first), Some(last)) = (first, last) {
            run[first..=last].reverse();
        }
    }
}

/// Writes pages as paragraphs and tables.
#[derive(Default)]
pub(super) struct Layout {
    /// The table that the page before ended with, and its first line.
    unfinished: Option<(Table, Vec<String>)>,
}

impl Layout {
    pub(super) fn write(&mut self, lines: &[Line], passages: &mut Passages) {
        let (mut unfinished, mut text, mut read) = (self.unfinished.take(), String::new(), 0);
        for mut run in lines.chunk_by(|above, below| above.cells.len() > 1 && below.cells.len() > 1)
        {
            let (first, is_at_top) = (&run[0].cells, read <= MARGIN_LINES);
            read += run.len();
            let has_number = first.iter().any(|cell| !cell.contains(char::is_alphabetic));
            let continued = unfinished.take_if(|(_, names)| {
                is_at_top && names.len() == first.len() && (has_number || names == first)
            });
            let (mut table, names) = match continued {
                Some((table, names)) => {
                    run = &run[usize::from(names == *first)..];
                    (table, names)
                }
                // The items of a list have a gap too, after their bullet or number.
                None if run.len() >= MIN_TABLE_ROWS && first[0].contains(char::is_alphabetic) => {
                    (Table::default(), first.clone())
                }
                None => {
                    run.iter().for_each(|line| append(line, &mut text));
                    continue;
                }
            };
            passages.text(&take(&mut text));
            let row = |line: &Line| Row::new(line.cells.iter().map(String::as_str));
            table.write(run.iter().filter_map(row), passages);
            self.unfinished = (read + MARGIN_LINES >= lines.len()).then_some((table, names));
        }
        passages.text(&text);
    }
}

fn append(line: &Line, text: &mut String) {
    let words = line.cells.join(" ");
    let is_broken =
        text.strip_suffix(['-', '\u{ad}']).is_some_and(|start| start.ends_with(char::is_lowercase));
    if is_broken && words.starts_with(char::is_lowercase) {
        text.pop();
    } else {
        text.push_str(if line.opens_paragraph { "\n\n" } else { "\n" });
    }
    text.push_str(&words);
}
