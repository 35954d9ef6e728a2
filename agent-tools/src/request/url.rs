//! A URL with placeholders, split before any value is put in so that no value can reshape it.

use agent_core::http::Url;
use agent_core::template::{Segment, Template};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::style::{self, check_keys, percent_encode};
use super::{Encoding, Location, Parameters, Placed, Problem, Slot, Style, Values};
use crate::CallError;

/// When a whole URL is a secret, its path is also masked by itself if it is at least this long. A short one,
/// such as `/api/v1`, is not.
const SHORTEST_SECRET_PATH: usize = 16;

#[derive(Debug)]
pub(crate) struct UrlTemplate {
    /// Scheme, host and port. A placeholder that stands for all of it may bring a path too.
    origin: Template,
    segments: Vec<Template>,
    query: Vec<Pair>,
}

#[derive(Debug)]
struct Pair {
    /// With its `=`, if it has one.
    key: String,
    /// The key as a server reads it.
    name: String,
    value: Template,
}

impl UrlTemplate {
    /// Parses a URL template. A placeholder's name never has any of `/?&=`, so the source can be split at
    /// those.
    pub(crate) fn new(source: &str, parameters: &mut Parameters) -> Result<Self, Problem> {
        let source = source.trim();
        parameters.parse(source)?;
        let source = source.replace("##{", "%23%7B");
        if source.contains(|c: char| c == '\\' || c.is_control()) {
            return Err("holds a backslash or a line break: write it on one line, with `/`".into());
        }
        if source.matches('#').count() != source.matches("#{").count() {
            return Err("a `#` and what follows is never sent: remove it, or write `%23`".into());
        }

        let (address, query) = source.split_once('?').unwrap_or((&source, ""));
        let host_start = address.find('/').filter(|&at| address[at..].starts_with("//"));
        let host_start = host_start.filter(|&at| address[..at].ends_with(':'));
        let host_start = host_start.map_or(0, |slashes| slashes + 2);
        let path_start = address[host_start..].find('/');
        let (origin, path) =
            address.split_at(path_start.map_or(address.len(), |at| host_start + at));

        let origin = parameters.template(origin, Slot::Trusted)?;
        check_origin(&origin)?;
        let segments = path.split('/').skip(1);
        let segments = segments.map(|segment| parameters.template(segment, Slot::Required));
        let segments = segments.collect::<Result<_, _>>()?;
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let query = pairs.map(|pair| Pair::new(pair, parameters));
        Ok(Self { origin, segments, query: query.collect::<Result<_, _>>()? })
    }

    pub(crate) fn render(&self, values: &mut Values<'_>) -> Result<Url, CallError> {
        let mut url = match self.origin.sole_name() {
            Some(name) => self.base_url(name, values)?,
            None => self.origin.render(|name| host_part(name, values))?,
        };
        for segment in &self.segments {
            url.push('/');
            url.push_str(&encode_path(segment, values)?);
        }
        let mut separator = if url.contains('?') { '&' } else { '?' };
        for pair in self.query(values)? {
            url.push(std::mem::replace(&mut separator, '&'));
            url.push_str(&pair);
        }
        parse_web_url(&url).ok_or_else(|| {
            let problem = "is not a valid http:// or https:// URL with these variables";
            CallError::value("url", problem)
        })
    }

    /// Each `key=value` of the query, encoded.
    fn query(&self, values: &mut Values<'_>) -> Result<Vec<String>, CallError> {
        // For each parameter: its name, how the author spelt its key, and its pairs.
        let mut groups = Vec::new();
        for pair in &self.query {
            groups.push((&pair.name, Some(&pair.key), pair.render(values)?));
        }
        for placed in values.parameters.placed(Location::Query) {
            let pairs = values.of_placed(placed)?.map(|v| placed.encoding.pairs(&placed.name, &v));
            groups.push((&placed.name, None, pairs.transpose()?.unwrap_or_default()));
        }
        let mut query = Vec::new();
        for (name, spelling, pairs) in &groups {
            let others =
                groups.iter().filter(|(other, ..)| other != name).flat_map(|(other, _, pairs)| {
                    pairs.iter().map(|(key, _)| key.as_str()).chain([other.as_str()])
                });
            check_keys(name, pairs, others)?;
            query.extend(pairs.iter().map(|(key, value)| match spelling {
                Some(spelling) if key == *name => format!("{spelling}{value}"),
                _ => format!("{}={value}", percent_encode(key)),
            }));
        }
        Ok(query)
    }

    fn base_url(&self, name: &str, values: &mut Values<'_>) -> Result<String, CallError> {
        let secrets_before = values.secrets.len();
        let has_path = !self.segments.is_empty();
        let base = parse_web_url(&values.trusted(name)?)
            .filter(|base| base.fragment().is_none() && !(has_path && base.query().is_some()))
            .ok_or_else(|| {
                let problem = "must be an http:// or https:// URL that the rest can follow, \
                               with no user name in it";
                CallError::value(name, problem)
            })?;
        if values.secrets.len() > secrets_before {
            let path = &base[url::Position::BeforePath..];
            values.secrets.push(base.as_str().into());
            (values.secrets).extend((path.len() >= SHORTEST_SECRET_PATH).then(|| path.into()));
        }
        let slash = if has_path { &['/'][..] } else { &[] };
        Ok(base.as_str().trim_end_matches(slash).to_owned())
    }
}

impl Pair {
    fn new(source: &str, parameters: &mut Parameters) -> Result<Self, Problem> {
        let (key, value) = source.split_at(source.find('=').map_or(source.len(), |at| at + 1));
        if key.contains("#{") {
            return Err(
                "a query parameter's name cannot be a placeholder: write `name=#{value}`".into()
            );
        }
        let name = percent_decode_str(key.trim_end_matches('=')).decode_utf8_lossy().into_owned();
        Ok(Self { key: key.to_owned(), name, value: parameters.template(value, Slot::Omissible)? })
    }

    fn render(&self, values: &mut Values<'_>) -> Result<Vec<style::Pair>, CallError> {
        if self.value.names().any(|name| values.is_absent(name)) {
            return Ok(Vec::new());
        }
        if let Some(name) = self.value.sole_name() {
            let value = values.get(name)?;
            style::scalar(name, &value)?;
            let encoding = match values.parameters.get(name) {
                Some(parameter) => parameter.query_encoding(&value),
                None if value.is_object() => Encoding::new(Style::Json, None),
                None => Encoding::new(Style::Form, None),
            };
            return encoding.pairs(&self.name, &value);
        }
        let joined =
            self.value.render(|name| values.styled(name, percent_encode).map(Value::from))?;
        Ok(vec![(self.name.clone(), joined)])
    }
}

fn parse_web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    })
}

fn check_origin(origin: &Template) -> Result<(), Problem> {
    let is_web = |text: &str| {
        let scheme = text.split_once("://").map(|(s, _)| s.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    };
    let text = |segment: &Segment, test: fn(&str) -> bool| match segment {
        Segment::Text(text) => test(text),
        Segment::Placeholder(_) => false,
    };
    if origin.segments().iter().any(|s| text(s, |text| text.contains('@'))) {
        return Err("holds a user name: move it to `auth`, with `type: basic`".into());
    }
    let is_valid = match origin.segments() {
        [Segment::Text(all)] => is_web(all) && parse_web_url(all).is_some(),
        [Segment::Text(start), ..] => is_web(start),
        [Segment::Placeholder(_)] => true,
        [Segment::Placeholder(_), next, ..] => text(next, |text| text.starts_with("://")),
        [] => false,
    };
    if is_valid {
        Ok(())
    } else {
        Err("must start with https:// and a host, or with a variable as in `#{base_url}/path`"
            .into())
    }
}

fn host_part(name: &str, values: &mut Values<'_>) -> Result<Value, CallError> {
    let text = values.trusted(name)?;
    let fits = |c: char| c.is_alphanumeric() || "-._:[]".contains(c);
    if text.is_empty() || !text.chars().all(fits) {
        let problem = "is part of the URL's host, and must be letters, digits, `-`, `.` or a port";
        return Err(CallError::value(name, problem));
    }
    Ok(text.into())
}

/// Fills one segment of a path. Every value is percent-encoded, and one that could leave the segment is
/// refused.
pub(crate) fn encode_path(
    template: &Template,
    values: &mut Values<'_>,
) -> Result<String, CallError> {
    let refuse = |name: &str| {
        let problem =
            "is part of the URL's path, and cannot be empty or have `.` or `..` as a part";
        CallError::value(name, problem)
    };
    let (mut path, mut filled) = (String::new(), None);
    let mut fill = |path: &mut String, name: &str, text: String| {
        path.push_str(&text);
        filled.get_or_insert_with(|| name.to_owned());
        if leaves_its_segment(&text) { Err(refuse(name)) } else { Ok(()) }
    };
    for segment in template.segments() {
        let mut rest = match segment {
            Segment::Text(text) => text.as_str(),
            Segment::Placeholder(name) => {
                fill(&mut path, name, values.styled(name, percent_encode)?)?;
                continue;
            }
        };
        while let Some((before, placed, after)) = next_placed(rest, values.parameters) {
            path.push_str(before);
            let value = values.of_placed(placed)?.unwrap_or_default();
            fill(
                &mut path,
                &placed.name,
                placed.encoding.text(&placed.name, &value, percent_encode)?,
            )?;
            rest = after;
        }
        path.push_str(rest);
    }
    // Harmless values may still add up to `..` with the text around them.
    match filled {
        Some(name) if leaves_its_segment(&path) => Err(refuse(&name)),
        _ => Ok(path),
    }
}

/// Finds the first `{name}`. Returns the text before it, the OpenAPI parameter of that name, and the text
/// after it.
fn next_placed<'t, 'p>(
    text: &'t str,
    parameters: &'p Parameters,
) -> Option<(&'t str, &'p Placed, &'t str)> {
    let (before, rest) = text.split_once('{')?;
    let (name, after) = rest.split_once('}')?;
    Some((before, parameters.placed(Location::Path).find(|placed| placed.name == name)?, after))
}

/// Whether a value could escape its segment. Percent-encoding leaves dots as they are, and some gateways
/// decode `%2F` before they route.
fn leaves_its_segment(encoded: &str) -> bool {
    let text = percent_decode_str(encoded).decode_utf8_lossy();
    text.is_empty() || text.split(['/', '\\']).any(|part| matches!(part, "." | ".."))
}
