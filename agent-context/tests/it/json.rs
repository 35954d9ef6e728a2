//! OpenAI's JSON, in and out.

use agent_context::{Counter, History, JsonError, Limit, Message, Repair, TrimError, Trimmer};
use serde_json::{Value, json};

use crate::notation::last;

const SYSTEM: &str =
    r#"{"content":"caf\u00e9", "role":"developer", "z":1.10, "a":123456789012345678901234567890}"#;
const OLD: &str = r#"{"role":"user","content":"old"}"#;
const USER: &str = r#"{"role":"user","content":[{"type":"text","text":"Hi","cache_control":{"type":"ephemeral"}}]}"#;
const CALL: &str = r#"{"role":"assistant","refusal":null,"tool_calls":[{"id":"c","type":"function","extra_content":{"google":"sig"},"function":{"name":"f","arguments":"{ \"b\":1,\"a\": "}}]}"#;
const RESULT: &str = r#"{"role":"tool","tool_call_id":"c","name":"f","content":""}"#;

fn request(messages: &[&str]) -> String {
    let messages = messages.join(",\r\n    ");
    format!(" {{\"seed\": 1e3,\r\n  \"messages\": [\r\n    {messages}\r\n  ], \"model\": \"m\"}}\n")
}

#[test]
fn what_stays_is_copied_byte_for_byte() {
    let whole = request(&[SYSTEM, OLD, USER, CALL, RESULT]);
    assert_eq!(Trimmer::default().trim_json(&whole).unwrap().json, whole);

    let trimmed = last(3).trim_json(&whole).unwrap();
    assert_eq!(trimmed.json, request(&[SYSTEM, USER, CALL, RESULT]));
    assert_eq!((trimmed.cost, &trimmed.dropped[0]), (3, &(1..2)));
}

#[test]
fn the_text_that_is_counted_is_what_serde_json_reads() {
    let pieces =
        [r#"\""#, r"\\", r"\n", r"\r\t", r"\/", r"\ud83d\ude00", "é", "n", "some plain words "];
    let hash = |text: &str| agent_core::hash::stable_hash(text) as usize % 1_000_000;
    let trimmer = Trimmer::new(Limit::Tokens(usize::MAX)).counter(Counter::custom(hash));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2_000 {
        let some = [(); 3].map(|()| pieces[rng.usize(..pieces.len())]);
        let escaped: String = (0..rng.usize(1..40)).map(|_| some[rng.usize(..3)]).collect();
        let text: String = serde_json::from_str(&format!(r#""{escaped}""#)).unwrap();
        let chat = format!(r#"[{{"r\u006fle": "user", "content": "{escaped}"}}]"#);
        assert_eq!(trimmer.trim_json(&chat).unwrap().cost, 3 + 4 + hash(&text), "{chat}");
    }
}

#[test]
fn a_bare_array_stays_one() {
    assert_eq!(last(1).trim_json(&format!("[{OLD},{USER}]")).unwrap().json, format!("[{USER}]"));
    assert_eq!(last(1).trim_json("[ ]").unwrap().json, "[ ]");
    assert_eq!(last(1).trim_json(&format!("[{RESULT}]")).unwrap().json, "[]");
}

#[test]
fn an_interrupted_result_is_added() {
    let trimmed = last(3).trim_json(&format!("[{USER},{CALL}]")).unwrap();
    let messages: Vec<Value> = serde_json::from_str(&trimmed.json).unwrap();
    assert_eq!(messages[2], Message::interrupted("c").to_openai());
    assert_eq!(trimmed.repairs, [Repair::UnansweredCalls { index: 1, ids: vec!["c".into()] }]);
}

#[test]
fn values_come_back_equal() {
    let values: Vec<Value> =
        serde_json::from_str(&format!("[{SYSTEM},{USER},{CALL},{RESULT}]")).unwrap();
    let history: History = values.iter().map(|json| Message::from_openai(json).unwrap()).collect();
    assert_eq!(last(3).trim(&history).unwrap().to_openai(), values);
}

#[test]
fn errors_name_the_message_and_the_cause() {
    let error = |json: Value| last(9).trim_json(&json.to_string()).unwrap_err().to_string();
    assert!(error(json!({"chat": []})).contains("missing field `messages`"));
    assert!(
        error(json!([{"role": "user"}, {"role": "bot"}]))
            .starts_with("messages[1]: not an OpenAI chat message: the role \"bot\"")
    );
    assert!(
        error(json!([{"role": "user", "content": 7}]))
            .contains("messages[0]: not an OpenAI chat message: `content`")
    );
    assert!(matches!(
        last(1).trim_json(&request(&[USER, CALL, RESULT])),
        Err(JsonError::Trim(TrimError::TooLarge(_)))
    ));
}

#[test]
fn a_malformed_message_is_named_even_when_nothing_fits() {
    let error = last(0).trim_json(r#"[{"role": "user", "content": 7}]"#);
    assert!(matches!(error, Err(JsonError::Message { index: 0, .. })));
}

#[test]
fn damaged_documents_give_an_error_or_valid_json() {
    let mut rng = fastrand::Rng::with_seed(1);
    let whole: Vec<char> = request(&[SYSTEM, OLD, USER, CALL, RESULT]).chars().collect();
    let mut accepted = 0;
    for _ in 0..3_000 {
        let mut damaged = whole.clone();
        let start = rng.usize(..damaged.len() - 8);
        damaged.splice(
            start..start + rng.usize(..8),
            rng.choice("[]{},:\"\\ é1".chars().collect::<Vec<_>>()),
        );
        if let Ok(trimmed) = last(rng.usize(1..6)).trim_json(&String::from_iter(damaged)) {
            serde_json::from_str::<serde::de::IgnoredAny>(&trimmed.json).unwrap();
            accepted += 1;
        }
    }
    assert!(accepted > 100);
}

#[test]
fn tokens_are_counted_for_the_model_that_the_request_names() {
    let said = json!([{"role": "user", "content": "お誕生日おめでとう。".repeat(20)}]);
    let cost =
        |trimmer: &Trimmer, request: Value| trimmer.trim_json(&request.to_string()).unwrap().cost;
    let (default, mut costs) = (Trimmer::new(Limit::Tokens(9000)), Vec::new());
    for model in ["gpt-4o", "gpt-4", "claude-sonnet-4-5"] {
        let named = cost(&default, json!({"model": model, "messages": said}));
        let own = default.clone().counter(Counter::for_model(model));
        assert_eq!(named, cost(&own, json!({"model": "gpt-4o", "messages": said})), "{model}");
        costs.push(named);
    }
    assert_eq!(cost(&default, json!({"model": "prod-australiaeast", "messages": said})), costs[0]);
    assert!(
        costs[0] == cost(&default, said) && costs[0] < costs[1] && costs[0] < costs[2],
        "{costs:?}"
    );
}
