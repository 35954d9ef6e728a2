//! `trim`.

use serde_json::{Value, json};

use super::{Ended, finish};
use crate::folder::Folder;

const OLD: &str = r#"{"role":"user","content":"Old"},{"role":"assistant","content":"Yes"},"#;
const NEW: &str = r#"{"content":"Grüße","role":"user","x":1.10}"#;

async fn trim(args: &[&str], input: impl AsRef<[u8]>) -> Ended {
    finish(&mut Folder::empty().command(&[&["trim"], args].concat()), input).await
}

#[tokio::test]
async fn each_chat_comes_back_in_its_own_shape() {
    let input = format!(
        "[{OLD}{NEW}]\n{{\"model\":\"m\",\"messages\":[{OLD}{NEW}]}}\n\n{{\n  \"messages\": [\n    {OLD}\n    {NEW}\n  ]\n}}"
    );
    let expected = format!(
        "[{NEW}]\n{{\"model\":\"m\",\"messages\":[{NEW}]}}\n{{\n  \"messages\": [\n    {NEW}\n  ]\n}}\n"
    );
    let windows = format!("\u{feff}{}", input.replace('\n', "\r\n"));
    for bytes in [
        input.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert_eq!(trim(&["--messages", "1"], bytes).await.exits(0), expected);
    }
    assert_eq!(trim(&["--tokens", "14"], &input).await.exits(0), expected);
    assert_eq!(trim(&["--chars", "6"], &input).await.exits(0), expected);
}

#[tokio::test]
async fn faults_name_their_line() {
    trim(&["--messages", "1"], format!("[{NEW}]\n[\n{NEW},,]"))
        .await
        .fails(1, "line 3: this is not JSON");
    trim(&["--messages", "1"], format!("[{NEW}]\n[{NEW}"))
        .await
        .fails(1, "line 2: this is not JSON");
    trim(&["--messages", "1"], format!("[{NEW}]\n{NEW}")).await.fails(1, "the chat at line 2");
    trim(&["--messages", "1"], b"[]\n[\"\xfc\"]").await.fails(1, "line 2: this is not UTF-8");
    trim(&["--tokens", "2"], format!("[{NEW}]")).await.fails(1, "the chat at line 1");
    trim(&["--tokens", "2"], " \n").await.fails(1, "empty");
    trim(&["--tokens", "2", "absent.json"], "").await.fails(1, "absent.json");
    trim(&[], "").await.exits(2);
    trim(&["--tokens", "2", "--chars", "2"], "").await.exits(2);
}

#[tokio::test]
async fn an_array_of_chats_stays_one() {
    let array = |old| {
        format!(
            "[\n  {{\"messages\": [{old}{NEW}]}},\n  {{\"input\": [{old}{NEW}]}}\n]\n[[{old}{NEW}], [{NEW}]]\n"
        )
    };
    assert_eq!(trim(&["--messages", "1"], array(OLD)).await.exits(0), array(""));
    trim(&["--messages", "1"], format!("[[{NEW}],\n[7]]")).await.fails(1, "the chat at line 2");
}

#[tokio::test]
async fn a_requests_tools_count() {
    let tools = json!([{"name": "look", "description": "word ".repeat(2_000), "input_schema": {}}]);
    let request = format!(r#"{{"tools": {tools}, "messages": [{NEW}]}}"#);
    trim(&["--tokens", "100"], request).await.fails(1, "tool definitions");
}

/// Each step of a growing chat, a line each.
fn steps() -> String {
    let turn = |n| {
        [
            json!({"role": "user", "content": format!("My code is K{n}x. What else?")}),
            json!({"role": "assistant", "content": "More. ".repeat(30)}),
        ]
    };
    let chat: Vec<_> = (0..60).flat_map(turn).collect();
    (0..60).map(|turn| format!("{}\n", json!(chat[..=2 * turn]))).collect()
}

#[tokio::test]
async fn a_stepped_cut_moves_less_often_and_needs_no_state() {
    let moves = async |args: &[&str]| {
        let ended = trim(&[&["--tokens", "1000"], args].concat(), steps()).await;
        let mut openings: Vec<_> =
            ended.exits(0).lines().map(|line| line.parse::<Value>().unwrap()[0].clone()).collect();
        openings.dedup();
        openings.len() - 1
    };
    let (always, stepped) = (moves(&[]).await, moves(&["--cut-to", "0.8"]).await);
    assert!(always > 40 && (1..=always / 3).contains(&stepped), "{always} and {stepped}");
    trim(&["--tokens", "9", "--cut-to", "80"], "").await.exits(2);
}

#[tokio::test]
async fn a_note_stands_in_for_what_is_cut() {
    let ended = trim(&["--tokens", "1000", "--compact"], steps()).await;
    let last: Value = ended.exits(0).lines().last().unwrap().parse().unwrap();
    assert!(last[0]["content"].as_str().unwrap().contains("User: My code is K0x."), "{last}");
}

#[tokio::test]
async fn a_tokenizer_counts_each_text_in_full() {
    let tokenizer = json!({
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "direction": "Right", "stride": 0},
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, tokenizer.to_string()).unwrap();
    let (path, chat) = (
        file.path().to_str().unwrap(),
        json!([{"role": "user", "content": "1234567890 ".repeat(500)}]),
    );
    // The rest is the allowance for a chat template.
    trim(&["--tokens", "9", "--tokenizer", path], chat.to_string())
        .await
        .fails(1, "needs 576 tokens");
    trim(&["--tokens", "9", "--tokenizer", "absent.json"], "[]").await.fails(1, "absent.json");
}

#[tokio::test]
async fn tokens_are_counted_for_a_known_model_and_an_unknown_one_is_named() {
    let chat = |model: &str| format!("{{\"model\":\"{model}\",\"messages\":[{NEW}]}}\n");
    let limit = ["--tokens", "14"];
    assert_eq!(trim(&limit, chat("gpt-4o")).await.err, "");
    assert!(trim(&limit, chat("prod-1")).await.err.contains("\"prod-1\", which is unknown"));
    trim(&limit, chat("mistral-large-latest")).await.fails(1, "the limit is 14");
}
