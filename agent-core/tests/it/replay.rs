//! A user's own agent is ordinary async code, and still resumes without repeating its work.

use agent_core::*;
use futures_util::future::{join, try_join};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

/// Answers or approves whatever is pending until the run completes, saving it in between.
async fn settle(agent: &Custom, counter: &Counter) -> Result<Outcome, RunError> {
    let caller = Caller::local().value(counter.clone());
    let mut outcome = agent.run(caller.clone(), "Go.").await?;
    while let [pending, ..] = outcome.pending() {
        let decision = if pending.is_question() {
            pending.answer(pending.to_string().to_uppercase())
        } else {
            pending.approve()
        };
        outcome =
            agent.resume(caller.clone(), [decision]).history(reloaded(&outcome.history)).await?;
    }
    Ok(outcome)
}

fn count(context: &Context) -> Result<usize, BoxError> {
    let counter = context.value::<Counter>()?;
    counter.bump();
    Ok(counter.get())
}

/// Counts each task, and repeats it. A task that ends in `?` is asked of the caller first.
fn parrot() -> Custom {
    custom("parrot", |turn| {
        Box::pin(async move {
            let (context, task) = (turn.context(), turn.request().text());
            context.once("count", async { count(context) }).await?;
            for _ in 0..task.len() {
                tokio::task::yield_now().await;
            }
            Ok(if task.ends_with('?') { context.ask(task)?.into() } else { (*task).into() })
        })
    })
}

#[tokio::test]
async fn work_questions_children_and_messages_happen_once() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            turn.push(Message::assistant("One moment."));
            let context = turn.context();
            let outer =
                context.once("outer", context.once("inner", async { count(context) })).await?;
            let second = context.once("second", async { count(context) }).await?;
            let day = context.ask("day?")?;
            let room = context.delegate(parrot(), day).await?.text;
            Ok(format!("{outer} {second} {room} {}", context.ask("name?")?).into())
        })
    });
    let counter = Counter::default();
    let history = settle(&agent, &counter).await.unwrap().history;
    assert_eq!(
        history.iter().map(Message::text).collect::<Vec<_>>(),
        ["Go.", "One moment.", "1 2 DAY? NAME?"]
    );
    assert_eq!(counter.get(), 3);
}

#[tokio::test]
async fn joined_chains_each_get_their_own_results_back() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let context = turn.context();
            let chain = async |first: &str, last: &str| {
                let first = context.delegate(parrot(), first).await?.text;
                context.delegate(parrot(), format!("{first} {last}")).await
            };
            let (slow, quick) = join(chain("a slow start", "one?"), chain("b", "two")).await;
            Ok(format!("{}; {}", slow?.text, quick?.text).into())
        })
    });
    let counter = Counter::default();
    assert_eq!(settle(&agent, &counter).await.unwrap().text(), "A SLOW START ONE?; b two");
    assert_eq!(counter.get(), 4);
}

#[tokio::test]
async fn a_sibling_that_had_not_started_starts_after_the_pause() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let context = turn.context();
            let (answer, other) =
                try_join(async { context.ask("x?") }, context.delegate(parrot(), "y")).await?;
            Ok((answer + &other.text).into())
        })
    });
    assert_eq!(settle(&agent, &Counter::default()).await.unwrap().text(), "X?y");
}

#[tokio::test]
async fn a_task_that_changes_across_a_pause_is_an_error_and_not_a_second_run() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let task = format!("attempt {}?", count(turn.context())?);
            Ok(turn.context().delegate(parrot(), task).await?.into())
        })
    });
    assert!(
        settle(&agent, &Counter::default()).await.unwrap_err().to_string().contains("not the one")
    );
}

#[tokio::test]
async fn a_pause_survives_code_that_retries_wraps_or_ignores_errors() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            for _ in 0..3 {
                if let Ok(output) = turn.context().delegate(parrot(), "sure?").await {
                    return Ok(output.into());
                }
            }
            Ok("Gave up.".into())
        })
    });
    let counter = Counter::default();
    assert_eq!((&*settle(&agent, &counter).await.unwrap().text(), counter.get()), ("SURE?", 1));

    let wrapping = tool("t", "", |_: Nothing, context: Context| async move {
        Ok(context.ask("Why?").map_err(|error| format!("failed: {error}"))?)
    });
    let agent = assistant("a", &script().call("t", json!({}))).tool(wrapping).build().unwrap();
    assert_eq!(
        agent.run(Caller::local().secret("word", "answer"), "Go.").await.unwrap().text(),
        "Why?"
    );
}

#[tokio::test]
async fn a_pause_does_not_set_off_a_cancel_guard() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let counter = turn.context().value::<Counter>()?.clone();
            let guard = turn.context().on_cancel(async move { counter.bump() });
            let answer = turn.context().ask("ok?")?;
            guard.disarm();
            Ok(answer.into())
        })
    });
    let counter = Counter::default();
    settle(&agent, &counter).await.unwrap();
    assert_eq!(counter.get(), 0);
}

#[tokio::test]
async fn a_handoff_to_an_agent_that_could_not_be_found_again_is_refused_at_once() {
    let (agent, counter) = (
        custom("a", |_| Box::pin(async { Ok(Reply::Handoff(parrot().into())) })),
        Counter::default(),
    );
    assert!(
        settle(&agent, &counter).await.unwrap_err().to_string().contains("list it in the profile")
    );
    assert_eq!(counter.get(), 0);
}

#[tokio::test]
async fn tools_that_a_tool_invokes_run_once_for_each_approval() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let context = turn.context();
            let [refund, mail] = ["refund", "mail"]
                .map(|name| context.value::<Counter>().unwrap().tool(name).require_approval());
            refund.invoke(json!({}), context).await?;
            let mailed = context
                .once("mail", async { Ok(mail.invoke(json!({}), context).await?.content) })
                .await?;
            Ok(format!("{} {}", mailed.text(), context.ask("more?")?).into())
        })
    });
    let counter = Counter::default();
    assert_eq!(
        (&*settle(&agent, &counter).await.unwrap().text(), counter.get()),
        ("mail ran MORE?", 2)
    );
}

/// Answers with its prompt, and takes longer over French.
struct Translator;

#[async_trait]
impl Model for Translator {
    fn name(&self) -> &str {
        "translator"
    }
    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let prompt = request.messages[0].text().into_owned();
        sleep(ms(if prompt == "French" { 20 } else { 10 })).await;
        Ok(ModelResponse::new(Message::assistant(prompt)))
    }
}

async fn translate(context: &AgentContext, language: &str) -> Result<String, BoxError> {
    let messages: Vec<MessageRef> =
        vec![Message::system(language).into(), Message::user("Hi").into()];
    Ok(context
        .complete(&Translator, ModelRequest::new(&messages))
        .await?
        .message
        .text()
        .into_owned())
}

#[tokio::test(start_paused = true)]
async fn joined_model_calls_get_their_own_replies_back() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let context = turn.context();
            let (fr, de) = tokio::join!(translate(context, "French"), translate(context, "German"));
            let text = format!("fr={} de={}", fr?, de?);
            context.ask("Publish?")?;
            Ok(Output::from(text).into())
        })
    });
    let paused = agent.run(ana(), "Go.").await.unwrap();
    let done = agent.run(ana(), "Yes.").history(paused.history).await.unwrap();
    assert_eq!(done.text(), "fr=French de=German");
}

/// Replies with the title of the schema that it is given.
struct Extractor;

#[async_trait]
impl Model for Extractor {
    fn name(&self) -> &str {
        "extractor"
    }
    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let title = request.output_schema.unwrap()["title"].as_str().unwrap();
        sleep(ms(if title == "people" { 20 } else { 10 })).await;
        Ok(ModelResponse::new(Message::assistant(title)))
    }
}

#[tokio::test(start_paused = true)]
async fn joined_model_calls_that_differ_only_in_their_schema_are_not_swapped() {
    async fn extract(context: &AgentContext, title: &str) -> Result<String, BoxError> {
        let (messages, schema) =
            ([Message::user("Ana is in Oslo.").into()], json!({"title": title}));
        let mut request = ModelRequest::new(&messages);
        request.output_schema = Some(&schema);
        Ok(context.complete(&Extractor, request).await?.message.text().into_owned())
    }
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let context = turn.context();
            let found = try_join(extract(context, "people"), extract(context, "places")).await?;
            context.ask("Publish?")?;
            Ok(format!("{found:?}").into())
        })
    });
    let paused = agent.run(ana(), "Go.").await.unwrap();
    let done = agent.run(ana(), "Yes.").history(paused.history).await.unwrap();
    assert_eq!(done.text(), r#"("people", "places")"#);
}
