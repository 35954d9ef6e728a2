//! Cuts a document into passages that each make sense alone.

use unicode_segmentation::UnicodeSegmentation;

/// Anything longer is a paragraph that happens to be marked as a heading.
pub(super) const MAX_HEADING_CHARS: usize = 200;
/// How much of a table's column names each of its passages repeats.
pub(super) const MAX_COLUMNS_BYTES: usize = 8_000;
/// What one document's passages may come to, with all that they repeat.
const MAX_BYTES: usize = 256 << 20;
const MAX_INDENT: usize = 32;
const SENTENCE_ENDS: [char; 14] =
    ['.', '!', '?', '։', '؟', '۔', '।', '။', '።', '。', '｡', '．', '！', '？'];
const CLOSERS: [char; 9] = ['"', '\'', ')', '”', '’', '»', '」', '』', '）'];

/// The passages of one document, as it is read. No passage crosses a heading, and each opens with
/// the headings above it, so that a search for a section's subject finds all of its parts.
pub(super) struct Passages {
    max_chars: usize,
    done: Vec<String>,
    bytes: usize,
    /// The headings above this place, each after its level.
    trail: Vec<(u8, String)>,
    /// Whether nothing has followed the last heading.
    is_bare: bool,
    /// The length of the last passage, if more of its section may join it.
    open_chars: Option<usize>,
}

impl Passages {
    pub(super) fn new(max_chars: usize) -> Self {
        Self {
            max_chars,
            done: Vec::new(),
            bytes: 0,
            trail: Vec::new(),
            is_bare: false,
            open_chars: None,
        }
    }

    pub(super) fn heading(&mut self, level: u8, title: &str) {
        if self.is_bare
            && self.trail.last().is_some_and(|(last, text)| level <= *last && text != title)
        {
            self.push(self.titles());
        }
        self.trail.retain(|(above, _)| *above < level);
        self.trail.push((level, title.to_owned()));
        (self.is_bare, self.open_chars) = (true, None);
    }

    pub(super) fn text(&mut self, text: &str) {
        if self.bytes <= MAX_BYTES {
            self.parts(split_text(text, self.max_chars));
        }
    }

    /// Cuts a table between its rows, and opens each part with the column names.
    pub(super) fn table(&mut self, columns: &str, rows: impl IntoIterator<Item = impl AsRef<str>>) {
        let (columns, rest) = columns.split_at(columns.floor_char_boundary(MAX_COLUMNS_BYTES));
        self.text(rest);
        let (mut part, mut chars) = (columns.to_owned(), 0);
        for row in rows {
            if self.bytes > MAX_BYTES {
                return;
            }
            for piece in split_text(row.as_ref(), self.max_chars) {
                let length = piece.chars().count() + 1;
                if chars > 0 && chars + length > self.max_chars {
                    self.parts([&*part]);
                    part.truncate(columns.len());
                    (chars, self.open_chars) = (0, None);
                }
                part.extend(["\n", piece]);
                chars += length;
            }
        }
        self.parts([&*part]);
    }

    pub(super) fn finish(mut self) -> Result<Vec<String>, String> {
        self.heading(0, "");
        if self.bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(format!(
                "gives more than {limit} MiB of passages: split it into several files"
            ));
        }
        Ok(self.done)
    }

    /// The first joins what came before it if both fit, so a short table stays with its text.
    fn parts<'a>(&mut self, parts: impl IntoIterator<Item = &'a str>) {
        for (number, part) in parts.into_iter().enumerate() {
            let mut chars = part.chars().count();
            let joined = self.open_chars.map(|open| open + 2 + chars);
            match (
                joined.filter(|joined| number == 0 && *joined <= self.max_chars),
                self.done.last_mut(),
            ) {
                (Some(joined), Some(last)) => {
                    last.extend(["\n\n", part]);
                    chars = joined;
                }
                _ if self.trail.is_empty() => self.push(part.to_owned()),
                _ => self.push(format!("{}\n\n{part}", self.titles())),
            }
            (self.is_bare, self.open_chars) = (false, Some(chars));
        }
    }

    fn titles(&self) -> String {
        if self.bytes > MAX_BYTES {
            return String::new();
        }
        Vec::from_iter(self.trail.iter().map(|(_, title)| title.as_str())).join(" > ")
    }

    fn push(&mut self, passage: String) {
        self.bytes += passage.len() + size_of::<String>();
        if self.bytes <= MAX_BYTES {
            self.done.push(passage);
        }
    }
}

/// Parts of at most `max_chars` characters. Each ends at the last of the largest boundaries that fit.
fn split_text(text: &str, max_chars: usize) -> impl Iterator<Item = &str> {
    let mut rest = text.trim();
    let parts = std::iter::from_fn(move || {
        let end = match rest.char_indices().nth(max_chars) {
            // White space just past the limit still ends a part.
            Some((limit, next)) => last_boundary(&rest[..limit + next.len_utf8()])
                .filter(|end| (1..=limit).contains(end))
                .unwrap_or(limit),
            None => Some(rest.len()).filter(|length| *length > 0)?,
        };
        let (part, after) = rest.split_at(end);
        // A line keeps its indent, which has a meaning in listings.
        let blank = after.len() - after.trim_start().len();
        let line = after[..blank].rfind('\n').map(|at| at + 1);
        rest = &after[line.filter(|line| blank - line <= MAX_INDENT).unwrap_or(blank)..];
        Some(part.trim_end())
    });
    parts.filter(|part| !part.is_empty())
}

/// The last blank line, or else list item, line, sentence, word, or letter with its marks.
fn last_boundary(text: &str) -> Option<usize> {
    let line_before = |is_wanted: fn(&str) -> bool| {
        let mut ends = text.rmatch_indices('\n').map(|(at, _)| at);
        ends.find(|at| is_wanted(text[at + 1..].trim_start_matches([' ', '\t'])))
    };
    let opens_item = |line: &str| {
        let marker = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
        matches!(marker.as_bytes(), [b'-' | b'*' | b'+' | b'.' | b')', b' ', ..])
    };
    (line_before(|line| line.starts_with('\n')).or_else(|| line_before(opens_item)))
        .or_else(|| text.rfind('\n'))
        .or_else(|| last_sentence_end(text))
        .or_else(|| text.rfind(char::is_whitespace).filter(|at| !text[..*at].trim().is_empty()))
        .or_else(|| Some(text.grapheme_indices(true).next_back()?.0))
}

fn last_sentence_end(text: &str) -> Option<usize> {
    text.rmatch_indices(SENTENCE_ENDS).find_map(|(at, mark)| {
        let after = text[at + mark.len()..].trim_start_matches(CLOSERS);
        // Neither "3.5" nor "e.g. this" ends a sentence.
        let goes_on = !after.starts_with(' ') || after.trim_start().starts_with(char::is_lowercase);
        (!(after.is_empty() || mark.is_ascii() && goes_on)).then_some(text.len() - after.len())
    })
}
