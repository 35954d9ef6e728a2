//! PDF, page by page. `lopdf` decrypts and decompresses the file, and knows its encodings. A page
//! only says where to draw each glyph, so its words, lines and tables are worked out here.

mod columns;
mod content;
mod direction;
mod fields;
mod font;
mod hyphens;
mod layers;
mod layout;
mod letters;
mod lines;
mod load;
mod page;
mod rows;
mod state;
mod syntax;
mod tables;
mod thai;
mod unpack;
mod vertical;
mod words;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::content::Interpreter;
use self::hyphens::Hyphens;
use self::layout::Layout;
use super::Budget;
use crate::knowledge::split::Passages;

/// What one stream may unpack to.
const MAX_STREAM_BYTES: usize = 8 << 20;
const MAX_PAGES_NAMED: usize = 10;

/// Gives what is missing from the passages, if anything is.
pub(super) fn read(bytes: &[u8], passages: &mut Passages) -> Result<Option<String>, String> {
    // The file is untrusted and `lopdf` is large. Nothing that it touches outlives a panic.
    catch_unwind(AssertUnwindSafe(|| read_pages(bytes, passages)))
        .unwrap_or_else(|_| Err(broken("its reader failed")))
}

fn broken(cause: impl std::fmt::Display) -> String {
    format!("is not a readable PDF ({cause}): open it, and save it again")
}

fn read_pages(bytes: &[u8], passages: &mut Passages) -> Result<Option<String>, String> {
    let (document, budget) = load::load(bytes, Budget::for_file(bytes))?;
    let mut interpreter = Interpreter::new(&document, budget);
    let (mut unread, mut cause, mut pages) = (Vec::new(), None, Vec::new());
    for (number, page) in (1_usize..).zip(document.page_iter()) {
        let (lines, problem) = interpreter.page(page)?;
        if let Some(problem) = problem {
            unread.push(number.to_string());
            cause.get_or_insert(problem);
        }
        if !lines.is_empty() {
            pages.push((number, lines));
        }
    }
    let hyphens = Hyphens::new(pages.iter().flat_map(|(_, lines)| lines), &mut interpreter.budget)?;
    let (has_text, mut layout) = (!pages.is_empty(), Layout::new(hyphens, interpreter.budget));
    for (number, lines) in pages {
        passages.heading(1, &format!("Page {number}"));
        layout.write(&lines, passages)?;
    }
    let Some(cause) = cause else {
        return Ok(None);
    };
    if !has_text {
        return Err(format!("has no text that can be read: {cause}"));
    }
    let pages = if unread.len() == 1 { "page" } else { "pages" };
    let more = if unread.len() > MAX_PAGES_NAMED { " and more" } else { "" };
    unread.truncate(MAX_PAGES_NAMED);
    Ok(Some(format!(
        "has text that cannot be read on {pages} {}{more}: {cause}",
        unread.join(", ")
    )))
}
