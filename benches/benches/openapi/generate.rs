//! A description of the size and build of a large public API's: 1,200 operations in 13 MB of indented JSON.
//!
//! As in those, most of it describes responses and examples, and the operations share parameters and schemas.

use fastrand::Rng;
use serde_json::{Map, Value, json};

const PATHS: usize = 600;
const MODELS: usize = 900;
const SHARED_INPUTS: usize = 60;
const WORDS: [&str; 12] = [
    "the",
    "repository",
    "of",
    "an",
    "owner",
    "is",
    "listed",
    "when",
    "permission",
    "for",
    "review",
    "requests",
];

pub(crate) fn description() -> String {
    let random = &mut Rng::with_seed(1);
    let paths: Map<_, _> = (0..PATHS).map(|number| path(random, number)).collect();
    let mut schemas: Map<_, _> =
        (0..MODELS).map(|n| (format!("model-{n}"), object(random, 20, 1))).collect();
    schemas.extend((0..SHARED_INPUTS).map(|n| (format!("input-{n}"), object(random, 4, 0))));
    let examples: Map<_, _> =
        (0..PATHS).map(|n| (format!("example-{n}"), json!({ "value": example(random) }))).collect();
    let parameters = [("owner", "path"), ("repo", "path"), ("page", "query"), ("per_page", "query")].map(|(name, place)| {
        let schema = if place == "path" { json!({ "type": "string" }) } else { json!({ "type": "integer", "default": 1 }) };
        (name.to_owned(), json!({ "name": name, "in": place, "description": words(random, 15), "schema": schema }))
    });
    let components = json!({ "schemas": schemas, "examples": examples, "parameters": Map::from_iter(parameters) });
    format!("{:#}", json!({ "openapi": "3.0.3", "paths": paths, "components": components }))
}

/// A read and a write.
fn path(random: &mut Rng, number: usize) -> (String, Value) {
    let mut operation = |verb: &str, shared: &[&str]| {
        let shared =
            shared.iter().map(|name| json!({ "$ref": format!("#/components/parameters/{name}") }));
        let id = json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "integer" } });
        let reply = json!({
            "schema": { "$ref": format!("#/components/schemas/model-{}", random.usize(..MODELS)) },
            "examples": { "default": { "$ref": format!("#/components/examples/example-{number}") } },
        });
        json!({
            "operationId": format!("things-{number}/{verb}"),
            "summary": words(random, 5),
            "description": words(random, 60),
            "parameters": Vec::from_iter(shared.chain([id])),
            "responses": { "200": { "description": "Response", "content": { "application/json": reply } } },
        })
    };
    let (read, mut write) = (
        operation("list", &["owner", "repo", "page", "per_page"]),
        operation("update", &["owner", "repo"]),
    );
    let mut body = object(random, 6, 1);
    body["properties"]["settings"] =
        json!({ "$ref": format!("#/components/schemas/input-{}", random.usize(..SHARED_INPUTS)) });
    write["requestBody"] = json!({ "content": { "application/json": { "schema": body } } });
    (
        format!("/repos/{{owner}}/{{repo}}/things-{number}/{{id}}"),
        json!({ "get": read, "patch": write }),
    )
}

fn object(random: &mut Rng, fields: usize, depth: usize) -> Value {
    let field = |number| {
        let mut schema = match random.u8(..20) {
            0..2 if depth > 0 => object(random, fields / 2, depth - 1),
            0..5 => json!({ "type": "integer", "example": 42 }),
            5..8 => json!({ "type": "boolean" }),
            8..10 => json!({ "type": "string", "enum": ["open", "closed", "all"] }),
            10..12 => json!({ "type": "array", "items": { "type": "string" } }),
            12..14 => json!({ "type": "string", "format": "date-time", "nullable": true }),
            14 => {
                json!({ "type": "string", "pattern": format!("^[a-z0-9-]{{1,{}}}$", random.u8(20..60)) })
            }
            _ => json!({ "type": "string", "example": words(random, 2) }),
        };
        schema["description"] = words(random, 12).into();
        (format!("field_{number}"), schema)
    };
    json!({ "type": "object", "properties": Map::from_iter((0..fields).map(field)), "required": ["field_0"] })
}

fn example(random: &mut Rng) -> Value {
    let item =
        |_| Value::from_iter((0..18).map(|number| (format!("field_{number}"), words(random, 4))));
    (0..2).map(item).collect()
}

fn words(random: &mut Rng, count: usize) -> String {
    Vec::from_iter((0..count).map(|_| WORDS[random.usize(..WORDS.len())])).join(" ")
}
