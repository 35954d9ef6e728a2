//! Headers with placeholders.

use std::collections::BTreeMap;

use agent_core::Faults;
use agent_core::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use agent_core::template::Template;
use serde_json::Value;

use super::style::{check_keys, percent_encode};
use super::{Location, Parameters, Problem, Slot, Values};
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
                let text = values.styled(name, str::to_owned)?;
                if header == header::COOKIE && template.sole_name().is_none() && text.contains(';')
                {
                    return Err(CallError::value(name, "holds a `;`, which would add a cookie"));
                }
                if holds_credentials(header) && values.is_saved(name) {
                    values.session_tokens.push(text.as_str().into());
                }
                Ok(Value::from(text))
            })?;
            set(&mut headers, header, &text)?;
        }
        for placed in values.parameters.placed(Location::Header) {
            if let Some(value) = values.of_placed(placed)? {
                let header = HeaderName::try_from(&placed.name)
                    .map_err(|_| CallError::value(&placed.name, "is not a header name"))?;
                set(
                    &mut headers,
                    &header,
                    &placed.encoding.text(&placed.name, &value, str::to_owned)?,
                )?;
            }
        }
        add_cookies(&mut headers, values)?;
        Ok(headers)
    }
}

fn holds_credentials(header: &HeaderName) -> bool {
    ["auth", "cookie", "key", "secret", "session", "token"]
        .iter()
        .any(|word| header.as_str().contains(word))
}

fn add_cookies(headers: &mut HeaderMap, values: &mut Values<'_>) -> Result<(), CallError> {
    let parameters = values.parameters;
    for placed in parameters.placed(Location::Cookie) {
        let Some(value) = values.of_placed(placed)? else { continue };
        let earlier = headers.get(header::COOKIE).map_or(&[][..], HeaderValue::as_bytes);
        let earlier = String::from_utf8_lossy(earlier).into_owned();
        let mut cookies =
            Vec::from_iter(earlier.split(';').map(str::trim).filter(|c| !c.is_empty()));

        let pairs = placed.encoding.pairs(&placed.name, &value)?;
        let declared = parameters.placed(Location::Cookie).map(|other| other.name.as_str());
        let others = cookies.iter().filter_map(|cookie| cookie.split('=').next()).chain(declared);
        check_keys(&placed.name, &pairs, others.filter(|other| *other != placed.name))?;
        let added =
            Vec::from_iter(pairs.iter().map(|(key, v)| format!("{}={v}", percent_encode(key))));
        cookies.extend(added.iter().map(String::as_str));
        set(headers, &header::COOKIE, &cookies.join("; "))?;
    }
    Ok(())
}

fn set(headers: &mut HeaderMap, header: &HeaderName, text: &str) -> Result<(), CallError> {
    let mut value = HeaderValue::from_bytes(text.trim().as_bytes()).map_err(|_| {
        let problem = "is a header, and cannot hold a line break or a control character";
        CallError::value(header.as_str(), problem)
    })?;
    value.set_sensitive(true);
    headers.insert(header, value);
    Ok(())
}
