//! Writes the text of a page, tag by tag.

use std::mem::take;

use super::hidden::{Hidden, Visibility, is_control};
use super::list::List;
use super::stack::Stack;
use super::tag::{Tag, is_block, is_code, is_heading, is_void};
use crate::knowledge::formats::line::{Gap, Look, Term};
use crate::knowledge::formats::outline::{Outline, TEXT_COST};
use crate::knowledge::split::MAX_HEADING_CHARS;

pub(super) struct Page<'a> {
    pub(super) outline: Outline<'a>,
    open: Stack<Element>,
    hidden: Hidden<'a>,
    in_pre: bool,
    in_heading: bool,
    has_title: bool,
    /// The number of a list item whose text has not begun.
    label: Option<String>,
    /// Where the last link leads.
    link: String,
    /// Whether a link has ended since the last text.
    follows_link: bool,
    /// Whether a span of a layout has ended since the last text.
    follows_span: bool,
}

#[derive(Clone, Copy, Default)]
struct Element {
    visibility: Visibility,
    look: Look,
    in_control: bool,
    gap: Gap,
    is_link: bool,
    children: Children,
    list: Option<List>,
    /// Its place in a formula, and the root that it may be itself.
    terms: [Option<Term>; 2],
}

/// How an element arranges its children.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Children {
    #[default]
    Text,
    /// A style sheet may well set them apart, since this is no paragraph.
    Layout,
    Boxes,
    /// The signs before the parts of a formula that are yet to come. A base has none.
    Terms(&'static [Option<&'static str>]),
}

impl Children {
    fn of(tag: &Tag) -> Self {
        match &*tag.name {
            _ if tag.lays_out_children() => Self::Boxes,
            b"div" | b"li" | b"td" | b"dd" => Self::Layout,
            b"mtable" | b"mtr" => Self::Boxes,
            b"mfrac" => Self::Terms(&[Some(""), Some("/")]),
            b"mroot" => Self::Terms(&[None, Some(", ")]),
            b"msup" => Self::Terms(&[None, Some("^")]),
            b"msub" => Self::Terms(&[None, Some("_")]),
            b"msubsup" | b"munderover" => Self::Terms(&[None, Some("_"), Some("^")]),
            _ => Self::Text,
        }
    }
}

impl<'a> Page<'a> {
    pub(super) fn new(html: &'a str, outline: Outline<'a>) -> Self {
        Self {
            outline,
            open: Stack::new(),
            hidden: Hidden::new(html),
            in_pre: false,
            in_heading: false,
            has_title: false,
            label: None,
            link: String::new(),
            follows_link: false,
            follows_span: false,
        }
    }

    pub(super) fn start(&mut self, tag: &Tag, is_self_closing: bool) -> Result<(), String> {
        if let Some(depth) = self.open.closed_by_start(&tag.name) {
            self.close(depth);
        }
        let outer = self.current();
        let visibility = self.hidden.visibility(tag, outer.visibility, &mut self.outline.budget)?;
        let mut element = Element { visibility, ..Element::default() };
        if visibility != Visibility::Absent {
            element = self.inline(tag, outer, visibility);
        } else if matches!(&*tag.name, b"td" | b"th") && outer.visibility != Visibility::Absent {
            self.outline.skip_cell();
        }
        let bytes = self.open.bytes();
        self.open.push(&tag.name, element);
        self.outline.budget.spend(self.open.bytes() - bytes)?;
        if visibility != Visibility::Absent {
            self.start_block(tag)?;
        }
        // The tokenizer reads on to the end tag of a script in any case.
        if is_void(&tag.name) || is_self_closing && !is_code(&tag.name) {
            self.close(self.open.len());
        }
        Ok(())
    }

    pub(super) fn end(&mut self, name: &[u8]) -> Result<(), String> {
        let depth = self.open.closed_by_end(name);
        let element = depth.and_then(|depth| self.close(depth)).unwrap_or_else(|| self.current());
        if element.visibility == Visibility::Absent {
            return Ok(());
        }
        self.follows_span = name == b"span" && self.current().children == Children::Layout;
        match name {
            b"table" => self.outline.end_table()?,
            b"tr" => self.outline.end_row()?,
            // Later titles are those of pictures.
            b"title" if self.has_title => self.outline.end_paragraph(),
            b"title" => self.outline.end_heading(1)?,
            [b'h', level @ b'1'..=b'6'] => self.outline.end_heading(level - b'0')?,
            b"select" => self.block(b"option"),
            _ => self.block(name),
        }
        if matches!(name, b"li" | b"ol") {
            self.label = None;
        }
        let ends_heading = name == b"title" || is_heading(name);
        self.in_heading &= !ends_heading;
        self.has_title |= ends_heading;
        self.in_pre &= name != b"pre";
        Ok(())
    }

    pub(super) fn text(&mut self, text: &str) -> Result<(), String> {
        let Element { visibility, look, in_control, .. } = self.current();
        match visibility {
            Visibility::Shown => self.outline.budget.spend(TEXT_COST * text.len())?,
            Visibility::Blank => self.outline.line.separate(Gap::Certain),
            Visibility::Absent => {}
        }
        if visibility != Visibility::Shown {
            return Ok(());
        }
        (self.follows_link, self.follows_span) = (false, false);
        if !text.trim().is_empty() {
            self.hidden.note_text(text.trim_end(), in_control);
            if let Some(label) = self.label.take() {
                self.outline.line.push_mark(&label);
            }
        }
        if self.in_pre {
            self.outline.line.push(text, look);
            return Ok(());
        }
        let mut words = String::with_capacity(text.len());
        let mut is_spaced = self.is_spaced();
        for letter in text.chars() {
            let is_space = letter.is_whitespace();
            if !(is_space && is_spaced) {
                words.push(if is_space { ' ' } else { letter });
            }
            is_spaced = is_space;
        }
        self.outline.line.push(&words, look);
        Ok(())
    }

    fn is_spaced(&self) -> bool {
        matches!(self.outline.line.as_str().as_bytes().last(), None | Some(b' ' | b'\n'))
    }

    fn current(&self) -> Element {
        self.open.top().copied().unwrap_or_default()
    }

    /// Closes the element at this depth with all that are open in it, and returns it.
    fn close(&mut self, depth: usize) -> Option<Element> {
        let mut closed = None;
        while let Some(element) = self.open.pop_from(depth) {
            for term in element.terms.into_iter().rev().flatten() {
                self.outline.line.end_term(term);
            }
            self.outline.line.separate(element.gap);
            self.follows_link |= element.is_link;
            closed = Some(element);
        }
        closed
    }

    /// Sets an element apart from the text before it, as far as a browser would.
    fn inline(&mut self, tag: &Tag, outer: Element, visibility: Visibility) -> Element {
        let line = &mut self.outline.line;
        let gap = if outer.children == Children::Boxes { Gap::Certain } else { tag.gap() };
        line.separate(gap);
        let link = tag.get("href").filter(|_| tag.name == b"a");
        // Editors split a link where its style changes.
        if self.follows_link && link.is_some_and(|link| link != self.link) {
            line.separate(Gap::Certain);
        } else if take(&mut self.follows_span) && tag.name == b"span" && !self.in_pre {
            line.separate(Gap::Possible);
        }
        if let Some(link) = link {
            link.clone_into(&mut self.link);
        }
        let mut sign = None;
        if let Children::Terms([first, rest @ ..]) = outer.children
            && let Some(parent) = self.open.at(self.open.len())
        {
            parent.children = Children::Terms(rest);
            sign = *first;
        }
        let root = matches!(&*tag.name, b"msqrt" | b"mroot").then_some("√");
        Element {
            visibility,
            look: tag.look(outer.look),
            in_control: outer.in_control || is_control(tag),
            gap,
            is_link: link.is_some(),
            children: Children::of(tag),
            list: if tag.name == b"ol" { List::new(tag) } else { None },
            terms: [sign, root].map(|sign| sign.map(|sign| line.start_term(sign))),
        }
    }

    fn start_block(&mut self, tag: &Tag) -> Result<(), String> {
        match &*tag.name {
            b"table" => self.outline.start_table()?,
            b"tr" => {
                self.outline.end_row()?;
                self.outline.set_header(true);
            }
            name @ (b"td" | b"th") => {
                self.outline.start_cell(tag.number("rowspan").unwrap_or(1));
                self.outline.span_columns(tag.number("colspan").unwrap_or(1))?;
                if name == b"td" {
                    self.outline.set_header(false);
                }
            }
            b"li" => {
                self.block(b"li");
                let parent = self.open.find(&[b"ol", b"ul", b"menu"]);
                if let Some(list) = parent.and_then(|depth| self.open.at(depth)?.list.as_mut()) {
                    self.label = list.label(tag);
                }
            }
            b"br" => self.outline.line.push_mark("\n"),
            b"img" => self.text(&format!(" {} ", tag.get("alt").unwrap_or_default()))?,
            b"input" if tag.has("checked") => self.text(" ☒ ")?,
            name if name == b"title" || is_heading(name) => {
                self.outline.end_paragraph();
                self.in_heading = true;
            }
            name => self.block(name),
        }
        self.in_pre |= tag.name == b"pre";
        Ok(())
    }

    fn block(&mut self, name: &[u8]) {
        if !is_block(name) {
            return;
        }
        if !self.in_heading || self.outline.line.as_str().len() >= MAX_HEADING_CHARS {
            self.in_heading = false;
            self.outline.end_paragraph();
        } else if !self.is_spaced() {
            self.outline.line.push_mark(" ");
        }
    }
}
