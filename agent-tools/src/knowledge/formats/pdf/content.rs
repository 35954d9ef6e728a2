//! Follows the drawing operators of a page, and notes where each glyph goes.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use lopdf::{Dictionary, Document, Object, ObjectId, Stream, decode_text_string};

use super::font::Font;
use super::layers::Layers;
use super::lines::Line;
use super::page::{Page, Rectangle};
use super::state::{Matrix, State};
use super::syntax::{PARSE_COST, Parser, Token};
use super::unpack::{STREAM_COST, unpack};
use super::words::{Glyph, WORD_GAP};
use super::{Budget, MAX_STREAM_BYTES, fields};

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
/// What keeping a line, or a cell of one, costs until all pages are read.
const CELL_COST: usize = 64;

pub(super) struct Interpreter<'a> {
    document: &'a Document,
    pub(super) budget: Budget,
    fonts: HashMap<*const Dictionary, Rc<Font>>,
    /// The forms that show no text and no picture. A chart may draw one for each of its points.
    blank_forms: HashSet<*const Stream>,
    /// How many operators so far could show text or a picture.
    shown: usize,
    page: Page,
    layers: Layers<'a>,
    /// How many of the open spans are in a layer that is switched off.
    hidden_spans: usize,
    /// The text that the glyphs of a marked span stand for: given to the first, and then empty.
    actual_text: Option<String>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(document: &'a Document, budget: Budget) -> Self {
        let (fonts, blank_forms, shown, page, hidden_spans, actual_text) = Default::default();
        let layers = Layers::new(document);
        Self {
            document,
            budget,
            fonts,
            blank_forms,
            shown,
            page,
            layers,
            hidden_spans,
            actual_text,
        }
    }

    /// The lines of a page, and why some may be missing. Fails only when the budget is spent.
    pub(super) fn page(
        &mut self,
        id: ObjectId,
    ) -> Result<(Vec<Line>, Option<&'static str>), String> {
        let (document, page) = (self.document, self.document.get_dictionary(id).ok());
        let ancestors = std::iter::successors(page, |node| self.dictionary(node, b"Parent"));
        let ancestors = Vec::from_iter(ancestors.take(MAX_DEPTH));
        let resources = ancestors.iter().find_map(|node| self.dictionary(node, b"Resources"));
        let bounds = |key: &[u8]| {
            let corners = ancestors.iter().find_map(|node| node.get_deref(key, document).ok());
            Rectangle::of(document, corners?)
        };
        self.page.bounds = bounds(b"CropBox").or_else(|| bounds(b"MediaBox"));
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
        (self.actual_text, self.hidden_spans) = (None, 0);
        self.run(&content, resources, State::INITIAL, 0)?;
        let annotations =
            page.and_then(|page| page.get_deref(b"Annots", document).ok()?.as_array().ok());
        let annotations = annotations.map_or(&[][..], Vec::as_slice);
        let fields =
            fields::read(document, annotations, &self.page, &self.layers, &mut self.budget)?;
        let (problem, mut lines) =
            (self.page.problem(), std::mem::take(&mut self.page).into_lines());
        fields::place(fields, &mut lines);
        self.budget.spend(CELL_COST * lines.iter().map(|line| line.cells.len()).sum::<usize>())?;
        Ok((lines, problem))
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
            let resource = |kind: &[u8], at: usize, this: &Self| {
                let name = operands.get(at)?.as_name().ok()?;
                this.dictionary(resources?, kind)?.get_deref(name, this.document).ok()
            };
            match operator {
                "q" if saved.len() < MAX_SAVED_STATES => saved.push(state.clone()),
                "Q" => state = saved.pop().unwrap_or(state),
                "cm" => {
                    state.transform =
                        Matrix::of(&operands).unwrap_or(Matrix::IDENTITY).then(state.transform)
                }
                "BT" => {
                    state.start_line(Matrix::IDENTITY);
                    state.opens_block = true;
                }
                "Ts" => state.rise = number(0),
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
                "Tr" => state.is_invisible = number(0) == 3.0,
                "Tf" => {
                    let font = resource(b"Font", 0, self).and_then(|font| font.as_dict().ok());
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
                    let layer = resource(b"Properties", 1, self);
                    let is_hidden = self.layers.hide(layer, &mut self.budget)?;
                    self.hidden_spans += usize::from(is_hidden);
                    spans.push((text.is_some(), is_hidden));
                    self.actual_text = self.actual_text.take().or(text);
                }
                "EMC" => {
                    let (has_text, is_hidden) = spans.pop().unwrap_or_default();
                    self.actual_text.take_if(|_| has_text);
                    self.hidden_spans -= usize::from(is_hidden);
                }
                "ID" => {
                    if self.hidden_spans == 0 {
                        self.page.add_picture(state.transform.area());
                    }
                    parser.skip_picture();
                }
                "Do" => {
                    if let Some(Ok(object)) = resource(b"XObject", 0, self).map(Object::as_stream) {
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
        let layer = object.dict.get_deref(b"OC", self.document).ok();
        if self.hidden_spans > 0 || self.layers.hide(layer, &mut self.budget)? {
            return Ok(());
        }
        if object.dict.get(b"Subtype").and_then(Object::as_name).ok() != Some(b"Form") {
            self.page.add_picture(state.transform.area());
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
        // A span that the form leaves open ends with it.
        self.hidden_spans = 0;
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
                state.advance(distance * state.size);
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
                let (placed, width) = state.place(&font, code, word_spacing);
                self.budget.spend(
                    text.as_ref().map_or(4 * GLYPH_COST, |text| GLYPH_COST + 4 * text.len()),
                )?;
                let [a, b, c, d, x, y] = placed.0;
                let size = state.size.abs() * c.hypot(d);
                // A line is read to its end, since guessed widths may only seem to run past
                // the edge, and half a word is of no use.
                let [.., line_x, line_y] = state.line_start.then(state.transform).0;
                let is_shown = self.page.shows(x, y, size) || self.page.shows(line_x, line_y, size);
                if self.hidden_spans > 0 || !is_shown {
                    continue;
                }
                let Some(text) = text else {
                    self.page.unknown_glyphs += 1;
                    continue;
                };
                // Positions are measured along the text and across it, so a page may be turned.
                let length = a.hypot(b).max(f32::MIN_POSITIVE);
                let start = (x * a + y * b) / length;
                // Wider spacing may stand for a space, which the glyphs around it decide.
                let is_slight = state.letter_spacing <= WORD_GAP * state.size.abs();
                let spacing = if is_slight { state.letter_spacing * state.stretch } else { 0.0 };
                let is_superior =
                    std::mem::take(&mut state.opens_block) && font.is_superior(code, &text);
                let glyph = Glyph {
                    text,
                    start,
                    end: start + (width + spacing) * length,
                    height: (y * a - x * b) / length,
                    size,
                    font: Rc::as_ptr(&font).addr(),
                    is_superior,
                    is_upright: a > b.abs(),
                    opens_string: std::mem::take(&mut is_first),
                    has_guessed_width: !font.has_widths(),
                };
                self.page.add_glyph(glyph, state.is_invisible);
            }
        }
        Ok(())
    }
}
