//! Reads PDF's objects and keywords. It never goes back and counts what it makes, so its time and
//! memory have a bound whatever the input. The parser of `lopdf` has neither.

use lopdf::{Dictionary, Object, StringFormat};

/// What an object takes in memory, with its key or the spare room of its array.
pub(super) const OBJECT_COST: usize = 2 * size_of::<Object>();
/// What making an object costs of the budget, if it is not kept.
pub(super) const PARSE_COST: usize = 4;
/// What following a reference costs, which may lead to more of them.
pub(super) const REFERENCE_COST: usize = 32;
const MAX_NESTING: usize = 32;

pub(super) enum Token<'a> {
    Object(Object),
    Keyword(&'a [u8]),
}

/// An object breaks off, or is nested too deep, or there are too many.
pub(super) struct Malformed;

pub(super) struct Parser<'a> {
    pub(super) rest: &'a [u8],
    /// How many more objects it may make, nested ones included.
    pub(super) allowance: usize,
}

pub(super) fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0
}

fn ends_word(byte: u8) -> bool {
    is_space(byte) || b"()<>[]{}/%".contains(&byte)
}

pub(super) fn number<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

impl<'a> Parser<'a> {
    /// `None` at the end.
    pub(super) fn token(&mut self) -> Result<Option<Token<'a>>, Malformed> {
        self.nested_token(0)
    }

    pub(super) fn object(&mut self) -> Option<Object> {
        match self.token() {
            Ok(Some(Token::Object(object))) => Some(object),
            _ => None,
        }
    }

    /// Passes over white space and comments, and over `keyword` if that comes next.
    pub(super) fn skip(&mut self, keyword: &[u8]) -> bool {
        self.take_until(|byte| !is_space(byte));
        while self.rest.starts_with(b"%") {
            self.take_until(|byte| matches!(byte, b'\r' | b'\n'));
            self.take_until(|byte| !is_space(byte));
        }
        self.rest.strip_prefix(keyword).map(|rest| self.rest = rest).is_some()
    }

    /// Passes over the data of an inline picture. It has no length, and ends where text begins again.
    pub(super) fn skip_picture(&mut self) {
        let is_end = |at: &usize| {
            let mut after = self.rest[at + 2..].iter().take(10).peekable();
            after.peek().is_none_or(|byte| is_space(**byte))
                && after.all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        };
        let end = memchr::memmem::find_iter(self.rest, "EI").find(is_end);
        self.rest = &self.rest[end.unwrap_or(self.rest.len())..];
    }

    fn nested_token(&mut self, depth: usize) -> Result<Option<Token<'a>>, Malformed> {
        if depth > MAX_NESTING {
            return Err(Malformed);
        }
        let object = if self.skip(b"<<") {
            let (mut items, mut entries) =
                (self.items(b">>", depth)?.into_iter(), Dictionary::new());
            while let Some(key) = items.next() {
                if let Object::Name(key) = key {
                    entries.set(key, items.next().unwrap_or(Object::Null));
                }
            }
            Object::Dictionary(entries)
        } else {
            let start = self.rest;
            match self.rest.split_off_first().copied() {
                None => return Ok(None),
                Some(b'[') => Object::Array(self.items(b"]", depth)?),
                Some(b'(') => Object::String(self.literal()?, StringFormat::Literal),
                Some(b'<') => Object::String(self.hexadecimal()?, StringFormat::Hexadecimal),
                Some(b'/') => Object::Name(name(self.take_until(ends_word))),
                Some(first) => {
                    let more = if ends_word(first) { 0 } else { self.take_until(ends_word).len() };
                    let Some(object) = word(&start[..=more]) else {
                        return Ok(Some(Token::Keyword(&start[..=more])));
                    };
                    object
                }
            }
        };
        self.allowance = self.allowance.checked_sub(1).ok_or(Malformed)?;
        Ok(Some(Token::Object(object)))
    }

    fn items(&mut self, end: &[u8], depth: usize) -> Result<Vec<Object>, Malformed> {
        let mut items = Vec::new();
        while !self.skip(end) {
            match self.nested_token(depth + 1)?.ok_or(Malformed)? {
                Token::Object(object) => items.push(object),
                Token::Keyword(b"R") => {
                    let [.., Object::Integer(id), Object::Integer(generation)] = items[..] else {
                        return Err(Malformed);
                    };
                    items.truncate(items.len() - 2);
                    items.push(Object::Reference((id as u32, generation as u16)));
                    self.allowance += 1;
                }
                Token::Keyword(b"endobj") => return Err(Malformed),
                Token::Keyword(_) => {}
            }
        }
        items.shrink_to_fit();
        Ok(items)
    }

    fn literal(&mut self) -> Result<Vec<u8>, Malformed> {
        let (mut text, mut open) = (Vec::new(), 1);
        loop {
            let byte = *self.rest.split_off_first().ok_or(Malformed)?;
            match byte {
                b'\\' => text.extend(self.escaped()),
                b')' if open == 1 => return Ok(text),
                _ => {
                    open += i32::from(byte == b'(') - i32::from(byte == b')');
                    text.push(byte);
                }
            }
        }
    }

    /// What follows a backslash. A line break there stands for nothing.
    fn escaped(&mut self) -> Option<u8> {
        let digits =
            self.rest.iter().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if digits > 0 {
            let digits = self.rest.split_off(..digits)?.iter();
            return Some(digits.fold(0, |value, digit| value << 3 | (digit - b'0')));
        }
        let length = if self.rest.starts_with(b"\r\n") { 2 } else { 1 };
        match self.rest.split_off(..length)?[0] {
            b'\r' | b'\n' => None,
            b'n' => Some(b'\n'),
            b'r' => Some(b'\r'),
            b't' => Some(b'\t'),
            b'b' => Some(0x08),
            b'f' => Some(0x0c),
            other => Some(other),
        }
    }

    fn hexadecimal(&mut self) -> Result<Vec<u8>, Malformed> {
        let digits = self.take_until(|byte| byte == b'>').iter();
        let digits = Vec::from_iter(digits.copied().filter_map(hex_digit));
        self.rest.split_off_first().ok_or(Malformed)?;
        Ok(digits.chunks(2).map(|pair| pair[0] << 4 | pair.get(1).unwrap_or(&0)).collect())
    }

    fn take_until(&mut self, ends: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().position(|byte| ends(*byte)).unwrap_or(self.rest.len());
        self.rest.split_off(..length).unwrap_or_default()
    }
}

/// `None` for a keyword.
fn word(word: &[u8]) -> Option<Object> {
    match word {
        b"true" | b"false" => Some(Object::Boolean(word == b"true")),
        b"null" => Some(Object::Null),
        [b'0'..=b'9' | b'+' | b'-' | b'.', ..] => {
            number(word).map(Object::Integer).or_else(|| number(word).map(Object::Real))
        }
        _ => None,
    }
}

fn hex_digit(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}

fn name(mut written: &[u8]) -> Vec<u8> {
    let mut name = Vec::with_capacity(written.len());
    while let Some(&byte) = written.split_off_first() {
        let digit = |at: usize| hex_digit(*written.get(at).filter(|_| byte == b'#')?);
        match digit(0).zip(digit(1)) {
            Some((high, low)) => {
                name.push(high << 4 | low);
                written = &written[2..];
            }
            None => name.push(byte),
        }
    }
    name
}
