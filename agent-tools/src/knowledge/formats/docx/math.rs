//! Equations, written on one line, as in `(a+b)/2` and `x^2`.

use quick_xml::events::BytesStart;

use super::xml::value;
use crate::knowledge::formats::line::{Gap, Line, Term};

/// The elements of an equation that are open.
#[derive(Default)]
pub(super) struct Math(Vec<Element>);

#[derive(Clone, Copy)]
enum Element {
    Term(Term),
    Root,
    /// Brackets or a large operator, with the signs around and between its arguments.
    Signs {
        open: Option<char>,
        between: Option<char>,
        close: Option<char>,
        has_argument: bool,
    },
    Other,
}

impl Math {
    /// What an open element costs of the budget.
    pub(super) const COST: usize = size_of::<Element>();

    pub(super) fn is_open(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn start(&mut self, name: &str, tag: &BytesStart<'_>, line: &mut Line) {
        // A property is in a list of them, which is in the element that it belongs to.
        if let [.., Element::Signs { open, between, close, .. }, _] = &mut *self.0 {
            match name {
                "begChr" | "chr" => *open = value(tag).chars().next(),
                "sepChr" => *between = value(tag).chars().next(),
                "endChr" => *close = value(tag).chars().next(),
                _ => {}
            }
        }
        if let Some(Element::Signs { open, between, has_argument, .. }) = self.0.last_mut()
            && matches!(name, "e" | "sub" | "sup")
        {
            let is_later = std::mem::replace(has_argument, true);
            push(if is_later { *between } else { *open }, line);
        }
        let signs = |open, between, close| Element::Signs {
            open: Some(open),
            between,
            close,
            has_argument: false,
        };
        let element = match (name, self.0.last()) {
            ("num", _) => Element::Term(line.start_term("")),
            ("den", _) => Element::Term(line.start_term("/")),
            ("sup", _) => Element::Term(line.start_term("^")),
            // Raised, it would read as a power of what stands before it.
            ("deg", _) => Element::Term(line.start_term(" root ")),
            ("sub" | "lim", _) => Element::Term(line.start_term("_")),
            ("e", Some(Element::Root)) => Element::Term(line.start_term("√")),
            ("rad", _) => Element::Root,
            ("d", _) => signs('(', Some('|'), Some(')')),
            ("nary", _) => signs('∫', None, None),
            _ => Element::Other,
        };
        if matches!(name, "e" | "oMath") {
            line.separate(Gap::Possible);
        }
        self.0.push(element);
    }

    pub(super) fn end(&mut self, name: &str, line: &mut Line) {
        match self.0.pop() {
            Some(Element::Term(term)) => line.end_term(term),
            Some(Element::Signs { close, .. }) => push(close, line),
            _ if matches!(name, "e" | "fName" | "oMath") => line.separate(Gap::Certain),
            _ => {}
        }
    }
}

fn push(sign: Option<char>, line: &mut Line) {
    if let Some(sign) = sign {
        line.push_mark(sign.encode_utf8(&mut [0; 4]));
    }
}
