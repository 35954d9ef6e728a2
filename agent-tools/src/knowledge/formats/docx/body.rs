//! Writes the text of a document or of its notes, element by element.

use std::mem::take;

use quick_xml::events::BytesStart;

use super::ELEMENT_COST;
use super::form::{Field, symbol};
use super::math::Math;
use super::notes::{Kind, Notes};
use super::numbering::Numbering;
use super::styles::{Format, Styles, level_of_name};
use super::xml::{Item, is_on, number, value, walk};
use crate::knowledge::formats::line::Look;
use crate::knowledge::formats::outline::{Outline, TEXT_COST};

/// What counting a numbered paragraph or a note costs of the budget, beside its label.
const NUMBER_COST: usize = 64;

pub(super) struct Body<'a> {
    pub(super) outline: Outline<'a>,
    styles: &'a Styles,
    numbering: Numbering,
    notes: Notes,
    math: Math,
    field: Field,
    open: Vec<Place>,
    /// While an element is skipped, how many are open around it.
    skipped: Option<usize>,
    /// A text box has paragraphs within a run, so several of each may be open.
    paragraphs: Vec<Paragraph>,
    runs: Vec<Run>,
    /// The marker of a note whose first paragraph has not ended.
    marker: Option<String>,
}

/// The elements that give their children a meaning.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Paragraph,
    ParagraphProperties,
    /// The properties of the mark that ends a paragraph.
    MarkProperties,
    Run,
    RunProperties,
    RowProperties,
    Field,
    Text,
    Other,
}

#[derive(Default)]
struct Paragraph {
    style: Option<usize>,
    format: Format,
    mark: Run,
    /// Whether its mark is deleted, which joins it to the next paragraph.
    is_joined: bool,
    /// Whether its start has been written, with its number.
    has_begun: bool,
}

#[derive(Clone, Copy, Default)]
struct Run {
    style: Option<usize>,
    format: Format,
}

impl Run {
    fn set(&mut self, name: &str, tag: &BytesStart<'_>, styles: &Styles) {
        match name {
            "rStyle" => self.style = styles.find(&value(tag)),
            _ => self.format.set(name, tag),
        }
    }

    fn within(self, paragraph: Option<usize>, styles: &Styles) -> Format {
        self.format.over(styles.format(self.style).toggle(styles.format(paragraph)))
    }
}

impl<'a> Body<'a> {
    pub(super) fn new(outline: Outline<'a>, styles: &'a Styles, numbering: Numbering) -> Self {
        let (notes, math, field, open, skipped, paragraphs, runs, marker) = Default::default();
        Self {
            outline,
            styles,
            numbering,
            notes,
            math,
            field,
            open,
            skipped,
            paragraphs,
            runs,
            marker,
        }
    }

    pub(super) fn read(&mut self, xml: &str) -> Result<(), String> {
        walk(xml, &mut |item| match item {
            Item::Start(name, tag) => self.start(name, tag),
            Item::End(name) => self.end(name),
            _ if self.skipped.is_some() => Ok(()),
            Item::Text(text) if self.open.last() == Some(&Place::Text) => self.text(text),
            Item::Text(text) => self.outline.budget.spend(TEXT_COST * text.len()),
            Item::Removal => {
                match (self.open.last(), self.paragraphs.last_mut()) {
                    (Some(Place::MarkProperties), Some(paragraph)) => paragraph.is_joined = true,
                    (Some(Place::RowProperties), _) => self.skip_row(),
                    _ => {}
                }
                self.outline.budget.spend(ELEMENT_COST)
            }
        })?;
        self.outline.end_paragraph();
        Ok(())
    }

    pub(super) fn read_notes(&mut self, kind: Kind, xml: &str) -> Result<(), String> {
        if xml.is_empty() || !self.notes.has(kind) {
            return Ok(());
        }
        self.outline.line.push_mark(kind.title());
        self.outline.end_heading(1)?;
        self.read(xml)
    }

    fn start(&mut self, name: &str, tag: &BytesStart<'_>) -> Result<(), String> {
        self.outline.budget.spend(ELEMENT_COST)?;
        let parent = self.open.last().copied().unwrap_or(Place::Other);
        let place = match (parent, name) {
            _ if self.skipped.is_some() => Place::Other,
            (Place::Run, "rPr") => Place::RunProperties,
            (Place::Run, _) if self.format().is_hidden == Some(true) => {
                self.skipped = Some(self.open.len());
                Place::Other
            }
            (Place::Paragraph, "pPr") => Place::ParagraphProperties,
            (Place::ParagraphProperties, "rPr") => Place::MarkProperties,
            (Place::Paragraph | Place::Run | Place::Text | Place::Other, _) => {
                self.content(name, tag)?
            }
            // The columns that a row leaves out at its start.
            (Place::RowProperties, "gridBefore") => {
                if let Some(columns @ 1..) = number(tag, "val") {
                    self.outline.start_cell(1);
                    self.outline.span_columns(columns)?;
                }
                parent
            }
            (properties, _) => {
                self.property(properties, name, tag);
                properties
            }
        };
        self.open.push(place);
        if self.skipped.is_none() && (name == "oMath" || self.math.is_open()) {
            self.outline.budget.spend(Math::COST)?;
            self.math.start(name, tag, &mut self.outline.line);
        }
        Ok(())
    }

    fn property(&mut self, place: Place, name: &str, tag: &BytesStart<'_>) {
        match (place, name, self.paragraphs.last_mut(), self.runs.last_mut()) {
            (Place::ParagraphProperties, "pStyle", Some(paragraph), _) => {
                let id = value(tag);
                paragraph.style = self.styles.find(&id);
                if self.styles.format(paragraph.style).heading.is_none() {
                    paragraph.format.heading = level_of_name(&id).map(Some);
                }
            }
            (Place::ParagraphProperties, _, Some(paragraph), _) => paragraph.format.set(name, tag),
            (Place::MarkProperties, _, Some(Paragraph { mark: run, .. }), _)
            | (Place::RunProperties, _, _, Some(run)) => run.set(name, tag, self.styles),
            (Place::RowProperties, "tblHeader", ..) => self.outline.set_header(is_on(tag)),
            (Place::Field, ..) => self.field.set(name, tag),
            _ => {}
        }
    }

    fn content(&mut self, name: &str, tag: &BytesStart<'_>) -> Result<Place, String> {
        match name {
            "p" => {
                if !self.paragraphs.is_empty() {
                    self.outline.budget.spend(size_of::<Paragraph>())?;
                    if !self.outline.line.is_blank() {
                        self.write_paragraph()?;
                    }
                }
                self.paragraphs
                    .push(Paragraph { style: self.styles.default, ..Default::default() });
                return Ok(Place::Paragraph);
            }
            "r" => {
                self.outline.budget.spend(self.runs.len().min(1) * size_of::<Run>())?;
                self.runs.push(Run::default());
                return Ok(Place::Run);
            }
            "t" => return Ok(Place::Text),
            "trPr" => return Ok(Place::RowProperties),
            "ffData" => return Ok(Place::Field),
            "tab" | "ptab" if self.open.last() == Some(&Place::Run) => self.text("\t")?,
            "br" | "cr" => self.text("\n")?,
            "noBreakHyphen" => self.text("-")?,
            "sym" => self.text(symbol(tag).encode_utf8(&mut [0; 4]))?,
            "footnoteReference" | "endnoteReference" => {
                let (kind, id) = (Kind::of(name), number(tag, "id").unwrap_or(0));
                self.outline.budget.spend(NUMBER_COST)?;
                self.notes.refer(kind, id);
                self.text(&self.notes.marker(kind, id).unwrap_or_default())?;
            }
            "footnote" | "endnote" => {
                let marker = number(tag, "id").and_then(|id| self.notes.marker(Kind::of(name), id));
                self.skipped = marker.is_none().then_some(self.open.len());
                self.marker = marker;
            }
            "tbl" => self.outline.start_table()?,
            "tc" => self.outline.start_cell(1),
            "gridSpan" => self.outline.span_columns(number(tag, "val").unwrap_or(1))?,
            "vMerge" if value(tag) != "restart" => self.outline.merge_with_above(),
            _ => {}
        }
        Ok(Place::Other)
    }

    fn end(&mut self, name: &str) -> Result<(), String> {
        let place = self.open.pop();
        if let Some(depth) = self.skipped {
            self.skipped = Some(depth).filter(|depth| *depth < self.open.len());
            return Ok(());
        }
        if self.math.is_open() {
            self.math.end(name, &mut self.outline.line);
        }
        match (place, name) {
            (Some(Place::Paragraph), _) => self.end_paragraph()?,
            (Some(Place::Run), _) => drop(self.runs.pop()),
            (_, "ffData") => {
                let field = take(&mut self.field);
                self.text(field.text())?;
            }
            (_, "tbl") => self.outline.end_table()?,
            (_, "tr") => self.outline.end_row()?,
            _ => {}
        }
        Ok(())
    }

    /// Skips the rest of the row whose properties are being read.
    fn skip_row(&mut self) {
        self.skipped = self.open.len().checked_sub(2);
        self.outline.drop_row();
    }

    /// That of the run that is being read.
    fn format(&self) -> Format {
        let run = self.runs.last().copied().unwrap_or_default();
        run.within(self.paragraphs.last().and_then(|paragraph| paragraph.style), self.styles)
    }

    fn text(&mut self, text: &str) -> Result<(), String> {
        self.outline.budget.spend(TEXT_COST * text.len())?;
        let format = self.format();
        let look = Look { is_struck: format.has_strike(), shift: format.shift.unwrap_or_default() };
        self.outline.line.push(text, look);
        Ok(())
    }

    fn end_paragraph(&mut self) -> Result<(), String> {
        // A paragraph of which nothing is shown takes no number.
        let is_gone = self.paragraphs.last().is_some_and(|paragraph| {
            let mark = paragraph.mark.within(paragraph.style, self.styles);
            paragraph.is_joined || mark.is_hidden == Some(true) && self.outline.line.is_blank()
        });
        if !is_gone {
            self.write_paragraph()?;
        }
        self.paragraphs.pop();
        Ok(())
    }

    /// Writes what has been read of the innermost paragraph.
    fn write_paragraph(&mut self) -> Result<(), String> {
        let Some(paragraph) = self.paragraphs.last_mut().filter(|it| !it.has_begun) else {
            self.outline.end_paragraph();
            return Ok(());
        };
        paragraph.has_begun = true;
        let format = paragraph.format.over(self.styles.format(paragraph.style));
        if let Some(list) = format.list {
            let label = self.numbering.next(list, format.list_level, paragraph.style);
            self.outline
                .budget
                .spend(NUMBER_COST + TEXT_COST * label.as_ref().map_or(0, String::len))?;
            if let Some(label) = label {
                self.outline.line.prepend(&label);
            }
        }
        if let Some(marker) = self.marker.take_if(|_| !self.outline.line.is_blank()) {
            self.outline.line.prepend(&format!("{marker}:"));
        }
        match format.heading.flatten() {
            Some(level) => self.outline.end_heading(level)?,
            None => self.outline.end_paragraph(),
        }
        Ok(())
    }
}
