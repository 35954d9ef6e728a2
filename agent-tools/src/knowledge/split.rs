//! Cuts a document into passages that each make sense alone.

use text_splitter::{MarkdownSplitter, TextSplitter};

/// Anything longer is a paragraph that happens to be marked as a heading.
pub(super) const MAX_HEADING_CHARS: usize = 200;
/// How much of a table's column names each of its passages repeats.
pub(super) const MAX_COLUMNS_BYTES: usize = 8_000;
/// What one document's passages may come to, with all that they repeat.
const MAX_BYTES: usize = 256 << 20;
/// Bytes that the splitter sees at once, for each character of a passage.
const WINDOW: usize = 12;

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

    /// Markdown with no heading or table in it.
    pub(super) fn markdown(&mut self, text: &str) {
        let splitter = MarkdownSplitter::new(self.max_chars);
        self.parts(in_windows(text, self.max_chars, |window| {
            splitter.chunk_indices(window).collect()
        }));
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
            let row = row.as_ref();
            let is_short = row.chars().nth(self.max_chars).is_none();
            for piece in if is_short { vec![row] } else { split_text(row, self.max_chars) } {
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

fn split_text(text: &str, max_chars: usize) -> Vec<&str> {
    let splitter = TextSplitter::new(max_chars);
    in_windows(text, max_chars, |window| splitter.chunk_indices(window).collect())
}

/// The splitter's time grows with the square of its input, so it gets a few passages' worth at a
/// time. A window's last part may be cut short, and is split again with what follows it.
fn in_windows<'a>(
    mut text: &'a str,
    max_chars: usize,
    split: impl Fn(&'a str) -> Vec<(usize, &'a str)>,
) -> Vec<&'a str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let end = text.floor_char_boundary(max_chars * WINDOW);
        let mut found = split(&text[..end]);
        let unfinished = found.pop_if(|(start, _)| end < text.len() && *start > 0);
        parts.extend(found.into_iter().map(|(_, part)| part));
        text = &text[unfinished.map_or(end, |(start, _)| start)..];
    }
    parts
}
