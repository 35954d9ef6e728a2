#![expect(dead_code, reason = "the types are here for their schemas")]

use agent_models::{Dialect, ModelBuilder};
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

use crate::assembly::damage;
use crate::support::*;

#[derive(JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Shape {
    Circle { radius: f64 },
    Square { side: f64, rounded: Option<bool> },
}

#[derive(JsonSchema)]
enum Speed {
    /// By air.
    Fast,
    /// By sea.
    Slow,
}

#[derive(JsonSchema)]
struct Order {
    count: u32,
    speed: Option<Speed>,
    #[serde(default)]
    note: String,
    size: (u8, u8),
    parcel: Box<Parcel>,
}

#[derive(JsonSchema)]
struct Parcel {
    title: Option<String>,
    inner: Vec<Parcel>,
}

async fn tools_as_sent(adapter: fn(&Server) -> ModelBuilder, schemas: &[Value]) -> Value {
    let server = Server::replying([fine()]).await;
    let ask = schemas.iter().cloned().fold(hello(), Ask::tool);
    ask.plain(adapter(&server)).await.unwrap();
    server.last_body().await["tools"].take()
}

fn lacks(schema: &Value, keywords: &str) {
    let text = schema.to_string();
    for keyword in keywords.split(' ') {
        assert!(!text.contains(&format!("\"{keyword}\":")), "{keyword} in {text}");
    }
}

#[tokio::test]
async fn alternatives_at_the_root_become_one_object_that_admits_each() {
    let schemas = [schema_for!(Shape).into()];
    let anthropic = tools_as_sent(Server::anthropic, &schemas).await[0]["input_schema"].take();
    let openai = tools_as_sent(Server::openai, &schemas).await[0]["function"]["parameters"].take();
    assert_eq!(anthropic, openai);

    assert_eq!((&openai["type"], &openai["required"]), (&json!("object"), &json!(["kind"])));
    assert_eq!(openai.get("anyOf").or(openai.get("oneOf")).or(openai.get("$schema")), None);
    let outline =
        r#"Give the fields of one of these: {kind="circle", radius}; {kind="square", side}."#;
    assert_eq!(openai["description"], outline);
    let admits = |value| jsonschema::is_valid(&openai, &value);
    assert!(
        admits(json!({"kind": "circle", "radius": 1}))
            && admits(json!({"kind": "square", "side": 1}))
    );
    assert!(
        !admits(json!({"kind": "star"})) && !admits(json!({"kind": "circle", "radius": "big"}))
    );
}

#[tokio::test]
async fn references_and_all_of_at_the_root_are_merged() {
    let part = |name: &str| json!({"properties": {name: {"type": "array"}}, "required": [name]});
    let schema = json!({"allOf": [{"$ref": "#/$defs/a"}, part("b")], "$defs": {"a": part("a")}});
    let sent = tools_as_sent(Server::anthropic, &[schema]).await[0]["input_schema"].take();
    assert_eq!(sent["required"], json!(["a", "b"]));
    assert_eq!(sent["properties"]["a"], json!({"type": "array", "items": {}}));
    lacks(&sent, "allOf $ref");
}

#[tokio::test]
async fn gemini_gets_no_references_type_lists_or_constants() {
    let gemini = |server: &Server| server.openai().dialect(Dialect::Gemini);
    let sent =
        tools_as_sent(gemini, &[schema_for!(Order).into()]).await[0]["function"]["parameters"]
            .take();
    lacks(&sent, "$ref $defs $schema const oneOf prefixItems format default");
    let properties = &sent["properties"];
    assert_eq!(properties["speed"]["nullable"], true);
    assert_eq!(
        properties["speed"]["anyOf"][0],
        json!({"type": "string", "enum": ["Fast"], "description": "By air."})
    );
    let parcel = &properties["parcel"]["properties"];
    assert_eq!(parcel["title"], json!({"type": "string", "nullable": true}));
    assert_eq!(parcel["inner"]["items"], json!({"type": "object"}));
}

#[tokio::test]
async fn openais_strict_mode_requires_everything_and_its_nulls_are_taken_out_again() {
    let original: Value = schema_for!(Order).into();
    let parcel = json!({"title": null, "inner": []});
    let written =
        json!({"count": 1, "speed": null, "note": null, "size": [1, 2], "parcel": parcel});
    let call = json!({"id": "a", "function": {"name": "tool0", "arguments": written.to_string()}});
    let reply = completion(json!({"content": written.to_string(), "tool_calls": [call]}), "stop");
    let server = Server::replying([reply]).await;
    let ask = hello().tool(original.clone()).output(original.clone());
    let response = ask.plain(server.openai().strict(true)).await.unwrap();

    let body = server.last_body().await;
    let (function, format) =
        (&body["tools"][0]["function"], &body["response_format"]["json_schema"]);
    let sent = &function["parameters"];
    assert!(function["strict"] == true && format["strict"] == true && format["schema"] == *sent);
    assert_eq!(sent["required"].as_array().unwrap().len(), 5);
    assert_eq!(sent["$defs"]["Parcel"]["additionalProperties"], false);
    lacks(sent, "oneOf default prefixItems format");
    assert!(jsonschema::is_valid(sent, &written) && !jsonschema::is_valid(&original, &written));

    let meant = json!({"count": 1, "speed": null, "size": [1, 2], "parcel": parcel});
    assert_eq!(calls(&response)[0].1.parse::<Value>().unwrap(), meant);
    assert_eq!(response.message.text().parse::<Value>().unwrap(), meant);
}

#[tokio::test]
async fn a_schema_that_strict_mode_cannot_express_is_sent_as_it_is() {
    let with = |field| json!({"type": "object", "properties": {"field": field}});
    let schemas = [
        with(json!({})),
        with(json!({"type": "object"})),
        with(
            json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}),
        ),
        with(json!({"type": "integer", "enum": Vec::from_iter(0..1001)})),
        (0..11).fold(json!({"type": "string"}), |inner, _| with(inner)),
    ];
    let sent = tools_as_sent(|server| server.openai().strict(true), &schemas).await;
    for (tool, schema) in sent.as_array().unwrap().iter().zip(&schemas) {
        assert_eq!(
            (tool["function"].get("strict"), &tool["function"]["parameters"]),
            (None, schema)
        );
    }
}

#[tokio::test]
async fn anthropics_strict_mode_keeps_within_its_limits() {
    let bounded = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}});
    let server = Server::replying([fine()]).await;
    let ask = hello().output(bounded.clone()).tool(schema_for!(Order).into());
    let ask = vec![bounded; 25].into_iter().fold(ask, Ask::tool);
    let model =
        server.anthropic().strict(true).extra_body("output_config", json!({"effort": "low"}));
    ask.plain(model).await.unwrap();

    let body = server.last_body().await;
    let n = json!({"type": "integer", "description": r#"{"minimum":1}"#});
    let schema = json!({"type": "object", "properties": {"n": n}, "additionalProperties": false});
    assert_eq!(
        body["output_config"],
        json!({"effort": "low", "format": {"type": "json_schema", "schema": schema}})
    );
    let tools = body["tools"].as_array().unwrap();
    assert_eq!(tools[0].get("strict"), None, "it is recursive");
    assert_eq!(tools.iter().filter(|tool| tool["strict"] == true).count(), 19);
}

#[tokio::test]
async fn a_tool_that_changes_is_sent_anew() {
    let server = Server::replying([fine()]).await;
    for model in [server.openai(), server.anthropic()] {
        let (model, mut ask) = (model.build().unwrap(), hello().tool(json!({})));
        for description in ["Before.", "After."] {
            std::sync::Arc::make_mut(&mut ask.tools[0]).description = description.into();
            ask.send(&model, None).await.unwrap();
            assert!(server.last_body().await.to_string().contains(description));
        }
    }
}

#[tokio::test]
async fn any_json_becomes_an_object_schema_of_bounded_size() {
    let doubling = (0..40).map(|n| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), json!({"type": "object", "properties": {"a": next, "b": next}}))
    });
    let doubling = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter(doubling)});
    let mut schemas = vec![doubling, json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]})];
    let mut random = fastrand::Rng::with_seed(5);
    for original in [schema_for!(Order), schema_for!(Shape)].iter().cycle().take(400) {
        let mut schema = original.clone().into();
        (0..random.u8(1..4)).for_each(|_| damage(&mut schema, &mut random));
        schemas.push(schema);
    }
    let adapters: [fn(&Server) -> ModelBuilder; 3] = [
        |server| server.openai().strict(true),
        |server| server.openai().dialect(Dialect::Gemini),
        |server| server.anthropic().strict(true),
    ];
    for adapter in adapters {
        for tool in tools_as_sent(adapter, &schemas).await.as_array().unwrap() {
            let schema = tool.get("input_schema").unwrap_or(&tool["function"]["parameters"]);
            assert!(
                schema["type"] == "object" && schema.to_string().len() < 200_000,
                "{:.300}",
                schema.to_string()
            );
        }
    }
}
