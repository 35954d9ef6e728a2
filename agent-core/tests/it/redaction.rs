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

#[test]
fn a_filter_gives_the_same_in_pieces_as_whole_and_holds_back_little() {
    let filter = Redact::new([r"\d(?: ?\d){5,7}", r"[a-c]+@[a-c]+\.c", "aab|é+ "])
        .unwrap()
        .text_filter()
        .unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2000 {
        let text: Vec<char> = (0..random.usize(..40))
            .filter_map(|_| random.choice("1111 abc@.é".chars().collect::<Vec<_>>()))
            .collect();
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
        assert_eq!(shown + &held, whole, "{text:?}");
    }
    assert_eq!(filter.settled("Order 12 is on its way to 34"), 26);
    assert!(Redact::new(["(", "a*"]).unwrap_err().iter().count() == 2);
}
