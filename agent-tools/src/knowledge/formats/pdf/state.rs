//! Where and how the next glyph is drawn.

use std::rc::Rc;

use lopdf::Object;

use super::font::Font;
use super::vertical::ASCENT;

/// As PDF writes one: `[a, b, c, d, e, f]`.
#[derive(Clone, Copy)]
pub(super) struct Matrix(pub(super) [f32; 6]);

impl Matrix {
    pub(super) const IDENTITY: Self = Self([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    pub(super) fn of(numbers: &[Object]) -> Option<Self> {
        let numbers: Option<Vec<f32>> =
            numbers.iter().take(7).map(|number| number.as_float().ok()).collect();
        numbers?.try_into().ok().map(Self)
    }

    /// This, and then `outer`.
    pub(super) fn then(self, outer: Self) -> Self {
        let ([a, b, c, d, e, f], [g, h, i, j, k, l]) = (self.0, outer.0);
        Self([
            a * g + b * i,
            a * h + b * j,
            c * g + d * i,
            c * h + d * j,
            e * g + f * i + k,
            e * h + f * j + l,
        ])
    }

    pub(super) fn moved(self, x: f32, y: f32) -> Self {
        Self([1.0, 0.0, 0.0, 1.0, x, y]).then(self)
    }

    /// What becomes of a square of one unit.
    pub(super) fn area(self) -> f32 {
        let [a, b, c, d, ..] = self.0;
        (a * d - b * c).abs()
    }
}

/// The part of the graphics state that places text.
#[derive(Clone)]
pub(super) struct State {
    pub(super) transform: Matrix,
    pub(super) text: Matrix,
    pub(super) line_start: Matrix,
    pub(super) font: Option<Rc<Font>>,
    pub(super) size: f32,
    pub(super) leading: f32,
    pub(super) letter_spacing: f32,
    pub(super) word_spacing: f32,
    pub(super) stretch: f32,
    pub(super) rise: f32,
    pub(super) is_invisible: bool,
    /// Whether no glyph has been drawn since `BT`.
    pub(super) opens_block: bool,
}

impl State {
    pub(super) const INITIAL: Self = Self {
        transform: Matrix::IDENTITY,
        text: Matrix::IDENTITY,
        line_start: Matrix::IDENTITY,
        font: None,
        size: 1.0,
        leading: 0.0,
        letter_spacing: 0.0,
        word_spacing: 0.0,
        stretch: 1.0,
        rise: 0.0,
        is_invisible: false,
        opens_block: false,
    };

    pub(super) fn start_line(&mut self, at: Matrix) {
        (self.text, self.line_start) = (at, at);
    }

    /// Moves past a glyph. Returns where it is, with its text running along the first axis, and how
    /// much room it takes there.
    pub(super) fn place(&mut self, font: &Font, code: &[u8], word_spacing: f32) -> (Matrix, f32) {
        let placed = self.text.moved(0.0, self.rise).then(self.transform);
        let spacing = self.letter_spacing + word_spacing;
        if font.is_vertical {
            // The glyph is a square that hangs from the middle of its top.
            let downward = Matrix([0.0, -1.0, 1.0, 0.0, (0.5 - ASCENT) * self.size, 0.0]);
            self.advance(spacing - self.size);
            return (downward.then(placed), self.size);
        }
        let width = font.width(code) * self.size;
        self.advance(width + spacing);
        (placed, width * self.stretch)
    }

    /// Moves to the right, or up in a vertical font.
    pub(super) fn advance(&mut self, distance: f32) {
        self.text = match &self.font {
            Some(font) if font.is_vertical => self.text.moved(0.0, distance),
            _ => self.text.moved(distance * self.stretch, 0.0),
        };
    }

    pub(super) fn move_line(&mut self, x: f32, y: f32) {
        self.start_line(self.line_start.moved(x, y));
    }
}
