//! Whole requests to Anthropic's Messages and OpenAI's Responses, and the guarantees in all three formats.

use agent_context::{
    Compaction, Counter, JsonError, Limit, Message, Repair, Role, TrimError, Trimmer, Visibility,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::notation::{history, last};
use crate::oracle::tokens;
use crate::properties;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Chat,
    Anthropic,
    Responses,
}

const FORMATS: [Format; 3] = [Format::Chat, Format::Anthropic, Format::Responses];

impl Format {
    fn key(self) -> &'static str {
        if self == Self::Responses { "input" } else { "messages" }
    }

    /// Each reply gets reasoning of no length, so that a history costs the same in every format.
    fn list(self, messages: &[Message]) -> Vec<Value> {
        let text = |message: &Message| message.text().into_owned();
        match self {
            Self::Chat => messages.iter().map(Message::to_openai).collect(),
            Self::Anthropic => {
                let blocks = |message: &Message| match &message.tool_call_id {
                    Some(id) => vec![
                        json!({"type": "tool_result", "tool_use_id": id, "content": text(message), "is_error": message.is_error}),
                    ],
                    None => {
                        let thinking = (message.role == Role::Assistant)
                            .then(|| json!({"type": "thinking", "thinking": ""}));
                        let calls = message.tool_calls.iter().map(|call| {
                            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments.parse::<Value>().unwrap()})
                        });
                        thinking
                            .into_iter()
                            .chain([json!({"type": "text", "text": text(message)})])
                            .chain(calls)
                            .collect()
                    }
                };
                let grouped =
                    messages.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool);
                let message = |same: &[Message]| {
                    let role = if same[0].role == Role::Tool { Role::User } else { same[0].role };
                    json!({"role": role, "content": same.iter().flat_map(blocks).collect::<Value>()})
                };
                grouped.map(message).collect()
            }
            Self::Responses => {
                let items = |message: &Message| match (&message.tool_call_id, message.role) {
                    (Some(id), _) => vec![
                        json!({"type": "function_call_output", "call_id": id, "output": text(message)}),
                    ],
                    (None, Role::Assistant) => {
                        let said = json!({"role": "assistant", "content": [{"type": "output_text", "text": text(message)}]});
                        let calls = message.tool_calls.iter().map(|call| {
                            json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
                        });
                        [json!({"type": "reasoning", "summary": []}), said]
                            .into_iter()
                            .chain(calls)
                            .collect()
                    }
                    (None, role) => vec![json!({"role": role, "content": text(message)})],
                };
                messages.iter().flat_map(items).collect()
            }
        }
    }

    fn trim(self, trimmer: &Trimmer, list: &[Value]) -> Result<Vec<Value>, JsonError> {
        let trimmed = trimmer.trim_json(&json!({self.key(): list}).to_string())?;
        Ok(trimmed.json.parse::<Value>().unwrap()[self.key()].as_array().unwrap().clone())
    }
}

#[test]
fn every_format_gets_the_window_that_the_rules_define() {
    let (counter, mut cuts, mut repairs) = (Counter::custom(tokens), 0, 0);
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let mut messages = properties::messages(&mut rng, seed % 2 == 0);
        for message in &mut messages {
            message.sender = None;
            message
                .tool_calls
                .iter_mut()
                .for_each(|call| call.arguments = json!({"q": call.arguments}).to_string());
        }
        // In Responses, nothing tells a reply from the calls before it if those have no output.
        messages.dedup_by(|next, call| next.role == Role::Assistant && !call.tool_calls.is_empty());
        let rules = crate::oracle::Rules { hide_calls: false, ..properties::rules(&mut rng) };
        let (trimmer, expected) = (properties::trimmer(&rules, &counter), rules.window(&messages));
        cuts += usize::from(expected.as_ref().is_ok_and(|window| window.len() < messages.len()));
        repairs += trimmer.trim_slice(&messages).map_or(0, |window| window.repairs().count());
        for format in FORMATS {
            let window =
                format.trim(&trimmer, &format.list(&messages)).map_err(|error| match error {
                    JsonError::Trim(TrimError::TooLarge(error)) => error.needed,
                    other => panic!("{other}"),
                });
            assert_eq!(
                window,
                expected.clone().map(|window| format.list(&window)),
                "seed {seed}, {format:?}"
            );
        }
    }
    assert!(cuts > 100 && repairs > 100, "{cuts} cuts and {repairs} repairs");
}

#[test]
fn what_fits_is_the_same_text_in_any_layout() {
    let messages = history("S U A(x,y) T(y) T(x) A U2 A(z) T(z)");
    for format in FORMATS {
        let request = json!({"model": "m", format.key(): format.list(&messages)});
        for text in
            [request.to_string(), format!("{request:#}"), format!("{:#}", request[format.key()])]
        {
            assert_eq!(last(99).trim_json(&text).unwrap().json, text);
        }
    }
}

#[test]
fn the_whole_request_counts() {
    let (long, trimmer) = ("word ".repeat(2_000), Trimmer::new(Limit::Tokens(100)));
    let schema = json!({"type": "object", "description": long});
    for (list, key, value) in [
        (
            "messages",
            "tools",
            json!([{"type": "function", "function": {"name": "f", "parameters": schema}}]),
        ),
        ("messages", "functions", json!([{"name": "f", "description": long}])),
        (
            "messages",
            "response_format",
            json!({"type": "json_schema", "json_schema": {"schema": schema}}),
        ),
        ("messages", "tools", json!([{"name": "f", "input_schema": schema}])),
        ("messages", "system", json!(long)),
        (
            "messages",
            "system",
            json!([{"type": "text", "text": long, "cache_control": {"type": "ephemeral"}}]),
        ),
        ("input", "tools", json!([{"type": "function", "name": "f", "parameters": schema}])),
        ("input", "tools", json!([{"type": "custom", "name": "f", "description": long}])),
        ("input", "instructions", json!(long)),
        ("metadata", "input", json!(long)),
    ] {
        let request = json!({list: [{"role": "user", "content": "Hi"}], key: value}).to_string();
        let Err(JsonError::Trim(TrimError::TooLarge(error))) = trimmer.trim_json(&request) else {
            panic!("{key}")
        };
        assert!(error.needed > 1_500, "{key}");
        assert_eq!(
            Trimmer::new(Limit::Tokens(error.needed)).trim_json(&request).unwrap().json,
            request
        );
    }
}

#[test]
fn tools_that_the_trimmer_is_given_replace_those_of_the_request() {
    let request =
        json!({"messages": [], "tools": [{"name": "f", "description": "word ".repeat(99)}]});
    let none = Vec::<agent_context::ToolDefinition>::new();
    assert_eq!(
        Trimmer::new(Limit::Tokens(9)).tools(none).trim_json(&request.to_string()).unwrap().cost,
        3
    );
}

#[test]
fn parallel_calls_are_one_round_with_their_reasoning() {
    let call = |id| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
    let output = |id| json!({"type": "function_call_output", "call_id": id, "output": "ok"});
    let (question, reasoning) = (
        json!({"role": "user", "content": "Go"}),
        json!({"type": "reasoning", "id": "rs", "summary": []}),
    );
    let round = [reasoning, call("a"), call("b"), output("a"), output("b")];
    let with_rounds = |count: usize| {
        let input: Vec<_> =
            [&question].into_iter().chain(round.iter().cycle().take(5 * count)).collect();
        json!({"input": input}).to_string()
    };
    let request = with_rounds(2);
    for limit in 4..7 {
        let trimmed = last(limit).trim_json(&request).unwrap();
        assert_eq!(trimmed.json, with_rounds(1));
        assert_eq!((trimmed.repairs.len(), &trimmed.dropped[0]), (0, &(1..6)));
    }
}

#[test]
fn words_that_share_a_message_with_results_stay_with_them() {
    let mut list = Format::Anthropic.list(&history("U A(x) T(x) A(y) T(y) A(z) T(z)"));
    list[2]["content"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "text", "text": "Use the other card."}));
    let only =
        |positions: &[usize]| positions.iter().map(|at| list[*at].clone()).collect::<Vec<_>>();
    // They are the user's latest words.
    assert_eq!(Format::Anthropic.trim(&last(6), &list).unwrap(), only(&[0, 1, 2, 5, 6]));

    let later = [&list[..], &Format::Anthropic.list(&history("A U2"))].concat();
    for limit in 1..11 {
        let window = Format::Anthropic.trim(&last(limit), &later).unwrap();
        assert!(window.iter().all(|message| later.contains(message)));
        assert_eq!(window.contains(&list[1]), window.contains(&list[2]));
    }
}

#[test]
fn a_repair_keeps_the_results_ahead_of_any_text() {
    let mut list = Format::Anthropic.list(&history("U A(x,y) T(x) T(stray)"));
    list[2]["content"].as_array_mut().unwrap().push(json!({"type": "text", "text": "Hurry."}));
    let trimmed = last(9).trim_json(&json!(list).to_string()).unwrap();
    let window: Value = trimmed.json.parse().unwrap();
    let blocks = window[2]["content"].as_array().unwrap().iter();
    assert!(
        blocks
            .map(|block| block["tool_use_id"].as_str().or(block["text"].as_str()).unwrap())
            .eq(["x", "y", "Hurry."])
    );
    assert_eq!(
        trimmed.repairs,
        [
            Repair::UnansweredCalls { index: 1, ids: vec!["y".into()] },
            Repair::OrphanResult { index: 2 }
        ]
    );
}

#[test]
fn outputs_whose_calls_are_elsewhere_are_not_taken_for_orphans() {
    let output = json!({"type": "function_call_output", "call_id": "a", "output": "ok"});
    let user = json!({"role": "user", "content": "Go"});
    for request in [
        json!({"previous_response_id": "resp_1", "input": [output]}),
        json!({"input": [user, {"type": "item_reference", "id": "fc_1"}, output]}),
        json!({"input": [user, {"type": "local_shell_call", "call_id": "a"}, {"type": "local_shell_call_output", "id": "a"}]}),
    ] {
        assert_eq!(last(9).trim_json(&request.to_string()).unwrap().json, request.to_string());
    }
    let open = [
        user,
        json!({"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "select 1"}),
    ];
    assert_eq!(
        Format::Responses.trim(&last(9), &open).unwrap()[2]["type"],
        "custom_tool_call_output"
    );
}

#[test]
fn hidden_calls_and_a_note_are_written_in_the_requests_format() {
    let messages = history("U1 A(x) T(x) A1 U2 A(y) T(y) A2 U3");
    let hiding = last(5)
        .visibility(Visibility::default().hide_tool_calls())
        .compaction(Compaction::built_in());
    for format in FORMATS {
        let window = format.trim(&hiding, &format.list(&messages)).unwrap();
        assert!(window[0]["content"].as_str().unwrap().contains("User: U1"), "{window:?}");
        let text = json!(window).to_string();
        assert!(text.contains("T(y)") && !text.contains("look") && !text.contains("_id"), "{text}");
    }
}

#[test]
fn text_is_refused_as_not_json_exactly_when_serde_json_refuses_it() {
    let pieces = [
        "\\",
        "\\\\",
        "\\\"",
        "\"",
        "\\n",
        "\\u00e9",
        "\\u12",
        "\\x",
        "\\/",
        "\n",
        "é",
        "abcdefg",
        "a",
        "\",\"",
        "\"],[1,\"",
    ];
    let (mut rng, mut valid) = (Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let some = [(); 3].map(|()| pieces[rng.usize(..pieces.len())]);
        let text: String = (0..rng.usize(..50)).map(|_| some[rng.usize(..3)]).collect();
        let document = format!(r#"{{"messages": [], "extra": [["{text}"]]}}"#);
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&document).is_ok();
        assert_eq!(last(1).trim_json(&document).is_ok(), is_json, "{document}");
        valid += usize::from(is_json);
    }
    assert!((2_000..18_000).contains(&valid), "{valid}");
    // Strings on both sides of what is nested too deep to be read in the usual way.
    for strings in [0, 1, 40, 100] {
        let (open, close) = (r#"["a\"", "#.repeat(40 + strings), r#", "b"]"#.repeat(40 + strings));
        let document = format!(r#"{{"extra": {open}1{close}, "messages": [{{"role": "user"}}]}}"#);
        assert_eq!(last(1).trim_json(&document).unwrap().cost, 1);
    }
    let deep =
        format!(r#"{{"messages": [], "extra": {}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    assert_eq!(last(1).trim_json(&deep).unwrap().json, deep);
}
