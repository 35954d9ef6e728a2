use std::collections::BTreeSet;
use std::fmt;

use agent_core::terminal::OneLine;
use serde::Serialize;
use serde_json::Value;

use crate::card::canonical;

/// One difference between what was approved and what is there now.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Where, such as `endpoint` or `card.skills[0].description`.
    pub path: String,
    /// What was approved, unless this is new.
    pub before: Option<Value>,
    /// What is there now, unless it is gone.
    pub after: Option<Value>,
}

pub(super) fn between(before: &Value, after: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    compare("", Some(before), Some(after), &mut changes);
    changes
}

fn compare(path: &str, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<Change>) {
    match (before, after) {
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                compare(&path, before.get(key), after.get(key), changes);
            }
        }
        (Some(Value::Array(before)), Some(Value::Array(after))) => {
            for index in 0..before.len().max(after.len()) {
                compare(&format!("{path}[{index}]"), before.get(index), after.get(index), changes);
            }
        }
        (Some(before), Some(after)) if canonical(before) == canonical(after) => {}
        _ => changes.push(Change {
            path: path.into(),
            before: before.cloned(),
            after: after.cloned(),
        }),
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side =
            |value: &Option<Value>| value.as_ref().map_or("(nothing)".into(), Value::to_string);
        OneLine(format_args!("{}: {} -> {}", self.path, side(&self.before), side(&self.after)))
            .fmt(f)
    }
}
