//! The order of a reply's blocks, for the APIs that want them back in that order.
//!
//! A stored layout is a list of the reply's opaque blocks, with slots in place of the text and the
//! calls, since the message itself holds those and may be shortened later.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::text;
use crate::remote::conversation::Call;
use crate::remote::media::is_blank;

const TEXT: &str = "text";
const CALL: &str = "tool_use";

pub(in crate::remote) fn text_slot(bytes: usize) -> Value {
    json!({ "type": TEXT, "bytes": bytes })
}

pub(in crate::remote) fn call_slot() -> Value {
    json!({ "type": CALL })
}

pub(in crate::remote) fn is_slot(block: &Value) -> bool {
    matches!(text(&block["type"]), TEXT | CALL)
}

/// Whether the layout has anything that cannot be rebuilt from the message alone.
pub(super) fn is_worth_storing(layout: &[Value]) -> bool {
    layout.iter().any(|block| !is_slot(block) || block.get("phase").is_some())
}

/// One block of an assistant's message. Text and calls come with their slot, or null if they have none.
#[cfg_attr(not(feature = "openai"), expect(dead_code, reason = "only OpenAI's slots hold more"))]
pub(in crate::remote) enum Placed<'a> {
    Text(Cow<'a, str>, &'a Value),
    Call(&'a Call<'a>, &'a Value),
    Opaque(&'a Value),
    /// A slot whose text or call is no longer in the message.
    Gap,
}

/// Puts the text and the calls back between the opaque blocks.
pub(in crate::remote) fn place<'a>(
    mut rest: Cow<'a, str>,
    calls: &'a [Call<'a>],
    layout: &'a [Value],
    mut add: impl FnMut(Placed<'a>),
) {
    let last_text = layout.iter().rposition(|block| block["type"] == TEXT);
    let mut calls = calls.iter();
    for (at, block) in layout.iter().enumerate() {
        add(match text(&block["type"]) {
            TEXT => {
                let length = block["bytes"].as_u64().and_then(|n| n.try_into().ok());
                let length = length.filter(|n| rest.is_char_boundary(*n) && last_text != Some(at));
                let length = length.unwrap_or(rest.len());
                let start = take_start(&mut rest, length);
                if is_blank(&start) { Placed::Gap } else { Placed::Text(start, block) }
            }
            CALL => calls.next().map_or(Placed::Gap, |call| Placed::Call(call, block)),
            "" => Placed::Gap,
            _ => Placed::Opaque(block),
        });
    }
    if !is_blank(&rest) {
        add(Placed::Text(rest, &Value::Null));
    }
    calls.for_each(|call| add(Placed::Call(call, &Value::Null)));
}

fn take_start<'a>(text: &mut Cow<'a, str>, length: usize) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => {
            let start;
            (start, *text) = text.split_at(length);
            start.into()
        }
        Cow::Owned(text) => text.drain(..length).collect(),
    }
}
