//! What the caller is asked to approve.

use std::collections::BTreeSet;

use agent_core::{Context, Variable};
use serde_json::{Map, Value};

use super::{Parameters, Signature};
use crate::CallError;

/// Lists every value that a model or a server chose, for an approver to read beside the whole request.
#[derive(Debug)]
pub(crate) struct Approval {
    variables: BTreeSet<String>,
}

impl Approval {
    /// Covers the variables of the templates that have been parsed so far.
    pub(crate) fn new(parameters: &Parameters) -> Self {
        let variables = parameters.variables.clone();
        Self { variables }
    }

    /// The arguments with their defaults and placeholders filled, and each saved value or agent's
    /// output under its `#{name}`.
    pub(crate) fn describe(
        &self,
        signature: &Signature,
        arguments: Value,
        context: &Context,
    ) -> Result<Map<String, Value>, CallError> {
        let mut shown = signature.complete(arguments, context)?;
        for name in &self.variables {
            if let Ok(variable @ Variable::Derived(_)) = context.variable(name) {
                let label = format!("#{{{name}}}");
                if shown.contains_key(&label) {
                    return Err(CallError::value(&label, "cannot be an argument's name"));
                }
                shown.insert(label, variable.expose().into_owned());
            }
        }
        Ok(shown)
    }
}
