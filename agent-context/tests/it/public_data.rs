//! Recorded conversations and real text.

use std::path::{Path, PathBuf};

use agent_context::{Counter, History, Limit, Message, Role, Trimmer};
use serde_json::Value;

use crate::notation::{assert_paired, needed};

pub(crate) fn path(path: &str) -> PathBuf {
    let data = std::env::var("SHARED_DATA").expect("SHARED_DATA names the folder of public data");
    Path::new(&data).join(path)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

pub(crate) fn conversations() -> Vec<Vec<Message>> {
    let messages = |line: &str| {
        let chat: Value = line.parse().unwrap();
        chat["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|json| Message::from_openai(json).unwrap())
            .collect()
    };
    read("conversations/conversations.jsonl").lines().map(messages).collect()
}

#[test]
#[ignore = "needs the recorded conversations under SHARED_DATA"]
fn recorded_conversations_fit_whole_or_give_valid_windows() {
    let mut cuts = 0;
    for line in read("conversations/conversations.jsonl").lines() {
        assert_eq!(Trimmer::default().trim_json(line).unwrap().json, line);

        let chat: Value = serde_json::from_str(line).unwrap();
        let messages = chat["messages"].as_array().unwrap();
        let history: History =
            messages.iter().map(|json| Message::from_openai(json).unwrap()).collect();
        assert_eq!(&Trimmer::default().trim(&history).unwrap().to_openai(), messages);

        let least = Trimmer::new(Limit::Tokens(0)).trim(&history).map_err(needed).unwrap_err();
        for limit in (least..least + 4_000).step_by(97) {
            let window = Trimmer::new(Limit::Tokens(limit)).trim(&history).unwrap();
            assert!(window.cost() <= limit);
            assert_paired(window.messages());
            assert!(
                window
                    .messages()
                    .take(2)
                    .map(|message| message.role)
                    .eq([Role::System, Role::User])
            );
            cuts += usize::from(!window.dropped().is_empty());
        }
    }
    assert!(cuts > 1_000);
}

#[test]
#[ignore = "needs the texts under SHARED_DATA"]
fn the_estimate_errs_high_on_real_text() {
    for kind in ["agent", "prose", "json", "cjk"] {
        let texts: Vec<String> = serde_json::from_str(&read(&format!("text/{kind}.json"))).unwrap();
        let texts: Vec<_> = texts.iter().step_by(8).collect();
        let estimate: usize = texts.iter().map(|text| Counter::estimate().count(text)).sum();
        for encoding in agent_context::Encoding::BUILT_IN {
            let exact: usize = texts.iter().map(|text| encoding.count(text)).sum();
            let ratio = estimate as f64 / exact as f64;
            assert!((1.4..2.5).contains(&ratio), "{kind}, {encoding:?}: {ratio}");
        }
    }
}
