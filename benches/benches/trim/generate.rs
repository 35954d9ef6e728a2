//! Chats for when no data is given: prose over a wide vocabulary, and JSON from tools.

use agent_core::{BoxError, Content, Message, ToolCall};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::workload::Pool;

const TURNS: usize = 1_000;

pub(crate) fn pool() -> Result<Pool, BoxError> {
    // Token ids run roughly from common to rare. The other encoding is used, so that not every word is one token.
    let vocabulary = tiktoken_rs::cl100k_base()?;
    let tokens = (256..60_000).filter_map(|id| vocabulary.decode(&[id]).ok());
    let words = tokens.filter_map(|token| Some(token.strip_prefix(' ')?.to_owned()));
    let is_word = |word: &String| !word.is_empty() && word.chars().all(char::is_alphabetic);
    let mut writer = Writer { words: words.filter(is_word).collect(), rng: Rng::with_seed(1) };
    Ok(Pool {
        system: Message::system(writer.prose(60)),
        turns: (0..TURNS).map(|_| writer.turn()).collect(),
    })
}

struct Writer {
    words: Vec<String>,
    rng: Rng,
}

impl Writer {
    fn turn(&mut self) -> Vec<Message> {
        let mut turn = vec![Message::user(self.prose(3))];
        while self.rng.u8(..100) < 35 {
            let width = if self.rng.u8(..4) == 0 { self.rng.usize(2..5) } else { 1 };
            let calls: Vec<_> = (0..width).map(|_| self.call()).collect();
            turn.push(Message::assistant(Content::None).with_calls(calls.clone()));
            for call in calls {
                let records: Value = (0..self.rng.usize(1..7)).map(|_| self.record()).collect();
                turn.push(Message::tool_result(call.id, records.to_string()));
            }
        }
        turn.push(Message::assistant(self.prose(8)));
        turn
    }

    fn call(&mut self) -> ToolCall {
        let arguments = json!({"id": self.id(), "query": self.word()});
        ToolCall::new(self.id(), format!("get_{}", self.word()), arguments.to_string())
    }

    fn record(&mut self) -> Value {
        json!({
            "id": self.id(),
            "status": self.word(),
            "price": f64::from(self.rng.u32(..100_000)) / 100.0,
            "updated_at": format!("2026-{:02}-{:02}", self.rng.u8(1..13), self.rng.u8(1..29)),
            "note": self.prose(1),
        })
    }

    fn prose(&mut self, most_sentences: usize) -> String {
        let sentences = (0..self.rng.usize(1..=most_sentences)).map(|_| {
            let words: Vec<_> = (0..self.rng.usize(5..22)).map(|_| self.word()).collect();
            words.join(" ") + [".", ".", ",", "?", ".\n"][self.rng.usize(..5)]
        });
        sentences.collect::<Vec<_>>().join(" ")
    }

    /// By Zipf's law, and now and then a compound that is in no vocabulary.
    fn word(&mut self) -> String {
        let rank = (self.words.len() as f64).powf(self.rng.f64()) as usize;
        let word = self.words[rank - 1].clone();
        if self.rng.u8(..30) == 0 { word + &self.word() } else { word }
    }

    fn id(&mut self) -> String {
        (0..8).map(|_| self.rng.digit(36).to_ascii_uppercase()).collect()
    }
}
