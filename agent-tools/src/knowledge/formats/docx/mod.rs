//! Word documents: a zip archive of XML parts.

mod body;
mod form;
mod math;
mod notes;
mod numbering;
mod styles;
mod xml;

use std::fmt::Display;
use std::io::{Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use zip::ZipArchive;
use zip::result::ZipError;

use self::body::Body;
use self::notes::Kind;
use self::numbering::Numbering;
use self::styles::Styles;
use self::xml::{Item, attribute, walk};
use super::Budget;
use super::outline::Outline;
use crate::knowledge::split::Passages;

/// How a file with a password begins, and one in the format of Word 97.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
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
    let styles = package.part("word/styles.xml")?.unwrap_or_default();
    let styles = Styles::read(&styles, &mut package.budget)?;
    let numbering = package.part("word/numbering.xml")?.unwrap_or_default();
    let numbering = Numbering::read(&numbering, &styles, &mut package.budget)?;
    let notes = [
        (Kind::Footnote, package.part("word/footnotes.xml")?),
        (Kind::Endnote, package.part("word/endnotes.xml")?),
    ];
    let mut reader = Body::new(Outline::new(passages, package.budget), &styles, numbering);
    reader.read(&body)?;
    for (kind, xml) in notes {
        reader.read_notes(kind, &xml.unwrap_or_default())?;
    }
    reader.outline.finish()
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

fn main_part(relationships: &str) -> Result<String, String> {
    let mut main = "word/document.xml".to_owned();
    walk(relationships, &mut |item| {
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
