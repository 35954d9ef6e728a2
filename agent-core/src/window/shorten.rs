//! Shortens the tool results and arguments of a round that no window could hold.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use crate::{Content, Message, MessageRef, Part, ProviderData, Role};

/// Arguments with more fields than this are shortened as one text.
const MAX_FIELDS: usize = 64;
/// An argument of up to this many bytes is no longer than the marker that would replace it.
const SHORT_FIELD: usize = 80;

/// Shortens one round until it fits in `room`, or as far as it can, and returns how many messages
/// it changed.
///
/// Results and arguments keep their start and their end, around a marker that says how much is
/// missing. Messages that neither make nor answer a call are not changed.
///
/// Each message gets room for its shortest form, and an equal share of the rest. What a small
/// message does not use goes to the larger ones. A result's media and a call's reasoning are
/// dropped only if they cannot fit.
pub fn shorten(
    round: &mut [MessageRef<'_>],
    room: usize,
    cost: impl Fn(&Message) -> usize,
) -> usize {
    let mut claims: Vec<_> = (round.iter_mut())
        .map(|message| {
            let whole = cost(message);
            let least = SplitMessage::new(message).map_or(whole, |split| split.least(&cost));
            (least.min(whole), whole, message)
        })
        .collect();
    claims.sort_by_key(|(least, whole, _)| whole - least);
    let mut spare = claims.iter().fold(room, |spare, (least, ..)| spare.saturating_sub(*least));
    let mut changed = 0;
    for (sharing, (least, mut used, message)) in (1..=claims.len()).rev().zip(claims) {
        let share = least + spare / sharing;
        if let Some(split) = SplitMessage::new(message).filter(|_| used > share) {
            let shorter = split.within(share, &cost);
            (used, *message) = (cost(&shorter), shorter.into());
            changed += 1;
        }
        spare -= used.saturating_sub(least).min(spare);
    }
    changed
}

/// A message that is split into the parts that can be shortened and those that cannot.
struct SplitMessage {
    /// The message without its text and arguments.
    shell: Message,
    text: Text,
    attachments: Vec<Part>,
    media_dropped: bool,
    arguments: Vec<Arguments>,
}

impl SplitMessage {
    fn new(message: &Message) -> Option<Self> {
        if message.role != Role::Tool && message.tool_calls.is_empty() {
            return None;
        }
        let mut shell = message.clone();
        let content = std::mem::take(&mut shell.content);
        let attachments = content.parts().iter().filter(|part| !matches!(part, Part::Text { .. }));
        let calls = shell.tool_calls.iter_mut();
        Some(Self {
            text: Text::new(content.text().into_owned()),
            attachments: attachments.cloned().collect(),
            media_dropped: false,
            arguments: calls
                .map(|call| Arguments::new(std::mem::take(&mut call.arguments)))
                .collect(),
            shell,
        })
    }

    /// The cost of the shortest form. That may keep the media: if they cost nothing, a marker for
    /// them would cost more.
    fn least(mut self, cost: impl Fn(&Message) -> usize) -> usize {
        let with_attachments = cost(&self.keeping(0));
        self.drop_attachments();
        with_attachments.min(cost(&self.keeping(0)))
    }

    /// Returns roughly the longest form that fits in `room`.
    fn within(mut self, room: usize, cost: impl Fn(&Message) -> usize) -> Message {
        if cost(&self.keeping(0)) > room {
            self.drop_attachments();
        }
        let arguments = self.arguments.iter().map(|arguments| arguments.whole.text.len());
        let longest = arguments.fold(self.text.text.len(), usize::max);
        // Doubling first keeps the work in proportion to the room, however long the message is.
        let (mut fits, mut too_long) = (0, longest + 1);
        while too_long - fits > 1 + fits / 100 {
            let bytes = room.saturating_add(2 * fits + 1).min(fits.midpoint(too_long));
            if cost(&self.keeping(bytes)) <= room {
                fits = bytes;
            } else {
                too_long = bytes;
            }
        }
        self.keeping(fits)
    }

    /// Drops what cannot be shortened: a result's media, or the reasoning that led to calls.
    fn drop_attachments(&mut self) {
        let had_any = !std::mem::take(&mut self.attachments).is_empty();
        match self.shell.role {
            Role::Tool => self.media_dropped = had_any,
            _ => self.shell.provider_data = ProviderData::default(),
        }
    }

    /// The message with at most this many bytes of its text, and of each argument.
    fn keeping(&self, bytes: usize) -> Message {
        let mut message = self.shell.clone();
        let text = self.text.keeping(bytes, self.media_dropped);
        let has_text = !text.is_empty() || message.role == Role::Tool;
        message.content = match &self.attachments[..] {
            [] if has_text => Content::Text(text),
            [] => Content::None,
            attachments => {
                let text = has_text.then(|| Part::text(text));
                Content::Parts(text.into_iter().chain(attachments.iter().cloned()).collect())
            }
        };
        for (call, arguments) in message.tool_calls.iter_mut().zip(&self.arguments) {
            call.arguments = arguments.keeping(bytes);
        }
        message
    }
}

struct Text {
    text: String,
    chars: usize,
}

impl Text {
    fn new(text: String) -> Self {
        Self { chars: text.chars().count(), text }
    }

    /// Keeps about this many bytes. Most come from the start, and a quarter from the end, where
    /// logs and errors conclude.
    fn keeping(&self, bytes: usize, media_dropped: bool) -> String {
        let (text, bytes) = (&self.text, bytes.min(self.text.len()));
        let (head, rest) = text.split_at(text.floor_char_boundary(bytes - bytes / 4));
        let tail = &rest[rest.ceil_char_boundary(rest.len() - bytes / 4)..];
        let missing = self.chars - head.chars().count() - tail.chars().count();
        let media = if media_dropped { " and all media" } else { "" };
        let shorter =
            format!("{head}\n[Shortened to fit: {missing} characters{media} left out.]\n{tail}");
        if media_dropped || shorter.len() < text.len() { shorter } else { text.clone() }
    }
}

/// A call's arguments. They stay a JSON object, since providers refuse anything else.
struct Arguments {
    whole: Text,
    /// Each field's JSON and its text. Empty if the arguments are shortened as one text.
    fields: BTreeMap<String, (Box<RawValue>, Text)>,
}

impl Arguments {
    fn new(json: String) -> Self {
        let fields = serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(&json).ok();
        let fields = fields.filter(|fields| fields.len() <= MAX_FIELDS).into_iter().flatten();
        let fields = fields.map(|(name, value)| {
            let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
            (name, (value, Text::new(text)))
        });
        Self { fields: fields.collect(), whole: Text::new(json) }
    }

    fn keeping(&self, bytes: usize) -> String {
        let is_short = |text: &Text| text.text.len() <= bytes.max(SHORT_FIELD);
        if is_short(&self.whole) {
            return self.whole.text.clone();
        }
        if self.fields.is_empty() {
            return serde_json::json!({"arguments": self.whole.keeping(bytes, false)}).to_string();
        }
        let fields = self.fields.iter().map(|(name, (json, text))| {
            let shorter = (!is_short(text)).then(|| to_raw_value(&text.keeping(bytes, false)).ok());
            (name, shorter.flatten().unwrap_or_else(|| json.clone()))
        });
        // A map from text to JSON always serialises.
        serde_json::to_string(&fields.collect::<BTreeMap<_, _>>()).unwrap_or_default()
    }
}
