//! What a font's codes stand for, and how wide they are.

use lopdf::{Dictionary, Document, Encoding, Object};

use super::{Budget, MAX_STREAM_BYTES};

/// For the standard fonts, whose widths a file need not give. In thousandths of the font's size.
const GUESSED_WIDTH: f32 = 500.0;
/// What setting up any font costs of the budget.
const BASE_COST: usize = 2_048;

pub(super) struct Font<'a> {
    /// `None` if the file does not say which characters the glyphs are.
    encoding: Option<Encoding<'a>>,
    /// The bytes of one code.
    pub(super) code_bytes: usize,
    /// The first and last code of each range, and their width, in order.
    widths: Vec<(u32, u32, f32)>,
    default_width: f32,
    /// From the unit of widths to the font's size.
    scale: f32,
}

impl<'a> Font<'a> {
    pub(super) fn new(
        document: &'a Document,
        font: &'a Dictionary,
        budget: &mut Budget,
    ) -> Result<Self, String> {
        let get = |from: &'a Dictionary, key: &[u8]| from.get_deref(key, document).ok();
        let array = |from, key| get(from, key).and_then(|found| found.as_array().ok());
        let resolve =
            |object: &'a Object| document.dereference(object).map_or(object, |found| found.1);
        let number = |object: &'a Object| resolve(object).as_float().ok();

        let map = get(font, b"ToUnicode").and_then(|map| map.as_stream().ok());
        let map_bytes = map.map(|map| map.get_plain_content_with_limit(MAX_STREAM_BYTES));
        budget.spend(
            BASE_COST
                + map_bytes
                    .map_or(0, |bytes| bytes.map_or(MAX_STREAM_BYTES, |bytes| 8 * bytes.len())),
        )?;
        let mut encoding = font.get_font_encoding_with_limit(document, MAX_STREAM_BYTES).ok();
        budget.spend(encoding.as_ref().map_or(0, table_cost))?;

        let descendant = array(font, b"DescendantFonts")
            .and_then(|fonts| resolve(fonts.first()?).as_dict().ok());
        let mut widths = Vec::new();
        let mut add_list = |first: f32, list: &'a [Object]| {
            let codes = (first as u32..=u32::MAX).zip(list);
            widths.extend(codes.filter_map(|(code, width)| Some((code, code, number(width)?))));
            budget.spend(8 * list.len())
        };
        let (mut ranges, mut default_width) = (Vec::new(), GUESSED_WIDTH);
        if let Some(descendant) = descendant {
            // A table of single bytes would turn this font's glyph numbers into nonsense.
            encoding.take_if(|encoding| matches!(encoding, Encoding::OneByteEncoding(_)));
            default_width = get(descendant, b"DW").and_then(number).unwrap_or(1_000.0);
            let mut items = array(descendant, b"W").into_iter().flatten().map(resolve);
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
        budget.spend(8 * ranges.len())?;
        widths.append(&mut ranges);
        widths.sort_unstable_by_key(|(first, ..)| *first);
        let scale = array(font, b"FontMatrix").and_then(|matrix| number(matrix.first()?));
        let code_bytes = if descendant.is_some() { 2 } else { 1 };
        Ok(Self {
            encoding,
            code_bytes,
            widths,
            default_width,
            scale: scale.map_or(0.001, f32::abs),
        })
    }

    /// `None` for a code that stands for no known character.
    pub(super) fn text(&self, code: &[u8]) -> Option<String> {
        let text = self.encoding.as_ref()?.bytes_to_string(code).ok()?;
        let is_known = |letter: char| {
            letter != char::REPLACEMENT_CHARACTER
                && (letter.is_whitespace() || !letter.is_control())
        };
        text.chars().all(is_known).then_some(text)
    }

    /// As a share of the font's size.
    pub(super) fn width(&self, code: &[u8]) -> f32 {
        let code = code.iter().fold(0, |code, byte| code << 8 | u32::from(*byte));
        let before = &self.widths[..self.widths.partition_point(|(first, ..)| *first <= code)];
        let found = before.last().filter(|(_, last, _)| code <= *last);
        self.scale * found.map_or(self.default_width, |(.., width)| *width)
    }

    pub(super) fn has_widths(&self) -> bool {
        self.code_bytes == 2 || !self.widths.is_empty()
    }
}

/// A few bytes can name a range of 65,536 codes, and `lopdf` makes an entry for each.
fn table_cost(encoding: &Encoding<'_>) -> usize {
    let Encoding::UnicodeMapEncoding(map) = encoding else {
        return 0;
    };
    let ranges = (1..)
        .zip(&map.bf_ranges)
        .flat_map(|(bytes, ranges)| ranges.iter().map(move |(range, _)| (bytes, range)));
    let cost = |(bytes, range): (u8, &std::ops::RangeInclusive<u32>)| {
        let codes = (range.end() - range.start()).min(u16::MAX.into()) as usize + 1;
        codes * (16 + 2 * map.get(*range.start(), bytes).map_or(0, |text| text.len()))
    };
    ranges.map(cost).sum()
}
