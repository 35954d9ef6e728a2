//! Assembles a reply from a whole response, or from a stream's events.
//!
//! Deltas are passed on as they come, but the reply is made from the finished items.

use std::collections::HashMap;

use agent_core::{Finish, ModelErrorKind, ToolCall};
use serde_json::{Value, json};

use super::items::{is_answer, layout_of, texts};
use crate::remote::endpoint::Reader;
use crate::remote::failure::Failure;
use crate::remote::openai::read_usage;
use crate::remote::reply::{Progress, Reply, append, arguments, check_room, items, text};

const COUNTS: [(&str, &str); 2] =
    [("input_tokens", "input_tokens_details"), ("output_tokens", "output_tokens_details")];

#[derive(Default)]
pub(in crate::remote) struct ResponseReader {
    items: Vec<Item>,
    /// All the text that has been passed to `Progress`.
    passed_on: String,
    finish: Option<Finish>,
}

struct Item {
    index: Option<u64>,
    /// An object.
    json: Value,
    is_done: bool,
    /// Whether any delta of it has come.
    is_streamed: bool,
}

impl Reader for ResponseReader {
    type Reply = Reply;

    fn read_body(&mut self, body: Value, progress: &mut Progress<'_>) -> Result<(), Failure> {
        if !body["output"].is_array() {
            return Err(Failure::malformed("it has no `output`"));
        }
        self.read_response(body, progress)
    }

    fn read_event(&mut self, mut event: Value, progress: &mut Progress<'_>) -> Result<(), Failure> {
        let index = event["output_index"].as_u64();
        match text(&event["type"]).strip_prefix("response.").unwrap_or_default() {
            "output_item.added" => self.add(index, event["item"].take())?,
            "output_item.done" => self.close(index, event["item"].take(), progress)?,
            "output_text.delta" | "refusal.delta" => {
                let (at, piece) = (self.target("message", &event)?, text(&event["delta"]));
                let item = &mut self.items[at].json;
                if !item["content"][0]["text"].is_string() {
                    item["content"] = json!([{ "type": "output_text", "annotations": [] }]);
                }
                append(&mut item["content"][0]["text"], piece);
                if is_answer(item) {
                    self.passed_on.push_str(piece);
                    progress.text(piece);
                } else {
                    progress.reasoning(piece);
                }
            }
            "reasoning_summary_part.added" if event["summary_index"].as_u64() > Some(0) => {
                progress.reasoning("\n\n");
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.target("reasoning", &event)?;
                progress.reasoning(text(&event["delta"]));
            }
            "function_call_arguments.delta" => {
                let (at, piece) = (self.target("function_call", &event)?, text(&event["delta"]));
                append(&mut self.items[at].json["arguments"], piece);
                self.show_arguments(at, piece, progress);
            }
            status @ ("completed" | "incomplete" | "failed") => {
                let status = status.to_owned();
                let Value::Object(mut response) = event["response"].take() else {
                    return Err(Failure::malformed("its last event has no `response`"));
                };
                if status != "completed" {
                    response.insert("status".into(), status.into());
                }
                self.read_response(response.into(), progress)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.finish.is_some()
    }

    fn finish(self, progress: &mut Progress<'_>) -> Result<Reply, Failure> {
        let finish = self.finish.ok_or_else(Failure::cut)?;
        let output: Vec<_> = self.items.into_iter().map(|item| item.json).collect();
        let answer: String = output.iter().filter(|item| is_answer(item)).flat_map(texts).collect();
        match answer.strip_prefix(&self.passed_on) {
            Some(rest) if !self.passed_on.is_empty() => progress.text(rest),
            Some(whole) => progress.whole_text(whole),
            // Only the finished item said that it was commentary.
            None => {
                progress.restart_text();
                progress.whole_text(&answer);
            }
        }

        let mut reply = Reply { finish, ..progress.reply() };
        let parts = output.iter().flat_map(|item| items(&item["content"]));
        let refusal: String = parts.map(|part| text(&part["refusal"])).collect();
        if !refusal.is_empty() {
            (reply.finish, reply.refusal) = (Finish::Refusal, Some(refusal));
        }
        for call in output.iter().filter(|item| item["type"] == "function_call") {
            if call["status"] == "incomplete" && reply.finish == Finish::Complete {
                reply.finish = Finish::Length;
            }
            let arguments = arguments(&call["arguments"]);
            let call = ToolCall::new(text(&call["call_id"]), text(&call["name"]), arguments);
            reply.calls.push((call, None));
        }
        reply.layout = layout_of(output);
        Ok(reply)
    }
}

impl ResponseReader {
    fn add(&mut self, index: Option<u64>, json: Value) -> Result<(), Failure> {
        check_room(self.items.len())?;
        if !json["type"].is_string() {
            return Err(Failure::malformed("an output item has no `type`"));
        }
        self.items.push(Item { index, json, is_done: false, is_streamed: false });
        Ok(())
    }

    /// The open item that an event is about. llama.cpp gives no index and only a
    /// `call_id`, and Copilot a new id each time.
    fn find(&self, kind: &str, index: Option<u64>, id: &Value) -> Option<usize> {
        let is_open = |item: &Item| !item.is_done && item.json["type"] == kind;
        let latest = |is_it: &dyn Fn(&Item) -> bool| {
            self.items.iter().rposition(|item| is_open(item) && is_it(item))
        };
        latest(&|item| id.is_string() && (item.json["id"] == *id || item.json["call_id"] == *id))
            .or_else(|| latest(&|item| index.zip(item.index).is_none_or(|(a, b)| a == b)))
    }

    /// Finds the item that a delta adds to, and creates it if the server did not announce it.
    fn target(&mut self, kind: &str, delta: &Value) -> Result<usize, Failure> {
        let index = delta["output_index"].as_u64();
        let at = self.find(kind, index, &delta["item_id"]).unwrap_or(self.items.len());
        if at == self.items.len() {
            self.add(index, json!({ "type": kind }))?;
        }
        self.items[at].is_streamed = true;
        Ok(at)
    }

    fn close(
        &mut self,
        index: Option<u64>,
        json: Value,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        let id = json.get("id").unwrap_or(&json["call_id"]);
        // A call whose event comes twice must not run twice.
        if id.is_string() && self.items.iter().any(|item| item.is_done && item.json == json) {
            return Ok(());
        }
        let at = self.find(text(&json["type"]), index, id).unwrap_or(self.items.len());
        match self.items.get_mut(at) {
            Some(item) => item.json = json,
            None => self.add(index, json)?,
        }
        self.mark_done(at, progress);
        Ok(())
    }

    /// Marks an item as done, and streams it if it came without deltas. The answer's text waits for the end
    /// of the reply.
    fn mark_done(&mut self, at: usize, progress: &mut Progress<'_>) {
        self.items[at].is_done = true;
        let Item { json, is_streamed, .. } = &self.items[at];
        match text(&json["type"]) {
            _ if *is_streamed || is_answer(json) => {}
            "function_call" => self.show_arguments(at, text(&json["arguments"]), progress),
            "reasoning" | "message" => {
                let summaries = items(&json["summary"]).iter().map(|part| text(&part["text"]));
                progress.reasoning(&Vec::from_iter(summaries.chain(texts(json))).join("\n\n"));
            }
            _ => {}
        }
    }

    fn show_arguments(&self, at: usize, piece: &str, progress: &mut Progress<'_>) {
        let earlier = self.items[..at].iter().filter(|item| item.json["type"] == "function_call");
        let call = &self.items[at].json;
        progress.arguments(earlier.count(), text(&call["call_id"]), text(&call["name"]), piece);
    }

    /// Reads a whole response, which a stream's last event holds too.
    fn read_response(
        &mut self,
        mut response: Value,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        progress.usage(read_usage(&response["usage"], COUNTS));
        let finish = match text(&response["status"]) {
            _ if response["error"].is_object() => {
                return Err(Failure::reported(
                    None,
                    &json!({ "error": response["error"] }).to_string(),
                ));
            }
            "completed" | "complete" | "" => Finish::Complete,
            "incomplete" => match text(&response["incomplete_details"]["reason"]) {
                "content_filter" => Finish::Refusal,
                _ => Finish::Length,
            },
            "failed" => return Err(Failure::reported(None, "the server gave up on the reply")),
            status => {
                let message = format!("the reply is not finished: its status is {status}");
                return Err(Failure::new(ModelErrorKind::BadReply, message));
            }
        };
        if let Value::Array(output) = response["output"].take() {
            self.reconcile(output, progress)?;
        }
        self.finish = Some(finish);
        Ok(())
    }

    /// Adds what only the whole response has. Its items are matched with the stream's by their
    /// order within a type, since either list may leave a type out, and ids may differ.
    fn reconcile(
        &mut self,
        output: Vec<Value>,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        let mut counts = HashMap::<String, usize>::new();
        for (position, mut json) in output.into_iter().enumerate() {
            let count = counts.entry(text(&json["type"]).to_owned()).or_default();
            let mut alike =
                (0..self.items.len()).filter(|at| self.items[*at].json["type"] == json["type"]);
            let known = alike.nth(*count);
            *count += 1;
            match known.map(|at| (at, &mut self.items[at])) {
                Some((_, item)) if item.is_done => {
                    if item.json["encrypted_content"].is_null()
                        && json["encrypted_content"].is_string()
                    {
                        item.json["encrypted_content"] = json["encrypted_content"].take();
                    }
                }
                Some((at, item)) => {
                    item.json = json;
                    self.mark_done(at, progress);
                }
                None => {
                    let at = position.min(self.items.len());
                    self.add(None, json)?;
                    self.items[at..].rotate_right(1);
                    self.mark_done(at, progress);
                }
            }
        }
        Ok(())
    }
}
