//! The numbers of an ordered list.

use super::tag::Tag;
use crate::knowledge::formats::numeral::{Case, Numeral};

#[derive(Clone, Copy)]
pub(super) struct List {
    numeral: Numeral,
    /// A reversed list without a start counts down from its length, which is not known yet.
    next: Option<i32>,
    step: i32,
}

impl List {
    /// `None` if it shows no numbers.
    pub(super) fn new(tag: &Tag) -> Option<Self> {
        let style = tag.style("list-style-type").or_else(|| tag.style("list-style"));
        let name = style.and_then(|style| style.split(' ').next()).or_else(|| tag.get("type"));
        let numeral = match name.unwrap_or_default() {
            "none" | "disc" | "circle" | "square" => return None,
            "a" | "lower-alpha" | "lower-latin" => Numeral::Letters(Case::Lower),
            "A" | "upper-alpha" | "upper-latin" => Numeral::Letters(Case::Upper),
            "i" | "lower-roman" => Numeral::Roman(Case::Lower),
            "I" | "upper-roman" => Numeral::Roman(Case::Upper),
            "decimal-leading-zero" => Numeral::Padded,
            _ => Numeral::Decimal,
        };
        let (first, step) = if tag.has("reversed") { (None, -1) } else { (Some(1), 1) };
        Some(Self { numeral, next: tag.number("start").or(first), step })
    }

    pub(super) fn label(&mut self, item: &Tag) -> Option<String> {
        let number = item.number("value").or(self.next)?;
        self.next = number.checked_add(self.step);
        Some(format!("{}. ", self.numeral.write(number)))
    }
}
