//! What becomes of a description's schemas.

use super::*;

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn taking(body: Value, schemas: Value) -> OpenApiBuilder {
    let paths = json!({ "/": { "post": { "requestBody": json_body(body) } } });
    describe(paths, schemas).base_url("https://api.example")
}

#[tokio::test]
async fn read_only_fields_go_and_a_null_is_sent_where_it_is_allowed() {
    let server = server().await;
    let schemas = json!({
        "Id": { "type": "integer", "readOnly": true },
        "Base": { "type": "object", "properties": { "id": reference("Id"), "name": { "type": "string" } } },
        "Owner": { "type": "object", "properties": { "id": reference("Id"), "age": { "type": "integer" } }, "required": ["id"] },
        "Pet": { "allOf": [reference("Base"), {
            "required": ["id", "name"],
            "properties": {
                "due": { "type": "string", "nullable": true, "enum": ["today"] },
                "owner": { "allOf": [reference("Owner")], "nullable": true },
                "readOnly": { "type": "boolean" },
                "vet": reference("Owner"),
                "weight": { "type": "number", "minimum": 0, "exclusiveMinimum": true },
            },
        }] },
    });
    let webhook = only(taking(reference("Pet"), schemas).base_url(server.url("")));
    assert_eq!(arguments(&webhook), ["due", "name", "owner", "readOnly", "vet", "weight"]);

    let given =
        json!({ "name": "Rex", "due": null, "owner": null, "weight": null, "vet": { "age": 3.0 } });
    call(&webhook, given).await.unwrap();
    assert_eq!(
        server.body().await,
        json!({ "name": "Rex", "due": null, "owner": null, "vet": { "age": 3 } })
    );
    for wrong in
        [json!({}), json!({ "name": "Rex", "id": 1 }), json!({ "name": "Rex", "weight": 0 })]
    {
        assert_has(call(&webhook, wrong).await.unwrap_err(), "invalid arguments");
    }
}

#[tokio::test]
async fn a_recursive_schema_is_checked_at_every_depth() {
    let server = server().await;
    let schemas = json!({
        "Folder": { "type": "object", "properties": { "name": { "type": "string" }, "entries": { "items": reference("Entry") } } },
        "Entry": { "oneOf": [{ "type": "integer" }, reference("Folder")] },
    });
    let webhook = only(taking(reference("Folder"), schemas).base_url(server.url("")));
    let tree = |name| json!({ "entries": [1, { "entries": [{ "name": name }] }] });
    call(&webhook, tree(json!("a"))).await.unwrap();
    assert_eq!(server.body().await, tree(json!("a")));
    assert_has(call(&webhook, tree(json!(1))).await.unwrap_err(), "/entries/1/entries/0/name");
}

#[tokio::test]
async fn a_descriptions_slips_do_not_cost_the_operation() {
    let server = server().await;
    let body = json!({ "type": "object", "required": ["code", "code"], "properties": {
        "code": { "type": "string", "pattern": "^[a-z", "required": true, "maxLength": "9" },
        "level": { "type": "string", "enum": [1, 2], "default": [] },
        "pet": { "oneOf": [{ "type": "object" }, { "type": "object" }], "discriminator": { "propertyName": "kind" } },
        "size": { "type": "int", "examples": { "small": 1 } },
    } });
    let webhook = only(taking(body, json!({})).base_url(server.url("")));
    call(&webhook, json!({ "code": "A", "level": "1", "pet": {}, "size": 1 })).await.unwrap();
    assert_has(call(&webhook, json!({ "code": "0123456789" })).await.unwrap_err(), "longer than 9");
}

#[test]
fn references_that_multiply_stay_small_or_are_refused() {
    let chain = |length: usize, link: fn(Value) -> Value| {
        let links = (0..length).map(|n| (format!("s{n}"), link(reference(&format!("s{}", n + 1)))));
        let schemas = links.chain([(format!("s{length}"), json!({ "type": "string" }))]);
        taking(reference("s0"), schemas.collect())
    };
    let doubling = only(chain(100, |next| json!({ "properties": { "a": next, "b": next } })));
    assert!(doubling.definition().parameters.to_string().len() < 10_000);
    only(chain(395, |next| json!({ "properties": { "a": next } })));
    for (refused, cause) in [
        (chain(1000, |next| next), "more than 400 schemas"),
        (chain(100, |next| json!({ "allOf": vec![next; 9] })), "over 1 MiB"),
    ] {
        assert_has(&refused.build().unwrap().left_out()[0], cause);
    }
}

#[tokio::test]
async fn a_slip_that_no_value_could_satisfy_is_read_as_it_was_meant() {
    let description = r#"
openapi: 3.0.3
servers: [{ url: https://api.example }]
x-keys: { 200: a, true: b, 1.5: c, 2027-01-05: 99999999999999999999 }
paths:
  /:
    get:
      parameters:
        - { name: ids, in: query, schema: { type: array, items: { type: integer }, enum: ["1", "2"] } }
        - { name: on, in: query, schema: { type: boolean, enum: ["true", "false"] } }
        - { name: level, in: query, schema: { type: integer, enum: [low, high], minimum: -9223372036854776000, maximum: .inf } }
        - { name: code, in: query, schema: { type: string, pattern: "/^[a-z]+$/i" } }
"#;
    let (webhook, context) = (only(OpenApi::text(description)), context(Value::Null));
    let given = json!({ "ids": [2], "on": true, "level": 1, "code": "Ab" });
    let shown = webhook.dry_run(given, &context).await.unwrap();
    assert_has(shown, "/?ids=2&on=true&level=1&code=Ab");
    assert_has(call(&webhook, json!({ "ids": [3] })).await.unwrap_err(), "invalid arguments");
}

#[test]
fn whatever_is_copied_into_every_operation_counts_towards_the_limit() {
    let long = "x".repeat(900_000);
    for operation in [
        json!({ "description": long }),
        json!({ "parameters": [{ "name": "a", "in": "query", "description": long }] }),
        json!({ "parameters": [{ "name": long, "in": "nowhere" }] }),
        json!({ "requestBody": json_body(json!({ "properties": { &long: {} } })) }),
    ] {
        let shared = (0..1000).map(|n| (format!("/{n}"), reference("item"))).collect();
        let api = describe(shared, json!({ "item": { "post": operation } }));
        assert_has(api.base_url("https://api.example").build().unwrap_err(), "over 8 MiB");
    }
}

#[test]
fn an_operation_that_loses_a_pattern_counts_once_towards_the_limit() {
    let parameter = json!({
        "name": "a", "in": "query", "description": "x".repeat(900_000), "schema": { "pattern": "^[a-z" },
    });
    let shared = (0..6).map(|n| (format!("/{n}"), reference("item"))).collect();
    let api = describe(shared, json!({ "item": { "get": { "parameters": [parameter] } } }));
    assert_eq!(api.base_url("https://api.example").build().unwrap().webhooks().len(), 6);
}
