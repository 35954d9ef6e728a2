//! What is charged, and how often it is counted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use agent_context::{
    Costs, Counter, History, Limit, Media, Message, Part, ToolDefinition, Trimmer, Visibility,
};
use serde_json::{Value, json};

use crate::notation::{history, is_distinct, message, needed};

fn cost(trimmer: &Trimmer, messages: impl IntoIterator<Item = Message>) -> usize {
    trimmer.trim(&messages.into_iter().collect()).unwrap().cost()
}

fn by_words(limit: usize) -> Trimmer {
    Trimmer::new(Limit::Tokens(limit))
        .counter(Counter::custom(|text| text.split_whitespace().count()))
}

fn user_parts(parts: Value) -> Message {
    Message::from_openai(&json!({"role": "user", "content": parts})).unwrap()
}

#[cfg(all(feature = "o200k_base", feature = "cl100k_base"))]
#[test]
fn the_default_cost_is_openais_in_o200k() {
    use agent_context::{Encoding, ToolCall};

    let tokens = |text| tiktoken_rs::o200k_base_singleton().count_ordinary(text);
    let mut question = Message::user("お誕生日おめでとう");
    question.name = Some("ana_maria".into());
    let call = ToolCall::new("call_1", "get_weather", r#"{"city": "Oslo"}"#);
    let messages = [
        question,
        Message::assistant("Looking.").with_calls([call]),
        Message::tool_result("call_1", "<|endoftext|>"),
    ];
    let expected = 3
        + (4 + 8 + tokens("ana_maria") + 1)
        + (4 + tokens("Looking.") + tokens("get_weather") + tokens(r#"{"city": "Oslo"}"#) + 3)
        + (4 + 7);
    assert_eq!(cost(&Trimmer::new(Limit::Tokens(expected)), messages), expected);

    let older = Trimmer::new(Limit::Tokens(99)).counter(Counter::for_model("gpt-4"));
    assert_eq!(cost(&older, ["お誕生日おめでとう".into()]), 3 + 4 + 9);
    assert_eq!(Counter::for_model("gpt-4o-mini"), Encoding::O200kBase.into());
}

#[cfg(all(feature = "o200k_base", feature = "cl100k_base"))]
#[test]
fn a_model_is_known_under_a_gateways_name_and_any_other_gets_the_stated_estimate() {
    for name in [
        "openai/gpt-4o",
        "gpt-oss:20b",
        "gpt-oss",
        "azure/GPT-4o-mini",
        "us.openai.gpt-5.5",
        "ft:gpt-4o:acme::a/b",
    ] {
        assert_eq!(Counter::for_model(name), agent_context::Encoding::O200kBase.into(), "{name}");
    }
    let counter = Counter::for_model("anthropic/claude-sonnet-4-5");
    assert_eq!(counter, Counter::estimate());
    // Five words; two tokens of six digits; six bytes of a script that may be unknown.
    assert_eq!(["", "a b c d e", "123456", "ខម"].map(|text| counter.count(text)), [0, 7, 3 + 4, 6]);
}

#[cfg(feature = "o200k_base")]
#[test]
fn a_named_model_is_charged_what_its_provider_adds() {
    let named =
        |model, limit| Trimmer::new(Limit::Tokens(limit)).counter(Counter::for_model(model));
    let extra = |trimmer: Trimmer, words| {
        let published = trimmer.clone().costs(Costs::default());
        cost(&trimmer, history(words).into_messages())
            - cost(&published, history(words).into_messages())
    };
    let name = Counter::default().count(&message("A(x)").tool_calls[0].name);
    assert_eq!(extra(named("gpt-4o", 9_000), "S U A U2"), 0);
    assert_eq!(extra(named("gpt-4o", 9_000), "U A(x) T(x)"), 5 + name);
    assert_eq!(extra(named("gpt-4o", 9_000), "U A(x,y) T(x) T(y)"), 2 * (14 + name));
    assert_eq!(
        extra(named("gpt-4o", 9_000).tools([ToolDefinition::new("f", "", json!({}))]), "U"),
        220
    );
    assert_eq!(extra(named("gpt-oss:20b", 9_000), "U"), 100);

    // The margin for a hidden prompt is at most an eighth of the limit, and gives way to the smallest window.
    let least = named("grok-4", 0).trim(&history("U")).map_err(needed).unwrap_err();
    let costs = [least, 800, 100_000].map(|limit| cost(&named("grok-4", limit), [message("U")]));
    assert_eq!(costs, [least, least + 100, least + 1_600]);
}

#[test]
fn reasoning_that_is_sent_back_is_counted() {
    let (words, signature) = ("word ".repeat(5_000), "A".repeat(400));
    let reply = |data| {
        let mut reply = message("A");
        reply.provider_data = agent_core::ProviderData::new("any", data);
        reply
    };
    for (data, tokens) in [
        (json!({"reasoning_content": words}), 5_000),
        (
            json!([{"type": "thinking", "thinking": words, "signature": signature}, {"type": "text", "bytes": 1}]),
            5_100,
        ),
        (json!([{"type": "reasoning", "id": signature, "encrypted_content": signature}]), 100),
    ] {
        assert_eq!(cost(&by_words(9_000), [reply(data)]), 3 + 4 + 1 + tokens);
    }
    let turns = (0..6)
        .flat_map(|_| [message("U"), reply(json!({"reasoning": words}))])
        .chain([message("U")]);
    assert_eq!(cost(&by_words(2_000), turns), 3 + 4 + 1);
}

#[test]
fn characters_are_unicode_scalar_values_and_all_are_counted() {
    let trimmer = Trimmer::new(Limit::Chars(20_000));
    assert_eq!(cost(&trimmer, [Message::system("é→"), "👍🏽".into()]), 4);
    assert_eq!(cost(&trimmer, ["x".repeat(10_000).into()]), 10_000);
}

#[test]
fn parts_count_like_plain_text() {
    let long = "word ".repeat(100);
    let history = History::from_iter([user_parts(json!([{"type": "text", "text": long}]))]);
    assert_eq!(by_words(50).trim(&history).map_err(needed).unwrap_err(), 3 + 4 + 100);

    let unknown = user_parts(json!([{"type": "input_text", "text": long}]));
    assert!(cost(&by_words(500), [unknown]) >= 3 + 4 + 100);
}

#[test]
fn media_cost_a_set_amount_in_any_syntax_and_never_reach_the_counter() {
    let data = "A".repeat(400_000);
    let url = format!("data:image/png;base64,{data}");
    let counter = Counter::custom(|text| {
        assert_eq!(text, "Look");
        1
    });
    let trimmer =
        Trimmer::new(Limit::Tokens(100)).counter(counter).costs(Costs::default().media(85));
    for image in [
        json!({"type": "image_url", "image_url": {"url": url}}),
        json!({"type": "image_url", "image_url": url}),
        json!({"type": "input_image", "image_url": url}),
        json!({"type": "image", "source": {"type": "base64", "data": data}}),
        json!({"type": "file", "file": {"file_id": "file-1"}}),
    ] {
        let message = user_parts(json!([{"type": "text", "text": "Look"}, image]));
        assert_eq!(cost(&trimmer, [message]), 3 + 4 + 1 + 85);
    }
    let picture = Message::user([Part::from(Media::from_base64("image/png", &data))]);
    assert_eq!(cost(&by_words(1_000), [picture]), 3 + 4 + 765);
}

#[test]
fn each_cost_can_be_set() {
    let costs =
        Costs::NONE.request(1).message(10).name(100).call(1_000).media(10_000).tool(100_000);
    let trimmer = by_words(usize::MAX)
        .counter(Counter::custom(|_| 0))
        .costs(costs)
        .tools([ToolDefinition::new("look", "", json!({}))]);
    let mut picture = Message::user([Part::from(Media::from_bytes("image/png", [0]))]);
    picture.name = Some("ana".into());
    assert_eq!(cost(&trimmer, [picture, message("A(x)"), message("T(x)")]), 111_131);
}

#[test]
fn tool_definitions_and_a_reserve_take_room() {
    let tool = ToolDefinition::new("look", "Looks it up.", json!({"type": "object"}));
    let trimmer = |limit| by_words(limit).tools([tool.clone()]).reserve(100);
    let history = history("U");
    let cost = 3 + (10 + 1 + 3 + 1) + (4 + 1);
    assert_eq!(trimmer(cost + 100).trim(&history).unwrap().cost(), cost);
    assert_eq!(trimmer(cost + 99).trim(&history).map_err(needed).unwrap_err(), cost + 100);
}

#[test]
fn each_message_is_counted_once_and_old_ones_never() {
    let counted = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&counted);
    let counter = Counter::custom(move |text| {
        log.lock().unwrap().push(text.to_owned());
        1
    });
    let trimmer = |limit| Trimmer::new(Limit::Tokens(limit)).counter(counter.clone());
    let turn = |n| [message(&format!("U{n}")), message(&format!("A{n}"))];

    let mut history: History = (0..1_000).flat_map(turn).collect();
    assert_eq!(trimmer(103).trim(&history).unwrap().len(), 20);
    assert!(counted.lock().unwrap().len() <= 22);
    history.extend((1_000..2_000).flat_map(turn));
    trimmer(103).trim(&history).unwrap();
    assert!(counted.lock().unwrap().len() <= 44);

    let hiding = Visibility::default().hidden_senders(["critic"]);
    for n in 2_000..2_050 {
        history.extend(turn(n));
        for trimmer in [trimmer(50), trimmer(20_000), trimmer(300).visibility(hiding.clone())] {
            trimmer.trim(&history).unwrap();
        }
    }
    assert!(is_distinct(&counted.lock().unwrap()));
}

#[test]
fn counters_do_not_share_counts() {
    let history = history("U");
    for tokens in 1..100 {
        let trimmer = Trimmer::new(Limit::Tokens(200)).counter(Counter::custom(move |_| tokens));
        assert_eq!(trimmer.trim(&history).unwrap().cost(), 7 + tokens);
    }
}

#[test]
fn absurd_counts_do_not_overflow() {
    let trimmer = Trimmer::new(Limit::Tokens(100)).counter(Counter::custom(|_| usize::MAX));
    assert!(trimmer.reserve(usize::MAX).trim(&history("S U A(x) T(x)")).is_err());
}

#[test]
fn a_counters_panic_does_not_spoil_the_history() {
    let counter = Counter::custom(|text| if text == "A0" { panic!("on purpose") } else { 1 });
    let trimmer = |limit| Trimmer::new(Limit::Tokens(limit)).counter(counter.clone());
    let history = history("U0 A0 U1 A1 U2 A2");
    assert!(catch_unwind(AssertUnwindSafe(|| trimmer(100).trim(&history))).is_err());
    assert!(trimmer(13).trim(&history).unwrap().indices().eq([4, 5]));
}
