//! The values of a form's fields. They are kept beside a page's content, and not in it.

use lopdf::{Dictionary, Document, Object, decode_text_string};

use super::Budget;
use super::layers::Layers;
use super::lines::Line;
use super::page::{Page, Rectangle};
use super::syntax::REFERENCE_COST;
use super::words::Span;

/// All that is read of a field.
pub(super) const KEYS: [&str; 11] =
    ["AS", "F", "FT", "Ff", "OC", "Opt", "Parent", "Rect", "T", "TU", "V"];
/// How far up a field looks for its value.
const MAX_DEPTH: usize = 16;
/// What looking at an annotation costs of the budget, and keeping its value.
const FIELD_COST: usize = 256;
/// The flags `Hidden` and `NoView` of an annotation.
const UNSEEN: i64 = 1 << 1 | 1 << 5;
/// The flags of a field whose value is not shown, or that has none.
const PASSWORD: i64 = 1 << 13;
const PUSH_BUTTON: i64 = 1 << 16;
const TICKED: &str = "[x]";
const NOT_TICKED: &str = "[ ]";
/// How far from its field a label may be, in the size of its font.
const MAX_LABEL_GAP: f32 = 15.0;
/// How many cells level with a field are looked at for its label.
const MAX_CANDIDATES: usize = 64;
const USUAL_SIZE: f32 = 10.0;

pub(super) struct Field {
    name: String,
    value: String,
    bounds: Rectangle,
}

/// The fields among a page's annotations that show a value.
pub(super) fn read(
    document: &Document,
    annotations: &[Object],
    page: &Page,
    layers: &Layers,
    budget: &mut Budget,
) -> Result<Vec<Field>, String> {
    let mut fields = Vec::new();
    for annotation in annotations {
        let Ok((_, Object::Dictionary(widget))) = document.dereference(annotation) else {
            budget.spend(REFERENCE_COST)?;
            continue;
        };
        budget.spend(FIELD_COST)?;
        let parent = |node: &&Dictionary| node.get(b"Parent").and_then(Object::as_reference).ok();
        let ancestors =
            std::iter::successors(Some(widget), |node| document.get_dictionary(parent(node)?).ok());
        let ancestors = Vec::from_iter(ancestors.take(MAX_DEPTH));
        let get = |key: &[u8]| ancestors.iter().find_map(|node| node.get_deref(key, document).ok());
        let name = |key| get(key).and_then(|name| name.as_name().ok());
        let has_flag =
            |key, flags| get(key).and_then(|it| it.as_i64().ok()).unwrap_or(0) & flags != 0;
        let bounds = get(b"Rect").and_then(|corners| Rectangle::of(document, corners));
        let Some(bounds) = bounds.filter(|it| page.shows(it.left, it.bottom, USUAL_SIZE)) else {
            continue;
        };
        if has_flag(b"F", UNSEEN)
            || has_flag(b"Ff", PASSWORD | PUSH_BUTTON)
            || layers.hide(get(b"OC"), budget)?
        {
            continue;
        }
        let value = match name(b"FT") {
            Some(b"Btn") => match name(b"AS").or(name(b"V")) {
                None | Some(b"Off") => NOT_TICKED.to_owned(),
                Some(_) => TICKED.to_owned(),
            },
            Some(b"Tx" | b"Ch") => shown_value(get(b"V"), get(b"Opt"), budget)?,
            _ => continue,
        };
        if !value.is_empty() {
            let name = text(get(b"TU").or(get(b"T")), budget)?;
            fields.push(Field { name, value, bounds });
        }
    }
    Ok(fields)
}

/// A list may have several values, and options that pair a value with the text that is shown.
fn shown_value(
    value: Option<&Object>,
    options: Option<&Object>,
    budget: &mut Budget,
) -> Result<String, String> {
    let values = match value {
        Some(Object::Array(values)) => &values[..],
        one => one.map_or(&[][..], std::slice::from_ref),
    };
    let options =
        options.and_then(|options| options.as_array().ok()).map_or(&[][..], Vec::as_slice);
    let mut texts = Vec::new();
    for value in values {
        let code = value.as_str().unwrap_or_default();
        budget.spend(options.len().saturating_mul(1 + code.len() / 16))?;
        let shown = options.iter().find_map(|option| match &option.as_array().ok()?[..] {
            [Object::String(own, _), shown] if own == code => Some(shown),
            _ => None,
        });
        texts.push(text(shown.or(Some(value)), budget)?);
    }
    Ok(texts.join(", "))
}

fn text(string: Option<&Object>, budget: &mut Budget) -> Result<String, String> {
    let Some(Object::String(bytes, format)) = string else {
        return budget.spend(FIELD_COST).map(|()| String::new());
    };
    budget.spend(FIELD_COST + 8 * bytes.len())?;
    let mut bytes = bytes.clone();
    // `lopdf` drops the line breaks of a string in PDF's own encoding, which would join words.
    if !bytes.starts_with(b"\xfe\xff") {
        bytes.iter_mut().filter(|byte| byte.is_ascii_whitespace()).for_each(|byte| *byte = b' ');
    }
    let text = decode_text_string(&Object::String(bytes, *format)).unwrap_or_default();
    let words = text.split(|letter: char| {
        letter.is_whitespace() || letter.is_control() || letter == '\u{feff}'
    });
    Ok(Vec::from_iter(words.filter(|word| !word.is_empty())).join(" "))
}

/// Puts each value on the line of its label. One with no label beside it follows the page's text,
/// after the name of its field.
pub(super) fn place(fields: Vec<Field>, lines: &mut Vec<Line>) {
    if fields.is_empty() {
        return;
    }
    let mut labels = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        labels
            .extend(line.cells.iter().map(|cell| (number, Span { text: String::new(), ..*cell })));
    }
    labels.sort_by(|(_, upper), (_, lower)| lower.height.total_cmp(&upper.height));
    let mut is_changed = vec![false; lines.len()];
    for Field { name, value, bounds } in fields {
        let is_box = [TICKED, NOT_TICKED].contains(&&*value);
        // A box may also stand before its label.
        let gap = |label: &Span| match is_box && label.start > bounds.left {
            true => (label.start - bounds.right) / label.size,
            false if label.start < bounds.left => (bounds.left - label.end) / label.size,
            false => f32::INFINITY,
        };
        let level = labels[labels.partition_point(|(_, label)| label.height > bounds.top)..].iter();
        let level = level
            .take(MAX_CANDIDATES)
            .take_while(|(_, label)| label.height + label.size / 3.0 >= bounds.bottom);
        let nearest = level.min_by(|(_, one), (_, other)| gap(one).total_cmp(&gap(other)));
        let (start, end) = (bounds.left, bounds.right);
        match nearest.filter(|(_, label)| gap(label) <= MAX_LABEL_GAP) {
            Some((line, label)) => {
                lines[*line].cells.push(Span { text: value, start, end, ..*label });
                is_changed[*line] = true;
            }
            None if value == NOT_TICKED => {}
            None => {
                let text = if name.is_empty() { value } else { format!("{name}: {value}") };
                let (height, size, font, has_space) =
                    (bounds.bottom, USUAL_SIZE, 0, (false, false));
                let cells = vec![Span { text, start, end, height, size, font, has_space }];
                lines.push(Line { cells, opens_paragraph: true, is_right_to_left: false });
            }
        }
    }
    for (line, _) in lines.iter_mut().zip(is_changed).filter(|(_, is_changed)| *is_changed) {
        line.cells.sort_by(|left, right| left.start.total_cmp(&right.start));
        if line.is_right_to_left {
            line.cells.reverse();
        }
    }
}
