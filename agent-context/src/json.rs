//! Trims a chat that is OpenAI JSON text, and leaves every byte that stays as it was.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use agent_core::{BoxError, Message, Role, error_chain};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Repair, TrimError, Trimmable, Trimmer};

/// A chat after [`Trimmer::trim_json`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrimmedJson {
    /// The document, with the window for its messages.
    pub json: String,
    /// See [`Window::cost`](crate::Window::cost).
    pub cost: usize,
    /// See [`Window::dropped`](crate::Window::dropped).
    pub dropped: Vec<Range<usize>>,
    /// See [`Window::repairs`](crate::Window::repairs).
    pub repairs: Vec<Repair>,
}

/// Why [`Trimmer::trim_json`] gave no window.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// The text is not a chat.
    #[error("expected a JSON array of messages, or an object with one under `messages`: {0}")]
    Document(#[from] serde_json::Error),
    /// One message is not in OpenAI's chat format.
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
    /// Trims one chat in OpenAI's format: an array of messages, or an object with one under `messages`.
    /// All that stays is copied byte for byte, so key order, numbers, escapes and layout are kept.
    ///
    /// ```
    /// use agent_context::{Limit, Trimmer};
    ///
    /// let chat = r#"{"seed": 1.0, "messages": [{"role": "user", "content": "Hi"}, {"role": "user", "content": "Bye"}]}"#;
    /// let trimmed = Trimmer::new(Limit::Messages(1)).trim_json(chat)?;
    /// assert_eq!(trimmed.json, r#"{"seed": 1.0, "messages": [{"role": "user", "content": "Bye"}]}"#);
    /// # Ok::<(), agent_context::JsonError>(())
    /// ```
    pub fn trim_json(&self, document: &str) -> Result<TrimmedJson, JsonError> {
        let mut fault = OnceCell::new();
        let messages = split(document)?.into_iter().enumerate();
        let messages = messages.map(|(index, json)| Unread::new(index, json.get(), &fault));
        let messages = messages.collect::<Result<Vec<_>, _>>()?;
        let trimmed = self.trim_slice(&messages).map(|window| {
            let texts = window
                .map(|kept| Cow::Borrowed(kept.json), |made| made.to_openai().to_string().into());
            TrimmedJson {
                json: splice(document, &messages, texts),
                cost: window.cost(),
                dropped: window.dropped(),
                repairs: window.repairs().cloned().collect(),
            }
        });
        // A malformed message was counted as empty, so neither the window nor what it needs would be true.
        match fault.take() {
            Some(fault) => Err(fault),
            None => Ok(trimmed?),
        }
    }
}

fn split(document: &str) -> serde_json::Result<Vec<&RawValue>> {
    #[derive(Deserialize)]
    #[serde(expecting = "a chat")]
    struct Request<'a> {
        #[serde(borrow)]
        messages: Vec<&'a RawValue>,
    }

    if document.trim_start().starts_with('[') {
        serde_json::from_str(document)
    } else {
        serde_json::from_str(document).map(|request: Request<'_>| request.messages)
    }
}

/// The document with `texts` in place of its messages, which are slices of it.
fn splice<'a>(
    document: &str,
    messages: &[Unread<'_>],
    texts: impl Iterator<Item = Cow<'a, str>>,
) -> String {
    let start = |message: &Unread<'_>| message.json.as_ptr().addr() - document.as_ptr().addr();
    let end = |message: &Unread<'_>| start(message) + message.json.len();
    let (Some(first), Some(last)) = (messages.first(), messages.last()) else {
        return document.to_owned();
    };
    let gaps = messages.array_windows();
    let gaps = gaps.map(|[before, after]| &document[end(before)..start(after)]);
    let separators = std::iter::once("").chain(gaps).chain(std::iter::repeat(","));

    let mut json = document[..start(first)].to_owned();
    for (separator, text) in separators.zip(texts) {
        json.extend([separator, &text]);
    }
    json + &document[end(last)..]
}

/// A message of which only the role has been read. Most of a long chat is never read further.
struct Unread<'a> {
    index: usize,
    json: &'a str,
    role: Role,
    /// The first message that turned out to be malformed.
    fault: &'a OnceCell<JsonError>,
}

impl<'a> Unread<'a> {
    fn new(index: usize, json: &'a str, fault: &'a OnceCell<JsonError>) -> Result<Self, JsonError> {
        #[derive(Deserialize)]
        struct Speaker {
            role: Role,
        }

        let role = match serde_json::from_str(json) {
            Ok(Speaker { role }) => role,
            // Reading it in full gives the better error.
            Err(_) => read(index, json)?.role,
        };
        Ok(Self { index, json, role, fault })
    }
}

impl Trimmable for Unread<'_> {
    fn role(&self) -> Role {
        self.role
    }

    fn to_message(&self) -> Cow<'_, Message> {
        Cow::Owned(read(self.index, self.json).unwrap_or_else(|fault| {
            self.fault.get_or_init(|| fault);
            Message::new(self.role, "")
        }))
    }
}

fn read(index: usize, json: &str) -> Result<Message, JsonError> {
    let read = || Ok(Message::from_openai_owned(serde_json::from_str(json)?)?);
    read().map_err(|error: BoxError| JsonError::Message { index, reason: error_chain(&*error) })
}
