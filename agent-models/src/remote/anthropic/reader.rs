//! Puts a reply together from a message, or from its events.

use agent_core::{Finish, ToolCall, Usage};
use serde_json::{Value, json};

use crate::remote::endpoint::Reader;
use crate::remote::failure::Failure;
use crate::remote::reply::{Reply, append, check_room, text};

const COUNTS: [&str; 5] = [
    "/input_tokens",
    "/cache_read_input_tokens",
    "/cache_creation_input_tokens",
    "/output_tokens",
    "/output_tokens_details/thinking_tokens",
];

#[derive(Default)]
pub(super) struct MessageReader {
    text: String,
    blocks: Vec<Block>,
    /// The latest of each of [`COUNTS`]. A stream's figures are running totals.
    counts: [u64; COUNTS.len()],
    finish: Option<Finish>,
}

struct Block {
    index: Option<u64>,
    /// An object, without any text that has moved to the reader's own.
    json: Value,
    text_bytes: usize,
    partial_input: String,
}

impl Reader for MessageReader {
    type Reply = Reply;

    fn read_body(&mut self, mut body: Value) -> Result<(), Failure> {
        let Value::Array(blocks) = body["content"].take() else {
            return Err(Failure::malformed("it has no `content`"));
        };
        for block in blocks {
            self.start_block(None, block)?;
        }
        self.read_usage(&body["usage"]);
        self.finish = Some(finish_of(text(&body["stop_reason"])));
        Ok(())
    }

    fn read_event(&mut self, mut event: Value) -> Result<(), Failure> {
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => self.read_usage(&event["message"]["usage"]),
            "content_block_start" => self.start_block(index, event["content_block"].take())?,
            "content_block_delta" => self.read_delta(index, &event["delta"])?,
            "message_delta" => {
                self.read_usage(&event["usage"]);
                self.finish = event["delta"]["stop_reason"].as_str().map(finish_of).or(self.finish);
            }
            _ => {}
        }
        Ok(())
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn finish(self) -> Result<Reply, Failure> {
        let [fresh, read, written, output, reasoning] = self.counts;
        let mut reply = Reply {
            finish: self.finish.ok_or_else(Failure::cut)?,
            usage: Usage::new(fresh.saturating_add(read).saturating_add(written), output),
            text: self.text,
            ..Reply::default()
        };
        reply.usage.cache_read_tokens = read;
        reply.usage.cache_write_tokens = written;
        reply.usage.reasoning_tokens = reasoning;

        // The order of all blocks, with text and calls as slots, since the message holds those.
        let mut layout = Vec::new();
        let mut has_opaque = false;
        for mut block in self.blocks {
            layout.push(match text(&block.json["type"]) {
                "text" => json!({ "type": "text", "bytes": block.text_bytes }),
                "tool_use" => {
                    reply.calls.push((block.into_call(reply.finish), None));
                    json!({ "type": "tool_use" })
                }
                _ => {
                    has_opaque = true;
                    if let Ok(input) = serde_json::from_str(&block.partial_input) {
                        block.json["input"] = input;
                    }
                    block.json
                }
            });
        }
        reply.opaque = has_opaque.then(|| layout.into());
        Ok(reply)
    }
}

impl MessageReader {
    fn start_block(&mut self, index: Option<u64>, mut json: Value) -> Result<(), Failure> {
        check_room(self.blocks.len())?;
        let said = match json["type"].as_str() {
            None => return Err(Failure::malformed("a content block has no `type`")),
            Some("text") => json["text"].take(),
            Some(_) => Value::Null,
        };
        self.text.push_str(text(&said));
        self.blocks.push(Block {
            index,
            json,
            text_bytes: text(&said).len(),
            partial_input: String::new(),
        });
        Ok(())
    }

    fn read_delta(&mut self, index: Option<u64>, delta: &Value) -> Result<(), Failure> {
        let block = self.blocks.iter_mut().rfind(|block| block.index == index);
        let block = block.ok_or_else(|| Failure::malformed("a delta comes before its block"))?;
        match text(&delta["type"]) {
            "text_delta" => {
                let piece = text(&delta["text"]);
                self.text.push_str(piece);
                block.text_bytes += piece.len();
            }
            "input_json_delta" => block.partial_input.push_str(text(&delta["partial_json"])),
            "thinking_delta" => append(&mut block.json["thinking"], text(&delta["thinking"])),
            "signature_delta" => append(&mut block.json["signature"], text(&delta["signature"])),
            _ => {}
        }
        Ok(())
    }

    fn read_usage(&mut self, usage: &Value) {
        for (count, path) in self.counts.iter_mut().zip(COUNTS) {
            *count = usage.pointer(path).and_then(Value::as_u64).unwrap_or(*count);
        }
    }
}

impl Block {
    fn into_call(self, finish: Finish) -> ToolCall {
        let arguments = match &self.json["input"] {
            _ if !self.partial_input.is_empty() => self.partial_input,
            Value::Null => String::new(),
            // A block starts with `{}`, which is not what a model that was cut off meant.
            Value::Object(input) if input.is_empty() && finish == Finish::Length => String::new(),
            input => input.to_string(),
        };
        ToolCall::new(text(&self.json["id"]), text(&self.json["name"]), arguments)
    }
}

fn finish_of(stop_reason: &str) -> Finish {
    match stop_reason {
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Finish::Length,
        "refusal" => Finish::Refusal,
        _ => Finish::Complete,
    }
}
