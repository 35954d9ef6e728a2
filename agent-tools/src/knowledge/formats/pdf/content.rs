//! Follows the drawing operators of a page, and notes where each glyph goes.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use lopdf::{Dictionary, Document, Object, ObjectId, Stream, decode_text_string};

use super::font::Font;
use super::layout::{Glyph, Line, Lines};
use super::syntax::{PARSE_COST, Parser, Token};
use super::unpack::{STREAM_COST, unpack};
use super::{Budget, MAX_STREAM_BYTES};

/// How deep forms may draw each other, and how far up a page looks for its resources.
const MAX_DEPTH: usize = 16;
const MAX_SAVED_STATES: usize = 1_024;
/// The operands of one operator, with the items of their arrays.
const MAX_OPERANDS: usize = 20_000;
/// Ten times a newspaper's. A page's glyphs are held in memory.
const MAX_PAGE_GLYPHS: usize = 300_000;
/// What an operator costs of the budget, beside its bytes.
const OPERATOR_COST: usize = 4;
/// What placing a glyph costs, beside its text.
const GLYPH_COST: usize = 8;
/// What laying out a line, or a cell of one, costs.
const CELL_COST: usize = 32;
/// A page with a picture and no more glyphs than a page number or a stamp has is a scan.
const MAX_SCAN_GLYPHS: usize = 20;

/// What a page holds.
#[derive(Default)]
pub(super) struct Page {
    pub(super) lines: Vec<Line>,
    /// Blanks included.
    drawn: usize,
    glyphs: usize,
    unknown_glyphs: usize,
    has_picture: bool,
    is_damaged: bool,
}

impl Page {
    /// Why text is missing, with the remedy.
    pub(super) fn problem(&self) -> Option<&'static str> {
        if self.is_damaged {
            Some(
                "a page is damaged, or unpacks to more than 8 MiB or 300,000 letters, so save the file again",
            )
        } else if self.unknown_glyphs > self.glyphs / 4 {
            Some("a font does not say which letters it draws, so run text recognition (OCR) on it")
        } else if self.has_picture && self.glyphs <= MAX_SCAN_GLYPHS {
            Some("it looks like a scan, so run text recognition (OCR) on it")
        } else {
            None
        }
    }
}

/// As PDF writes one: `[a, b, c, d, e, f]`.
#[derive(Clone, Copy)]
struct Matrix([f32; 6]);

impl Matrix {
    const IDENTITY: Self = Self([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    fn of(numbers: &[Object]) -> Option<Self> {
        let numbers: Option<Vec<f32>> =
            numbers.iter().take(7).map(|number| number.as_float().ok()).collect();
        numbers?.try_into().ok().map(Self)
    }

    /// This, and then `outer`.
    fn then(self, outer: Self) -> Self {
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

    fn moved(self, x: f32, y: f32) -> Self {
        Self([1.0, 0.0, 0.0, 1.0, x, y]).then(self)
    }
}

/// The part of the graphics state that places text.
#[derive(Clone)]
struct State {
    transform: Matrix,
    text: Matrix,
    line_start: Matrix,
    font: Option<Rc<Font>>,
    size: f32,
    leading: f32,
    letter_spacing: f32,
    word_spacing: f32,
    stretch: f32,
}

impl State {
    const INITIAL: Self = Self {
        transform: Matrix::IDENTITY,
        text: Matrix::IDENTITY,
        line_start: Matrix::IDENTITY,
        font: None,
        size: 1.0,
        leading: 0.0,
        letter_spacing: 0.0,
        word_spacing: 0.0,
        stretch: 1.0,
    };

    fn start_line(&mut self, at: Matrix) {
        (self.text, self.line_start) = (at, at);
    }

    fn move_line(&mut self, x: f32, y: f32) {
        self.start_line(self.line_start.moved(x, y));
    }
}

pub(super) struct Interpreter<'a> {
    document: &'a Document,
    budget: Budget,
    fonts: HashMap<*const Dictionary, Rc<Font>>,
    /// The forms that show no text and no picture. A chart may draw one for each of its points.
    blank_forms: HashSet<*const Stream>,
    /// How many operators so far could show text or a picture.
    shown: usize,
    page: Page,
    lines: Lines,
    /// The text that the glyphs of a marked span stand for: given to the first, and then empty.
    actual_text: Option<String>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(document: &'a Document, budget: Budget) -> Self {
        let (fonts, blank_forms, shown, page, lines) = Default::default();
        Self { document, budget, fonts, blank_forms, shown, page, lines, actual_text: None }
    }

    /// Fails only when the budget is spent.
    pub(super) fn page(&mut self, id: ObjectId) -> Result<Page, String> {
        let page = self.document.get_dictionary(id).ok();
        let ancestors = std::iter::successors(page, |node| self.dictionary(node, b"Parent"));
        let resources =
            ancestors.take(MAX_DEPTH).find_map(|node| self.dictionary(node, b"Resources"));
        let mut content = Vec::new();
        let streams = match page.and_then(|page| page.get(b"Contents").ok()) {
            Some(contents) => match self.document.dereference(contents) {
                Ok((_, Object::Array(streams))) => &streams[..],
                _ => std::slice::from_ref(contents),
            },
            None => &[],
        };
        self.page.is_damaged = page.is_none();
        for stream in streams {
            match self.document.dereference(stream).and_then(|(_, stream)| stream.as_stream()) {
                Ok(stream) => content.extend(self.unpack(stream, content.len())?),
                Err(_) => self.page.is_damaged = true,
            }
            self.budget.spend(STREAM_COST)?;
            content.push(b'\n');
        }
        self.actual_text = None;
        self.run(&content, resources, State::INITIAL, 0)?;
        let lines = std::mem::take(&mut self.lines).finish();
        self.budget.spend(CELL_COST * lines.iter().map(|line| line.cells.len()).sum::<usize>())?;
        Ok(Page { lines, ..std::mem::take(&mut self.page) })
    }

    fn dictionary(&self, from: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
        from.get_deref(key, self.document).and_then(Object::as_dict).ok()
    }

    /// Nothing, if the stream is damaged or would take the page beyond its limit.
    fn unpack(&mut self, stream: &Stream, bytes_so_far: usize) -> Result<Vec<u8>, String> {
        let limit = MAX_STREAM_BYTES.saturating_sub(bytes_so_far);
        let content = unpack(stream, limit, &mut self.budget)?;
        self.page.is_damaged |= content.is_none();
        Ok(content.unwrap_or_default())
    }

    fn run(
        &mut self,
        content: &[u8],
        resources: Option<&'a Dictionary>,
        mut state: State,
        depth: usize,
    ) -> Result<(), String> {
        let (mut saved, mut spans) = (Vec::new(), Vec::new());
        let (mut parser, mut operands) =
            (Parser { rest: content, allowance: MAX_OPERANDS }, Vec::new());
        loop {
            let operator = match parser.token() {
                Ok(Some(Token::Keyword(operator))) => str::from_utf8(operator).unwrap_or_default(),
                Ok(Some(Token::Object(operand))) => {
                    operands.push(operand);
                    continue;
                }
                end => {
                    self.page.is_damaged |= end.is_err();
                    return Ok(());
                }
            };
            let numbers = operands.iter().filter(|operand| operand.as_float().is_ok()).count();
            let others = (MAX_OPERANDS - parser.allowance).saturating_sub(numbers);
            self.budget.spend(OPERATOR_COST + PARSE_COST * others)?;
            self.shown += usize::from(matches!(operator, "Tj" | "TJ" | "'" | "\"" | "ID" | "Do"));
            let number = |at: usize| {
                operands.get(at).and_then(|number| number.as_float().ok()).unwrap_or(0.0)
            };
            let resource = |kind: &[u8], this: &Self| {
                let name = operands.first()?.as_name().ok()?;
                this.dictionary(resources?, kind)?.get_deref(name, this.document).ok()
            };
            match operator {
                "q" if saved.len() < MAX_SAVED_STATES => saved.push(state.clone()),
                "Q" => state = saved.pop().unwrap_or(state),
                "cm" => {
                    state.transform =
                        Matrix::of(&operands).unwrap_or(Matrix::IDENTITY).then(state.transform)
                }
                "BT" => state.start_line(Matrix::IDENTITY),
                "Tm" => state.start_line(Matrix::of(&operands).unwrap_or(Matrix::IDENTITY)),
                "Td" => state.move_line(number(0), number(1)),
                "TD" => {
                    state.leading = -number(1);
                    state.move_line(number(0), number(1));
                }
                "T*" => state.move_line(0.0, -state.leading),
                "TL" => state.leading = number(0),
                "Tc" => state.letter_spacing = number(0),
                "Tw" => state.word_spacing = number(0),
                "Tz" => state.stretch = number(0) / 100.0,
                "Tf" => {
                    let font = resource(b"Font", self).and_then(|font| font.as_dict().ok());
                    (state.font, state.size) =
                        (font.map(|font| self.font(font)).transpose()?, number(1));
                }
                "Tj" | "TJ" => self.show(&operands, &mut state)?,
                "'" | "\"" => {
                    if operator == "\"" {
                        (state.word_spacing, state.letter_spacing) = (number(0), number(1));
                    }
                    state.move_line(0.0, -state.leading);
                    self.show(&operands, &mut state)?;
                }
                "BMC" | "BDC" => {
                    let text = operands
                        .get(1)
                        .and_then(|properties| properties.as_dict().ok()?.get(b"ActualText").ok());
                    let text = text
                        .and_then(|text| decode_text_string(text).ok())
                        .filter(|_| self.actual_text.is_none());
                    spans.push(text.is_some());
                    self.actual_text = self.actual_text.take().or(text);
                }
                "EMC" if spans.pop() == Some(true) => self.actual_text = None,
                "ID" => {
                    self.page.has_picture = true;
                    parser.skip_picture();
                }
                "Do" => {
                    if let Some(Ok(object)) = resource(b"XObject", self).map(Object::as_stream) {
                        self.draw(object, resources, &state, depth)?;
                    }
                }
                _ => {}
            }
            operands.clear();
            parser.allowance = MAX_OPERANDS;
        }
    }

    fn draw(
        &mut self,
        object: &'a Stream,
        resources: Option<&'a Dictionary>,
        state: &State,
        depth: usize,
    ) -> Result<(), String> {
        if object.dict.get(b"Subtype").and_then(Object::as_name).ok() != Some(b"Form") {
            self.page.has_picture = true;
            return Ok(());
        }
        if self.blank_forms.contains(&std::ptr::from_ref(object)) {
            return Ok(());
        }
        if depth == MAX_DEPTH {
            self.page.is_damaged = true;
            return Ok(());
        }
        let matrix = object.dict.get(b"Matrix").and_then(Object::as_array).ok();
        let matrix = matrix.and_then(|matrix| Matrix::of(matrix)).unwrap_or(Matrix::IDENTITY);
        let state = State { transform: matrix.then(state.transform), ..state.clone() };
        let (content, shown) = (self.unpack(object, 0)?, self.shown);
        self.run(
            &content,
            self.dictionary(&object.dict, b"Resources").or(resources),
            state,
            depth + 1,
        )?;
        if self.shown == shown && !self.page.is_damaged {
            self.blank_forms.insert(object);
        }
        Ok(())
    }

    fn font(&mut self, dictionary: &'a Dictionary) -> Result<Rc<Font>, String> {
        let key = std::ptr::from_ref(dictionary);
        if let Some(font) = self.fonts.get(&key) {
            return Ok(Rc::clone(font));
        }
        let font = Rc::new(Font::new(self.document, dictionary, &mut self.budget)?);
        self.fonts.insert(key, Rc::clone(&font));
        Ok(font)
    }

    /// The last operand is a string, or a list of strings and of the distances between them.
    fn show(&mut self, operands: &[Object], state: &mut State) -> Result<(), String> {
        let items = match operands.last() {
            Some(Object::Array(items)) => &items[..],
            last => last.map_or(&[][..], std::slice::from_ref),
        };
        let mut is_first = true;
        for item in items {
            let Ok(codes) = item.as_str() else {
                let distance = -item.as_float().unwrap_or(0.0) / 1_000.0;
                state.text = state.text.moved(distance * state.size * state.stretch, 0.0);
                continue;
            };
            let Some(font) = state.font.clone() else {
                self.page.unknown_glyphs += codes.len();
                continue;
            };
            for code in codes.chunks(font.code_bytes) {
                self.page.drawn += 1;
                if self.page.drawn > MAX_PAGE_GLYPHS {
                    self.page.is_damaged = true;
                    return Ok(());
                }
                let text =
                    self.actual_text.as_mut().map(std::mem::take).or_else(|| font.text(code));
                let word_spacing = if code == b" " { state.word_spacing } else { 0.0 };
                let width = font.width(code) * state.size * state.stretch;
                let placed = state.text.then(state.transform);
                state.text = state
                    .text
                    .moved(width + (state.letter_spacing + word_spacing) * state.stretch, 0.0);
                let Some(text) = text else {
                    self.budget.spend(4 * GLYPH_COST)?;
                    self.page.unknown_glyphs += 1;
                    continue;
                };
                self.budget.spend(GLYPH_COST + 4 * text.len())?;
                self.page.glyphs += usize::from(!text.trim().is_empty());
                // Positions are measured along the text and across it, so a page may be turned.
                let [a, b, c, d, x, y] = placed.0;
                let length = a.hypot(b).max(f32::MIN_POSITIVE);
                let start = (x * a + y * b) / length;
                // Tight or loose letters are still one word.
                let spacing = state.letter_spacing.min(0.3 * state.size.abs()) * state.stretch;
                self.lines.add(Glyph {
                    text,
                    start,
                    end: start + (width + spacing) * length,
                    height: (y * a - x * b) / length,
                    size: state.size.abs() * c.hypot(d),
                    opens_string: std::mem::take(&mut is_first),
                    has_guessed_width: !font.has_widths(),
                });
            }
        }
        Ok(())
    }
}
