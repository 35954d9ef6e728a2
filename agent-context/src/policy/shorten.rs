//! Shortens tool results that no window could hold.

use agent_core::{Message, MessageRef, Part};

use crate::attachments::{attachments, with_attachments};
use crate::cost::Meter;

/// Brings the results, each given with its cost, as near to `room` in all as it can, and says how many it changed.
///
/// Each has an equal share, and what a small one does not use goes to the larger ones.
pub(super) fn shorten_all(
    results: &mut [(usize, &mut MessageRef<'_>)],
    mut room: usize,
    meter: &Meter,
) -> usize {
    results.sort_by_key(|(cost, _)| *cost);
    let mut changed = 0;
    for (sharing, (cost, result)) in (1..=results.len()).rev().zip(results) {
        let share = room / sharing;
        if *cost > share {
            let (shorter_cost, shorter) = shorten(result, share, meter);
            if shorter_cost < *cost {
                (*cost, **result) = (shorter_cost, shorter.into());
                changed += 1;
            }
        }
        room = room.saturating_sub(*cost);
    }
    changed
}

/// About the longest form of a result that fits in `room`, or else its shortest, with its cost.
fn shorten(result: &Message, room: usize, meter: &Meter) -> (usize, Message) {
    let mut original = Original::new(result);
    let priced = |message: Message| (meter.message(&message), message);
    if meter.message(&original.keeping(0)) > room {
        original.drop_media();
    }
    let mut best = priced(original.keeping(0));
    // Doubling first keeps the work in proportion to the room, however long the result is.
    let (mut fits, mut too_long) = (0, original.text.len() + 1);
    while too_long - fits > 1 + fits / 100 {
        let bytes = (2 * fits + room + 1).min(fits.midpoint(too_long));
        match priced(original.keeping(bytes)) {
            candidate if candidate.0 <= room => (fits, best) = (bytes, candidate),
            _ => too_long = bytes,
        }
    }
    best
}

/// A result, taken apart.
struct Original {
    shell: Message,
    text: String,
    chars: usize,
    media: Vec<Part>,
    media_dropped: bool,
}

impl Original {
    fn new(result: &Message) -> Self {
        let mut shell = result.clone();
        let content = std::mem::take(&mut shell.content);
        let text = content.text().into_owned();
        Self {
            shell,
            chars: text.chars().count(),
            text,
            media: attachments(&content).cloned().collect(),
            media_dropped: false,
        }
    }

    fn drop_media(&mut self) {
        self.media_dropped = !std::mem::take(&mut self.media).is_empty();
    }

    /// The result with this much of its text: mostly the start, and the end, where logs and errors conclude.
    fn keeping(&self, bytes: usize) -> Message {
        let text = &self.text;
        let (head, rest) = text.split_at(text.floor_char_boundary(bytes - bytes / 4));
        let tail = &rest[rest.ceil_char_boundary(rest.len() - bytes / 4)..];
        let missing = self.chars - head.chars().count() - tail.chars().count();
        let media = if self.media_dropped {
            " and all media"
        } else {
            ""
        };
        let text =
            format!("{head}\n[Shortened to fit: {missing} characters{media} left out.]\n{tail}");
        let mut shortened = self.shell.clone();
        shortened.content = with_attachments(text, &self.media);
        shortened
    }
}
