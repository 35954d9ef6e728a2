//! Aliases for argument names that Claude refuses, such as `filter[id]`.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::conversation::is_name_char;
use super::schema::{describe, object_root};
use super::stable_hash;

const MAX_KEY_BYTES: usize = 64;
const SUFFIX_BYTES: usize = "_00000000".len();

/// One tool's renamed arguments, as pairs of the real name and its alias.
#[derive(Default)]
pub(super) struct Aliases(Vec<(String, String)>);

impl Aliases {
    /// Renames the schema's top-level properties that Claude would refuse, since one such key fails the whole
    /// request.
    pub(super) fn apply(schema: &mut Value) -> Self {
        let mut root = object_root(schema);
        let names = root["properties"].as_object().into_iter().flat_map(Map::keys);
        let pairs: Vec<_> = names.filter_map(|name| Some((name.clone(), alias(name)?))).collect();
        for (name, alias) in &pairs {
            let properties = root["properties"].as_object_mut();
            let mut property = properties.and_then(|all| all.remove(name)).unwrap_or_default();
            if let Value::Object(node) = &mut property {
                describe(node, &format!("Also called `{name}`."));
            }
            root["properties"][alias] = property;
            let required = root.get_mut("required").and_then(Value::as_array_mut);
            for entry in required.into_iter().flatten().filter(|entry| *entry == name) {
                *entry = alias.as_str().into();
            }
        }
        if !pairs.is_empty() {
            *schema = root;
        }
        Self(pairs)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts a stored call's arguments back under their aliases, as the model wrote them.
    pub(super) fn hide(&self, arguments: &str) -> Option<Box<RawValue>> {
        rename(arguments, self.0.iter().map(|(name, alias)| (name, alias)))
    }

    /// Gives a new call's arguments their real names.
    pub(super) fn restore(&self, arguments: &mut String) {
        if let Some(restored) = rename(arguments, self.0.iter().map(|(name, alias)| (alias, name)))
        {
            restored.get().clone_into(arguments);
        }
    }
}

/// The alias for a name, or `None` if it needs none. A hash keeps `DateSent<` and `DateSent>` apart, and does
/// not depend on the tool's other arguments.
fn alias(name: &str) -> Option<String> {
    let is_allowed = |c: char| is_name_char(c) || c == '.';
    if (1..=MAX_KEY_BYTES).contains(&name.len()) && name.chars().all(is_allowed) {
        return None;
    }
    let stem = name.chars().map(|c| if is_allowed(c) { c } else { '_' });
    let stem: String = stem.take(MAX_KEY_BYTES - SUFFIX_BYTES).collect();
    Some(format!("{}_{:08x}", stem.trim_matches('_'), stable_hash(name) & 0xffff_ffff))
}

/// Renames an object's keys. Values stay as raw text, so that no number is rounded.
fn rename<'a>(
    arguments: &str,
    pairs: impl Iterator<Item = (&'a String, &'a String)>,
) -> Option<Box<RawValue>> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(arguments).ok()?;
    for (from, to) in pairs {
        if let Some(value) = fields.remove(from) {
            fields.insert(to.clone(), value);
        }
    }
    to_raw_value(&fields).ok()
}
