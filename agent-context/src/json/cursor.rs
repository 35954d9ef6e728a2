//! Walks through JSON text, and checks it on the way.
//!
//! serde_json gives either a value's raw text or its fields, so it would scan every message twice. It also
//! stops at each escape, and a tool's JSON result has one every few bytes.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::strings::{self, End, Ends};

/// Values that are nested deeper are left to serde_json, which skips them without recursion.
const MAX_DEPTH: usize = 32;

/// The text is not JSON, or not of the kind that was asked for. serde_json can say why.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Invalid;

pub(crate) struct Cursor<'a> {
    text: &'a str,
    at: usize,
    ends: Ends,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0, ends: Ends::default() }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Consumes `byte` if it comes next.
    #[inline(always)]
    pub(crate) fn eat(&mut self, byte: u8) -> bool {
        if self.text.as_bytes().get(self.at) == Some(&byte) || self.peek() == Some(byte) {
            self.at += 1;
            return true;
        }
        false
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), Invalid> {
        self.eat(byte).then_some(()).ok_or(Invalid)
    }

    pub(crate) fn end(&mut self) -> Result<(), Invalid> {
        self.peek().map_or(Ok(()), |_| Err(Invalid))
    }

    /// Calls `read`, and returns the text of the value that it consumed.
    #[inline(always)]
    pub(crate) fn spanning(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Invalid>,
    ) -> Result<&'a str, Invalid> {
        self.peek();
        let start = self.at;
        read(self)?;
        Ok(&self.text[start..self.at])
    }

    /// Reads an object. `field` is given each key, and must consume its value.
    #[inline(always)]
    pub(crate) fn object(
        &mut self,
        mut field: impl FnMut(Cow<'a, str>, &mut Self) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        self.list(b'{', b'}', |cursor| {
            let key = cursor.string()?;
            cursor.expect(b':')?;
            field(key, cursor)
        })
    }

    /// Reads an array. `item` must consume each value.
    #[inline]
    pub(crate) fn array(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        self.list(b'[', b']', item)
    }

    #[inline(always)]
    fn list(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.expect(close);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn string(&mut self) -> Result<Cow<'a, str>, Invalid> {
        self.peek();
        let (start, end) = (self.at, self.pass_string()?);
        match end.has_escapes {
            true => strings::unescape(&self.text[start..self.at]).map(Cow::Owned),
            false => Ok(Cow::Borrowed(&self.text[start + 1..end.at])),
        }
    }

    /// Consumes any value, and returns its text.
    #[inline(always)]
    pub(crate) fn skip(&mut self) -> Result<&'a str, Invalid> {
        self.spanning(Self::pass)
    }

    /// Consumes any value.
    #[inline(always)]
    pub(crate) fn pass(&mut self) -> Result<(), Invalid> {
        self.pass_at(0)
    }

    #[inline(always)]
    fn pass_at(&mut self, depth: usize) -> Result<(), Invalid> {
        match self.peek() {
            Some(b'"') => self.pass_string().map(drop),
            _ => self.pass_other(depth),
        }
    }

    fn pass_other(&mut self, depth: usize) -> Result<(), Invalid> {
        match self.peek() {
            Some(b'{') if depth < MAX_DEPTH => self.list(b'{', b'}', |cursor| {
                cursor.pass_string()?;
                cursor.expect(b':')?;
                cursor.pass_at(depth + 1)
            }),
            Some(b'[') if depth < MAX_DEPTH => self.array(|cursor| cursor.pass_at(depth + 1)),
            Some(b'n') if self.text.as_bytes()[self.at..].starts_with(b"null") => {
                self.at += 4;
                Ok(())
            }
            first => {
                let mut values = serde_json::Deserializer::from_str(&self.text[self.at..])
                    .into_iter::<IgnoredAny>();
                values.next().and_then(Result::ok).ok_or(Invalid)?;
                self.at += values.byte_offset();
                if matches!(first, Some(b'{' | b'[')) {
                    self.ends.restart(self.at);
                }
                Ok(())
            }
        }
    }

    /// Consumes the string that comes next.
    #[inline(always)]
    fn pass_string(&mut self) -> Result<End, Invalid> {
        self.expect(b'"')?;
        let end = self.ends.next(self.text)?;
        self.at = end.at + 1;
        Ok(end)
    }
}

/// An object's fields, each as its JSON text.
pub(super) struct Fields<'a>(pub(super) Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Fields<'a> {
    pub(super) fn read(cursor: &mut Cursor<'a>) -> Result<Self, Invalid> {
        let mut fields = Vec::with_capacity(8);
        cursor.object(|key, cursor| cursor.skip().map(|value| fields.push((key, value))))?;
        Ok(Self(fields))
    }

    /// Reads an object, and returns its text too.
    #[inline]
    pub(super) fn read_with_text(cursor: &mut Cursor<'a>) -> Result<(&'a str, Self), Invalid> {
        let mut fields = Self(Vec::new());
        let text = cursor.spanning(|cursor| Self::read(cursor).map(|read| fields = read))?;
        Ok((text, fields))
    }

    pub(super) fn of(json: &'a str) -> Result<Self, Invalid> {
        Self::read(&mut Cursor::new(json))
    }

    /// The field's JSON, unless it is missing or `null`. If a key is repeated, the last counts, as in most
    /// parsers.
    pub(super) fn get(&self, key: &str) -> Option<&'a str> {
        let field = self.0.iter().rfind(|(name, _)| name == key);
        field.map(|(_, json)| *json).filter(|json| *json != "null")
    }

    pub(super) fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        strings::text(self.get(key)?).ok()
    }

    /// Whether its `type` is `kind`.
    pub(super) fn is(&self, kind: &str) -> bool {
        self.text("type").as_deref() == Some(kind)
    }

    /// The objects in the list under `content`, each with its text.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let mut blocks = Vec::new();
        // Content that is not a list has no blocks.
        let _ = Cursor::new(self.get("content").unwrap_or_default()).array(|cursor| {
            match cursor.peek() {
                Some(b'{') => Self::read_with_text(cursor).map(|block| blocks.push(block)),
                _ => cursor.pass(),
            }
        });
        blocks.into_iter()
    }
}
