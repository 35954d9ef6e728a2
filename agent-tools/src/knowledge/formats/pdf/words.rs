//! Makes the words of one line, by the gaps between its glyphs. Gaps are measured in the size of
//! the font.

use super::direction::{into_reading_order, is_right_to_left, runs_right_to_left};
use super::thai;
use crate::knowledge::formats::line::Shift;

pub(super) const WORD_GAP: f32 = 0.15;
const CELL_GAP: f32 = 1.0;
pub(super) const SOFT_HYPHEN: char = '\u{ad}';
/// A span with no width would be in no column.
const MIN_WIDTH: f32 = 0.01;
/// The gaps of letter-spaced text, with kerning.
const TRACKING: std::ops::Range<f32> = 0.05..0.5;
/// The gaps within a word that is not letter-spaced.
const KERNING: std::ops::Range<f32> = -0.3..TRACKING.start;
const MIN_TRACKED_GLYPHS: usize = 3;
/// Gaps as wide as a space take more glyphs to be letter-spacing, since "x y z" has them too.
const WIDE_TRACKING: f32 = 0.3;
const MIN_WIDELY_TRACKED_GLYPHS: usize = 6;
/// How far an index or a footnote's mark is from the baseline, at least.
const MIN_SHIFT: f32 = 0.12;

pub(super) struct Glyph {
    pub(super) text: String,
    pub(super) start: f32,
    pub(super) end: f32,
    pub(super) height: f32,
    pub(super) size: f32,
    /// Tells the fonts of a file apart.
    pub(super) font: usize,
    /// Whether it is the first that its operator draws.
    pub(super) opens_string: bool,
    /// Whether its font gives no widths, so that gaps are guesses.
    pub(super) has_guessed_width: bool,
    /// Whether it is a superscript by its shape, though it stands on the baseline.
    pub(super) is_superior: bool,
    /// Whether its text runs from the left of the page to the right.
    pub(super) is_upright: bool,
}

impl Glyph {
    /// The later glyphs of a cluster have no text, but are not blank.
    pub(super) fn is_blank(&self) -> bool {
        !self.text.is_empty() && self.text.trim().is_empty()
    }

    fn gap_after(&self, before: &Self) -> f32 {
        (self.start - before.end) / self.size
    }
}

/// Text on one baseline, with no gap in it that could part two columns.
pub(super) struct Span {
    pub(super) text: String,
    pub(super) start: f32,
    pub(super) end: f32,
    /// This and the next two are those of its largest glyph.
    pub(super) height: f32,
    pub(super) size: f32,
    pub(super) font: usize,
    /// Whether a space is drawn at its start, and at its end.
    pub(super) has_space: (bool, bool),
}

/// A line's spans in the order in which they are read, and whether that is from right to left.
pub(super) fn spans(mut glyphs: Vec<Glyph>) -> (Vec<Span>, bool) {
    drop_overprints(&mut glyphs);
    let has_right_to_left = glyphs.iter().any(|glyph| is_right_to_left(&glyph.text));
    let is_reversed =
        has_right_to_left && runs_right_to_left(glyphs.iter().map(|glyph| &*glyph.text));
    if has_right_to_left {
        glyphs.sort_by(|left, right| left.start.total_cmp(&right.start));
    }
    close_tracking(&mut glyphs);

    let (mut spans, mut pieces, mut first) = (Vec::new(), Vec::new(), 0);
    let mut finish = |pieces: &mut Vec<&str>, glyphs: &[Glyph]| {
        if has_right_to_left {
            into_reading_order(pieces, is_reversed);
        }
        spans.extend(span(&pieces.concat(), glyphs));
        pieces.clear();
    };
    let (mut end, mut is_shifted, mut blanks) = (None, false, 0);
    for (at, glyph) in glyphs.iter().enumerate() {
        let gap = end.map_or(0.0, |end: f32| (glyph.start - end) / glyph.size);
        // An accent is drawn back over its letter, so only a long way back parts two words.
        let back =
            if glyph.opens_string && glyph.has_guessed_width { -WORD_GAP } else { -CELL_GAP };
        let is_doubtful = glyph.has_guessed_width && (blanks > 0 || glyph.is_blank());
        let may_open_cell = gap > WORD_GAP && glyph.opens_string && !is_doubtful;
        // One wide space is justified text, but several may pad a cell.
        let is_padded = blanks > 1
            && !glyph.is_blank()
            && glyph.start - glyphs[at - blanks].start > CELL_GAP * glyph.size;
        blanks = if glyph.is_blank() { blanks + 1 } else { 0 };
        if gap.abs() > CELL_GAP || may_open_cell || is_padded {
            finish(&mut pieces, &glyphs[first..at]);
            (first, is_shifted) = (at, false);
        } else if gap > WORD_GAP || gap < back || glyph.is_blank() {
            pieces.push(" ");
            is_shifted = false;
        } else if let Some(mark) = shift_mark(&glyphs[first..at], glyph, is_shifted) {
            pieces.push(mark);
            is_shifted = mark != " ";
        }
        pieces.push(shown_text(glyph, glyphs.get(at + 1)));
        end = Some(end.filter(|_| gap >= back).map_or(glyph.end, |end| end.max(glyph.end)));
    }
    finish(&mut pieces, &glyphs[first..]);
    if is_reversed {
        spans.reverse();
    }
    (spans, is_reversed)
}

fn span(text: &str, glyphs: &[Glyph]) -> Option<Span> {
    let inked = || glyphs.iter().filter(|glyph| !glyph.is_blank());
    let main = inked().reduce(|main, glyph| if glyph.size > main.size { glyph } else { main })?;
    let mut text = Vec::from_iter(text.split_whitespace()).join(" ");
    thai::join_vowels(&mut text);
    // A soft hyphen means something only at the end of a line.
    if let Some(at) = text.rfind(SOFT_HYPHEN) {
        let is_last = text[at..].chars().skip(1).all(|letter| matches!(letter, '-' | '\u{2010}'));
        text.truncate(if is_last { at } else { text.len() });
        text.retain(|letter| letter != SOFT_HYPHEN);
        text.extend(is_last.then_some(SOFT_HYPHEN));
    }
    (!text.is_empty()).then(|| Span {
        text,
        start: inked().map(|glyph| glyph.start).fold(main.start, f32::min),
        end: inked().map(|glyph| glyph.end).fold(main.start + MIN_WIDTH * main.size, f32::max),
        height: main.height,
        size: main.size,
        font: main.font,
        has_space: (
            glyphs.first().is_some_and(Glyph::is_blank),
            glyphs.last().is_some_and(Glyph::is_blank),
        ),
    })
}

/// Some fonts call every hyphen soft. One that takes up room within a line is not.
fn shown_text<'a>(glyph: &'a Glyph, next: Option<&Glyph>) -> &'a str {
    let has_room = |next: &Glyph| {
        next.start - glyph.start > WORD_GAP * glyph.size
            && next.gap_after(glyph) < WORD_GAP
            && next.text.starts_with(char::is_alphanumeric)
    };
    if glyph.text.chars().eq([SOFT_HYPHEN]) && next.is_some_and(has_room) {
        "-"
    } else {
        &glyph.text
    }
}

/// What keeps a raised or lowered number apart from the number before it.
fn shift_mark(before: &[Glyph], glyph: &Glyph, is_shifted: bool) -> Option<&'static str> {
    let last = before.last()?;
    let rise = (glyph.height - last.height) / glyph.size.max(last.size);
    if !(rise.abs() > MIN_SHIFT || glyph.is_superior) {
        return None;
    }
    let shift = match rise < -MIN_SHIFT {
        _ if is_shifted || glyph.size > 1.1 * last.size => Shift::Baseline,
        true => Shift::Lowered,
        false => Shift::Raised,
    };
    let end = before[before.len().saturating_sub(2)..].iter().map(|glyph| &*glyph.text);
    shift.mark(&String::from_iter(end), glyph.text.chars().next()?)
}

/// Bold type and shadows are faked by drawing text again, a little to the side.
fn drop_overprints(glyphs: &mut Vec<Glyph>) {
    if glyphs.is_sorted_by(|left, right| left.start.midpoint(left.end) <= right.start) {
        return;
    }
    let mut order = Vec::from_iter(glyphs.iter().enumerate());
    order.sort_by(|(_, a), (_, b)| a.text.cmp(&b.text).then(a.start.total_cmp(&b.start)));
    let coincide = |(_, a): &(usize, &Glyph), (_, b): &(usize, &Glyph)| {
        a.text == b.text
            && !a.text.is_empty()
            && b.start - a.start < (0.4 * (a.end - a.start)).min(WORD_GAP * a.size)
            && (a.height - b.height).abs() < WORD_GAP * a.size
    };
    let mut is_kept = vec![false; glyphs.len()];
    for first in order.chunk_by(coincide).filter_map(|same| same.iter().map(|(at, _)| *at).min()) {
        is_kept[first] = true;
    }
    let mut is_kept = is_kept.into_iter();
    glyphs.retain(|_| is_kept.next() == Some(true));
}

/// Widens the glyphs of letter-spaced text, so that only the gaps between its words are left.
fn close_tracking(glyphs: &mut [Glyph]) {
    let gaps = Vec::from_iter(glyphs.windows(2).map(|pair| pair[1].gap_after(&pair[0])));
    let mut next = 0;
    for run in gaps.chunk_by(|left, right| TRACKING.contains(left) && TRACKING.contains(right)) {
        let (first, last) = (next, next + run.len());
        next = last;
        if run.len() + 1 < MIN_TRACKED_GLYPHS {
            continue;
        }
        let mut sorted = run.to_vec();
        sorted.sort_by(f32::total_cmp);
        let tracking = sorted[(run.len() - 1) / 2];
        // In "for a b then", the run begins and ends within words that are not letter-spaced.
        let splits_word = |edge: usize, outer: usize, inner: usize, own_gap: f32| {
            gaps.get(edge.min(outer)).is_some_and(|gap| KERNING.contains(gap))
                && own_gap < tracking + WORD_GAP
                && [edge, outer, inner].iter().all(|at| !glyphs[*at].is_blank())
        };
        if tracking > WIDE_TRACKING && run.len() + 1 < MIN_WIDELY_TRACKED_GLYPHS
            || first > 0 && splits_word(first, first - 1, first + 1, run[0])
            || splits_word(last, last + 1, last - 1, run[run.len() - 1])
        {
            continue;
        }
        // A row of digits or a formula is not a word, unless its spaces are drawn.
        let spaced = &mut glyphs[first..=last];
        let letters = spaced.iter().filter(|glyph| glyph.text.contains(char::is_alphabetic));
        if 3 * letters.count() >= 2 * spaced.len() || spaced.iter().any(Glyph::is_blank) {
            for (glyph, gap) in spaced.iter_mut().zip(run) {
                if *gap < tracking + WORD_GAP {
                    glyph.end += gap * glyph.size;
                }
            }
        }
    }
}
