//! Answers that fit a schema.

use agent_core::output::{FieldType, OutputSettings, find_json};
use agent_core::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Invoice {
    vendor: String,
    #[schemars(range(min = 0))]
    total: f64,
}

async fn read(schema: &OutputSchema, reply: Value) -> Result<Value, String> {
    let agent = assistant("a", &script().say(reply.to_string()))
        .output(schema.clone().retries(0))
        .build()
        .unwrap();
    agent
        .run(local(), "Go.")
        .await
        .map(|outcome| outcome.parse().unwrap())
        .map_err(|failed| failed.to_string())
}

#[tokio::test]
async fn it_works_with_tools_and_a_wrong_reply_goes_back_with_its_faults() {
    let model = script()
        .call("t", json!({}))
        .say(r#"{"total": -1}"#)
        .say("Here:\n```json\n{\"vendor\": \"Acme\", \"total\": 2}\n```");
    let agent = assistant("a", &model)
        .tool(Counter::default().tool("t"))
        .output(OutputSchema::of::<Invoice>().unwrap())
        .build()
        .unwrap();
    let outcome = agent.run(local(), "Read it.").await.unwrap();
    assert_eq!(outcome.parse::<Invoice>().unwrap(), Invoice { vendor: "Acme".into(), total: 2.0 });
    assert_eq!(outcome.history.len(), 4, "the wrong reply is not stored");

    let requests = model.requests();
    assert!(requests[0].messages[0].text().contains(r#""vendor""#));
    assert_eq!(
        requests.iter().map(|request| request.output_schema.is_some()).collect::<Vec<_>>(),
        [false, false, true]
    );
    let correction = requests[2].messages.last().unwrap().text();
    assert!(correction.contains("vendor") && correction.contains("/total"), "{correction}");
}

#[tokio::test]
async fn retries_are_bounded() {
    let model = script().say("No.").say("Still no.").say("Never.");
    let failed = assistant("a", &model)
        .output(OutputSchema::of::<Invoice>().unwrap())
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap_err();
    assert!(matches!(failed.error, Error::Output { reply, .. } if reply == "Never."));
    assert!(model.requests()[0].output_schema.is_some());
    model.finish().unwrap();
}

#[tokio::test]
async fn fields_are_enforced_and_defaults_filled_at_any_depth() {
    let schema = OutputSchema::from_fields([
        Field::string("name").display_name("Name").required().min_length(1).max_length(3),
        Field::boolean("paid").default_value(false),
        Field::array("tags", FieldType::String).options(["a", "b"]).max_length(1),
        Field::object("address", [Field::string("country").default_value("NO")]),
        Field::objects(
            "lines",
            [
                Field::integer("count").minimum(1).maximum(9).default_value(1),
                Field::number("price"),
            ],
        ),
    ])
    .unwrap();
    let filled = read(&schema, json!({"name": "Ana", "paid": null, "tags": null, "address": {}, "lines": [{"price": 1.5}]})).await;
    assert_eq!(
        filled.unwrap(),
        json!({"name": "Ana", "paid": false, "address": {"country": "NO"}, "lines": [{"count": 1, "price": 1.5}]})
    );

    let error = read(
        &schema,
        json!({"name": "Anna", "tags": ["c", "a"], "lines": [{"count": 10}], "extra": 1}),
    )
    .await
    .unwrap_err();
    assert!(
        ["/name", "/tags/0", "/tags:", "/lines/0/count", "extra"]
            .iter()
            .all(|fault| error.contains(fault)),
        "{error}"
    );
}

#[test]
fn contradictory_fields_are_all_reported() {
    let faults = OutputSchema::from_fields([
        Field::string("a").minimum(1),
        Field::integer("a").minimum(2).maximum(1),
        Field::object(
            "c",
            [Field::integer("d").options(["x"]), Field::boolean("e").default_value("yes")],
        ),
    ]);
    let fields: Vec<_> = faults.unwrap_err().into_iter().map(|fault| fault.field).collect();
    assert_eq!(
        fields,
        [
            "fields.0.minimum",
            "fields.1.name",
            "fields.1.minimum",
            "fields.2.fields.0.options",
            "fields.2.fields.1.default"
        ]
    );
}

#[tokio::test]
async fn a_sample_gives_its_shape_and_no_more() {
    let schema = OutputSchema::from_sample(
        &json!({"total": 100, "note": null, "lines": [{"sku": "a", "size": "M"}, {"sku": "b"}]}),
    )
    .unwrap();
    read(&schema, json!({"total": 99.5, "note": "late", "lines": [{"sku": "c"}]})).await.unwrap();
    let error = read(&schema, json!({"total": "1", "note": null, "lines": [{"size": "L"}]}))
        .await
        .unwrap_err();
    assert!(error.contains("/total") && error.contains("sku"), "{error}");
}

#[tokio::test]
async fn defaults_are_found_through_references_and_settings_take_one_source() {
    let schema = json!({"$ref": "#/$defs/node", "$defs": {"node": {"properties": {
        "size": {"default": 1}, "next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]},
    }}}});
    let settings = |json| serde_json::from_value::<OutputSettings>(json).unwrap().build();
    let filled = read(&settings(json!({"schema": schema})).unwrap(), json!({"next": {}})).await;
    assert_eq!(filled.unwrap(), json!({"size": 1, "next": {"size": 1}}));
    assert!(
        settings(json!({"schema": {}, "sample": {}}))
            .unwrap_err()
            .to_string()
            .contains("exactly one")
    );
    assert!(settings(json!({"schema": {"$ref": "file:///absent.json"}})).is_err());
}

#[test]
fn the_answer_is_found_and_a_draft_is_never_taken_for_it() {
    let draft = "```json\n{\"total\": 40}\n```";
    let answer = r#"{"total": 42}"#;
    for reply in [
        format!("<think>{draft} or {{</think>{answer}"),
        format!("<think>{draft}</think>\n```json\n{answer}\n```\nAnything else?"),
        format!("The template opened it. {draft}\n</think>\n{answer}"),
        format!("First I thought\n{draft}\nbut with the tax it is {answer}"),
        format!("{draft}\nCorrected:\n```JSON\r\n{answer}\r\n```\r\n"),
        format!("For {{customer}}, as [1] and [the terms](x) say:\n{answer}\nThat is all [2]"),
        format!("```sh\nsum --all\n```\ngives ```{answer}``` in all."),
        format!("```json\n{answer}"),
    ] {
        assert_eq!(find_json(&reply).ok(), Some(json!({"total": 42})), "{reply}");
    }
    for reply in [
        format!("<think>{draft}</think>I cannot say."),
        format!("<think>It may be {answer}"),
        format!("{draft}\nNo, it is {answer}, with the tax."),
        format!("{draft}\nNo: {{'total': 42}}"),
        format!("{draft}\nNo: {{\"total\": 42, \"lines\": [{{\"total\": 40}}"),
        format!("I cannot give {answer} as you ask."),
    ] {
        assert_eq!(find_json(&reply).ok(), None, "{reply}");
    }
    let quoting = json!({"text": "``` </think> } \" {"});
    assert_eq!(find_json(&format!("<think></think>Here:\n```\n{quoting}\n```")).unwrap(), quoting);
    assert_eq!(find_json("It is\n```json\n42\n```\nin all.").unwrap(), 42);
}

#[tokio::test]
async fn reasoning_before_the_json_and_certain_slips_cost_no_retry() {
    let schema = OutputSchema::from_fields([
        Field::string("city"),
        Field::integer("days"),
        Field::array("tags", FieldType::String),
    ]);
    let model =
        script().say(r#"<think>Hmm.</think>{"city": "Oslo", "days": 3.0, "tags": "[\"a\"]"}"#);
    let agent = assistant("a", &model).output(schema.unwrap().retries(0)).build().unwrap();
    let data: Value = agent.run(local(), "Go.").await.unwrap().parse().unwrap();
    assert_eq!(data, json!({"city": "Oslo", "days": 3, "tags": ["a"]}));
}

#[tokio::test]
async fn a_refiner_reads_the_verdict_after_the_reasoning() {
    let verdict = r#"<think>{"accepted": false}? No.</think>{"accepted": true}"#;
    let writer = assistant("writer", &script().say("Draft.")).build().unwrap();
    let critic = assistant("critic", &script().say(verdict)).build().unwrap();
    let refiner = Refiner::builder("refine", writer, critic).build().unwrap();
    assert_eq!(refiner.run(local(), "Slogan.").await.unwrap().text(), "Draft.");
}

async fn partial_outputs(reply: &str) -> Vec<serde_json::Value> {
    let schema = OutputSchema::from_schema(json!({"type": "object"})).unwrap();
    let agent = assistant("a", &script().say(reply)).output(schema).build().unwrap();
    let (events, _) = streamed(agent.run(local(), "Go.")).await;
    let data = events.into_iter().filter_map(|event| match event.kind {
        EventKind::PartialOutput { data } => Some(data),
        _ => None,
    });
    data.collect()
}

#[tokio::test]
async fn brackets_in_the_prose_around_a_reply_do_not_disturb_its_partial_output() {
    let json = r#"{"name": "Rex the dog", "tags": ["a ] b", "c"], "kg": 12.5}"#;
    let alone = partial_outputs(json).await;
    assert!(alone.contains(&json!({"name": "Rex the "})), "{alone:?}");
    assert_eq!(alone.last(), Some(&serde_json::from_str(json).unwrap()));

    let after = format!("```json\n{json}\n```\nSee [1] and {{this}}, or [the docs](x).");
    assert_eq!(partial_outputs(&after).await, alone);
    let before = partial_outputs(&format!("See [1]: \n```json\n{json}\n```")).await;
    assert!(before.ends_with(&alone[1..]), "{before:?}");

    let (short, link) = (r#"{"ok": true}"#, "[the documentation for details](x)");
    for reply in [format!("{short}\nSee {link}."), format!("{link}\n{short}")] {
        assert_eq!(partial_outputs(&reply).await.last(), Some(&json!({"ok": true})), "{reply}");
    }
}
