//! HTML, as the text that a reader of the page would see.

use encoding_rs::{Encoding, UTF_8};
use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

use super::outline::{Outline, TEXT_COST};
use super::{Budget, decode};
use crate::knowledge::split::{MAX_HEADING_CHARS, Passages};

/// What a tag, an attribute, a run of text or a syntax error costs of the budget.
const EVENT_COST: usize = 12;
/// The attributes that bear on the text.
const ATTRIBUTES: [&[u8]; 3] = [b"alt", b"rowspan", b"colspan"];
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
    let outline = Outline::new(passages, Budget::for_file(bytes));
    let (unshown, in_pre, in_heading, has_title, tag, attribute) = Default::default();
    let mut page = Page { outline, unshown, in_pre, in_heading, has_title, tag, attribute };
    // The default emitter would keep all of a tag's attributes and errors, however many there are.
    let mut has_failed = false;
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
        let failure = if has_failed { None } else { page.handle(event).err() };
        failure.inspect(|_| has_failed = true)
    });
    emitter.naively_switch_states(true);
    let failure = Tokenizer::new_with_emitter(&*text, emitter).flatten().next();
    failure.map_or_else(|| page.outline.finish(), Err)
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
    /// The start tag that is being read, with its values of [`ATTRIBUTES`].
    tag: (Vec<u8>, [String; 3]),
    /// Which of those is being read.
    attribute: Option<usize>,
}

impl Page<'_> {
    fn handle(&mut self, event: CallbackEvent<'_>) -> Result<(), String> {
        self.outline.budget.spend(EVENT_COST)?;
        match event {
            CallbackEvent::OpenStartTag { name } => self.tag = (name.into(), Default::default()),
            CallbackEvent::AttributeName { name } => {
                self.attribute = ATTRIBUTES.iter().position(|wanted| *wanted == name);
            }
            CallbackEvent::AttributeValue { value } => {
                if let Some(attribute) = self.attribute {
                    self.tag.1[attribute] = String::from_utf8_lossy(value).into();
                }
            }
            CallbackEvent::CloseStartTag { .. } if UNSHOWN.contains(&&*self.tag.0) => {
                self.unshown += 1;
            }
            CallbackEvent::EndTag { name } if UNSHOWN.contains(&name) => {
                self.unshown = self.unshown.saturating_sub(1);
            }
            _ if self.unshown > 0 => {}
            CallbackEvent::CloseStartTag { .. } => self.start()?,
            CallbackEvent::EndTag { name } => self.end(name)?,
            CallbackEvent::String { value } => {
                self.outline.budget.spend(TEXT_COST * value.len())?;
                self.text(&String::from_utf8_lossy(value));
            }
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self) -> Result<(), String> {
        let (name, [alt, rows, columns]) = std::mem::take(&mut self.tag);
        let span = |span: String| span.trim().parse().unwrap_or(1);
        match &*name {
            b"table" => self.outline.start_table()?,
            b"tr" => {
                self.outline.end_row()?;
                self.outline.set_header(true);
            }
            name @ (b"td" | b"th") => {
                self.outline.start_cell(span(rows));
                self.outline.span_columns(span(columns))?;
                if name == b"td" {
                    self.outline.set_header(false);
                }
            }
            b"br" => self.outline.line.push('\n'),
            b"img" => self.text(&format!(" {alt} ")),
            b"title" | [b'h', b'1'..=b'6'] => {
                self.outline.end_paragraph();
                self.in_heading = true;
            }
            name => self.block(name),
        }
        self.in_pre |= name == b"pre";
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
