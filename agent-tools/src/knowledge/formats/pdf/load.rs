//! Parses a PDF's objects within a budget.

use std::cell::Cell;

use lopdf::{Document, LoadOptions, Object, ObjectId, Stream};

use super::{Budget, MAX_STREAM_BYTES, broken};

thread_local! {
    /// `lopdf` limits each stream but not their sum, and its filter is a plain function.
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

/// A parsed object takes far more memory than its text.
const OBJECT_STREAM_COST: usize = 4;

/// The document, and what is left of the budget.
pub(super) fn load(bytes: &[u8], mut budget: Budget) -> Result<(Document, Budget), String> {
    let mut attempt = |force_reconstruct| {
        BUDGET.set(Some(budget));
        let options = LoadOptions {
            filter: Some(admit),
            max_decompressed_size: Some(MAX_STREAM_BYTES),
            force_reconstruct,
            ..LoadOptions::default()
        };
        let loaded = Document::load_mem_with_options(bytes, options);
        budget = BUDGET.take().unwrap_or(budget);
        budget.spend(0)?;
        match loaded {
            Ok(document) if document.is_encrypted() => Err(HAS_PASSWORD.to_owned()),
            Err(lopdf::Error::InvalidPassword) => Err(HAS_PASSWORD.to_owned()),
            loaded => loaded.map_err(broken),
        }
    };
    let mut document = attempt(false)?;
    // Viewers open a file whose table of objects is wrong, so such files are about.
    if document.page_iter().next().is_none() {
        document = attempt(true)?;
    }
    if document.page_iter().next().is_none() {
        return Err(broken("it has no pages"));
    }
    Ok((document, budget))
}

const HAS_PASSWORD: &str = "has a password: save a copy without one";

/// Sees each object as it is parsed, and a stream of objects before it is unpacked.
fn admit(id: ObjectId, object: &mut Object) -> Option<(ObjectId, Object)> {
    let mut budget = BUDGET.get();
    if budget.is_some_and(|budget| budget.left() == 0) {
        return None;
    }
    let cost = match object {
        Object::Stream(stream) if stream.dict.has_type(b"ObjStm") => object_stream_cost(stream),
        Object::Stream(stream) => stream.content.len(),
        _ => 0,
    };
    // There is none on the other threads that `lopdf` uses if a host turns its `rayon` on.
    let is_within = budget.as_mut().is_none_or(|budget| budget.spend(cost).is_ok());
    BUDGET.set(budget);
    (is_within && cost < usize::MAX).then(|| (id, object.clone()))
}

fn object_stream_cost(stream: &Stream) -> usize {
    let content = match stream.get_plain_content_with_limit(MAX_STREAM_BYTES) {
        Ok(content) => content,
        Err(_) => return MAX_STREAM_BYTES,
    };
    // It opens with pairs of an id and an offset. Were offsets shared, one long object would be
    // parsed for each id.
    let first = stream.dict.get(b"First").and_then(Object::as_i64).unwrap_or(0);
    let index = String::from_utf8_lossy(content.get(..first as usize).unwrap_or_default());
    let numbers = index
        .lines()
        .flat_map(|line| line.split('%').next().unwrap_or_default().split_whitespace());
    let mut offsets =
        Vec::from_iter(numbers.skip(1).step_by(2).filter_map(|offset| offset.parse::<u32>().ok()));
    offsets.sort_unstable();
    if offsets.windows(2).any(|pair| pair[0] == pair[1]) {
        return usize::MAX;
    }
    content.len() * OBJECT_STREAM_COST
}
