//! Checking and reading what a model wrote.

use agent_core::schema::Schema;
use serde_json::{Value, json};

const OPERATORS: [&str; 8] = ["add", "sub", "mul", "div", "min", "max", "pow", "mod"];

fn read(schema: Value, mut value: Value) -> Result<String, String> {
    let read = Schema::new(&schema).unwrap().read(&mut value);
    read.map(|()| value.to_string()).map_err(|violations| violations.to_string())
}

fn expressions(keyword: &str, operator: impl Fn(&str, Value) -> Value) -> Value {
    let operands = json!({ "type": "array", "items": { "$ref": "#/$defs/expression" } });
    let operators = OPERATORS.map(|name| operator(name, operands.clone()));
    let branches = [&[json!({ "type": "integer" })], &operators[..]].concat();
    json!({ "$ref": "#/$defs/expression", "$defs": { "expression": { keyword: branches } } })
}

/// At this depth, work that doubled with each level would never end.
fn nested(leaf: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..50).fold(leaf, |inner, _| wrap(inner))
}

#[test]
fn a_fault_deep_in_a_recursive_schema_is_found_at_once() {
    for keyword in ["oneOf", "anyOf"] {
        let tagged = expressions(
            keyword,
            |name, operands| json!({ "type": "object", "properties": { "args": operands, "op": { "const": name } } }),
        );
        let wrap = |inner| json!({ "op": "mod", "args": [inner, 1] });
        let fault = read(tagged.clone(), nested(json!("7"), wrap)).unwrap_err();
        let place = "/args/0".repeat(50);
        assert_eq!(
            fault,
            format!("at {place}: \"7\" fits none of the alternatives in `{keyword}`")
        );
        assert_eq!(read(tagged, nested(json!(7.0), wrap)), Ok(nested(json!(7), wrap).to_string()));

        let untagged = expressions(
            keyword,
            |name, operands| json!({ "type": "object", "properties": { "args": operands }, "required": [name] }),
        );
        let value = nested(json!("7"), |inner| json!({ "pow": true, "args": [inner] }));
        assert!(read(untagged, value).unwrap_err().starts_with(&format!("at {place}: \"7\"")));
    }
}

#[test]
fn a_schema_that_reaches_a_value_twice_reports_its_fault_once() {
    let half = json!({ "type": "object", "properties": { "next": { "$ref": "#" } } });
    let value = nested(json!(1), |inner| json!({ "next": inner }));
    let fault = read(json!({ "allOf": [half, half] }), value).unwrap_err();
    assert_eq!(fault, format!("at {}: 1 is not of type \"object\"", "/next".repeat(50)));
}

#[test]
fn every_kind_of_fault_is_refused_with_words_and_at_most_twenty_are_named() {
    let many = read(json!({ "items": { "type": "string" } }), json!(vec![0; 100_000]));
    assert_eq!(many.unwrap_err().matches("is not of type").count(), 20);
    for (schema, value, words) in [
        (json!({ "oneOf": [{ "minimum": 1 }, { "maximum": 5 }] }), json!(3), "more than one"),
        (json!({ "unevaluatedProperties": false }), json!({ "a": 1 }), "'a'"),
        (
            json!({ "if": { "required": ["a"] }, "then": { "required": ["b"] } }),
            json!({ "a": 1 }),
            "\"b\"",
        ),
        (json!({ "anyOf": [{ "type": "null" }, { "required": ["b"] }] }), json!({}), "\"b\""),
        (
            json!({ "not": { "$ref": "#/$defs/any" }, "$defs": { "any": {} } }),
            json!(1),
            "does not fit",
        ),
        (json!({ "$ref": "#", "type": "string" }), json!(1), "not of type"),
    ] {
        let fault = read(schema, value).unwrap_err();
        assert!(fault.contains(words), "{fault}");
    }
}

#[test]
fn a_whole_float_becomes_an_integer_only_where_one_is_wanted() {
    let schema = json!({
        "properties": {
            "a": { "$ref": "#/$defs/count" },
            "b": { "type": "number" },
            "c": { "additionalProperties": { "anyOf": [{ "type": "null" }, { "enum": [1, 2] }] } },
        },
        "$defs": { "count": { "type": "integer" } },
    });
    let value = json!({ "a": 3.0, "b": 3.0, "c": { "x": 2.0 }, "d": 3.0 });
    assert_eq!(read(schema.clone(), value).unwrap(), r#"{"a":3,"b":3.0,"c":{"x":2},"d":3.0}"#);
    assert!(read(schema, json!({ "a": 3.5 })).is_err());
}

#[test]
fn a_null_is_left_out_at_any_depth_unless_it_is_allowed() {
    let line = json!({
        "properties": { "due": { "type": "string" }, "id": { "type": "integer" }, "note": { "type": ["string", "null"] } },
        "required": ["id"],
    });
    let schema = json!({
        "properties": {
            "labels": { "additionalProperties": { "type": "string" } },
            "lines": { "items": { "oneOf": [{ "type": "string" }, { "allOf": [{ "type": "object" }, line] }] } },
        },
    });
    let value = json!({ "lines": [{ "due": null, "id": 1, "note": null }] });
    assert_eq!(read(schema.clone(), value).unwrap(), r#"{"lines":[{"id":1,"note":null}]}"#);
    let fault = read(schema.clone(), json!({ "lines": [{ "id": null }] })).unwrap_err();
    assert_eq!(fault, "at /lines/0: \"id\" is a required property");
    assert!(read(schema, json!({ "labels": { "colour": null } })).is_err());
}

#[test]
fn json_in_a_string_is_read_only_where_no_string_is_allowed() {
    let schema = json!({
        "properties": {
            "either": { "type": ["array", "string"] },
            "list": { "type": "array", "items": { "type": "object" } },
            "number": { "type": "integer" },
        },
    });
    let value = json!({ "either": "[1]", "list": r#"["{\"a\": 1}"]"# });
    assert_eq!(read(schema.clone(), value).unwrap(), r#"{"either":"[1]","list":[{"a":1}]}"#);
    for wrong in [json!({ "list": "{}" }), json!({ "list": "[" }), json!({ "number": "7" })] {
        assert!(read(schema.clone(), wrong).unwrap_err().contains("is not of type"));
    }
}
