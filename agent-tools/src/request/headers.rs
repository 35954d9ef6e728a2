//! Headers with placeholders.

use std::collections::BTreeMap;

use agent_core::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use agent_core::{Faults, Template};
use serde_json::Value;

use super::{Parameters, Problem, Slot, Values};
use crate::CallError;

#[derive(Debug)]
pub(crate) struct Headers(Vec<(HeaderName, Template)>);

impl Headers {
    pub(crate) fn new(
        declared: &BTreeMap<String, String>,
        parameters: &mut Parameters,
        faults: &mut Faults,
    ) -> Self {
        let mut headers = Self(Vec::new());
        for (name, value) in declared {
            faults.check(format!("headers.{name}"), headers.add(name, value, parameters));
        }
        headers
    }

    fn add(&mut self, name: &str, value: &str, parameters: &mut Parameters) -> Result<(), Problem> {
        let value = value.trim();
        let template = parameters.template(value, Slot::Omissible)?;
        let name = HeaderName::try_from(name)
            .map_err(|_| "is not a header name: use letters, digits and `-`")?;
        let problem = if self.0.iter().any(|(earlier, _)| *earlier == name) {
            "is set twice: header names ignore case"
        } else if name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING {
            "follows from the body: remove it"
        } else if name == header::HOST && template.names().next().is_some() {
            "may not hold a placeholder: put a variable in the URL"
        } else if HeaderValue::from_bytes(value.as_bytes()).is_err() {
            "holds a line break or a control character: write it on one line"
        } else {
            self.0.push((name, template));
            return Ok(());
        };
        Err(problem.into())
    }

    pub(crate) fn render(&self, values: &mut Values<'_>) -> Result<HeaderMap, CallError> {
        let mut headers = HeaderMap::with_capacity(self.0.len());
        for (header, template) in &self.0 {
            if template.names().any(|name| values.is_absent(name)) {
                continue;
            }
            let text = template.render(|name| {
                let text = values.joined(name, ",")?;
                if header == header::COOKIE && template.sole_name().is_none() && text.contains(';')
                {
                    return Err(CallError::value(name, "holds a `;`, which would add a cookie"));
                }
                Ok(Value::from(text))
            })?;
            let mut value = HeaderValue::from_bytes(text.trim().as_bytes()).map_err(|_| {
                let problem = "is a header, and cannot hold a line break or a control character";
                CallError::value(header.as_str(), problem)
            })?;
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        Ok(headers)
    }
}
