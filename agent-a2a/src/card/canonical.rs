//! JSON written so that equal values give equal bytes.

use std::fmt::Write;

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// RFC 8785.
    Jcs,
    /// Python's `json.dumps(sort_keys=True)`, which the 0.3 SDK signs: ASCII only, keys in code point order.
    Python,
}

pub(crate) fn canonical(value: &Value, style: Style) -> String {
    let mut out = String::new();
    write_value(value, style, &mut out);
    out
}

fn write_value(value: &Value, style: Style, out: &mut String) {
    match value {
        Value::String(text) => write_string(text, style, out),
        Value::Number(number) => match number.as_f64() {
            Some(double) if style == Style::Jcs => {
                out.push_str(ryu_js::Buffer::new().format(double))
            }
            _ => out.push_str(&number.to_string()),
        },
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write_value(item, style, out);
            }
            out.push(']');
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by(|(a, _), (b, _)| match style {
                Style::Jcs => a.encode_utf16().cmp(b.encode_utf16()),
                Style::Python => a.cmp(b),
            });
            out.push('{');
            for (index, (key, member)) in members.into_iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write_string(key, style, out);
                out.push(':');
                write_value(member, style, out);
            }
            out.push('}');
        }
        Value::Null | Value::Bool(_) => out.push_str(&value.to_string()),
    }
}

fn write_string(text: &str, style: Style, out: &mut String) {
    for character in Value::from(text).to_string().chars() {
        if style == Style::Jcs || character <= '~' {
            out.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(out, "\\u{unit:04x}");
            }
        }
    }
}
