//! The formatting that bears on the text, whether a style sets it or the text itself.

use std::collections::HashMap;
use std::iter::successors;

use quick_xml::events::BytesStart;

use super::ELEMENT_COST;
use super::xml::{Item, attribute, is_on, number, value, walk};
use crate::knowledge::formats::Budget;
use crate::knowledge::formats::line::Shift;

/// How many styles one may build on. It also ends a circle.
const MAX_BASES: usize = 32;
/// In half points. Less is only an adjustment of the line.
const MIN_SHIFT: i32 = 4;

/// `None` leaves a property to the style below.
#[derive(Clone, Copy, Default)]
pub(super) struct Format {
    /// The level of a heading, or `Some(None)` for body text.
    pub(super) heading: Option<Option<u8>>,
    pub(super) list: Option<u32>,
    pub(super) list_level: Option<u8>,
    pub(super) is_hidden: Option<bool>,
    pub(super) is_struck: Option<bool>,
    is_struck_twice: Option<bool>,
    pub(super) shift: Option<Shift>,
}

impl Format {
    pub(super) fn set(&mut self, name: &str, tag: &BytesStart<'_>) {
        match name {
            // Word counts from 0, and 9 is body text.
            "outlineLvl" => {
                let level = number::<u8>(tag, "val").filter(|level| *level < 9);
                self.heading = Some(level.map(|level| level + 1));
            }
            "numId" => self.list = number(tag, "val"),
            "ilvl" => self.list_level = number(tag, "val"),
            "vanish" => self.is_hidden = Some(is_on(tag)),
            "strike" => self.is_struck = Some(is_on(tag)),
            "dstrike" => self.is_struck_twice = Some(is_on(tag)),
            "vertAlign" | "position" => {
                let height = number(tag, "val").unwrap_or(0);
                self.shift = match &*value(tag) {
                    "superscript" => Some(Shift::Raised),
                    "subscript" => Some(Shift::Lowered),
                    _ if height >= MIN_SHIFT => Some(Shift::Raised),
                    _ if height <= -MIN_SHIFT => Some(Shift::Lowered),
                    "baseline" => self.shift.or(Some(Shift::Baseline)),
                    _ => self.shift,
                };
            }
            _ => {}
        }
    }

    pub(super) fn over(self, base: Self) -> Self {
        Self {
            heading: self.heading.or(base.heading),
            list: self.list.or(base.list),
            list_level: self.list_level.or(base.list_level),
            is_hidden: self.is_hidden.or(base.is_hidden),
            is_struck: self.is_struck.or(base.is_struck),
            is_struck_twice: self.is_struck_twice.or(base.is_struck_twice),
            shift: self.shift.or(base.shift),
        }
    }

    /// A character style that repeats its paragraph style's hiding or strike turns it off.
    pub(super) fn toggle(self, paragraph: Self) -> Self {
        let either = |own, other| Some((own == Some(true)) != (other == Some(true)));
        Self {
            is_hidden: either(self.is_hidden, paragraph.is_hidden),
            is_struck: either(self.is_struck, paragraph.is_struck),
            ..self.over(paragraph)
        }
    }

    pub(super) fn has_strike(self) -> bool {
        self.is_struck == Some(true) || self.is_struck_twice == Some(true)
    }
}

/// Each style with all that it inherits.
#[derive(Default)]
pub(super) struct Styles {
    places: HashMap<String, usize>,
    formats: Vec<Format>,
    /// The style of a paragraph that names none.
    pub(super) default: Option<usize>,
}

impl Styles {
    pub(super) fn read(xml: &str, budget: &mut Budget) -> Result<Self, String> {
        let (mut styles, mut own) = (Self::default(), Vec::<(Format, Option<String>)>::new());
        walk(xml, &mut |item| {
            let Item::Start(name, tag) = item else {
                return Ok(());
            };
            budget.spend(ELEMENT_COST)?;
            match (name, own.last_mut()) {
                ("style", _) => {
                    budget.spend(MAX_BASES * size_of::<Format>())?;
                    if matches!(attribute(tag, "default").as_deref(), Some("1" | "true" | "on"))
                        && attribute(tag, "type").is_some_and(|kind| kind == "paragraph")
                    {
                        styles.default = Some(own.len());
                    }
                    styles.places.insert(attribute(tag, "styleId").unwrap_or_default(), own.len());
                    own.push(Default::default());
                }
                // Ids are in the author's language, but names are not.
                ("name", Some((format, _))) => {
                    format.heading = level_of_name(&value(tag)).map(Some)
                }
                ("basedOn", Some((_, base))) => *base = attribute(tag, "val"),
                (_, Some((format, _))) => format.set(name, tag),
                _ => {}
            }
            Ok(())
        })?;
        let bases = Vec::from_iter(own.iter().map(|(_, base)| styles.find(base.as_deref()?)));
        let inherit = |place| {
            let chain = successors(Some(place), |place: &usize| bases[*place]).take(MAX_BASES);
            chain.map(|place| own[place].0).fold(Format::default(), Format::over)
        };
        styles.formats = Vec::from_iter((0..own.len()).map(inherit));
        Ok(styles)
    }

    pub(super) fn find(&self, id: &str) -> Option<usize> {
        self.places.get(id).copied()
    }

    pub(super) fn format(&self, style: Option<usize>) -> Format {
        style.and_then(|place| self.formats.get(place)).copied().unwrap_or_default()
    }
}

pub(super) fn level_of_name(name: &str) -> Option<u8> {
    match &*name.to_ascii_lowercase() {
        "title" => Some(0),
        name => name.strip_prefix("heading")?.trim().parse().ok(),
    }
}
