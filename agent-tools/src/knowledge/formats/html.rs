//! HTML, as the text that a reader of the page would see.

use encoding_rs::{Encoding, UTF_8};
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use super::outline::Outline;
use super::{Budget, decode};
use crate::knowledge::split::{MAX_HEADING_CHARS, Passages};

/// Elements whose content is not shown.
const UNSHOWN: [&[u8]; 6] = [b"script", b"style", b"template", b"noscript", b"iframe", b"noembed"];
#[rustfmt::skip]
const BLOCKS: [&[u8]; 29] = [
    b"address", b"article", b"aside", b"blockquote", b"body", b"caption", b"dd", b"details", b"div",
    b"dl", b"dt", b"fieldset", b"figcaption", b"figure", b"footer", b"form", b"header", b"hr",
    b"legend", b"li", b"main", b"nav", b"ol", b"option", b"p", b"pre", b"section", b"summary", b"ul",
];

pub(super) fn read(bytes: &[u8], passages: &mut Passages) -> Result<(), String> {
    let text = decode(bytes, declared_encoding(bytes).unwrap_or(UTF_8))?;
    let mut emitter = DefaultEmitter::<()>::default();
    emitter.naively_switch_states(true);
    let outline = Outline::new(passages, Budget::for_file(bytes));
    let mut page = Page { outline, unshown: 0, in_pre: false, in_heading: false, has_title: false };
    for Ok(token) in Tokenizer::new_with_emitter(&*text, emitter) {
        match token {
            Token::StartTag(tag) if UNSHOWN.contains(&&**tag.name) => page.unshown += 1,
            Token::EndTag(tag) if UNSHOWN.contains(&&**tag.name) => {
                page.unshown = page.unshown.saturating_sub(1)
            }
            _ if page.unshown > 0 => {}
            Token::StartTag(tag) => page.start(&tag)?,
            Token::EndTag(tag) => page.end(&tag.name)?,
            Token::String(text) => page.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    page.outline.finish()
}

/// The encoding that a page names near its start, as word processors' pages do.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(1_024)]).to_ascii_lowercase();
    let label = start.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    let label = label.split(['"', '\'', ' ', ';', '/', '>']).next()?;
    Some(Encoding::for_label(label.as_bytes())?.output_encoding())
}

struct Page<'a> {
    outline: Outline<'a>,
    /// How many elements whose content is not shown are open.
    unshown: usize,
    in_pre: bool,
    in_heading: bool,
    has_title: bool,
}

impl Page<'_> {
    fn start(&mut self, tag: &StartTag<()>) -> Result<(), String> {
        let attribute = |name: &[u8]| Some(String::from_utf8_lossy(tag.attributes.get(name)?));
        let span = |name| attribute(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1);
        match &**tag.name {
            b"table" => self.outline.start_table()?,
            b"tr" => {
                self.outline.end_row()?;
                self.outline.set_header(true);
            }
            name @ (b"td" | b"th") => {
                self.outline.start_cell(span(b"rowspan"));
                self.outline.span_columns(span(b"colspan"))?;
                if name == b"td" {
                    self.outline.set_header(false);
                }
            }
            b"br" => self.outline.line.push('\n'),
            b"img" => self.text(&format!(" {} ", attribute(b"alt").unwrap_or_default())),
            b"title" | [b'h', b'1'..=b'6'] => {
                self.outline.end_paragraph();
                self.in_heading = true;
            }
            name => self.block(name),
        }
        self.in_pre |= **tag.name == *b"pre";
        Ok(())
    }

    fn end(&mut self, name: &[u8]) -> Result<(), String> {
        match name {
            b"table" => self.outline.end_table()?,
            b"tr" => self.outline.end_row()?,
            // Later titles are those of pictures.
            b"title" if self.has_title => self.outline.end_paragraph(),
            b"title" => self.outline.end_heading(1)?,
            [b'h', level @ b'1'..=b'6'] => self.outline.end_heading(level - b'0')?,
            _ => self.block(name),
        }
        let ends_heading = matches!(name, b"title" | [b'h', b'1'..=b'6']);
        self.in_heading &= !ends_heading;
        self.has_title |= ends_heading;
        self.in_pre &= name != b"pre";
        Ok(())
    }

    fn block(&mut self, name: &[u8]) {
        if !BLOCKS.contains(&name) {
            return;
        }
        if self.in_heading && self.outline.line.len() < MAX_HEADING_CHARS {
            self.text(" ");
        } else {
            self.in_heading = false;
            self.outline.end_paragraph();
        }
    }

    fn text(&mut self, text: &str) {
        let line = &mut self.outline.line;
        if self.in_pre {
            return line.push_str(text);
        }
        for letter in text.chars() {
            if !letter.is_whitespace() {
                line.push(letter);
            } else if !line.is_empty() && !line.ends_with([' ', '\n']) {
                line.push(' ');
            }
        }
    }
}
