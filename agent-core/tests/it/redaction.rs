//! A pattern is taken out of all text, whole or streamed.

use agent_core::middleware::*;
use agent_core::testing::ScriptedModel;
use agent_core::*;
use serde_json::{Value, json};

use crate::support::*;

const CARD: &str = "4111 1111 1111 1111";

fn cards() -> Redact {
    Redact::new([r"\b\d(?:[ -]?\d){12,18}\b"]).unwrap()
}

/// Streams each of its replies a few bytes at a time, with its reasoning and its arguments.
#[derive(Clone)]
struct Dribbling(ScriptedModel, usize);

#[async_trait]
impl Model for Dribbling {
    fn name(&self) -> &str {
        "dribbling"
    }
    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let mut quiet = request;
        quiet.on_text = None;
        let response = self.0.complete(quiet).await?;
        let split = |text: &str| {
            text.chars()
                .collect::<Vec<_>>()
                .chunks(self.1)
                .map(String::from_iter)
                .collect::<Vec<_>>()
        };
        let (on_text, on_delta) = (request.on_text.unwrap(), request.on_delta.unwrap());
        split(&format!("I saw {CARD}.")).iter().for_each(|text| on_delta(Delta::Reasoning(text)));
        split(&response.message.text()).iter().for_each(|text| on_text(text));
        for (index, ToolCall { id, name, arguments, .. }) in
            response.message.tool_calls.iter().enumerate()
        {
            split(arguments)
                .iter()
                .for_each(|text| on_delta(Delta::Arguments { index, id, name, text }));
        }
        Ok(response)
    }
}

#[tokio::test]
async fn a_pattern_reaches_no_model_tool_event_or_store_however_it_is_split() {
    for size in [1, 3, 7, 100] {
        let mut call =
            Message::assistant(format!("Carte {CARD}, oui.")).with_calls([ToolCall::new(
                "1",
                "echo",
                json!({"text": CARD, "number": 4111111111111111_u64}).to_string(),
            )]);
        call.provider_data.insert("anthropic", json!([{"thinking": CARD, "signature": "c2ln"}]));
        let model = script()
            .respond(ModelResponse::new(call))
            .call("ask_user", json!({"question": "Again?"}))
            .say(format!("卡号 {CARD}"));
        let echo = tool("echo", "", |arguments: Value, context: Context| async move {
            assert!(!arguments.to_string().contains("4111"));
            context.emit_progress(CARD);
            context.save_variable("card", CARD.into());
            context.once("card", async { Ok(CARD.to_owned()) }).await?;
            Ok(CARD)
        });
        let agent = Assistant::builder("a").prompt("Help.").model(Dribbling(model.clone(), size));
        let (agent, store) =
            (agent.tool(echo).can_ask(true).middleware(cards()).build().unwrap(), Store::default());
        let (mut events, _) = streamed(
            agent.run(ana().variable("card", CARD), format!("Use {CARD}.")).store(store.clone()),
        )
        .await;
        let (more, done) = streamed(agent.run(ana(), CARD).store(store.clone())).await;
        events.extend(more);

        let history = done.unwrap().history;
        assert!(history[1].provider_data.is_empty() && results(&history) == ["[redacted]"; 2]);
        assert_eq!(pieces(&events).concat(), "Carte [redacted], oui.卡号 [redacted]");
        let joined: String = events
            .iter()
            .filter_map(|event| Some(json!(event)["text"].as_str()?.to_owned()))
            .collect();
        assert!(
            joined.contains("I saw [redacted].") && joined.contains(r#""text":"[redacted]""#),
            "{joined}"
        );
        assert!(
            !format!("{joined}{events:?}{:?}{}", model.requests(), written(&store))
                .contains("4111 ")
        );
    }
}

const IBAN: &str = "DE89370400440532013000";

fn personal() -> Redact {
    let patterns =
        [r"\bDE\d{2}(?:\s?\d){18}\b", r"[\w.]+@[\w.]+", r"^\d{13}$", r#""pin": ?\d+|"key": ".*?""#];
    Redact::new(patterns).unwrap()
}

/// JSON as it is written, and as it must come out.
fn json_cases() -> Vec<[String; 2]> {
    let cases = [
        [r#"{"note":"IBAN:\nIBAN_HERE"}"#, r#"{"note":"IBAN:\n[redacted]"}"#],
        [r#"{"note":"DE8937040044\n0532013000."}"#, r#"{"note":"[redacted]."}"#],
        [
            r#"{ "z": "Mail:\nana@example.org", "a": 1.50 }"#,
            r#"{ "z": "Mail:\n[redacted]", "a": 1.50 }"#,
        ],
        [r#"{"to":"j\u00fcrgen\u0040example.de \ud83d\ude00"}"#, r#"{"to":"[redacted] 😀"}"#],
        [
            r#"{"id":1799066445000,"n":[-1e3,"1799066445000"]}"#,
            r#"{"id":"[redacted]","n":[-1e3,"[redacted]"]}"#,
        ],
        [r#"{"body":"{\"a\":\"x\\nIBAN_HERE\"}"}"#, r#"{"body":"{\"a\":\"x\\n[redacted]\"}"}"#],
        [
            r#"{"body":"{\"id\": 1799066445000, \"in\": \"[1799066445000]\"}"}"#,
            r#"{"body":"{\"id\": \"[redacted]\", \"in\": \"[\\\"[redacted]\\\"]\"}"}"#,
        ],
        [r#"{"a":"[1 DE89 3704 0044 0532 0130 00]"}"#, r#"{"a":"[1 [redacted]]"}"#],
        [
            r#"{"form":"iban=DE89+3704+0044+0532+0130+00&q=a+b"}"#,
            r#"{"form":"iban=[redacted]&q=a+b"}"#,
        ],
        [r#"{"url":"/?to=ana%40example.org&x=\\"}"#, r#"{"url":"/?to=[redacted]&x=\\"}"#],
    ];
    cases.map(|case| case.map(|json| json.replace("IBAN_HERE", IBAN))).into()
}

fn joined(events: &[Event], kind: &str) -> String {
    let events = events.iter().map(|event| json!(event)).filter(|event| event["type"] == kind);
    events.filter_map(|event| Some(event["text"].as_str()?.to_owned())).collect()
}

#[tokio::test]
async fn json_stays_valid_and_its_escapes_hide_no_match() {
    let parsed = |json: &str| serde_json::from_str::<Value>(json).unwrap();
    for ([written, redacted], size) in
        json_cases().iter().flat_map(|case| [1, 2, 5, 200].map(|size| (case, size)))
    {
        let call = Message::assistant("").with_calls([ToolCall::new("1", "look", written)]);
        let model = script().respond(ModelResponse::new(call)).say(written);
        let result = written.clone();
        let look = tool("look", "", move |_: Value| std::future::ready(Ok(result.clone())));
        let agent = Assistant::builder("a").prompt("Help.").model(Dribbling(model, size));
        let agent = agent.output(OutputSchema::from_schema(json!({"type": "object"})).unwrap());
        let agent = agent.tool(look).middleware(personal()).build().unwrap();
        let (events, done) = streamed(agent.run(local(), written.as_str())).await;

        let history = done.unwrap().history;
        assert_eq!(texts(&history), [redacted, "", redacted, redacted]);
        assert_eq!(history[1].tool_calls[0].arguments, *redacted);
        assert_eq!(parsed(&joined(&events, "tool_arguments")), parsed(redacted), "{size}");
        assert_eq!(parsed(&joined(&events, "text")), parsed(redacted), "{size}");
    }
}

#[tokio::test]
async fn a_match_is_found_across_tokens_and_in_text_that_is_not_quite_json() {
    let unchanged = r#"{"code": "\n@app.route(\u0430)", "q": "%5Bredacted%5D"}"#;
    for [written, redacted] in [
        [r#"{"pin": 1234, "n": 1}"#, r#"{[redacted], "n": 1}"#],
        [&format!(r#"HTTP 400: {{"e":"a\n{IBAN}"#), r#"HTTP 400: {"e":"a\n[redacted]"#],
        [r"Mail:\nana&#64;example.org", r"Mail:\n[redacted]"],
        [r"CORP\t@example.org", "CORP[redacted]"],
        [r"a\fDE89&nbsp;370400440532013000", r"a\f[redacted]"],
        ["```json\n{\"n\": 1799066445000}\n```", "```json\n{\"n\": \"[redacted]\"}\n```"],
        ["{\"a\":\n[oops\n[1799066445000]\n", "{\"a\":\n[oops\n[\"[redacted]\"]\n"],
        [r#"{"key": "a\nb%20c"}"#, "{[redacted]}"],
        [unchanged, unchanged],
    ] {
        let agent = assistant("a", &script().say("Noted.")).middleware(personal()).build().unwrap();
        assert_eq!(agent.run(local(), written).await.unwrap().history[0].text(), redacted);
    }
}

#[test]
fn a_plus_sign_is_read_as_a_space_and_as_itself() {
    let filter = Redact::new([r"\+49 \d+ \d+", "Zoë Ng"]).unwrap().text_filter().unwrap();
    for [written, redacted] in [
        ["tel=%2B49+170+1234&name=Zo%C3%AB+Ng", "tel=[redacted]&name=[redacted]"],
        ["Call +49 170 1234 about C++", "Call [redacted] about C++"],
    ] {
        let mut text = written.to_owned();
        filter.apply(&mut text);
        assert_eq!(text, redacted);
    }
}

#[tokio::test]
async fn a_match_is_found_however_deep_json_is_nested_in_strings() {
    let mut json = format!("[{IBAN:?}]");
    for _ in 0..40 {
        json = format!(r#"["{}"]"#, json.replace('\\', r"\u005c").replace('"', r"\u0022"));
    }
    let iban = Redact::new([r"DE\d{20}"]).unwrap();
    let agent = assistant("a", &script().say("Noted.")).middleware(iban).build().unwrap();
    let history = agent.run(local(), json).await.unwrap().history;
    assert!(history[0].text().contains("[redacted]") && !history[0].text().contains(IBAN));
}

#[tokio::test]
async fn work_whose_result_cannot_be_saved_is_not_said_to_have_failed() {
    let charge = tool("charge", "", |arguments: Value, context: Context| async move {
        let id = context.once("charge", async { Ok(1_799_066_445_000_u64) }).await?;
        if arguments["ask"] == true {
            context.ask("A receipt?")?;
        }
        Ok(id % 10_000)
    });
    let model =
        script().call("charge", json!({})).call("charge", json!({"ask": true})).say("Done.");
    let agent = assistant("a", &model).tool(charge).middleware(cards()).build().unwrap();
    let paused = agent.run(local(), "Pay.").await.unwrap();
    let done = agent.run(local(), "Yes.").history(paused.history).await.unwrap();
    let results = results(&done.history);
    assert_eq!(results[0], "5000");
    assert!(results[1].contains("`charge` has taken effect"), "{results:?}");
}

#[test]
fn a_filter_gives_the_same_in_pieces_as_whole_and_holds_back_little() {
    let plain = [r"\d(?: ?\d){5,7}", r"[a-c]+@[a-c]+\.c", "aab|é+ "];
    let looking = [r"\b\d{3}\b", r"\Bn[ab]+", r"^a|c$", r"(?m)^1 "];
    let mut parts = Vec::from_iter("1111 +abcn@.é\\%&\n".split_inclusive(|_| true));
    parts.extend([r"\n", r"\u0031", r"\ud83d\ude00", "%40", "%25", "&amp;", "#64;"]);
    let mut random = fastrand::Rng::with_seed(7);
    for patterns in [&plain[..], &looking] {
        let filter = Redact::new(patterns).unwrap().text_filter().unwrap();
        for _ in 0..3000 {
            let text = (0..random.usize(..30)).filter_map(|_| random.choice(&parts));
            let text = Vec::from_iter(text.flat_map(|part| part.chars()));
            let (mut whole, mut held, mut shown) =
                (String::from_iter(&text), String::new(), String::new());
            for piece in text.chunks(random.usize(1..6)) {
                held.extend(piece);
                let mut settled: String = held.drain(..filter.settled(&held)).collect();
                filter.apply(&mut settled);
                shown += &settled;
            }
            filter.apply(&mut held);
            filter.apply(&mut whole);
            assert_eq!(shown + &held, whole, "{:?}", String::from_iter(text));
        }
    }
    let settled = |redact: Redact, text: &str| redact.text_filter().unwrap().settled(text);
    assert_eq!(settled(Redact::new(plain).unwrap(), "Order 12 is on its way to 34"), 26);
    assert_eq!(settled(cards(), "Order 12 is on its way to 34"), 25);
    assert_eq!(settled(personal(), &("x".repeat(300_000) + ", ok")), 300_001);
    let base64 = Redact::new(["(?:[A-Za-z0-9+/]{4}){10,}"]).unwrap();
    assert_eq!(settled(base64, &("x".repeat(30_000) + ", ok")), 30_002);
    assert!(Redact::new(["(", "a*"]).unwrap_err().iter().count() == 2);
}
