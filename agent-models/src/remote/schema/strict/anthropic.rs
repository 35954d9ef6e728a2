//! Anthropic's strict mode, which has no recursion and a budget for each request.

use serde_json::Value;

use super::{close, finite_nesting, is_required, properties};
use crate::remote::schema::{list, walk};

/// What is left of the complexity that Anthropic allows one request.
pub(crate) struct Allowance {
    schemas: usize,
    optional: usize,
    unions: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            schemas: 20,
            optional: 24,
            unions: 16,
        }
    }
}

impl Allowance {
    /// The strict form of the schema, if it has one and the request has room for it.
    pub(crate) fn adapt(&mut self, schema: &Value) -> Option<Value> {
        let mut closed = close(schema, |keyword, value| {
            keyword == "minItems" && value.as_u64().is_some_and(|least| least <= 1)
        })?;
        finite_nesting(&closed)?;
        let (mut optional, mut unions) = (0, 0);
        walk(&mut closed, &mut |node| {
            optional += properties(node)
                .filter(|(name, _)| !is_required(node, name))
                .count();
            unions += usize::from(node.contains_key("anyOf") || list(node.get("type")).len() > 1);
        });
        *self = Self {
            schemas: self.schemas.checked_sub(1)?,
            optional: self.optional.checked_sub(optional)?,
            unions: self.unions.checked_sub(unions)?,
        };
        Some(closed)
    }
}
