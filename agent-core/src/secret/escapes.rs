//! The ways in which JSON, HTML and URLs spell one character.

/// The bytes that an escape can begin with, apart from a form's `+`.
pub(super) const OPENERS: [u8; 3] = *b"\\&%";
/// Four levels of JSON within a JSON string.
const MAX_BACKSLASHES: usize = 16;
/// The longest escape after its first byte, such as `#x0001F600;` or `ud83d\\ude00`.
const MAX_ESCAPE_BYTES: usize = 16;
/// An escape's own `&` or `%` may itself be escaped, as in `&amp;#43;` and `%252F`.
const MAX_NESTING: usize = 3;
const ENTITIES: [(&str, char); 11] = [
    ("amp", '&'),
    ("apos", '\''),
    ("commat", '@'),
    ("equals", '='),
    ("gt", '>'),
    ("lt", '<'),
    ("nbsp", '\u{a0}'),
    ("period", '.'),
    ("plus", '+'),
    ("quot", '"'),
    ("sol", '/'),
];

/// Calls `found` with each character that the start of `text` can stand for, and the text after it.
pub(super) fn readings<'t>(text: &'t str, mut found: impl FnMut(char, &'t str)) {
    let mut chars = text.chars();
    let mut reading = chars.next().map(|first| (first, chars.as_str()));
    match reading {
        Some(('+', rest)) => found(' ', rest),
        Some(('\\', _)) => {
            // Each level of JSON in a string doubles the backslashes.
            let run = backslashes(text);
            for count in [2, 4, 8, 16].into_iter().filter(|count| *count <= run) {
                found('\\', &text[count..]);
            }
        }
        _ => {}
    }
    for _ in 0..=MAX_NESTING {
        let Some((character, rest)) = reading else { return };
        found(character, rest);
        reading = match character {
            '\\' => json_escape(&rest[backslashes(rest)..]),
            '&' => entity(rest),
            '%' => percent_escape(rest),
            _ => None,
        };
    }
}

/// Whether `text` may be an escape whose end has not come yet.
pub(super) fn is_unfinished(text: &str) -> bool {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"#%\\;".contains(&byte);
    text.len() <= MAX_ESCAPE_BYTES
        && text.bytes().next().is_some_and(|first| OPENERS.contains(&first))
        && text.bytes().skip(1).all(is_part)
}

fn backslashes(text: &str) -> usize {
    text.bytes().take(MAX_BACKSLASHES).take_while(|byte| *byte == b'\\').count()
}

/// The character that a backslash and this one byte stand for.
pub(super) fn short_escape(letter: u8) -> Option<char> {
    match letter {
        b'/' | b'"' | b'\'' => Some(letter.into()),
        b'b' => Some('\u{8}'),
        b'f' => Some('\u{c}'),
        b'n' => Some('\n'),
        b'r' => Some('\r'),
        b't' => Some('\t'),
        _ => None,
    }
}

fn json_escape(text: &str) -> Option<(char, &str)> {
    match text.bytes().next()? {
        b'u' => utf16_escape(&text[1..]),
        letter => Some((short_escape(letter)?, &text[1..])),
    }
}

fn utf16_escape(text: &str) -> Option<(char, &str)> {
    let (first, rest) = hex(text, 4)?;
    if let Some(single) = char::from_u32(first.into()) {
        return Some((single, rest));
    }
    let (second, rest) = hex(rest[backslashes(rest)..].strip_prefix('u')?, 4)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
}

fn entity(text: &str) -> Option<(char, &str)> {
    let end = text.bytes().take(MAX_ESCAPE_BYTES).position(|byte| byte == b';')?;
    let (name, rest) = (&text[..end], &text[end + 1..]);
    let character = match name.strip_prefix('#') {
        Some(number) => char::from_u32(match number.strip_prefix(['x', 'X']) {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?,
            None => number.parse().ok()?,
        })?,
        None => ENTITIES.iter().find(|(known, _)| *known == name)?.1,
    };
    Some((character, rest))
}

fn percent_escape(mut text: &str) -> Option<(char, &str)> {
    let mut bytes = [0; 4];
    for length in 1..=bytes.len() {
        let (byte, rest) = hex(text, 2)?;
        bytes[length - 1] = u8::try_from(byte).ok()?;
        if let Ok(decoded) = str::from_utf8(&bytes[..length]) {
            return Some((decoded.chars().next()?, rest));
        }
        text = rest.strip_prefix('%')?;
    }
    None
}

fn hex(text: &str, digits: usize) -> Option<(u16, &str)> {
    let (number, rest) = text.split_at_checked(digits).filter(|_| !text.starts_with('+'))?;
    Some((u16::from_str_radix(number, 16).ok()?, rest))
}
