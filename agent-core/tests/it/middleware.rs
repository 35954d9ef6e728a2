//! Middleware holds for the whole tree.

use std::sync::{Arc, Mutex};

use agent_core::middleware::*;
use agent_core::testing::ScriptedModel;
use agent_core::*;
use serde_json::{Value, json};

use crate::support::*;

const CARD: &str = "4111 1111 1111 1111";

fn cards() -> Redact {
    Redact::new([r"\b\d(?:[ -]?\d){12,18}\b"]).unwrap()
}

/// Writes down each hook that it is called for.
#[derive(Clone)]
struct Spy(&'static str, Arc<Mutex<Vec<String>>>);

impl Spy {
    fn saw(&self, what: &str, context: &Context) {
        self.1.lock().unwrap().push(format!("{} {what} {}", self.0, context.agent()));
    }
}

#[async_trait]
impl Middleware for Spy {
    async fn input(&self, _: &mut Message, context: &AgentContext) -> Result<(), BoxError> {
        self.saw("input", context);
        Ok(())
    }
    async fn model(
        &self,
        call: ModelCall<'_>,
        context: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        self.saw("model", context);
        next.run(call).await
    }
    async fn tool(
        &self,
        call: ToolInvocation<'_>,
        context: &Context,
        next: NextTool<'_>,
    ) -> ToolResult {
        self.saw(call.name(), context);
        next.run(call).await
    }
    async fn output(&self, _: &mut Output, context: &AgentContext) -> Result<(), BoxError> {
        self.saw("output", context);
        Ok(())
    }
}

#[tokio::test]
async fn the_order_is_run_registry_agent_on_the_way_in_and_back_on_the_way_out() {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let spy = |name| Spy(name, seen.clone());
    let child = assistant("c", &script().say("Done.")).middleware(spy("child")).build().unwrap();
    let top =
        assistant("t", &script().call("c", task()).hang()).delegate(child).middleware(spy("top"));
    let registry = Registry::builder()
        .agent(top.build().unwrap())
        .middleware(spy("registry"))
        .build()
        .unwrap();
    let run = registry.get("t").unwrap().run(local(), "Go.").middleware(spy("run"));
    run.budget(Budget::default().steps(2)).await.unwrap_err();
    let expected = "run input t, registry input t, top input t, run model t, registry model t, top model t, \
        run c t, registry c t, top c t, child input c, run model c, registry model c, top model c, child model c, \
        child output c, top output c, registry output c, run output c";
    assert_eq!(seen.lock().unwrap().join(", "), expected);
}

#[tokio::test]
async fn finished_work_does_not_pass_through_again() {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let down = ModelError::new(ModelErrorKind::Server, "down");
    let model = script().call("email", json!({})).fail(down).say("Sent.");
    let agent = assistant("a", &model)
        .tool(Counter::default().tool("email"))
        .middleware(Spy("", seen.clone()))
        .build()
        .unwrap();
    let failed = agent.run(local(), "Go.").await.unwrap_err();
    seen.lock().unwrap().clear();
    agent.retry(local()).history(failed.history).await.unwrap();
    assert_eq!(*seen.lock().unwrap(), [" model a", " output a"]);
}

#[tokio::test]
async fn middleware_can_change_refuse_and_answer() {
    struct Meddler;
    #[async_trait]
    impl Middleware for Meddler {
        async fn model(
            &self,
            call: ModelCall<'_>,
            _: &AgentContext,
            next: NextModel<'_>,
        ) -> Result<ModelResponse, BoxError> {
            match call.step {
                0 => next.run(call).await,
                _ => Ok(ModelResponse::new(Message::assistant("Cached."))),
            }
        }
        async fn tool(
            &self,
            mut call: ToolInvocation<'_>,
            context: &Context,
            next: NextTool<'_>,
        ) -> ToolResult {
            match call.name() {
                "refused" => return Err(Refusal::new("no", "Not today.").into()),
                "answered" => return Ok("From the cache.".into()),
                _ => call.arguments_mut()["tenant"] = context.identity().tenant().into(),
            }
            next.run(call).await
        }
        async fn output(&self, output: &mut Output, _: &AgentContext) -> Result<(), BoxError> {
            output.text.push_str(" Thank you.");
            Ok(())
        }
    }
    let (counter, store) = (Counter::default(), Store::default());
    let echo = tool("echo", "", |arguments: Value| async { Ok(arguments) });
    let model = script().calls(["refused", "answered", "echo"].map(|name| (name, json!({}))));
    let agent =
        assistant("a", &model).tools([counter.tool("refused"), counter.tool("answered"), echo]);
    let done = agent
        .build()
        .unwrap()
        .run(ana(), "Go.")
        .store(store.clone())
        .middleware(Meddler)
        .await
        .unwrap();
    assert_eq!(
        texts(&done.history[2..]),
        ["Error: Not today.", "From the cache.", r#"{"tenant":"acme"}"#, "Cached. Thank you."]
    );
    assert!(counter.get() == 0 && written(&store).contains(r#""changed":{"frame""#));
}

fn written(store: &Store) -> String {
    store
        .state()
        .writes
        .iter()
        .flat_map(|write| &write.2.rows)
        .map(|row| row.body.as_str())
        .collect()
}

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

#[tokio::test]
async fn a_fallback_is_asked_only_when_the_model_is_unavailable_and_nothing_was_streamed() {
    struct Breaking(ModelErrorKind, &'static str);
    #[async_trait]
    impl Model for Breaking {
        fn name(&self) -> &str {
            "breaking"
        }
        async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
            request.on_text.unwrap()(self.1);
            Err(ModelError::new(self.0, "no"))
        }
    }
    use ModelErrorKind::*;
    let cases = [
        (RateLimited, "", true),
        (Server, "", true),
        (Unreachable, "", true),
        (Rejected, "", false),
        (Server, "Half", false),
    ];
    for ((kind, text, falls_back), as_model) in
        cases.into_iter().flat_map(|case| [(case, true), (case, false)])
    {
        let (agent, fallback) =
            (Assistant::builder("a").prompt("Help."), Fallback::to(script().say("Backup.")));
        let agent = match as_model {
            true => agent.model(fallback.behind(Breaking(kind, text))),
            false => agent.model(Breaking(kind, text)).middleware(fallback),
        };
        let (events, result) = streamed(agent.build().unwrap().run(local(), "Go.")).await;
        assert_eq!(result.is_ok(), falls_back, "{kind:?} {text}");
        assert!(
            events
                .iter()
                .filter_map(|event| event.model.as_deref())
                .eq(falls_back.then_some("scripted"))
        );
    }
}

#[tokio::test]
async fn a_recording_plays_on_another_day_and_names_a_request_that_changed() {
    let agent = |model: ScriptedModel, prompt: &str| {
        let child = assistant("child", &model).build().unwrap();
        assistant("a", &model).prompt(prompt).delegate(child).build().unwrap()
    };
    let on = |date: &str| Caller::local().variable("run.date", date);
    let (record, model) = (
        Record::new(),
        script().call("child", json!({"task": "Book 2027-01-02."})).say("Booked.").say("Done."),
    );
    agent(model, "It is #{run.date}.")
        .run(on("2027-01-02"), "Go.")
        .middleware(record.clone())
        .await
        .unwrap();
    let replay = || Replay::new(serde_json::from_value(json!(record.recording())).unwrap());

    let tape = replay();
    let played =
        agent(script(), "It is #{run.date}.").run(on("2029-03-04"), "Go.").middleware(tape.clone());
    assert_eq!((&*played.await.unwrap().text(), tape.unused()), ("Done.", 0));
    let changed = agent(script(), "Be rude.")
        .run(on("2029-03-04"), "Go.")
        .middleware(replay())
        .await
        .unwrap_err();
    assert!(
        changed
            .to_string()
            .contains(r#"it has "system: Be rude." where the nearest has "system: It is"#),
        "{changed}"
    );
}

#[tokio::test]
async fn a_summariser_goes_through_the_middleware_and_the_runs_model_replaces_it() {
    struct Summarising(ScriptedModel);
    #[async_trait]
    impl ContextPolicy for Summarising {
        async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
            request.services.complete(Some(&self.0), &["Summarise.".into()]).await?;
            Ok(request.whole())
        }
    }
    let (real, seen) = (script(), Arc::<Mutex<Vec<String>>>::default());
    let agent = assistant("a", &real).context(Summarising(real.clone())).build().unwrap();
    let run = agent.run(local(), "Go.").model(script().say("A summary.").say("Done."));
    assert_eq!(run.middleware(Spy("", seen.clone())).await.unwrap().text(), "Done.");
    assert!(real.requests().is_empty());
    assert_eq!(*seen.lock().unwrap(), [" input a", " model a", " model a", " output a"]);
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_tool_stays_forbidden_after_a_crash() {
    let (paid, store) = (Counter::default(), Store::default());
    let tools = Toolbox::new([paid.tool("refund")]).unwrap();
    let forbid = || PrepareStep::new(|step| step.forbid("refund"));
    let agent = own_loop(&script().call("refund", json!({})).say("No."), tools.clone(), true);
    agent.run(ana(), "Go.").store(store.clone()).middleware(forbid()).await.unwrap();
    assert_eq!(paid.get(), 0);
    let crashed = store.after_writes(2).await;
    tokio::time::sleep(ms(31_000)).await;
    let agent = own_loop(&script().say("No."), tools, true);
    agent.retry(ana()).store(crashed).middleware(forbid()).await.unwrap();
    assert_eq!(paid.get(), 0);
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
