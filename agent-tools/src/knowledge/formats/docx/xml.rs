//! Reads the XML of a part.

use std::str::FromStr;

use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

use super::broken;

/// Earlier formatting, the second copy of a text box, and ruby, which is a reading aid.
const SKIPPED: [&str; 6] = ["pPrChange", "rPrChange", "tcPrChange", "trPrChange", "Fallback", "rt"];

pub(super) enum Item<'a> {
    Start(&'a str, &'a BytesStart<'a>),
    End(&'a str),
    Text(&'a str),
    /// A tracked deletion or move, of its content or of that whose properties it is in.
    Removal,
}

/// Visits a part's elements by their local names. No entity that the part declares is expanded.
pub(super) fn walk(
    xml: &str,
    visit: &mut dyn FnMut(Item<'_>) -> Result<(), String>,
) -> Result<(), String> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut open = 0_usize;
    loop {
        match reader.read_event().map_err(broken)? {
            Event::Start(tag) if SKIPPED.contains(&tag.local_name().into_inner()) => {
                reader.read_to_end(tag.name()).map_err(broken)?;
            }
            Event::Start(tag) if matches!(tag.local_name().into_inner(), "del" | "moveFrom") => {
                reader.read_to_end(tag.name()).map_err(broken)?;
                visit(Item::Removal)?;
            }
            Event::Start(tag) => {
                open += 1;
                visit(Item::Start(tag.local_name().into_inner(), &tag))?;
            }
            Event::End(tag) => {
                open = open.saturating_sub(1);
                visit(Item::End(tag.local_name().into_inner()))?;
            }
            Event::Text(text) => visit(Item::Text(&text))?,
            Event::CData(text) => visit(Item::Text(&text))?,
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(broken)? {
                Some(letter) => visit(Item::Text(letter.encode_utf8(&mut [0; 4])))?,
                None => visit(Item::Text(resolve_predefined_entity(&name).unwrap_or_default()))?,
            },
            Event::Eof if open > 0 => return Err(broken("a part breaks off")),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

pub(super) fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let mut attributes = tag.attributes();
    let found = attributes
        .with_checks(false)
        .map_while(Result::ok)
        .find(|found| found.key.local_name().into_inner() == name);
    found.map(|found| found.value.into_owned())
}

pub(super) fn value(tag: &BytesStart<'_>) -> String {
    attribute(tag, "val").unwrap_or_default()
}

pub(super) fn number<T: FromStr>(tag: &BytesStart<'_>, name: &str) -> Option<T> {
    attribute(tag, name)?.parse().ok()
}

pub(super) fn is_on(tag: &BytesStart<'_>) -> bool {
    !matches!(&*value(tag), "0" | "false" | "off")
}
