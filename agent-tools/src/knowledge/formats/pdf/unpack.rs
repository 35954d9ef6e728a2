//! Decompresses a stream, a filter at a time, so that the work of each is paid for.

use lopdf::{Dictionary, Object, Stream, dictionary};

use super::Budget;

/// What opening any stream, or applying any filter, costs of the budget.
pub(super) const STREAM_COST: usize = 1_024;
/// A predictor keeps rows of this many bits at most. Only pictures have long ones.
const MAX_ROW_BITS: i64 = 1 << 15;

/// `None` if the stream is damaged, or longer than `limit`. It fails when the budget is spent.
pub(super) fn unpack(
    stream: &Stream,
    limit: usize,
    budget: &mut Budget,
) -> Result<Option<Vec<u8>>, String> {
    budget.spend(STREAM_COST + stream.content.len())?;
    let mut content = stream.content.clone();
    let parameters = list(stream, b"DecodeParms");
    for (place, filter) in list(stream, b"Filter").iter().enumerate() {
        // Brotli is in no standard yet, and its decoder takes what memory the data asks for.
        let filter =
            filter.as_name().ok().filter(|name| name.len() < 20 && name != b"BrotliDecode");
        let (Some(filter), Some(parameters)) = (filter, checked(parameters.get(place))) else {
            return Ok(None);
        };
        let entries =
            dictionary! { "Filter" => Object::Name(filter.into()), "DecodeParms" => parameters };
        match Stream::new(entries, content).get_plain_content_with_limit(limit) {
            Ok(unpacked) => content = unpacked,
            Err(lopdf::Error::Unimplemented(_)) => return Ok(None),
            Err(_) => return budget.spend(limit).map(|()| None),
        }
        budget.spend(STREAM_COST + content.len())?;
    }
    Ok(Some(content).filter(|content| content.len() <= limit))
}

/// An entry that is an array, or its one item alone.
fn list<'a>(stream: &'a Stream, key: &[u8]) -> &'a [Object] {
    match stream.dict.get(key) {
        Ok(Object::Array(items)) => items,
        Ok(Object::Null) | Err(_) => &[],
        Ok(item) => std::slice::from_ref(item),
    }
}

/// A filter's parameters, unless they ask for too much.
fn checked(given: Option<&Object>) -> Option<Dictionary> {
    let get = |key: &str| given?.as_dict().ok()?.get(key.as_bytes()).ok()?.as_i64().ok();
    let row = ["Columns", "Colors", "BitsPerComponent"];
    let bits = row.iter().map(|key| get(key).unwrap_or(1).max(1)).fold(1, i64::saturating_mul);
    let keys = row.into_iter().chain(["Predictor", "EarlyChange"]);
    (bits <= MAX_ROW_BITS).then(|| keys.filter_map(|key| Some((key, get(key)?.into()))).collect())
}
