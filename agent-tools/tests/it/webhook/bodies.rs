use super::*;

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

#[tokio::test]
async fn values_go_into_the_tree_and_keep_their_type() {
    let api = api().await;
    let tool = hook(json!({
        "method": "post",
        "url": api.url("/"),
        "body": { "q": "#{v}", "tags": "#{tags}", "line": ["n=#{n}", "#{n}"], "note": "#{note}" },
        "parameters": { "note": { "type": "string", "required": false } },
    }));
    let run = context(json!({ "v": "a \"b\"\nc", "tags": ["a", "b"], "n": 7 }));
    call_in(&tool, json!({}), &run).await.unwrap();
    assert_eq!(
        api.body().await,
        json!({ "q": "a \"b\"\nc", "tags": ["a", "b"], "line": ["n=7", 7] })
    );
    assert_eq!(api.header("content-type").await.unwrap(), "application/json");
}

#[tokio::test]
async fn parameters_and_body_stand_side_by_side_under_their_own_spelling() {
    let api = api().await;
    let tool = hook(json!({
        "method": "PATCH",
        "url": api.url("/orders/#{order_id}"),
        "headers": { "Content-Type": "application/merge-patch+json" },
        "parameters": { "order_id": text() },
        "body_schema": object(json!({ "sessionInfo": text() })),
    }));
    call(&tool, json!({ "order_id": "7", "sessionInfo": "x" })).await.unwrap();
    assert_eq!(api.body().await, json!({ "sessionInfo": "x" }));
    assert_eq!(
        api.last().await.headers.get_all("content-type").iter().collect::<Vec<_>>(),
        ["application/merge-patch+json"]
    );

    assert_has(
        call(&tool, json!({ "order_id": "7", "sessionInfo": 1 })).await.unwrap_err(),
        "/sessionInfo",
    );
    assert_has(call(&tool, json!({ "order_id": "7", "admin": true })).await.unwrap_err(), "admin");
    assert_eq!(api.requests().await.len(), 1);
}

#[tokio::test]
async fn a_body_that_clashes_or_is_no_plain_object_moves_under_body() {
    let api = api().await;
    for (schema, body) in [
        (object(json!({ "id": text() })), json!({ "id": "new" })),
        (json!({ "type": "array", "items": text() }), json!(["a"])),
        (
            json!({ "anyOf": [object(json!({ "a": text() })), object(json!({ "b": text() }))] }),
            json!({ "b": "x" }),
        ),
    ] {
        let tool = hook(
            json!({ "method": "PUT", "url": api.url("/users/#{id}"), "parameters": { "id": text() }, "body_schema": schema }),
        );
        assert_eq!(tool.definition().parameters["type"], "object");
        assert_eq!(tool.definition().parameters.get("anyOf"), None);
        call(&tool, json!({ "id": "old", "body": body })).await.unwrap();
        assert_eq!((api.target().await, api.body().await), ("/users/old".into(), body));
    }
}

#[tokio::test]
async fn fixed_keys_are_neither_seen_nor_overridden() {
    let api = api().await;
    let mut schema = object(json!({
        "customer": text(),
        "note": text(),
        "meta": object(json!({ "source": text(), "mood": text() })),
    }));
    schema["required"] = json!(["customer", "note"]);
    schema["additionalProperties"] = json!(true);
    let fixed = json!({ "customer": "#{customer}", "meta": { "source": "bot" }, "rights": { "read": true } });
    let tool = hook(
        json!({ "method": "POST", "url": api.url("/"), "body_schema": schema, "body": fixed }),
    );
    let shown = tool.definition().parameters.to_string();
    assert!(!shown.contains("customer") && !shown.contains("source"), "{shown}");

    let written = json!({ "note": "hi", "customer": "other", "meta": { "mood": "calm" }, "rights": { "write": true } });
    call_in(&tool, written, &context(json!({ "customer": 17 }))).await.unwrap();
    let sent = json!({ "note": "hi", "customer": 17, "meta": { "mood": "calm", "source": "bot" }, "rights": { "read": true } });
    assert_eq!(api.body().await, sent);
}

#[tokio::test]
async fn the_model_can_name_only_variables_that_it_was_shown_and_never_a_secret() {
    let api = api().await;
    let tool = hook(json!({
        "method": "POST",
        "url": api.url("/#{shop}"),
        "description": "Greet with #{name}. The key is #{token}.",
        "body_schema": object(json!({ "note": { "type": "string", "description": "Cite #{order}" } })),
    }));
    let run =
        context(json!({ "name": "Ana", "order": "#{name}", "shop": "berlin", "margin": 0.4 }));
    call_in(&tool, json!({ "note": "#{name} #{order} #{shop} #{margin} #{" }), &run).await.unwrap();
    assert_eq!(api.body().await["note"], "Ana #{name} #{shop} #{margin} #{");

    assert_has(call_in(&tool, json!({ "note": "#{token}" }), &run).await.unwrap_err(), "secret");
    assert_eq!(api.requests().await.len(), 1);
}

#[tokio::test]
async fn forms_repeat_lists_and_bracket_nested_keys() {
    let api = api().await;
    let body = json!({ "a": "x&y=#{n}", "b": [1, false], "c": { "d": [{ "e": "é" }] }, "f": null });
    let tool = Webhook::post("hook", api.url("/")).body(body).form().build().unwrap();
    call_in(&tool, json!({}), &context(json!({ "n": 1 }))).await.unwrap();
    assert_eq!(api.last().await.body, b"a=x%26y%3D1&b=1&b=false&c%5Bd%5D%5B0%5D%5Be%5D=%C3%A9");
    assert_eq!(api.header("content-type").await.unwrap(), "application/x-www-form-urlencoded");
}

#[tokio::test]
async fn references_still_resolve_after_the_body_moves() {
    let schema = json!({
        "type": "object",
        "$defs": { "Name": { "type": "string" } },
        "properties": { "name": { "$ref": "#/$defs/Name" }, "child": { "$ref": "#" } },
    });
    let tool = Webhook::post("hook", "https://shop.example/")
        .body_schema(schema)
        .mock_response(json!(1))
        .build()
        .unwrap();
    assert!(call(&tool, json!({ "body": { "child": { "name": "a" } } })).await.is_ok());
    assert_has(
        call(&tool, json!({ "body": { "child": { "name": 1 } } })).await.unwrap_err(),
        "/body/child/name",
    );
}

#[tokio::test]
async fn schemas_pasted_from_openapi_mean_what_they_did_there() {
    let schema = object(json!({
        "n": { "type": "number", "minimum": 0, "exclusiveMinimum": true, "required": true, "example": 1 },
        "s": { "type": "string", "nullable": true },
    }));
    let tool = Webhook::post("hook", "https://shop.example/")
        .body_schema(schema)
        .mock_response(json!(1))
        .build()
        .unwrap();
    assert!(call(&tool, json!({ "n": 1, "s": null })).await.is_ok());
    assert!(call(&tool, json!({ "n": 0 })).await.is_err());
    assert!(call(&tool, json!({})).await.is_err());
}

#[tokio::test]
async fn no_key_of_a_form_replaces_a_fixed_field() {
    let api = api().await;
    let tool = Webhook::post("hook", api.url("/"))
        .body_schema(json!({ "type": "object" }))
        .body(json!({ "role": "guest", "meta": { "by": "bot" }, "card[id]": 1 }))
        .form()
        .build()
        .unwrap();
    for written in [
        json!({ "": { "role": "admin" } }),
        json!({ "[role]": "admin" }),
        json!({ "role[]": "admin" }),
        json!({ "meta[by]": "admin" }),
        json!({ "card": { "id": 2 } }),
    ] {
        assert_has(call(&tool, written).await.unwrap_err(), "nothing was sent");
    }
    assert!(api.requests().await.is_empty());
    call(&tool, json!({ "card[note]": "a" })).await.unwrap();
}

#[test]
fn json_is_not_sent_under_the_label_of_a_form() {
    let tool = Webhook::post("hook", "https://shop.example/")
        .header("Content-Type", "application/x-www-form-urlencoded")
        .body(json!({ "a": "#{a}" }));
    assert_eq!(fields(tool.clone().build().unwrap_err()), ["body_format"]);
    assert!(tool.form().build().is_ok());
}

#[tokio::test]
async fn a_models_slips_are_corrected_at_any_depth() {
    let api = api().await;
    let line = json!({ "type": "object", "properties": { "due": text(), "quantity": { "type": "integer" } } });
    let schema =
        json!({ "properties": { "due": text(), "lines": { "type": "array", "items": line } } });
    let hook = hook(json!({ "method": "POST", "url": api.url("/"), "body_schema": schema }));
    call(&hook, json!({ "due": null, "lines": r#"[{"due": null, "quantity": 3.0}]"# }))
        .await
        .unwrap();
    assert_eq!(api.last().await.body, br#"{"lines":[{"quantity":3}]}"#);
}
