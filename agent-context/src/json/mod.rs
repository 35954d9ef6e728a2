//! Trims a request that is JSON text, and leaves every byte that stays as it was.

mod citations;
mod cursor;
mod head;
mod malformed;
mod outline;
mod pins;
mod read;
mod strings;
mod ties;
mod unread;
mod write;

use std::borrow::Cow;
use std::ops::Range;

use serde::de::{Error, IgnoredAny};

use crate::{Counter, Repair, TrimError, Trimmer};
pub(crate) use cursor::{Cursor, Invalid};
use outline::{Format, Outline};
use unread::{Reader, Source, Unread};

/// A request after [`Trimmer::trim_json`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrimmedJson {
    /// The request, with only the window's messages in its list.
    pub json: String,
    /// See [`Window::cost`](crate::Window::cost).
    pub cost: usize,
    /// The ranges of the request's list that were cut to fit the limit.
    pub dropped: Vec<Range<usize>>,
    /// What was repaired, by position in the request's list.
    pub repairs: Vec<Repair>,
    /// The model that the request names.
    pub model: Option<String>,
}

/// Why [`Trimmer::trim_json`] gave no window.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// The text is not a chat.
    #[error(
        "expected a JSON array of messages, or a request with one under `messages` or `input`: {0}"
    )]
    Document(#[from] serde_json::Error),
    /// One message is not in the request's format.
    #[error("messages[{index}]: {reason}")]
    Message {
        /// Its position.
        index: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// Nothing valid fits, or the trimmer's settings are wrong.
    #[error(transparent)]
    Trim(#[from] TrimError),
}

impl Trimmer {
    /// Trims one request for OpenAI's chat completions or Responses API or Anthropic's Messages API, or a
    /// bare array of its messages. The format is detected from its shape, and the request's system text and
    /// tools are counted too, for the `model` that it names if that is [known](Counter::knows_model)
    /// and the trimmer has no [`counter`](Self::counter). All that stays is copied byte for byte, so
    /// key order, numbers, escapes and layout are kept.
    ///
    /// ```
    /// use agent_context::{Limit, Trimmer};
    ///
    /// let chat = r#"{"seed": 1.0, "messages": [{"role": "user", "content": "Hi"}, {"role": "user", "content": "Bye"}]}"#;
    /// let trimmed = Trimmer::new(Limit::Messages(1)).trim_json(chat)?;
    /// assert_eq!(trimmed.json, r#"{"seed": 1.0, "messages": [{"role": "user", "content": "Bye"}]}"#);
    /// # Ok::<(), agent_context::JsonError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the text is not such a request, or for the same reasons as [`trim`](Self::trim).
    pub fn trim_json(&self, document: &str) -> Result<TrimmedJson, JsonError> {
        let mut outline = Outline::new(document).map_err(|Invalid| why_invalid(document))?;
        if !outline.has_list && outline.fields.text("input").is_none() {
            return Err(match outline.fields.get("messages").or(outline.fields.get("input")) {
                Some(_) => serde_json::Error::custom("the messages are not a list").into(),
                None => serde_json::Error::missing_field("messages").into(),
            });
        }
        // Anthropic's server tools are hidden with the other calls, which leaves nothing to tie.
        if outline.format == Format::Responses || !self.visibility.hide_tool_calls {
            ties::tie(&mut outline);
        }
        let preamble = outline.preamble().map_err(serde_json::Error::custom)?;
        let tools = match &self.tools {
            Some(tools) => Cow::Borrowed(tools),
            None => Cow::Owned(outline.tools().map_err(serde_json::Error::custom)?),
        };

        let reader = Reader::new(&outline, self.visibility.hides_anything());
        let request = Source::Request(&reader);
        let mut messages: Vec<_> =
            outline.entries.iter().map(|entry| Unread { entry, source: &request }).collect();
        let mut repairs = Vec::new();
        let pinned = pins::find(&outline, &messages, self.filter(), &mut repairs);
        pins::apply(&pinned, &mut messages, &request);

        let model = outline.fields.text("model");
        let known = model.as_deref().filter(|name| Counter::knows_model(name));
        let window = self.trim_request(&messages, Unread::is_reply, &preamble, &tools, known);
        let trimmed = window.map(|window| {
            let item = |index: usize| {
                messages.get(index).map_or(outline.items.len(), |message| message.entry.item)
            };
            let dropped =
                window.dropped().into_iter().map(|range| item(range.start)..item(range.end));
            repairs.extend(window.repairs().map(|repair| repair.clone().at(item(repair.index()))));
            let json = write::write(document, &outline, &messages, &window, &mut repairs);
            repairs.sort_by_key(Repair::index);
            TrimmedJson {
                json,
                cost: window.cost(),
                dropped: dropped.filter(|range| !range.is_empty()).collect(),
                repairs,
                model: model.map(Cow::into_owned),
            }
        });
        if let Ok(trimmed) = &trimmed {
            reader.check_orphans(&trimmed.repairs);
        }
        // A malformed message was counted as empty, so neither the window nor what it needs would be true.
        reader.check()?;
        Ok(trimmed?)
    }
}

fn why_invalid(document: &str) -> serde_json::Error {
    let other =
        || serde_json::Error::custom("this is JSON of another kind, or a key is not Unicode");
    serde_json::from_str::<IgnoredAny>(document).err().unwrap_or_else(other)
}
