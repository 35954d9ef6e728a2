//! The schema of a tool's arguments, and how a call's arguments are split into parameters and a body.

use std::collections::BTreeSet;

use agent_core::schema::Schema;
use agent_core::template::Template;
use agent_core::{Context, Faults, ToolDefinition};
use serde_json::{Map, Value, json};

use super::{Parameters, Values, schema};
use crate::CallError;

const BODY: &str = "body";

/// Where the model writes the request's body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Layout {
    NoBody,
    BesideParameters,
    UnderBody,
}

#[derive(Debug)]
pub(crate) struct Signature {
    pub(crate) definition: ToolDefinition,
    schema: Schema,
    parameters: Parameters,
    layout: Layout,
    /// The variables that the definition shows, and that the model may therefore name.
    shown: BTreeSet<String>,
}

impl Signature {
    /// Call it once every template has been parsed through `parameters`.
    pub(crate) fn new(
        name: &str,
        description: &str,
        mut parameters: Parameters,
        body: Option<Value>,
        faults: &mut Faults,
    ) -> Option<Self> {
        faults.check("name", ToolDefinition::check_name(name));
        parameters.report_unused(faults);
        let (arguments, layout) = combine(&mut parameters, body, faults);

        let mut shown = BTreeSet::new();
        collect_placeholders(&description.into(), &mut shown);
        collect_placeholders(&arguments, &mut shown);
        shown.retain(|name| !parameters.contains(name));
        Some(Self {
            schema: faults.check("parameters", Schema::new(&arguments))?,
            definition: ToolDefinition::new(name, description, arguments),
            parameters,
            layout,
            shown,
        })
    }

    /// Stops placeholders that the model writes from being filled. Use it when someone other than the author
    /// wrote the definition.
    pub(crate) fn show_no_variables(&mut self) {
        self.shown.clear();
    }

    /// Checks the arguments, and fills in their defaults and the placeholders that were shown.
    pub(super) fn complete(
        &self,
        mut arguments: Value,
        context: &Context,
    ) -> Result<Map<String, Value>, CallError> {
        self.schema.read(&mut arguments)?;
        let mut arguments = (arguments.as_object_mut()).map(std::mem::take).unwrap_or_default();
        let optional = self.parameters.by_name.iter().filter(|(_, p)| p.optional);
        for (name, parameter) in optional {
            if arguments.get(name).is_none_or(Value::is_null) {
                match &parameter.default {
                    Some(default) => arguments.insert(name.clone(), default.clone()),
                    None => arguments.remove(name),
                };
            }
        }
        for value in arguments.values_mut() {
            self.fill_shown(value, context)?;
        }
        Ok(arguments)
    }

    /// Completes the arguments, and splits them into the placeholders' values and the model's body.
    pub(crate) fn read<'a>(
        &'a self,
        arguments: Value,
        context: &'a Context,
    ) -> Result<(Values<'a>, Option<Value>), CallError> {
        let mut rest = self.complete(arguments, context)?;
        let mut supplied = Map::new();
        supplied.extend(self.parameters.by_name.keys().filter_map(|name| rest.remove_entry(name)));
        let body = match self.layout {
            Layout::NoBody => None,
            Layout::BesideParameters => Some(rest.into()),
            Layout::UnderBody => rest.remove(BODY),
        };
        Ok((Values::new(&self.parameters, supplied, context), body))
    }

    fn fill_shown(&self, written: &mut Value, context: &Context) -> Result<(), CallError> {
        let mut fill = |inner| self.fill_shown(inner, context);
        match written {
            _ if self.shown.is_empty() => Ok(()),
            Value::Array(items) => items.iter_mut().try_for_each(&mut fill),
            Value::Object(fields) => fields.values_mut().try_for_each(&mut fill),
            Value::String(text) => {
                let template = Template::parse_known(text, |name| self.shown.contains(name));
                *written = template.render_value(|name| context.public_variable(name))?;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn combine(
    parameters: &mut Parameters,
    body: Option<Value>,
    faults: &mut Faults,
) -> (Value, Layout) {
    let mut root = Map::new();
    let mut properties = Map::new();
    let mut required = Vec::new();
    let mut others = json!(false);
    for (name, parameter) in &mut parameters.by_name {
        let mut schema = parameter.schema.take();
        let embedded = schema::embed(&mut schema, &format!("/properties/{name}"), &mut root);
        faults.check(format!("parameters.{name}"), embedded);
        properties.insert(name.clone(), schema);
        required.extend((!parameter.optional).then(|| json!(name)));
    }

    let mut layout = Layout::NoBody;
    if let Some(mut body) = body {
        let clashes = |name: &String| body["properties"].get(name).is_some();
        let fits_beside = schema::is_plain_object(&body) && !properties.keys().any(clashes);
        if fits_beside && !schema::refers_to_itself(&mut body) {
            layout = Layout::BesideParameters;
            faults.check("body_schema", schema::embed(&mut body, "", &mut root));
            if let Some(Value::Object(own)) = body.get_mut("properties") {
                properties.append(own);
            }
            for name in body["required"].as_array().into_iter().flatten() {
                required.extend((!required.contains(name)).then(|| name.clone()));
            }
            others = body.get("additionalProperties").cloned().unwrap_or(json!(true));
            root.extend(body.as_object_mut().and_then(|b| b.remove_entry("description")));
        } else {
            layout = Layout::UnderBody;
            let embedded = schema::embed(&mut body, "/properties/body", &mut root);
            faults.check("body_schema", embedded);
            match properties.insert(BODY.into(), body) {
                Some(_) => faults.add("parameters.body", "the body takes this name: rename it"),
                None => required.push(json!(BODY)),
            }
        }
    }

    root.insert("type".into(), json!("object"));
    root.insert("properties".into(), properties.into());
    root.insert("additionalProperties".into(), others);
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    (root.into(), layout)
}

fn collect_placeholders(shown: &Value, names: &mut BTreeSet<String>) {
    match shown {
        Value::Array(items) => items.iter().for_each(|v| collect_placeholders(v, names)),
        Value::Object(fields) => fields.values().for_each(|v| collect_placeholders(v, names)),
        Value::String(text) if text.contains("#{") => {
            // Prose and patterns may hold a `#{` that opens nothing.
            let lenient = |_| Template::parse_known(text, |_| true);
            let template = Template::parse(text).unwrap_or_else(lenient);
            names.extend(template.names().map(str::to_owned));
        }
        _ => {}
    }
}
