//! Word documents: a zip archive of XML parts.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;
use zip::result::ZipError;

use super::Budget;
use super::outline::{Outline, TEXT_COST};
use crate::knowledge::split::Passages;

/// How a file with a password begins, and one in the format of Word 97.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
/// Text that was moved away, earlier formatting, and the second copy of a text box.
const SKIPPED: [&str; 5] = ["moveFrom", "pPrChange", "rPrChange", "tcPrChange", "Fallback"];
/// Word allows 253 characters.
const MAX_STYLE_ID_BYTES: usize = 256;
/// What reading an element costs of the budget, beside its bytes.
const ELEMENT_COST: usize = 8;

pub(super) fn read(bytes: &[u8], passages: &mut Passages) -> Result<(), String> {
    if bytes.starts_with(COMPOUND_FILE) {
        return Err(
            "has a password, or is an old .doc file: save it as .docx without a password".into()
        );
    }
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(broken)?;
    let mut package = Package { archive, budget: Budget::for_file(bytes) };
    let main = main_part(&package.part("_rels/.rels")?.unwrap_or_default())?;
    let body = package.part(&main)?.ok_or_else(|| broken("it has no document part"))?;
    let levels = heading_levels(&package.part("word/styles.xml")?.unwrap_or_default())?;
    let notes = [package.part("word/footnotes.xml")?, package.part("word/endnotes.xml")?];
    let mut outline = Outline::new(passages, package.budget);
    read_part(&body, &levels, &mut outline)?;
    for (notes, title) in notes.into_iter().zip(["Footnotes", "Endnotes"]) {
        // Word writes both parts even when there are no notes.
        if let Some(notes) = notes.filter(|notes| notes.contains("</w:t>")) {
            outline.line.push_str(title);
            outline.end_heading(1)?;
            read_part(&notes, &levels, &mut outline)?;
        }
    }
    outline.finish()
}

fn broken(cause: impl Display) -> String {
    format!("is not a readable Word document ({cause}): open it, and save it again as .docx")
}

struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    budget: Budget,
}

impl Package<'_> {
    fn part(&mut self, name: &str) -> Result<Option<String>, String> {
        let part = match self.archive.by_name(name) {
            Err(ZipError::FileNotFound) => return Ok(None),
            found => found.map_err(broken)?,
        };
        // The size that an archive states may be a lie, so no more than that is read.
        let size = part.size();
        self.budget.spend(usize::try_from(size).unwrap_or(usize::MAX))?;
        let mut bytes = Vec::new();
        if part.take(size + 1).read_to_end(&mut bytes).map_err(broken)? as u64 > size {
            return Err(broken("a part is larger than it says"));
        }
        let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
        Ok(Some(text.ok_or_else(|| broken("a part is not Unicode text"))?.into_owned()))
    }
}

enum Item<'a> {
    Start(&'a str, &'a BytesStart<'a>),
    End(&'a str),
    Text(&'a str),
}

/// Visits a part's elements by their local names. No entity that the part declares is expanded.
fn walk(xml: &str, mut visit: impl FnMut(Item<'_>) -> Result<(), String>) -> Result<(), String> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut open = 0_usize;
    loop {
        match reader.read_event().map_err(broken)? {
            Event::Start(tag) if SKIPPED.contains(&tag.local_name().into_inner()) => {
                reader.read_to_end(tag.name()).map_err(broken)?;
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

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let mut attributes = tag.attributes();
    let found = attributes
        .with_checks(false)
        .map_while(Result::ok)
        .find(|found| found.key.local_name().into_inner() == name);
    found.map(|found| found.value.into_owned())
}

fn main_part(relationships: &str) -> Result<String, String> {
    let mut main = "word/document.xml".to_owned();
    walk(relationships, |item| {
        if let Item::Start("Relationship", tag) = item
            && attribute(tag, "Type").is_some_and(|kind| kind.ends_with("/officeDocument"))
            && let Some(target) = attribute(tag, "Target")
        {
            main = target.trim_start_matches('/').to_owned();
        }
        Ok(())
    })?;
    Ok(main)
}

/// The level of each heading style, by its id. Ids are in the author's language, but names are not.
fn heading_levels(styles: &str) -> Result<HashMap<String, u8>, String> {
    let (mut levels, mut id) = (HashMap::new(), String::new());
    walk(styles, |item| {
        let level = match item {
            Item::Start("style", tag) => {
                id = attribute(tag, "styleId").unwrap_or_default();
                id.truncate(id.floor_char_boundary(MAX_STYLE_ID_BYTES));
                None
            }
            Item::Start("name", tag) => attribute(tag, "val").and_then(|name| level_of_name(&name)),
            Item::Start("basedOn", tag) => {
                attribute(tag, "val").and_then(|base| levels.get(&base).copied())
            }
            Item::Start("outlineLvl", tag) => {
                levels.remove(&id);
                outline_level(tag)
            }
            _ => None,
        };
        if let Some(level) = level {
            levels.entry(id.clone()).or_insert(level);
        }
        Ok(())
    })?;
    Ok(levels)
}

fn level_of_name(name: &str) -> Option<u8> {
    match &*name.to_ascii_lowercase() {
        "title" => Some(0),
        name => name.strip_prefix("heading")?.trim().parse().ok(),
    }
}

/// Word counts from 0, and 9 is body text.
fn outline_level(tag: &BytesStart<'_>) -> Option<u8> {
    attribute(tag, "val")?.parse::<u8>().ok().filter(|level| *level < 9).map(|level| level + 1)
}

fn read_part(
    xml: &str,
    levels: &HashMap<String, u8>,
    outline: &mut Outline<'_>,
) -> Result<(), String> {
    let (mut level, mut in_run, mut in_text, mut is_hidden) = (None, false, false, false);
    let is_on = |tag: &BytesStart<'_>| {
        !matches!(attribute(tag, "val").as_deref(), Some("0" | "false" | "off"))
    };
    walk(xml, |item| {
        match item {
            Item::Start(..) => outline.budget.spend(ELEMENT_COST)?,
            Item::Text(text) => outline.budget.spend(TEXT_COST * text.len())?,
            Item::End(_) => {}
        }
        match item {
            // A text box has paragraphs within a paragraph.
            Item::Start("p", _) | Item::End("p") => match level.take() {
                Some(level) => outline.end_heading(level)?,
                None => outline.end_paragraph(),
            },
            Item::Start("pStyle", tag) => {
                let id = attribute(tag, "val").unwrap_or_default();
                level = levels.get(&id).copied().or_else(|| level_of_name(&id));
            }
            Item::Start("outlineLvl", tag) => level = outline_level(tag),
            Item::Start("r", _) => (in_run, is_hidden) = (true, false),
            Item::End("r") => in_run = false,
            Item::Start("vanish", tag) => is_hidden = is_on(tag),
            Item::Start("t", _) => in_text = true,
            Item::End("t") => in_text = false,
            Item::Text(text) if in_text && !is_hidden => outline.line.push_str(text),
            Item::Start("tab", _) if in_run => outline.line.push('\t'),
            Item::Start("br" | "cr", _) => outline.line.push('\n'),
            Item::Start("noBreakHyphen", _) => outline.line.push('-'),
            Item::Start("tbl", _) => outline.start_table()?,
            Item::End("tbl") => outline.end_table()?,
            Item::Start("tblHeader", tag) => outline.set_header(is_on(tag)),
            Item::End("tr") => outline.end_row()?,
            Item::Start("tc", _) => outline.start_cell(1),
            Item::Start("gridSpan", tag) => {
                outline.span_columns(
                    attribute(tag, "val").and_then(|span| span.parse().ok()).unwrap_or(1),
                )?;
            }
            Item::Start("vMerge", tag) if attribute(tag, "val").as_deref() != Some("restart") => {
                outline.merge_with_above();
            }
            _ => {}
        }
        Ok(())
    })
}
