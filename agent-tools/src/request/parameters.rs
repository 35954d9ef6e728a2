//! The placeholders that the model supplies, and the places where they may stand.

use std::collections::{BTreeMap, BTreeSet};

use agent_core::Faults;
use agent_core::schema::Schema;
use agent_core::template::Template;
use serde_json::Value;

use super::{Encoding, Location, Placed, Problem, Style, schema};

/// What a template's place in the request allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// It is left out when its one placeholder is an optional parameter that is absent.
    Omissible,
    /// It is always sent.
    Required,
    /// It chooses a destination or a credential, so the model has no say in it.
    Trusted,
}

#[derive(Debug)]
pub(super) struct Parameter {
    /// Null once it has moved into the tool's definition.
    pub(super) schema: Value,
    /// Whether the model may leave it out.
    pub(super) optional: bool,
    pub(super) default: Option<Value>,
    style: Option<Style>,
    explode: Option<bool>,
    /// Whether `#{name}` refers to it. An OpenAPI parameter is not a placeholder, so that it cannot shadow
    /// the author's variable.
    pub(super) is_placeholder: bool,
    used: bool,
}

impl Parameter {
    fn new(declared: &Value) -> Result<Self, Problem> {
        let Some(mut keywords) = declared.as_object().cloned() else {
            return Err("must be a JSON Schema, such as { type: string }".into());
        };
        let mut take_flag = |keyword| {
            let flag = keywords.get(keyword)?.as_bool()?;
            keywords.remove(keyword);
            Some(flag)
        };
        let (required, explode) = (take_flag("required"), take_flag("explode"));
        let default = keywords.get("default").filter(|d| !d.is_null()).cloned();
        let optional = !required.unwrap_or(!keywords.contains_key("default"));
        let style = keywords.remove("style").map(serde_json::from_value).transpose();
        let style = style.map_err(|error| format!("its `style` is wrong: {error}"))?;

        let schema = schema::normalise(keywords.into())?;
        if let Some(default) = &default
            && let Ok(compiled) = Schema::new(&schema)
        {
            (compiled.check(default)).map_err(|why| format!("its default does not fit: {why}"))?;
        }
        Ok(Self { schema, optional, default, style, explode, is_placeholder: true, used: false })
    }

    fn may_be_absent(&self) -> bool {
        self.is_placeholder && self.optional && self.default.is_none()
    }

    /// How the value is written into a query. An object's keys stay under the parameter's own
    /// unless the author says otherwise.
    pub(super) fn query_encoding(&self, value: &Value) -> Encoding {
        let nests = value.is_object() && self.explode.is_none();
        let usual = if nests { Style::DeepObject } else { Style::Form };
        Encoding::new(self.style.unwrap_or(usual), self.explode)
    }

    /// How the value is written into a path or a header, if the author has said.
    pub(super) fn encoding(&self) -> Option<Encoding> {
        self.style.map(|style| Encoding::new(style, self.explode))
    }
}

/// A tool's `parameters`. Every template of the tool is parsed through it.
#[derive(Debug, Default)]
pub(crate) struct Parameters {
    pub(super) by_name: BTreeMap<String, Parameter>,
    placed: Vec<Placed>,
    /// The other placeholders that templates have named.
    pub(super) variables: BTreeSet<String>,
    /// Whether a template failed to parse. Unused parameters are then not reported, since that template may
    /// use them.
    parse_failed: bool,
}

impl Parameters {
    pub(crate) fn new(declared: &BTreeMap<String, Value>, faults: &mut Faults) -> Self {
        let checked = declared.iter().filter_map(|(name, schema)| {
            let parameter = faults.check(format!("parameters.{name}"), Parameter::new(schema))?;
            Some((name.clone(), parameter))
        });
        Self { by_name: checked.collect(), ..Self::default() }
    }

    /// Adds an OpenAPI parameter. If the model supplies it, `argument` is its schema and whether it is
    /// required.
    #[cfg(feature = "openapi")]
    pub(crate) fn place(&mut self, placed: Placed, argument: Option<(Value, bool)>) {
        if let (super::Source::Argument(name), Some((schema, required))) =
            (&placed.source, argument)
        {
            let parameter = Parameter {
                schema,
                optional: !required,
                default: None,
                style: None,
                explode: None,
                is_placeholder: false,
                used: true,
            };
            self.by_name.insert(name.clone(), parameter);
        }
        self.placed.push(placed);
    }

    pub(super) fn placed(&self, location: Location) -> impl Iterator<Item = &Placed> {
        self.placed.iter().filter(move |placed| placed.location == location)
    }

    /// The parameter that `#{name}` stands for.
    pub(super) fn get(&self, name: &str) -> Option<&Parameter> {
        self.by_name.get(name).filter(|parameter| parameter.is_placeholder)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn may_be_absent(&self, name: &str) -> bool {
        (self.by_name.get(name)).is_some_and(Parameter::may_be_absent)
    }

    pub(crate) fn template(&mut self, source: &str, slot: Slot) -> Result<Template, Problem> {
        let template = self.parse(source)?;
        self.check_slot(template.names(), slot)?;
        Ok(template)
    }

    /// Parses a template that must be exactly one placeholder, so that no secret is written into settings.
    pub(crate) fn reference(&mut self, source: &str) -> Result<Template, Problem> {
        let template = self.template(source.trim(), Slot::Trusted)?;
        match template.sole_name() {
            Some(_) => Ok(template),
            None => Err("must name a secret, as in \"#{shop_token}\", and not hold it".into()),
        }
    }

    /// Parses a template without checking its slot. The caller checks each of its parts.
    pub(crate) fn parse(&mut self, source: &str) -> Result<Template, Problem> {
        let template = Template::parse(source).map_err(|error| self.parse_failed(error))?;
        self.mark_used(template.names());
        Ok(template)
    }

    pub(crate) fn parse_failed(&mut self, error: impl ToString) -> Problem {
        self.parse_failed = true;
        error.to_string()
    }

    pub(crate) fn mark_used<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        for name in names {
            match self.by_name.get_mut(name).filter(|parameter| parameter.is_placeholder) {
                Some(parameter) => parameter.used = true,
                None => _ = self.variables.insert(name.to_owned()),
            }
        }
    }

    /// Checks that these placeholders are allowed together in this kind of slot.
    pub(crate) fn check_slot<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        slot: Slot,
    ) -> Result<(), Problem> {
        let names: Vec<&str> = names.into_iter().collect();
        for name in &names {
            if slot == Slot::Trusted && self.contains(name) {
                return Err(format!(
                    "`{name}` is in `parameters`, and a model may not choose a scheme, host, port, \
                     account or credential: make it a variable"
                ));
            }
            if self.may_be_absent(name) && (slot != Slot::Omissible || names.len() > 1) {
                return Err(format!(
                    "`{name}` is optional, but cannot be left out here: \
                     make it required, or give it a `default`"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn report_unused(&self, faults: &mut Faults) {
        let unused = self.by_name.iter().filter(|(_, p)| !p.used && !self.parse_failed);
        for (name, _) in unused {
            let message = format!("is never used: write `#{{{name}}}` where it goes, or remove it");
            faults.add(format!("parameters.{name}"), message);
        }
    }
}
