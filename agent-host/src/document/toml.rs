//! TOML into a [`Node`].

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::node::{Kind, Node};
use crate::Diagnostic;

const MAX_SYNTAX_ERRORS: usize = 20;

pub(super) fn parse(file: &Path, text: &str) -> Result<Node, Vec<Diagnostic>> {
    let lines = Lines(text.match_indices('\n').map(|(at, _)| at).collect());
    let (table, errors) = DeTable::parse_recoverable(text);
    if errors.is_empty() {
        return Ok(Node { line: 1, kind: lines.table(table.get_ref()) });
    }
    // Only the message is used: the error's own wording quotes the line, which may hold a secret.
    let mut found: Vec<Diagnostic> = errors
        .iter()
        .take(MAX_SYNTAX_ERRORS)
        .map(|error| {
            let line = error.span().map_or(1, |span| lines.at(span.start));
            let message = format!("this is not valid TOML: {}", error.message());
            super::text::explain(Diagnostic::error(file, line, message), text)
        })
        .collect();
    found.dedup_by_key(|diagnostic| diagnostic.line);
    Err(found)
}

/// Where each line ends.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }

    fn table(&self, table: &DeTable<'_>) -> Kind {
        let entries = table.iter().map(|(key, value)| {
            (key.get_ref().to_string(), self.node(key.span().start, value.get_ref()))
        });
        Kind::Map(entries.collect())
    }

    fn node(&self, offset: usize, value: &DeValue<'_>) -> Node {
        let kind = match value {
            DeValue::String(text) => Kind::Text(text.to_string()),
            DeValue::Integer(digits) => Kind::Bare(
                i128::from_str_radix(digits.as_str(), digits.radix())
                    .map_or_else(|_| digits.to_string(), |whole| whole.to_string()),
            ),
            DeValue::Float(number) => {
                Kind::Bare(number.as_str().trim_start_matches('+').to_owned())
            }
            DeValue::Boolean(switch) => Kind::Bare(switch.to_string()),
            DeValue::Datetime(time) => Kind::Text(time.to_string()),
            DeValue::Array(items) => Kind::List(
                items.iter().map(|item| self.node(item.span().start, item.get_ref())).collect(),
            ),
            DeValue::Table(table) => self.table(table),
        };
        Node { line: self.at(offset), kind }
    }
}
