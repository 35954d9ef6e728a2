//! Reads a PDF's objects within a budget, in one pass from its start to its end.
//!
//! The file's table of objects is not used. It can name the same bytes any number of times, and is
//! often wrong. An edit is appended to a file, so the last object with an id is the one that counts.

use std::collections::HashMap;

use lopdf::encryption::decrypt_object;
use lopdf::{Dictionary, Document, EncryptionState, Object, ObjectId, Stream};
use memchr::memmem;

use super::syntax::{OBJECT_COST, PARSE_COST, Parser, is_space, number};
use super::unpack::unpack;
use super::{Budget, MAX_STREAM_BYTES, broken, fields};

struct Loader {
    document: Document,
    budget: Budget,
    /// Where in the file each object is, or the stream that holds it.
    positions: HashMap<ObjectId, usize>,
}

/// The document, and what is left of the budget.
pub(super) fn load(bytes: &[u8], budget: Budget) -> Result<(Document, Budget), String> {
    memmem::find(bytes, b"%PDF-").ok_or_else(|| broken("it does not begin as one"))?;
    let mut loader = Loader { document: Document::new(), budget, positions: HashMap::new() };
    loader.scan(bytes)?;
    loader.decrypt().map_err(|error| match error {
        lopdf::Error::Decryption(_) | lopdf::Error::InvalidPassword => HAS_PASSWORD.to_owned(),
        other => broken(other),
    })?;
    loader.open_object_streams()?;

    let Loader { mut document, budget, positions } = loader;
    if document.catalog().is_err() {
        let is_catalog =
            |id: &&ObjectId| document.get_dictionary(**id).is_ok_and(|it| it.has_type(b"Catalog"));
        let last = document.objects.keys().filter(is_catalog).max_by_key(|id| positions.get(id));
        document.trailer.set("Root", last.map_or(Object::Null, |id| Object::Reference(*id)));
    }
    if document.page_iter().next().is_none() {
        return Err(broken("it has no pages"));
    }
    Ok((document, budget))
}

const HAS_PASSWORD: &str = "has a password: save a copy without one";

impl Loader {
    fn scan(&mut self, bytes: &[u8]) -> Result<(), String> {
        let (lengths, mut rest) = (lengths(bytes), bytes);
        loop {
            let (before, after) = rest.split_at(memmem::find(rest, b"obj").unwrap_or(rest.len()));
            if let Some(at) = memmem::rfind(before, b"trailer")
                && let Some(Object::Dictionary(trailer)) = self.parse(&mut &before[at + 7..])?
            {
                self.note_trailer(&trailer);
            }
            let Some(after) = after.strip_prefix(b"obj") else { return Ok(()) };
            rest = after;
            let Some(id) = id(&mut last_words(before)) else { continue };
            let object = self.parse(&mut rest)?;
            let mut parser = Parser { rest, allowance: 0 };
            let is_stream = parser.skip(b"stream");
            let is_whole = is_stream || parser.skip(b"endobj");
            rest = parser.rest;
            // A string that is not closed has swallowed other objects, which are read after all.
            let read = &after[..after.len() - rest.len()];
            if !is_whole && let Some(end) = memmem::find(read, b"endobj") {
                self.budget.spend(read.len() - end)?;
                rest = &after[end..];
                continue;
            }
            let Some(mut object) = object else { continue };
            if let (true, Object::Dictionary(entries)) = (is_stream, &mut object) {
                let (entries, content) = (std::mem::take(entries), &mut rest);
                let content = stream_content(content, &entries, &lengths);
                if entries.has_type(b"XRef") {
                    self.note_trailer(&entries);
                }
                let is_picture =
                    entries.get(b"Subtype").and_then(Object::as_name).ok() == Some(b"Image");
                let content = if is_picture { &[] } else { content };
                self.budget.spend(content.len())?;
                object = Object::Stream(Stream::new(entries, content.to_vec()));
            }
            self.keep(id, object, bytes.len() - rest.len());
        }
    }

    /// Reads one object, unless it is malformed or has no bearing on the text of pages.
    fn parse(&mut self, rest: &mut &[u8]) -> Result<Option<Object>, String> {
        let allowance = self.budget.left() / OBJECT_COST + 1;
        let mut parser = Parser { rest, allowance };
        let object = parser.object();
        let bytes = std::mem::replace(rest, parser.rest).len() - parser.rest.len();
        let objects = allowance - parser.allowance;
        if let Some(field) = object.as_ref().and_then(field) {
            let cost = bytes + objects * PARSE_COST + count(&field) * OBJECT_COST;
            return self.budget.spend(cost).map(|()| Some(field));
        }
        if object.as_ref().is_none_or(is_unused) && parser.allowance > 0 {
            return self.budget.spend(objects * PARSE_COST).map(|()| None);
        }
        self.budget.spend(bytes + objects * OBJECT_COST).map(|()| object)
    }

    fn keep(&mut self, id: ObjectId, object: Object, position: usize) {
        let newest = self.positions.entry(id).or_default();
        if *newest <= position {
            *newest = position;
            self.document.objects.insert(id, object);
        }
    }

    fn note_trailer(&mut self, trailer: &Dictionary) {
        for key in ["Root", "Encrypt", "ID"] {
            if let Ok(value) = trailer.get(key.as_bytes()) {
                self.document.trailer.set(key, value.clone());
            }
        }
    }

    /// A file that only restricts editing is encrypted with the empty password.
    fn decrypt(&mut self) -> lopdf::Result<()> {
        let document = &mut self.document;
        match document.trailer.get(b"Encrypt") {
            Ok(Object::Reference(_)) => {}
            Ok(direct) => {
                // No object has the number 0.
                document.objects.insert((0, 0), direct.clone());
                document.trailer.set("Encrypt", Object::Reference((0, 0)));
            }
            Err(_) => return Ok(()),
        }
        document.authenticate_raw_password("")?;
        let state = EncryptionState::decode(document, "")?;
        for (id, object) in &mut document.objects {
            // One that fails shows as a damaged page, if a page needs it.
            if !object.as_stream().is_ok_and(|stream| stream.content.is_empty()) {
                drop(decrypt_object(&state, *id, object));
            }
        }
        Ok(())
    }

    fn open_object_streams(&mut self) -> Result<(), String> {
        let holds_objects = |_: &ObjectId, object: &mut Object| {
            object.as_stream().is_ok_and(|stream| stream.dict.has_type(b"ObjStm"))
        };
        let streams = self.document.objects.extract_if(.., holds_objects);
        let streams =
            Vec::from_iter(streams.map(|(id, stream)| (self.positions.get(&id).copied(), stream)));
        for (position, stream) in streams {
            let (Some(position), Object::Stream(stream)) = (position, stream) else { continue };
            let content = unpack(&stream, MAX_STREAM_BYTES, &mut self.budget)?.unwrap_or_default();
            let first = stream.dict.get(b"First").and_then(Object::as_i64).unwrap_or(0);
            let (index, objects) = content.split_at_checked(first as usize).unwrap_or_default();
            // It opens with pairs of an id and an offset. Each object ends where the next begins.
            let mut index = Parser { rest: index, allowance: usize::MAX };
            let mut number = || {
                index.allowance = 1;
                u32::try_from(index.object()?.as_i64().ok()?).ok()
            };
            let mut members =
                Vec::from_iter(std::iter::from_fn(|| Some((number()?, number()? as usize))));
            members.sort_by_key(|(_, offset)| *offset);
            let ends = members.iter().skip(1).map(|(_, offset)| *offset).chain([objects.len()]);
            for (&(id, start), end) in members.iter().zip(ends) {
                if let Some(object) =
                    self.parse(&mut objects.get(start..end).unwrap_or_default())?
                {
                    self.keep((id, 0), object, position);
                }
            }
        }
        Ok(())
    }
}

/// The field of a form without its looks, which are most of it.
fn field(object: &Object) -> Option<Object> {
    let entries = object.as_dict().ok()?;
    entries.get(b"Subtype").and_then(Object::as_name).ok().filter(|kind| kind == b"Widget")?;
    let kept = fields::KEYS
        .iter()
        .filter_map(|key| Some((*key, entries.get(key.as_bytes()).ok()?.clone())));
    Some(Dictionary::from_iter(kept).into())
}

/// An object and those within it, which the parser nests only so deep.
fn count(object: &Object) -> usize {
    1 + match object {
        Object::Array(items) => items.iter().map(count).sum(),
        Object::Dictionary(entries) => entries.iter().map(|(_, value)| count(value)).sum(),
        _ => 0,
    }
}

/// Links, their targets and the tags for screen readers, which make up most of a long manual.
fn is_unused(object: &Object) -> bool {
    object.as_dict().is_ok_and(|entries| {
        let is_annotation = matches!(entries.get(b"Rect"), Ok(Object::Array(_)));
        let is_tag_or_action = matches!(entries.get(b"S"), Ok(Object::Name(_)));
        let is_target = matches!(entries.get(b"D"), Ok(Object::Array(_)));
        (is_annotation || is_tag_or_action || is_target) && !entries.has(b"Length")
    })
}

/// The words just before a keyword, the last first.
fn last_words(before: &[u8]) -> impl Iterator<Item = &[u8]> {
    let near = &before[before.len().saturating_sub(64)..];
    near.rsplit(|byte| is_space(*byte)).filter(|word| !word.is_empty())
}

fn id<'a>(words: &mut impl Iterator<Item = &'a [u8]>) -> Option<ObjectId> {
    let generation = number(words.next()?)?;
    let digits = words.next()?.rsplit(|byte| !byte.is_ascii_digit()).next()?;
    Some((number(digits)?, generation))
}

/// The objects that are one number. A stream's length may be such an object, later in the file.
fn lengths(bytes: &[u8]) -> HashMap<ObjectId, i64> {
    let length = |end| {
        let mut words = last_words(&bytes[..end]);
        let length = number(words.next()?)?;
        words.next().filter(|word| word == b"obj")?;
        Some((id(&mut words)?, length))
    };
    memmem::find_iter(bytes, b"endobj").filter_map(length).collect()
}

/// Takes the bytes after the keyword `stream`. Where the length is wrong, they end at `endstream`.
fn stream_content<'a>(
    rest: &mut &'a [u8],
    entries: &Dictionary,
    lengths: &HashMap<ObjectId, i64>,
) -> &'a [u8] {
    for line_end in [b" ", b"\r", b"\n"] {
        *rest = rest.strip_prefix(line_end).unwrap_or(rest);
    }
    let length = match entries.get(b"Length") {
        Ok(Object::Reference(id)) => lengths.get(id).copied(),
        other => other.and_then(Object::as_i64).ok(),
    };
    let is_right = |length: &usize| {
        let after = rest.get(*length..).unwrap_or_default();
        after[..after.len().min(16)].trim_ascii_start().starts_with(b"endstream")
    };
    let length = length.map(|length| length as usize).filter(is_right);
    let length = length.or_else(|| memmem::find(rest, b"endstream")).unwrap_or(rest.len());
    rest.split_off(..length).unwrap_or_default()
}
