//! What a guardrail refuses reaches no model, event or store.

use std::sync::{Arc, Mutex};

use agent_core::middleware::*;
use agent_core::*;
use serde_json::json;

use crate::support::*;

const CARD: &str = "4111 1111 1111 1111";

fn no_cards() -> OutputGuardrail {
    OutputGuardrail::new(async |text, _| {
        if text.contains("4111") { Err(Refusal::new("card", "No cards."))? } else { Ok(()) }
    })
}

#[tokio::test]
async fn a_refused_reply_is_neither_streamed_nor_stored_wherever_it_is_written() {
    let beside = Message::assistant(CARD).with_calls([ToolCall::new("1", "sleep", "{}")]);
    let cut = ModelResponse::new(Message::assistant(CARD)).with_finish(Finish::Length);
    let replies = [ModelResponse::new(Message::assistant(CARD)), ModelResponse::new(beside), cut];
    for (reply, way) in
        replies.iter().flat_map(|reply| ["other", "transfer_to_other"].map(|way| (reply, way)))
    {
        let other =
            assistant("other", &script().respond(reply.clone())).tool(sleeper()).build().unwrap();
        let model = script().call(way, task());
        let agent =
            assistant("a", &model).delegate(other.clone()).handoff(other).middleware(no_cards());
        let store = Store::default();
        let (events, result) =
            streamed(agent.build().unwrap().run(ana(), "Go.").store(store.clone())).await;
        assert!(
            matches!(result.unwrap_err().error, Error::Blocked(refusal) if refusal.code == "card")
        );
        assert!(!format!("{events:?}{}", written(&store)).contains("4111"));
        assert_eq!(json!(events.last())["error"], "No cards.");
    }
}

#[tokio::test]
async fn withheld_text_comes_whole_once_it_has_passed() {
    let first = Message::assistant("Let me look.").with_calls([ToolCall::new("1", "look", "{}")]);
    let model = script().respond(ModelResponse::new(first)).say("It has shipped.");
    let agent = assistant("a", &model).tool(Counter::default().tool("look")).middleware(no_cards());
    let (events, _) = streamed(agent.build().unwrap().run(local(), "Go.")).await;
    assert_eq!(pieces(&events), ["Let me look.", "It has shipped."]);
}

#[tokio::test]
async fn refused_input_never_reaches_a_model_or_a_store_even_after_two_handoffs() {
    let guard = InputGuardrail::new(async |text, _| {
        if text.contains("homework") { Err(Refusal::new("topic", "Orders only."))? } else { Ok(()) }
    });
    let model =
        script().say("Third.").call("ask_user", json!({"question": "Order?"})).say("Thanks.");
    let third = assistant("third", &model).can_ask(true).build().unwrap();
    let second = assistant("second", &script().call("transfer_to_third", json!({})))
        .handoff(third)
        .middleware(guard);
    let first = assistant("a", &script().call("transfer_to_second", json!({})))
        .handoff(second.build().unwrap())
        .build()
        .unwrap();
    let store = Store::default();
    for text in ["Hello.", "My homework.", "A refund.", "More homework.", "7"] {
        let result = first.run(ana(), text).store(store.clone()).await;
        assert_eq!(
            result.err().map(|failed| failed.error.code()),
            text.contains("homework").then_some("blocked")
        );
    }
    assert!(!format!("{:?}{}", model.requests(), written(&store)).contains("homework"));
    model.finish().unwrap();
}

#[tokio::test]
async fn an_output_guardrail_sees_a_question_to_the_user() {
    let guard = OutputGuardrail::new(async |text, _| match text.contains("4111") {
        true => Err(Refusal::new("card", "No.").into()),
        false => Ok(()),
    });
    let model = script().call("ask_user", json!({"question": "Is it 4111 1111 1111 1111?"}));
    let agent = assistant("a", &model).can_ask(true).middleware(guard).build().unwrap();
    let result = agent.run(ana(), "Go.").await;
    assert!(result.is_err(), "{}", result.unwrap().pending()[0]);
}

struct Veto;

#[async_trait]
impl Middleware for Veto {
    async fn output(&self, _: &mut Output, _: &AgentContext) -> Result<(), BoxError> {
        Err("the moderation service is down".into())
    }
}

#[tokio::test]
async fn an_answer_that_output_did_not_pass_is_not_stored() {
    let (agent, store) =
        (assistant("a", &script().say("UNCHECKED")).middleware(Veto), Store::default());
    let (_, result) = streamed(agent.build().unwrap().run(ana(), "Go.").store(store.clone())).await;
    result.unwrap_err();
    assert!(!written(&store).contains("UNCHECKED"));
}

/// An agent that answers `{"n": <integer>}`, and may correct itself once.
fn counting(replies: &[&str]) -> AssistantBuilder {
    let model = replies.iter().fold(script(), |model, reply| model.say(*reply));
    let schema = OutputSchema::from_sample(&json!({"n": 1})).unwrap();
    assistant("a", &model).output(schema.retries(1))
}

/// Runs the agent. Returns its answer or its error's code, and all that it showed or stored.
async fn exposed(agent: AssistantBuilder) -> (String, String) {
    let store = Store::default();
    let run = agent.build().unwrap().run(ana(), "Go.").store(store.clone());
    let (events, result) = streamed(run).await;
    let (end, error) = match result {
        Ok(done) => (done.text().into_owned(), String::new()),
        Err(failed) => (failed.error.code().to_owned(), format!("{failed} {failed:?}")),
    };
    (end, format!("{events:?} {error} {}", written(&store)))
}

#[tokio::test]
async fn an_output_schema_lets_no_text_past_a_guardrail() {
    let (misfit, escaped) = (r#"{"n":"4111 1111"}"#, r#"{"n":"\u0034111 1111"}"#);
    let cases: [(&[&str], &str); 7] = [
        (&["It is 4111 1111.\n{\"n\":1}"], "blocked"),
        (&[r#"{"n":"4111 1111","n":1}"#], "blocked"),
        (&[misfit, misfit], "blocked"),
        (&[escaped, escaped], "blocked"),
        (&["No.", "It is 4111 1111."], "blocked"),
        (&[misfit, r#"{"n":1}"#], r#"{"n":1}"#),
        (&["No.", "Never."], "output"),
    ];
    for (replies, expected) in cases {
        let (end, seen) = exposed(counting(replies).middleware(no_cards())).await;
        assert_eq!(end, expected, "{replies:?}");
        assert!(!seen.contains("4111 1111"), "{seen}");
    }
}

#[tokio::test]
async fn a_providers_reason_for_refusing_is_checked() {
    let mut reply = ModelResponse::new(Message::assistant("")).with_finish(Finish::Refusal);
    reply.refusal = Some(format!("I will not charge {CARD}."));
    let agent = assistant("a", &script().respond(reply)).middleware(no_cards());
    let (end, seen) = exposed(agent).await;
    assert!(end == "blocked" && !seen.contains(CARD), "{seen}");
}

/// Takes the card number out of each text that `output` gets, and keeps a list of them.
#[derive(Default)]
struct Censor {
    withholds: bool,
    seen: Mutex<Vec<String>>,
}

#[async_trait]
impl Middleware for Censor {
    async fn output(&self, output: &mut Output, _: &AgentContext) -> Result<(), BoxError> {
        self.seen.lock().unwrap().push(output.text.clone());
        output.text = output.text.replace(CARD, "a card");
        Ok(())
    }
    fn withholds_text(&self) -> bool {
        self.withholds
    }
}

#[tokio::test]
async fn only_middleware_that_withholds_text_gets_more_than_the_answer() {
    let (answer, wordy) = (r#"{"n":1}"#, format!("It is {CARD}.\n{{\"n\":1}}"));
    let cases = [("{\n  \"n\": 1\n}", vec![answer]), (&wordy, vec![answer, &wordy])];
    for (reply, expected) in cases {
        let [plain, strict] =
            [false, true].map(|withholds| Arc::new(Censor { withholds, ..Censor::default() }));
        let agent = counting(&[reply]).middleware(plain.clone()).middleware(strict.clone());
        let (end, seen) = exposed(agent).await;
        assert!(end == answer && !seen.contains(CARD), "{seen}");
        assert_eq!(*plain.seen.lock().unwrap(), [answer]);
        assert_eq!(*strict.seen.lock().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_result_that_ends_the_turn_is_checked_as_the_answer_and_kept_as_a_result() {
    let card = tool("card", "", async |_: Nothing| Ok(CARD)).ending_turn();
    let agent = assistant("a", &script().call("card", json!({}))).tool(card).middleware(no_cards());
    let (events, result) = streamed(agent.build().unwrap().run(ana(), "Go.")).await;
    let failed = result.unwrap_err();
    assert_eq!((failed.error.code(), pieces(&events)), ("blocked", vec![]));
    assert_eq!(texts(&failed.history), ["Go.", "", CARD]);
}
