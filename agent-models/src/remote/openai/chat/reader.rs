//! Assembles a reply from a chat completion, or from its chunks.

use agent_core::{Finish, ToolCall};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::remote::endpoint::Reader;
use crate::remote::failure::Failure;
use crate::remote::openai::read_usage;
use crate::remote::reply::{
    FinishReason, Progress, Reply, append, arguments, check_room, items, text,
};

/// The key for stored reasoning that came as parts of `content`, as Mistral's does.
pub(super) const THINKING_PARTS: &str = "thinking_parts";
/// The key for the signature of those parts.
pub(super) const THINKING_SIGNATURE: &str = "thinking_signature";
/// The key for stored reasoning that came between tags in `content`.
pub(super) const THINKING_TAGGED: &str = "thinking_tagged";
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
const COUNTS: [(&str, &str); 2] = [
    ("prompt_tokens", "prompt_tokens_details"),
    ("completion_tokens", "completion_tokens_details"),
];

#[derive(Default)]
pub(in crate::remote) struct ChatReader {
    calls: Vec<PartialCall>,
    /// The fields that go back to the server as they came.
    opaque: Map<String, Value>,
    has_usage: bool,
    refusal: String,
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

    fn read_body(&mut self, body: Value, progress: &mut Progress<'_>) -> Result<(), Failure> {
        self.finish = Some(Finish::Complete);
        self.read_ending(&body, progress)?;
        let message = &body["choices"][0]["message"];
        // A reply that was filtered, or spent on thinking, may have no message.
        if !message.is_object() && self.finish == Some(Finish::Complete) {
            return Err(Failure::malformed("it has no `choices` with a `message`"));
        }
        self.read_reasoning(message, progress);
        progress.whole_text(text(&message["content"]));
        self.read_parts(message, progress);
        for call in items(&message["tool_calls"]) {
            self.read_fragment(None, call.into(), progress)?;
        }
        Ok(())
    }

    fn read_event(&mut self, chunk: Value, progress: &mut Progress<'_>) -> Result<(), Failure> {
        let delta = &chunk["choices"][0]["delta"];
        self.read_reasoning(delta, progress);
        progress.text(text(&delta["content"]));
        self.read_parts(delta, progress);
        for fragment in items(&delta["tool_calls"]).iter().map(PartialCall::from) {
            // A fragment whose id is absent or new is placed by its index, or else in the latest call.
            let by_index =
                |call: &PartialCall| fragment.index.is_none() || call.index == fragment.index;
            let by_id = self.calls.iter().rposition(|call| call.has_id_of(&fragment));
            let place = by_id.or_else(|| self.calls.iter().rposition(by_index));
            if place.is_some() || !fragment.is_empty() {
                let place = place.filter(|at| !self.calls[*at].ends_before(&fragment));
                self.read_fragment(place, fragment, progress)?;
            }
        }
        self.read_ending(&chunk, progress)
    }

    /// Some servers give no finish reason. Usage comes last, so with `[DONE]` it shows that nothing was lost.
    fn read_done(&mut self) {
        self.finish = self.finish.or(self.has_usage.then_some(Finish::Complete));
    }

    fn finish(self, progress: &mut Progress<'_>) -> Result<Reply, Failure> {
        let finish = self.finish.ok_or_else(Failure::cut)?;
        let calls = self.calls.into_iter().map(|call| {
            let opaque = call.extra_content.map(|extra| json!({ "extra_content": extra }));
            (ToolCall::new(call.id, call.name, call.arguments), opaque)
        });
        let mut reply =
            Reply { calls: calls.collect(), fields: self.opaque, finish, ..progress.reply() };
        if !self.refusal.is_empty() {
            (reply.finish, reply.refusal) = (Finish::Refusal, Some(self.refusal));
        }
        // Models that think between calls need it back. After an answer, their templates drop it.
        if !reply.calls.is_empty() && !reply.tagged.trim().is_empty() {
            reply.fields.insert(THINKING_TAGGED.into(), std::mem::take(&mut reply.tagged).into());
        }
        Ok(reply)
    }
}

impl ChatReader {
    /// Reads content that is a list, and a refusal.
    fn read_parts(&mut self, message: &Value, progress: &mut Progress<'_>) {
        for part in items(&message["content"]) {
            if !matches!(text(&part["type"]), "thinking" | "reasoning" | "reasoning_text") {
                progress.text(text(&part["text"]));
                continue;
            }
            for thought in items(&part["thinking"]) {
                append(self.opaque_field(THINKING_PARTS), text(&thought["text"]));
            }
            if let Some(signature) = part["signature"].as_str() {
                *self.opaque_field(THINKING_SIGNATURE) = signature.into();
            }
            let listed = items(&part["thinking"]).iter().chain(items(&part["summary"]));
            for thought in
                listed.map(|piece| &piece["text"]).chain([&part["thinking"], &part["text"]])
            {
                progress.reasoning(text(thought));
            }
        }
        let refusal = text(&message["refusal"]);
        self.refusal.push_str(refusal);
        progress.text(refusal);
    }

    fn read_reasoning(&mut self, message: &Value, progress: &mut Progress<'_>) {
        for field in REASONING_FIELDS {
            if let Some(piece) = message[field].as_str() {
                append(self.opaque_field(field), piece);
            }
        }
        // A server may say the same in several fields.
        let mut fields = REASONING_FIELDS.iter().map(|field| text(&message[field]));
        let plain = fields.find(|piece| !piece.is_empty());
        progress.reasoning(plain.unwrap_or(text(&message["reasoning_text"])));
        for detail in items(&message["reasoning_details"]) {
            add_detail(self.opaque_field("reasoning_details"), detail);
            if plain.is_none() {
                progress.reasoning(detail["text"].as_str().unwrap_or(text(&detail["summary"])));
            }
        }
        if message["extra_content"].is_object() {
            *self.opaque_field("extra_content") = message["extra_content"].clone();
        }
    }

    fn opaque_field(&mut self, field: &str) -> &mut Value {
        self.opaque.entry(field).or_insert(Value::Null)
    }

    /// Adds to the call at `place`, or starts one.
    fn read_fragment(
        &mut self,
        place: Option<usize>,
        fragment: PartialCall,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        let at = place.unwrap_or(self.calls.len());
        if place.is_none() {
            check_room(at)?;
            self.calls.push(PartialCall { index: fragment.index, ..PartialCall::default() });
        }
        let call = &mut self.calls[at];
        let known = call.arguments.len();
        call.add(fragment);
        progress.arguments(at, &call.id, &call.name, &call.arguments[known..]);
        Ok(())
    }

    fn read_ending(&mut self, body: &Value, progress: &mut Progress<'_>) -> Result<(), Failure> {
        let (choice, groq) = (&body["choices"][0], &body["x_groq"]);
        let places = [&body["usage"], &groq["usage"], &choice["usage"]];
        if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
            self.has_usage = true;
            progress.usage(read_usage(usage, COUNTS));
        }
        let is_error = |error: &&Value| error.is_object() || !text(error).is_empty();
        if let Some(error) = [&groq["error"], &choice["error"]].into_iter().find(is_error) {
            return Err(Failure::reported(None, &json!({ "error": error }).to_string()));
        }
        self.finish = match FinishReason::of(text(&choice["finish_reason"]))? {
            None => self.finish,
            // A closing `stop` does not undo an earlier `length`.
            Some(FinishReason::Finished(Finish::Complete)) => Some(self.finish.unwrap_or_default()),
            Some(FinishReason::Finished(finish)) => Some(finish),
            // This API cannot continue a paused reply.
            Some(FinishReason::Paused) => Some(Finish::Length),
        };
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
            arguments: arguments(&function["arguments"]),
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

    /// Whether a fragment with this call's index is really the start of another call.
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
