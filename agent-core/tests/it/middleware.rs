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
    let model = script().call("email", json!({})).fail(down()).say("Sent.");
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
async fn a_paused_call_is_stopped_by_the_tool_hook_and_not_by_a_later_steps_options() {
    struct Revoked;
    #[async_trait]
    impl Middleware for Revoked {
        async fn tool(&self, _: ToolInvocation<'_>, _: &Context, _: NextTool<'_>) -> ToolResult {
            Err("no longer allowed".into())
        }
    }
    let forbid: Arc<dyn Middleware> = Arc::new(PrepareStep::new(|step| step.forbid("refund")));
    for (middleware, runs) in [(forbid, 1), (Arc::new(Revoked), 0)] {
        let (paid, model) = (Counter::default(), script().call("refund", json!({})).say("Done."));
        let refund = paid.tool("refund").require_approval();
        let agent = assistant("a", &model).tool(refund).build().unwrap();
        let paused = agent.run(local(), "Go.").await.unwrap();
        let resumed = agent.resume(local(), [paused.pending()[0].approve()]);
        let result = resumed.history(paused.history).middleware(middleware).await;
        assert_eq!((result.is_ok(), paid.get()), (runs == 1, runs));
    }
}

#[tokio::test]
async fn the_runs_model_replaces_a_middlewares_choice_and_is_not_its_own_fallback() {
    let (tenant, backup) = (script(), script());
    let agent = assistant("a", &script()).middleware(Choose(tenant.clone()));
    let agent = agent.middleware(Fallback::to(backup.clone())).build().unwrap();
    let failure = down().with_status(503).with_source("no route");
    let model = script().fail(failure).say("Up again.");

    let failed = agent.run(local(), "Go.").model(model.clone()).await.unwrap_err();
    assert!(matches!(&failed.error, Error::Model(error) if error.status() == Some(503)));
    assert_eq!((&*error_chain(&failed), model.requests().len()), ("down: no route", 1));
    assert_eq!(agent.run(local(), "Go.").model(model).await.unwrap().text(), "Up again.");
    assert!(tenant.requests().is_empty() && backup.requests().is_empty());

    let backed = Fallback::to(script().say("Backup.")).behind(script().fail(down()));
    assert_eq!(agent.run(local(), "Go.").model(backed).await.unwrap().text(), "Backup.");
}

#[tokio::test]
async fn a_middleware_may_ask_the_runs_model_again_on_purpose() {
    struct Again;
    #[async_trait]
    impl Middleware for Again {
        async fn model(
            &self,
            call: ModelCall<'_>,
            _: &AgentContext,
            next: NextModel<'_>,
        ) -> Result<ModelResponse, BoxError> {
            next.run(call).await.unwrap_err();
            next.run(call).await
        }
    }
    let agent = assistant("a", &script()).middleware(Again).middleware(Choose(script()));
    let run = agent.build().unwrap().run(local(), "Go.");
    assert_eq!(run.model(script().fail(down()).say("Up.")).await.unwrap().text(), "Up.");
}
