//! Reads any settings type from a [`Node`], with errors that know their place and repeat no value.

use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Expected, Unexpected, Visitor};

use super::node::{Kind, Node};
use crate::suggest;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct ReadError {
    /// The position of each child on the way to the node, innermost first.
    pub(super) path: Vec<usize>,
    pub(super) message: String,
    pub(super) kind: ErrorKind,
}

#[derive(Debug)]
pub(super) enum ErrorKind {
    Value,
    MissingKey(&'static str),
    Misspelling { written: String, meant: &'static str },
}

impl ReadError {
    fn under(mut self, position: usize) -> Self {
        self.path.push(position);
        self
    }
}

// A misplaced value may be a secret, so none of these quotes it, as serde's own wording does.
impl de::Error for ReadError {
    fn custom<T: Display>(message: T) -> Self {
        Self { path: Vec::new(), message: message.to_string(), kind: ErrorKind::Value }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = in_plain_words(expected.to_string());
        Self::custom(match found {
            Unexpected::Unit => format!("is empty: write {expected}, or remove it"),
            Unexpected::Map if expected == "text" => {
                "must be text: put it in quotes if it holds a colon or braces".into()
            }
            _ => format!("must be {expected}"),
        })
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        match found {
            Unexpected::Unsigned(_) => Self::custom("is too large: write a smaller number"),
            _ => Self::invalid_type(found, expected),
        }
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        // Serde lists aliases too, and one spelling of each value is enough.
        let spellings = expected.chunk_by(|one, other| one.eq_ignore_ascii_case(other));
        let usual = spellings.filter_map(|same| {
            same.iter()
                .min_by_key(|name| name.to_uppercase() != **name && name.to_lowercase() != **name)
        });
        Self::custom(format!(
            "is not a known value: {}",
            suggest::remedy(variant, usual.copied(), "")
        ))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let keys = || expected.iter().copied();
        let misspelling = |meant| ErrorKind::Misspelling { written: field.to_owned(), meant };
        if let Some((_, ours)) =
            crate::files::our_keys(field).find(|(_, ours)| expected.contains(ours))
        {
            let message = format!("`{field}` is not a key here: write `{ours}`");
            return Self { kind: misspelling(ours), ..Self::custom(message) };
        }
        Self {
            kind: suggest::closest(field, keys()).map_or(ErrorKind::Value, misspelling),
            ..Self::custom(format!(
                "`{field}` is not a key here: {}",
                suggest::remedy(field, keys(), "remove it")
            ))
        }
    }

    fn missing_field(field: &'static str) -> Self {
        Self {
            kind: ErrorKind::MissingKey(field),
            ..Self::custom(format!("`{field}` is missing: add it"))
        }
    }
}

fn in_plain_words(expected: String) -> String {
    match expected.as_str() {
        "a string" | "path string" => "text",
        "a boolean" => "true or false",
        "a sequence" => "a list, such as [a, b]",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, 0 or more, in digits only",
        "f32" | "f64" => "a number, such as 0.5",
        block if block == "a map" || block.starts_with("struct ") => "keys with values",
        _ => return expected,
    }
    .to_owned()
}

/// The number that bare text stands for. `007`, `+15550100` and integers past 64 bits are text.
fn number(text: &str) -> Option<serde_json::Number> {
    let number: serde_json::Number = text.parse().ok()?;
    (number.is_u64() || number.is_i64() || text.contains(['.', 'e', 'E'])).then_some(number)
}

fn visit_number<'de, V: Visitor<'de>>(
    number: &serde_json::Number,
    visitor: V,
) -> Result<V::Value, ReadError> {
    match (number.as_u64(), number.as_i64(), number.as_f64()) {
        (Some(whole), ..) => visitor.visit_u64(whole),
        (_, Some(negative), _) => visitor.visit_i64(negative),
        (.., Some(fraction)) => visitor.visit_f64(fraction),
        _ => Err(de::Error::custom("is too large: write a smaller number")),
    }
}

macro_rules! forward {
    ($($method:ident)* => $target:ident) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
            self.$target(visitor)
        })*
    };
}

impl<'de> Deserializer<'de> for &Node {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.kind {
            Kind::Bare(_) if self.is_null() => visitor.visit_unit(),
            Kind::Bare(text) => match (text.as_str(), number(text)) {
                ("true" | "True" | "TRUE", _) => visitor.visit_bool(true),
                ("false" | "False" | "FALSE", _) => visitor.visit_bool(false),
                (_, Some(number)) => visit_number(&number, visitor),
                _ => visitor.visit_str(text),
            },
            Kind::Text(text) => visitor.visit_str(text),
            Kind::List(_) => visitor.visit_seq(children(self, |_| true)),
            Kind::Map(_) => visitor.visit_map(children(self, |_| true)),
            Kind::Reported => visitor.visit_unit(),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.text() {
            Some(text) if !self.is_null() => visitor.visit_str(text),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.text().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.text().and_then(number) {
            Some(number) => visit_number(&number, visitor),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.text().and_then(|text| text.parse::<f64>().ok()) {
            Some(number) if number.is_finite() => visitor.visit_f64(number),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    // A key with nothing under it, as when its lines are commented out, is an empty list or map.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.is_null() {
            visitor.visit_seq(children(self, |_| true))
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.kind {
            // Serde would fill a struct's fields from a list, in order.
            Kind::List(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            _ if self.is_null() => visitor.visit_map(children(self, |_| true)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        match (self.text(), self.entries()) {
            (Some(text), _) => {
                let in_any_case =
                    variants.iter().find(|variant| variant.eq_ignore_ascii_case(text));
                visitor.visit_enum(StrDeserializer::new(in_any_case.unwrap_or(&text)))
            }
            (_, [(_, value)]) if !value.is_reported() => {
                visitor.visit_enum(MapAccessDeserializer::new(children(self, |_| true)))
            }
            (_, [(_, _)]) => Err(de::Error::missing_field("")),
            _ => Err(de::Error::custom(format!(
                "must be exactly one of `{}`",
                variants.join("`, `")
            ))),
        }
    }

    forward!(deserialize_string deserialize_char deserialize_identifier => deserialize_str);
    forward!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 => deserialize_u64);
    forward!(deserialize_f32 => deserialize_f64);
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct ignored_any);
}

/// Reads a struct from only those keys of a map that are its fields, so that several structs can share the map.
pub(super) struct OwnFields<'a> {
    pub(super) map: &'a Node,
    /// Set to the names of the struct's fields.
    pub(super) fields: &'a mut &'static [&'static str],
}

impl<'de> Deserializer<'de> for OwnFields<'_> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.map.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        *self.fields = fields;
        visitor.visit_map(children(self.map, |key| fields.contains(&key)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

type Child<'a> = (usize, (Option<&'a str>, &'a Node));

/// A list's items or a map's entries, adding its position to a child's error.
struct Children<'a, I> {
    rest: I,
    value: Option<(usize, &'a Node)>,
}

fn children<'a>(
    node: &'a Node,
    wanted: impl Fn(&str) -> bool,
) -> Children<'a, impl Iterator<Item = Child<'a>>> {
    let is_read =
        move |(_, (key, child)): &Child<'_>| !child.is_reported() && key.is_none_or(&wanted);
    Children { rest: node.children().enumerate().filter(is_read), value: None }
}

impl<'de, 'a, I: Iterator<Item = Child<'a>>> de::SeqAccess<'de> for Children<'a, I> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ReadError> {
        let read = |(position, (_, item)): Child<'_>| {
            seed.deserialize(item).map_err(|error| error.under(position))
        };
        self.rest.next().map(read).transpose()
    }
}

impl<'de, 'a, I: Iterator<Item = Child<'a>>> de::MapAccess<'de> for Children<'a, I> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ReadError> {
        let Some((position, (key, value))) = self.rest.next() else {
            return Ok(None);
        };
        self.value = Some((position, value));
        let key = StrDeserializer::<ReadError>::new(key.unwrap_or_default());
        seed.deserialize(key).map(Some).map_err(|error| error.under(position))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ReadError> {
        let (position, value) = self
            .value
            .take()
            .ok_or_else(|| <ReadError as de::Error>::custom("a value without a key"))?;
        seed.deserialize(value).map_err(|error| error.under(position))
    }
}
