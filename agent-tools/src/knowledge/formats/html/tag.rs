//! A start tag, and what its name and attributes say about how it is shown.

use crate::knowledge::formats::line::{Gap, Look, Shift};

/// The attributes that bear on the text.
#[rustfmt::skip]
const ATTRIBUTES: [&str; 16] = [
    "alt", "aria-expanded", "aria-labelledby", "checked", "colspan", "hidden", "href", "id",
    "onclick", "reversed", "role", "rowspan", "start", "style", "type", "value",
];

#[derive(Default)]
pub(super) struct Tag {
    pub(super) name: Vec<u8>,
    /// At most one of each of [`ATTRIBUTES`].
    attributes: Vec<(&'static str, String)>,
    /// Whether the value that is being read belongs to the last of those.
    wants_value: bool,
}

impl Tag {
    pub(super) fn new(name: &[u8]) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(super) fn add_attribute(&mut self, name: &[u8]) {
        let known = ATTRIBUTES.into_iter().find(|known| known.as_bytes() == name);
        let new = known.filter(|name| !self.has(name));
        self.wants_value = new.is_some();
        self.attributes.extend(new.map(|name| (name, String::new())));
    }

    pub(super) fn set_value(&mut self, value: &[u8]) {
        if let Some((name, text)) = self.attributes.last_mut().filter(|_| self.wants_value) {
            *text = String::from_utf8_lossy(value).into();
            if matches!(*name, "hidden" | "role" | "style") {
                text.make_ascii_lowercase();
            }
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(known, _)| *known == name).map(|(_, value)| &**value)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    /// A property of the `style` attribute.
    pub(super) fn style(&self, property: &str) -> Option<&str> {
        let mut rules = self.get("style")?.rsplit(';').filter_map(|rule| rule.split_once(':'));
        let (_, value) = rules.find(|(name, _)| name.trim() == property)?;
        Some(value.split('!').next()?.trim())
    }

    /// The look of its text, within text that has `outer`.
    pub(super) fn look(&self, outer: Look) -> Look {
        let lines = self.style("text-decoration").or_else(|| self.style("text-decoration-line"));
        let is_struck = outer.is_struck
            || matches!(&*self.name, b"s" | b"strike")
            || lines.is_some_and(|lines| lines.contains("line-through"));
        let shift = match (&*self.name, self.style("vertical-align")) {
            (b"sup", _) | (_, Some("super")) => Shift::Raised,
            (b"sub", _) | (_, Some("sub")) => Shift::Lowered,
            _ => outer.shift,
        };
        Look { is_struck, shift }
    }

    /// How it stands to its neighbours on the same line.
    pub(super) fn gap(&self) -> Gap {
        match (&*self.name, self.style("display")) {
            (b"button" | b"input" | b"label" | b"text" | b"textarea", _) => Gap::Certain,
            (_, None | Some("inline" | "contents")) => Gap::None,
            // An animated word has one of these for each letter.
            (_, Some("inline-block")) => Gap::Possible,
            _ => Gap::Certain,
        }
    }

    /// Whether it makes a box of each of its children.
    pub(super) fn lays_out_children(&self) -> bool {
        self.style("display").is_some_and(|it| it.ends_with("flex") || it.ends_with("grid"))
    }
}

/// Whether the element's content is no part of the page's current text. Ruby is a reading aid.
pub(super) fn is_unshown(name: &[u8]) -> bool {
    is_code(name) || matches!(name, b"del" | b"rt" | b"rp" | b"annotation" | b"annotation-xml")
}

pub(super) fn is_code(name: &[u8]) -> bool {
    matches!(name, b"script" | b"style" | b"template" | b"noscript" | b"iframe" | b"noembed")
}

#[rustfmt::skip]
pub(super) fn is_block(name: &[u8]) -> bool {
    matches!(
        name,
        b"address" | b"article" | b"aside" | b"blockquote" | b"body" | b"caption" | b"dd"
            | b"details" | b"div" | b"dl" | b"dt" | b"fieldset" | b"figcaption" | b"figure"
            | b"footer" | b"form" | b"header" | b"hr" | b"legend" | b"li" | b"main" | b"nav" | b"ol"
            | b"option" | b"p" | b"pre" | b"section" | b"summary" | b"ul"
    )
}

pub(super) fn is_heading(name: &[u8]) -> bool {
    matches!(name, [b'h', b'1'..=b'6'])
}

/// Whether the element has neither content nor an end tag.
#[rustfmt::skip]
pub(super) fn is_void(name: &[u8]) -> bool {
    matches!(
        name,
        b"area" | b"base" | b"br" | b"col" | b"embed" | b"frame" | b"hr" | b"img" | b"input"
            | b"link" | b"meta" | b"param" | b"source" | b"track" | b"wbr"
    )
}
