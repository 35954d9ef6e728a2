//! The trimmer as a running agent's policy.

use std::sync::{Arc, Mutex};

use agent_context::{History, Limit, Media, Message, Part, Role, TooLarge, Trimmer, Visibility};
use agent_core::testing::ScriptedModel;
use agent_core::{
    Assistant, AssistantBuilder, BoxError, ContextPolicy, Error, EventKind, FinishedTurn, Identity,
    Memory, OutputSchema, Recalled, Subagent, ThreadKey, Tool, ViewReport, async_trait, tool,
};
use serde_json::json;

use crate::notation::{assert_paired, chars, history, last, reloaded, words};
use crate::settings::build;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Repeat {
    text: String,
    times: usize,
}

/// A tool whose result is as long as the model asks.
pub(crate) fn repeat() -> impl Tool {
    tool(
        "repeat",
        "Repeats a text.",
        |asked: Repeat| async move { Ok(asked.text.repeat(asked.times)) },
    )
}

pub(crate) fn repeating(model: ScriptedModel, text: &str, times: usize) -> ScriptedModel {
    model.call("repeat", json!({"text": text, "times": times}))
}

pub(crate) fn agent(
    key: &str,
    model: &ScriptedModel,
    policy: impl ContextPolicy,
) -> AssistantBuilder {
    Assistant::builder(key).prompt("S").model(model.clone()).context(policy)
}

/// Plays one turn, and gives the history and the reports.
pub(crate) async fn ask(
    agent: AssistantBuilder,
    history: History,
    text: &str,
) -> (History, Vec<ViewReport>) {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&reports);
    let run = agent.build().unwrap().run(Identity::local(), text).history(history);
    let run = run.on_event(move |event| {
        if let EventKind::Trimmed(report) = &event.kind {
            seen.lock().unwrap().push(report.clone());
        }
    });
    let history = run.await.unwrap().history;
    (history, reports.lock().unwrap().clone())
}

/// A character limit on the messages alone.
pub(crate) fn within(chars: usize) -> Trimmer {
    Trimmer::new(Limit::Chars(chars)).tools(Vec::<agent_context::ToolDefinition>::new())
}

#[tokio::test]
async fn the_limit_holds_before_every_call_of_a_delegate() {
    let child_model =
        (0..20).fold(ScriptedModel::new(), |model, _| repeating(model, "x", 900)).say("A");
    let child = agent("child", &child_model, within(3_000)).description("Digs.").tool(repeat());
    let model = ScriptedModel::new().call("child", json!({"task": "U"})).say("A");
    let parent = agent("parent", &model, Trimmer::default()).delegate(child.build().unwrap());
    let (_, reports) = ask(parent, History::default(), "Go").await;

    child_model.finish().unwrap();
    for request in child_model.requests() {
        assert!(chars(&request.messages) <= 3_000);
        assert_eq!(words(&request.messages[..2]), "S U");
        assert_paired(&request.messages);
    }
    assert_eq!(reports.len(), 17);
}

#[tokio::test]
async fn the_cut_is_held_across_turns_and_processes_by_default() {
    let mut saved = History::default();
    let mut lengths = Vec::new();
    for _ in 0..16 {
        let model = ScriptedModel::new().say("hello");
        (saved, _) = ask(agent("me", &model, within(100)), reloaded(&saved), "hello").await;
        lengths.push(chars(&model.requests()[0].messages));
    }
    assert_eq!(lengths[9..], [96, 76, 86, 96, 76, 86, 96]);
}

#[tokio::test]
async fn one_big_result_is_shortened_in_the_view_and_kept_in_the_history() {
    let calls = [("a→", 40_000), ("small", 1), ("→", 5_000)];
    let calls = calls.map(|(text, times)| ("repeat", json!({"text": text, "times": times})));
    let model = ScriptedModel::new().calls(calls).say("A");
    let (history, reports) =
        ask(agent("me", &model, within(2_000)).tool(repeat()), History::default(), "U").await;

    let seen = &model.requests()[1].messages;
    assert!((1_950..=2_000).contains(&chars(seen)));
    assert!(seen[3].text().starts_with("a→a→") && seen[3].text().ends_with("a→"));
    assert!(seen[5].text().contains("[Shortened to fit: 4"));
    assert_eq!(seen[4].text(), "small");
    assert_eq!((reports[0].shortened, reports[0].cost), (2, Some(chars(seen))));
    assert_eq!(history[2].text(), "a→".repeat(40_000));
}

#[tokio::test]
async fn long_arguments_are_shortened_in_the_view_and_stay_an_object() {
    let arguments =
        json!({"text": format!("Dear Ana, {} Yours, Li", "é \"word\" ".repeat(3_000)), "times": 0});
    let model = ScriptedModel::new().call("repeat", arguments.clone()).say("A");
    let (history, reports) =
        ask(agent("me", &model, within(2_000)).tool(repeat()), History::default(), "U").await;

    let seen = &model.requests()[1].messages;
    assert!((1_900..=2_000).contains(&chars(seen)));
    let shown: serde_json::Value = seen[2].tool_calls[0].arguments.parse().unwrap();
    let text = shown["text"].as_str().unwrap();
    assert!(
        text.starts_with("Dear Ana,")
            && text.contains("[Shortened to fit:")
            && text.ends_with("Yours, Li")
    );
    assert_eq!((&shown["times"], reports[0].shortened), (&json!(0), 1));
    assert_eq!(history[1].tool_calls[0].arguments, arguments.to_string());
}

#[tokio::test]
async fn any_arguments_or_reasoning_can_be_brought_within_the_limit() {
    let fields: serde_json::Map<_, _> = (0..900).map(|n| (n.to_string(), json!(n))).collect();
    let (prompt, long) = (Message::system("S"), "word ".repeat(900));
    for (arguments, reasoning) in
        [(json!(fields).to_string(), ""), (long.clone(), ""), ("{}".into(), &*long)]
    {
        let mut call = Message::assistant(&*long)
            .with_calls([agent_context::ToolCall::new("x", "f", arguments)]);
        call.provider_data = agent_core::ProviderData::new("any", json!({"reasoning": reasoning}));
        let history = History::from(vec!["U".into(), call, Message::tool_result("x", "done")]);
        let view =
            within(500).view(agent_core::ViewRequest::new("me", &prompt, &history)).await.unwrap();
        assert!(chars(view.messages.iter().map(|message| &**message)) <= 500);
        assert!(
            view.messages[2].tool_calls[0]
                .arguments
                .parse::<serde_json::Value>()
                .unwrap()
                .is_object()
        );
        assert_eq!(
            (view.messages[2].provider_data.is_empty(), &*view.messages[3].text()),
            (!reasoning.is_empty(), "done")
        );
    }
}

#[tokio::test]
async fn shortening_never_cuts_through_a_character() {
    let text = format!("{}→{}", "a".repeat(199), "👍".repeat(200));
    for limit in 540..700 {
        let model = repeating(ScriptedModel::new(), &text, 1).say("A");
        ask(agent("me", &model, within(limit)).tool(repeat()), History::default(), "U").await;
        assert!(chars(&model.requests()[1].messages) <= limit);
    }
}

#[tokio::test]
async fn media_go_from_a_result_only_when_they_cannot_fit() {
    #[derive(Debug)]
    struct Camera(agent_core::ToolDefinition);

    #[async_trait]
    impl Tool for Camera {
        fn definition(&self) -> &agent_core::ToolDefinition {
            &self.0
        }

        async fn call(
            &self,
            _: serde_json::Value,
            _: &agent_core::Context,
        ) -> agent_core::ToolResult {
            let picture = Media::from_bytes("image/png", [0]);
            let content =
                agent_core::Content::from([Part::text("word ".repeat(2_000)), picture.into()]);
            Ok(content.into())
        }
    }

    for (limit, pictures) in [(1_000, 1), (500, 0)] {
        let camera =
            Camera(agent_core::ToolDefinition::new("snap", "Snaps.", json!({"type": "object"})));
        let model = ScriptedModel::new().call("snap", json!({})).say("A");
        ask(
            agent("me", &model, Trimmer::new(Limit::Tokens(limit)).costs(Default::default()))
                .tool(camera),
            History::default(),
            "U",
        )
        .await;
        let result = &model.requests()[1].messages[3];
        assert_eq!(result.content.media().count(), pictures);
        assert_eq!(result.text().contains("and all media"), pictures == 0);
    }
}

#[tokio::test]
async fn a_question_that_cannot_fit_is_a_typed_error() {
    let agent = agent("me", &ScriptedModel::new(), within(50)).build().unwrap();
    let failed = agent.run(Identity::local(), "x".repeat(99)).await.unwrap_err();
    assert!(failed.error.public_message().contains("too long"));
    let Error::Policy(error) = failed.error else { panic!("{failed}") };
    assert_eq!(error.downcast::<TooLarge>().unwrap().needed, 100);
}

#[tokio::test]
async fn tool_definitions_are_charged_unless_ignored() {
    for (ignored, fits) in [(false, false), (true, true)] {
        let policy = build(json!({"max_chars": 30, "ignore_tool_definitions": ignored})).unwrap();
        let agent = agent("me", &ScriptedModel::new().say("A"), policy).tool(repeat());
        assert_eq!(agent.build().unwrap().run(Identity::local(), "U").await.is_ok(), fits);
    }
}

#[tokio::test]
async fn a_correction_takes_room_and_stays() {
    let model = ScriptedModel::new().say("A").say(r#"{"text": "", "times": 1}"#);
    let agent = agent("me", &model, last(3)).output(OutputSchema::of::<Repeat>().unwrap());
    ask(agent, history("U1 A1"), "U2").await;
    let requests = model.requests();
    assert_eq!(words(&requests[0].messages[1..]), "U1 A1 U2");
    assert_eq!(
        (words(&requests[1].messages[1..3]), requests[1].messages.len()),
        ("U2 A".into(), 4)
    );
}

#[tokio::test]
async fn the_weakest_memories_give_way_to_the_question() {
    struct Three;

    #[async_trait]
    impl Memory for Three {
        async fn recall(&self, _: &ThreadKey, _: &str) -> Result<Recalled, BoxError> {
            Ok(Recalled::new("M", ["best", "good", "weak"].map(String::from).into()))
        }

        async fn remember(&self, _: &ThreadKey, _: FinishedTurn<'_>) -> Result<(), BoxError> {
            Ok(())
        }
    }

    let model = ScriptedModel::new().say("A");
    let (_, reports) =
        ask(agent("me", &model, within(15)).memory(Three), history("U1 A1"), "U").await;
    let expected = [Message::system("S"), Message::user("M\nbest\ngood"), Message::user("U")];
    assert_eq!(model.requests()[0].messages, expected);
    assert_eq!((reports[0].memories_dropped, reports[0].cost), (1, Some(13)));
}

#[tokio::test]
async fn memories_come_just_before_the_question_and_leave_out_hidden_results() {
    struct Diary;

    #[async_trait]
    impl Memory for Diary {
        async fn recall(&self, _: &ThreadKey, _: &str) -> Result<Recalled, BoxError> {
            Ok(Recalled::new("M", vec!["result".into()])
                .or_without_tool_results(vec!["talk".into()]))
        }

        async fn remember(&self, _: &ThreadKey, _: FinishedTurn<'_>) -> Result<(), BoxError> {
            Ok(())
        }
    }

    let hiding = Visibility::default().hide_tool_responses();
    for (trimmer, memory) in [(last(5), "[result]"), (last(5).visibility(hiding), "[talk]")] {
        let model = repeating(ScriptedModel::new(), "T(call_0)", 1).say("A");
        ask(agent("me", &model, trimmer).memory(Diary).tool(repeat()), history("U1 A1"), "U2")
            .await;
        assert_eq!(
            words(&model.requests()[1].messages),
            format!("S U1 A1 {memory} U2 A(call_0) T(call_0)")
        );
    }
}

#[tokio::test]
async fn an_agent_sees_its_own_tools_until_the_turn_is_over() {
    let hiding =
        Visibility::default().visible_senders(["other"]).hide_tool_calls().hide_tool_responses();
    let model = repeating(ScriptedModel::new(), "T(call_0)", 1).say("A1").say("A2");
    let me = || agent("me", &model, Trimmer::default().visibility(hiding.clone())).tool(repeat());
    let (history, _) = ask(me(), History::default(), "U1").await;
    ask(me(), history, "U2").await;

    let seen: Vec<_> = model.requests().iter().map(|request| words(&request.messages)).collect();
    assert_eq!(seen, ["S U1", "S U1 A(call_0) T(call_0)", "S U1 A1 U2"]);
}

#[tokio::test]
async fn after_a_hidden_handoff_the_request_does_not_end_on_an_assistant() {
    let model = ScriptedModel::new().say("A");
    let hiding = Visibility::default().hide_tool_calls().hide_tool_responses();
    let expert =
        agent("expert", &model, Trimmer::default().visibility(hiding)).description("Knows.");
    let call = agent_context::ToolCall::new("c", "transfer_to_expert", "{}");
    let handoff =
        agent_core::ModelResponse::new(Message::assistant("One moment.").with_calls([call]));
    let triage = agent("triage", &ScriptedModel::new().respond(handoff), Trimmer::default());
    ask(triage.handoff(expert.build().unwrap()), History::default(), "U").await;

    let roles: Vec<_> = model.requests()[0].messages.iter().map(|message| message.role).collect();
    assert_eq!(roles, [Role::System, Role::User, Role::Assistant, Role::User]);
}
