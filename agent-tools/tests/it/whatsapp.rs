use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_core::{Caller, Context, Subagent, Tool};
use agent_tools::{
    TemplateHeader, TemplateMedia, WhatsAppBuilder, WhatsAppSettings, WhatsAppTemplate,
};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

fn accepted() -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(json!({ "messages": [{ "id": "wamid.1" }] }))
}

fn refused(status: u16, code: i64) -> ResponseTemplate {
    let error = json!({ "code": code, "message": "Failed", "error_data": { "details": format!("about {SECRET}") } });
    ResponseTemplate::new(status).set_body_json(json!({ "error": error }))
}

fn run_for(recipient: &str) -> Context {
    let caller =
        Caller::local().secret("whatsapp_token", SECRET).variable("whatsapp_phone_number_id", 1055);
    Context::new(caller.variable("whatsapp_to", recipient).variable("name", "Ana"))
}

fn run() -> Context {
    run_for("+15555550100")
}

fn note(api: &Api) -> WhatsAppBuilder {
    WhatsAppTemplate::builder("order-note", "en_US")
        .base_url(api.url("/"))
        .parameter("note", json!({ "type": "string" }))
        .body(["#{name}", "#{note}"])
}

fn hello() -> Value {
    json!({ "note": "hello" })
}

#[tokio::test]
async fn a_positional_template_is_sent_to_the_runs_recipient() {
    let api = Api::answering(accepted()).await;
    let tool = note(&api).api_version("v23.0").build().unwrap();
    assert_has(
        call_in(&tool, json!({ "note": " two\r\n\tlines      here" }), &run()).await.unwrap(),
        "wamid.1",
    );
    assert_eq!(api.target().await, "/v23.0/1055/messages");
    assert_eq!(api.header("authorization").await.unwrap(), format!("Bearer {SECRET}"));
    let texts =
        json!([{ "type": "text", "text": "Ana" }, { "type": "text", "text": "two lines here" }]);
    let expected = json!({
        "messaging_product": "whatsapp",
        "recipient_type": "individual",
        "to": "+15555550100",
        "type": "template",
        "template": {
            "name": "order_note",
            "language": { "code": "en_US", "policy": "deterministic" },
            "components": [{ "type": "body", "parameters": texts }],
        },
    });
    assert_eq!(api.body().await, expected);
}

#[tokio::test]
async fn named_values_a_header_and_buttons_come_from_yaml() {
    let yaml = r##"
name: invoice
language: de
parameters: { order: { type: string } }
header: { type: document, link: "https://shop.example/#{order}.pdf", filename: "#{order}.pdf" }
body: { first_name: "#{name}" }
buttons:
  - { type: url, value: "orders/#{order}" }
  - { type: quick_reply, index: 2, value: "stop #{order}" }
  - { type: copy_code, index: 3, value: SAVE10 }
"##;
    let api = Api::answering(accepted()).await;
    let tool = WhatsAppBuilder::from(serde_saphyr::from_str::<WhatsAppSettings>(yaml).unwrap());
    call_in(&tool.base_url(api.url("")).build().unwrap(), json!({ "order": "A?1" }), &run())
        .await
        .unwrap();
    let button = |sub_type, index, value| json!({ "type": "button", "sub_type": sub_type, "index": index, "parameters": [value] });
    let document = json!({ "link": "https://shop.example/A%3F1.pdf", "filename": "A?1.pdf" });
    let expected = json!([
        { "type": "header", "parameters": [{ "type": "document", "document": document }] },
        { "type": "body", "parameters": [{ "type": "text", "parameter_name": "first_name", "text": "Ana" }] },
        button("url", "0", json!({ "type": "text", "text": "orders/A%3F1" })),
        button("quick_reply", "2", json!({ "type": "payload", "payload": "stop A?1" })),
        button("copy_code", "3", json!({ "type": "coupon_code", "coupon_code": "SAVE10" })),
    ]);
    assert_eq!(api.body().await["template"]["components"], expected);
}

#[tokio::test]
async fn a_value_cannot_lead_a_button_to_another_page() {
    let api = Api::answering(accepted()).await;
    let tool = note(&api).button(0, agent_tools::ButtonKind::Url, "#{note}/track").build().unwrap();
    assert_has(call_in(&tool, json!({ "note": ".." }), &run()).await.unwrap_err(), "`note`");
}

#[tokio::test]
async fn the_model_chooses_the_recipient_only_if_the_author_says_so() {
    let api = Api::answering(accepted()).await;
    let arguments = json!({ "note": "hi", "whatsapp_to": "+15555550199" });
    assert!(call_in(&note(&api).build().unwrap(), arguments.clone(), &run()).await.is_err());
    assert!(api.requests().await.is_empty());

    let open = note(&api).parameter("whatsapp_to", json!({ "type": "string" }));
    call_in(&open.build().unwrap(), arguments, &run()).await.unwrap();
    assert_eq!(api.body().await["to"], "+15555550199");
}

#[tokio::test]
async fn numbers_are_tidied_and_must_have_a_country_code() {
    let api = Api::answering(accepted()).await;
    let tool = note(&api).build().unwrap();
    for number in [
        "15555550100",
        "0049301234567",
        "+0301234567",
        "+1 555 555 0100 ext 2",
        "+1",
        "+15555550100,+15555550101",
    ] {
        assert_has(call_in(&tool, hello(), &run_for(number)).await.unwrap_err(), "country code");
    }
    assert!(api.requests().await.is_empty());
    for (typed, key, sent) in [
        ("+1 (555) 555-0100", "to", "+15555550100"),
        ("+44 (0)20 7946 0000", "to", "+442079460000"),
        ("US.1349", "recipient", "US.1349"),
    ] {
        call_in(&tool, hello(), &run_for(typed)).await.unwrap();
        assert_eq!(api.body().await[key], sent);
    }
}

#[tokio::test]
async fn values_are_checked_before_sending_and_by_a_mock_too() {
    let api = Api::answering(accepted()).await;
    let header = TemplateHeader::Text { text: "#{note}".into(), name: None };
    for builder in [note(&api), note(&api).mock()] {
        let (plain, headed) =
            (builder.clone().build().unwrap(), builder.header(header.clone()).build().unwrap());
        assert_has(
            call_in(&plain, json!({ "note": " \n" }), &run()).await.unwrap_err(),
            "`note` is empty",
        );
        assert_has(
            call_in(&plain, json!({ "note": "é".repeat(32_766) }), &run()).await.unwrap_err(),
            "32,768",
        );
        assert_has(
            call_in(&headed, json!({ "note": "é".repeat(61) }), &run()).await.unwrap_err(),
            "60",
        );
    }
    let no_account = context(json!({ "whatsapp_to": "+15555550100", "name": "Ana" }));
    assert_has(
        call_in(&note(&api).mock().build().unwrap(), hello(), &no_account).await.unwrap(),
        "mock",
    );
    assert!(api.requests().await.is_empty());
}

#[tokio::test]
async fn errors_are_explained_by_code_and_only_deferrals_are_retried() {
    for (response, explanation, requests) in [
        (refused(404, 132_001), "no approved template", 1),
        (refused(500, 190), "renew", 1),
        (refused(400, 130_429), "too fast", 2),
        (refused(400, 999), "error 999", 1),
    ] {
        let api = Api::answering(response).await;
        let tool = note(&api).retries(1).build().unwrap();
        let error = tool.call(hello(), &run()).await.unwrap_err();
        assert_has(&error, explanation);
        assert_has(&error, "about [redacted]");
        assert_eq!(api.requests().await.len(), requests);
    }
}

#[tokio::test]
async fn a_send_with_an_unknown_outcome_is_repeated_by_nobody() {
    let late = accepted().set_delay(Duration::from_secs(30));
    for response in
        [refused(500, 131_000), ResponseTemplate::new(502), ResponseTemplate::new(200), late]
    {
        let api = Api::answering(response).await;
        let tool = note(&api).retries(3).timeout(Duration::from_secs(1)).build().unwrap();
        let run = run();
        assert_has(call_in(&tool, hello(), &run).await.unwrap_err(), "may have taken effect");
        assert_has(call_in(&tool, hello(), &run).await.unwrap_err(), "not sent again");
        assert_eq!(api.requests().await.len(), 1);
    }
}

#[tokio::test]
async fn a_message_with_a_known_outcome_may_be_sent_again() {
    let held = json!({ "messages": [{ "id": "wamid.2", "message_status": "held_for_quality_assessment" }] });
    let api = Api::answering(ResponseTemplate::new(200).set_body_json(held)).await;
    let (tool, run) = (note(&api).build().unwrap(), run());
    for _ in 0..2 {
        assert_has(call_in(&tool, hello(), &run).await.unwrap(), "holds it back");
    }
}

#[tokio::test]
async fn a_dry_run_shows_the_message_and_not_the_token() {
    let api = Api::answering(accepted()).await;
    let shown = note(&api).build().unwrap().dry_run(hello(), &run()).await.unwrap();
    assert_has(&shown, &format!("POST {}\n", api.url("/v25.0/1055/messages")));
    assert_has(&shown, "Bearer [redacted]");
    assert_has(&shown, r#""text":"hello""#);
    assert!(api.requests().await.is_empty());
}

#[test]
fn every_fault_is_reported_at_once() {
    let faults = WhatsAppTemplate::builder("Reminder", "")
        .parameter("picture", json!({ "type": "string" }))
        .header(TemplateHeader::Image(TemplateMedia::link("#{picture}")))
        .named_body([("1", "x")])
        .button(10, agent_tools::ButtonKind::Url, "x")
        .phone_number_id("+15555550100")
        .access_token("EAAB123")
        .api_version("25")
        .build()
        .unwrap_err();
    assert!(!faults.to_string().contains("EAAB"));
    let expected = "access_token api_version body buttons.0.index header.link language phone_number_id template";
    assert_eq!(fields(faults).join(" "), expected);
}

#[tokio::test]
async fn an_approval_names_the_recipient() {
    let api = Api::answering(accepted()).await;
    let tool = note(&api).require_approval().build().unwrap();
    let asked = call_in(&tool, hello(), &run()).await.unwrap_err();
    assert_has(asked, r#""(recipient)":"+15555550100""#);
    assert!(api.requests().await.is_empty());
}

#[tokio::test]
async fn an_escaped_token_is_masked_in_the_details() {
    let body = json!({ "error": { "code": 190, "message": SECRET } }).to_string();
    let response = ResponseTemplate::new(401).set_body_string(body.replace('<', r"\u003c"));
    let api = Api::answering(response).await;
    let tool = note(&api).build().unwrap();
    // Not through `invoke`, which would mask once more.
    assert_has(tool.call(hello(), &run()).await.unwrap_err(), "Details: [redacted]");
}

#[tokio::test]
async fn a_body_may_be_long_only_when_it_stands_alone() {
    let api = Api::answering(accepted()).await;
    let long = json!({ "note": "é".repeat(1022) });
    call_in(&note(&api).build().unwrap(), long.clone(), &run()).await.unwrap();
    let headed = note(&api).header(TemplateHeader::Text { text: "Hi".into(), name: None });
    assert_has(call_in(&headed.build().unwrap(), long, &run()).await.unwrap_err(), "1,024");
}

#[tokio::test]
async fn a_pasted_number_is_read() {
    let api = Api::answering(accepted()).await;
    let tool = note(&api).build().unwrap();
    for pasted in [
        "\u{202a}+1\u{a0}555\u{2011}555\u{2011}0100\u{202c}",
        "＋１（５５５）５５５０１００",
        "\u{200e}+١٥٥٥٥٥٥٠١٠٠",
    ] {
        call_in(&tool, hello(), &run_for(pasted)).await.unwrap();
        assert_eq!(api.body().await["to"], "+15555550100");
    }
}

#[tokio::test]
async fn a_lack_of_permission_is_not_sent_whatever_the_status() {
    let api = Api::answering(refused(500, 3)).await;
    let refusal = call_in(&note(&api).build().unwrap(), hello(), &run()).await.unwrap_err();
    assert!(refusal.starts_with("not sent: the access token lacks permission"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_out_the_limit_for_one_recipient() {
    // The server's thread cannot read the paused clock.
    let (millis, first) = (Arc::new(AtomicU64::new(0)), OnceLock::new());
    let clock = Arc::clone(&millis);
    let api = Api::answering(move |_: &wiremock::Request| {
        let now = clock.load(Ordering::Relaxed);
        if now - first.get_or_init(|| now) >= 6000 { accepted() } else { refused(400, 131_056) }
    })
    .await;
    let tool = note(&api).retries(3).timeout(Duration::from_secs(86_400)).build().unwrap();
    // Left alone, a paused clock would jump to the timeout while the request is under way.
    let ticking = async {
        loop {
            std::thread::sleep(Duration::from_millis(1));
            millis.fetch_add(20, Ordering::Relaxed);
            tokio::time::advance(Duration::from_millis(20)).await;
        }
    };
    let run = run();
    tokio::select! {
        sent = call_in(&tool, hello(), &run) => assert_has(sent.unwrap(), "wamid.1"),
        () = ticking => {}
    }
    assert_eq!(api.requests().await.len(), 2);
}

#[tokio::test]
async fn an_approval_binds_the_message() {
    let api = Api::answering(accepted()).await;
    let model = agent_core::testing::ScriptedModel::new().call("order-note", hello());
    let agent = agent_core::Assistant::builder("desk").prompt("Help.").model(model);
    let agent = agent.tool(note(&api).require_approval().build().unwrap()).build().unwrap();
    let caller = |name: &str| {
        let caller = Caller::local()
            .secret("whatsapp_token", SECRET)
            .variable("whatsapp_phone_number_id", 1055);
        caller.variable("whatsapp_to", "+15555550100").variable("name", name)
    };
    let paused = agent.run(caller("Ana"), "Tell me").await.unwrap();
    assert_has(paused.pending()[0].request.as_ref().unwrap(), r#""text":"Ana""#);
    let resumed =
        agent.resume(caller("Bo"), [paused.pending()[0].approve()]).history(paused.history);
    assert_has(resumed.await.unwrap().pending()[0].request.as_ref().unwrap(), r#""text":"Bo""#);
    assert!(api.requests().await.is_empty());
}
