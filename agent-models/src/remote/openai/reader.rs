//! Puts a reply together from a chat completion, or from its chunks.

use agent_core::{Finish, ToolCall, Usage};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::remote::endpoint::Reader;
use crate::remote::failure::Failure;
use crate::remote::reply::{Reply, append, check_room, items, text};

/// Where the opaque data keeps reasoning that came as parts of `content`, as Mistral's does.
pub(super) const THINKING_PARTS: &str = "thinking_parts";

#[derive(Default)]
pub(super) struct ChatReader {
    text: String,
    calls: Vec<PartialCall>,
    /// The fields that go back to the server as they came.
    opaque: Map<String, Value>,
    usage: Usage,
    has_refused: bool,
    finish: Option<Finish>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
}

impl Reader for ChatReader {
    type Reply = Reply;

    fn read_body(&mut self, body: Value) -> Result<(), Failure> {
        self.finish = Some(Finish::Complete);
        self.read_ending(&body)?;
        let message = &body["choices"][0]["message"];
        // A reply that was filtered, or spent on thinking, may have no message.
        if !message.is_object() && self.finish == Some(Finish::Complete) {
            return Err(Failure::malformed("it has no `choices` with a `message`"));
        }
        self.read_content(message);
        for call in items(&message["tool_calls"]) {
            self.start_call(PartialCall::from(call))?;
        }
        Ok(())
    }

    fn read_event(&mut self, chunk: Value) -> Result<(), Failure> {
        let delta = &chunk["choices"][0]["delta"];
        self.read_content(delta);
        for fragment in items(&delta["tool_calls"]).iter().map(PartialCall::from) {
            match self.calls.iter().rposition(|call| call.has_id_of(&fragment)) {
                Some(at) if !self.calls[at].ends_before(&fragment) => self.calls[at].add(fragment),
                Some(_) => self.start_call(fragment)?,
                None => self.read_unknown(fragment)?,
            }
        }
        self.read_ending(&chunk)
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn finish(self) -> Result<Reply, Failure> {
        let finish = self.finish.ok_or_else(Failure::cut)?;
        let calls = self.calls.into_iter().map(|call| {
            let opaque = call.extra_content.map(|extra| json!({ "extra_content": extra }));
            (ToolCall::new(call.id, call.name, call.arguments), opaque)
        });
        Ok(Reply {
            text: self.text,
            calls: calls.collect(),
            opaque: (!self.opaque.is_empty()).then(|| self.opaque.into()),
            usage: self.usage,
            finish: if self.has_refused { Finish::Refusal } else { finish },
        })
    }
}

impl ChatReader {
    fn read_content(&mut self, message: &Value) {
        self.text.push_str(text(&message["content"]));
        for part in items(&message["content"]) {
            self.text.push_str(text(&part["text"]));
            for thought in items(&part["thinking"]) {
                append(self.opaque_field(THINKING_PARTS), text(&thought["text"]));
            }
        }
        let refusal = text(&message["refusal"]);
        self.text.push_str(refusal);
        self.has_refused |= !refusal.is_empty();

        for field in ["reasoning_content", "reasoning"] {
            if let Some(piece) = message[field].as_str() {
                append(self.opaque_field(field), piece);
            }
        }
        for detail in items(&message["reasoning_details"]) {
            add_detail(self.opaque_field("reasoning_details"), detail);
        }
        if message["extra_content"].is_object() {
            *self.opaque_field("extra_content") = message["extra_content"].clone();
        }
    }

    fn opaque_field(&mut self, field: &str) -> &mut Value {
        self.opaque.entry(field).or_insert(Value::Null)
    }

    /// Places a fragment whose id is absent or new, by its index or else in the latest call.
    fn read_unknown(&mut self, fragment: PartialCall) -> Result<(), Failure> {
        let mut calls = self.calls.iter_mut().rev();
        match calls.find(|call| fragment.index.is_none() || call.index == fragment.index) {
            Some(call) if !call.ends_before(&fragment) => call.add(fragment),
            None if fragment.is_empty() => {}
            _ => self.start_call(fragment)?,
        }
        Ok(())
    }

    fn start_call(&mut self, call: PartialCall) -> Result<(), Failure> {
        check_room(self.calls.len())?;
        self.calls.push(call);
        Ok(())
    }

    fn read_ending(&mut self, body: &Value) -> Result<(), Failure> {
        if body["usage"].is_object() {
            self.usage = read_usage(&body["usage"]);
        }
        let choice = &body["choices"][0];
        // Gemini adds a detail after a colon.
        let reason = text(&choice["finish_reason"]).to_ascii_lowercase();
        let finish = match reason.split(':').next().unwrap_or_default() {
            "" => return Ok(()),
            "length" | "max_tokens" | "model_length" | "model_context_window_exceeded" => {
                Finish::Length
            }
            "content_filter" | "refusal" => Finish::Refusal,
            "error"
            | "abort"
            | "insufficient_system_resource"
            | "function_call_filter"
            | "malformed_function_call" => {
                let said = choice["error"]["message"].as_str();
                let gave_up = format!("the server gave up on the reply ({reason})");
                return Err(Failure::reported(None, said.unwrap_or(&gave_up)));
            }
            // A closing `stop` does not undo an earlier `length`.
            _ => self.finish.unwrap_or_default(),
        };
        self.finish = Some(finish);
        Ok(())
    }
}

impl From<&Value> for PartialCall {
    fn from(call: &Value) -> Self {
        let function = &call["function"];
        Self {
            index: call["index"].as_u64(),
            id: text(&call["id"]).into(),
            name: text(&function["name"]).into(),
            arguments: match &function["arguments"] {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                parsed => parsed.to_string(),
            },
            extra_content: call.get("extra_content").filter(|extra| !extra.is_null()).cloned(),
        }
    }
}

impl PartialCall {
    fn is_empty(&self) -> bool {
        self.id.is_empty() && self.name.is_empty() && self.arguments.is_empty()
    }

    /// Some servers give every call one id, so a different index tells them apart.
    fn has_id_of(&self, fragment: &Self) -> bool {
        let same_place = self.index == fragment.index || fragment.index.is_none();
        !fragment.id.is_empty() && self.id == fragment.id && same_place
    }

    /// Whether a fragment in this call's place starts another call.
    fn ends_before(&self, fragment: &Self) -> bool {
        if fragment.name.is_empty() || self.name.is_empty() {
            return false;
        }
        let has_other_id = !fragment.id.is_empty() && !self.id.is_empty() && fragment.id != self.id;
        let name_may_go_on = self.arguments.is_empty() && fragment.index.is_some();
        let starts_again = fragment.arguments.trim_start().starts_with('{')
            && self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok();
        has_other_id || starts_again || (fragment.name != self.name && !name_may_go_on)
    }

    fn add(&mut self, fragment: Self) {
        if self.id.is_empty() {
            self.id = fragment.id;
        }
        if fragment.name != self.name {
            self.name.push_str(&fragment.name);
        }
        self.arguments.push_str(&fragment.arguments);
        if fragment.extra_content.is_some() {
            self.extra_content = fragment.extra_content;
        }
    }
}

/// OpenRouter streams each piece of reasoning as fragments that share a type and an index.
fn add_detail(details: &mut Value, fragment: &Value) {
    let Value::Array(details) = details else {
        *details = json!([fragment]);
        return;
    };
    let continues = |last: &Value| {
        let is_same = |field: &str| last[field] == fragment[field];
        is_same("type") && is_same("index") && fragment["data"].is_null()
    };
    match (details.last_mut().filter(|last| continues(last)), fragment) {
        (Some(Value::Object(last)), Value::Object(fields)) => {
            for (field, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                let known = last.entry(field).or_insert(Value::Null);
                match field.as_str() {
                    "text" | "summary" | "signature" => append(known, text(value)),
                    _ => known.clone_from(value),
                }
            }
        }
        _ => details.push(fragment.clone()),
    }
}

fn read_usage(json: &Value) -> Usage {
    let count = |path| json.pointer(path).and_then(Value::as_u64).unwrap_or(0);
    let input = count("/prompt_tokens");
    // Gemini counts its thinking in the total only.
    let output = count("/completion_tokens").max(count("/total_tokens").saturating_sub(input));
    let mut usage = Usage::new(input, output);
    usage.cache_read_tokens =
        count("/prompt_tokens_details/cached_tokens").max(count("/prompt_cache_hit_tokens"));
    usage.cache_write_tokens = count("/prompt_tokens_details/cache_write_tokens");
    usage.reasoning_tokens = count("/completion_tokens_details/reasoning_tokens");
    usage
}
