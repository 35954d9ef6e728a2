//! What earlier releases saved opens whole, and what later ones save is refused by name.

use agent_core::store::{Lease, upgrade};
use agent_core::*;
use serde_json::{Value, json};

use crate::support::*;

fn open(json: &str) -> History {
    // Saving it again in today's format must lose nothing either.
    reloaded(&serde_json::from_str(json).unwrap())
}

fn approve_all(agent: impl Subagent + Clone, history: History) -> Run {
    agent.resume(ana(), history.pending().iter().map(Pending::approve)).history(history)
}

#[tokio::test]
async fn a_pause_beside_a_finished_call_resumes() {
    let (emails, refunds) = (Counter::default(), Counter::default());
    let child = assistant("child", &script().say("Refunded."))
        .tool(refunds.tool("refund").require_approval());
    let agent = assistant("top", &script().say("Done."))
        .tool(emails.tool("email"))
        .delegate(child.build().unwrap());
    let done = approve_all(agent.build().unwrap(), open(include_str!("fixtures/pause-v1.json")))
        .await
        .unwrap();
    assert_eq!(results(&done.history), ["Refunded.", "email ran"]);
    assert_eq!((emails.get(), refunds.get()), (0, 1));
}

#[tokio::test]
async fn a_pause_two_delegates_deep_resumes_with_its_speaker_variables_and_notes() {
    let (emails, clerk_model) = (Counter::default(), script().say("Refunded."));
    // The approval was saved without a request, so it binds only its arguments.
    let refund = tool("refund", "", |arguments: Value, context: Context| async move {
        context.approval_of_request("refund", &arguments, "POST /refunds")?;
        Ok(context.call_id())
    });
    let clerk = assistant("clerk", &clerk_model).tool(emails.tool("email")).tool(refund);
    let manager =
        assistant("manager", &script().say("It is done.")).delegate(clerk.build().unwrap());
    let model = script().say("All settled.").say("Goodbye.");
    let billing =
        assistant("billing", &model).prompt("About #{finder}").delegate(manager.build().unwrap());
    let desk = assistant("desk", &script()).handoff(billing.build().unwrap()).build().unwrap();

    let saved = open(include_str!("fixtures/deep-pause-v1.json"));
    assert_eq!(saved.notes().get("shop.mood"), Some("cross".into()));
    let stranger = desk.resume(Caller::new("acme", "bo"), [saved.pending()[0].approve()]);
    assert!(stranger.history(saved.clone()).await.unwrap_err().error.is_conflict());

    let done = approve_all(desk.clone(), saved).await.unwrap();
    assert_eq!((&*done.text(), emails.get()), ("All settled.", 0));
    let seen = results(&last_seen(&clerk_model));
    assert!(
        matches!(&seen[..], [a, id, b] if a == "email ran" && a == b && !id.starts_with("00000000"))
    );
    assert_eq!(last_seen(&model)[0].text(), "About Order 7.");
    assert_eq!(desk.run(ana(), "Thanks.").history(done.history).await.unwrap().text(), "Goodbye.");
}

#[tokio::test]
async fn a_custom_agents_effects_are_not_repeated() {
    let own = custom("own", |turn| {
        Box::pin(async move {
            turn.push(Message::assistant("One moment."));
            let context = turn.context();
            let table: u32 = context.once("hold", async { Err("held twice".into()) }).await?;
            let menu = context.delegate(assistant("cook", &script()).build()?, "Menu?").await?.text;
            let name = context.ask("Name?")?;
            let paid = Counter::default()
                .tool("pay")
                .require_approval()
                .invoke(json!({}), context)
                .await?;
            Ok(format!("{table} {menu} {name} {}", paid.text()).into())
        })
    });
    let done = approve_all(own, open(include_str!("fixtures/own-agent-v1.json"))).await.unwrap();
    assert_eq!(texts(&done.history), ["Book.", "One moment.", "12 Soup. Ana pay ran"]);
}

#[tokio::test]
async fn a_delegate_still_waits_for_its_parents_model() {
    let saved = open(include_str!("fixtures/parked-question-v1.json"));
    let id = results(&saved)[0].rsplit(' ').next().unwrap().to_owned();
    let child_model = script().say("Ordered.");
    let model = script().call("child", json!({"question_id": id, "answer": "42"})).say("Done.");
    let child = assistant("child", &child_model).can_ask(true).build().unwrap();
    let top = assistant("top", &model).delegate(child).answers_delegates(true).build().unwrap();
    top.run(ana(), "42").history(saved).await.unwrap();
    assert_eq!(results(&last_seen(&child_model)), ["42"]);
}

#[tokio::test]
async fn a_crashed_log_goes_on_without_repeating_its_open_call() {
    let records: Vec<Value> =
        serde_json::from_str(include_str!("fixtures/crashed-log-v1.json")).unwrap();
    let mut batch =
        upgrade(records.iter().map(|record| (Default::default(), record.to_string()))).unwrap();
    let (store, lease) = (Store::default(), Lease::new("upgrade", std::time::Duration::ZERO));
    store.claim(&key("top"), &lease).await.unwrap();
    batch.release = true;
    store.append(&key("top"), &lease, &batch).await.unwrap();

    let model = script().say("Check your mail.");
    let top = assistant("top", &model).delegate(assistant("mailer", &script()).build().unwrap());
    top.build().unwrap().retry(ana()).store(store).await.unwrap();
    let seen = last_seen(&model);
    assert_eq!(texts(&seen[1..4]), ["Hi.", "Hello.", "Write."]);
    assert!(seen[5].is_interrupted() && seen[5].text().contains("mailer called email"), "{seen:?}");
    assert_eq!(seen[6].text(), "slow ran");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let error = serde_json::from_str::<History>(r#"{"version": 3, "messages": []}"#).unwrap_err();
    assert!(error.to_string().contains("format version 3"));
}

#[test]
fn a_history_that_was_edited_in_mid_turn_is_refused() {
    let mut json = json!(open(include_str!("fixtures/pause-v1.json")));
    json["messages"].as_array_mut().unwrap().pop();
    assert!(serde_json::from_value::<History>(json).unwrap_err().to_string().contains("edited"));
}
