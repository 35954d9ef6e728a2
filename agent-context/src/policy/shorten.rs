//! Shortens tool results that no window could hold.

use agent_core::{Message, MessageRef, Part};

use crate::attachments::{attachments, with_attachments};
use crate::cost::{Meter, total};

/// Brings the results, each given with its cost, as near to `room` in all as it can, and says how many it changed.
///
/// Each gets room for its shortest form and an equal share of the rest. What a small one does not use goes
/// to the larger ones.
pub(super) fn shorten_all(
    results: &mut [(usize, &mut MessageRef<'_>)],
    room: usize,
    meter: &Meter,
) -> usize {
    let mut claims: Vec<_> = results
        .iter_mut()
        .map(|(cost, result)| (least_cost(result, meter).min(*cost), cost, result))
        .collect();
    claims.sort_by_key(|(least, cost, _)| **cost - least);
    let mut spare = room.saturating_sub(total(claims.iter().map(|(least, ..)| *least)));
    let mut changed = 0;
    for (sharing, (least, cost, result)) in (1..=claims.len()).rev().zip(claims) {
        let share = least + spare / sharing;
        if *cost > share {
            let (shorter_cost, shorter) = shorten(result, share, meter);
            (*cost, **result) = (shorter_cost, shorter.into());
            changed += 1;
        }
        spare -= cost.saturating_sub(least).min(spare);
    }
    changed
}

/// The cost of a result's shortest form. Where media cost nothing, saying that they are gone would add to it.
fn least_cost(result: &Message, meter: &Meter) -> usize {
    let mut original = Original::new(result);
    let with_media = meter.message(&original.keeping(0));
    original.drop_media();
    with_media.min(meter.message(&original.keeping(0)))
}

/// About the longest form of a result that fits in `room`, with its cost.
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
        let media = if self.media_dropped { " and all media" } else { "" };
        let text =
            format!("{head}\n[Shortened to fit: {missing} characters{media} left out.]\n{tail}");
        let mut shortened = self.shell.clone();
        shortened.content = with_attachments(text, &self.media);
        shortened
    }
}
