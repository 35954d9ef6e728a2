//! Chinese, Japanese and Korean that is written from top to bottom.
//!
//! Glyphs are placed along their text and across it. So a column becomes a line once its glyphs
//! are measured as those of text that is turned to run down the page.

use std::ops::Range;

use super::lines::LINE_GAP;
use super::words::Glyph;

/// These are in the size of the font. How far an ideograph reaches above its baseline.
pub(super) const ASCENT: f32 = 0.88;
/// A number of two or three digits may stand upright in one place of a column.
const MAX_WIDTH: f32 = 1.6;
/// How far a glyph is below the one before it, and how far to its side at most.
const STEP: Range<f32> = LINE_GAP..1.5;
const MAX_SIDESTEP: f32 = 0.3;
/// A font without vertical metrics has its glyphs spaced unevenly, which must not part words.
const SLACK: f32 = 0.35;
/// The next column may begin at the same height, but further back than a mark over its letter.
const MAX_BACKSTEP: f32 = 0.8;
/// Fewer ideographs under each other may be a list, or a narrow cell.
const MIN_COLUMN_GLYPHS: usize = 6;

/// Browsers and word processors draw a column as lines of one upright glyph each. On a page that
/// has such a column, this turns every line that is so short.
pub(super) fn turn_columns(glyphs: &mut [Glyph]) {
    if !glyphs.chunk_by(is_stacked).any(|column| column.len() >= MIN_COLUMN_GLYPHS) {
        return;
    }
    for line in glyphs.chunk_by_mut(is_beside) {
        let ([first, ..], [.., last]) = (&*line, &*line) else { continue };
        let size = first.size;
        if !first.is_upright || last.end - first.start > MAX_WIDTH * size {
            continue;
        }
        let top = first.height + ASCENT * size;
        let baseline = first.start.midpoint(last.end) - (ASCENT - 0.5) * size;
        let share = size / line.len() as f32;
        for (place, glyph) in line.iter_mut().enumerate() {
            glyph.start = place as f32 * share - top;
            (glyph.end, glyph.height) = (glyph.start + share + SLACK * size, baseline);
        }
    }
}

fn is_stacked(above: &Glyph, below: &Glyph) -> bool {
    let is_east_asian = |letter| matches!(letter, '\u{2e80}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}' | '\u{fe10}'..='\u{fe4f}' | '\u{ff00}'..='\u{ffef}');
    STEP.contains(&((above.height - below.height) / below.size))
        && (above.start - below.start).abs() < MAX_SIDESTEP * below.size
        && [above, below].iter().all(|it| it.is_upright && it.text.starts_with(is_east_asian))
}

fn is_beside(left: &Glyph, right: &Glyph) -> bool {
    let size = left.size.max(right.size);
    left.is_upright == right.is_upright
        && left.start - right.start < MAX_BACKSTEP * size
        && (left.height - right.height).abs() <= LINE_GAP * size
}
