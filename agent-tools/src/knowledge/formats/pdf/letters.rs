//! Which characters a font's codes stand for.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use lopdf::{Dictionary, Document, Object, dictionary};
use memchr::memmem;

use super::syntax::{OBJECT_COST, PARSE_COST, Parser, Token};
use super::unpack::unpack;
use super::{Budget, MAX_STREAM_BYTES};

/// What the table of a font with codes of one byte costs of the budget.
const TABLE_COST: usize = 256 * 48;
/// No range of a map has more codes.
const MAX_RANGE: usize = 1 << 16;
/// No glyph stands for more, and each use of one decodes its text.
const MAX_TEXT_BYTES: usize = 64;
/// A Type 1 font with all its glyphs is smaller.
const MAX_PROGRAM_BYTES: usize = 512 << 10;

pub(super) struct Letters {
    /// From the font's `ToUnicode` map, by first code. They do not overlap.
    ranges: BTreeMap<u32, Range>,
    otherwise: Encoding,
}

#[derive(Clone)]
struct Range {
    last: u32,
    /// A code, and its text in UTF-16. That of the codes after it counts up from there.
    base: (u32, Rc<[u8]>),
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
        let is_utf_16 = |part: &[u8]| part == b"UCS2" || part == b"TF16";
        let otherwise = match encoding.as_name() {
            _ if code_bytes == 1 => {
                let has_base = short_name(encoding).is_some()
                    || encoding.as_dict().is_ok_and(|encoding| encoding.has(b"BaseEncoding"));
                let is_needed = map.is_empty() && !has_base;
                let own =
                    if is_needed { own_encoding(document, font, budget)? } else { Vec::new() };
                Encoding::Table(table(document, encoding, &own, budget)?)
            }
            Ok([b'U', b'n', b'i', name @ ..]) if name.windows(4).take(16).any(is_utf_16) => {
                Encoding::Utf16
            }
            _ => Encoding::Unknown,
        };
        Ok(Self { ranges: ranges(&map, budget)?, otherwise })
    }

    pub(super) fn text(&self, code: u32) -> Option<String> {
        let before = self.ranges.range(..=code).next_back().map(|(_, range)| range);
        if let Some(Range { base: (first, text), .. }) = before.filter(|range| code <= range.last) {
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

fn ranges(map: &[u8], budget: &mut Budget) -> Result<BTreeMap<u32, Range>, String> {
    let (mut parser, mut ranges) = (Parser { rest: map, allowance: 0 }, BTreeMap::new());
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
            let base = (first, text[..text.len().min(MAX_TEXT_BYTES)].into());
            overlay(&mut ranges, first, Range { last: u32::max(first, last), base });
            budget.spend(128)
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
    Ok(ranges)
}

/// Adds a range, in place of what earlier ones say of its codes.
fn overlay(ranges: &mut BTreeMap<u32, Range>, first: u32, new: Range) {
    if let Some((_, old)) =
        ranges.range(..=new.last).next_back().filter(|(_, old)| old.last > new.last)
    {
        ranges.insert(new.last + 1, old.clone());
    }
    ranges.extract_if(first..=new.last, |_, _| true).for_each(drop);
    if let Some((_, old)) = ranges.range_mut(..first).next_back() {
        old.last = old.last.min(first - 1);
    }
    ranges.insert(first, new);
}

/// The encoding in an embedded Type 1 font, in the form of `Differences`. TeX's fonts have their
/// own, in which a minus sign is code 0.
fn own_encoding(
    document: &Document,
    font: &Dictionary,
    budget: &mut Budget,
) -> Result<Vec<Object>, String> {
    let program = font
        .get_deref(b"FontDescriptor", document)
        .and_then(|descriptor| descriptor.as_dict()?.get_deref(b"FontFile", document)?.as_stream());
    let Ok(program) = program else { return Ok(Vec::new()) };
    let program = unpack(program, MAX_PROGRAM_BYTES, budget)?.unwrap_or_default();
    // What follows `eexec` is encrypted. Before it, each code has an entry: `dup 0 /minus put`.
    let clear = String::from_utf8_lossy(&program[..memmem::find(&program, b"eexec").unwrap_or(0)]);
    let entries = clear.split_once("/Encoding").unwrap_or_default().1.split("dup").skip(1);
    let change = |entry: &str| {
        let (code, name) = entry.split_once('/')?;
        Some([code.trim().parse::<u8>().ok()?.into(), name.split_whitespace().next()?.into()])
    };
    Ok(entries.filter_map(change).take(256).flatten().collect())
}

/// The text of each code of one byte. `own` is the font's [own encoding](own_encoding).
fn table(
    document: &Document,
    encoding: &Object,
    own: &[Object],
    budget: &mut Budget,
) -> Result<Vec<Option<String>>, String> {
    let get = |key: &[u8]| encoding.as_dict().ok()?.get_deref(key, document).ok();
    let changes = get(b"Differences").and_then(|changes| changes.as_array().ok());
    let changes = changes.map_or(&[][..], Vec::as_slice);
    budget.spend(TABLE_COST + changes.len() * OBJECT_COST / 4)?;
    let base = short_name(get(b"BaseEncoding").unwrap_or(encoding));
    let mut table = decode(document, base.map_or(Object::Null, Object::from), 0..=u8::MAX);
    let mut code = 0;
    for change in own.iter().chain(changes) {
        if let Ok(first) = change.as_i64() {
            code = first as usize;
            continue;
        }
        if let (Some(text), Some(name)) = (table.get_mut(code), short_name(change)) {
            budget.spend(PARSE_COST * name.len())?;
            // A name that a producer made up, such as `g65`, often keeps the usual code.
            *text = glyph_text(document, name).or(text.take()).filter(|_| name != ".notdef");
        }
        code = code.saturating_add(1);
    }
    Ok(table)
}

fn short_name(object: &Object) -> Option<&str> {
    str::from_utf8(object.as_name().ok().filter(|name| name.len() <= MAX_TEXT_BYTES)?).ok()
}

/// Reads names such as `eacute`, `uni20AC`, `f_i` and `a.sc`.
fn glyph_text(document: &Document, name: &str) -> Option<String> {
    let letter = |part: &str| {
        // TeX draws this over the next sign, as in `≠`. No list of glyphs has its name.
        if part == "negationslash" {
            return Some("\u{338}".to_owned());
        }
        let digits = part.strip_prefix("uni").or(part.strip_prefix('u'));
        let digits = digits.filter(|digits| (4..=6).contains(&digits.len()));
        if let Some(code) = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
            return char::from_u32(code).map(String::from);
        }
        // At a name that it does not know, `lopdf` falls back on an encoding that has no code 0.
        let encoding = dictionary! { "Differences" => vec![0.into(), part.into()] };
        decode(document, encoding.into(), 0..=0).pop()?.filter(|text| !text.is_empty())
    };
    name.split('.').next()?.split('_').map(letter).collect()
}

/// `lopdf` knows the standard encodings and the names of glyphs. It is shown only what it needs.
fn decode(document: &Document, encoding: Object, codes: RangeInclusive<u8>) -> Vec<Option<String>> {
    let font = dictionary! { "Type" => "Font", "Subtype" => "Type1", "Encoding" => encoding };
    let encoding = font.get_font_encoding(document).ok();
    codes.map(|code| encoding.as_ref()?.bytes_to_string(&[code]).ok()).collect()
}
