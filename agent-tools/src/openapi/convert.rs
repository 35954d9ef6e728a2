//! Converts one operation to a webhook.

use std::collections::{BTreeMap, BTreeSet};

use agent_core::Faults;
use agent_core::template::JsonTemplate;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::document::{Document, Operation};
use super::inputs::{self, Parameter};
use super::schemas::{Converter, drop_invalid_patterns};
use super::{OpenApiSettings, OperationSettings};
use crate::request::{Location, Parameters, Placed, Problem, Source};
use crate::webhook::{Described, DescribedBody};
use crate::{Auth, Method, Webhook, WebhookBuilder, WebhookSettings};

/// What the webhooks of one API have in common.
pub(super) struct Api<'a> {
    pub(super) document: &'a Document,
    pub(super) settings: &'a OpenApiSettings,
    pub(super) client: &'a agent_core::http::Client,
    /// The webhook whose credential every operation shares.
    pub(super) prototype: &'a Webhook,
    /// The keys of the API's `bind` that have matched some operation.
    pub(super) bound: BTreeSet<String>,
    /// The size of all that has been copied from the description so far.
    pub(super) bytes: usize,
}

pub(super) enum ImportError {
    /// A webhook cannot express the operation.
    Unsupported(Problem),
    /// The author's settings for it are wrong.
    Settings(Faults),
}

impl From<Problem> for ImportError {
    fn from(problem: Problem) -> Self {
        Self::Unsupported(problem)
    }
}

/// The settings that every webhook of the API starts from.
pub(super) fn common_settings(api: &OpenApiSettings, name: &str, url: &str) -> WebhookSettings {
    let usual = WebhookSettings::new(name, Method::Get, url);
    WebhookSettings {
        headers: api.headers.clone(),
        allow_http: api.allow_http,
        timeout_secs: api.timeout_secs.unwrap_or(usual.timeout_secs),
        max_reply_bytes: api.max_reply_bytes.unwrap_or(usual.max_reply_bytes),
        max_result_chars: api.max_result_chars.unwrap_or(usual.max_result_chars),
        ..usual
    }
}

impl Api<'_> {
    pub(super) fn webhook(
        &mut self,
        operation: &Operation<'_>,
        name: &str,
        base_url: &str,
        own: &OperationSettings,
    ) -> Result<Webhook, ImportError> {
        let settings = self.webhook_settings(operation, name, base_url, own)?;
        self.bytes += settings.description.len() + settings.url.len();
        self.bytes += settings.headers.values().map(String::len).sum::<usize>();
        let bytes_before = self.bytes;
        let mut attempt = |is_second| {
            // A second attempt replaces the first, so only one of them counts.
            self.bytes = bytes_before;
            let mut settings = settings.clone();
            let (parameters, body) = self.inputs(operation, own, &mut settings, is_second)?;
            let described = Described { parameters, body, sibling: self.prototype };
            let builder = WebhookBuilder::from(settings).client(self.client.clone());
            builder.build_with(Some(described)).map_err(classify)
        };
        attempt(false).or_else(|error| match error {
            ImportError::Unsupported(_) => attempt(true),
            error => Err(error),
        })
    }

    fn webhook_settings(
        &self,
        operation: &Operation<'_>,
        name: &str,
        base_url: &str,
        own: &OperationSettings,
    ) -> Result<WebhookSettings, Problem> {
        let path = operation.url_path();
        if !path.starts_with('/') || path.split_once('?').is_some_and(|(_, q)| q.contains('{')) {
            return Err(format!("{path:?} is not a path"));
        }
        let url = format!("{}{path}", base_url.trim().trim_end_matches('/'));
        let common = common_settings(self.settings, name, &url);
        let mut settings = WebhookSettings {
            description: own.description.clone().unwrap_or_else(|| describe(operation)),
            method: Method::deserialize(json!(operation.method)).map_err(|_| {
                format!("a webhook cannot send {}", operation.method.to_uppercase())
            })?,
            jmespath_query: own.jmespath_query.clone(),
            save: own.save.clone(),
            mock_response_enabled: own.mock_response_enabled.unwrap_or(own.mock_response.is_some()),
            mock_response: own.mock_response.clone(),
            require_approval: own.require_approval.unwrap_or(self.settings.require_approval),
            timeout_secs: own.timeout_secs.unwrap_or(common.timeout_secs),
            idempotent: own.idempotent,
            retries: own.retries,
            ..common
        };
        add_header(&mut settings, "accept", inputs::accepted(self.document, operation));
        Ok(settings)
    }

    /// Converts the parameters and the body. `drops_patterns` removes patterns that do not compile. Finding
    /// those is slow, so it is done only on a second attempt.
    fn inputs(
        &mut self,
        operation: &Operation<'_>,
        own: &OperationSettings,
        settings: &mut WebhookSettings,
        drops_patterns: bool,
    ) -> Result<(Parameters, Option<DescribedBody>), ImportError> {
        let mut bindings =
            Bindings { api: &self.settings.bind, own: &own.bind, used: BTreeSet::new() };
        let (mut parameters, mut open) = (Parameters::default(), Vec::new());
        for parameter in inputs::parameters(self.document, operation)? {
            self.bytes += parameter.name.len() + parameter.description.map_or(0, str::len);
            match bindings.get(location_name(parameter.location), parameter.name) {
                _ if self.is_set_by_author(&parameter) => {}
                Some(value) => {
                    let template = JsonTemplate::parse(value).map_err(|error| error.to_string())?;
                    parameters.mark_used(template.names());
                    parameters.place(placed(&parameter, Source::Bound(template)), None);
                }
                None => open.push(parameter),
            }
        }
        let body = inputs::body(self.document, operation)?;
        self.bytes += body.as_ref().map_or(0, inputs::Body::bytes);

        let roots =
            Vec::from_iter(open.iter().map(|p| p.schema).chain(body.iter().map(|b| b.schema)));
        let mut converter = Converter::new(self.document, roots.clone())?;
        let converted = roots.into_iter().map(|root| converter.convert(root));
        let converted: Result<Vec<_>, _> = converted.collect();
        let definitions = converter.definitions();
        self.bytes += converter.bytes;
        let (mut schemas, definitions) = (converted?, definitions?);
        if let Some(last) = schemas.last_mut().filter(|_| !definitions.is_empty()) {
            last.insert("$defs".into(), definitions.into());
        }
        let mut schemas = schemas.into_iter().map(|schema| {
            let mut schema = Value::Object(schema);
            if drops_patterns {
                drop_invalid_patterns(&mut schema);
            }
            schema
        });

        let mut names = BTreeSet::from_iter(body.as_ref().map(|_| "body".to_owned()));
        for (parameter, mut schema) in open.iter().zip(&mut schemas) {
            // One name may be used in two places.
            let mut name = parameter.name.to_owned();
            while !names.insert(name.clone()) {
                name = format!("{name}_{}", location_name(parameter.location));
            }
            if let Some(description) = parameter.description {
                schema["description"] = description.trim().into();
            }
            parameters.place(
                placed(parameter, Source::Argument(name)),
                Some((schema, parameter.required)),
            );
        }
        let body = body.zip(schemas.next()).map(|(body, schema)| {
            let fields = schema["properties"].as_object().into_iter().flat_map(Map::keys);
            let fixed =
                fields.filter_map(|name| Some((name.clone(), bindings.get("body", name)?.clone())));
            settings.body =
                Some(Map::from_iter(fixed)).filter(|f| !f.is_empty()).map(Value::Object);
            settings.body_format = body.format;
            add_header(settings, "content-type", body.content_type);
            DescribedBody { schema, encodings: body.encodings }
        });
        bindings.check(body.as_ref().map(|body| &body.schema)).map_err(ImportError::Settings)?;
        self.bound.extend(bindings.used);
        Ok((parameters, body))
    }

    /// Whether `headers` or `auth` already gives this parameter its value.
    fn is_set_by_author(&self, parameter: &Parameter<'_>) -> bool {
        let is_key = match &self.settings.auth {
            Some(Auth::ApiKey { header: Some(name), .. }) => parameter.is(Location::Header, name),
            Some(Auth::ApiKey { query: Some(name), .. }) => parameter.is(Location::Query, name),
            _ => false,
        };
        is_key
            || self.settings.headers.iter().any(|(name, value)| {
                let mut cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
                parameter.is(Location::Header, name)
                    || (name.eq_ignore_ascii_case("cookie")
                        && cookies.any(|(name, _)| parameter.is(Location::Cookie, name.trim())))
            })
    }
}

/// The values that the author has bound. A key is a name, or a place and a name, as in `query.id`.
struct Bindings<'a> {
    api: &'a BTreeMap<String, Value>,
    own: &'a BTreeMap<String, Value>,
    used: BTreeSet<String>,
}

impl<'a> Bindings<'a> {
    fn get(&mut self, place: &str, name: &str) -> Option<&'a Value> {
        let is_name =
            |key: &str| key == name || (place == "header" && key.eq_ignore_ascii_case(name));
        let fits = |key: &str| {
            is_name(key) || key.split_once('.').is_some_and(|(p, key)| p == place && is_name(key))
        };
        let fitting = Vec::from_iter(self.own.iter().chain(self.api).filter(|(key, _)| fits(key)));
        self.used.extend(fitting.iter().map(|(key, _)| (*key).clone()));
        fitting.first().map(|(_, value)| *value)
    }

    /// Reports bindings that match nothing. Ignoring one would leave that value to the model.
    fn check(&self, body: Option<&Value>) -> Result<(), Faults> {
        let mut faults = Faults::default();
        for key in self.own.keys().filter(|key| !self.used.contains(*key)) {
            let problem =
                "is neither a parameter of this operation nor a field at the top of its body";
            faults.add(format!("bind.{key}"), problem);
        }
        let choices = body.and_then(|body| body["anyOf"].as_array()).into_iter().flatten();
        for choice in choices {
            let shared =
                choice["$ref"].as_str().and_then(|at| body?.pointer(at.strip_prefix('#')?));
            let has = |key: &&String| {
                let name = key.strip_prefix("body.").unwrap_or(key);
                let is_fixed = body.is_some_and(|body| body["properties"].get(name).is_some());
                !is_fixed && shared.unwrap_or(choice)["properties"].get(name).is_some()
            };
            for key in self.api.keys().filter(has) {
                let problem = "cannot be bound in a body that has alternatives: \
                               write it as `path.NAME` or `query.NAME`, or leave the operation out";
                faults.add("", format!("`{key}` {problem}"));
            }
        }
        faults.finish()
    }
}

fn placed(parameter: &Parameter<'_>, source: Source) -> Placed {
    let Parameter { name, location, encoding, .. } = *parameter;
    Placed { name: name.to_owned(), location, encoding, source }
}

fn location_name(location: Location) -> &'static str {
    match location {
        Location::Path => "path",
        Location::Query => "query",
        Location::Header => "header",
        Location::Cookie => "cookie",
    }
}

fn add_header(settings: &mut WebhookSettings, name: &str, value: Option<&str>) {
    if let Some(value) = value
        && !settings.headers.keys().any(|set| set.eq_ignore_ascii_case(name))
    {
        settings.headers.insert(name.to_owned(), value.to_owned());
    }
}

fn describe(operation: &Operation<'_>) -> String {
    let text = |key| operation.definition[key].as_str().unwrap_or_default().trim();
    let words = match (text("summary"), text("description")) {
        ("", "") => operation.route(),
        (summary, description) if description.starts_with(summary) => description.to_owned(),
        (summary, description) => format!("{summary}\n\n{description}").trim_end().to_owned(),
    };
    if operation.definition["deprecated"] == true { format!("Deprecated. {words}") } else { words }
}

/// Decides by their fields whether faults are the description's or the author's.
fn classify(faults: Faults) -> ImportError {
    let is_described = |field: &str| {
        ["body", "headers", "parameters", "url"].iter().any(|start| field.starts_with(start))
    };
    let described = faults.iter().find(|fault| is_described(&fault.field)).map(ToString::to_string);
    described.map_or(ImportError::Settings(faults), ImportError::Unsupported)
}
