use super::*;

#[tokio::test]
async fn yaml_gives_the_same_tool_as_the_builder() {
    let yaml = r#"
name: order-status
description: Looks up one order.
method: post
url: "https://shop.example/#{shop}/orders/#{order_id}"
headers: { Authorization: "Bearer #{token}", X-Version: 2024.10 }
parameters:
  order_id: { type: string }
body_schema: { type: object, properties: { note: { type: string } } }
jmespath_query: "{state: status, eta: delivery.date}"
mock_response_enabled: false
mock_response: { status: shipped, delivery: { date: "2027-01-05" } }
"#;
    let read = WebhookBuilder::from(serde_saphyr::from_str::<WebhookSettings>(yaml).unwrap());
    let built = Webhook::post("order-status", "https://shop.example/#{shop}/orders/#{order_id}")
        .description("Looks up one order.")
        .header("Authorization", "Bearer #{token}")
        .header("X-Version", "2024.10")
        .parameter("order_id", text())
        .body_schema(json!({ "type": "object", "properties": { "note": text() } }));
    let (read, built) = (read.build().unwrap(), built.build().unwrap());
    assert_eq!(read.definition(), built.definition());

    let (arguments, run) =
        (json!({ "order_id": "7", "note": "hi" }), context(json!({ "shop": "berlin" })));
    assert_eq!(
        read.dry_run(arguments.clone(), &run).await.unwrap(),
        built.dry_run(arguments, &run).await.unwrap()
    );
}

#[test]
fn every_fault_is_reported_at_once() {
    let faults = try_hook(json!({
        "url": "shop.example/orders",
        "headers": { "Bad Name": "x" },
        "parameters": { "unused": text(), "short": "string" },
        "body_schema": { "type": "strin" },
        "auth": { "type": "bearer", "token": "sk-live-123" },
        "jmespath_query": "a[",
        "save": { "a b": "a" },
        "mock_response_enabled": true,
        "timeout_secs": 0,
        "retries": 99,
    }))
    .unwrap_err();
    assert!(!faults.to_string().contains("sk-live"));
    let expected = "auth.token,body_schema,headers.Bad Name,jmespath_query,method,mock_response,\
                    parameters.short,parameters.unused,retries,save.a b,timeout_secs,url";
    assert_eq!(fields(faults).join(","), expected);
}

#[test]
fn each_fault_names_its_remedy() {
    let optional = json!({ "v": { "type": "string", "required": false } });
    for (mut settings, remedy) in [
        (json!({ "url": "https://h.example/#{v}", "parameters": optional }), "give it a `default`"),
        (
            json!({ "url": "https://h.example/?q=#{v}+#{w}", "parameters": optional }),
            "give it a `default`",
        ),
        (json!({ "url": "https://h.example/?#{v}=1" }), "name cannot be a placeholder"),
        (json!({ "url": "https://ana:pw@h.example/" }), "`auth`"),
        (json!({ "url": "https://h.example/#top" }), "%23"),
        (json!({ "url": "https://h.example/#{a b}" }), "##{"),
        (json!({ "url": "file:///notes" }), "https://"),
        (
            json!({ "url": "https://h.example/#{v}", "parameters": { "v": { "type": "integer", "default": "x" } } }),
            "default",
        ),
        (json!({ "headers": { "Host": "#{v}" } }), "placeholder"),
        (json!({ "headers": { "x-a": "1", "X-A": "2" } }), "twice"),
        (json!({ "body": "{\"q\": \"#{v}\"}" }), "write it as an object"),
        (json!({ "body": [1], "body_schema": { "type": "object" } }), "both must be objects"),
        (json!({ "body_schema": { "type": "object", "requierd": ["a"] } }), "write `required`"),
        (json!({ "body_schema": { "$ref": "other.json" } }), "not a valid JSON Schema"),
        (json!({ "auth": { "type": "api_key", "key": "#{k}" } }), "`header` or `query`"),
        (
            json!({ "auth": { "type": "bearer", "token": "#{v}" }, "parameters": { "v": text() } }),
            "may not choose",
        ),
    ] {
        settings["method"] = json!("POST");
        settings.as_object_mut().unwrap().entry("url").or_insert(json!("https://h.example/"));
        assert_has(try_hook(settings).unwrap_err(), remedy);
    }
}

#[test]
fn blank_fields_of_an_exported_webhook_are_no_fault() {
    let blank = json!({ "url": "https://h.example", "method": "GET", "headers": {}, "body": {}, "body_schema": {}, "jmespath_query": "", "mock_response": {} });
    assert!(try_hook(blank).is_ok());
}
