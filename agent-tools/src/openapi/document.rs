//! A description's file, and the operations in it.

use std::collections::HashSet;
use std::path::Path;

use agent_core::ToolDefinition;
use agent_core::files::read_bounded;
use agent_core::http::{JSON_SPARE_BYTES, check_json_size};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::names::unique_name;
use crate::request::Problem;

const MAX_FILE_MIB: u32 = 64;
const MAX_HOPS: usize = 16;
const METHODS: [&str; 8] = ["get", "post", "put", "patch", "delete", "head", "options", "trace"];

#[derive(Debug)]
pub(super) struct Document(Value);

#[derive(Debug)]
pub(super) struct Operation<'d> {
    /// What its tool is called. No other operation has the same name.
    pub(super) name: String,
    pub(super) method: &'static str,
    pub(super) path: &'d str,
    /// The path item around it.
    pub(super) item: &'d Value,
    pub(super) definition: &'d Value,
}

impl Document {
    pub(super) fn read(file: &Path) -> Result<Self, Problem> {
        let bytes = read_bounded(file, MAX_FILE_MIB).map_err(|error| match file.to_str() {
            Some(url) if url.contains("://") => "must be a file: download the description".into(),
            _ => format!("cannot read {}: {error}", file.display()),
        })?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Self::parse(&text),
            (.., true) => Err("is not UTF-8 text: save the file as UTF-8".into()),
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.trim_start_matches('\u{feff}');
        let root = if text.trim_start().starts_with(['{', '[']) {
            check_json_size(text.as_bytes(), JSON_SPARE_BYTES)
                .map_err(|dense| dense.to_string())?;
            serde_json::from_str(text).map_err(|error| format!("is not valid JSON: {error}"))?
        } else {
            super::yaml::parse(text)?
        };
        let version = root.get("openapi").map(agent_core::template::value_text);
        match version.as_deref().map(|version| version.split('.').next()) {
            Some(Some("3")) => Ok(Self(root)),
            None if root.get("swagger").is_some() => {
                Err("is Swagger 2.0: convert it to OpenAPI 3, with swagger2openapi for one".into())
            }
            _ => Err("is not an OpenAPI 3 description: it has no `openapi: 3.x` at its top".into()),
        }
    }

    /// What a `$ref` points to, which must be in this file.
    pub(super) fn lookup(&self, reference: &str) -> Result<&Value, Problem> {
        let Some(pointer) = reference.strip_prefix('#') else {
            return Err(format!(
                "it refers to another file, {reference:?}: bundle the description into one"
            ));
        };
        let pointer = percent_decode_str(pointer).decode_utf8_lossy();
        self.0
            .pointer(&pointer)
            .ok_or_else(|| format!("it refers to {reference:?}, which is not there"))
    }

    /// The object itself, or the one that it refers to.
    pub(super) fn resolve<'d>(&'d self, mut object: &'d Value) -> Result<&'d Value, Problem> {
        for _ in 0..MAX_HOPS {
            match object["$ref"].as_str() {
                Some(reference) => object = self.lookup(reference)?,
                None => return Ok(object),
            }
        }
        Err("its references go round in a circle".into())
    }

    /// Every operation, and each path whose operations cannot be read.
    pub(super) fn operations(&self) -> (Vec<Operation<'_>>, Vec<(&str, Problem)>) {
        let (mut operations, mut unreadable) = (Vec::new(), Vec::new());
        let mut paths = Vec::from_iter(self.0["paths"].as_object().into_iter().flatten());
        paths.sort_by_key(|(path, _)| *path);
        for (path, item) in paths.into_iter().filter(|(path, _)| !path.starts_with("x-")) {
            match self.resolve(item) {
                Ok(item) => operations.extend(METHODS.into_iter().filter_map(|method| {
                    let definition = item.get(method).filter(|found| found.is_object())?;
                    Some(Operation { name: String::new(), method, path, item, definition })
                })),
                Err(problem) => unreadable.push((path.as_str(), problem)),
            }
        }
        name_operations(&mut operations);
        (operations, unreadable)
    }

    /// The URL of the first server that the description gives for this operation.
    pub(super) fn server(&self, operation: &Operation<'_>) -> Option<String> {
        Self::first_server(&[operation.definition, operation.item, &self.0])
    }

    /// The URL of the first server at the top of the description.
    pub(super) fn main_server(&self) -> Option<String> {
        Self::first_server(&[&self.0])
    }

    fn first_server(holders: &[&Value]) -> Option<String> {
        let server = holders.iter().find_map(|holder| holder["servers"].get(0))?;
        let mut url = server["url"].as_str()?.to_owned();
        for (name, variable) in server["variables"].as_object().into_iter().flatten() {
            url = url.replacen(
                &format!("{{{name}}}"),
                &agent_core::template::value_text(&variable["default"]),
                1,
            );
        }
        // A `#{` in the description must not be read as a placeholder, which could name a secret.
        let is_plain = !url.contains(['#', '{', '?']);
        (is_plain && (url.starts_with("https://") || url.starts_with("http://"))).then_some(url)
    }
}

impl<'d> Operation<'d> {
    /// The path without a fragment, which only tells two operations apart.
    pub(super) fn url_path(&self) -> &'d str {
        self.path.split('#').next().unwrap_or_default()
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.definition["operationId"].as_str()
    }

    /// Its method and path, as in `GET /pets/{id}`.
    pub(super) fn route(&self) -> String {
        format!("{} {}", self.method.to_uppercase(), self.path)
    }
}

/// Gives each operation a unique tool name. Names depend only on the description, so choosing fewer
/// operations renames none.
fn name_operations(operations: &mut [Operation<'_>]) {
    let mut taken = HashSet::new();
    for operation in operations.iter_mut() {
        let valid = operation.id().filter(|id| ToolDefinition::check_name(id).is_ok());
        if let Some(id) = valid.map(str::to_owned).filter(|id| taken.insert(id.clone())) {
            operation.name = id;
        }
    }
    for (position, operation) in operations.iter_mut().enumerate() {
        if !operation.name.is_empty() {
            continue;
        }
        let from_id = operation.id().map(tool_name).filter(|name| !name.is_empty());
        let stem = from_id
            .unwrap_or_else(|| tool_name(&format!("{} {}", operation.method, operation.path)));
        operation.name = unique_name(&stem, position, |name| taken.insert(name.clone()));
    }
}

fn tool_name(id: &str) -> String {
    let words = id.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_'));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}
