//! Summaries of long tool responses and of other agents' messages.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use agent_context::{Compression, Counter, History, Limit, Message, Policy, Trimmer, Visibility};
use agent_core::testing::ScriptedModel;
use agent_core::{
    BoxError, ContextPolicy, FinishedTurn, Memory, ModelError, ModelErrorKind, Recalled, ThreadKey,
    ViewRequest, async_trait,
};
use serde_json::json;

use crate::notation::{chars, history, last, message, reloaded};
use crate::running::{agent, ask, repeat, repeating, within};
use crate::settings::build;

const RECALL: &str = "Call search_conversation_memory for the full text.";

#[derive(Default)]
struct Archive {
    texts: Mutex<Vec<String>>,
    is_down: bool,
}

#[async_trait]
impl Memory for Archive {
    async fn recall(&self, _: &ThreadKey, _: &str) -> Result<Recalled, BoxError> {
        Ok(Recalled::default())
    }

    async fn remember(&self, _: &ThreadKey, _: FinishedTurn<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    async fn archive(&self, _: &ThreadKey, message: &Message) -> Result<Option<String>, BoxError> {
        if self.is_down {
            return Err("the disk is full".into());
        }
        self.texts.lock().unwrap().push(message.text().into_owned());
        Ok(Some(RECALL.into()))
    }
}

fn by(writer: &ScriptedModel, trimmer: Trimmer) -> Policy {
    Policy::new(trimmer).compression(Compression::default().by_model(writer.clone()))
}

fn with_result(text: &str) -> History {
    History::from_iter([
        message("U"),
        message("A(x)"),
        Message::tool_result("x", text),
        message("A"),
    ])
}

/// What the model is shown of a result, with the built-in summariser.
async fn summary(text: &str, question: &str) -> String {
    let model = repeating(ScriptedModel::new(), "", 0).say("A");
    let history = History::from_iter([
        Message::user(question),
        message("A(x)"),
        Message::tool_result("x", text),
    ]);
    let policy = build(json!({"allow_compression": true})).unwrap();
    ask(agent("me", &model, policy).tool(repeat()), history, "U").await;
    model.requests()[0].messages[3].text().into_owned()
}

#[tokio::test]
async fn only_long_results_and_other_agents_messages_are_summarised() {
    let long = "é".repeat(2_001);
    let history = History::from_iter([
        Message::system(&*long),
        Message::user(&*long),
        Message::assistant(&*long).with_sender("me"),
        Message::assistant(&*long),
        Message::assistant(&*long).with_sender("other").protect(),
        Message::assistant(&*long).with_sender("other"),
        message("A(x,y,z)@me"),
        Message::tool_result("x", &*long),
        Message::tool_result("y", &*long).protect(),
        Message::tool_result("z", "é".repeat(2_000)),
    ]);
    let (model, writer) =
        (ScriptedModel::new().say("A"), ScriptedModel::new().say("first").say("second"));
    let (after, reports) =
        ask(agent("me", &model, by(&writer, Trimmer::default())), history.clone(), "U").await;

    let mut expected = history.to_vec();
    expected[5].content = "[Summary of 2001 characters.]\nfirst".into();
    expected[7].content = "[Summary of 2001 characters.]\nsecond".into();
    assert_eq!(model.requests()[0].messages[1..11], expected);
    assert_eq!(after[..10], history[..]);
    assert_eq!(reports[0].summarised, 2);
}

#[tokio::test]
async fn the_oversized_message_itself_is_summarised_once_for_all_steps_agents_and_processes() {
    let writer = ScriptedModel::new().say("gist");
    let model = repeating(repeating(ScriptedModel::new(), "x", 50_000), "y", 1).say("A").say("A");
    let speaker = |key| agent(key, &model, by(&writer, within(500))).tool(repeat());
    let (saved, _) = ask(speaker("me"), history("U A"), "U2").await;
    ask(speaker("other"), reloaded(&saved), "U3").await;

    writer.finish().unwrap();
    for request in &model.requests()[1..] {
        assert_eq!(request.messages[1].text(), "U");
        assert_eq!(request.messages[5].text(), "[Summary of 50000 characters.]\ngist");
    }
}

#[tokio::test]
async fn a_failed_empty_or_longer_summary_loses_nothing_and_is_not_tried_again() {
    let down = ModelError::new(ModelErrorKind::Server, "overloaded");
    for (writer, reason) in [
        (ScriptedModel::new().fail(down), "overloaded"),
        (ScriptedModel::new().say(" \n"), "was empty"),
        (ScriptedModel::new().say("y".repeat(5_000)), "no shorter"),
    ] {
        let model = repeating(ScriptedModel::new(), "x", 5_000).say("A").say("A");
        let me = |limit| agent("me", &model, by(&writer, within(limit))).tool(repeat());
        let (saved, reports) = ask(me(1_000), History::default(), "U").await;
        assert!(reports[0].warnings[0].contains(reason));
        assert!(chars(&model.requests()[1].messages) <= 1_000);

        ask(me(9_000), reloaded(&saved), "U2").await;
        assert_eq!(model.requests()[2].messages[3].text(), "x".repeat(5_000));
        writer.finish().unwrap();
    }
}

#[tokio::test]
async fn the_full_text_is_stored_and_only_an_agent_with_memory_is_told_how_to_recall_it() {
    let (long, archive) = ("x".repeat(3_000), Arc::new(Archive::default()));
    let (model, writer) =
        (ScriptedModel::new().say("A").say("A").say("A"), ScriptedModel::new().say("gist"));
    let speaker = |key| agent(key, &model, by(&writer, Trimmer::default()));
    let (saved, _) = ask(speaker("forgetful"), with_result(&long), "U").await;
    let (saved, _) = ask(speaker("me").memory(archive.clone()), saved, "U").await;
    ask(speaker("me").memory(archive.clone()), reloaded(&saved), "U").await;

    let told: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.messages[3].text().contains(RECALL))
        .collect();
    assert_eq!(told, [false, true, true]);
    assert_eq!(*archive.texts.lock().unwrap(), [long]);
    writer.finish().unwrap();
}

/// What the policy shows of a history, after the prompt.
async fn shown(policy: impl ContextPolicy, history: &History) -> Vec<Message> {
    let prompt = message("S");
    let view = policy.view(ViewRequest::new("me", &prompt, history)).await.unwrap();
    view.messages[1..].iter().map(|message| Message::clone(message)).collect()
}

fn built_in(trimmer: Trimmer) -> Policy {
    Policy::new(trimmer).compression(Compression::default())
}

#[tokio::test]
async fn the_summary_of_a_text_that_was_edited_since_is_not_shown() {
    let history = with_result(&"The PIN is 4711. ".repeat(200));
    let before = shown(built_in(last(9)), &history).await;
    assert!(before[2].text().contains("4711"));

    let mut saved = json!(history);
    saved["messages"][2]["content"] = "The PIN is ****. ".repeat(200).into();
    let after = shown(built_in(last(9)), &serde_json::from_value(saved).unwrap()).await;
    assert_eq!(after[2].text(), before[2].text().replace("4711", "****"));
}

#[tokio::test]
async fn parts_in_an_unknown_syntax_outlive_a_summary_and_a_shortening() {
    let file = json!({"type": "file", "file": {"file_id": "file-1"}});
    let parts = json!([{"type": "text", "text": "word ".repeat(1_000)}, file]);
    let result = json!({"role": "tool", "tool_call_id": "x", "content": parts});
    let mut history = history("U A(x)");
    history.push(Message::from_openai(&result).unwrap());

    for policy in [built_in(last(9)), Policy::new(within(500))] {
        let result = shown(policy, &history).await.remove(2);
        assert!(result.text().len() < 1_100);
        assert_eq!(result.to_openai()["content"][1], file);
    }
}

#[tokio::test]
async fn a_window_that_widens_summary_by_summary_is_counted_in_linear_time() {
    static SUMMARIES_COUNTED: AtomicUsize = AtomicUsize::new(0);
    // Each result overflows the window until it has its summary.
    let counter = Counter::custom(|text| {
        SUMMARIES_COUNTED.fetch_add(text.starts_with("[Summary").into(), Ordering::Relaxed);
        if text.len() > 2_000 { 1_000_000 } else { 1 }
    });
    let turn = with_result(&"word ".repeat(500));
    let history: History = turn.iter().cycle().take(400).cloned().collect();
    let trimmer = Trimmer::new(Limit::Tokens(10_000)).counter(counter);

    assert_eq!(shown(built_in(trimmer), &history).await.len(), 400);
    assert_eq!(SUMMARIES_COUNTED.load(Ordering::Relaxed), 100);
}

#[tokio::test]
async fn what_could_not_be_stored_is_not_summarised() {
    let archive = Archive { is_down: true, ..Archive::default() };
    let (long, model, writer) =
        ("x".repeat(3_000), ScriptedModel::new().say("A"), ScriptedModel::new());
    let me = agent("me", &model, by(&writer, Trimmer::default())).memory(archive);
    let (_, reports) = ask(me, with_result(&long), "U").await;

    assert_eq!(model.requests()[0].messages[3].text(), long);
    assert!(reports[0].warnings[0].contains("the disk is full"));
    writer.finish().unwrap();
}

#[tokio::test]
async fn what_is_hidden_or_far_outside_the_window_is_not_summarised() {
    let turn = with_result(&"x".repeat(3_000));
    let hiding = Trimmer::default().visibility(Visibility::default().hide_tool_responses());
    for (trimmer, summaries) in [(last(9), 2), (hiding, 0)] {
        let writer = ScriptedModel::new().say("gist").say("gist");
        let long: History = turn.iter().cycle().take(400).cloned().collect();
        ask(agent("me", &ScriptedModel::new().say("A"), by(&writer, trimmer)), long, "U").await;
        assert_eq!(writer.requests().len(), summaries);
    }
}

#[tokio::test]
async fn the_agents_own_model_gets_the_question_and_a_bounded_text() {
    let model = ScriptedModel::new().say("gist").say("A");
    let policy = build(json!({"allow_compression": true, "summariser": "model"})).unwrap();
    let lines: String = (0..50_000).map(|n| format!("line {n}\n")).collect();
    ask(agent("me", &model, policy), with_result(&lines), "U2").await;

    let requests = model.requests();
    assert!(
        requests[0].messages[1].text().starts_with("<request>\nU\n</request>\n<text>\nline 0\n")
    );
    assert!((50_000..101_000).contains(&chars(&requests[0].messages)));
    assert!(requests[1].messages[3].text().ends_with("gist"));
}

#[tokio::test]
async fn the_built_in_summariser_quotes_what_the_question_is_about() {
    let order =
        |n| format!(r#"{{"order":"W{n}","total":12345678901234567890.{n},"status":"shipped"}}"#);
    let orders = format!("[{}]", (0..500).map(order).collect::<Vec<_>>().join(","));
    let quoted = summary(&orders, "Where is my order W317?").await;
    assert!([0, 317, 499].iter().all(|n| quoted.contains(&order(*n))), "{quoted}");
    assert!(quoted.chars().count() < 1_050);

    let filler = "今天的天气很好，我们一起去公园散步。".repeat(200);
    let quoted = summary(&format!("{filler}退款需要五个工作日。{filler}"), "退款要多久？").await;
    assert!(quoted.contains("退款需要五个工作日"), "{quoted}");
}

#[tokio::test]
async fn a_record_is_quoted_whole_or_not_at_all_in_any_syntax() {
    let json = r#"{"id":NUMBER,"customer":{"name":"NAME","city":"Oslo"},"notes":"Called. Will pay {soon}.","balance":BALANCE}"#;
    for (opening, record, separator, closing) in [
        ("[", json, ",", "]"),
        ("Found these: {\"accounts\":[", json, ", ", "],\"more\":false}"),
        ("", json, "\n", ""),
        (
            "[\n",
            "  {\n    \"id\": NUMBER,\n    \"customer\": {\n      \"name\": \"NAME\"\n    },\n    \"balance\": BALANCE\n  }",
            ",\n",
            "\n]",
        ),
        ("{", r#""kNUMBER":{"customer":{"name":"NAME"},"balance":BALANCE}"#, ",", "}"),
        ("accounts:\n", "- id: NUMBER\n  customer:\n    name: NAME\n  balance: BALANCE", "\n", ""),
        ("", "Account: NUMBER\nCustomer name: NAME\nBalance: BALANCE", "\n\n", ""),
        ("", "Account: NUMBER\nCustomer name: NAME\nBalance: BALANCE", "\n", ""),
        (
            "<all>",
            "<account><customer><name>NAME</name></customer><balance>BALANCE</balance></account>",
            "",
            "</all>",
        ),
    ] {
        let name = |n| if n == 17 { "Maple".to_owned() } else { format!("Oak{n}x") };
        let record = |n| {
            record
                .replace("NUMBER", &format!("{n}"))
                .replace("NAME", &name(n))
                .replace("BALANCE", &format!("{}", 1_427 + n))
        };
        let text = format!(
            "{opening}{}{closing}",
            (0..60).map(record).collect::<Vec<_>>().join(separator)
        );
        let quoted = summary(&text, "How much does Maple owe?").await;
        assert!(quoted.contains(&record(17)) && quoted.len() < 1_100, "{quoted}");
        for n in 0..60 {
            let has_part = quoted.contains(&name(n)) || quoted.contains(&format!("{}", 1_427 + n));
            assert_eq!(has_part, quoted.contains(&record(n)), "{n}: {quoted}");
        }
    }
}

#[tokio::test]
async fn the_built_in_summariser_takes_any_text() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = ["a", " ", "\n", ". ", "},", "。", "👍", "İ", "\u{301}", "word", ","];
    for _ in 0..60 {
        let some = [(); 3].map(|()| pieces[rng.usize(..pieces.len())]);
        let text: String = (0..rng.usize(2_001..4_000)).map(|_| some[rng.usize(..3)]).collect();
        let shown = summary(&text, "word İ").await;
        assert!(shown.chars().count() < 1_050 || (shown == text && text.trim().is_empty()));
    }
}
