//! Anthropic's strict mode, which has no recursion and a budget for each request.

use serde_json::Value;

use super::{close, finite_nesting, is_required, properties};
use crate::remote::schema::{list, walk};

/// The quantities that Anthropic limits across a request's strict schemas. It is either one schema's share,
/// or the allowance that is left.
#[derive(Clone, Copy)]
pub(crate) struct Complexity {
    schemas: usize,
    optional: usize,
    unions: usize,
}

impl Complexity {
    pub(crate) const ALLOWED: Self = Self { schemas: 20, optional: 24, unions: 16 };

    /// Takes a schema's share, if there is room for it.
    pub(crate) fn take(&mut self, share: Self) -> Option<()> {
        *self = Self {
            schemas: self.schemas.checked_sub(share.schemas)?,
            optional: self.optional.checked_sub(share.optional)?,
            unions: self.unions.checked_sub(share.unions)?,
        };
        Some(())
    }
}

/// The strict form of the schema, if it has one.
pub(crate) fn adapt(schema: &Value) -> Option<(Value, Complexity)> {
    let mut closed = close(schema, |keyword, value| {
        keyword == "minItems" && value.as_u64().is_some_and(|least| least <= 1)
    })?;
    finite_nesting(&closed)?;
    let (mut optional, mut unions) = (0, 0);
    walk(&mut closed, &mut |node| {
        optional += properties(node).filter(|(name, _)| !is_required(node, name)).count();
        unions += usize::from(node.contains_key("anyOf") || list(node.get("type")).len() > 1);
    });
    Some((closed, Complexity { schemas: 1, optional, unions }))
}
