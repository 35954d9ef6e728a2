//! Middleware holds for the whole tree.

use std::sync::{Arc, Mutex};

use agent_core::middleware::*;
use agent_core::testing::ScriptedModel;
use agent_core::*;
use serde_json::{Value, json};

use crate::support::*;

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

#[tokio::test]
async fn a_fallback_is_asked_only_when_the_model_is_unavailable_and_nothing_was_streamed() {
    struct Breaking(ModelErrorKind, &'static str);
    #[async_trait]
    impl Model for Breaking {
        fn name(&self) -> &str {
            "breaking"
        }
        async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
            request.on_delta.unwrap()(Delta::Reasoning("Hmm."));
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
        // The first model's reasoning is declared void.
        let restarts = events.iter().any(|event| matches!(event.kind, EventKind::Retry { .. }));
        assert_eq!(restarts, falls_back);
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
async fn a_recording_has_each_message_once_and_replays_in_any_order() {
    let model = (0..20).fold(script(), |model, _| model.call("look", json!({})));
    let model = model.say("A1").say("A2").say("A3");
    let agent = assistant("a", &model).tool(Counter::default().tool("look")).build().unwrap();
    let on = |date| Caller::local().variable("run.date", date);
    let (record, questions) = (Record::new(), ["Q1", "Is 2027-01-02 free?", "Is 2029-03-04 ok?"]);
    for question in questions {
        agent.run(on("2027-01-02"), question).middleware(record.clone()).await.unwrap();
    }
    let saved = serde_json::to_string(&record.recording()).unwrap();
    assert_eq!(saved.matches("tool: look ran").count(), 20);

    let replay = Replay::new(serde_json::from_str(&saved).unwrap());
    for (question, answer) in questions.into_iter().zip(["A1", "A2", "A3"]).rev() {
        let run = agent.run(on("2029-03-04"), question).middleware(replay.clone());
        assert_eq!(run.await.unwrap().text(), answer);
    }
    assert_eq!(replay.unused(), 0);
}
