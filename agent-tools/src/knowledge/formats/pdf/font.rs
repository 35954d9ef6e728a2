//! What a font's codes stand for, and how wide they are.

use lopdf::{Dictionary, Document, Object};

use super::Budget;
use super::letters::{Letters, value};

/// In thousandths of the font's size.
const DEFAULT_WIDTH: f32 = 500.0;
/// How wide a superscript digit is at most, beside the ordinary one.
const SUPERIOR_SHARE: f32 = 0.72;
/// What setting up any font costs of the budget.
const BASE_COST: usize = 2_048;

pub(super) struct Font {
    letters: Letters,
    /// The bytes of one code.
    pub(super) code_bytes: usize,
    /// Whether each glyph goes under the one before it.
    pub(super) is_vertical: bool,
    /// The first and last code of each range, and their width, in order.
    widths: Vec<(u32, u32, f32)>,
    default_width: f32,
    /// From the unit of widths to the font's size.
    scale: f32,
    /// Only a standard font may leave out its widths.
    family: Family,
    /// The widest glyph of each digit.
    digit_widths: [f32; 10],
}

#[derive(Clone, Copy)]
enum Family {
    Courier,
    Helvetica,
    Times,
}

impl Family {
    /// Near enough to tell where a cell ends.
    fn guess_width(self, code: u8) -> f32 {
        let (helvetica, times) = match code {
            b'i' | b'j' | b'l' | b'\'' => (220.0, 280.0),
            b' ' | b'.' | b',' | b':' | b';' | b'/' | b'f' | b't' | b'I' => (280.0, 270.0),
            b'r' | b'-' | b'(' | b')' => (330.0, 330.0),
            b'm' | b'w' | b'M' | b'W' | b'%' | b'@' => (830.0, 800.0),
            b'A'..=b'Z' => (690.0, 660.0),
            b'a' | b'c' | b'e' | b's' | b'z' => (530.0, 430.0),
            _ => (555.0, 500.0),
        };
        match self {
            Self::Courier => 600.0,
            Self::Helvetica => helvetica,
            Self::Times => times,
        }
    }
}

impl Font {
    pub(super) fn new<'a>(
        document: &'a Document,
        font: &'a Dictionary,
        budget: &mut Budget,
    ) -> Result<Self, String> {
        let get = |from: &'a Dictionary, key: &[u8]| from.get_deref(key, document).ok();
        let array = |from, key| get(from, key).and_then(|found| found.as_array().ok());
        let resolve =
            |object: &'a Object| document.dereference(object).map_or(object, |found| found.1);
        let number = |object: &'a Object| resolve(object).as_float().ok();

        budget.spend(BASE_COST)?;
        let descendant = array(font, b"DescendantFonts")
            .and_then(|fonts| resolve(fonts.first()?).as_dict().ok());
        let mut widths = Vec::new();
        let mut add_list = |first: f32, list: &'a [Object]| {
            let codes = (first as u32..=u32::MAX).zip(list);
            widths.extend(codes.filter_map(|(code, width)| Some((code, code, number(width)?))));
            budget.spend(16 * list.len())
        };
        let (mut ranges, mut listed, mut default_width) = (Vec::new(), 0, DEFAULT_WIDTH);
        if let Some(descendant) = descendant {
            default_width = get(descendant, b"DW").and_then(number).unwrap_or(1_000.0);
            let items = array(descendant, b"W").map_or(&[][..], Vec::as_slice);
            listed = items.len();
            let mut items = items.iter().map(resolve);
            while let (Some(first), Some(second)) = (items.next().and_then(number), items.next()) {
                match second.as_array() {
                    Ok(list) => add_list(first, list)?,
                    Err(_) => ranges.extend(
                        number(second)
                            .zip(items.next().and_then(number))
                            .map(|(last, width)| (first as u32, last as u32, width)),
                    ),
                }
            }
        } else if let Some(list) = array(font, b"Widths") {
            add_list(get(font, b"FirstChar").and_then(number).unwrap_or(0.0), list)?;
        }
        budget.spend(8 * listed)?;
        widths.append(&mut ranges);
        widths.sort_unstable_by_key(|(first, ..)| *first);
        let scale = array(font, b"FontMatrix").and_then(|matrix| number(matrix.first()?));
        let code_bytes = if descendant.is_some() { 2 } else { 1 };
        let letters = Letters::new(document, font, code_bytes, budget)?;
        let scale = scale.map_or(0.001, f32::abs);
        let mut digit_widths = [0.0_f32; 10];
        for (first, last, width) in &widths {
            // A longer range is one of ideographs, or of a font whose glyphs are all as wide.
            let codes = (*first..=*last).take(if last.abs_diff(*first) < 10 { 10 } else { 0 });
            for code in codes {
                budget.spend(4)?;
                if let Some(digit) = letters.text(code).as_deref().and_then(digit) {
                    digit_widths[digit] = digit_widths[digit].max(scale * width);
                }
            }
        }
        let family = match get(font, b"BaseFont").and_then(|name| name.as_name().ok()) {
            Some(name) if name.starts_with(b"Courier") => Family::Courier,
            Some(name) if name.starts_with(b"Times") => Family::Times,
            _ => Family::Helvetica,
        };
        let is_vertical = match get(font, b"Encoding") {
            Some(Object::Name(name)) => name.ends_with(b"-V"),
            Some(Object::Stream(map)) => get(&map.dict, b"WMode").and_then(number) == Some(1.0),
            _ => false,
        };
        Ok(Self {
            is_vertical,
            letters,
            family,
            digit_widths,
            code_bytes,
            widths,
            default_width,
            scale,
        })
    }

    /// `None` for a code that stands for no known character.
    pub(super) fn text(&self, code: &[u8]) -> Option<String> {
        let text = self.letters.text(value(code))?;
        let is_known = |letter: char| {
            letter != char::REPLACEMENT_CHARACTER
                && (letter.is_whitespace() || !letter.is_control())
        };
        text.chars().all(is_known).then_some(text)
    }

    /// As a share of the font's size.
    pub(super) fn width(&self, code: &[u8]) -> f32 {
        if let ([code], false) = (code, self.has_widths()) {
            return self.scale * self.family.guess_width(*code);
        }
        let code = value(code);
        let before = &self.widths[..self.widths.partition_point(|(first, ..)| *first <= code)];
        let found = before.last().filter(|(_, last, _)| code <= *last);
        self.scale * found.map_or(self.default_width, |(.., width)| *width)
    }

    /// A font's own superscript digits stand on the baseline, and differ only in their width.
    pub(super) fn is_superior(&self, code: &[u8], text: &str) -> bool {
        digit(text)
            .is_some_and(|digit| self.width(code) < SUPERIOR_SHARE * self.digit_widths[digit])
    }

    pub(super) fn has_widths(&self) -> bool {
        self.code_bytes == 2 || !self.widths.is_empty()
    }
}

fn digit(text: &str) -> Option<usize> {
    let [digit @ b'0'..=b'9'] = text.as_bytes() else { return None };
    Some(usize::from(digit - b'0'))
}
