//! Reads memories from JSON Lines.

use std::collections::BTreeSet;

use agent_core::{Faults, ThreadKey};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde_json::{Map, Value};

use super::write::{Draft, Drafter};
use super::{Added, Memories};
use crate::{Error, NewMemory, Scope, blocking};

const MIN_LINES_PER_COMMIT: usize = 1_000;
/// Few enough that no commit keeps other writers waiting for long.
const MAX_LINES_PER_COMMIT: usize = 10_000;
/// A wrong file has a fault on every line, and the first few say it all.
const MAX_FAULTY_LINES: usize = 20;
const SHAPE: &str = r#"each line must be one JSON object, such as {"text": "Ana prefers tea"}"#;

impl Memories {
    /// Stores JSON Lines of `text` and optional `id`, `thread`, `speaker` and `at`, as
    /// [`add`](Self::add) would. `progress` is told how many are done, and of how many.
    ///
    /// A faulty file stores nothing, and each fault names its line. An import that was stopped can
    /// be repeated, and adds only what is missing.
    pub async fn import(
        &self,
        key: &ThreadKey,
        scope: Scope,
        json_lines: impl Into<Vec<u8>>,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Added, Error> {
        let (key, bytes) = (key.clone(), json_lines.into());
        let (drafts, ignored_keys) =
            blocking(move || parse(&bytes, Drafter::new(&key, scope.into()))).await??;
        let mut added = Added { ignored_keys, ..Added::default() };
        // Ids are scattered, so each commit rewrites much of their index: a long file takes longer
        // steps, unless embedding makes each one slow.
        let lines = match self.embedder {
            Some(_) => MIN_LINES_PER_COMMIT,
            None => (drafts.len() / 10).clamp(MIN_LINES_PER_COMMIT, MAX_LINES_PER_COMMIT),
        };
        for batch in drafts.chunks(lines) {
            self.write(batch, None, &mut added).await?;
            progress(added.ids.len(), drafts.len());
        }
        Ok(added)
    }
}

/// The file's memories, and the keys that were not read.
fn parse(bytes: &[u8], mut drafter: Drafter<'_>) -> Result<(Vec<Draft>, Vec<String>), Faults> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        Faults::one(format!("line {line}"), "is not UTF-8; save the file with that encoding")
    })?;
    if text.trim_start_matches('\u{feff}').trim_start().starts_with('[') {
        return Err(Faults::one(
            "line 1",
            format!("starts a JSON array, but {SHAPE}; `jq -c '.[]'` converts it"),
        ));
    }
    let (mut drafts, mut ignored_keys) = (Vec::new(), BTreeSet::new());
    let (mut faults, mut faulty_lines) = (Faults::default(), 0);
    // Files that were joined have a byte-order mark where each began.
    let lines = text
        .lines()
        .flat_map(|line| line.split('\r'))
        .map(|line| line.trim_start_matches('\u{feff}').trim());
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.is_empty()) {
        if faulty_lines == MAX_FAULTY_LINES {
            faults.add(format!("line {number}"), "this line and those after it were not checked");
            break;
        }
        match memory(line, &mut ignored_keys).and_then(|memory| drafter.draft(memory)) {
            Ok(draft) => drafts.push(draft),
            Err(wrong) => {
                faulty_lines += 1;
                wrong.iter().for_each(|fault| faults.add(format!("line {number}"), fault));
            }
        }
    }
    faults.finish()?;
    Ok((drafts, ignored_keys.into_iter().collect()))
}

fn memory(line: &str, ignored_keys: &mut BTreeSet<String>) -> Result<NewMemory, Faults> {
    let mut object: Map<String, Value> =
        serde_json::from_str(line).map_err(|error| match error.classify() {
            serde_json::error::Category::Data => Faults::one("", SHAPE),
            _ => Faults::one(
                "",
                format!("the JSON breaks off or goes wrong at column {}; {SHAPE}", error.column()),
            ),
        })?;
    let mut faults = Faults::default();
    if object.get("text").is_none_or(Value::is_null) {
        faults.add("text", format!("is missing; {SHAPE}"));
    }
    let [text, id, thread, speaker, at] =
        ["text", "id", "thread", "speaker", "at"].map(|key| match object.remove(key)? {
            Value::Null => None,
            Value::String(text) => Some(text).filter(|text| !text.is_empty()),
            Value::Number(number) => Some(number.to_string()),
            _ => faults.check(key, Err("must be a string")),
        });
    let at = at.as_deref().map(str::trim);
    let offset = at.and_then(|at| Pieces::parse(at).ok()?.to_numeric_offset());
    let utc_offset = offset.map_or(0, Offset::seconds);
    let at = at.and_then(|at| faults.check("at", time(at)));
    faults.finish()?;
    ignored_keys.extend(object.into_iter().map(|(key, _)| key));
    Ok(NewMemory { text: text.unwrap_or_default(), id, thread, speaker, at, utc_offset })
}

/// RFC 3339; a date, or a date and time, in UTC; or Unix seconds.
fn time(text: &str) -> Result<Timestamp, String> {
    // From 1973 to 5138: a smaller number may be a year or a date, and a larger one milliseconds.
    let seconds = text.parse().ok().filter(|seconds| (1e8..1e11).contains(seconds));
    let parsed = match seconds {
        Some::<f64>(seconds) => Timestamp::from_microsecond((seconds * 1e6).round() as i64),
        None => text.parse().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?)),
    };
    let shown = &text[..text.floor_char_boundary(60)];
    parsed.map_err(|_| format!("{shown:?} is not a time; write it as 2027-01-31T14:30:00Z, as 2027-01-31, or in Unix seconds"))
}
