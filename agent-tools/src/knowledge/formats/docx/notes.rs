//! The markers that link footnotes and endnotes to their places, as in Markdown.

use std::collections::HashMap;

use crate::knowledge::formats::numeral::{Case, Numeral};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Footnote,
    Endnote,
}

impl Kind {
    /// That of a note's element, or of a reference to one.
    pub(super) fn of(name: &str) -> Self {
        if name.starts_with("footnote") { Self::Footnote } else { Self::Endnote }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Footnote => "Footnotes",
            Self::Endnote => "Endnotes",
        }
    }
}

/// The number of each note that the text refers to, by its kind and id.
#[derive(Default)]
pub(super) struct Notes([HashMap<i32, i32>; 2]);

impl Notes {
    pub(super) fn refer(&mut self, kind: Kind, id: i32) {
        let numbers = &mut self.0[kind as usize];
        let next = i32::try_from(numbers.len() + 1).unwrap_or(i32::MAX);
        numbers.entry(id).or_insert(next);
    }

    pub(super) fn has(&self, kind: Kind) -> bool {
        !self.0[kind as usize].is_empty()
    }

    /// `None` for a note whose reference is deleted or hidden.
    pub(super) fn marker(&self, kind: Kind, id: i32) -> Option<String> {
        let numeral = match kind {
            Kind::Footnote => Numeral::Decimal,
            Kind::Endnote => Numeral::Roman(Case::Lower),
        };
        Some(format!("[^{}]", numeral.write(*self.0[kind as usize].get(&id)?)))
    }
}
