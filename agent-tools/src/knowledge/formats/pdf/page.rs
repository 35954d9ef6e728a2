//! What a page shows, and why some of its text may be missing.

use lopdf::{Document, Object};

use super::lines::{Line, Lines};
use super::vertical::turn_columns;
use super::words::Glyph;

/// A page with a picture and no more glyphs than a page number has is a scan.
const MAX_SCAN_GLYPHS: usize = 20;
/// So is one with pictures on this share of it, and text on no more than a stamp's share.
const MIN_SCAN_SHARE: f32 = 0.6;
const MAX_STAMP_SHARE: f32 = 0.015;

#[derive(Clone, Copy)]
pub(super) struct Rectangle {
    pub(super) left: f32,
    pub(super) bottom: f32,
    pub(super) right: f32,
    pub(super) top: f32,
}

impl Rectangle {
    /// `None` unless it has an area.
    pub(super) fn of(document: &Document, corners: &Object) -> Option<Self> {
        let corners = corners.as_array().ok()?;
        let number = |at| document.dereference(corners.get::<usize>(at)?).ok()?.1.as_float().ok();
        let (a, b, c, d) = (number(0)?, number(1)?, number(2)?, number(3)?);
        Some(Self { left: a.min(c), bottom: b.min(d), right: a.max(c), top: b.max(d) })
            .filter(|rectangle| rectangle.area() > 0.0)
    }

    fn area(self) -> f32 {
        (self.right - self.left) * (self.top - self.bottom)
    }
}

#[derive(Default)]
pub(super) struct Page {
    /// The part that a viewer shows.
    pub(super) bounds: Option<Rectangle>,
    /// Blanks and hidden glyphs included.
    pub(super) drawn: usize,
    pub(super) unknown_glyphs: usize,
    pub(super) is_damaged: bool,
    /// Each with whether it is invisible.
    glyphs: Vec<(Glyph, bool)>,
    visible_glyphs: usize,
    invisible_glyphs: usize,
    text_area: f32,
    picture_area: Option<f32>,
}

impl Page {
    /// Whether any part of a glyph of this size at this point can be on the page.
    pub(super) fn shows(&self, x: f32, y: f32, size: f32) -> bool {
        self.bounds.is_none_or(|Rectangle { left, bottom, right, top }| {
            (left - size..=right + size).contains(&x) && (bottom - size..=top + size).contains(&y)
        })
    }

    pub(super) fn add_glyph(&mut self, glyph: Glyph, is_invisible: bool) {
        if !glyph.text.trim().is_empty() {
            self.visible_glyphs += usize::from(!is_invisible);
            self.invisible_glyphs += usize::from(is_invisible);
            self.text_area += (glyph.end - glyph.start).abs() * glyph.size;
        }
        self.glyphs.push((glyph, is_invisible));
    }

    pub(super) fn add_picture(&mut self, area: f32) {
        *self.picture_area.get_or_insert(0.0) += area;
    }

    pub(super) fn into_lines(self) -> Vec<Line> {
        // Invisible text stands for a scan, or for a page whose letters are drawn as shapes.
        let is_transcript =
            self.picture_area.is_some() || self.invisible_glyphs > self.visible_glyphs;
        let read =
            self.glyphs.into_iter().filter(|(_, is_invisible)| is_transcript || !is_invisible);
        let mut glyphs = Vec::from_iter(read.map(|(glyph, _)| glyph));
        turn_columns(&mut glyphs);
        let mut lines = Lines::default();
        for glyph in glyphs {
            lines.add(glyph);
        }
        lines.finish()
    }

    /// Why text is missing, with the remedy.
    pub(super) fn problem(&self) -> Option<&'static str> {
        if self.is_damaged {
            Some(
                "a page is damaged, or unpacks to more than 8 MiB or 300,000 letters, so save the file again",
            )
        } else if self.unknown_glyphs > (self.visible_glyphs + self.invisible_glyphs) / 4 {
            Some("a font does not say which letters it draws, so run text recognition (OCR) on it")
        } else if self.is_scan() {
            Some("it looks like a scan, so run text recognition (OCR) on it")
        } else {
            None
        }
    }

    fn is_scan(&self) -> bool {
        let Some(pictures) = self.picture_area else { return false };
        let is_stamped = self.bounds.map(Rectangle::area).is_some_and(|page| {
            pictures >= MIN_SCAN_SHARE * page && self.text_area <= MAX_STAMP_SHARE * page
        });
        self.visible_glyphs + self.invisible_glyphs <= MAX_SCAN_GLYPHS
            || is_stamped && self.invisible_glyphs == 0
    }
}
