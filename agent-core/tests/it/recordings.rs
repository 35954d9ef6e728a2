//! A recorded run plays back as it went, with no model.

use agent_core::middleware::*;
use agent_core::testing::ScriptedModel;
use agent_core::*;
use serde_json::{Value, json};

use crate::support::*;

/// Plays what was recorded, after saving it as JSON.
fn replay_of(record: &Record) -> Replay {
    Replay::new(serde_json::from_str(&json!(record.recording()).to_string()).unwrap())
}

#[tokio::test]
async fn a_recording_plays_on_another_day_and_names_a_request_that_changed() {
    let agent = |model: ScriptedModel, prompt: &str| {
        let child = assistant("child", &model).build().unwrap();
        // It matches part of the date in the prompt.
        let pins = Redact::new([r"is \d{4}"]).unwrap();
        assistant("a", &model).prompt(prompt).delegate(child).middleware(pins).build().unwrap()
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

    let tape = replay_of(&record);
    let played =
        agent(script(), "It is #{run.date}.").run(on("2029-03-04"), "Go.").middleware(tape.clone());
    assert_eq!((&*played.await.unwrap().text(), tape.unused()), ("Done.", 0));
    let changed = agent(script(), "Be rude.")
        .run(on("2029-03-04"), "Go.")
        .middleware(replay_of(&record))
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

#[tokio::test]
async fn a_replay_calls_no_model_whoever_chooses_one() {
    let (record, live) = (Record::new(), script());
    let agent = |model: &ScriptedModel| {
        assistant("a", model).middleware(Choose(model.clone())).build().unwrap()
    };
    agent(&script().say("Recorded.")).run(local(), "Go.").middleware(record.clone()).await.unwrap();
    let run = || agent(&live).run(local(), "Go.");
    for run in [run(), run().model(live.clone())] {
        assert_eq!(run.middleware(replay_of(&record)).await.unwrap().text(), "Recorded.");
    }
    live.finish().unwrap();
}

/// Runs a turn, and retries it if it fails. Returns how each run ended, and the tokens it used.
async fn ends(agent: &Assistant, prepare: impl Fn(Run) -> Run) -> Vec<(String, u64)> {
    let mut result = prepare(agent.run(local(), "Go.")).await;
    let mut ends = Vec::new();
    if let Err(failed) = result {
        ends.push((failed.error.code().to_owned(), failed.usage.total_tokens()));
        result = prepare(agent.retry(local()).history(failed.history)).await;
    }
    let done = result.unwrap();
    ends.push((done.text().into_owned(), done.usage.total_tokens()));
    ends
}

#[tokio::test]
async fn a_replay_has_the_failures_and_the_usage_of_the_recorded_run() {
    let costly = |message| ModelResponse::new(message).with_usage(Usage::new(100, 0));
    let say = |text| costly(Message::assistant(text));
    let look = || costly(Message::assistant("").with_calls([ToolCall::new("1", "look", "{}")]));
    let agent = |model: ScriptedModel| assistant("a", &model).tool(Counter::default().tool("look"));
    let require = PrepareStep::new(|step| {
        if step.number() == 0 {
            step.require("look");
        }
    });
    let tight = Budget::default().tokens(50);
    let backup = Fallback::to(script().respond(say("Backup.")));
    let cases = [
        (
            agent(script().respond(look()).say("Done.")).budget(tight),
            vec![("budget", 100), ("Done.", 0)],
        ),
        (
            agent(script().respond(say("No.")).respond(look()).say("Done.")).middleware(require),
            vec![("Done.", 200)],
        ),
        (agent(script().fail(down()).respond(say("Up."))), vec![("model", 0), ("Up.", 100)]),
        (agent(script().fail(down())).middleware(backup), vec![("Backup.", 100)]),
    ];
    for (agent, expected) in cases {
        let (agent, record) = (agent.build().unwrap(), Record::new());
        let recorded = ends(&agent, |run| run.middleware(record.clone())).await;
        assert_eq!(json!(recorded), json!(expected));
        let replay = replay_of(&record);
        let played = ends(&agent, |run| run.model(script()).middleware(replay.clone())).await;
        assert_eq!((played, replay.unused()), (recorded, 0));
    }
}

#[tokio::test]
async fn a_fallback_that_the_runs_model_replaced_fails_on_replay_too() {
    let agent = assistant("a", &script()).middleware(Fallback::to(script())).build().unwrap();
    let (model, record) = (script().fail(down()).say("Up."), Record::new());
    let recorded = ends(&agent, |run| run.model(model.clone()).middleware(record.clone())).await;
    let replay = replay_of(&record);
    assert_eq!(ends(&agent, |run| run.middleware(replay.clone())).await, recorded);
    assert_eq!(recorded.len(), 2);
}

#[tokio::test]
async fn a_recording_holds_no_secret_and_no_match_of_a_filter_and_still_plays() {
    const SECRET: &str = "73914628";
    let both = format!("ana@example.org has {SECRET}");
    let data = || ProviderData::new("p", json!({"thought": SECRET}));
    let mut call = ToolCall::new("1", "echo", format!(r#"{{"a":"{both}","n":{SECRET}}}"#));
    call.provider_data = data();
    let mut calling = Message::assistant([Part::text(&both), Part::Opaque(data())])
        .with_calls([call, ToolCall::new("2", SECRET, "{}")]);
    calling.provider_data = data();
    let mut refusal = ModelResponse::new(Message::assistant("")).with_finish(Finish::Refusal);
    refusal.refusal = Some(both.clone());
    let failure = ModelError::new(ModelErrorKind::Server, &both).with_source(both.clone());
    let agent = assistant("a", &script().respond(ModelResponse::new(calling)).fail(failure))
        .prompt(&both)
        .tool(tool("echo", &both, async |arguments: Value| Ok(arguments["a"].clone())))
        .middleware(Redact::new([r"\w+@[\w.]+"]).unwrap())
        .middleware(Fallback::to(script().respond(refusal)));
    let agent = agent.build().unwrap();
    let run = || agent.run(Caller::local().secret("pin", SECRET), "Go.");

    let record = Record::new();
    run().middleware(record.clone()).await.unwrap_err();
    let saved = json!(record.recording()).to_string();
    assert!(!saved.contains(SECRET) && !saved.contains("example.org"), "{saved}");
    let played = run().middleware(replay_of(&record)).await.unwrap_err();
    assert_eq!(played.explanation.as_deref(), Some("[redacted] has [redacted]"), "{played}");
}
