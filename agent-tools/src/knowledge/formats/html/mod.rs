//! HTML, as the text that a reader of the page would see.

mod hidden;
mod list;
mod page;
mod stack;
mod tag;

use encoding_rs::{Encoding, UTF_8};
use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

use self::page::Page;
use self::tag::Tag;
use super::outline::Outline;
use super::{Budget, decode};
use crate::knowledge::split::Passages;

/// What a tag, an attribute, a run of text or a syntax error costs of the budget.
const EVENT_COST: usize = 12;

pub(super) fn read(bytes: &[u8], passages: &mut Passages) -> Result<(), String> {
    let html = decode(bytes, declared_encoding(bytes).unwrap_or(UTF_8))?;
    let mut page = Page::new(&html, Outline::new(passages, Budget::for_file(bytes)));
    let mut tag = Tag::default();
    tokenize(&html, &mut |event| {
        page.outline.budget.spend(EVENT_COST)?;
        match event {
            CallbackEvent::OpenStartTag { name } => tag = Tag::new(name),
            CallbackEvent::AttributeName { name } => tag.add_attribute(name),
            CallbackEvent::AttributeValue { value } => tag.set_value(value),
            CallbackEvent::CloseStartTag { self_closing } => page.start(&tag, self_closing)?,
            CallbackEvent::EndTag { name } => page.end(name)?,
            CallbackEvent::String { value } => page.text(&String::from_utf8_lossy(value))?,
            _ => {}
        }
        Ok(())
    })?;
    page.outline.finish()
}

fn tokenize(
    html: &str,
    handle: &mut dyn FnMut(CallbackEvent<'_>) -> Result<(), String>,
) -> Result<(), String> {
    // The default emitter would keep all of a tag's attributes and errors, however many there are.
    let mut has_failed = false;
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
        let failure = if has_failed { None } else { handle(event).err() };
        failure.inspect(|_| has_failed = true)
    });
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).flatten().next().map_or(Ok(()), Err)
}

/// The encoding that a page names near its start, as word processors' pages do.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(1_024)]).to_ascii_lowercase();
    let label = start.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    let label = label.split(['"', '\'', ' ', ';', '/', '>']).next()?;
    Some(Encoding::for_label(label.as_bytes())?.output_encoding())
}
