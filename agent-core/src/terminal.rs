//! Showing text from a model, a server or a file without letting it drive the terminal.
//!
//! Control characters are written as `\u001b`. That is also their JSON form, so JSON keeps its
//! meaning.

use std::fmt::{self, Display, Write};

/// Displays text with every control character escaped, except line breaks and tabs.
///
/// ```
/// use agent_core::terminal::Plain;
///
/// assert_eq!(Plain("a\x1b[2J\r\nb").to_string(), "a\\u001b[2J\nb");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Plain<T>(pub T);

/// Displays text on one line, with control, direction and invisible tag characters escaped. Use it
/// for lists, and for anything that a user is asked to approve.
///
/// ```
/// use agent_core::terminal::OneLine;
///
/// assert_eq!(OneLine("pay\n\u{202e}01\u{e0041}").to_string(), r"pay \u202e01\udb40\udc41");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct OneLine<T>(pub T);

impl<T: Display> Display for Plain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping { out: f, one_line: false }, "{}", self.0)
    }
}

impl<T: Display> Display for OneLine<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping { out: f, one_line: true }, "{}", self.0)
    }
}

struct Escaping<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    one_line: bool,
}

impl Write for Escaping<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let one_line = self.one_line;
        let needs_care = |c: char| match c {
            '\n' | '\t' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => one_line,
            // Tag characters are invisible to a reviewer, and a model reads them.
            '\u{e0000}'..='\u{e007f}' => one_line,
            _ => c.is_control(),
        };
        let mut written = 0;
        for (at, c) in text.char_indices().filter(|(_, c)| needs_care(*c)) {
            self.out.write_str(&text[written..at])?;
            written = at + c.len_utf8();
            match c {
                '\r' => {}
                '\n' | '\t' => self.out.write_char(' ')?,
                _ => c
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .try_for_each(|unit| write!(self.out, "\\u{unit:04x}"))?,
            }
        }
        self.out.write_str(&text[written..])
    }
}
