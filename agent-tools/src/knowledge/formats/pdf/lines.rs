//! Gathers glyphs into lines, in the order in which they are drawn, and cuts those into cells.

use std::mem::take;

use super::words::{Glyph, Span, spans};

/// In the size of the font. A glyph that is raised by less is an index or a footnote's mark.
pub(super) const LINE_GAP: f32 = 0.6;
const PARAGRAPH_GAP: f32 = 1.7;
/// A narrower gap parts cells only if the line above or below has it too, or if it lacks the space
/// that the page draws between words.
const MIN_LONE_GAP: f32 = 0.5;
/// No page is this wide, and a line is held glyph by glyph.
const MAX_LINE_GLYPHS: usize = 10_000;

pub(super) struct Line {
    /// Its text in the order in which it is read, cut at gaps that may part columns. Never empty.
    pub(super) cells: Vec<Span>,
    pub(super) opens_paragraph: bool,
    pub(super) is_right_to_left: bool,
}

impl Line {
    pub(super) fn text(&self) -> String {
        Vec::from_iter(self.cells.iter().map(|cell| &*cell.text)).join(" ")
    }

    fn gaps(&self) -> impl Iterator<Item = (f32, f32)> {
        self.cells.windows(2).map(|pair| gap(&pair[0], &pair[1]))
    }

    fn has_gaps_of(&self, other: &Self) -> bool {
        self.cells.len() == other.cells.len()
            && self.gaps().zip(other.gaps()).all(|(a, b)| a.0 < b.1 && b.0 < a.1)
    }

    fn close_narrow_gaps(&mut self, draws_spaces: bool) {
        self.cells.dedup_by(|next, cell| {
            let (from, to) = gap(cell, next);
            let is_narrow = (0.0..MIN_LONE_GAP * next.size).contains(&(to - from))
                && (!draws_spaces || cell.has_space.1 || next.has_space.0);
            if is_narrow {
                cell.has_space.1 = next.has_space.1;
                cell.text.extend([" ", &next.text]);
                (cell.start, cell.end) = (cell.start.min(next.start), cell.end.max(next.end));
                if next.size > cell.size {
                    (cell.height, cell.size, cell.font) = (next.height, next.size, next.font);
                }
            }
            is_narrow
        });
    }
}

fn gap(one: &Span, other: &Span) -> (f32, f32) {
    (one.end.min(other.end), one.start.max(other.start))
}

#[derive(Default)]
pub(super) struct Lines {
    done: Vec<Line>,
    glyphs: Vec<Glyph>,
    opens_paragraph: bool,
    draws_spaces: bool,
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
        self.draws_spaces |= glyph.is_blank();
        self.glyphs.push(glyph);
    }

    pub(super) fn finish(mut self) -> Vec<Line> {
        self.end_line();
        for alike in self.done.chunk_by_mut(Line::has_gaps_of) {
            if let [line] = alike {
                line.close_narrow_gaps(self.draws_spaces);
            }
        }
        self.done
    }

    fn end_line(&mut self) {
        let (mut cells, is_right_to_left) = spans(take(&mut self.glyphs));
        if !cells.is_empty() {
            cells.shrink_to_fit();
            self.done.push(Line { cells, opens_paragraph: self.opens_paragraph, is_right_to_left });
        }
    }
}
