//! Tells a typo in an agent file from a key that is meant for another product.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::Value;

use super::{agent_schema, our_keys};
use crate::document::{Document, NO_BREAK_SPACE};
use crate::{Diagnostic, suggest};

/// Other products' keys that look like typos of ours, or that are too common to be worth a closer look.
const FOREIGN: [&str; 11] = [
    "agents",
    "argument-hint",
    "color",
    "disallowedTools",
    "max_tokens",
    "maxTurns",
    "mcp-servers",
    "mcpServers",
    "mode",
    "permissionMode",
    "user-invocable",
];

/// No product has this many, and finding what each may mean takes time.
const MAX_OTHER_KEYS: usize = 100;

static SCHEMA: LazyLock<Value> = LazyLock::new(agent_schema);

/// Reports each top-level key that this kind of agent has not taken.
pub(super) fn report(document: &Document, kind: &str, found: &mut Vec<Diagnostic>) {
    let mut unused = document.other_keys().peekable();
    if unused.peek().is_none() {
        return;
    }
    let blocks: Vec<(&str, BTreeSet<&str>)> = keys_of(&SCHEMA)
        .into_iter()
        .map(|block| (block, keys_of(&SCHEMA["properties"][block])))
        .collect();
    let ours = keys_of(&SCHEMA);
    for (key, line) in unused.by_ref().take(MAX_OTHER_KEYS) {
        let error = |message: String| Diagnostic::error(document.file(), line, message);
        let meant = suggest::closest(key, document.known_keys().iter().copied())
            .or_else(|| suggest::closest(key, ours.iter().copied()));
        let holders = || blocks.iter().filter(|(_, keys)| keys.contains(key));
        // With no such block in the file, a single word such as `version` may well be another product's.
        let is_distinct = key.contains('_') && !FOREIGN.contains(&key);
        let block = holders()
            .find(|(block, _)| document.has(block))
            .or_else(|| holders().find(|_| is_distinct));
        let warning = |message| error(message).into_warning();
        let is_word = key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.$".contains(c));
        if let Some((block, ours)) = our_keys(key).next() {
            let place = block.map(|block| format!(" under `{block}`")).unwrap_or_default();
            let or_model = if ours == "endpoint" {
                ", or `base_url` in a model's profile in agents.toml"
            } else {
                ""
            };
            found.push(error(format!("`{key}` is not a key: write `{ours}`{place}{or_model}")));
            continue;
        }
        found.push(match (meant, block) {
            _ if key.contains('\u{a0}') => error(NO_BREAK_SPACE.to_owned()),
            _ if ours.contains(key) => error(format!("`{key}` does not apply to {kind}: remove it, or change `type` or `transport`")),
            (_, Some((block, _))) => error(format!("`{key}` is not a key of its own: indent it under `{block}`")),
            (Some(meant), _) if !FOREIGN.contains(&key) => error(format!("`{key}` is not a key: did you mean `{meant}`?")),
            (Some(meant @ "mcp_servers"), _) => warning(format!("`{key}` is another product's key, and is ignored: ours is `{meant}`")),
            _ if key == "max_tokens" => warning("`max_tokens` is ignored here: to limit what the model sees, indent it under `context`".to_owned()),
            _ if !is_word => error("this is not a key: indent the line, if it continues the value above".to_owned()),
            _ => warning(format!("`{key}` is not one of our keys, and is ignored: remove it, unless another product reads it")),
        });
    }
    let too_many =
        "there are more than 100 unknown keys: check that the front matter ends with `---`";
    found.extend(unused.next().map(|(_, line)| Diagnostic::error(document.file(), line, too_many)));
}

/// The keys of the object that a schema describes, or of the objects in its list.
fn keys_of(schema: &'static Value) -> BTreeSet<&'static str> {
    let own = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|keys| keys.keys().map(String::as_str));
    let referred =
        schema["$ref"].as_str().and_then(|place| SCHEMA.pointer(place.strip_prefix('#')?));
    let alternatives =
        ["anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    own.chain(referred.into_iter().chain(schema.get("items")).chain(alternatives).flat_map(keys_of))
        .collect()
}
