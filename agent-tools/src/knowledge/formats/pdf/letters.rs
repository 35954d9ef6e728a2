//! Which characters a font's codes stand for.

use lopdf::{Dictionary, Document, Object, dictionary};

use super::syntax::{OBJECT_COST, Parser, Token};
use super::unpack::unpack;
use super::{Budget, MAX_STREAM_BYTES};

/// What the table of a font with codes of one byte costs of the budget.
const TABLE_COST: usize = 256 * 48;
/// No range of a map has more codes.
const MAX_RANGE: usize = 1 << 16;

pub(super) struct Letters {
    /// From the font's `ToUnicode` map, in order: the first and last code of each range, and the
    /// first's text in UTF-16. The text of the others counts up from that.
    ranges: Vec<(u32, u32, Vec<u8>)>,
    otherwise: Encoding,
}

enum Encoding {
    /// By code.
    Table(Vec<Option<String>>),
    Utf16,
    /// The codes are numbers of glyphs.
    Unknown,
}

impl Letters {
    pub(super) fn new(
        document: &Document,
        font: &Dictionary,
        code_bytes: usize,
        budget: &mut Budget,
    ) -> Result<Self, String> {
        let map = match font.get_deref(b"ToUnicode", document).and_then(Object::as_stream) {
            Ok(map) => unpack(map, MAX_STREAM_BYTES, budget)?.unwrap_or_default(),
            Err(_) => Vec::new(),
        };
        let encoding = font.get_deref(b"Encoding", document).unwrap_or(&Object::Null);
        let otherwise = match encoding.as_name() {
            _ if code_bytes == 1 => Encoding::Table(table(document, encoding, budget)?),
            Ok([b'U', b'n', b'i', .., b'C', b'S', b'2', b'-', _])
            | Ok([b'U', b'n', b'i', .., b'F', b'1', b'6', b'-', _]) => Encoding::Utf16,
            _ => Encoding::Unknown,
        };
        Ok(Self { ranges: ranges(&map, budget)?, otherwise })
    }

    pub(super) fn text(&self, code: u32) -> Option<String> {
        let before = &self.ranges[..self.ranges.partition_point(|(first, ..)| *first <= code)];
        if let Some((first, _, text)) = before.last().filter(|(_, last, _)| code <= *last) {
            let mut units = Vec::from_iter(text.chunks(2).map(|unit| value(unit) as u16));
            if let Some(last) = units.last_mut() {
                *last = last.wrapping_add((code - first) as u16);
            }
            return Some(String::from_utf16_lossy(&units));
        }
        match &self.otherwise {
            Encoding::Table(texts) => texts.get(code as usize)?.clone(),
            Encoding::Utf16 => char::from_u32(code).map(String::from),
            Encoding::Unknown => None,
        }
    }
}

pub(super) fn value(code: &[u8]) -> u32 {
    code.iter().fold(0, |value, byte| value << 8 | u32::from(*byte))
}

fn ranges(map: &[u8], budget: &mut Budget) -> Result<Vec<(u32, u32, Vec<u8>)>, String> {
    let (mut parser, mut ranges) = (Parser { rest: map, allowance: 0 }, Vec::new());
    // How many objects make one entry of the current section, and those of the current entry.
    let (mut size, mut entry) = (0, Vec::new());
    loop {
        parser.allowance = MAX_RANGE + 1;
        match parser.token() {
            Ok(Some(Token::Object(object))) if size > 0 => entry.push(object),
            Ok(Some(Token::Object(_))) => {}
            Ok(Some(Token::Keyword(b"beginbfchar"))) => (size, entry) = (2, Vec::new()),
            Ok(Some(Token::Keyword(b"beginbfrange"))) => (size, entry) = (3, Vec::new()),
            Ok(Some(Token::Keyword(_))) => size = 0,
            Ok(None) | Err(_) => break,
        }
        if entry.len() != size {
            continue;
        }
        let mut add = |first, last, text: &[u8]| {
            // No glyph stands for more, and each use of it would copy the text.
            ranges.push((first, last, text[..text.len().min(512)].to_vec()));
            budget.spend(64)
        };
        match &entry[..] {
            [Object::String(code, _), Object::String(text, _)] => {
                add(value(code), value(code), text)?
            }
            [Object::String(first, _), Object::String(last, _), Object::String(text, _)] => {
                add(value(first), value(last), text)?;
            }
            [Object::String(first, _), _, Object::Array(texts)] => {
                for (code, text) in (value(first)..=u32::MAX).zip(texts) {
                    add(code, code, text.as_str().unwrap_or_default())?;
                }
            }
            _ => {}
        }
        entry.clear();
    }
    ranges.sort_by_key(|(first, ..)| *first);
    Ok(ranges)
}

/// `lopdf` knows the standard encodings and the names of glyphs. It is shown only what it needs.
fn table(
    document: &Document,
    encoding: &Object,
    budget: &mut Budget,
) -> Result<Vec<Option<String>>, String> {
    let simple = |object: &Object| match object {
        Object::Name(name) if name.len() < 128 => object.clone(),
        Object::Integer(_) => object.clone(),
        _ => Object::Null,
    };
    let mut shown = simple(encoding);
    if let Ok(encoding) = encoding.as_dict() {
        let changes = encoding.get_deref(b"Differences", document).and_then(Object::as_array);
        let changes = changes.map_or(&[][..], Vec::as_slice);
        budget.spend(changes.len() * OBJECT_COST / 4)?;
        let mut entries = dictionary! {
            "Type" => "Encoding",
            "Differences" => Vec::from_iter(changes.iter().map(simple)),
        };
        if let Ok(base) = encoding.get_deref(b"BaseEncoding", document) {
            entries.set("BaseEncoding", simple(base));
        }
        shown = entries.into();
    }
    budget.spend(TABLE_COST)?;
    let font = dictionary! { "Type" => "Font", "Subtype" => "Type1", "Encoding" => shown };
    let encoding = font.get_font_encoding(document).ok();
    Ok((0..=u8::MAX).map(|code| encoding.as_ref()?.bytes_to_string(&[code]).ok()).collect())
}
