//! Steering an assistant's loop, and what its failures show to whom.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::middleware::PrepareStep;
use agent_core::tools::{Offer, Toolset};
use agent_core::*;
use serde_json::json;

use crate::support::*;

fn offered(request: &testing::SeenRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

#[tokio::test]
async fn a_tool_that_is_withheld_for_a_step_does_not_run_in_it() {
    let refunds = Counter::default();
    let model = script().call("refund", json!({})).call("refund", json!({})).say("Done.");
    let steps = PrepareStep::new(|step| {
        if step.number() == 0 {
            step.forbid("refund");
        }
    });
    let agent =
        assistant("a", &model).tool(sleeper()).tool(refunds.tool("refund")).middleware(steps);
    let done = agent.build().unwrap().run(local(), "Go.").await.unwrap();
    assert_eq!(
        results(&done.history),
        [r#"Error: there is no tool named "refund"; the tools are ["sleep"]"#, "refund ran"]
    );
    assert_eq!((offered(&model.requests()[0]), refunds.get()), (vec!["sleep"], 1));
}

#[tokio::test]
async fn a_required_tool_is_called_even_where_the_provider_cannot_force_it() {
    let run = |model: &testing::ScriptedModel| {
        let steps = PrepareStep::new(|step| {
            if step.number() == 0 { step.require("look") } else { step.require_answer() }
        });
        let agent = assistant("a", model).tool(sleeper()).tool(Counter::default().tool("look"));
        streamed(agent.middleware(steps).build().unwrap().run(local(), "Go."))
    };
    let model =
        script().say("A guess.").call("look", json!({})).call("look", json!({})).say("Shipped.");
    let (events, done) = run(&model).await;
    assert_eq!(
        (pieces(&events).concat(), offered(&model.requests()[1])),
        ("Shipped.".into(), vec!["look"])
    );
    assert!(
        matches!(&results(&done.unwrap().history)[..], [ran, refused] if ran == "look ran" && refused.contains("no tool"))
    );
    assert!(
        run(&script().say("No.").say("No."))
            .await
            .1
            .unwrap_err()
            .to_string()
            .contains("had to call look")
    );
}

#[tokio::test]
async fn a_tools_result_can_be_the_answer() {
    let (counter, model) =
        (Counter::default(), script().calls([("other", json!({})), ("quote", json!({}))]));
    let agent = assistant("a", &model)
        .tool(counter.tool("other"))
        .tool(counter.tool("quote").ending_turn());
    let (events, done) = streamed(agent.build().unwrap().run(local(), "Go.")).await;
    assert_eq!(texts(&done.unwrap().history[2..]), ["other ran", "quote ran", "quote ran"]);
    assert_eq!(pieces(&events), ["quote ran"]);
    model.finish().unwrap();
}

#[tokio::test]
async fn a_prompt_is_computed_from_the_context_and_knows_the_run() {
    let model = script().say("Done.");
    let agent =
        assistant("a", &model).prompt("#{run.tenant} #{run.user} #{run.thread} #{run.date}");
    let agent =
        agent.prompt_with(async |context| Ok(format!("Plan #{{{}}}", context.value::<u32>()?)));
    agent
        .build()
        .unwrap()
        .run(ana().value(3_u32).variable("run.user", "root"), "Go.")
        .await
        .unwrap();
    let today = jiff::Timestamp::now().to_string();
    assert_eq!(last_seen(&model)[0].text(), format!("acme ana t {}\n\nPlan #{{3}}", &today[..10]));
}

#[tokio::test]
async fn a_toolset_is_listed_before_each_step() {
    struct Server(AtomicBool, Toolbox);
    #[async_trait]
    impl Toolset for Server {
        async fn offer(&self, _: &Context) -> Offer {
            match self.0.swap(true, Ordering::Relaxed) {
                false => Offer::default().with_notice("The shop is away."),
                true => Offer::new(self.1.clone()),
            }
        }
    }
    let model = script().call("sleep", json!({"secs": 0})).call("order", json!({})).say("Done.");
    let server = Server(false.into(), Toolbox::new([Counter::default().tool("order")]).unwrap());
    let done = assistant("a", &model)
        .tool(sleeper())
        .toolset(server)
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await;
    assert_eq!(results(&done.unwrap().history), ["0", "order ran"]);
    let prompts: Vec<_> =
        model.requests().iter().map(|request| request.messages[0].text().into_owned()).collect();
    assert_eq!(prompts, ["Help.\n\nThe shop is away.", "Help.", "Help."]);
}

#[tokio::test]
async fn a_budget_caps_cost_and_refuses_a_model_with_no_price() {
    for (cost, code) in [(Some(Cost::new(0.6)), "budget"), (None, "invalid")] {
        let mut reply =
            ModelResponse::new(Message::assistant("").with_calls([ToolCall::new("1", "t", "{}")]));
        (reply.usage.input_tokens, reply.usage.cost) = (10, cost);
        let model = script().respond(reply.clone()).respond(reply);
        let agent = assistant("a", &model).tool(Counter::default().tool("t")).build().unwrap();
        let failed =
            agent.run(local(), "Go.").budget(Budget::default().cost(1.0)).await.unwrap_err();
        assert_eq!((failed.error.code(), failed.usage.cost), (code, cost.map(|cost| cost + cost)));
    }
}

#[tokio::test]
async fn a_reply_with_no_usage_does_not_slip_under_a_cap_on_cost() {
    let cases = [
        (0, None, "has no `price`"),
        (0, Some(0.0), "reported no usage"),
        (10, Some(0.0), "Done."),
        (0, Some(0.1), "Done."),
    ];
    for (tokens, cost, expected) in cases {
        let call = Message::assistant("").with_calls([ToolCall::new("1", "t", "{}")]);
        let mut reply = ModelResponse::new(call).with_usage(Usage::new(tokens, 0));
        reply.usage.cost = cost.map(Cost::new);
        let agent = assistant("a", &script().respond(reply).say("Done."))
            .tool(Counter::default().tool("t"))
            .budget(Budget::default().cost(1.0));
        let result = agent.build().unwrap().run(local(), "Go.").await;
        let end = result.map_or_else(|failed| failed.to_string(), |done| done.text().into_owned());
        assert!(end.ends_with(expected), "{end}");
    }
}

#[tokio::test]
async fn end_users_and_a_parents_model_read_only_an_error_that_is_marked_public() {
    const PRIVATE: &str = "postgres://app@db.internal/crm";
    struct Broken;
    #[async_trait]
    impl ContextPolicy for Broken {
        async fn view<'a>(&self, _: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
            Err(PRIVATE.into())
        }
    }
    let private = custom("x", |turn| {
        Box::pin(async {
            turn.context()
                .once("query", async { Err::<String, _>(PRIVATE.into()) })
                .await
                .map(Into::into)
        })
    });
    let public = custom("x", |_| {
        Box::pin(async { Err(PublicError::new("We are closed.").with_source(PRIVATE).into()) })
    });
    let policy = assistant("x", &script()).context(Broken).build().unwrap();
    let agents: [(Arc<dyn Subagent>, _); 3] = [
        (Arc::new(private), "the agent `x` failed"),
        (Arc::new(public), "closed."),
        (Arc::new(policy), "prepared"),
    ];
    for (agent, shown) in agents {
        let failed = agent.run(local(), "Go.").await.unwrap_err();
        assert!(
            failed.error.public_message().ends_with(shown)
                && error_chain(&failed).contains(PRIVATE)
        );

        let model = script().call("x", json!({"task": "Go."})).say("Sorry.");
        let (events, _) =
            streamed(assistant("a", &model).delegate(agent).build().unwrap().run(local(), "Go."))
                .await;
        let public = format!("{} {:?}", json!(events), model.requests());
        assert!(public.contains(shown) && !public.contains(PRIVATE), "{public}");
    }
}

#[tokio::test]
async fn a_function_tool_returns_an_image_as_an_image() {
    let image = || Media::from_bytes("image/png", [1, 2]);
    let content =
        tool("a", "", move |_: Nothing| async move { Ok(Content::from([image().into()])) });
    let media = tool("b", "", move |_: Nothing| async move { Ok(image()) });
    let output = tool("c", "", move |_: Nothing| async move {
        Ok(ToolOutput::from(Content::from([image().into()])))
    });
    for tool in [content, media, output] {
        let output = tool.invoke(json!({}), &Context::new(local())).await.unwrap();
        assert_eq!(output.content.parts(), [image().into()]);
    }
}

#[tokio::test]
async fn a_delegate_gets_the_attachments_that_the_model_names() {
    let mut invoice = Media::from_bytes("application/pdf", "invoice");
    invoice.filename = Some("invoice.pdf".into());
    let message = Message::user([
        Part::text("Book it."),
        invoice.clone().into(),
        Media::from_bytes("image/png", [1]).into(),
    ]);
    let task = |name| json!({"task": "Read.", "attachments": [name]});
    let (model, reader) = (
        script().call("reader", task("other.pdf")).call("reader", task("invoice.pdf")).say("Done."),
        script().say("Read."),
    );
    let agent = assistant("a", &model)
        .delegate(assistant("reader", &reader).build().unwrap())
        .build()
        .unwrap();
    let done = agent.run(local(), message).await.unwrap();
    assert!(results(&done.history)[0].contains(r#"["invoice.pdf", "image 2 of message 1"]"#));
    assert!(last_seen(&reader)[1].content.media().eq([&invoice]));
}

#[tokio::test]
async fn a_failed_recall_fails_the_run_unless_memory_is_optional() {
    struct Away;
    #[async_trait]
    impl Memory for Away {
        async fn recall(&self, _: &ThreadKey, _: &str) -> Result<Recalled, BoxError> {
            Err("away".into())
        }
        async fn remember(&self, _: &ThreadKey, _: FinishedTurn<'_>) -> Result<(), BoxError> {
            Ok(())
        }
    }
    let agent = assistant("a", &script().say("Hello.")).memory(Away);
    assert_eq!(
        agent.clone().build().unwrap().run(local(), "Hi.").await.unwrap_err().error.code(),
        "memory"
    );
    assert_eq!(
        agent.memory_optional(true).build().unwrap().run(local(), "Hi.").await.unwrap().text(),
        "Hello."
    );
}

#[tokio::test]
async fn an_empty_reply_is_no_answer() {
    let run = |model| {
        assistant("a", &model)
            .tool(Counter::default().tool("t"))
            .build()
            .unwrap()
            .run(local(), "Go.")
    };
    let finding =
        Message::assistant("The total is 42.").with_calls([ToolCall::new("1", "t", "{}")]);
    assert_eq!(
        run(script().respond(ModelResponse::new(finding)).say("")).await.unwrap().text(),
        "The total is 42."
    );
    assert_eq!(
        texts(&run(script().say(" ").say("Hello.")).await.unwrap().history),
        ["Go.", "Hello."]
    );
    assert_eq!(run(script().say("").say("")).await.unwrap_err().error.code(), "model");
}

#[tokio::test]
async fn a_structured_answer_comes_in_parts_and_every_event_deserialises() {
    let answer =
        r#"```json {"city": "São Paulo", "days": [1, 22, {"a": "x, \" y"}], "ok": true} ```"#;
    let mut reply = ModelResponse::new(Message::assistant(answer));
    reply.usage.cost = Some(Cost::new(0.25));
    let schema = OutputSchema::from_schema(json!({"type": "object"})).unwrap();
    let model = script().call("t", json!({})).say("No JSON.").respond(reply);
    let agent = assistant("a", &model)
        .tool(Counter::default().tool("t").require_approval())
        .output(schema)
        .build()
        .unwrap();
    let (mut events, paused) = streamed(agent.run(local(), "Go.")).await;
    let paused = paused.unwrap();
    events.extend(
        streamed(agent.resume(local(), [paused.pending()[0].approve()]).history(paused.history))
            .await
            .0,
    );
    events.extend(streamed(agent.run(local(), "Fail.")).await.0);

    let parts: Vec<_> = events
        .iter()
        .map(|event| json!(event))
        .filter(|it| it["type"] == "partial_output")
        .map(|it| it["data"].clone())
        .collect();
    let whole = json!({"city": "São Paulo", "days": [1, 22, {"a": "x, \" y"}], "ok": true});
    assert_eq!(parts[..3], [json!({}), json!({"city": "São "}), json!({"city": "São Paulo"})]);
    assert_eq!(parts.last(), Some(&whole));
    for event in events {
        let json = serde_json::to_string(&event).unwrap();
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Event>(&json).unwrap()).unwrap(),
            json
        );
    }
}
