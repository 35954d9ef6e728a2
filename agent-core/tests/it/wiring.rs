//! Delegation, handoff, pipelines, proxies and refiners.

use std::time::Duration;

use agent_core::testing::ScriptedModel;
use agent_core::tools::FunctionTool;
use agent_core::*;
use serde_json::json;

use crate::support::*;

fn offered(model: &ScriptedModel) -> Vec<String> {
    model.requests()[0].tools.iter().map(|tool| tool.name.clone()).collect()
}

fn echo() -> FunctionTool {
    tool("echo", "Echoes.", |arguments: serde_json::Map<String, serde_json::Value>| async {
        Ok(arguments)
    })
}

#[tokio::test]
async fn a_delegate_sees_only_its_task_and_its_usage_counts() {
    let mut answer = ModelResponse::new(Message::assistant("Green."));
    answer.usage = Usage::new(10, 2);
    let child_model = script().respond(answer);
    let child = assistant("devops", &child_model).description("Knows builds.").build().unwrap();
    let model = script()
        .calls([
            ("devops", json!({"task": "Status?"})),
            ("devops", json!({})),
            ("transfer_to_nobody", json!({})),
        ])
        .say("Fine.");
    let outcome = assistant("top", &model)
        .delegate(child)
        .build()
        .unwrap()
        .run(local(), "Private.")
        .await
        .unwrap();

    assert_eq!(last_seen(&child_model), [Message::system("Help."), Message::user("Status?")]);
    assert_eq!(model.requests()[0].tools[0].description, "Knows builds.");
    assert!(
        matches!(&results(&outcome.history)[..], [ok, bad, unknown] if ok == "Green." && bad.contains("`task`") && unknown.contains("devops"))
    );
    assert_eq!(outcome.usage, Usage::new(10, 2));
}

#[tokio::test]
async fn a_delegates_failure_goes_back_to_the_parents_model() {
    let child =
        assistant("child", &script().fail(ModelError::new(ModelErrorKind::Server, "overloaded")))
            .build()
            .unwrap();
    let model = script().call("child", json!({"task": "Go."})).say("Sorry.");
    let outcome = assistant("top", &model)
        .delegate(child)
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap();
    assert_eq!(results(&outcome.history), ["Error: the model gave no reply"]);
}

#[tokio::test]
async fn a_handoff_takes_over_with_senders_kept_until_it_hands_back() {
    let billing_model = script().say("Billing here.").call("transfer_to_desk", json!({}));
    let billing = assistant("billing", &billing_model).handoff("desk").build().unwrap();
    let desk_model =
        script().call("transfer_to_billing", json!({})).say("Desk again.").say("Still desk.");
    let desk = assistant("desk", &desk_model).handoff(billing).build().unwrap();

    let mut history = History::default();
    for expected in ["Billing here.", "Desk again.", "Still desk."] {
        let outcome = desk.run(local(), "Hello.").history(reloaded(&history)).await.unwrap();
        assert_eq!(outcome.text(), expected);
        history = outcome.history;
    }
    let senders: Vec<_> = history
        .iter()
        .filter(|message| message.role == Role::Assistant)
        .filter_map(|message| message.sender.as_deref())
        .collect();
    assert_eq!(senders, ["desk", "billing", "billing", "desk", "desk"]);
}

#[tokio::test]
async fn a_parent_lends_its_model_and_root_and_wires_nothing() {
    let model = script()
        .call("root", json!({}))
        .say("From the parent's model.")
        .call("transfer_to_human", json!({}));
    let root_of =
        tool(
            "root",
            "",
            |_: Nothing, context: Context| async move { Ok(context.thread_key().root) },
        );
    let registry = Registry::builder()
        .agent(assistant("top", &model).tool(echo()).temperature(1.0).build().unwrap())
        .agent(Assistant::builder("middle").prompt("Hm.").parent("top").build().unwrap())
        .agent(
            Assistant::builder("leaf")
                .prompt("Hm.")
                .parent("middle")
                .tool(root_of)
                .build()
                .unwrap(),
        )
        .agent(assistant("human", &script().say("A person here.")).global(true).build().unwrap())
        .build()
        .unwrap();
    let outcome = registry.get("leaf").unwrap().run(local(), "Hi.").await.unwrap();
    assert_eq!(results(&outcome.history), ["top"]);
    assert_eq!(
        (offered(&model), model.requests()[0].temperature),
        (vec!["root".into(), "transfer_to_human".into()], None)
    );
    assert_eq!(
        registry.get("top").unwrap().run(local(), "A person, please.").await.unwrap().text(),
        "A person here."
    );
}

#[tokio::test]
async fn a_proxy_runs_calls_with_no_model_and_fails_when_one_does() {
    let proxy = Proxy::builder("api").tool(echo()).build().unwrap();
    let run = |request: serde_json::Value| proxy.run(local(), request.to_string());
    assert_eq!(
        run(json!({"tool": "echo", "arguments": {"a": 1}})).await.unwrap().text(),
        r#"{"a":1}"#
    );
    assert_eq!(
        run(json!([{"tool": "echo"}, {"tool": "echo", "arguments": {"b": 2}}]))
            .await
            .unwrap()
            .text(),
        r#"[{},{"b":2}]"#
    );
    assert!(
        run(json!({"tool": "eco"}))
            .await
            .unwrap_err()
            .to_string()
            .contains(r#"the tools are ["echo"]"#)
    );
    assert!(
        run(json!({"tool": "echo", "args": {}}))
            .await
            .unwrap_err()
            .to_string()
            .contains("a proxy takes")
    );

    let model = script().call("echo", json!({"c": 3})).say("Done.");
    let outcome = assistant("top", &model)
        .delegate(proxy.clone())
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap();
    assert_eq!(
        (offered(&model), results(&outcome.history)),
        (vec!["echo".into()], vec![r#"{"c":3}"#.into()])
    );
}

#[tokio::test]
async fn a_pipeline_passes_replies_and_fields_along_and_survives_a_pause() {
    let invoice = json!({"total": 12.5, "vendor": "Ac\"me #{input}"});
    let extract = assistant("extract", &script().say(invoice.to_string())).build().unwrap();
    let (check_model, report_model) = (script().say("Fine."), script().say("Reported."));
    let check =
        assistant("check", &check_model).prompt("Check #{extract.vendor}.").build().unwrap();
    let book = Proxy::builder("book").tool(echo().require_approval()).build().unwrap();
    let pipeline = Pipeline::builder("invoices")
        .step(extract)
        .step(check)
        .step(Step::new(book).input(r##"{"tool": "echo", "arguments": {"to": "#{extract.vendor}", "sum": "#{extract.total}"}}"##))
        .step(Step::new(assistant("report", &report_model).build().unwrap()).input("#{input}: #{check} #{book.sum}"))
        .build()
        .unwrap();

    let paused = pipeline.run(local(), "Invoice 9").await.unwrap();
    assert_eq!(
        last_seen(&check_model),
        [Message::system("Check Ac\"me #{input}."), Message::user(invoice.to_string())]
    );
    assert_eq!(
        paused.pending()[0].need,
        Need::Approval {
            tool: "echo".into(),
            arguments: json!({"to": invoice["vendor"], "sum": 12.5})
        }
    );
    let done = pipeline
        .resume(local(), [paused.pending()[0].approve()])
        .history(reloaded(&paused.history))
        .await
        .unwrap();
    assert_eq!(last_seen(&report_model)[1].text(), "Invoice 9: Fine. 12.5");
    assert_eq!(
        done.history[..],
        [Message::user("Invoice 9"), Message::assistant("Reported.").with_sender("invoices")]
    );
}

#[tokio::test]
async fn a_pipelines_request_cannot_rewrite_a_json_input() {
    let pipeline = |input: &str| {
        Pipeline::builder("p")
            .step(Step::new(Proxy::builder("api").tool(echo()).build().unwrap()).input(input))
            .build()
    };
    assert!(
        pipeline(r#"{"tool": "echo", "arguments": {"n": #{input}}}"#)
            .unwrap_err()
            .to_string()
            .contains("needs quotes")
    );
    let quoted = pipeline(r##"{"tool": "echo", "arguments": {"n": "#{input.n}"}}"##).unwrap();
    assert_eq!(
        quoted.run(local(), r#"{"n": "1}, \"tool\": 2"}"#).await.unwrap().text(),
        r#"{"n":"1}, \"tool\": 2"}"#
    );
}

#[tokio::test]
async fn only_the_first_of_two_handoffs_succeeds() {
    let [one, two] = ["one", "two"].map(|key| assistant(key, &script().say(key)).build().unwrap());
    let model = script().calls([("transfer_to_one", json!({})), ("transfer_to_two", json!({}))]);
    let outcome = assistant("desk", &model)
        .handoff(one)
        .handoff(two)
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap();
    assert!(outcome.text() == "one" && outcome.history[3].is_error);
}

#[tokio::test(start_paused = true)]
async fn two_runs_of_one_pipeline_at_once_keep_their_own_variables() {
    let proxy = |key| {
        Proxy::builder(key)
            .tool(echo())
            .tool(sleeper().with_timeout(Duration::from_secs(9)))
            .build()
            .unwrap()
    };
    let pipeline = Pipeline::builder("line")
        .step(
            Step::new(proxy("first"))
                .input(json!({"tool": "echo", "arguments": {"name": "#{input}"}})),
        )
        .step(Step::new(proxy("wait")).input(json!({"tool": "sleep", "arguments": {"secs": 1}})))
        .step(
            Step::new(proxy("last"))
                .input(json!({"tool": "echo", "arguments": {"was": "#{first.name}"}})),
        )
        .build()
        .unwrap();
    let model = script()
        .calls([("line", json!({"task": "A"})), ("line", json!({"task": "B"}))])
        .say("Done.");
    let outcome = assistant("top", &model)
        .delegate(pipeline)
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap();
    assert_eq!(results(&outcome.history), [r#"{"was":"A"}"#, r#"{"was":"B"}"#]);
}

#[tokio::test]
async fn a_refiner_loops_on_feedback_within_its_bound() {
    let refiner = |writer: &ScriptedModel, verdicts: [bool; 2]| {
        let critic = verdicts.iter().fold(script(), |model, accepted| {
            model.say(json!({"accepted": accepted, "feedback": "Shorter."}).to_string())
        });
        Refiner::builder(
            "refine",
            assistant("writer", writer).build().unwrap(),
            assistant("critic", &critic).build().unwrap(),
        )
        .max_rounds(2)
    };
    let drafts = || script().say("Long draft.").say("Short.");
    let writer = drafts();
    assert_eq!(
        refiner(&writer, [false, true])
            .build()
            .unwrap()
            .run(local(), "Slogan.")
            .await
            .unwrap()
            .text(),
        "Short."
    );
    assert!(
        ["Slogan.", "Long draft.", "Shorter."]
            .iter()
            .all(|part| last_seen(&writer)[1].text().contains(part))
    );

    let failed =
        refiner(&drafts(), [false; 2]).build().unwrap().run(local(), "Slogan.").await.unwrap_err();
    assert!(failed.to_string().contains("no draft was accepted in 2 rounds"));
    let settling = refiner(&drafts(), [false; 2]).settle_for_last(true).build().unwrap();
    assert_eq!(settling.run(local(), "Slogan.").await.unwrap().text(), "Short.");
}
