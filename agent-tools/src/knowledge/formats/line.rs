//! The text of a paragraph, with marks where plain text would change its meaning.

use std::mem::take;

const STRIKE: &str = "~~";
/// A longer part of a formula keeps its brackets.
const MAX_BARE_TERM_BYTES: usize = 32;

/// The formatting that bears on what a run of text means.
#[derive(Clone, Copy, Default)]
pub(super) struct Look {
    pub(super) is_struck: bool,
    pub(super) shift: Shift,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shift {
    #[default]
    Baseline,
    Raised,
    Lowered,
}

impl Shift {
    /// What keeps text that moves to this height, and begins with `next`, apart from a number at
    /// the end of `before`.
    pub(super) fn mark(self, before: &str, next: char) -> Option<&'static str> {
        // A stop between them would read as a decimal point, and a sign as a range.
        if !before.strip_suffix(['.', ',']).unwrap_or(before).ends_with(char::is_numeric) {
            return None;
        }
        let goes_on_number = next.is_numeric() || matches!(next, '-' | '−' | '–' | '+');
        match self {
            Self::Raised => goes_on_number.then_some("^"),
            Self::Lowered => goes_on_number.then_some("_"),
            Self::Baseline => next.is_numeric().then_some(" "),
        }
    }
}

/// How sure it is that two runs of text stand apart.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    #[default]
    None,
    /// It counts only at a digit or a new capital, since a word may be styled in parts.
    Possible,
    Certain,
}

#[derive(Default)]
pub(super) struct Line {
    text: String,
    /// That of the last run that was not blank.
    look: Look,
    gap: Gap,
    has_words: bool,
}

impl Line {
    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn is_blank(&self) -> bool {
        !self.has_words
    }

    pub(super) fn push(&mut self, text: &str, look: Look) {
        let words = text.trim_start();
        self.text.push_str(&text[..text.len() - words.len()]);
        let Some(next) = words.chars().next() else {
            return;
        };
        let joint = self.joint(next, look.shift);
        if !look.is_struck {
            self.end_strike();
        }
        self.text.push_str(joint);
        if look.is_struck && !self.look.is_struck {
            self.text.push_str(STRIKE);
        }
        self.text.push_str(words);
        (self.look, self.gap, self.has_words) = (look, Gap::None, true);
    }

    /// Adds what is not the document's own text, and leaves a strike as it is.
    pub(super) fn push_mark(&mut self, mark: &str) {
        self.push(mark, Look { shift: Shift::Baseline, ..self.look });
    }

    /// Puts a number or the like in front of the text.
    pub(super) fn prepend(&mut self, label: &str) {
        self.text = format!("{label} {}", self.text.trim_start());
        self.has_words = true;
    }

    pub(super) fn separate(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    /// Opens a part of a formula, such as an exponent after the sign `^`.
    pub(super) fn start_term(&mut self, sign: &'static str) -> Term {
        self.push_mark(&format!("{sign}("));
        Term { sign, start: self.text.len() }
    }

    /// A single number or name loses its brackets, and an empty term loses its sign too.
    pub(super) fn end_term(&mut self, Term { sign, start }: Term) {
        let Some((before, term)) = self.text.split_at_checked(start) else {
            return;
        };
        // The paragraph in which it began may have ended.
        let Some(before) = before.strip_suffix('(').and_then(|text| text.strip_suffix(sign)) else {
            return;
        };
        let is_bare = |term: &str| {
            term.chars().all(char::is_alphabetic)
                || term.chars().all(|it| it.is_numeric() || it == '.')
        };
        if term.len() > MAX_BARE_TERM_BYTES || !is_bare(term.trim()) {
            return self.push_mark(")");
        }
        // A whole number may stand before a fraction.
        let fuses = sign.is_empty() && before.ends_with(char::is_alphanumeric);
        let (length, term) = (before.len(), term.trim().to_owned());
        self.text.truncate(length);
        if !term.is_empty() {
            self.text.extend([if fuses { " " } else { sign }, &term]);
        }
        self.separate(Gap::Certain);
    }

    pub(super) fn take(&mut self) -> String {
        self.end_strike();
        take(self).text
    }

    /// What keeps the next run from reading as a part of the last one.
    fn joint(&self, next: char, shift: Shift) -> &'static str {
        let Some(last) = self.text.chars().next_back() else {
            return "";
        };
        if shift != self.look.shift
            && let Some(mark) = shift.mark(&self.text, next)
        {
            return mark;
        }
        let is_apart = match self.gap {
            Gap::None => false,
            Gap::Possible if shift != self.look.shift => false,
            Gap::Possible => {
                last.is_numeric() || next.is_numeric() || last.is_lowercase() && next.is_uppercase()
            }
            Gap::Certain => true,
        };
        if is_apart && last.is_alphanumeric() && next.is_alphanumeric() { " " } else { "" }
    }

    fn end_strike(&mut self) {
        if take(&mut self.look.is_struck) {
            self.text.insert_str(self.text.trim_end().len(), STRIKE);
        }
    }
}

/// A part of a formula that is being read.
#[derive(Clone, Copy)]
pub(super) struct Term {
    sign: &'static str,
    start: usize,
}
