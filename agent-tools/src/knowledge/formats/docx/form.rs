//! What a form shows that is not stored as text: ticks, and the choice of a drop-down list.

use quick_xml::events::BytesStart;

use super::xml::{attribute, is_on, number, value};

/// A legacy form field that is being read.
#[derive(Default)]
pub(super) struct Field {
    is_checkbox: bool,
    is_ticked: bool,
    /// The place of a list's chosen entry.
    choice: Option<usize>,
    entries: usize,
    entry: String,
}

impl Field {
    pub(super) fn set(&mut self, name: &str, tag: &BytesStart<'_>) {
        match name {
            "checkBox" => self.is_checkbox = true,
            // The default comes before a tick, but after a choice.
            "default" | "checked" if self.is_checkbox => self.is_ticked = is_on(tag),
            "result" | "default" => self.choice = self.choice.or(number(tag, "val")),
            "listEntry" => {
                if self.entries == self.choice.unwrap_or(0) {
                    self.entry = value(tag);
                }
                self.entries += 1;
            }
            _ => {}
        }
    }

    pub(super) fn text(&self) -> &str {
        match (self.is_checkbox, self.is_ticked) {
            (true, true) => "☒",
            (true, false) => "☐",
            (false, _) => &self.entry,
        }
    }
}

/// A sign from a font of pictures. One that is not known still keeps its neighbours apart.
pub(super) fn symbol(tag: &BytesStart<'_>) -> char {
    let code = attribute(tag, "char").and_then(|code| u16::from_str_radix(&code, 16).ok());
    match (attribute(tag, "font").as_deref(), code.map(|code| code as u8)) {
        (Some("Wingdings"), Some(0x6f | 0xa8)) => '☐',
        (Some("Wingdings"), Some(0xfb)) => '✗',
        (Some("Wingdings"), Some(0xfc)) => '✓',
        (Some("Wingdings"), Some(0x78 | 0xfd | 0xfe)) => '☒',
        (Some("Symbol"), Some(code)) => greek_or_operator(code).unwrap_or(' '),
        _ => ' ',
    }
}

/// Without its sign from the font Symbol, "5 μg" would read as "5 g".
fn greek_or_operator(code: u8) -> Option<char> {
    let (first, signs) = match code {
        b'%' | b'+' | b'<'..=b'>' => return Some(code.into()),
        b'-' => (b'-', "−"),
        b'A'..=b'Z' => (b'A', "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"),
        b'a'..=b'z' => (b'a', "αβχδεφγηιϕκλμνοπθρστυϖωξψζ"),
        0xa2..=0xa5 => (0xa2, "′≤⁄∞"),
        0xab..=0xbb => (0xab, "↔←↑→↓°±″≥×∝∂•÷≠≡≈"),
        _ => return None,
    };
    signs.chars().nth(usize::from(code - first))
}
