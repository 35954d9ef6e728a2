//! Trimming a file of chats, one at a time.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use agent_context::{JsonError, TrimmedJson, Trimmer};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

const MAX_CHAT_BYTES: usize = 1 << 30;

/// Trims each chat in `input`: one JSON document, several, such as one a line, or a JSON array of them.
///
/// A chat is whatever [`Trimmer::trim_json`] takes. Only one document is in memory at a time.
///
/// ```
/// use agent_host::agent_context::{Limit, Trimmer};
///
/// let input = r#"[{"role": "user", "content": "Hi"}, {"role": "user", "content": "Bye"}]"#;
/// for chat in agent_host::trim_chats(&Trimmer::new(Limit::Messages(1)), input.as_bytes()) {
///     assert_eq!(chat?.trimmed.json, r#"[{"role": "user", "content": "Bye"}]"#);
/// }
/// # Ok::<(), agent_host::ChatError>(())
/// ```
pub fn trim_chats<R: Read>(trimmer: &Trimmer, input: R) -> TrimmedChats<'_, R> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
    TrimmedChats {
        trimmer,
        input: Some(BufReader::with_capacity(1 << 16, text)),
        buffer: String::new(),
        start: 0,
        line: 1,
        listed: VecDeque::new(),
    }
}

/// The chats of [`trim_chats`]. It ends after an error that leaves open where the next chat begins.
pub struct TrimmedChats<'a, R> {
    trimmer: &'a Trimmer,
    /// `None` once it has ended.
    input: Option<BufReader<DecodeReaderBytes<R, Vec<u8>>>>,
    buffer: String,
    /// Where the unread part of the buffer begins, and on which line of the input.
    start: usize,
    line: usize,
    /// Within an array of chats, the lengths of those that are left, each with that of the text before and after it.
    listed: VecDeque<[usize; 3]>,
}

/// One chat, trimmed. Displaying each in turn gives the input again, with only the windows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrimmedChat {
    /// The line of the input on which it began.
    pub line: usize,
    /// Its JSON, and what was dropped or mended.
    pub trimmed: TrimmedJson,
    /// What surrounds it in the output: a line break, or the brackets and commas of an array of chats.
    around: [String; 2],
}

impl fmt::Display for TrimmedChat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = &self.around;
        write!(f, "{before}{}{after}", self.trimmed.json)
    }
}

/// Why a chat was not trimmed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ChatError {
    /// The input cannot be read as text.
    #[error("line {line}: {}", if source.kind() == io::ErrorKind::InvalidData { "this is not UTF-8 text: save the file as UTF-8".into() } else { source.to_string() })]
    Read {
        /// Counted from 1.
        line: usize,
        /// What the system said.
        source: io::Error,
    },
    /// The input is not JSON.
    #[error("line {line}: this is not JSON ({reason}): give one chat, or one chat a line")]
    Syntax {
        /// Counted from 1.
        line: usize,
        /// What the parser expected.
        reason: String,
    },
    /// The JSON is not a chat, or no part of it fits the limit.
    #[error("the chat at line {line}: {source}")]
    Chat {
        /// Where it begins.
        line: usize,
        /// What is wrong with it.
        source: JsonError,
    },
}

impl<R: Read> TrimmedChats<'_, R> {
    fn read_chat(&mut self) -> Result<Option<TrimmedChat>, ChatError> {
        loop {
            if let Some(lengths) = self.listed.pop_front() {
                return self.trim(lengths).map(Some);
            }
            let rest = &self.buffer[self.start..];
            // Files that were joined have a byte-order mark where each began.
            self.advance(
                rest.len() - rest.trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}']).len(),
            );
            let line = self.line;
            match serde_json::Deserializer::from_str(&self.buffer[self.start..])
                .into_iter::<&RawValue>()
                .next()
            {
                Some(Ok(document)) => self.listed = chats_in(document.get()),
                Some(Err(error)) if !error.is_eof() || self.input.is_none() => {
                    let reason = error.to_string().replace(&format!("line {} ", error.line()), "");
                    return Err(ChatError::Syntax { line: line + error.line() - 1, reason });
                }
                None if self.input.is_none() => return Ok(None),
                _ => self.read_more()?,
            }
        }
    }

    /// Trims the next chat, given the lengths of the text before it, of itself and of the text after it.
    fn trim(&mut self, [before, chat, after]: [usize; 3]) -> Result<TrimmedChat, ChatError> {
        let (opening, rest) = self.buffer[self.start..].split_at(before);
        let line = self.line + line_breaks(opening);
        let trimmed = self.trimmer.trim_json(&rest[..chat]);
        let ending = if self.listed.is_empty() { "\n" } else { "" };
        let around = [opening.to_owned(), [&rest[chat..][..after], ending].concat()];
        self.advance(before + chat + after);
        let trimmed = trimmed.map_err(|source| ChatError::Chat { line, source })?;
        Ok(TrimmedChat { line, trimmed, around })
    }

    fn advance(&mut self, bytes: usize) {
        self.line += line_breaks(&self.buffer[self.start..][..bytes]);
        self.start += bytes;
    }

    /// Reads whole lines until the buffer has doubled, so that parsing an unfinished chat again stays linear.
    fn read_more(&mut self) -> Result<(), ChatError> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let goal = self.buffer.len() * 2;
        while let Some(input) = self.input.as_mut().filter(|_| self.buffer.len() <= goal) {
            let room = MAX_CHAT_BYTES + 1 - self.buffer.len();
            match input.take(room as u64).read_line(&mut self.buffer) {
                Ok(0) => self.input = None,
                Ok(read) if read < room => {}
                Ok(_) => {
                    return Err(ChatError::Read {
                        line: self.line,
                        source: io::Error::other("the chat is larger than 1 GiB: split it"),
                    });
                }
                Err(source) => {
                    return Err(ChatError::Read {
                        line: self.line + line_breaks(&self.buffer),
                        source,
                    });
                }
            }
        }
        Ok(())
    }
}

/// The document as one chat, or the chats in it if it is an array of them. See [`TrimmedChats::listed`].
fn chats_in(document: &str) -> VecDeque<[usize; 3]> {
    // A message has a role or a type, and is never an array.
    let is_chat = |json: &str| {
        let has_any = |fields: &HashMap<String, IgnoredAny>, keys: [&str; 2]| {
            keys.iter().any(|key| fields.contains_key(*key))
        };
        let fields =
            serde_json::Deserializer::from_str(json).into_iter().next().and_then(Result::ok);
        json.starts_with('[')
            || fields.is_some_and(|fields| {
                has_any(&fields, ["messages", "input"]) && !has_any(&fields, ["role", "type"])
            })
    };
    let is_list = document.strip_prefix('[').is_some_and(|items| is_chat(items.trim_start()));
    let Some(chats) =
        is_list.then(|| serde_json::from_str::<Vec<&RawValue>>(document).ok()).flatten()
    else {
        return [[0, document.len(), 0]].into();
    };
    let (mut listed, mut end) = (VecDeque::new(), 0);
    for chat in chats.into_iter().map(RawValue::get) {
        let start = chat.as_ptr().addr() - document.as_ptr().addr();
        listed.push_back([start - end, chat.len(), 0]);
        end = start + chat.len();
    }
    if let Some([.., after]) = listed.back_mut() {
        *after = document.len() - end;
    }
    listed
}

fn line_breaks(text: &str) -> usize {
    text.matches('\n').count()
}

impl<R: Read> Iterator for TrimmedChats<'_, R> {
    type Item = Result<TrimmedChat, ChatError>;

    fn next(&mut self) -> Option<Self::Item> {
        let chat = self.read_chat();
        if matches!(chat, Err(ChatError::Read { .. } | ChatError::Syntax { .. })) {
            (self.input, self.buffer, self.start) = (None, String::new(), 0);
        }
        chat.transpose()
    }
}

impl<R> fmt::Debug for TrimmedChats<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrimmedChats").field("line", &self.line).finish_non_exhaustive()
    }
}
