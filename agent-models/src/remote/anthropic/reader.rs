//! Assembles a reply from a whole message, or from a stream's events.

use agent_core::{Finish, ToolCall, Usage};
use serde_json::Value;

use crate::remote::endpoint::Reader;
use crate::remote::failure::Failure;
use crate::remote::reply::{
    FinishReason, Progress, Reply, append, check_room, items, layout, text,
};

const COUNTS: [&str; 5] = [
    "/input_tokens",
    "/cache_read_input_tokens",
    "/cache_creation_input_tokens",
    "/output_tokens",
    "/output_tokens_details/thinking_tokens",
];

#[derive(Default)]
pub(in crate::remote) struct MessageReader {
    blocks: Vec<Block>,
    /// The latest of each of [`COUNTS`]. A stream's figures are running totals.
    counts: [u64; COUNTS.len()],
    ending: Option<FinishReason>,
    refusal: Option<String>,
    has_stopped: bool,
}

struct Block {
    index: Option<u64>,
    /// An object, without any text that has moved to the reply's own.
    json: Value,
    text_bytes: usize,
    partial_input: String,
}

impl Reader for MessageReader {
    type Reply = Reply;

    fn read_body(&mut self, body: Value, progress: &mut Progress<'_>) -> Result<(), Failure> {
        if !body["content"].is_array() {
            return Err(Failure::malformed("it has no `content`"));
        }
        self.ending = Some(FinishReason::Finished(Finish::Complete));
        self.read_message(&body, progress)
    }

    fn read_event(&mut self, mut event: Value, progress: &mut Progress<'_>) -> Result<(), Failure> {
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            // A gateway that lost its upstream may start again in the same stream.
            "message_start" => {
                *self = Self::default();
                progress.restart();
                self.read_message(&event["message"], progress)?;
            }
            "content_block_start" => {
                self.start_block(index, event["content_block"].take(), progress)?;
            }
            "content_block_delta" => self.read_delta(index, &event["delta"], progress)?,
            "message_delta" => {
                self.read_usage(&event["usage"], progress);
                self.read_ending(&event["delta"])?;
            }
            "message_stop" => self.has_stopped = true,
            _ => {}
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.has_stopped
    }

    fn finish(self, progress: &mut Progress<'_>) -> Result<Reply, Failure> {
        let ending = self.ending.ok_or_else(Failure::cut)?;
        let mut reply = progress.reply();
        if let FinishReason::Finished(finish) = ending {
            reply.finish = finish;
        }
        reply.refusal = self.refusal.filter(|_| reply.finish == Finish::Refusal);
        for mut block in self.blocks {
            reply.layout.push(match text(&block.json["type"]) {
                "text" => layout::text_slot(block.text_bytes),
                "tool_use" => {
                    reply.calls.push((block.into_call(reply.finish), None));
                    layout::call_slot()
                }
                _ => {
                    if let Ok(input) = serde_json::from_str(&block.partial_input) {
                        block.json["input"] = input;
                    }
                    block.json
                }
            });
        }
        // A paused reply with calls is continued by sending their results, as usual.
        reply.is_paused = ending == FinishReason::Paused && reply.calls.is_empty();
        Ok(reply)
    }
}

impl MessageReader {
    fn read_message(
        &mut self,
        message: &Value,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        self.read_usage(&message["usage"], progress);
        self.read_ending(message)?;
        let mut blocks = items(&message["content"]).iter();
        blocks.try_for_each(|block| self.start_block(None, block.clone(), progress))
    }

    fn read_ending(&mut self, fields: &Value) -> Result<(), Failure> {
        self.ending = FinishReason::of(text(&fields["stop_reason"]))?.or(self.ending);
        if let Some(explanation) = fields["stop_details"]["explanation"].as_str() {
            self.refusal = Some(explanation.to_owned());
        }
        Ok(())
    }

    fn start_block(
        &mut self,
        index: Option<u64>,
        mut json: Value,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        check_room(self.blocks.len())?;
        let said = match json["type"].as_str() {
            None => return Err(Failure::malformed("a content block has no `type`")),
            Some("text") => json["text"].take(),
            Some(_) => Value::Null,
        };
        progress.reasoning(text(&json["thinking"]));
        let input = json["input"].as_object().filter(|input| !input.is_empty());
        let input = input.map(|_| json["input"].to_string()).unwrap_or_default();
        let mut block = Block { index, json, text_bytes: 0, partial_input: String::new() };
        block.add_text(text(&said), progress);
        self.blocks.push(block);
        self.show_arguments(self.blocks.len() - 1, &input, progress);
        Ok(())
    }

    fn read_delta(
        &mut self,
        index: Option<u64>,
        delta: &Value,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        let at = self.blocks.iter().rposition(|block| block.index == index);
        let at = at.ok_or_else(|| Failure::malformed("a delta comes before its block"))?;
        let block = &mut self.blocks[at];
        match text(&delta["type"]) {
            "text_delta" => block.add_text(text(&delta["text"]), progress),
            "input_json_delta" => {
                block.partial_input.push_str(text(&delta["partial_json"]));
                self.show_arguments(at, text(&delta["partial_json"]), progress);
            }
            "thinking_delta" => {
                append(&mut block.json["thinking"], text(&delta["thinking"]));
                progress.reasoning(text(&delta["thinking"]));
            }
            "signature_delta" => append(&mut block.json["signature"], text(&delta["signature"])),
            "compaction_delta" => {
                for field in ["content", "encrypted_content"] {
                    if let Some(piece) = delta[field].as_str() {
                        append(&mut block.json[field], piece);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Streams a piece of a call's arguments. Tools that the server runs itself have input too, which is not
    /// streamed.
    fn show_arguments(&self, at: usize, piece: &str, progress: &mut Progress<'_>) {
        let is_call = |block: &&Block| block.json["type"] == "tool_use";
        if let Some(Block { json, .. }) = self.blocks.get(at).filter(is_call) {
            let index = self.blocks[..at].iter().filter(is_call).count();
            progress.arguments(index, text(&json["id"]), text(&json["name"]), piece);
        }
    }

    fn read_usage(&mut self, usage: &Value, progress: &mut Progress<'_>) {
        for (count, path) in self.counts.iter_mut().zip(COUNTS) {
            *count = usage.pointer(path).and_then(Value::as_u64).unwrap_or(*count);
        }
        let [fresh, read, written, output, reasoning] = self.counts;
        let mut usage = Usage::new(fresh.saturating_add(read).saturating_add(written), output);
        usage.cache_read_tokens = read;
        usage.cache_write_tokens = written;
        usage.reasoning_tokens = reasoning;
        progress.usage(usage);
    }
}

impl Block {
    fn add_text(&mut self, piece: &str, progress: &mut Progress<'_>) {
        let before = progress.text_bytes();
        progress.text(piece);
        self.text_bytes += progress.text_bytes() - before;
    }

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
