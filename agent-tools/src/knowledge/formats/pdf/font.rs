//! What a font's codes stand for, and how wide they are.

use lopdf::{Dictionary, Document, Object};

use super::Budget;
use super::letters::{Letters, value};

/// For the standard fonts, whose widths a file need not give. In thousandths of the font's size.
const GUESSED_WIDTH: f32 = 500.0;
/// What setting up any font costs of the budget.
const BASE_COST: usize = 2_048;

pub(super) struct Font {
    letters: Letters,
    /// The bytes of one code.
    pub(super) code_bytes: usize,
    /// The first and last code of each range, and their width, in order.
    widths: Vec<(u32, u32, f32)>,
    default_width: f32,
    /// From the unit of widths to the font's size.
    scale: f32,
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
        let (mut ranges, mut listed, mut default_width) = (Vec::new(), 0, GUESSED_WIDTH);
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
        Ok(Self {
            letters: Letters::new(document, font, code_bytes, budget)?,
            code_bytes,
            widths,
            default_width,
            scale: scale.map_or(0.001, f32::abs),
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
        let code = value(code);
        let before = &self.widths[..self.widths.partition_point(|(first, ..)| *first <= code)];
        let found = before.last().filter(|(_, last, _)| code <= *last);
        self.scale * found.map_or(self.default_width, |(.., width)| *width)
    }

    pub(super) fn has_widths(&self) -> bool {
        self.code_bytes == 2 || !self.widths.is_empty()
    }
}
